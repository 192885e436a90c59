"""A peer's GEMM, compiled: what launch.py needs to run it through Kermes."""

from dataclasses import dataclass, field

PEERS = ("tinygrad", "triton")
A, W, C, FIRST_TEMPORARY = range(4)  # the numbers of buffers


@dataclass
class Launch:
    code: bytes
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: list[tuple[str, int]]  # each a "buffer" or an "integer"
    shared_bytes: int = 0


@dataclass
class Program:
    launches: list[Launch]
    temporaries: list[int] = field(default_factory=list)  # their sizes
