/* The usual epilogues, for a C of contiguous rows. A lane finishes several runs at a time, so that
 * their loads overlap and each choice is made once for all. Device code. */
#pragma once

#include "kernels/gemm/patches.h"

constexpr uint32_t GROUP = LARGEST_TILE      ? RUNS
                           : KEPT * RUNS < 4 ? KEPT * RUNS
                                             : 4,
                   GROUP_PATCHES = GROUP / RUNS;
constexpr uint32_t NOWHERE = 1u << 31;

/* GROUP runs, ROWS apart. */
typedef struct group {
    position at;     /* of the first, in the tile */
    uint32_t height; /* of the tile from there down; 0 if they lie to its right */
} group;

/* Where each run is in the part of a matrix that lies under the tile. */
typedef struct window {
    char *data;
    uint32_t offsets[GROUP];
} window;

KRM_DEVICE window window_of(gemm_matrix matrix, uint32_t shift, epilogue_place corner, group g)
{
    window w = {(char *)matrix.data + offset_in(matrix, corner) * (1 << shift), {}};
    uint32_t stride = (uint32_t)matrix.row_stride << shift;
    uint32_t first = g.at.m * stride + (g.at.n << shift);
    EPILOGUE_EACH(i, GROUP)
    w.offsets[i] = i * ROWS < g.height ? first + i * ROWS * stride : NOWHERE;
    return w;
}

KRM_DEVICE __amdgpu_buffer_rsrc_t buffer_of(window w)
{
    return __builtin_amdgcn_make_buffer_rsrc(w.data, 0, NOWHERE, KRM_RAW_BUFFER);
}

KRM_DEVICE uint32_t shift_of(krm_dtype type)
{
    return type <= KRM_BF16 ? 1 : 2;
}

/* With alpha. Adding -0 changes nothing. */
typedef struct column_terms {
    epilogue_run scale, bias;
} column_terms;

KRM_DEVICE column_terms load_columns(const gemm_epilogue *e, uint32_t types, epilogue_place at)
{
    column_terms columns = {e->alpha, -0.0f};
    while (types) {
        krm_dtype type;
        gemm_term which = take_term(&types, &type);
        epilogue_run term =
            load_run(e->terms[which], type, at, (epilogue_extent){EPILOGUE_RUN, EPILOGUE_RUN});
        if (which == GEMM_BIAS)
            columns.bias = term;
        else
            columns.scale *= term;
    }
    return columns;
}

KRM_DEVICE void scale_rows(const gemm_epilogue *e, uint32_t types, epilogue_place corner, group g,
                           epilogue_run runs[GROUP])
{
    krm_dtype type;
    g.at.n = 0;
    window from = window_of(e->terms[take_term(&types, &type)], 2, corner, g);
    EPILOGUE_EACH(i, GROUP)
    {
        runs[i] *= __builtin_bit_cast(float, __builtin_amdgcn_raw_buffer_load_b32(
                                                 buffer_of(from), (int)from.offsets[i], 0, 0));
    }
}

/* As they lie in memory. */
KRM_DEVICE void load_matrix(const gemm_epilogue *e, uint32_t types, epilogue_place corner, group g,
                            krm_chunk_pair loaded[GROUP])
{
    krm_dtype type;
    gemm_term which = take_term(&types, &type);
    window from = window_of(e->terms[which], shift_of(type), corner, g);
    EPILOGUE_EACH(i, GROUP)
    {
        loaded[i] = krm_join(
            krm_load_bounded(from.data, NOWHERE, from.offsets[i]),
            krm_load_bounded(from.data, type == KRM_F32 ? NOWHERE : 0, from.offsets[i] + 16));
    }
}

KRM_DEVICE void apply_matrix(const gemm_epilogue *e, uint32_t types, krm_chunk_pair loaded[GROUP],
                             epilogue_run runs[GROUP])
{
    krm_dtype type;
    gemm_term which = take_term(&types, &type);
    if (type == KRM_F16)
        EPILOGUE_EACH(i, GROUP)
    loaded[i] = (krm_chunk_pair)widen_run(KRM_F16, (epilogue_halves)loaded[i].lo);
    if (choice(type) == KRM_BF16)
        EPILOGUE_EACH(i, GROUP)
    loaded[i] = (krm_chunk_pair)widen_run(KRM_BF16, (epilogue_halves)loaded[i].lo);
    if (term_multiplies(which))
        EPILOGUE_EACH(i, GROUP) runs[i] *= (epilogue_run)loaded[i];
    else
        EPILOGUE_EACH(i, GROUP) runs[i] += term_factor(e, which) * (epilogue_run)loaded[i];
}

/* The runs take turns at one copy of the code. A gate sorts what it activates into the first half
 * of them, and leaves its results in the first half of each. */
