/* Takes a block's sums to C, or to the workspace. Device code. */
#pragma once

#include "kernels/gemm/block.h"

/* Sums leave through LDS, in patches of 16 rows, so that neighbouring lanes store whole lines. */
constexpr uint32_t PATCH_N = WAVE_N < 64 ? WAVE_N : 64, PATCH_PITCH = PATCH_N + 4;
constexpr uint32_t PATCHES_ACROSS = WAVE_N / PATCH_N;
static_assert(WAVES * 16 * PATCH_PITCH <= 4 * BUFFER_CHUNKS);

KRM_DEVICE void stage_patch(const sums *c, uint32_t patch, KRM_LDS float *to)
{
    KRM_UNROLL
    for (uint32_t each = 0; each < OWN * PATCHES_ACROSS; each++) {
        if (each != patch)
            continue;
        KRM_UNROLL
        for (uint32_t j = 0; j < PATCH_N / 16; j++)
            krm_store_sums(
                ELEMENT, to + 16 * j, PATCH_PITCH,
                c->of[each % PATCHES_ACROSS * (PATCH_N / 16) + j][each / PATCHES_ACROSS]);
        /* Otherwise the compiler merges these stores with the other patches', by copying sums. */
        __asm__ volatile("" ::"n"(each));
    }
}

/* The usual case: a C of the inputs' type, in rows that fill chunks. It has no branch. */
KRM_DEVICE void write_narrowed(const sums *c, const gemm_epilogue *e, position corner)
{
    constexpr uint32_t LANES = WAVE_N / 8, ROWS = KRM_WAVE / LANES, PITCH = LANES + 1;
    static_assert(WAVES * 16 * PITCH <= BUFFER_CHUNKS);
    KRM_LDS krm_chunk *staged = shared + krm_wave_index() * 16 * PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE,
             stride = 2 * (uint32_t)e->c.row_stride;
    position wave = wave_position(), own = {wave.m + lane / LANES, wave.n + lane % LANES * 8};
    epilogue_place at = {{krm_block_index(2), krm_block_index(1)}, corner.m, corner.n};
    uint16_t *tile = (uint16_t *)e->c.data + offset_in(e->c, at);
    uint32_t bound = krm_min(e->m - corner.m, TILE_M) * stride;
    uint32_t offset = corner.n + own.n < e->n ? own.m * stride + 2 * own.n : 1u << 31;
    KRM_UNROLL
    for (uint32_t i = 0; i < OWN; i++) {
        KRM_LDS krm_narrowed *row =
            (KRM_LDS krm_narrowed *)(staged + lane % 16 * PITCH) + lane / 16;
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            row[j * 16 / KRM_SHARE] = krm_narrow(ELEMENT, c->of[j][i]);
        krm_wave_barrier();
        KRM_UNROLL
        for (uint32_t m = 0; m < 16; m += ROWS)
            krm_store_bounded(tile, bound, offset + (16 * i + m) * stride,
                              staged[(m + lane / LANES) * PITCH + lane % LANES]);
        krm_wave_barrier();
    }
}

/* Most tiles only need storing: in C if `partials` is NULL, and otherwise there. */
KRM_DEVICE void write_sums(const sums *c, const gemm_epilogue *e, position corner,
                           KRM_GLOBAL float *partials, bool plain)
{
    typedef epilogue_run aligned_run __attribute__((aligned(16)));
    typedef epilogue_run unaligned_run __attribute__((aligned(4)));
    typedef epilogue_halves unaligned_halves __attribute__((aligned(2)));
    constexpr uint32_t LANES = PATCH_N / EPILOGUE_RUN, ROWS = KRM_WAVE / LANES, RUNS = 16 / ROWS;
    KRM_LDS float *staged = (KRM_LDS float *)shared + krm_wave_index() * 16 * PATCH_PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE;
    position wave = wave_position();
    KRM_LDS float *mine = staged + lane / LANES * PATCH_PITCH + lane % LANES * EPILOGUE_RUN;
    position own = {wave.m + lane / LANES, wave.n + lane % LANES * EPILOGUE_RUN};
    epilogue_place first = {
        {krm_block_index(2), krm_block_index(1)}, corner.m + own.m, corner.n + own.n};

    if (partials || plain) {
        krm_dtype type = partials ? KRM_F32 : e->c_type;
        int64_t size = type <= KRM_BF16 ? 2 : 4,
                pitch = size * (partials ? TILE_N : e->c.row_stride);
        KRM_GLOBAL char *to = partials
                                  ? (KRM_GLOBAL char *)(partials + own.m * TILE_N + own.n)
                                  : (KRM_GLOBAL char *)e->c.data + offset_in(e->c, first) * size;
#pragma clang loop unroll(disable)
        for (uint32_t patch = 0; patch < OWN * PATCHES_ACROSS; patch++) {
            position at = {patch / PATCHES_ACROSS * 16, patch % PATCHES_ACROSS * PATCH_N};
            stage_patch(c, patch, staged);
            krm_wave_barrier();
            epilogue_run runs[RUNS];
            KRM_UNROLL
            for (uint32_t i = 0; i < RUNS; i++)
                runs[i] = *(KRM_LDS aligned_run *)(mine + i * ROWS * PATCH_PITCH);
            krm_wave_barrier();
            KRM_UNROLL
            for (uint32_t i = 0; i < RUNS; i++) {
                KRM_GLOBAL char *row = to + ((at.m + i * ROWS) * pitch + at.n * size);
                if (first.m + at.m + i * ROWS >= e->m || first.n + at.n >= e->n)
                    continue;
                if (size == 2)
                    *(KRM_GLOBAL unaligned_halves *)row = narrow_run(type, runs[i]);
                else
                    *(KRM_GLOBAL unaligned_run *)row = runs[i];
            }
        }
        return;
    }
#pragma clang loop unroll(disable)
    for (uint32_t patch = 0; patch < OWN * PATCHES_ACROSS; patch++) {
        stage_patch(c, patch, staged);
        krm_wave_barrier();
#pragma clang loop unroll(disable)
        for (uint32_t row = 0; row < 16; row += ROWS) {
            epilogue_run run = *(KRM_LDS aligned_run *)(mine + row * PATCH_PITCH);
            epilogue_place at = first;
            at.m += patch / PATCHES_ACROSS * 16 + row;
            at.n = krm_opaque(at.n + patch % PATCHES_ACROSS * PATCH_N);
            finish_run(e, at, ELEMENT == KRM_ELEMENT_I8 ? run_of_integers(e, run) : run,
                       EPILOGUE_RUN);
        }
        krm_wave_barrier();
    }
}
