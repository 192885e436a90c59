/* What a GEMM block holds: its LDS, and each wave's sums. Device code. */
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/schedule.h"
#include "kernels/gemm/tiling.h"

constexpr uint32_t A_CHUNKS = KRM_TILE_CHUNKS(ELEMENT, TILE_M, DEPTH);
constexpr uint32_t BUFFER_CHUNKS = A_CHUNKS + KRM_TILE_CHUNKS(ELEMENT, TILE_N, DEPTH);

KRM_SHARED krm_chunk shared[BUFFERS * BUFFER_CHUNKS];

typedef struct sums {
    krm_product of[ACROSS][OWN];
} sums;

KRM_DEVICE position wave_position(void)
{
    uint32_t wave = krm_thread_index(0) / KRM_WAVE;
    return (position){wave % WAVES_DOWN * WAVE_M, wave / WAVES_DOWN * WAVE_N};
}
