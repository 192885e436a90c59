/* Merging partial results: the slices of a block through LDS, and the pieces of a context through
 * the workspace. No block waits for another. The last of a group to arrive merges the whole group,
 * in an order that does not depend on which that is. Many pieces take two levels of groups. */
#pragma once

#include <kermes/tile/join.h>

#include "kernels/decode/walk.h"

constexpr uint32_t QUADS = HEAD_SIZE / 4;
constexpr uint32_t GATHERED_AT_ONCE = 10;

/* Four columns of a partial row. */
typedef struct merged {
    four_floats output;
    float max, sum;
} merged;

/* Adds the first `count` of `most` parts. The rest repeat one of those. */
KRM_DEVICE merged add_parts(merged total, const merged *parts, uint32_t count, uint32_t most)
{
    float max = total.max;
    KRM_UNROLL
    for (uint32_t i = 0; i < most; i++)
        max = __builtin_fmaxf(max, parts[i].max);
    float shrink = krm_fast_exp(total.max - max);
    total = (merged){total.output * shrink, max, total.sum * shrink};
    KRM_UNROLL
    for (uint32_t i = 0; i < most; i++) {
        float weight = krm_fast_exp(i < count ? parts[i].max - max : ATTENTION_HIDDEN);
        total.output += parts[i].output * weight;
        total.sum += parts[i].sum * weight;
    }
    return total;
}

KRM_DEVICE merged merge_slices(const block *b, uint32_t slices, uint32_t row, uint32_t quad)
{
    merged parts[DECODE_MAX_WAVES];
    KRM_UNROLL
    for (uint32_t i = 0; i < DECODE_MAX_WAVES; i++) {
        const KRM_LDS partial_row *from = shared_partial(b, krm_min(i, slices - 1), row);
        parts[i] = (merged){from->output[quad], from->max, from->sum};
    }
    return add_parts((merged){.max = NO_SCORE}, parts, slices, DECODE_MAX_WAVES);
}

KRM_DEVICE void store_result(const block *b, uint32_t row, uint32_t quad, merged value)
{
    const decode_arguments *arguments = b->arguments;
    row_place to = place_row(b, row);
    float inverse = value.sum == 0 ? 0 : __builtin_amdgcn_rcpf(value.sum);
    four_floats result = value.output * inverse * cache_scale(b, arguments->cache.v_scales);
    ((KRM_GLOBAL unaligned_pair *)address_in(arguments->o, b->piece.sequence, to.head,
                                             to.token))[quad] =
        (unaligned_pair){narrow_word(b->bf16, result.lo), narrow_word(b->bf16, result.hi)};
    if (quad == 0 && arguments->log_sum_exp.data)
        *(KRM_GLOBAL float *)address_in(arguments->log_sum_exp, b->piece.sequence, to.head,
                                        to.token) =
            value.max + krm_fast_log(__builtin_ldexpf(value.sum, -(int)LIFT));
}

KRM_DEVICE uint32_t first_slot_of(const block *b)
{
    uint32_t unit = krm_block_index(1) * b->arguments->key_heads + b->head;
    return unit * b->arguments->split.slots + b->piece.first_slot;
}

/* Where a piece's row is in the workspace. */
KRM_DEVICE uint32_t offset_of(const block *b, uint32_t index, uint32_t row)
{
    return ((first_slot_of(b) + index) * b->arguments->block_rows.value + row) *
           (uint32_t)sizeof(partial_row);
}

KRM_DEVICE void store_piece(const block *b, uint32_t offset, uint32_t quad, merged value)
{
    char *partials = b->arguments->split.partials;
    krm_store_coherent(partials, INT32_MAX, offset + 16 * quad, (krm_chunk)value.output);
    if (quad == 0)
        krm_store_coherent(partials, INT32_MAX, offset + 16 * QUADS,
                           (krm_chunk)(four_floats){value.max, value.sum, 0, 0});
}

KRM_DEVICE merged load_piece(const block *b, uint32_t offset, uint32_t quad)
{
    const char *partials = b->arguments->split.partials;
    four_floats rest = (four_floats)krm_load_coherent(partials, INT32_MAX, offset + 16 * QUADS);
    return (merged){(four_floats)krm_load_coherent(partials, INT32_MAX, offset + 16 * quad), rest.x,
                    rest.y};
}

