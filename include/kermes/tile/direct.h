/* `across` fragments straight from memory, for an operand that is used once and so gains nothing
 * from LDS. Each lane loads a different part of the fragment, KRM_SHARE elements of one row. */
#pragma once

#include <kermes/tile/panel.h>

#define KRM_PARTS (16 / KRM_SHARE)

/* Which part of row krm_across_row() this lane loads. */
KRM_DEVICE uint32_t krm_across_part(void)
{
#ifdef __GFX10__
    return krm_thread_index(0) / 8 % 2;
#else
    return krm_product_start() / KRM_SHARE;
#endif
}

KRM_DEVICE krm_fragment krm_across_from_parts(krm_narrowed mine)
{
#ifdef __GFX10__
    /* A multiplication reads only the lanes that have part 0. */
    return krm_join(mine, krm_shuffle_xor(mine, 8));
#else
    return krm_product_as_fragment(mine);
#endif
}

/* The `own` fragment to go with it. Part p of this lane's row is at row[p * step]. */
KRM_DEVICE krm_fragment krm_own_from_parts(const KRM_LDS krm_narrowed *row, uint32_t step)
{
#if KRM_LANE_DEPTH == 16
    return krm_join(row[0], row[step]);
#else
    return row[krm_across_part() * step];
#endif
}

KRM_DEVICE bool krm_converts([[maybe_unused]] krm_fp8_format format)
{
#ifdef KRM_NATIVE_E4M3
    return format == KRM_NATIVE_E4M3;
#else
    return false;
#endif
}

/* What krm_widen_e4m3() multiplies by. In software, 144 keeps every number exact and normal, and
 * makes NaN's code, which would otherwise read as 480, the only one to overflow. */
KRM_DEVICE float krm_widening_gain(krm_fp8_format format)
{
    return krm_converts(format) ? 1 : 144;
}

/* Two fp16 from the low or the high half of `word`. `format` is KRM_FP8_E4M3, or the chip's own. */
KRM_DEVICE uint32_t krm_widen_e4m3([[maybe_unused]] krm_fp8_format format, uint32_t word, bool high)
{
#ifdef __gfx950__
    return KRM_BITS_AS(uint32_t,
                       high ? __builtin_amdgcn_cvt_scalef32_pk_f16_fp8((int)word, 1, true)
                            : __builtin_amdgcn_cvt_scalef32_pk_f16_fp8((int)word, 1, false));
#else
#ifdef KRM_NATIVE_E4M3
    if (krm_converts(format)) {
        __auto_type pair = high ? __builtin_amdgcn_cvt_pk_f32_fp8((int)word, true)
                                : __builtin_amdgcn_cvt_pk_f32_fp8((int)word, false);
        return KRM_BITS_AS(uint32_t, __builtin_amdgcn_cvt_pkrtz(pair[0], pair[1]));
    }
#endif
    /* With its fields in an fp16's places, a number is 256 times too small. */
    typedef KRM_VECTOR(short, 2) shorts;
    shorts spread =
        KRM_BITS_AS(shorts, __builtin_amdgcn_perm(word, word, high ? 0x030C020C : 0x010C000C));
    krm_f16x2 small = KRM_BITS_AS(krm_f16x2, KRM_BITS_AS(uint32_t, spread >> 1) & 0xBF80BF80);
    return KRM_BITS_AS(uint32_t, (krm_f16)(256 * krm_widening_gain(format)) * small);
#endif
}
