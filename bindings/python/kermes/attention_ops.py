"""Attention, its gradients, and decoding. Arrays are [batch, heads, sequence, head size]."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from kermes import _core
from kermes.arrays import Array, empty_like
from kermes.devices import Stream
from kermes.errors import number_of
from kermes.ops import nonzero

Gradients = tuple[Array, Array, Array]
Method = Literal["recompute", "store"]


class Scores(TypedDict, total=False):
    """The members of krm_attention_options, in <kermes/ops/attention.h>."""

    causal: bool
    scale: float | None
    window: int
    soft_cap: float
    mask: Array | None
    query_starts: Array | None
    key_starts: Array | None


class KVCache(NamedTuple):
    """`k` and `v` are [pages, heads, tokens in a page, head size]. `lengths` counts new tokens."""

    k: Array
    v: Array
    lengths: Array
    page_table: Array | None = None
    k_scale: Array | None = None
    v_scale: Array | None = None


class Rope(NamedTuple):
    """Pair i of a head turns by position * frequencies[i] radians."""

    frequencies: Array | None
    interleaved: bool = False
    scale: float = 1


def _scores(
    causal: bool = False,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    mask: Array | None = None,
    query_starts: Array | None = None,
    key_starts: Array | None = None,
) -> tuple[object, ...]:
    return causal, nonzero("scale", scale), window, soft_cap, mask, query_starts, key_starts


def _rope(rope: Rope | None) -> tuple[object, ...]:
    return (None, False, 0) if rope is None else (*rope[:2], nonzero("scale", rope.scale))


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    out: Array | None = None,
    log_sum_exp: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
    **scores: Unpack[Scores],
) -> Array:
    """softmax(scale q k^T + mask) v. `log_sum_exp` is an output, which the gradients need."""
    out = empty_like(q) if out is None else out
    _core.attention(stream, q, k, v, out, *_scores(**scores), log_sum_exp, workspace)
    return out


def _backward(
    sizes: bool,
    inputs: tuple[Array, ...],
    out: Gradients | None = None,
    method: Method | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
    **scores: Any,
) -> Any:
    q, k, v, o, log_sum_exp, d_o = inputs
    out = out or (empty_like(q), empty_like(k), empty_like(v))
    size = _core.attention_backward(
        *(stream, q, k, v, o, *_scores(**scores), log_sum_exp, d_o, *out, workspace),
        *(number_of("method", method, (None, "recompute", "store")), sizes),
    )
    return size if sizes else out


def attention_backward(
    q: Array,
    k: Array,
    v: Array,
    o: Array,
    log_sum_exp: Array,
    d_o: Array,
    *,
    out: Gradients | None = None,
    method: Method | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
    **scores: Unpack[Scores],
) -> Gradients:
    """dQ, dK and dV, for the call of `attention` that wrote `o` and `log_sum_exp`."""
    inputs = q, k, v, o, log_sum_exp, d_o
    result: Gradients = _backward(False, inputs, out, method, workspace, stream, **scores)
    return result


def attention_backward_workspace(*inputs: Array, **options: Any) -> int:
    """The bytes that this call of `attention_backward` would take if given no workspace."""
    return int(_backward(True, inputs, **options))


def rope_append(
    q: Array | None,
    k: Array,
    v: Array,
    cache: KVCache,
    rope: Rope | None = None,
    *,
    stream: Stream | None = None,
) -> None:
    """Rotates `q` and `k` in place, and writes `k` and `v` into the cache."""
    _core.rope_append(stream, q, k, v, *cache, *_rope(rope))


def _decode(
    sizes: bool,
    q: Array,
    cache: KVCache,
    new_k: Array | None = None,
    new_v: Array | None = None,
    rope: Rope | None = None,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    out: Array | None = None,
    log_sum_exp: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
) -> Any:
    out = empty_like(q) if out is None else out
    size = _core.decode_attention(
        *(stream, q, out, *cache, *_rope(rope), nonzero("scale", scale), window, soft_cap),
        *(log_sum_exp, new_k, new_v, workspace, sizes),
    )
    return size if sizes else out


def decode_attention(
    q: Array,
    cache: KVCache,
    *,
    new_k: Array | None = None,
    new_v: Array | None = None,
    rope: Rope | None = None,
    scale: float | None = None,
    window: int = 0,
    soft_cap: float = 0,
    out: Array | None = None,
    log_sum_exp: Array | None = None,
    workspace: Array | None = None,
    stream: Stream | None = None,
) -> Array:
    """Causal attention of each sequence's last tokens to its cache, after appending new ones."""
    result: Array = _decode(
        *(False, q, cache, new_k, new_v, rope, scale, window, soft_cap),
        *(out, log_sum_exp, workspace, stream),
    )
    return result


def decode_workspace(q: Array, cache: KVCache, **options: Any) -> int:
    """The most bytes of workspace that this call of `decode_attention` can use."""
    return int(_decode(True, q, cache, **options))
