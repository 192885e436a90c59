"""Margins and tables, as the benchmarks print them."""

from collections.abc import Iterable, Sequence

NAMES = {"kermes": "Kermes", "tinygrad": "tinygrad", "triton": "Triton"}


def is_level(ratio: float, error: float) -> bool:
    return max(ratio, 1 / ratio) <= 1 + error


def margin(ratio: float, error: float) -> str:
    return f"level ({ratio:.2f})" if is_level(ratio, error) else f"{ratio:.2f}"


def table(title: str, heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = [f"| {' | '.join(line)} |" for line in lines]
    head = f"### {title}\n\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}"
    return "\n".join([head, *body]) if body else ""
