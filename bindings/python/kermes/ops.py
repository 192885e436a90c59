"""GEMM, and the ops between a transformer's products. include/kermes/ops has their contracts.

Each queues its work and returns its result, which is `out` or else a new array.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from kermes import _core
from kermes.arrays import Array, Quantised, apart_from, empty_like
from kermes.devices import Stream
from kermes.dtypes import DType, DTypeLike, row_of
from kermes.errors import InvalidError, number_of
from kermes.layouts import Shape, broadcast

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]

_ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MINIMUM, _MAXIMUM = range(1, 7)
_INT8, _INT32, _FLOAT32 = map(np.dtype, ("int8", "int32", "float32"))
_HALF_LEAST_FLOAT32 = 2.0**-150
_NUMBERS = (int, float, np.generic)


class GemmConfig(NamedTuple):
    name: str
    workspace_bytes: int


def check_arrays(*values: object) -> None:
    for value in values:
        if not isinstance(value, _core.View):
            raise TypeError(
                f"expected a kermes Array, not {type(value).__name__}; use kermes.array"
            )


def new(beside: _core.View, shape: Shape, dtype: DTypeLike) -> Array:
    return _core.allocate(Array, beside.device, row_of(dtype), shape, False)


def nonzero(name: str, value: float | None) -> float:
    """To the library, zero means the default."""
    if value is not None and abs(value) <= _HALF_LEAST_FLOAT32:
        raise InvalidError(f"{name} cannot be 0 as a float32; leave it out for its default")
    return value or 0


def _product_type(a: Array | Quantised, b: Array | Quantised, plain: bool) -> DTypeLike:
    dtype = b.dtype if isinstance(a, Quantised) else a.dtype
    if isinstance(dtype, str) or dtype.itemsize == 1:
        return _INT32 if plain and dtype == _INT8 else _FLOAT32
    return dtype


def _gemm(
    lists: bool,
    a: Array | Quantised,
    b: Array | Quantised,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    alpha: float = 1,
    beta: float = 0,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    gated: bool = False,
    multiplier: Array | None = None,
    residual: Array | None = None,
    norm_weight: Array | None = None,
    norm_epsilon: float = 1e-5,
    workspace: Array | None = None,
    config: str | None = None,
    stream: Stream | None = None,
) -> Any:
    check_arrays(a, b)
    if not a.shape or not b.shape:
        raise InvalidError("a scalar has no matrix product; use multiply")
    if out is None:
        if beta:
            raise InvalidError("beta scales what `out` held before; pass `out`")
        terms = (a_scale, b_scale, bias, activation, multiplier, residual)
        plain = alpha == 1 and not gated and all(each is None for each in terms)
        columns = (b.shape[-1] // (2 if gated else 1),) if len(b.shape) > 1 else ()
        shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
        out = new(a, shape, _product_type(a, b, plain) if dtype is None else dtype)
    c = out
    # As in NumPy, a vector is a column on the right, and a row on the left.
    if len(b.shape) == 1 and isinstance(b, Array):
        b, c = b[:, None], c[..., None]
        bias, multiplier, residual = (
            None if each is None else each[..., None] for each in (bias, multiplier, residual)
        )
    if len(a.shape) == 1 and isinstance(a, Array):
        a, c = a[None], c[..., None, :]
        bias, multiplier, residual = (
            None if each is None else each[..., None, :] if each.ndim > 1 else each
            for each in (bias, multiplier, residual)
        )
    found = _core.gemm(
        *(stream, a, b, c, nonzero("alpha", alpha), beta, a_scale, b_scale, bias),
        *(number_of("activation", activation, _ACTIVATIONS), gated, multiplier, residual),
        *(norm_weight, 0 if norm_weight is None else norm_epsilon, workspace, config, lists),
    )
    return found if lists else out


def gemm(
    a: Array | Quantised,
    b: Array | Quantised,
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    alpha: float = 1,
    beta: float = 0,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    gated: bool = False,
    multiplier: Array | None = None,
    residual: Array | None = None,
    norm_weight: Array | None = None,
    norm_epsilon: float = 1e-5,
    workspace: Array | None = None,
    config: str | None = None,
    stream: Stream | None = None,
) -> Array:
    """activation(alpha a_scale b_scale (a @ b) + bias + beta out) multiplier + residual.

    The result has the inputs' type. For 8-bit inputs it is float32, or int32 for a bare int8 one.
    """
    result: Array = _gemm(
        *(False, a, b, out, dtype, alpha, beta, a_scale, b_scale, bias, activation, gated),
        *(multiplier, residual, norm_weight, norm_epsilon, workspace, config, stream),
    )
    return result


def gemm_configs(a: Array | Quantised, b: Array | Quantised, **options: Any) -> list[GemmConfig]:
    """The ways to run that call of `gemm`, starting with the one that it would take."""
    return [GemmConfig(*each) for each in _gemm(True, a, b, **options)]


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    epsilon: float = 1e-5,
    bias: Array | None = None,
    residual: Array | None = None,
    sum_out: Array | None = None,
    out: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """x / sqrt(mean(x^2) + epsilon) weight + bias, for each row of x + residual."""
    out = empty_like(x) if out is None else out
    _core.norm(stream, False, x, weight, epsilon, out, bias, residual, sum_out)
    return out


def layer_norm(
    x: Array,
    weight: Array | None = None,
    *,
    epsilon: float = 1e-5,
    bias: Array | None = None,
    residual: Array | None = None,
    sum_out: Array | None = None,
    out: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """As `rms_norm`, after taking the row's mean from it."""
    out = empty_like(x) if out is None else out
    _core.norm(stream, True, x, weight, epsilon, out, bias, residual, sum_out)
    return out


