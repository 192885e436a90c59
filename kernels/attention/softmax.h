/* From one tile's products to its weights. A lane has half of one row's, and needs the other lane
 * only when the row's origin moves. */
#pragma once

#include <kermes/tile/panel.h>

#include "kernels/attention/scores.h"
#include "kernels/attention/shape.h"

/* Weights are raised by 2^LIFT, which cancels in the division by their sum. Its whole part keeps
 * small ones in fp16's range. The rest is the gain, by the series of its logarithm. */
constexpr float GAIN = KRM_NARROWING_GAIN(ELEMENT);
constexpr float LIFT = (ELEMENT != KRM_ELEMENT_F16 ? 0
                        : KRM_FLUSHES_SUBNORMALS   ? 10
                                                   : 6) +
                       (GAIN - 1) * (3 - GAIN) / 2 * KRM_LOG2_E;
constexpr float LARGEST_WEIGHT = 65504; /* the largest fp16 */

typedef struct row_state {
    krm_square products[SCORE_SQUARES];
    float scores[LANE_SCORES]; /* score e is for the key at krm_square_column(e) */
    krm_chunk weights[KEY_STEPS];
    krm_square output[OUTPUT_SQUARES];
    float origin; /* the largest score, as of the last move_origin() */
    float bias;   /* a weight is 2^(score log2_unit + bias); infinity forces move_origin() */
    float sum;    /* of this lane's weights so far */
} row_state;

KRM_DEVICE void take_scores(row_state *row)
{
    EACH(e, LANE_SCORES) row->scores[e] = row->products[e / SQUARE_SUMS][e % SQUARE_SUMS];
}

/* What a score must be multiplied by, once any cap and mask are applied. */
KRM_DEVICE float score_unit(attention_rule rule)
{
    return rule.soft_cap || rule.mask_type ? 1 : rule.scale;
}

KRM_DEVICE void add_term(row_state *row, attention_rule rule, uint32_t e, float term)
{
    row->scores[e] = __builtin_fmaf(row->scores[e], rule.soft_cap ? 1 : rule.scale, term);
}

/* For a tile at the end of the keys, or a mask whose last axis is not contiguous. */
KRM_DEVICE void gather_mask(row_state *row, attention_rule rule, int64_t mask_row, uint32_t first,
                            uint32_t keys)
{
    EACH(run, KEY_STEPS)
    {
        krm_eight terms = {};
#pragma clang loop unroll(disable)
        for (uint32_t e = 0; e < 8; e++) {
            terms = terms.s12345670;
            terms.s7 = attention_mask_at(rule, mask_row, krm_min(first + 16 * run + e, keys - 1));
        }
        EACH(e, 8) add_term(row, rule, 8 * run + e, terms[e]);
    }
}

KRM_DEVICE void add_halves(row_state *row, attention_rule rule, krm_element type, int64_t first)
{
    const KRM_GLOBAL uint16_t *from = (const KRM_GLOBAL uint16_t *)rule.mask.data + first;
    krm_chunk runs[KEY_STEPS];
    EACH(run, KEY_STEPS) runs[run] = *(const KRM_GLOBAL unaligned_chunk *)(from + 16 * run);
    krm_schedule_fence();
    EACH(e, LANE_SCORES) add_term(row, rule, e, krm_widen_element(type, runs[e / 8], e % 8));
}

/* `key` is the tile's first, and `mask_row` is from attention_mask_row(). */
KRM_DEVICE void add_mask(row_state *row, attention_rule rule, int64_t mask_row, uint32_t key,
                         uint32_t keys)
{
    uint32_t first = krm_opaque(key + krm_square_start());
    const KRM_GLOBAL float *floats = (const KRM_GLOBAL float *)rule.mask.data + (mask_row + first);
    if (rule.mask.inner_stride != 1 || key + TILE_KEYS > keys)
        gather_mask(row, rule, mask_row, first, keys);
    else if (rule.mask_type == ATTENTION_MASK_F16)
        add_halves(row, rule, KRM_ELEMENT_F16, mask_row + first);
    else if (rule.mask_type == ATTENTION_MASK_BF16)
        add_halves(row, rule, KRM_ELEMENT_BF16, mask_row + first);
    else
        EACH(e, LANE_SCORES)
        {
            add_term(row, rule, e, floats[krm_square_column(e)]);
            if (e % 16 == 15)
                krm_schedule_fence();
        }
}

