/* For kernels: which rows a sequence has, which keys a query sees, and what it scores them. */
#pragma once

#include <kermes/device.h>

#include "kernels/attention/operands.h"

#define ATTENTION_HIDDEN (-__builtin_inff())

/* From `first` to `end` - 1, where `first` is at most `end`. */
typedef struct attention_range {
    uint32_t first, end;
} attention_range;

/* Its rows count from `first_query` and `first_key` in entry `batch` of the tensors. */
typedef struct attention_sequence {
    uint32_t batch, first_query, first_key, queries, keys;
} attention_sequence;

KRM_DEVICE uint32_t attention_clamp(int64_t value, uint32_t limit)
{
    return value < 0 ? 0 : value < limit ? (uint32_t)value : limit;
}

/* Whatever memory holds, the result is from 0 to `rows`. Nothing writes the starts while the kernel
 * runs, so they may come through the scalar cache. */
KRM_DEVICE uint32_t attention_start(const int32_t *starts, uint32_t index, uint32_t rows)
{
    int32_t start = ((const __attribute__((address_space(4))) int32_t *)starts)[index];
    return __builtin_elementwise_min((uint32_t)__builtin_elementwise_max(start, 0), rows);
}

KRM_DEVICE attention_sequence attention_sequence_at(attention_batch batch, uint32_t index)
{
    if (!batch.query_starts)
        return (attention_sequence){index, 0, 0, batch.queries, batch.keys};
    uint32_t query = attention_start(batch.query_starts, index, batch.queries);
    uint32_t key = attention_start(batch.key_starts, index, batch.keys);
    uint32_t query_end = attention_start(batch.query_starts, index + 1, batch.queries);
    uint32_t key_end = attention_start(batch.key_starts, index + 1, batch.keys);
    return (attention_sequence){0, query, key, __builtin_elementwise_sub_sat(query_end, query),
                                __builtin_elementwise_sub_sat(key_end, key)};
}

typedef struct attention_packed_tile {
    uint32_t sequence, tile;
} attention_packed_tile;

/* Deals packed rows to blocks in tiles of `tile_rows`, though the host knows no sequence's length.
 * Sequence s starts at block starts[s] / tile_rows + s, so rows / tile_rows + sequences blocks are
 * enough. A block whose tile is past the end of its sequence has nothing to do. */
KRM_DEVICE attention_packed_tile attention_find_tile(const int32_t *starts, uint32_t sequences,
                                                     uint32_t rows, uint32_t tile_rows,
                                                     uint32_t block)
{
    uint32_t low = 0, high = sequences;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (attention_start(starts, middle, rows) / tile_rows + middle <= block)
            low = middle;
        else
            high = middle;
    }
    uint32_t first = attention_start(starts, low, rows) / tile_rows + low;
    return (attention_packed_tile){low, block < first ? rows / tile_rows + 1 : block - first};
}

/* Both ends rise with the query. So a run of queries sees, between them, the keys from the first's
 * `first` to the last's `end`; and all of them see those from the last's `first` to the first's
 * `end`. The query need not exist. */
KRM_DEVICE attention_range attention_keys_seen(attention_rule rule, attention_sequence sequence,
                                               uint32_t query)
{
    int64_t position = (int64_t)query + sequence.keys - sequence.queries;
    return (attention_range){attention_clamp(position - rule.before, sequence.keys),
                             attention_clamp(position + rule.after + 1, sequence.keys)};
}

/* The same rule, from a key's side. */
KRM_DEVICE attention_range attention_queries_seeing(attention_rule rule,
                                                    attention_sequence sequence, uint32_t key)
{
    int64_t query = (int64_t)key + sequence.queries - sequence.keys;
    return (attention_range){attention_clamp(query - rule.after, sequence.queries),
                             attention_clamp(query + rule.before + 1, sequence.queries)};
}

KRM_DEVICE bool attention_includes(attention_range range, uint32_t index)
{
    return index - range.first < range.end - range.first;
}

/* In elements. */
KRM_DEVICE int64_t attention_offset(attention_tensor tensor, uint32_t batch, uint32_t head,
                                    uint32_t row)
{
    return batch * tensor.batch_stride + head * tensor.head_stride + row * tensor.row_stride;
}

/* Within 2^-19 of itself. Near zero the exponential would cancel, so there it takes the series. */
KRM_DEVICE float attention_tanh(float x)
{
    float square = x * x;
    float series = x * __builtin_fmaf(square, __builtin_fmaf(square, 2.0f / 15, -1.0f / 3), 1);
    float rest = __builtin_amdgcn_rcpf(krm_fast_exp2(x * (2 * KRM_LOG2_E)) + 1);
    return square < 1.0f / 64 ? series : __builtin_fmaf(rest, -2, 1);
}

/* A score before the mask, from q . k. Its slope is scale (1 - (result / soft_cap)^2) with a cap.
 */
KRM_DEVICE float attention_capped(attention_rule rule, float product)
{
    return rule.soft_cap ? rule.soft_cap * attention_tanh(product * rule.scale_over_cap)
                         : product * rule.scale;
}

/* The element of the mask for a query of this sequence and its key 0. */
KRM_DEVICE int64_t attention_mask_row(attention_rule rule, attention_sequence sequence,
                                      uint32_t head, uint32_t query)
{
    return attention_offset(rule.mask, sequence.batch, head, sequence.first_query + query) +
           sequence.first_key * rule.mask.inner_stride;
}

/* What to add to the score. There must be a mask, and both the query and the key must exist. Add it
 * before any change of base: masks often hold the lowest float, which would overflow. */
KRM_DEVICE float attention_mask_at(attention_rule rule, int64_t row, uint32_t key)
{
    int64_t at = row + key * rule.mask.inner_stride;
    if (rule.mask_type == ATTENTION_MASK_F32)
        return ((const KRM_GLOBAL float *)rule.mask.data)[at];
    uint16_t bits = ((const KRM_GLOBAL uint16_t *)rule.mask.data)[at];
    return rule.mask_type == ATTENTION_MASK_F16 ? (float)KRM_BITS_AS(krm_f16, bits)
                                                : KRM_BITS_AS(float, (uint32_t)bits << 16);
}
