"""The configurations among which Triton's best is sought."""

from dataclasses import dataclass, replace

from modelled.chips import CHIPS

from attention.shapes import Shape


@dataclass(frozen=True)
class Config:
    own: int  # the rows that a workgroup keeps
    step: int  # the rows that go past them at a time
    warps: int
    stages: int = 1
    waves: int = 0  # on a SIMD, for which the compiler must leave registers
    cu_mode: bool = False
    matrix_size: int = 0  # 0 leaves it to Triton
    parts: int = 1  # of a context

    @property
    def name(self) -> str:
        words = [f"{self.own}x{self.step}", f"w{self.warps}", f"s{self.stages}"]
        words += [f"e{self.waves}"] * bool(self.waves) + ["cu"] * self.cu_mode
        words += [f"m{self.matrix_size}"] * bool(self.matrix_size)
        return " ".join(words + [f"/{self.parts}"] * (self.parts > 1))


FORWARD = {
    "rdna3": [
        Config(64, 32, 4, cu_mode=True),
        Config(64, 64, 4, cu_mode=True),
        Config(128, 32, 8),
        Config(128, 32, 4, cu_mode=True),
    ],
    "gfx1201": [
        Config(128, 64, 8, cu_mode=True),
        Config(128, 32, 8, cu_mode=True),
        Config(64, 64, 4, cu_mode=True),
        Config(128, 32, 4, cu_mode=True),
    ],
    "gfx942": [
        Config(128, 64, 4, waves=2, matrix_size=16),
        Config(128, 64, 4, waves=2),
        Config(256, 64, 8),
        Config(64, 64, 4, waves=3, matrix_size=16),
    ],
    "gfx950": [
        Config(128, 64, 4, stages=2, waves=2),
        Config(256, 64, 8, stages=2, waves=2),
        Config(256, 64, 8, stages=4, waves=2),
    ],
}
RDNA_BACKWARD = [
    Config(64, 16, 4, cu_mode=True),
    Config(64, 32, 4, cu_mode=True),
    Config(128, 32, 8, cu_mode=True),
]
CDNA_BACKWARD = [
    Config(128, 32, 4, stages=2),
    Config(128, 64, 4),
    Config(64, 32, 4, stages=2, waves=2, matrix_size=16),
]
BACKWARD = {
    "rdna3": RDNA_BACKWARD,
    "gfx1201": RDNA_BACKWARD,
    "gfx942": CDNA_BACKWARD,
    "gfx950": CDNA_BACKWARD,
}
DECODE = [Config(16, 64, 4), Config(16, 32, 2, stages=2)]
DECODE_UNGROUPED = [Config(1, 32, 4)]


def family(chip: str) -> str:
    return "rdna3" if chip.startswith("gfx11") else chip


def decode_configs(chip: str, shape: Shape) -> list[Config]:
    """Each with the context in enough parts for about two workgroups on a CU, and for eight."""
    configs = []
    for config in DECODE + DECODE_UNGROUPED * (shape.group == 1):
        for fill in (2, 8):
            wanted = fill * CHIPS[chip].compute_units // (shape.batch * shape.kv_heads)
            most = max(min(wanted, shape.keys // config.step // 2), 1)
            configs.append(replace(config, parts=1 << most.bit_length() - 1))
    return list(dict.fromkeys(configs))


def configs_for(chip: str, shape: Shape) -> list[Config]:
    if shape.stage == "decode":
        return decode_configs(chip, shape)
    return (FORWARD if shape.stage == "prefill" else BACKWARD)[family(chip)]
