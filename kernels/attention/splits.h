/* Blocks that share their queries, and split the keys. Each leaves its rows in a slot of the
 * workspace, and the last to finish merges them all in order, each lane taking its own. */
#pragma once

#include <kermes/tile/join.h>

#include "kernels/attention/softmax.h"

constexpr uint32_t RESULT_BYTES = ATTENTION_RESULT_BYTES(THREADS, HEAD_SIZE);
constexpr uint32_t SLOT_BYTES = ATTENTION_SLOT_BYTES(THREADS, HEAD_SIZE);
constexpr uint32_t OUTPUT_CHUNKS = PART_SIZE / 8;

typedef KRM_VECTOR(float, 4) four_floats;

typedef struct split {
    uint32_t index, count; /* a block with an index past the count has nothing to do */
    attention_range keys;
} split;

KRM_DEVICE split find_split(const attention_arguments *a, attention_range all)
{
    if (!RARELY(a->splits > 1))
        return (split){0, 1, all};
    uint32_t length = all.end - all.first, each = a->split_keys.value;
    uint32_t first = all.first + krm_block_index(2) * each;
    return (split){krm_block_index(2),
                   length ? quotient(length - 1, a->split_keys) + 1 : 1,
                   {first, first + krm_min(each, all.end - first)}};
}

/* The offset of one of this thread's chunks. Rows that do not exist are out of bounds. */
KRM_DEVICE uint32_t result_offset(bool exists, uint32_t chunk)
{
    return (exists ? 16 * krm_thread_index(0) : 1u << 31) + 16 * THREADS * chunk;
}

KRM_DEVICE void store_result(char *slot, const row_state *row, bool exists)
{
    krm_store_coherent(slot, RESULT_BYTES, result_offset(exists, 0),
                       (krm_chunk)(four_floats){row->origin, row->sum});
    EACH(i, OUTPUT_CHUNKS)
    {
        four_floats sums;
        EACH(e, 4) sums[e] = row->output[4 * i / SQUARE_SUMS][4 * i % SQUARE_SUMS + e];
        krm_store_coherent(slot, RESULT_BYTES, result_offset(exists, 1 + i), (krm_chunk)sums);
    }
}

KRM_DEVICE void merge_result(const char *slot, row_state *row, bool exists, float log2_unit)
{
    four_floats chunks[1 + OUTPUT_CHUNKS];
    EACH(i, 1 + OUTPUT_CHUNKS)
    chunks[i] = (four_floats)krm_load_coherent(slot, RESULT_BYTES, result_offset(exists, i));
    float max = __builtin_fmaxf(row->origin, chunks[0].x);
    float old = krm_fast_exp2((row->origin - finite_origin(max)) * log2_unit);
    float added = krm_fast_exp2((chunks[0].x - finite_origin(max)) * log2_unit);
    row->origin = max;
    row->sum = row->sum * old + chunks[0].y * added;
    EACH(e, 4 * OUTPUT_CHUNKS)
    {
        krm_square *sums = &row->output[e / SQUARE_SUMS];
        (*sums)[e % SQUARE_SUMS] =
            (*sums)[e % SQUARE_SUMS] * old + chunks[1 + e / 4][e % 4] * added;
    }
}

/* True in the block that then has the whole result. `word` is any in LDS. */
KRM_DEVICE bool join_splits(const attention_arguments *a, split own, row_state *row, bool exists,
                            float log2_unit, KRM_LDS uint32_t *word)
{
    uint32_t group = krm_block_index(1) * a->pairs_together + krm_block_index(0);
    char *slots = a->workspace + (size_t)group * a->splits * SLOT_BYTES;
    store_result(slots + own.index * SLOT_BYTES, row, exists);
    if (!krm_arrives_last((KRM_GLOBAL uint64_t *)(slots + RESULT_BYTES), own.count, word))
        return false;
    *row = (row_state){.origin = ATTENTION_HIDDEN};
#pragma clang loop unroll(disable)
    for (uint32_t i = 0; i < own.count; i++)
        merge_result(slots + i * SLOT_BYTES, row, exists, log2_unit);
    return true;
}
