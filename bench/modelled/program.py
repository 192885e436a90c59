"""A peer's op, compiled: what gpu.py needs to run it through Kermes."""

from dataclasses import dataclass, field

PEERS = ("tinygrad", "triton")


@dataclass
class Launch:
    code: bytes
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: list[tuple[str, int]]  # an "integer", or a "buffer": operands, then temporaries
    shared_bytes: int = 0


@dataclass
class Program:
    launches: list[Launch]
    temporaries: list[int] = field(default_factory=list)  # their sizes


def div_up(a: int, b: int) -> int:
    return -(-a // b)
