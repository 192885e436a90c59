/* What lies between a wave's two products: the weights P from the scores, and from those
 * dS = P (dP - delta). Device code. */
#pragma once

#include "kernels/backward/shape.h"

/* In the pass by keys, the first product has started from them. */
KRM_DEVICE void add_statistics(const wave_place *place, krm_run scores[RUNS])
{
    if (__builtin_expect(place->by_keys, true))
        return;
    auto own = statistics_of(place)->own + krm_opaque(krm_thread_index(0)) % 16;
    KRM_UNROLL
    for (uint32_t n = 0; n < RUNS * KRM_RUN_PRODUCTS; n++)
        scores[n / KRM_RUN_PRODUCTS].products[n % KRM_RUN_PRODUCTS] +=
            own[n / (TILE_ROWS / 16) * 16];
}

KRM_DEVICE uint32_t own_row_of(const wave_place *place, uint32_t run)
{
    return place->first_row + run / TILE_RUNS * 16 + krm_opaque(krm_thread_index(0)) % 16;
}

KRM_DEVICE uint32_t across_row_of(uint32_t tile_row, uint32_t run)
{
    return tile_row + run % TILE_RUNS * STEP + krm_opaque(krm_thread_index(0)) % KRM_WAVE / 16 * 8;
}

KRM_DEVICE krm_run hide(attention_range seen, uint32_t tile_row, uint32_t run, krm_run scores)
{
    uint32_t across = across_row_of(tile_row, run);
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++)
        if (!attention_includes(seen, across + e))
            KRM_RUN_SUM(scores, e) = ATTENTION_HIDDEN;
    return scores;
}

/* The clamp is free. It keeps a large log-sum-exp's rounding from overflowing the weight. */
KRM_DEVICE float weight_of(float log2_weight)
{
    float weight = __builtin_amdgcn_fmed3f(krm_fast_exp2(log2_weight), 0, 1);
    return LIFTS ? weight * (1 << LIFT) : weight;
}

KRM_DEVICE KRM_LDS krm_chunk *handover(const wave_place *place, uint32_t run)
{
    return place->handover + run * KRM_WAVE;
}

KRM_DEVICE bool is_clear(const wave_place *place, uint32_t tile_row)
{
    return tile_row >= place->clear.first && tile_row + TILE_ROWS <= place->clear.end;
}

/* With no cap and no mask. */
KRM_DEVICE void weigh_plainly(const wave_place *place, uint32_t tile_row, float log2_scale,
                              krm_run scores[RUNS], krm_chunk weights[RUNS])
{
    if (__builtin_expect(!is_clear(place, tile_row), false)) {
        attention_rule rule = arguments()->rule;
        attention_range seen;
        KRM_UNROLL
        for (uint32_t r = 0; r < RUNS; r++) {
            if (r % TILE_RUNS == 0)
                seen = attention_keys_seen(rule, place->sequence, own_row_of(place, r));
            scores[r] = hide(seen, tile_row, r, scores[r]);
        }
    }
    add_statistics(place, scores);
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++) {
        krm_run run;
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            KRM_RUN_SUM(run, e) = weight_of(KRM_RUN_SUM(scores[r], e) * log2_scale);
        *handover(place, r) = weights[r] = krm_narrow_run(ELEMENT, run);
        krm_schedule_fence();
    }
}

KRM_DEVICE krm_run add_mask(const wave_place *place, attention_mask_type type, uint32_t tile_row,
                            uint32_t run, krm_run scores)
{
    attention_rule rule = arguments()->rule;
    rule.mask_type = type;
    attention_sequence sequence = place->sequence;
    uint32_t own = krm_min(own_row_of(place, run), sequence.queries - 1);
    uint32_t across = across_row_of(tile_row, run);
    int64_t at = attention_mask_row(rule, sequence, place->head, own) +
                 krm_min(across, sequence.keys - 1) * rule.mask.inner_stride;
    float added[8];
    /* Staying on the last element needs no branch, so all the loads overlap. */
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++) {
        added[e] = attention_mask_at(rule, at, 0);
        at += across + e + 1 < sequence.keys ? rule.mask.inner_stride : 0;
    }
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++)
        KRM_RUN_SUM(scores, e) += added[e];
    return scores;
}

