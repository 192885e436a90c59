"""Runs one attention: launch.py BUILD_DIR. modelled/gpu.py says what a job holds.

With `answer` it runs nothing, and writes the size of Kermes's workspace to that file.
"""

import sys
from array import array
from ctypes import Structure, addressof, byref, c_float, c_int, c_size_t, c_void_p, sizeof
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.gpu import Tensor, read_job, run_job, tensor

from attention.shapes import Shape

FUNCTIONS = {
    "prefill": ("krm_attention", None),
    "decode": ("krm_decode_attention", "krm_decode_workspace"),
    "backward": ("krm_attention_backward", "krm_attention_backward_workspace"),
}
SMALL_NUMBERS = 0x2C002C00  # in fp16 and bf16 alike


def pointers(*names: str) -> list[tuple[str, type[c_void_p]]]:
    return [(name, c_void_p) for name in names]


class Options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("causal", c_int),
        ("scale", c_float),
        ("window", c_int),
        ("soft_cap", c_float),
        *pointers("mask", "query_starts", "key_starts", "log_sum_exp"),
    )


class Gradients(Structure):
    _fields_ = (("size", c_size_t), *pointers("d_o", "dq", "dk", "dv"))


class KvCache(Structure):
    _fields_ = (("size", c_size_t), *pointers("k", "v", "lengths", "page_table"))


def views(shape: Shape, buffers: list[c_void_p]) -> dict[str, Tensor]:
    made = {}
    for (name, operand), data in zip(shape.operands.items(), buffers, strict=True):
        made[name] = tensor(data, operand.dtype, operand.axes)
        if len(operand.axes) == 4 and not (shape.stage == "decode" and name in "kv"):
            batch, tokens, heads, size = operand.axes
            strides = (tokens * heads * size, size, heads * size, 1)
            made[name] = tensor(data, operand.dtype, (batch, heads, tokens, size), strides)
    return made


def arguments(shape: Shape, of: dict[str, Tensor]) -> list[object]:
    """Those that an op and its workspace function share."""
    q, k, v, o = (byref(of[name]) for name in "qkvo")
    if shape.stage == "decode":
        parts = (addressof(of[name]) for name in ("k", "v", "lengths", "page_table"))
        return [q, byref(KvCache(sizeof(KvCache), *parts)), o, None]
    lse = addressof(of["lse"]) if "lse" in of else None
    forward = [q, k, v, o, byref(Options(sizeof(Options), shape.is_causal, log_sum_exp=lse))]
    if shape.stage == "prefill":
        return [*forward]
    parts = (addressof(of[name]) for name in ("do", "dq", "dk", "dv"))
    return [*forward, byref(Gradients(sizeof(Gradients), *parts))]


def main() -> None:
    gpu, job = read_job()
    shape = Shape(**job["shape"])
    buffers = [gpu.allocate(operand.bytes) for operand in shape.operands.values()]
    of = views(shape, buffers)
    op, workspace = FUNCTIONS[shape.stage]
    if "answer" in job:
        size = workspace and gpu.create(workspace, gpu.device, *arguments(shape, of)).value
        Path(job["answer"]).write_text(str(size or 0))
        return
    if shape.stage == "prefill" and "inputs" not in job:
        # Fresh memory holds NaN, on which an online softmax finds a new maximum in every tile.
        for name in "qk":
            whole = c_size_t(shape.operands[name].bytes)
            gpu.call("krm_fill", gpu.stream, c_void_p(of[name].data), SMALL_NUMBERS, whole)
        gpu.call("krm_stream_sync", gpu.stream)
    if shape.stage == "decode":
        tables = {"page_table": shape.page_table(), "lengths": [shape.keys] * shape.batch}
        for name, values in tables.items():
            gpu.copy(c_void_p(of[name].data), array("i", values).tobytes(), 4 * len(values))
        gpu.call("krm_stream_sync", gpu.stream)
    run_job(gpu, job, buffers, lambda: gpu.call(op, gpu.stream, *arguments(shape, of)))


if __name__ == "__main__":
    main()
