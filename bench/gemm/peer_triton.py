"""Compiles Triton's GEMM."""

import triton_kernels
from modelled.chips import CHIPS
from modelled.program import Program, div_up
from modelled.triton_compiler import TYPES, Buffer, compile_for, launch_of
from shapes import FIRST_TEMPORARY, A, C, Shape, W
from triton_configs import Config

ADD_TILE = 512


def compile_gemm(chip: str, shape: Shape, config: Config) -> Program:
    compile_for(chip)
    dtype = TYPES[shape.dtype]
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