/* Gives the weights. What it hands over also has the cap's slope in it. */
KRM_DEVICE krm_run weigh_run(const wave_place *place, uint32_t tile_row, uint32_t run,
                             krm_run scores)
{
    attention_rule rule = arguments()->rule;
    krm_run slopes;
    if (rule.soft_cap) {
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++) {
            float share = attention_tanh(KRM_RUN_SUM(scores, e) * rule.scale_over_cap);
            KRM_RUN_SUM(scores, e) = share;
            KRM_RUN_SUM(slopes, e) = __builtin_fmaf(-share, share, 1);
            if (e % 2)
                krm_schedule_fence();
        }
    } else {
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            KRM_RUN_SUM(slopes, e) = 1;
    }
    scores = scaled(scores, rule.soft_cap ? rule.soft_cap : rule.scale);
    /* With the type known, a run's loads go out together. */
    KRM_UNROLL
    for (attention_mask_type type = ATTENTION_MASK_F16; type <= ATTENTION_MASK_F32; type++)
        if (arguments()->rule.mask_type == type)
            scores = add_mask(place, type, tile_row, run, scores);
    if (!is_clear(place, tile_row)) {
        uint32_t own = own_row_of(place, run);
        scores = hide(attention_keys_seen(arguments()->rule, place->sequence, own), tile_row, run,
                      scores);
    }
    /* One of the two is zero. */
    auto lists = statistics_of(place);
    krm_run origins = run_at(lists->across + across_row_of(0, run));
    float own = lists->own[own_row_of(place, run) - place->first_row];
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++) {
        float weight =
            weight_of((KRM_RUN_SUM(scores, e) + KRM_RUN_SUM(origins, e) + own) * KRM_LOG2_E);
        KRM_RUN_SUM(scores, e) = weight;
        KRM_RUN_SUM(slopes, e) *= weight;
    }
    *handover(place, run) = krm_narrow_run(ELEMENT, slopes);
    return scores;
}

KRM_DEVICE void weigh_by_rule(const wave_place *place, uint32_t tile_row, krm_run scores[RUNS],
                              krm_chunk weights[RUNS])
{
    /* The runs rotate through one copy of the code. */
#pragma clang loop unroll(disable)
    for (uint32_t run = 0; run < RUNS; run++) {
        krm_run weighed = weigh_run(place, tile_row, run, scores[0]);
        KRM_UNROLL
        for (uint32_t r = 0; r < RUNS; r++)
            scores[r] = r + 1 < RUNS ? scores[r + 1] : weighed;
    }
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        weights[r] = krm_narrow_run(ELEMENT, scores[r]);
}

/* Multiplies one slab's dS by `lift`, a power of two. Where that would overflow fp16, it first
 * lowers the lift, and the sums with it. */
KRM_DEVICE void lift_slab(krm_run scores[TILE_RUNS], krm_run sums[COLUMN_RUNS], float *lift)
{
    float largest = 0;
    KRM_UNROLL
    for (uint32_t e = 0; e < 8 * TILE_RUNS; e++)
        largest = __builtin_fmaxf(largest, __builtin_fabsf(KRM_RUN_SUM(scores[e / 8], e % 8)));
    if (krm_wave_any(largest * *lift > 0x1p15f)) {
        int excess = __builtin_amdgcn_frexp_expf(krm_row_max(largest) * *lift) - 14;
        float lower = __builtin_ldexpf(1, excess > 0 ? -excess : 0);
        *lift *= lower;
        KRM_UNROLL
        for (uint32_t c = 0; c < COLUMN_RUNS; c++)
            sums[c] = scaled(sums[c], lower);
    }
    KRM_UNROLL
    for (uint32_t r = 0; r < TILE_RUNS; r++)
        scores[r] = scaled(scores[r], *lift);
}

/* Turns the weights into dS. `gaps` are dP - delta. */
KRM_DEVICE void derive(krm_run gaps[RUNS], krm_chunk narrowed[RUNS],
                       krm_run sums[SLABS][COLUMN_RUNS], float lifts[SLABS])
{
    KRM_UNROLL
    for (uint32_t n = 0; n < 8 * RUNS; n++)
        KRM_RUN_SUM(gaps[n / 8], n % 8) *= krm_widen_element(ELEMENT, narrowed[n / 8], n % 8);
    KRM_UNROLL
    for (uint32_t i = 0; LIFTS && i < SLABS; i++)
        lift_slab(gaps + i * TILE_RUNS, sums[i], lifts + i);
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        narrowed[r] = krm_narrow_run(ELEMENT, gaps[r]);
}
