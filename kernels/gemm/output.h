/* Takes a block's sums to C, or to the workspace. Device code. */
#pragma once

#include "kernels/gemm/packed.h"

/* The usual case: a C of the inputs' type, in rows that fill chunks. It has no branch. */
KRM_DEVICE void write_narrowed(const sums *c, const gemm_epilogue *e, position corner)
{
    constexpr uint32_t WIDE = WAVE_N / 8, DOWN = KRM_WAVE / WIDE, PITCH = WIDE + 1;
    static_assert(WAVES * 16 * PITCH <= BUFFER_CHUNKS);
    KRM_LDS krm_chunk *staged = shared + krm_wave_index() * 16 * PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE,
             stride = 2 * (uint32_t)e->c.row_stride;
    position wave = wave_position(), own = {wave.m + lane / WIDE, wave.n + lane % WIDE * 8};
    epilogue_place at = {{krm_block_index(2), krm_block_index(1)}, corner.m, corner.n};
    uint16_t *tile = (uint16_t *)e->c.data + offset_in(e->c, at);
    uint32_t bound = krm_min(e->m - corner.m, TILE_M) * stride;
    uint32_t offset = corner.n + own.n < e->n ? own.m * stride + 2 * own.n : 1u << 31;
    KRM_UNROLL
    for (uint32_t i = 0; i < KEPT; i++) {
        KRM_LDS krm_narrowed *row =
            (KRM_LDS krm_narrowed *)(staged + lane % 16 * PITCH) + lane / 16;
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            row[j * 16 / KRM_SHARE] = krm_narrow(ELEMENT, c->of[j][i]);
        krm_wave_barrier();
        KRM_UNROLL
        for (uint32_t m = 0; m < 16; m += DOWN)
            krm_store_bounded(tile, bound, offset + (16 * i + m) * stride,
                              staged[(m + lane / WIDE) * PITCH + lane % WIDE]);
        krm_wave_barrier();
    }
}

KRM_DEVICE void write_partials(const sums *c, partials to, uint32_t part, uint32_t rows)
{
    lane_runs lane = lane_runs_of();
#pragma clang loop unroll(disable)
    for (uint32_t patch = 0; patch < PATCHES; patch++) {
        if (!has_rows(patch, rows))
            continue;
        position at = patch_position(lane, patch);
        stage_patch(c, patch, lane.patch);
        krm_wave_barrier();
        EPILOGUE_EACH(i, RUNS)
        {
            store_partial(to, part, (at.m + i * ROWS) * TILE_N + at.n, *staged_run(lane, i));
        }
        krm_wave_barrier();
    }
}

/* Any C, with any epilogue. */
KRM_DEVICE void write_strided(const sums *c, const gemm_epilogue *e, position corner)
{
    lane_runs lane = lane_runs_of();
#pragma clang loop unroll(disable)
    for (uint32_t patch = 0; patch < PATCHES; patch++) {
        stage_patch(c, patch, lane.patch);
        krm_wave_barrier();
#pragma clang loop unroll(disable)
        for (uint32_t i = 0; i < RUNS; i++) {
            epilogue_run run = *staged_run(lane, i);
            position within = patch_position(lane, patch);
            epilogue_place at = {{krm_block_index(2), krm_block_index(1)},
                                 corner.m + within.m + i * ROWS,
                                 krm_opaque(corner.n + within.n)};
            finish_run(e, at, ELEMENT == KRM_ELEMENT_I8 ? run_of_integers(e, run) : run);
        }
        krm_wave_barrier();
    }
}

KRM_DEVICE void write_tile(const sums *c, const gemm_arguments *arguments, position corner,
                           uint32_t tile, uint32_t part)
{
    const gemm_epilogue *e = &arguments->epilogue;
    partials joined = {.part_bytes = 4 * TILE_M * TILE_N};
    if (tile >= arguments->tiling.whole) {
        joined = partials_of(arguments->tiling, tile, TILE_M * TILE_N);
        write_partials(c, joined, part, e->m - corner.m);
        KRM_GLOBAL uint64_t *arrivals = (KRM_GLOBAL uint64_t *)arguments->arrivals;
        if (!arrivals ||
            !krm_arrives_last(arrivals + split_index(arguments->tiling, tile), joined.count,
                              (KRM_LDS uint32_t *)(shared + BUFFER_CHUNKS - 1)))
            return;
    } else if (arguments->output == GEMM_STRIDED ||
               (e->n % EPILOGUE_RUN && e->n - corner.n < TILE_N)) {
        write_strided(c, e, corner);
        return;
    } else if (BYTES == 2 && arguments->output == GEMM_NARROWED) {
        write_narrowed(c, e, corner);
        return;
    }
    write_packed(c, arguments, corner, joined);
}
