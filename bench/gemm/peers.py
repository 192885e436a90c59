"""The ways in which each peer can run a shape, compiled on first use."""

import os
import subprocess
from dataclasses import asdict
from functools import cache as memoize
from importlib.metadata import version
from pathlib import Path

from cache import Cache, digest
from program import Program
from shapes import Shape
from simulate import Json, SimulationError
from triton_configs import Config, configs_for

SOURCES = {"tinygrad": ["peer_tinygrad.py"], "triton": ["peer_triton.py", "triton_kernels.py"]}

Variant = Config | bool  # Triton's configuration, or whether tinygrad pads


def llvm_config(option: str) -> str:
    return subprocess.check_output(["llvm-config-22", option], text=True).strip()


def set_environment(cache: Cache) -> None:
    """Must come before either peer is imported."""
    os.environ.update(
        DEV="NULL",  # tinygrad looks for no device
        CACHELEVEL="0",
        LLVM_PATH=f"{llvm_config('--libdir')}/libLLVM.so",
        TRITON_CACHE_DIR=str(cache.folder / "triton"),
        TRITON_DEFAULT_FP_FUSION="1",
        TRITON_DISABLE_LINE_INFO="1",
        TRITON_F32_DEFAULT="ieee",  # on gfx942 it would round fp32 inputs to ten bits
        TRITON_STORE_BINARY_ONLY="1",
    )


@memoize
def release(peer: str) -> str:
    return version(peer) + (f" with LLVM {llvm_config('--version')}" if peer == "tinygrad" else "")


def identity(peer: str) -> list[str]:
    sources = [Path(__file__).with_name(name).read_bytes() for name in SOURCES[peer]]
    return [release(peer), digest(*sources)]


def variants(peer: str, chip: str, shape: Shape) -> dict[str, Variant]:
    if peer == "triton":
        return {config.name: config for config in configs_for(chip, shape)}
    is_odd = shape.m % 16 or shape.n % 16 or shape.k % 32
    return {"default": False, "TC_OPT=2": True} if is_odd else {"default": False}


def compile_gemm(chip: str, shape: Shape, variant: Variant) -> Program:
    # Each import takes a second, and a warm cache needs neither.
    if isinstance(variant, Config):
        import peer_triton

        return peer_triton.compile_gemm(chip, shape, variant)
    import peer_tinygrad

    return peer_tinygrad.compile_gemm(chip, shape, variant)


def program_for(cache: Cache, peer: str, chip: str, shape: Shape, variant: Variant) -> Json:
    def compile_and_store() -> Json:
        try:
            program = asdict(compile_gemm(chip, shape, variant))
        except Exception as error:  # a peer's fault is reported, and the other shapes go on
            raise SimulationError(f"it did not compile {variant}: {error!r}") from None
        for launch in program["launches"]:
            launch["code"] = cache.put_code(launch["code"])
        return program

    key = [identity(peer), chip, shape.name, repr(variant)]
    program: Json = cache.remember("programs", key, compile_and_store)
    return program


def located(cache: Cache, program: Json | None) -> Json | None:
    return program and program | {"folder": str(cache.folder)}
