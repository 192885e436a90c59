/* From one tile's products to its weights. A lane has half of one row's, and needs the other lane
 * only when the row's maximum moves. */
#pragma once

#include <kermes/tile/panel.h>

#include "kernels/attention/scores.h"
#include "kernels/attention/shape.h"

/* Where small weights would be flushed, all are raised by 2^LIFT, which cancels in the division by
 * their sum. The maximum is left behind until a weight would pass 2^HEADROOM times that. */
constexpr bool LIFTS = KRM_FLUSHES_SUBNORMALS && ELEMENT == KRM_ELEMENT_F16;
constexpr float LIFT = LIFTS ? 11 : 0, HEADROOM = LIFTS ? 4 : 8;

typedef struct row_state {
    krm_square products[SCORE_SQUARES];
    float scores[LANE_SCORES]; /* score e is for the key at krm_square_column(e) */
    krm_strip weights[KEY_STEPS];
    krm_square output[OUTPUT_SQUARES];
    float max;   /* a score so far, within HEADROOM of the largest */
    float limit; /* any score above this needs move_maximum() */
    float bias;  /* a weight is 2^(score log2_unit + bias) */
    float sum;   /* of this lane's weights so far */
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
        EACH(e, LANE_SCORES) add_term(row, rule, e, floats[krm_square_column(e)]);
}

KRM_DEVICE void cap(row_state *row, attention_rule rule)
{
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

/* Returns the bias for this tile, whose scores it makes relative to the new maximum. */
KRM_DEVICE float move_maximum(row_state *row, float largest, float log2_unit)
{
    float max = __builtin_fmaxf(row->max, __builtin_fmaxf(largest, krm_square_partner(largest)));
    /* With no key seen yet, this gives weights of zero and not NaN. */
    float origin = max == ATTENTION_HIDDEN ? 0 : max;
    float shrink = krm_fast_exp2((row->max - origin) * log2_unit);
    row->sum *= shrink;
    EACH(d, OUTPUT_SQUARES) row->output[d] *= shrink;
    EACH(e, LANE_SCORES) row->scores[e] -= origin;
    /* A huge maximum must be subtracted first, in every tile: one fused multiply-add would leave
     * the rounding of the bias, which could overflow. */
    bool modest = __builtin_fabsf(max * log2_unit) < 0x1p16f;
    row->max = max;
    row->limit = modest ? max + HEADROOM * __builtin_amdgcn_rcpf(log2_unit) : ATTENTION_HIDDEN;
    row->bias = modest ? LIFT - max * log2_unit : 0;
    return LIFT;
}

KRM_DEVICE krm_chunk narrow(krm_eight values)
{
    return krm_narrow_run(ELEMENT, KRM_BITS_AS(krm_run, values));
}

KRM_DEVICE void weigh(row_state *row, float log2_unit)
{
    float largest = row->scores[0], bias = row->bias;
    EACH(e, LANE_SCORES) largest = __builtin_fmaxf(largest, row->scores[e]);
    if (RARELY(krm_wave_any(largest > row->limit)))
        bias = move_maximum(row, largest, log2_unit);
    float sums[2] = {row->sum, -0.0f};
    EACH(run, KEY_STEPS)
    {
        krm_eight x;
        EACH(e, 8)
        {
            x[e] = krm_fast_exp2(__builtin_fmaf(row->scores[8 * run + e], log2_unit, bias));
            sums[e % 2] += x[e];
        }
        row->weights[run] = krm_strip_of(narrow(x));
        /* Or the compiler moves this work down among the multiplications. */
        __asm__ volatile("" : "+v"(row->weights[run]));
    }
    row->sum = sums[0] + sums[1];
    __asm__ volatile("" : "+v"(row->sum));
}
