/* The tiled GEMM. The build sets ELEMENT and TILE_M, and TILE_N unless it is the usual one. */
#include "kernels/arguments.h"
#include "kernels/gemm/loop.h"
#include "kernels/gemm/output.h"

/* Gives each die consecutive work, since each has an L2 of its own. */
KRM_DEVICE uint32_t sort_by_die(uint32_t block, uint32_t count, uint32_t die_shift)
{
    uint32_t mask = (1u << die_shift) - 1, die = block & mask;
    return die * (count >> die_shift) + krm_min(die, count & mask) + (block >> die_shift);
}

/* These lead to the first loads. The compiler would wait for each where it is first needed. */
KRM_DEVICE void read_arguments(const gemm_arguments *a)
{
    fetch_arguments(sizeof *a);
    __asm__ volatile("" ::"s"(a->a.data), "s"(a->a.row_stride), "s"(a->a.inner_stride),
                     "s"(a->b.data), "s"(a->b.row_stride), "s"(a->b.inner_stride),
                     "s"(a->tiling.band.value), "s"(a->tiling.last_band), "s"(a->tiling.split),
                     "s"(a->tiling.parts.shift), "s"(a->k), "s"(a->part_k), "s"(a->orders),
                     "s"(a->loaded_k), "s"(a->epilogue.m), "s"(a->epilogue.n));
}

KRM_KERNEL(THREADS) gemm(gemm_arguments arguments)
{
    read_arguments(&arguments);
    gemm_tiling tiling = arguments.tiling;
    uint32_t block = krm_block_index(0), part = 0, end = arguments.k;
    uint32_t tile = sort_by_die(block, tiling.whole, arguments.die_shift);
    if (block >= tiling.whole) {
        uint32_t index = sort_by_die(block - tiling.whole, tiling.split * tiling.parts.value,
                                     arguments.die_shift);
        tile = tiling.whole + quotient(index, tiling.parts);
        part = index - (tile - tiling.whole) * tiling.parts.value;
        end = krm_min((part + 1) * arguments.part_k, end);
    }
    position place = tile_position(tiling, tile), corner = {place.m * TILE_M, place.n * TILE_N};
    operand from[2] = {
        operand_of(arguments.a, corner.m, krm_min(arguments.epilogue.m - corner.m, TILE_M)),
        operand_of(arguments.b, corner.n, krm_min(arguments.epilogue.n - corner.n, TILE_N)),
    };
    if (krm_block_index(1) | krm_block_index(2)) {
        epilogue_place batch = {.batch = {choice(krm_block_index(2)), krm_block_index(1)}};
        from[0].data += offset_in(arguments.a, batch) * BYTES;
        from[1].data += offset_in(arguments.b, batch) * BYTES;
    }
    sums c = {};
    uint32_t stagger = (place.m & arguments.stagger[0]) | (place.n & arguments.stagger[1]);
    sum_range(&c, &arguments, from, part * arguments.part_k, end,
              stagger * (KRM_CHANNEL_BYTES / (DEPTH * BYTES)));
    add_depths(&c);
    write_tile(&c, &arguments, corner, tile, part);
}
