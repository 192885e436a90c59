"""Compiles Triton's GEMM with no GPU. Its own JIT specialises it, from stand-in arguments."""

from dataclasses import dataclass
from typing import Any

import triton
import triton_kernels
from chips import CHIPS
from program import FIRST_TEMPORARY, A, C, Launch, Program, W
from shapes import Shape
from triton.backends.compiler import GPUTarget
from triton_configs import Config, div_up

ADD_TILE = 512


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
    function: Any, grid: tuple[int, int], *values: Buffer | int, **options: Any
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
    return Launch(kernel.asm["hsaco"], about.name, (*grid, 1), block, arguments, about.shared)


def compile_gemm(chip: str, shape: Shape, config: Config) -> Program:
    triton.runtime.driver.set_active(Driver(chip))
    dtype = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}[shape.dtype]
    a, w, c = (Buffer(index, dtype, shape.operand_bytes[index]) for index in (A, W, C))
    sizes = (shape.n, shape.k, *shape.weight_strides)
    grid = (config.tiles(shape), config.parts)
    options = {"TILE_N": config.tile_n, "TILE_K": config.tile_k, "num_warps": config.warps}
    if config.tile_m == 1:
        return Program([launch_of(triton_kernels.matvec, grid, a, w, c, *sizes, **options)])

    count, is_split = shape.m * shape.n, config.parts > 1
    out = Buffer(FIRST_TEMPORARY, "float32", 4 * count * config.parts) if is_split else c
    product = launch_of(
        triton_kernels.matmul,
        grid,
        *(a, w, out, shape.m, *sizes),
        **options,
        TILE_M=config.tile_m,
        GROUP=config.group,
        DIES=CHIPS[chip].dies,
        EVEN_K=shape.k % config.tile_k == 0,
        SPLIT=is_split,
        num_stages=config.stages,
        kpack=config.kpack,
        matrix_instr_nonkdim=16,
        wgp_cu_mode="cu" if config.cu_mode else "wgp",
    )
    if not is_split:
        return Program([product])
    grid = (div_up(count, ADD_TILE), 1)
    add = launch_of(
        triton_kernels.add_parts, grid, out, c, count, PARTS=config.parts, TILE=ADD_TILE
    )
    return Program([product, add], [out.size])
