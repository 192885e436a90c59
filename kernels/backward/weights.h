/* What lies between a wave's two products: the weights P from the scores, and from those
 * dS = P (dP - delta). Device code. */
#pragma once

#include "kernels/backward/shape.h"

/* A wave's part of a tile. Run r is for slab r / TILE_RUNS of its own rows. */
constexpr uint32_t RUNS = SLABS * TILE_RUNS;

KRM_DEVICE krm_run statistics_of(const wave_place *place, bool by_keys, uint32_t run)
{
    auto across = (const KRM_LDS four_floats *)(place->statistics + run % TILE_RUNS * STEP);
    krm_run each;
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++)
        KRM_RUN_SUM(each, e) =
            by_keys ? across[e / 4][e % 4] : place->statistics[run / TILE_RUNS * 16];
    return each;
}

KRM_DEVICE uint32_t own_row_of(const wave_place *place, uint32_t run)
{
    return place->first_row + run / TILE_RUNS * 16 + krm_opaque(krm_thread_index(0)) % 16;
}

KRM_DEVICE uint32_t across_row_of(uint32_t tile_row, uint32_t run)
{
    return tile_row + run % TILE_RUNS * STEP + krm_opaque(krm_thread_index(0)) % KRM_WAVE / 16 * 8;
}

KRM_DEVICE krm_run hide(const wave_place *place, uint32_t tile_row, uint32_t run, krm_run scores)
{
    uint32_t own = own_row_of(place, run), across = across_row_of(tile_row, run);
    attention_range seen = attention_keys_seen(arguments()->rule, place->sequence, own);
    seen.end = own < place->sequence.queries ? seen.end : seen.first;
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

/* With no cap and no mask. The statistics are then in base 2. */
KRM_DEVICE void weigh_plainly(const wave_place *place, bool by_keys, float log2_scale,
                              const krm_run scores[RUNS], krm_chunk weights[RUNS])
{
    krm_run origins[RUNS];
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        origins[r] = statistics_of(place, by_keys, r);
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++) {
        krm_run run;
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            KRM_RUN_SUM(run, e) = weight_of(
                __builtin_fmaf(KRM_RUN_SUM(scores[r], e), log2_scale, KRM_RUN_SUM(origins[r], e)));
        *handover(place, r) = weights[r] = krm_narrow_run(ELEMENT, run);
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
                             bool is_clear, krm_run scores)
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
    if (!is_clear)
        scores = hide(place, tile_row, run, scores);
    krm_run origins =
        place->by_keys ? statistics_of(place, true, run) : statistics_of(place, false, run);
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++) {
        float weight = weight_of((KRM_RUN_SUM(scores, e) + KRM_RUN_SUM(origins, e)) * KRM_LOG2_E);
        KRM_RUN_SUM(scores, e) = weight;
        KRM_RUN_SUM(slopes, e) *= weight;
    }
    *handover(place, run) = krm_narrow_run(ELEMENT, slopes);
    return scores;
}

/* `log2_scale` is 0 if there is a cap or a mask. */
KRM_DEVICE void weigh(const wave_place *place, uint32_t tile_row, float log2_scale,
                      krm_run scores[RUNS], krm_chunk weights[RUNS])
{
    bool is_clear = tile_row >= place->clear.first && tile_row + TILE_ROWS <= place->clear.end;
    if (__builtin_expect(KRM_BITS_AS(uint32_t, log2_scale) != 0, true)) {
        if (__builtin_expect(!is_clear, false)) {
            KRM_UNROLL
            for (uint32_t r = 0; r < RUNS; r++)
                scores[r] = hide(place, tile_row, r, scores[r]);
        }
        if (place->by_keys)
            weigh_plainly(place, true, log2_scale, scores, weights);
        else
            weigh_plainly(place, false, log2_scale, scores, weights);
        return;
    }
    /* The runs rotate through one copy of the code. */
#pragma clang loop unroll(disable)
    for (uint32_t run = 0; run < RUNS; run++) {
        krm_run weighed = weigh_run(place, tile_row, run, is_clear, scores[0]);
        KRM_UNROLL
        for (uint32_t r = 0; r < RUNS; r++)
            scores[r] = r + 1 < RUNS ? scores[r + 1] : weighed;
    }
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        weights[r] = krm_narrow_run(ELEMENT, scores[r]);
}

/* Turns dP - delta into dS. */
KRM_DEVICE void derive(const wave_place *place, krm_run scores[RUNS])
{
    krm_chunk weights[RUNS];
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        weights[r] = *handover(place, r);
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++) {
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            KRM_RUN_SUM(scores[r], e) *= krm_widen_element(ELEMENT, weights[r], e);
    }
}

KRM_DEVICE void subtract_delta(const wave_place *place, bool by_keys, krm_run scores[RUNS])
{
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++) {
        krm_run minus_delta = statistics_of(place, by_keys, r);
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            KRM_RUN_SUM(scores[r], e) += KRM_RUN_SUM(minus_delta, e);
        /* Else the compiler shares the additions between the passes, and copies their operands. */
        KRM_UNROLL
        for (uint32_t i = 0; by_keys && i < KRM_RUN_PRODUCTS; i++)
            __asm__ volatile("" : "+v"(scores[r].products[i]));
    }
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
