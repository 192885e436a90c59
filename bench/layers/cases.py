"""The calls that the benchmark times."""

from dataclasses import dataclass

BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int32": 4, "fp8": 1}


@dataclass(frozen=True)
class Case:
    op: str
    rows: int
    columns: int
    dtype: str = "bf16"
    result: str = "bf16"

    @property
    def name(self) -> str:
        types = self.dtype if self.result in (self.dtype, "") else f"{self.dtype} to {self.result}"
        return f"{self.op}, {self.rows:,} x {self.columns:,}, {types}"

    @property
    def bytes(self) -> int:
        """Read and written, counting each once."""
        inputs = 2 if self.op in ("add", "SwiGLU") or "residual" in self.op else 1
        outputs = 2 if "residual" in self.op else 1
        return (
            self.rows
            * self.columns
            * (inputs * BYTES[self.dtype] + outputs * BYTES.get(self.result, 0))
        )


LARGE = [
    Case("RMSNorm", 32768, 4096),
    Case("RMSNorm with residual", 32768, 5120),
    Case("RMSNorm", 1 << 20, 128, "fp16", "fp16"),
    Case("LayerNorm with residual", 131072, 768, "fp16", "fp16"),
    Case("LayerNorm", 16384, 8192),
    Case("softmax", 131072, 1024, "fp16", "fp16"),
    Case("softmax", 1 << 19, 197, "fp32", "fp32"),
    Case("softmax", 2048, 50257),
    Case("SwiGLU", 8192, 14336),
    Case("GELU", 32768, 3072, "fp16", "fp16"),
    Case("add", 32768, 4096),
    Case("convert", 32768, 4096, "fp32"),
    Case("convert", 65536, 4096, "bf16", "fp8"),
    Case("transpose", 16384, 7168),
    Case("embedding", 32768, 4096),
    Case("argmax", 2048, 128256, result=""),
    Case("argmax", 262144, 1000, "fp16", ""),
    Case("sample", 2048, 128256, "fp32", ""),
]

SMALL = [
    Case("RMSNorm with residual", 1, 4096),
    Case("embedding", 1, 4096),
    Case("softmax", 1, 150000, "fp32", "fp32"),
    *(
        Case(op, 1, 150000, "fp32", "")
        for op in ("argmax", "sample", "sample with top-p", "sample with top-k and top-p")
    ),
]
