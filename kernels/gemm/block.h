/* What a GEMM block holds: its LDS, and each wave's sums. Device code. */
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/schedule.h"
#include "kernels/gemm/tiling.h"

constexpr uint32_t A_CHUNKS = KRM_TILE_CHUNKS(ELEMENT, TILE_M, DEPTH);
constexpr uint32_t BUFFER_CHUNKS = A_CHUNKS + KRM_TILE_CHUNKS(ELEMENT, TILE_N, DEPTH);

/* A wave's products that others keep. */
constexpr uint32_t GIVEN = (OWN - KEPT) * ACROSS;
static_assert(THREADS * GIVEN <= BUFFERS * BUFFER_CHUNKS);

KRM_SHARED krm_chunk shared[BUFFERS * BUFFER_CHUNKS];

typedef struct sums {
    krm_product of[ACROSS][OWN];
} sums;

/* Which share of the depth this wave takes. */
KRM_DEVICE uint32_t wave_depth(void)
{
    return krm_thread_index(0) / KRM_WAVE % WAVES_DEEP;
}

/* Of the sums that it keeps, which are its first. Its slab i is at row m ^ 16 i. */
KRM_DEVICE position wave_position(void)
{
    uint32_t wave = krm_thread_index(0) / KRM_WAVE, down = WAVES_DOWN * WAVES_DEEP;
    return (position){wave % down * 16 * KEPT, WAVE_N == TILE_N ? 0 : wave / down * WAVE_N};
}

/* Leaves each wave with the whole of its first KEPT slabs. They are slabs d KEPT and up of the wave
 * whose number differs from its own by the bits of d. */
KRM_DEVICE void add_depths(sums *c)
{
    if (WAVES_DEEP == 1)
        return;
    KRM_LDS krm_product *given = (KRM_LDS krm_product *)shared;
    uint32_t thread = krm_opaque(krm_thread_index(0));
    KRM_UNROLL
    for (uint32_t n = 0; n != GIVEN; n++)
        given[n * THREADS + thread] = c->of[n % ACROSS][KEPT + n / ACROSS];
    krm_barrier_shared();
    KRM_UNROLL
    for (uint32_t n = 0; n != GIVEN; n++) {
        uint32_t i = KEPT + n / ACROSS;
        c->of[n % ACROSS][i % KEPT] += given[n * THREADS + (thread ^ i / KEPT * KRM_WAVE)];
    }
    krm_barrier_shared();
}
