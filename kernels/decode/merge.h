/* How helpers merge partial results: those of a block's walkers through LDS, and the pieces of a
 * context through the workspace. No block waits for another. The last of a group to arrive merges
 * the whole group, in an order that does not depend on which that is. Many pieces take two levels
 * of groups. */
#pragma once

#include <kermes/tile/join.h>

#include "kernels/decode/block.h"
#include "kernels/decode/rope.h"

constexpr uint32_t QUADS = COLUMNS / 4;

/* Four columns of a partial row. */
typedef struct merged {
    four_floats output;
    float max, sum;
} merged;

KRM_DEVICE float largest_of(float max, const merged *parts, uint32_t count)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < count; i++)
        max = __builtin_fmaxf(max, parts[i].max);
    return max;
}

KRM_DEVICE void add_part(merged *total, merged part)
{
    float weight = krm_fast_exp(part.max - total->max);
    total->output = __builtin_elementwise_fma(part.output, (four_floats)weight, total->output);
    total->sum = __builtin_fmaf(part.sum, weight, total->sum);
}

/* The same row, relative to a score that is no less. */
KRM_DEVICE merged relative_to(float max, merged part)
{
    float weight = krm_fast_exp(part.max - max);
    return (merged){part.output * weight, max, part.sum * weight};
}

KRM_DEVICE merged merge_walkers(const decode_arguments *arguments, uint32_t row, uint32_t quad)
{
    merged parts[DECODE_WALKERS];
    KRM_UNROLL
    for (uint32_t i = 0; i < DECODE_WALKERS; i++) {
        const KRM_LDS partial_row *from = shared_partial(arguments, i, row);
        parts[i] = (merged){from->output[quad], from->max, from->sum};
    }
    krm_schedule_fence();
    merged total = relative_to(largest_of(NO_SCORE, parts, DECODE_WALKERS), parts[0]);
    KRM_UNROLL
    for (uint32_t i = 1; i < DECODE_WALKERS; i++)
        add_part(&total, parts[i]);
    return total;
}

/* Where a thread's results go. */
typedef struct destination {
    KRM_GLOBAL unaligned_pair *o;
    KRM_GLOBAL float *log_sum_exp;
    bool exists, wants_log_sum_exp;
    float scale;
} destination;

/* Keeps the compiler from putting off the work of finding it. */
#define FOUND_NOW(value) __asm__ volatile("" : : "v"(value))

KRM_DEVICE destination destination_of(const decode_arguments *arguments, piece mine, uint32_t row,
                                      uint32_t quad)
{
    row_place to = place_row(arguments, row);
    uint32_t column = first_column() + 4 * quad;
    destination found = {
        (KRM_GLOBAL unaligned_pair *)(address_in(arguments->o, mine.sequence, to.head, to.token) +
                                      2 * column),
        (KRM_GLOBAL float *)address_in(arguments->log_sum_exp, mine.sequence, to.head, to.token),
        column < arguments->tokens.head_size, column == 0 && arguments->log_sum_exp.data,
        cache_scale(arguments, arguments->cache.v_scales)};
    FOUND_NOW(found.o);
    return found;
}

KRM_DEVICE void store_result(const decode_arguments *arguments, destination to, merged value)
{
    float inverse = value.sum == 0 ? 0 : __builtin_amdgcn_rcpf(value.sum);
    four_floats result = value.output * inverse * to.scale;
    *to.o = (unaligned_pair){narrow_word(is_bf16(arguments), result.lo),
                             narrow_word(is_bf16(arguments), result.hi)};
    if (to.wants_log_sum_exp)
        *to.log_sum_exp = value.max + krm_fast_log(__builtin_ldexpf(value.sum, -LIFT));
}

/* A sequence's part of the workspace. */
typedef struct slots {
    char *partials;
    KRM_GLOBAL uint64_t *counters;
    uint32_t bytes; /* of one */
} slots;

KRM_DEVICE slots slots_of(const decode_arguments *arguments, piece mine)
{
    uint32_t unit = krm_block_index(1) * arguments->key_heads.value + key_head(arguments);
    uint32_t first = unit * arguments->split.slots + mine.first_slot;
    uint32_t bytes = arguments->block_rows * (uint32_t)sizeof(partial_row);
    return (slots){arguments->split.partials + first * bytes,
                   (KRM_GLOBAL uint64_t *)arguments->split.counters + first, bytes};
}

/* So stored, a piece that does not exist and reads as zeros has seen no key. */
KRM_DEVICE float flip_score(float score)
{
    return KRM_BITS_AS(float, KRM_BITS_AS(uint32_t, score) ^ KRM_BITS_AS(uint32_t, NO_SCORE));
}

KRM_DEVICE void store_piece(slots in, uint32_t index, uint32_t row, uint32_t quad, merged value)
{
    uint32_t offset = index * in.bytes + row * (uint32_t)sizeof(partial_row);
    krm_store_coherent(in.partials, INT32_MAX, offset + 16 * quad, (krm_chunk)value.output);
    if (quad == 0)
        krm_store_coherent(in.partials, INT32_MAX, offset + 16 * QUADS,
                           (krm_chunk)(four_floats){flip_score(value.max), value.sum, 0, 0});
}

/* Consecutive slots, the first of which has the counter. Pieces fill the first slots, and the
 * results of their groups the next. */
typedef struct group {
    uint32_t first, count;
    uint32_t result; /* its slot, unless it is the whole */
} group;