/* Pieces `first`, `first` + `step` and so on. */
typedef struct group {
    uint32_t first, step, count;
    KRM_GLOBAL uint64_t *counter;
} group;

/* A group's result replaces its first piece's. The second slot's counter is free for level 1. */
KRM_DEVICE group group_at(const block *b, uint32_t level)
{
    divisor fan_in = b->arguments->split.fan_in;
    KRM_GLOBAL uint64_t *counters =
        (KRM_GLOBAL uint64_t *)b->arguments->split.counters + first_slot_of(b);
    uint32_t first = quotient(b->piece.index, fan_in) * fan_in.value;
    if (level == 0)
        return (group){first, 1, krm_min(b->piece.count - first, fan_in.value), counters + first};
    return (group){0, fan_in.value, quotient(b->piece.count - 1, fan_in) + 1, counters + 1};
}

KRM_DEVICE uint32_t level_count(const block *b)
{
    return (b->piece.count > 1) + (b->piece.count > b->arguments->split.fan_in.value);
}

/* Marking them now saves a trip to memory at the end. The last wave does it, as the one least
 * likely to have new tokens to load. */
KRM_DEVICE void mark_counters(const block *b)
{
    uint32_t level = b->threads - 1 - krm_thread_index(0);
    group mine = group_at(b, level);
    if (level < level_count(b) && mine.count > 1)
        krm_atomic_cas(mine.counter, 0, KRM_JOIN_MARK);
}

/* Leaves the group in LDS as `slices` partial results. */
KRM_DEVICE void gather(const block *b, group from, uint32_t slices)
{
    const decode_arguments *arguments = b->arguments;
    divisor rows = arguments->block_rows;
    uint32_t quad = krm_thread_index(0) % QUADS;
#pragma clang loop unroll(disable)
    for (uint32_t i = krm_thread_index(0) / QUADS; i < slices * rows.value;
         i += b->threads / QUADS) {
        uint32_t slice = quotient(i, rows), row = i - slice * rows.value;
        if (row >= b->rows || 4 * quad >= arguments->tokens.head_size)
            continue;
        merged total = {.max = NO_SCORE};
        uint32_t each = (from.count + slices - 1) / slices;
        uint32_t end = krm_min((slice + 1) * each, from.count);
#pragma clang loop unroll(disable)
        for (uint32_t next = slice * each; next < end; next += GATHERED_AT_ONCE) {
            uint32_t offset = offset_of(b, from.first + next * from.step, row);
            uint32_t step = from.step * rows.value * (uint32_t)sizeof(partial_row);
            merged parts[GATHERED_AT_ONCE];
            KRM_UNROLL
            for (uint32_t p = 0; p < GATHERED_AT_ONCE; p++)
                parts[p] = load_piece(b, offset + krm_min(p, end - next - 1) * step, quad);
            krm_schedule_fence();
            total = add_parts(total, parts, end - next, GATHERED_AT_ONCE);
        }
        KRM_LDS partial_row *to = shared_partial(b, slice, row);
        to->output[quad] = total.output;
        if (quad == 0) {
            to->max = total.max;
            to->sum = total.sum;
        }
    }
}

/* Each slice has left its result in LDS. */
KRM_DEVICE void merge(const block *b)
{
    const decode_arguments *arguments = b->arguments;
    uint32_t slices = arguments->slices, index = b->piece.index;
    krm_barrier_shared();
#pragma clang loop unroll(disable)
    for (uint32_t level = 0;; level++) {
        bool whole = level == level_count(b);
        group mine = group_at(b, level);
        /* A piece that is alone in its group goes straight to the next level. */
        if (!whole && mine.count == 1)
            continue;
#pragma clang loop unroll(disable)
        for (uint32_t i = krm_opaque(krm_thread_index(0)); i < b->rows * QUADS; i += b->threads) {
            uint32_t row = i / QUADS, quad = i % QUADS;
            if (4 * quad >= arguments->tokens.head_size)
                continue;
            merged total = merge_slices(b, slices, row, quad);
            if (whole)
                store_result(b, row, quad, total);
            else
                store_piece(b, offset_of(b, index, row), quad, total);
        }
        if (whole || !krm_arrives_last(mine.counter, mine.count, &queries[0].merges))
            return;
        slices = arguments->gatherers;
        index = mine.first;
        gather(b, mine, slices);
        /* At the top of the loop, LLVM 22 would drop its wait for these stores. */
        krm_barrier_shared();
    }
}
