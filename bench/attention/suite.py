"""The ways in which each peer can run an attention."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from modelled.program import Program
from modelled.sim import Json
from modelled.suite import Suite, contenders

from attention.shapes import Shape
from attention.triton_configs import Config, configs_for

LAUNCHER = Path(__file__).with_name("launch.py")
SOURCES = {
    "tinygrad": ["peer_tinygrad.py"],
    "triton": ["peer_triton.py", "triton_flash.py", "triton_decode.py"],
}


@dataclass(frozen=True)
class Generated:
    pads: bool = False
    with_forward: bool = False


Variant = Generated | tuple[Config, ...]  # for Triton, one for each main kernel


def name_of(configs: tuple[Config, ...]) -> str:
    return " + ".join(config.name for config in configs)


class Attention(Suite):
    launcher = LAUNCHER
    tinygrad_sample = 2.5e5  # it has many kernels, and is behind by far more than that costs

    def sources(self, peer: str) -> list[str]:
        return SOURCES[peer]

    def variants(self, peer: str, chip: str, shape: Shape) -> dict[str, Variant]:
        if peer == "tinygrad":
            return {"default": Generated()}
        kernels = 2 if shape.stage == "backward" else 1
        return {name_of(each): each for each in product(configs_for(chip, shape), repeat=kernels)}

    def compile(self, chip: str, shape: Shape, variant: Variant) -> Program:
        # Each import takes a second, and a warm cache needs neither.
        if isinstance(variant, Generated):
            from attention import peer_tinygrad

            return peer_tinygrad.compile_attention(chip, shape, variant.pads, variant.with_forward)
        from attention import peer_triton

        return peer_triton.compile_attention(chip, shape, variant)

    def entrants(self, variants: dict[str, tuple[Config, ...]]) -> list[str]:
        return [name for name, configs in variants.items() if len(set(configs)) == 1]

    def leaders(
        self, results: dict[str, Json], variants: dict[str, tuple[Config, ...]]
    ) -> list[str]:
        """The two kernels of a backward pass each take their own best."""
        if len(next(iter(variants.values()))) == 1:
            return contenders(results)[:1]
        best = [min(results, key=lambda name: results[name]["launch_ns"][at]) for at in (0, 1)]
        return [name_of(tuple(variants[name][0] for name in best))]