KRM_DEVICE group group_at(const decode_arguments *arguments, piece mine, uint32_t level)
{
    divisor fan_in = arguments->split.fan_in;
    uint32_t index = quotient(mine.index, fan_in), first = index * fan_in.value;
    uint32_t count = krm_min(mine.count - first, fan_in.value);
    uint32_t groups = quotient(mine.count - 1, fan_in) + 1;
    return (group){level ? mine.count : first, level ? groups : count, mine.count + index};
}

/* Marking them early saves a trip to memory at the end. */
KRM_DEVICE void mark_counters(const decode_arguments *arguments, piece mine, slots in)
{
    uint32_t level = krm_thread_index(0);
    group own = group_at(arguments, mine, level);
    if (level < 2 && own.count > 1)
        krm_atomic_cas(in.counters + own.first, 0, KRM_JOIN_MARK);
}

/* Both lanes get the same bits. */
KRM_DEVICE merged merge_lanes(merged own, uint32_t distance)
{
    own = relative_to(__builtin_fmaxf(own.max, krm_shuffle_xor(own.max, distance)), own);
    return (merged){own.output + krm_shuffle_xor(own.output, distance), own.max,
                    own.sum + krm_shuffle_xor(own.sum, distance)};
}

/* Neighbouring lanes take the group's pieces in turn, and each then gets the whole. */
KRM_DEVICE merged gather(slots in, group from, uint32_t lanes_log2, uint32_t row, uint32_t quad)
{
    uint32_t lane = krm_thread_index(0) & ((1u << lanes_log2) - 1);
    uint32_t bound = (from.first + from.count) * in.bytes, step = in.bytes << lanes_log2;
    uint32_t offset = (from.first + lane) * in.bytes + row * (uint32_t)sizeof(partial_row);
    merged total = {.max = NO_SCORE};
#pragma clang loop unroll(disable)
    for (uint32_t done = 0; done < from.count; done += DECODE_GATHERED << lanes_log2) {
        four_floats outputs[DECODE_GATHERED];
        two_floats rests[DECODE_GATHERED];
        KRM_UNROLL
        for (uint32_t i = 0; i < DECODE_GATHERED; i++)
            rests[i] =
                (two_floats)krm_load_coherent(in.partials, bound, offset + i * step + 16 * QUADS)
                    .lo;
        KRM_UNROLL
        for (uint32_t i = 0; i < DECODE_GATHERED; i++, offset += step)
            outputs[i] = (four_floats)krm_load_coherent(in.partials, bound, offset + 16 * quad);
        krm_schedule_fence();
        merged parts[DECODE_GATHERED];
        KRM_UNROLL
        for (uint32_t i = 0; i < DECODE_GATHERED; i++)
            parts[i] = (merged){outputs[i], flip_score(rests[i].x), rests[i].y};
        total = relative_to(largest_of(total.max, parts, DECODE_GATHERED), total);
        KRM_UNROLL
        for (uint32_t i = 0; i < DECODE_GATHERED; i++)
            add_part(&total, parts[i]);
    }
    if (lanes_log2 > 0)
        total = merge_lanes(total, 1);
    if (lanes_log2 > 1)
        total = merge_lanes(total, 2);
    return total;
}

KRM_DEVICE void merge_pieces(piece mine, slots in)
{
#pragma clang loop unroll(disable)
    for (uint32_t level = 0; level < 2; level++) {
        const decode_arguments *arguments = FRESH_ARGUMENTS;
        group own = group_at(arguments, mine, level);
        if (own.count == 1)
            continue;
        uint32_t lanes_log2 = arguments->split.lanes_log2, rows = row_count(arguments);
        uint32_t item = krm_opaque(krm_thread_index(0)) >> lanes_log2;
        bool whole = level || own.count == mine.count;
        destination to = destination_of(arguments, mine, item / QUADS, item % QUADS);
        if (!krm_arrives_last(in.counters + own.first, own.count, &queries[0].merges))
            return;
#pragma clang loop unroll(disable)
        while (item < rows * QUADS) {
            uint32_t row = item / QUADS, quad = item % QUADS;
            merged total = gather(in, own, lanes_log2, row, quad);
            bool leads = !(krm_thread_index(0) & ((1u << lanes_log2) - 1));
            if (leads && !whole)
                store_piece(in, own.result, row, quad, total);
            else if (leads && to.exists)
                store_result(arguments, to, total);
            item += arguments->helpers >> lanes_log2;
            if (item >= rows * QUADS)
                break;
            to = destination_of(FRESH_ARGUMENTS, mine, item / QUADS, item % QUADS);
        }
    }
}

/* Does what it can before the walkers' results are in LDS. */
KRM_DEVICE void merge(const decode_arguments *arguments, piece mine)
{
    slots in = slots_of(arguments, mine);
    if (mine.count > 1)
        mark_counters(arguments, mine, in);
    group own = group_at(arguments, mine, 0);
    uint32_t slot = own.count == 1 ? own.result : mine.index;
    uint32_t item = krm_thread_index(0), end = row_count(arguments) * QUADS;
    destination to = destination_of(arguments, mine, item / QUADS, item % QUADS);
    krm_barrier_shared();
#pragma clang loop unroll(disable)
    while (item < end) {
        uint32_t row = item / QUADS, quad = item % QUADS;
        merged total = merge_walkers(arguments, row, quad);
        if (mine.count > 1)
            store_piece(in, slot, row, quad, total);
        else if (to.exists)
            store_result(arguments, to, total);
        item += arguments->helpers;
        if (item >= end)
            break;
        to = destination_of(FRESH_ARGUMENTS, mine, item / QUADS, item % QUADS);
    }
    if (mine.count > 1)
        merge_pieces(mine, in);
}
