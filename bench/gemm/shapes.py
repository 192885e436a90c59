"""The benchmark's shapes: c[m, n] = a[m, k] w, with `a` and `c` row-major.

In shapes.csv, weights are stored "nk" as by torch.nn.Linear, or "kn" as by GPT-2's Conv1D. The rows
are sorted by m, n and k, and go to the tuning half and the held-out half in turn. Nothing may be
tuned on a held-out shape.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

A, W, C, FIRST_TEMPORARY = range(4)  # the numbers of buffers
ELEMENT_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4}


@dataclass(frozen=True)
class Shape:
    dtype: str
    weights: str
    m: int
    n: int
    k: int
    half: str = ""
    model: str = ""
    layer: str = ""

    @property
    def name(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.dtype} {self.weights}"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def operand_bytes(self) -> list[int]:
        counts = (self.m * self.k, self.k * self.n, self.m * self.n)
        return [count * ELEMENT_BYTES[self.dtype] for count in counts]

    @property
    def bytes(self) -> int:
        """The least that must move."""
        return sum(self.operand_bytes)

    @property
    def weight_strides(self) -> tuple[int, int]:
        """Along k, then along n."""
        return (1, self.k) if self.weights == "nk" else (self.n, 1)


def model_shapes() -> list[Shape]:
    with Path(__file__).with_name("shapes.csv").open() as file:
        return [
            Shape(m=int(row.pop("m")), n=int(row.pop("n")), k=int(row.pop("k")), **row)
            for row in csv.DictReader(file)
        ]


def square_shapes() -> list[Shape]:
    sides = [("fp16", 4096), ("bf16", 4096), ("fp16", 8192), ("bf16", 8192), ("fp32", 4096)]
    return [
        Shape(dtype, "kn" if dtype == "fp32" else "nk", side, side, side, "square")
        for dtype, side in sides
    ]
