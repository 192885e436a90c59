"""The benchmark's shapes, and how their operands lie in memory.

Within each stage, the rows of shapes.csv go to the tuning half and the held-out half in turn.
Nothing may be tuned on a held-out shape.
"""

import csv
import random
from dataclasses import dataclass
from math import prod
from pathlib import Path

STAGES = ("prefill", "decode", "backward")
PAGE_TOKENS = 16
ELEMENT_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int32": 4}
SIZES = ("batch", "heads", "kv_heads", "queries", "keys", "head_size")


@dataclass(frozen=True)
class Operand:
    dtype: str
    axes: tuple[int, ...]  # dense, and in this order in memory

    @property
    def bytes(self) -> int:
        return prod(self.axes) * ELEMENT_BYTES[self.dtype]


@dataclass(frozen=True)
class Shape:
    stage: str
    dtype: str
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_size: int
    mask: str = "none"
    half: str = ""
    model: str = ""

    @property
    def name(self) -> str:
        length = self.keys if self.queries in (1, self.keys) else f"{self.queries}/{self.keys}"
        sizes = f"B{self.batch} H{self.heads}/{self.kv_heads} N{length} D{self.head_size}"
        return f"{self.stage} {sizes} {self.dtype}" + " causal" * self.is_causal

    @property
    def is_causal(self) -> bool:
        return self.mask == "causal"

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads

    @property
    def pages(self) -> int:
        """Of one sequence."""
        return -(-self.keys // PAGE_TOKENS)

    @property
    def flops(self) -> float:
        """Of the scores that are not masked: two products forwards, and five backwards."""
        scores = self.queries * (self.keys - self.is_causal * self.queries / 2)
        products = 5 if self.stage == "backward" else 2
        return 2 * products * self.batch * self.heads * scores * self.head_size

    @property
    def operands(self) -> dict[str, Operand]:
        q = Operand(self.dtype, (self.batch, self.queries, self.heads, self.head_size))
        k = Operand(self.dtype, (self.batch, self.keys, self.kv_heads, self.head_size))
        if self.stage == "decode":
            k = Operand(
                self.dtype, (self.batch * self.pages, self.kv_heads, PAGE_TOKENS, self.head_size)
            )
        operands = {"q": q, "k": k, "v": k, "o": q}
        if self.stage == "decode":
            operands["page_table"] = Operand("int32", (self.batch, self.pages))
            operands["lengths"] = Operand("int32", (self.batch,))
        if self.stage == "backward":
            operands["lse"] = Operand("fp32", (self.batch, self.heads, self.queries))
            operands |= {"do": q, "dq": q, "dk": k, "dv": k}
        return operands

    @property
    def bytes(self) -> int:
        """The least that must move."""
        return sum(operand.bytes for operand in self.operands.values())

    def page_table(self) -> list[int]:
        """Shuffled, as in a server that has run for a while."""
        count = self.batch * self.pages
        return random.Random(0).sample(range(count), count)


def model_shapes() -> list[Shape]:
    with Path(__file__).with_name("shapes.csv").open() as file:
        return [
            Shape(**(row | {size: int(row[size]) for size in SIZES}))  # type: ignore[arg-type]
            for row in csv.DictReader(file)
        ]
