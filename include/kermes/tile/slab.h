/* Multiplying tiles of any type. A slab is 16 rows of a tile, as deep as the chip takes best: its
 * lanes read whole chunks. The order of the depth within it is the chip's own affair. */
#pragma once

#include <kermes/tile/shared.h>
#include <kermes/tile/vector.h>

#define KRM_USES_VECTOR_UNIT(type) (KRM_WAVE == 32 && (type) == KRM_ELEMENT_F32)

/* In elements. */
#define KRM_SLAB_DEPTH(type)    \
    (KRM_CHUNK_ELEMENTS(type) * \
     (KRM_USES_VECTOR_UNIT(type) ? 1 : KRM_SLAB_PARTS(type) * 16 / KRM_LANE_DEPTH))

typedef enum krm_side { KRM_OWN, KRM_ACROSS } krm_side;

/* Reads rows from `wave_row` + 16 `index`, at depth `step` times KRM_SLAB_DEPTH. `wave_row` is a
 * multiple of 32, and the others are best constants. */
KRM_DEVICE krm_slab krm_tile_slab(krm_tile tile, krm_side side, uint32_t wave_row, uint32_t index,
                                  uint32_t step)
{
    krm_slab slab = {};
    if (KRM_USES_VECTOR_UNIT(tile.type)) {
        uint32_t lane = krm_thread_index(0) % KRM_WAVE, parts = side == KRM_OWN ? 2 : 4;
        krm_anchor at =
            krm_anchor_at(tile, (krm_cell){wave_row + (side == KRM_OWN ? lane % 8 : lane / 8), 0});
        KRM_UNROLL
        for (uint32_t i = 0; i < parts; i++)
            slab.parts[i] =
                *krm_tile_chunk(tile, at, (krm_cell){16 * index + 16 / parts * i, step});
        return slab;
    }
    uint32_t groups = 32 / sizeof(krm_fragment), parts = KRM_SLAB_PARTS(tile.type);
    uint32_t row = wave_row + (side == KRM_OWN ? krm_own_row() : krm_across_row());
    krm_anchor at = krm_anchor_at(tile, (krm_cell){row, krm_thread_index(0) / 16 % groups});
    KRM_UNROLL
    for (uint32_t i = 0; i < parts; i++)
        slab.parts[i] =
            *krm_tile_chunk(tile, at, (krm_cell){16 * index, (step * parts + i) * groups});
    return slab;
}

/* Adds own times the transpose of across. For KRM_ELEMENT_I8 the sums hold the bits of int32. */
KRM_DEVICE krm_product krm_multiply_slabs(krm_element type, krm_slab own, krm_slab across,
                                          krm_product sum)
{
    if (!KRM_USES_VECTOR_UNIT(type))
        return krm_multiply_parts(type, own, across, sum);
    KRM_UNROLL
    for (uint32_t round = 0; round < 8; round++)
        krm_multiply_round(&own, &across, &sum, 1, KRM_UNPINNED, round);
    return sum;
}

/* Where element `e` of this lane's sums lies in the 16 by 16 product of two slabs. */
KRM_DEVICE uint32_t krm_sum_row(krm_element type, uint32_t e)
{
    return KRM_USES_VECTOR_UNIT(type) ? krm_thread_index(0) % 8 + e / 4 * 8 : krm_own_row();
}

KRM_DEVICE uint32_t krm_sum_column(krm_element type, uint32_t e)
{
    return KRM_USES_VECTOR_UNIT(type) ? krm_thread_index(0) / 8 % 4 + e % 4 * 4
                                      : krm_product_start() + e;
}

/* Writes them to a row-major matrix in LDS, whose rows are aligned to 16 bytes. */
KRM_DEVICE void krm_store_sums(krm_element type, KRM_LDS float *to, uint32_t pitch, krm_product sum)
{
    typedef krm_product aligned __attribute__((aligned(16)));
    if (!KRM_USES_VECTOR_UNIT(type)) {
        *(KRM_LDS aligned *)(to + krm_own_row() * pitch + krm_product_start()) = sum;
        return;
    }
    KRM_UNROLL
    for (uint32_t e = 0; e < KRM_SHARE; e++)
        to[krm_sum_row(type, e) * pitch + krm_sum_column(type, e)] = sum[e];
}