KRM_DEVICE void activate_group(const gemm_epilogue *e, epilogue_run runs[GROUP])
{
    constexpr uint32_t HALF = GROUP / 2;
    epilogue_run sorted[GROUP];
    if (choice(e->gated)) {
        EPILOGUE_EACH(i, HALF)
        {
            sorted[i] =
                __builtin_shufflevector(runs[2 * i], runs[2 * i + 1], 0, 2, 4, 6, 8, 10, 12, 14);
            sorted[HALF + i] =
                __builtin_shufflevector(runs[2 * i], runs[2 * i + 1], 1, 3, 5, 7, 9, 11, 13, 15);
        }
        EPILOGUE_EACH(i, GROUP) runs[i] = sorted[i];
    }
#pragma clang loop unroll(disable)
    for (uint32_t turns = GROUP >> e->gated; turns; turns--) {
        epilogue_run activated = activate(choice(e->activation), runs[0], EPILOGUE_RUN);
        EPILOGUE_EACH(i, GROUP - 1) runs[i] = runs[i + 1];
        runs[GROUP - 1] = activated;
    }
    if (choice(e->gated)) {
        EPILOGUE_EACH(i, HALF) sorted[i] = runs[i] * runs[HALF + i];
        EPILOGUE_EACH(i, GROUP) runs[i].lo = i % 2 ? sorted[i / 2].hi : sorted[i / 2].lo;
    }
}

KRM_DEVICE void store_group(const gemm_epilogue *e, epilogue_place corner, group g,
                            const epilogue_run runs[GROUP])
{
    typedef KRM_VECTOR(uint32_t, 2) half_chunk;
    krm_dtype type = choice(e->c_type);
    uint32_t gated = choice(e->gated);
    corner.n >>= gated;
    g.at.n >>= gated;
    window to = window_of(e->c, shift_of(type), corner, g);
    krm_chunk narrowed[GROUP];
    if (type == KRM_F16) {
        EPILOGUE_EACH(i, GROUP) narrowed[i] = (krm_chunk)narrow_run(KRM_F16, runs[i]);
    } else if (type == KRM_BF16) {
        EPILOGUE_EACH(i, GROUP) narrowed[i] = (krm_chunk)narrow_run(KRM_BF16, runs[i]);
    } else {
        EPILOGUE_EACH(i, GROUP)
        {
            krm_store_bounded(to.data, NOWHERE, to.offsets[i], (krm_chunk)runs[i].lo);
            krm_store_bounded(to.data, gated ? 0 : NOWHERE, to.offsets[i] + 16,
                              (krm_chunk)runs[i].hi);
        }
        return;
    }
    if (gated)
        EPILOGUE_EACH(i, GROUP)
    __builtin_amdgcn_raw_buffer_store_b64((half_chunk)narrowed[i].lo, buffer_of(to),
                                          (int)to.offsets[i], 0, 0);
    else EPILOGUE_EACH(i, GROUP) krm_store_bounded(to.data, NOWHERE, to.offsets[i], narrowed[i]);
}

KRM_DEVICE void stage_group(const sums *c, lane_runs lane, uint32_t first, epilogue_run runs[GROUP])
{
    EPILOGUE_EACH(patch, GROUP_PATCHES)
    {
        stage_patch(c, first * GROUP_PATCHES + patch, lane.patch);
        krm_wave_barrier();
        EPILOGUE_EACH(i, RUNS) runs[patch * RUNS + i] = *staged_run(lane, i);
        krm_wave_barrier();
    }
}

/* Finishes the block's sums, or if there are `joined` parts then theirs. */
KRM_DEVICE void write_packed(const sums *c, const gemm_arguments *arguments, position tile,
                             partials joined)
{
    const gemm_epilogue *e = &arguments->epilogue;
    const gemm_packed_terms *terms = &arguments->packed;
    lane_runs lane = lane_runs_of();
    column_terms columns = {};
#pragma clang loop unroll(disable)
    for (uint32_t index = 0; index < PATCHES / GROUP_PATCHES; index++) {
        uint32_t patch = index * GROUP_PATCHES, rows = krm_min(e->m - tile.m, TILE_M);
        if (!has_rows(patch, rows))
            continue;
        epilogue_place corner = {
            {choice(krm_block_index(2)), choice(krm_block_index(1))}, tile.m, tile.n};
        group g = {patch_position(lane, patch), 0};
        bool inside = tile.n + g.at.n < e->n;
        g.height = inside && g.at.m < rows ? rows - g.at.m : 0;
        krm_chunk_pair matrix[GROUP];
        if (choice(terms->matrix))
            load_matrix(e, choice(terms->matrix), corner, g, matrix);
        if (patch % KEPT == 0) {
            epilogue_place top = corner;
            top.n += inside ? g.at.n : 0;
            columns = load_columns(e, choice(terms->columns), top);
        }

        epilogue_run runs[GROUP];
        if (joined.count)
            add_partials(joined, g.at.m * TILE_N + g.at.n, ROWS * TILE_N, GROUP,
                         (LARGEST_TILE ? 4 : 8) / GROUP, ELEMENT == KRM_ELEMENT_I8, runs);
        else
            stage_group(c, lane, index, runs);
        if (ELEMENT != KRM_ELEMENT_I8 || choice(e->c_type) != KRM_I32) {
            if (ELEMENT == KRM_ELEMENT_I8)
                EPILOGUE_EACH(i, GROUP)
            runs[i] = __builtin_convertvector((EPILOGUE_VECTOR(int32_t))runs[i], epilogue_run);
            if (choice(terms->row))
                scale_rows(e, choice(terms->row), corner, g, runs);
            EPILOGUE_EACH(i, GROUP) runs[i] = runs[i] * columns.scale + columns.bias;
        }
        if (choice(e->activation | e->gated))
            activate_group(e, runs);
        if (choice(terms->matrix))
            apply_matrix(e, choice(terms->matrix), matrix, runs);
        store_group(e, corner, g, runs);
    }
}
