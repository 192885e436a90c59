"""Runs one case: launch.py BUILD_DIR, with the case as JSON on standard input."""

import math
import random
import sys
from array import array
from ctypes import (
    POINTER,
    Structure,
    byref,
    c_float,
    c_size_t,
    c_uint32,
    c_void_p,
    pointer,
    sizeof,
)
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.gpu import Gpu, Tensor, read_job, tensor

from layers.cases import BYTES, Case

GELU, SILU, ADD, E4M3_FNUZ = 2, 4, 1, 8


class NormOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("bias", POINTER(Tensor)),
        ("residual", POINTER(Tensor)),
        ("sum", POINTER(Tensor)),
    )


class SampleOptions(Structure):
    _fields_ = (("size", c_size_t), ("top_k", c_uint32), ("top_p", c_float))


def new(gpu: Gpu, dtype: str, *shape: int, values: bytes = b"") -> Tensor:
    data = gpu.allocate(BYTES[dtype] * math.prod(shape))
    if values:
        gpu.copy(data, values, len(values))
    return tensor(data, dtype, shape)


def normalise(gpu: Gpu, case: Case, x: Tensor, y: Tensor) -> None:
    weight = new(gpu, case.dtype, case.columns)
    options = NormOptions(sizeof(NormOptions))
    if "residual" in case.op:
        options.residual = options.sum = pointer(new(gpu, case.dtype, case.rows, case.columns))
    if "Layer" in case.op:
        options.bias = pointer(new(gpu, case.dtype, case.columns))
    name = "krm_layer_norm" if "Layer" in case.op else "krm_rms_norm"
    gpu.call(name, gpu.stream, byref(x), byref(weight), c_float(1e-5), byref(y), byref(options))


def choose(gpu: Gpu, case: Case, x: Tensor, seed: int) -> None:
    values = array("i", [seed] * case.rows).tobytes()
    seeds, counters, tokens = (new(gpu, "int32", case.rows, values=values) for _ in range(3))
    if case.op == "argmax":
        gpu.call("krm_argmax", gpu.stream, byref(x), byref(tokens), None)
        return
    options = SampleOptions(sizeof(SampleOptions), 50 * ("-k" in case.op), 0.9 * ("-p" in case.op))
    operands = map(byref, (seeds, counters, tokens, options))
    gpu.call("krm_sample", gpu.stream, byref(x), c_float(1), *operands)


def zipf_logits(count: int) -> bytes:
    """As a language model's are, roughly: a token's chance falls as its rank to the power 1.5."""
    logits = [-1.5 * math.log(rank + 1) for rank in range(count)]
    random.Random(0).shuffle(logits)
    return array("f", logits).tobytes()


def run(gpu: Gpu, case: Case, chip: str, seed: int) -> None:
    shape = case.rows, case.columns
    has_logits = case.rows == 1 and case.dtype == "fp32"
    x = new(gpu, case.dtype, *shape, values=zipf_logits(case.columns) if has_logits else b"")
    if not case.result:
        if not has_logits:  # fresh memory holds NaNs, which take another path
            gpu.call("krm_fill", gpu.stream, c_void_p(x.data), 0, c_size_t(case.bytes))
        choose(gpu, case, x, seed)
        return
    y, other = new(gpu, case.result, *shape), new(gpu, case.dtype, *shape)
    if case.result == "fp8" and chip == "gfx942":
        y.dtype = E4M3_FNUZ
    if "Norm" in case.op:
        normalise(gpu, case, x, y)
    elif case.op == "softmax":
        gpu.call("krm_softmax", gpu.stream, byref(x), byref(y), None)
    elif case.op == "SwiGLU":
        gpu.call("krm_activate", gpu.stream, SILU, byref(x), byref(other), byref(y))
    elif case.op == "GELU":
        gpu.call("krm_activate", gpu.stream, GELU, byref(x), None, byref(y))
    elif case.op == "add":
        gpu.call("krm_elementwise", gpu.stream, ADD, byref(x), byref(other), byref(y))
    elif case.op == "embedding":
        order = array("i", random.Random(0).sample(range(case.rows), case.rows))
        indices = new(gpu, "int32", case.rows, values=order.tobytes())
        gpu.call("krm_embedding", gpu.stream, byref(x), byref(indices), byref(y))
    else:
        if case.op == "transpose":
            x = tensor(c_void_p(x.data), case.dtype, shape, (1, case.rows))
        gpu.call("krm_convert", gpu.stream, byref(x), None, byref(y))


def main() -> None:
    gpu, job = read_job()
    run(gpu, Case(**job["case"]), job["chip"], job["seed"])
    gpu.call("krm_stream_sync", gpu.stream)


if __name__ == "__main__":
    main()