/* The exponential alone gives tanh within 2^-21. Times a small cap, that is far below what
 * narrowing the weights loses. */
KRM_DEVICE void cap(row_state *row, attention_rule rule)
{
    const float small_cap = 64;
    if (rule.soft_cap <= small_cap) {
        float rate = rule.scale_over_cap * (2 * KRM_LOG2_E);
        EACH(e, LANE_SCORES)
        {
            float rest = __builtin_amdgcn_rcpf(krm_fast_exp2(row->scores[e] * rate) + 1);
            row->scores[e] = __builtin_fmaf(rest, -2 * rule.soft_cap, rule.soft_cap);
        }
        return;
    }
    EACH(e, LANE_SCORES)
    {
        row->scores[e] = attention_capped(rule, row->scores[e]);
        if (e % 4 == 3)
            krm_schedule_fence();
    }
}

/* Hides this tile's keys from `edge` on, or else those before it. */
KRM_DEVICE void hide(row_state *row, uint32_t edge, uint32_t key, bool later)
{
    int32_t own = (int32_t)krm_opaque(edge - key - krm_square_start());
    EACH(e, LANE_SCORES)
    {
        bool hidden = ((int32_t)krm_square_column(e) >= own) == later;
        row->scores[e] = hidden ? ATTENTION_HIDDEN : row->scores[e];
        if (e % 4 == 3)
            krm_schedule_fence();
    }
}

/* With no key seen yet, this gives weights of zero and not NaN. */
KRM_DEVICE float finite_origin(float max)
{
    return max == ATTENTION_HIDDEN ? 0 : max;
}

/* Makes the sums relative to the largest score, and returns the bias for this tile. */
KRM_DEVICE float move_origin(row_state *row, float log2_unit, bool first_tile)
{
    float max = row->origin;
    EACH(e, LANE_SCORES) max = __builtin_fmaxf(max, row->scores[e]);
    max = __builtin_fmaxf(max, krm_square_partner(max));
    float origin = finite_origin(max);
    if (!first_tile) {
        float shrink = krm_fast_exp2((row->origin - origin) * log2_unit);
        row->sum *= shrink;
        EACH(d, OUTPUT_SQUARES) row->output[d] *= shrink;
    }
    /* A huge origin must be subtracted first, in every tile: one fused multiply-add would leave
     * the rounding of the bias, which could overflow. */
    bool modest = __builtin_fabsf(max * log2_unit) < 0x1p16f;
    row->origin = max;
    row->bias = modest ? LIFT - max * log2_unit : __builtin_inff();
    if (!RARELY(krm_wave_any(!modest)))
        return row->bias;
    EACH(e, LANE_SCORES) row->scores[e] -= origin;
    return LIFT;
}

/* Returns the sum of this lane's new weights. */
KRM_DEVICE float exponentiate(row_state *row, float log2_unit, float bias)
{
    float sums[2] = {-0.0f, -0.0f};
    EACH(run, KEY_STEPS)
    {
        krm_eight x;
        EACH(e, 8)
        {
            x[e] = krm_fast_exp2(__builtin_fmaf(row->scores[8 * run + e], log2_unit, bias));
            sums[e % 2] += x[e];
        }
        EACH(i, 4) row->weights[run][i] = krm_narrow_gained(ELEMENT, x[2 * i], x[2 * i + 1]);
        /* Or the compiler moves this work down among the multiplications. */
        __asm__ volatile("" : "+v"(row->weights[run]));
    }
    return sums[0] + sums[1];
}

/* Any origin will do while the weights fit their type, and their sum shows whether they did. So
 * after the first tile, a maximum is rarely needed. */
KRM_DEVICE void weigh(row_state *row, float log2_unit, bool first_tile)
{
    float sum = __builtin_inff();
    if (!RARELY(first_tile))
        sum = exponentiate(row, log2_unit, row->bias);
    if (RARELY(krm_wave_any(!(sum <= LARGEST_WEIGHT))))
        sum = exponentiate(row, log2_unit, move_origin(row, log2_unit, first_tile));
    row->sum += sum;
}