def softmax(
    x: Array,
    *,
    scale: float = 1,
    log: bool = False,
    out: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """softmax(scale x) for each row, or its logarithm."""
    out = empty_like(x) if out is None else out
    _core.softmax(stream, x, out, nonzero("scale", scale), log, workspace)
    return out


def activate(
    x: Array,
    activation: Activation,
    *,
    multiplier: Array | None = None,
    out: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """activation(x) multiplier."""
    if out is None:
        other = x if multiplier is None else multiplier
        check_arrays(x, other)
        out = new(x, broadcast(x.shape, other.shape), x.dtype)
    _core.activate(stream, number_of("activation", activation, _ACTIVATIONS), x, multiplier, out)
    return out


def _scalar(value: float, beside: Array, stream: Stream | None) -> Array:
    if not isinstance(value, _NUMBERS):
        check_arrays(value)
    integral = beside.dtype == _INT32
    if integral and not isinstance(value, int | np.integer):
        raise TypeError(f"{value!r} is no integer, and {beside!r} is; convert it with astype")
    dtype: DType = _INT32 if integral else _FLOAT32
    made = new(beside, (), dtype)
    _core.upload(stream, made, dtype.type(int(value) if integral else value))
    return made


def _elementwise(
    operation: int, a: Array | float, b: Array | float, out: Array | None, stream: Stream | None
) -> Array:
    if isinstance(a, Array) and isinstance(b, Array):
        dtype = a.dtype if a.dtype == b.dtype else _FLOAT32
    elif isinstance(a, Array):
        assert not isinstance(b, Array)
        b, dtype = _scalar(b, a, stream), a.dtype
    elif isinstance(b, Array):
        a, dtype = _scalar(a, b, stream), b.dtype
    else:
        raise TypeError("neither operand is a kermes Array; use kermes.array")
    if out is None:
        out = new(a, broadcast(a.shape, b.shape), dtype)
    else:
        check_arrays(out)
        a, b = apart_from(out, a, stream), apart_from(out, b, stream)
    _core.elementwise(stream, operation, a, b, out)
    return out


def add(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """a + b, which broadcast. Floats of two types give float32."""
    return _elementwise(_ADD, a, b, out, stream)


def subtract(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """a - b."""
    return _elementwise(_SUBTRACT, a, b, out, stream)


def multiply(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """a b."""
    return _elementwise(_MULTIPLY, a, b, out, stream)


def divide(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """a / b."""
    return _elementwise(_DIVIDE, a, b, out, stream)


def minimum(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """The lesser of each pair, or NaN if either is."""
    return _elementwise(_MINIMUM, a, b, out, stream)


def maximum(
    a: Array | float, b: Array | float, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """The greater of each pair, or NaN if either is."""
    return _elementwise(_MAXIMUM, a, b, out, stream)


def convert(
    x: Array,
    dtype: DTypeLike | None = None,
    *,
    scale: Array | None = None,
    out: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """x scale, as another type. fp8 and integers saturate."""
    out = empty_like(x, dtype) if out is None else out
    _core.convert(stream, x, scale, out)
    return out


def embedding(
    table: Array, indices: Array, *, out: Array | None = None, stream: Stream | None = None
) -> Array:
    """table[indices], with a row of zeros for an index that is outside the table."""
    check_arrays(table, indices)
    out = new(table, (*indices.shape, *table.shape[-1:]), table.dtype) if out is None else out
    _core.embedding(stream, table, indices, out if indices.shape else out[None])
    return out


def argmax(
    x: Array,
    *,
    out: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """The index of each row's largest element, as int32."""
    check_arrays(x)
    out = new(x, x.shape[:-1], _INT32) if out is None else out
    _core.argmax(stream, x, out, workspace)
    return out


def sample(
    logits: Array,
    seeds: Array,
    counters: Array,
    *,
    temperature: float = 1,
    top_k: int | None = None,
    top_p: float | None = None,
    out: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """Draws a token for each row, from its seed and its counter, and adds 1 to the counter."""
    check_arrays(logits)
    out = new(logits, logits.shape[:-1], _INT32) if out is None else out
    filters = top_k or 0, nonzero("top_p", top_p)
    _core.sample(stream, logits, temperature, seeds, counters, out, *filters, workspace)
    return out
