/* Where a tile lies in C, and its partial sums in the workspace. Device code. */
#pragma once

#include <kermes/tile.h>

#include "kernels/gemm/gemm_kernel.h"

typedef struct position {
    uint32_t m, n;
} position;

/* In tiles. Those that run together are near each other, and so share their operands in L2. */
KRM_DEVICE position tile_position(gemm_tiling tiling, uint32_t tile)
{
    uint32_t first_row = (tile >> tiling.band_shift) / tiling.columns << tiling.band_shift;
    uint32_t within = tile - first_row * tiling.columns;
    uint32_t height = krm_min(tiling.rows - first_row, 1u << tiling.band_shift);
    return (position){first_row + within % height, within / height};
}

KRM_DEVICE uint32_t split_tiles(gemm_tiling tiling)
{
    return tiling.rows * tiling.columns - tiling.whole;
}

KRM_DEVICE KRM_GLOBAL float *partials_of(gemm_tiling tiling, uint32_t tile, uint32_t part,
                                         uint32_t tile_elements)
{
    uint32_t batch = krm_block_index(2) * tiling.batch_width + krm_block_index(1);
    uint32_t index = (batch * split_tiles(tiling) + tile - tiling.whole) * tiling.parts + part;
    return (KRM_GLOBAL float *)tiling.partials + (uint64_t)index * tile_elements;
}
