"""The configurations among which Triton's best is sought."""

from dataclasses import dataclass, replace

from modelled.chips import CHIPS
from modelled.program import div_up
from shapes import Shape


@dataclass(frozen=True)
class Config:
    tile_m: int  # 1 means the GEMV, which has no matrix instructions
    tile_n: int
    tile_k: int
    warps: int
    group: int = 4
    stages: int = 2
    parts: int = 1
    kpack: int = 1
    cu_mode: bool = False

    @property
    def name(self) -> str:
        words = [f"{self.tile_m}x{self.tile_n}x{self.tile_k}", f"w{self.warps}", f"g{self.group}"]
        words += [f"s{self.stages}"] * (self.stages != 2) + ["kpack2"] * (self.kpack == 2)
        return " ".join(words + ["cu"] * self.cu_mode + [f"/{self.parts}"] * (self.parts > 1))

    def tiles(self, shape: Shape) -> int:
        return div_up(shape.m, self.tile_m) * div_up(shape.n, self.tile_n)


# What Triton's matrix multiplication tutorial gives for AMD.
TUTORIAL = [
    Config(32, 32, 64, 8, group=6),
    Config(64, 32, 64, 8),
    Config(32, 64, 64, 8, group=6),
    Config(64, 64, 64, 8, group=6),
    Config(128, 64, 64, 8),
    Config(128, 128, 64, 8),
    Config(256, 128, 64, 8),
    Config(256, 256, 64, 8, group=6),
]
RDNA = [
    Config(64, 64, 64, 4, cu_mode=True),
    Config(128, 128, 32, 4, group=8),
    Config(128, 128, 32, 4, group=8, cu_mode=True),
    Config(128, 256, 32, 8, group=8),
]
CDNA = [
    Config(64, 64, 128, 4, kpack=2),
    Config(128, 128, 64, 4, kpack=2),
    Config(128, 128, 128, 8, kpack=2),
    Config(256, 256, 64, 8, kpack=2),
]
SKINNY = [Config(16, 16, 256, 2), Config(16, 64, 128, 4), Config(32, 32, 256, 4)]
FP32 = [Config(64, 64, 16, 4), Config(128, 64, 16, 8), Config(128, 128, 16, 8)]
FP32_CDNA = [Config(128, 128, 32, 4), Config(256, 128, 32, 8)]
GEMV = {
    "nk": [Config(1, 4, 1024, 4), Config(1, 8, 512, 4)],
    "kn": [Config(1, 32, 256, 4), Config(1, 64, 128, 8)],
}


def suits(config: Config, shape: Shape, units: int) -> bool:
    """Drops tiles that are mostly padding, and small ones where twice the area fills the chip."""
    if config.tile_m >= 2 * shape.m and config.tile_m > 32:
        return False
    area = config.tile_m * config.tile_n
    if config.tile_m < shape.m and area < 128 * 128:
        return config.tiles(shape) <= 16 * units and (config.tile_m > 16 or shape.m <= 32)
    return area <= 128 * 128 or config.tiles(shape) >= units / 8


def split(config: Config, shape: Shape, units: int) -> list[Config]:
    """With K in enough parts for up to two workgroups on each CU, if it takes more than one."""
    most = min(2 * units // config.tiles(shape), shape.k // config.tile_k // 2, 16)
    return [replace(config, parts=1 << most.bit_length() - 1)] if most > 1 else []


def configs_for(chip: str, shape: Shape) -> list[Config]:
    units, is_cdna = CHIPS[chip].compute_units, chip.startswith("gfx9")
    if shape.dtype == "fp32":
        return FP32 + FP32_CDNA * is_cdna
    own = SKINNY + (CDNA if is_cdna else RDNA)
    if chip == "gfx950":  # it ignores kpack, and has LDS for a third stage
        own = SKINNY + [replace(config, kpack=1, stages=3) for config in CDNA[:2]]
        own += [replace(config, kpack=1) for config in CDNA[1:]]
    whole = [config for config in TUTORIAL + own if suits(config, shape, units)]
    parted = [part for config in whole if config in own for part in split(config, shape, units)]
    return whole + parted + GEMV[shape.weights] * (shape.m == 1)
