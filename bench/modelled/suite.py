"""What a benchmark says about its op, so that the rest can compile, rank and time it."""

from abc import ABC, abstractmethod
from math import inf
from pathlib import Path
from typing import Any

from modelled.program import Program
from modelled.sim import Json

HALVES = ("tuning", "held-out")
MOST_CONTENDERS = 3
CONTENDER_MARGIN = 1.1

Shape = Any  # a dataclass with a `name`


def contenders(results: dict[str, Json]) -> list[str]:
    times = {name: result["ns"] for name, result in results.items()}
    close = [name for name in times if times[name] <= CONTENDER_MARGIN * min(times.values())]
    return sorted(close, key=times.__getitem__)[:MOST_CONTENDERS]


class Suite(ABC):
    launcher: Path
    tinygrad_sample = inf  # the most that is worth spending on it

    @abstractmethod
    def sources(self, peer: str) -> list[str]:
        """The files, beside the launcher, on which the peer's code depends."""

    @abstractmethod
    def variants(self, peer: str, chip: str, shape: Shape) -> dict[str, Any]:
        """The ways in which the peer can run the shape, by name."""

    @abstractmethod
    def compile(self, chip: str, shape: Shape, variant: Any) -> Program: ...

    def entrants(self, variants: dict[str, Any]) -> list[str]:
        """The variants to time roughly."""
        return list(variants)

    def leaders(self, results: dict[str, Json], variants: dict[str, Any]) -> list[str]:
        """The variants to time well, given those rough times."""
        return contenders(results)
