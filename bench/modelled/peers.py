"""Compiles the peers' programs on first use."""

import os
import subprocess
from dataclasses import asdict
from functools import cache as memoize
from importlib.metadata import version
from pathlib import Path

from modelled.cache import Cache, digest
from modelled.sim import Json, SimulationError
from modelled.suite import Shape, Suite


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


def identity(suite: Suite, peer: str) -> list[str]:
    paths = [
        Path(__file__).with_name(f"{peer}_compiler.py"),
        *map(suite.launcher.with_name, suite.sources(peer)),
    ]
    sources = [path.read_bytes() for path in paths]
    return [release(peer), digest(*sources)]


def program_for(
    cache: Cache, suite: Suite, peer: str, chip: str, shape: Shape, variant: object
) -> Json:
    def compile_and_store() -> Json:
        try:
            program = asdict(suite.compile(chip, shape, variant))
        except Exception as error:  # a peer's fault is reported, and the other shapes go on
            raise SimulationError(f"it did not compile {variant}: {error!r}") from None
        for launch in program["launches"]:
            launch["code"] = cache.put_code(launch["code"])
        return program

    key = [identity(suite, peer), chip, shape.name, repr(variant)]
    program: Json = cache.remember("programs", key, compile_and_store)
    return program


def located(cache: Cache, program: Json | None) -> Json | None:
    return program and program | {"folder": str(cache.folder)}
