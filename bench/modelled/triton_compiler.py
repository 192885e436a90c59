"""Compiles Triton's kernels with no GPU. Its own JIT specialises them, from stand-in arguments."""

from dataclasses import dataclass
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from modelled.program import Launch

TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "int32": "int32"}


@dataclass
class Driver:
    chip: str

    def get_current_device(self) -> str:
        return self.chip

    def get_current_stream(self, _device: str) -> None:
        return None

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self.chip, 64 if self.chip.startswith("gfx9") else 32)


@dataclass
class Buffer:
    index: int
    dtype: str
    size: int

    def data_ptr(self) -> int:
        return 256  # only its alignment is read

    def ptr_range(self) -> int:
        return self.size


def launch_of(
    function: Any, grid: tuple[int, ...], *values: Buffer | int, **options: Any
) -> Launch:
    kernel = function.run(*values, grid=grid, warmup=True, **options)
    arguments = [
        ("buffer", value.index) if isinstance(value, Buffer) else ("integer", value)
        for value, kind in zip(values, kernel.src.signature.values(), strict=False)
        if kind != "constexpr"
    ]
    about = kernel.metadata
    # Triton appends pointers to two scratch areas, which these kernels do not use.
    arguments += [("integer", 0)] * 2
    block = (about.num_warps * about.target.warp_size, 1, 1)
    return Launch(
        kernel.asm["hsaco"], about.name, (*grid, 1, 1)[:3], block, arguments, about.shared
    )


def compile_for(chip: str) -> None:
    triton.runtime.driver.set_active(Driver(chip))
