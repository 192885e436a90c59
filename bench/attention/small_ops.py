"""The ops between a transformer's products, at Llama 3 8B's widths: small_ops.py BUILD_DIR."""

import sys
from array import array
from ctypes import Structure, addressof, byref, c_float, c_size_t, c_void_p, sizeof
from math import prod
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.gpu import Gpu, Tensor, read_job, tensor

from attention.launch import KvCache, pointers
from attention.shapes import ELEMENT_BYTES

TOKENS, HIDDEN, INNER, VOCABULARY, LOGIT_ROWS = 2048, 4096, 14336, 128256, 128
SILU, ADD = 4, 1
OPS = (
    "rms_norm",
    "layer_norm",
    "softmax",
    "activate",
    "elementwise",
    "convert",
    "embedding",
    "argmax",
    "rope_append",
)


class NormOptions(Structure):
    _fields_ = (("size", c_size_t), *pointers("bias", "residual", "sum"))


class RopeOptions(Structure):
    _fields_ = (("size", c_size_t), *pointers("frequencies"))


class Ops:
    """Each method runs its namesake, and `bytes` counts the least that must move."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.bytes = gpu, 0
        self.tensors: list[Tensor] = []

    def new(
        self, *axes: int, dtype: str = "bf16", passes: float = 1, values: range | None = None
    ) -> c_void_p:
        size = prod(axes) * ELEMENT_BYTES[dtype]
        self.bytes += int(size * passes)
        data = self.gpu.allocate(size)
        if values:
            self.gpu.copy(data, array("i", values).tobytes(), size)
            self.gpu.call("krm_stream_sync", self.gpu.stream)
        self.tensors.append(tensor(data, dtype, axes))
        return c_void_p(addressof(self.tensors[-1]))

    def rows(self, width: int = HIDDEN) -> c_void_p:
        return self.new(TOKENS, width)

    def call(self, name: str, *arguments: object) -> None:
        self.gpu.call(f"krm_{name}", self.gpu.stream, *arguments)

    def norm(self, name: str) -> None:
        options = NormOptions(sizeof(NormOptions), None, self.rows(), self.rows())
        self.call(name, self.rows(), self.new(HIDDEN), c_float(1e-5), self.rows(), byref(options))

    def rms_norm(self) -> None:
        self.norm("rms_norm")

    def layer_norm(self) -> None:
        self.norm("layer_norm")

    def softmax(self) -> None:
        self.call("softmax", self.new(4 * TOKENS, HIDDEN), self.new(4 * TOKENS, HIDDEN), None)

    def activate(self) -> None:
        self.call("activate", SILU, self.rows(INNER), self.rows(INNER), self.rows(INNER))

    def elementwise(self) -> None:
        self.call("elementwise", ADD, self.rows(INNER), self.rows(INNER), self.rows(INNER))

    def convert(self) -> None:
        self.call("convert", self.new(TOKENS, INNER, dtype="fp32"), None, self.rows(INNER))

    def embedding(self) -> None:
        count = 4 * TOKENS
        indices = self.new(count, dtype="int32", values=range(0, 15 * count, 15))
        table = self.new(VOCABULARY, HIDDEN, passes=count / VOCABULARY)
        self.call("embedding", table, indices, self.new(count, HIDDEN))

    def argmax(self) -> None:
        logits = self.new(2 * LOGIT_ROWS, VOCABULARY, dtype="fp32")
        self.call("argmax", logits, self.new(2 * LOGIT_ROWS, dtype="int32"), None)

    def rope_append(self) -> None:
        count = 2 * TOKENS
        q, k, v = (
            self.new(1, heads, count, 128, passes=passes)
            for heads, passes in [(32, 2), (8, 2), (8, 1)]
        )
        lengths = self.new(1, dtype="int32", values=range(count, count + 1))
        cache = KvCache(
            sizeof(KvCache), self.new(1, 8, count, 128), self.new(1, 8, count, 128), lengths
        )
        options = RopeOptions(sizeof(RopeOptions), self.new(64, dtype="fp32"))
        self.call("rope_append", q, k, v, byref(cache), byref(options))


def main() -> None:
    gpu, job = read_job()
    ops = Ops(gpu)
    getattr(ops, job["op"])()
    gpu.call("krm_stream_sync", gpu.stream)
    Path(job["answer"]).write_text(str(ops.bytes))


if __name__ == "__main__":
    main()
