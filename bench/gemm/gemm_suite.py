"""The ways in which each peer can run a GEMM."""

from modelled.program import Program
from modelled.suite import Suite
from shapes import Shape
from simulate import LAUNCHER
from triton_configs import Config, configs_for

SOURCES = {"tinygrad": ["peer_tinygrad.py"], "triton": ["peer_triton.py", "triton_kernels.py"]}

Variant = Config | bool  # Triton's configuration, or whether tinygrad pads


class Gemm(Suite):
    launcher = LAUNCHER

    def sources(self, peer: str) -> list[str]:
        return SOURCES[peer]

    def variants(self, peer: str, chip: str, shape: Shape) -> dict[str, Variant]:
        if peer == "triton":
            return {config.name: config for config in configs_for(chip, shape)}
        is_odd = shape.m % 16 or shape.n % 16 or shape.k % 32
        return {"default": False, "TC_OPT=2": True} if is_odd else {"default": False}

    def compile(self, chip: str, shape: Shape, variant: Variant) -> Program:
        # Each import takes a second, and a warm cache needs neither.
        if isinstance(variant, Config):
            import peer_triton

            return peer_triton.compile_gemm(chip, shape, variant)
        import peer_tinygrad

        return peer_tinygrad.compile_gemm(chip, shape, variant)
