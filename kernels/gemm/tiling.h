/* Where a tile lies in C, and its partial sums in the workspace. Device code. */
#pragma once

#include <kermes/tile.h>
#include <kermes/tile/join.h>

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/gemm_kernel.h"

typedef struct position {
    uint32_t m, n;
} position;

/* In tiles. Those that run together are near each other, and so share their operands in L2. */
KRM_DEVICE position tile_position(gemm_tiling tiling, uint32_t tile)
{
    uint32_t band = quotient(tile, tiling.band), within = tile - band * tiling.band.value;
    divisor height = band == tiling.last_band ? tiling.last_height : tiling.height;
    uint32_t column = quotient(within, height);
    return (position){band * tiling.height.value + within - column * height.value, column};
}

/* Numbers a split tile among those of every batch. */
KRM_DEVICE uint32_t split_index(gemm_tiling tiling, uint32_t tile)
{
    uint32_t batch = krm_block_index(2) * tiling.batch_width + krm_block_index(1);
    return batch * tiling.split + tile - tiling.whole;
}

/* The parts of one tile. Each has the first halves of its runs, row by row, and then the second
 * halves, so that neighbouring lanes touch neighbouring chunks. */
typedef struct partials {
    float *data;
    uint32_t count, part_bytes;
} partials;

KRM_DEVICE partials partials_of(gemm_tiling tiling, uint32_t tile, uint32_t tile_elements)
{
    uint32_t first = split_index(tiling, tile) * tiling.parts.value;
    return (partials){tiling.partials + (uint64_t)first * tile_elements, tiling.parts.value,
                      4 * tile_elements};
}

/* `element` is the run's first, counted row by row. */
KRM_DEVICE uint32_t partial_offset(partials p, uint32_t part, uint32_t element, uint32_t half)
{
    return 2 * element + (part * p.part_bytes + half * p.part_bytes / 2);
}

KRM_DEVICE void store_partial(partials p, uint32_t part, uint32_t element, epilogue_run run)
{
    EPILOGUE_EACH(half, 2)
    {
        krm_store_coherent(p.data, p.count * p.part_bytes, partial_offset(p, part, element, half),
                           (krm_chunk)(half ? run.hi : run.lo));
    }
}

/* Past the last part, this gives zeros. */
KRM_DEVICE epilogue_run load_partial(partials p, uint32_t part, uint32_t element)
{
    uint32_t bytes = p.count * p.part_bytes;
    return (epilogue_run)krm_join(
        krm_load_coherent(p.data, bytes, partial_offset(p, part, element, 0)),
        krm_load_coherent(p.data, bytes, partial_offset(p, part, element, 1)));
}

/* Adds the parts of `count` runs, `apart` elements apart, always in the same order. `count` and
 * `at_once`, the parts in flight, are constants. */
KRM_DEVICE void add_partials(partials p, uint32_t element, uint32_t apart, uint32_t count,
                             uint32_t at_once, bool integers, epilogue_run *sums)
{
    EPILOGUE_EACH(i, count) sums[i] = 0;
#pragma clang loop unroll(disable)
    for (uint32_t part = 0; part < p.count; part += at_once) {
        epilogue_run loaded[8];
        EPILOGUE_EACH(i, count * at_once)
        {
            loaded[i] = load_partial(p, part + i / count, element + i % count * apart);
        }
        krm_schedule_fence();
        EPILOGUE_EACH(i, count * at_once)
        {
            epilogue_run *sum = &sums[i % count];
            *sum = integers ? (epilogue_run)((epilogue_words)*sum + (epilogue_words)loaded[i])
                            : *sum + loaded[i];
        }
    }
}
