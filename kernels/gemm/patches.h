/* How a wave's sums become runs along the rows of C. Device code. */
#pragma once

#include "kernels/gemm/block.h"

/* Sums leave through LDS, in patches of 16 rows, so that neighbouring lanes store whole lines. The
 * patches go down the wave's part, and then across. A lane has RUNS runs of each, ROWS apart. */
constexpr uint32_t PATCH_N = WAVE_N < KRM_WAVE ? WAVE_N : KRM_WAVE, PATCH_PITCH = PATCH_N + 4;
constexpr uint32_t PATCHES = WAVE_N / PATCH_N * KEPT;
constexpr uint32_t LANES = PATCH_N / EPILOGUE_RUN, ROWS = KRM_WAVE / LANES, RUNS = 16 / ROWS;
static_assert(WAVES * 16 * PATCH_PITCH <= 4 * (BUFFER_CHUNKS - 1));

typedef epilogue_run aligned_run __attribute__((aligned(16)));

KRM_DEVICE void stage_patch(const sums *c, uint32_t patch, KRM_LDS float *to)
{
    KRM_UNROLL
    for (uint32_t each = 0; each < PATCHES; each++) {
        if (each != patch)
            continue;
        KRM_UNROLL
        for (uint32_t j = 0; j < PATCH_N / 16; j++)
            krm_store_sums(ELEMENT, to + 16 * j, PATCH_PITCH,
                           c->of[each / KEPT * (PATCH_N / 16) + j][each % KEPT]);
        /* Otherwise the compiler merges these stores with the other patches', by copying sums. */
        __asm__ volatile("" ::"n"(each));
    }
}

/* A lane's first run, in LDS and in the tile. */
typedef struct lane_runs {
    KRM_LDS float *patch, *mine;
    position own;
} lane_runs;

KRM_DEVICE lane_runs lane_runs_of(void)
{
    KRM_LDS float *patch = (KRM_LDS float *)shared + krm_wave_index() * 16 * PATCH_PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE;
    position wave = wave_position(), within = {lane / LANES, lane % LANES * EPILOGUE_RUN};
    return (lane_runs){
        patch, patch + within.m * PATCH_PITCH + within.n, {wave.m + within.m, wave.n + within.n}};
}

KRM_DEVICE KRM_LDS aligned_run *staged_run(lane_runs lane, uint32_t run)
{
    return (KRM_LDS aligned_run *)(lane.mine + run * ROWS * PATCH_PITCH);
}

KRM_DEVICE position patch_position(lane_runs lane, uint32_t patch)
{
    return (position){lane.own.m + patch % KEPT * 16, lane.own.n + patch / KEPT * PATCH_N};
}

/* Whether any of a patch's rows are among the tile's `rows`. */
KRM_DEVICE bool has_rows(uint32_t patch, uint32_t rows)
{
    return (krm_wave_index() % (WAVES_DOWN * WAVES_DEEP) * KEPT + patch % KEPT) * 16 < rows;
}
