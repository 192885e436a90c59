/* What helpers do with the new tokens: queries go into LDS, and keys and values into the cache. */
#pragma once

#include "kernels/decode/block.h"
#include "kernels/decode/rope.h"

constexpr uint32_t ROW_THREADS = DECODE_ROW_THREADS(HEAD_SIZE);
constexpr uint32_t SHARES = HEAD_SIZE / (2 * ROPE_NARROW) / ROW_THREADS;

/* A thread's part of a row. */
typedef struct row_part {
    share shares[SHARES];
    runs values[SHARES];
} row_part;

KRM_DEVICE bool exists(const decode_tokens *tokens, share mine)
{
    return mine.start[0] < tokens->head_size;
}

/* Elements past the head's end repeat its first. */
KRM_DEVICE row_part load_rotated(const decode_arguments *arguments, const KRM_GLOBAL char *head,
                                 uint32_t position, bool rotates)
{
    const decode_tokens *tokens = &arguments->tokens;
    row_part part;
    frequencies tables[SHARES];
    KRM_UNROLL
    for (uint32_t i = 0; i < SHARES; i++) {
        uint32_t index = krm_thread_index(0) % ROW_THREADS + i * ROW_THREADS;
        share mine = part.shares[i] = share_of(tokens, ROPE_NARROW, index);
        tables[i] = load_frequencies(tokens, ROPE_NARROW, index);
        part.values[i] =
            load_runs(exists(tokens, mine) ? mine : (share){.width = ROPE_NARROW}, head);
    }
    krm_schedule_fence();
    KRM_UNROLL
    for (uint32_t i = 0; i < SHARES && tokens->pairs; i++) {
        rotation by = rotation_at(tokens, ROPE_NARROW, tables[i], (int32_t)position);
        runs turned = rotate(tokens, is_bf16(arguments), ROPE_NARROW, &by, part.values[i]);
        if (rotates && part.shares[i].turns)
            part.values[i] = turned;
    }
    return part;
}

/* A power of two brings a row into fp16's range, which has room for all of bf16's bits down to
 * 2^-29 of the row's largest element. Returns the power that was taken out. */
KRM_DEVICE int32_t convert_to_fp16(row_part *part)
{
    two_floats wide[2 * SHARES];
    float largest = 0;
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * SHARES; i++) {
        wide[i] = widen_word(true, part->values[i / 2].run[i % 2].x);
        largest = __builtin_fmaxf(
            largest, __builtin_fmaxf(__builtin_fabsf(wide[i].x), __builtin_fabsf(wide[i].y)));
    }
    int32_t exponent =
        __builtin_amdgcn_frexp_expf(krm_wave_reduce(largest, __builtin_fmaxf, ROW_THREADS)) - 15;
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * SHARES; i++)
        part->values[i / 2].run[i % 2].x =
            narrow_word(false, (two_floats){__builtin_ldexpf(wide[i].x, -exponent),
                                            __builtin_ldexpf(wide[i].y, -exponent)});
    return exponent;
}

KRM_DEVICE void stage_query(const decode_arguments *arguments, piece mine, uint32_t row)
{
    const decode_tokens *tokens = &arguments->tokens;
    row_place from = place_row(arguments, row);
    row_part part =
        load_rotated(arguments, address_in(tokens->q, mine.sequence, from.head, from.token),
                     mine.length - tokens->count.value + from.token, true);
    if (FP8)
        queries[row].exponent = is_bf16(arguments) ? convert_to_fp16(&part) : 0;
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * SHARES; i++)
        queries[row].pairs[part.shares[i / 2].start[i % 2] / 2] =
            exists(tokens, part.shares[i / 2]) ? part.values[i / 2].run[i % 2].x : 0;
}

/* Rows alternate between a token's key and its value. */
KRM_DEVICE void append(const decode_arguments *arguments, piece mine, uint32_t row)
{
    const decode_tokens *tokens = &arguments->tokens;
    const decode_cache *cache = &arguments->cache;
    bool is_key = row % 2 == 0;
    uint32_t position = mine.length - tokens->count.value + row / 2;
    cache_place at = place_of(cache, mine.sequence, position);
    KRM_GLOBAL char *k = address_in(tokens->k, mine.sequence, key_head(arguments), row / 2);
    KRM_GLOBAL char *v = address_in(tokens->v, mine.sequence, key_head(arguments), row / 2);
    row_part part = load_rotated(arguments, is_key ? k : v, position, is_key);
    k = address_in(cache->k, at.page, key_head(arguments), at.token);
    v = address_in(cache->v, at.page, key_head(arguments), at.token);
    float k_scale = FP8 ? scale_of(cache->k_scales, key_head(arguments)) : 1;
    float v_scale = FP8 ? scale_of(cache->v_scales, key_head(arguments)) : 1;
    KRM_UNROLL
    for (uint32_t i = 0; i < SHARES; i++)
        if (is_in_cache(cache, at) && exists(tokens, part.shares[i]))
            store_in_cache(part.shares[i], is_key ? k : v, is_bf16(arguments), CACHE,
                           is_key ? k_scale : v_scale, part.values[i]);
}

/* Appending starts from the last helpers and queries from the first, so with few rows they take
 * different waves. */
KRM_DEVICE void stage_tokens(const decode_arguments *arguments, piece mine)
{
    uint32_t first = krm_thread_index(0) / ROW_THREADS, step = arguments->helpers / ROW_THREADS;
    uint32_t rows = row_count(arguments);
    if (may_be_new(arguments, mine.index)) {
        uint32_t end = 2 * arguments->tokens.count.value;
#pragma clang loop unroll(disable)
        for (uint32_t row = step - 1 - first; row < end; row += step)
            append(FRESH_ARGUMENTS, mine, row);
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    }
#pragma clang loop unroll(disable)
    for (uint32_t row = first; row < rows; row += step)
        stage_query(FRESH_ARGUMENTS, mine, row);
    krm_barrier_shared();
}
