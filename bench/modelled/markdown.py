"""Margins and tables, as the benchmarks print them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from modelled.sim import Json
from modelled.suite import Shape

NAMES = {"kermes": "Kermes", "tinygrad": "tinygrad", "triton": "Triton"}


@dataclass(frozen=True)
class Times:
    """Of each side that ran one shape on one chip."""

    chip: str
    shape: Shape
    sides: Json
    error: float

    def has(self, side: str) -> bool:
        return side in self.sides

    def ns(self, side: str) -> float:
        return float(self.sides[side]["ns"])

    def tflops(self, side: str) -> float:
        return float(self.shape.flops / self.ns(side) / 1e3)

    def speedup(self, peer: str) -> float:
        return self.ns(peer) / self.ns("kermes")

    def margin(self, peer: str) -> str:
        both = self.has(peer) and self.has("kermes")
        return margin(self.speedup(peer), self.error) if both else ""


Row = TypeVar("Row", bound=Times)


def group_by_chip(results: Json, row_type: type[Row], shape_type: type) -> dict[str, list[Row]]:
    chips: dict[str, list[Row]] = {}
    for row in results["rows"]:
        chip, error = row["chip"], results["errors"][row["chip"]]["share"]
        chips.setdefault(chip, []).append(row_type(chip, shape_type(**row["shape"]), row, error))
    return chips


def tally(rows: Sequence[Times], peer: str) -> str:
    level = sum(is_level(row.speedup(peer), row.error) for row in rows)
    ahead = sum(row.speedup(peer) > 1 + row.error for row in rows)
    return f"{ahead} / {level} / {len(rows) - ahead - level}"


def is_level(ratio: float, error: float) -> bool:
    return max(ratio, 1 / ratio) <= 1 + error


def margin(ratio: float, error: float) -> str:
    return f"level ({ratio:.2f})" if is_level(ratio, error) else f"{ratio:.2f}"


def table(title: str, heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = [f"| {' | '.join(line)} |" for line in lines]
    head = f"### {title}\n\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}"
    return "\n".join([head, *body]) if body else ""
