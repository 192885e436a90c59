/* A tile in LDS: `rows` by `depth` elements, where depth is the axis that a product sums over. */
#pragma once

#include <kermes/tile/chip.h>

typedef struct krm_tile {
    KRM_LDS krm_chunk *chunks;
    krm_element type;
    uint32_t rows, depth; /* rows come in 32s, and a row has 128 or 256 bytes */
    uint32_t threads;     /* that fill it together: a multiple of 128 */
} krm_tile;

/* Chunks of equal depth lie together, and LDS serves eight at once if they differ modulo eight. For
 * lanes that store along the depth, RDNA arranges that by padding, which takes fewer address
 * registers. CDNA has no room to, and swizzles. */
#define KRM_TILE_PADDED (KRM_WAVE == 32)
#define KRM_TILE_CHUNKS(type, rows, depth) \
    (((rows) + KRM_TILE_PADDED) * (depth) / KRM_CHUNK_ELEMENTS(type))

typedef struct krm_cell {
    uint32_t row, chunk;
} krm_cell;

/* It also separates lanes 4, 8 or 16 rows apart: transposing stores, and `across` loads. */
KRM_DEVICE uint32_t krm_swizzle(krm_cell cell)
{
    uint32_t by_row = cell.row ^ (cell.row >> 3 & 1) * 6 ^ (cell.row >> 4 & 1) * 2;
    return (KRM_TILE_PADDED ? by_row : by_row ^ cell.chunk) % 8;
}

/* A lane's address in a tile, in bytes: the part that the swizzle changes, and the rest. */
typedef struct krm_anchor {
    uint32_t swizzled, fixed;
} krm_anchor;

KRM_DEVICE krm_anchor krm_anchor_at(krm_tile tile, krm_cell at)
{
    uint32_t row = 16 * (at.row / 8 * 8 + krm_swizzle(at));
    uint32_t chunk = 16 * at.chunk * (tile.rows + KRM_TILE_PADDED);
    return KRM_TILE_PADDED ? (krm_anchor){row, chunk} : (krm_anchor){row + chunk, 0};
}

/* The chunk at `plus` from the anchor's cell, with which it has no bit in common. If it is a
 * constant, most of it becomes the instruction's offset. */
KRM_DEVICE KRM_LDS krm_chunk *krm_tile_chunk(krm_tile tile, krm_anchor at, krm_cell plus)
{
    uint32_t mixed = krm_swizzle(plus), added = KRM_TILE_PADDED ? mixed % 2 : 0;
    KRM_LDS char *own =
        (KRM_LDS char *)tile.chunks + ((at.swizzled ^ 16 * (mixed - added)) + at.fixed);
    return (KRM_LDS krm_chunk *)own +
           (plus.chunk * (tile.rows + KRM_TILE_PADDED) + plus.row / 8 * 8 + added);
}

/* Of a 16-bit tile. `first_row` is a multiple of 16, `lane_row` is krm_own_row() or
 * krm_across_row(), and `step` counts the depth in sixteens. */
KRM_DEVICE krm_fragment krm_tile_fragment(krm_tile tile, uint32_t first_row, uint32_t lane_row,
                                          uint32_t step)
{
    uint32_t start = krm_fragment_start();
    krm_anchor at = krm_anchor_at(tile, (krm_cell){lane_row, start / 8});
    KRM_LDS krm_chunk *chunk = krm_tile_chunk(tile, at, (krm_cell){first_row, 2 * step});
#if KRM_LANE_DEPTH == 16
    return krm_join(*chunk, *krm_tile_chunk(tile, at, (krm_cell){first_row, 2 * step + 1}));
#else
    return ((KRM_LDS krm_fragment *)chunk)[start % 8 / KRM_LANE_DEPTH];
#endif
}

/* The compiler moves no instruction across this. Left alone it sinks a prefetch down to
 * its first use, and hoists fragment loads until registers run out. */
KRM_DEVICE void krm_schedule_fence(void)
{
    __builtin_amdgcn_sched_barrier(0);
}
