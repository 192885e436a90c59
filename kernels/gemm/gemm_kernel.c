/* The tiled GEMM. The build sets ELEMENT and TILE_M. */
#include "kernels/gemm/loop.h"
#include "kernels/gemm/output.h"

/* Gives each die consecutive work, since each has an L2 of its own. */
KRM_DEVICE uint32_t sort_by_die(uint32_t block, uint32_t count, uint32_t die_shift)
{
    uint32_t mask = (1u << die_shift) - 1, die = block & mask;
    return die * (count >> die_shift) + krm_min(die, count & mask) + (block >> die_shift);
}

/* The arguments are in host memory. Touching each line now makes one trip there do for all. */
KRM_DEVICE void fetch_arguments(const gemm_arguments *arguments)
{
    const gemm_epilogue *e = &arguments->epilogue;
    __asm__ volatile("" ::"s"(arguments->a.row_stride), "s"(arguments->tiling.rows),
                     "s"(arguments->orders), "s"(e->c.row_stride), "s"(e->alpha),
                     "s"(e->terms[1].row_stride), "s"(e->terms[2].row_stride),
                     "s"(e->terms[4].row_stride), "s"(e->terms[5].row_stride));
}

KRM_KERNEL(THREADS) gemm(gemm_arguments arguments)
{
    fetch_arguments(&arguments);
    gemm_tiling tiling = arguments.tiling;
    uint32_t block = krm_block_index(0), first = 0, end = arguments.k;
    uint32_t tile = sort_by_die(block, tiling.whole, arguments.die_shift);
    KRM_GLOBAL float *partials = nullptr;
    if (block >= tiling.whole) {
        uint32_t count = split_tiles(tiling);
        uint32_t index =
            sort_by_die(block - tiling.whole, count * tiling.parts, arguments.die_shift);
        tile = tiling.whole + index % count;
        first = index / count * arguments.part_k;
        end = krm_min(first + arguments.part_k, end);
        partials = partials_of(tiling, tile, index / count, TILE_M * TILE_N);
    }
    position corner = tile_position(tiling, tile);
    corner = (position){corner.m * TILE_M, corner.n * TILE_N};
    operand from[2] = {
        operand_of(arguments.a, corner.m, krm_min(arguments.epilogue.m - corner.m, TILE_M)),
        operand_of(arguments.b, corner.n, krm_min(arguments.epilogue.n - corner.n, TILE_N)),
    };
    sums c = {};
    sum_range(&c, &arguments, from, first, end);
    if (BYTES == 2 && !partials && arguments.output == GEMM_NARROWED)
        write_narrowed(&c, &arguments.epilogue, corner);
    else
        write_sums(&c, &arguments.epilogue, corner, partials, arguments.output != GEMM_FINISHED);
}
