"""What the benchmarks know of each chip. `krm sim --time-set list` gives the sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    compute_units: int
    flops_per_cycle: int  # of one CU's 16-bit matrix instructions
    achievable_gbps: float  # the best published stream of reads
    is_bandwidth_published: bool = True
    dies: int = 1
    lds_bytes: int = 64 << 10

    def peak_gflops(self, clock_mhz: float) -> float:
        return self.compute_units * self.flops_per_cycle * clock_mhz / 1e3


CHIPS = {
    "gfx1100": Chip(96, 512, 809),
    "gfx1103": Chip(12, 512, 76, is_bandwidth_published=False),
    "gfx1151": Chip(40, 512, 232),
    "gfx1201": Chip(64, 1024, 612),
    "gfx942": Chip(304, 2048, 4199, dies=8),
    "gfx950": Chip(256, 4096, 6808, dies=8, lds_bytes=160 << 10),
}
