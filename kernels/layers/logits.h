/* What softmax, argmax and sampling share. A logit's weight is 2^((x - peak) log2_scale), for a
 * peak that no logit exceeds, so nothing overflows. */
#pragma once

#include "kernels/layers/tile.h"

#define LEAST_PEAK (-__FLT_MAX__)

KRM_DEVICE float weight_of(const layer_arguments *arguments, float logit, float peak)
{
    return krm_fast_exp2((logit - peak) * arguments->logits.log2_scale);
}

KRM_DEVICE tile weights_of(const layer_arguments *arguments, tile logits, float peak)
{
    EACH_RUN(r) logits.runs[r] = (logits.runs[r] - peak) * arguments->logits.log2_scale;
    EACH_ELEMENT(r, i) logits.runs[r][i] = krm_fast_exp2(logits.runs[r][i]);
    return logits;
}

/* Undefined if one is NaN, which saves the instruction that would first make each quiet. */
KRM_DEVICE float largest_of(tile values, float least)
{
    EACH_ELEMENT(r, i)
    if (i % 2)
        __asm__("v_max3_f32 %0, %0, %1, %2"
                : "+v"(least)
                : "v"(values.runs[r][i - 1]), "v"(values.runs[r][i]));
    return least;
}

KRM_DEVICE uint64_t flat_row(const layer_arguments *arguments, uint32_t row)
{
    uint64_t batch = (uint64_t)krm_block_index(2) * arguments->logits.inner_batches;
    return arguments->first_row + (batch + krm_block_index(1)) * arguments->cut.rows + row;
}

KRM_DEVICE KRM_GLOBAL layer_summary *summaries_of(const layer_arguments *arguments, uint32_t row)
{
    return (KRM_GLOBAL layer_summary *)arguments->logits.summaries +
           flat_row(arguments, row) * arguments->logits.summary_count;
}

/* Orders elements as argmax does. */
KRM_DEVICE uint64_t rank_of(float value, uint32_t index)
{
    uint32_t bits = KRM_BITS_AS(uint32_t, value + 0.0f); /* the zeros are equal */
    uint32_t order = isnan(value) ? UINT32_MAX : bits >> 31 ? ~bits : bits | 1u << 31;
    return (uint64_t)order << 32 | ~index;
}

KRM_DEVICE uint32_t index_in(uint64_t rank)
{
    return ~(uint32_t)rank;
}

KRM_DEVICE bool is_finite_rank(uint64_t rank)
{
    return rank > rank_of(-INFINITY, 0) && rank < rank_of(INFINITY, UINT32_MAX);
}
