/* Chained 16-bit products with the chip's widest instruction. A square is KRM_SIDE by KRM_SIDE
 * sums, and a strip is KRM_SIDE rows of an operand, 16 deep. On every chip, two lanes share an own
 * row, and each has a run of eight out of every 16 sums. So a run narrows to that lane's half of a
 * strip for the next product.
 *
 * CDNA's 32 by 32 instructions keep the vector unit out for half as long as its 16 by 16 ones.
 * Source: the CDNA3 and CDNA4 ISA manuals, "Matrix Arithmetic Instructions". */
#pragma once

#include <kermes/tile/shared.h>

#define KRM_SIDE (KRM_WAVE / 2)
#define KRM_SQUARE_RUNS (KRM_SIDE / 16)

typedef KRM_VECTOR(float, KRM_SIDE / 2) krm_square;
typedef KRM_VECTOR(float, 8) krm_eight;
#if KRM_WAVE == 64
typedef krm_chunk krm_strip;
#else
typedef krm_fragment krm_strip;
#endif

KRM_DEVICE uint32_t krm_square_row(void)
{
    return krm_thread_index(0) % KRM_SIDE;
}

/* Sum `e` is for row krm_square_start() + krm_square_column(e) of `across`. */
KRM_DEVICE uint32_t krm_square_start(void)
{
    return krm_thread_index(0) / KRM_SIDE % 2 * 8;
}

KRM_DEVICE uint32_t krm_square_column(uint32_t e)
{
    return e / 8 * 16 + e % 8;
}

KRM_DEVICE krm_eight krm_square_run(krm_square square, [[maybe_unused]] uint32_t run)
{
#if KRM_WAVE == 64
    return run ? square.hi : square.lo;
#else
    return square;
#endif
}

/* The value of the other lane that has this one's own row. */
KRM_DEVICE float krm_square_partner(float value)
{
    return krm_partner_float(value, KRM_SIDE);
}

/* An `own` strip, from each lane's eight elements at krm_square_start(). */
KRM_DEVICE krm_strip krm_strip_of(krm_chunk half)
{
#if KRM_WAVE == 64
    return half;
#else
    return krm_product_as_fragment(half);
#endif
}

/* An `across` strip. `first_row` is a multiple of KRM_SIDE, and `step` counts sixteens. */
KRM_DEVICE krm_strip krm_tile_strip(krm_tile tile, uint32_t first_row, uint32_t step)
{
#if KRM_WAVE == 64
    /* MFMA deals rows to the two lanes in fours. Loading them in this order makes that eights. */
    uint32_t lane = krm_square_row(), row = (lane & 19) | (lane & 4) << 1 | (lane & 8) >> 1;
    return *krm_tile_chunk(tile, krm_anchor_at(tile, (krm_cell){row, krm_square_start() / 8}),
                           (krm_cell){first_row, 2 * step});
#else
    return krm_tile_fragment(tile, first_row, krm_across_row(), step);
#endif
}

KRM_DEVICE krm_square krm_multiply_strips(krm_element type, krm_strip own, krm_strip across,
                                          krm_square sum)
{
#if defined(__gfx950__)
    typedef KRM_VECTOR(_Float16, 8) f16s;
    typedef KRM_VECTOR(__bf16, 8) bf16s;
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_mfma_f32_32x32x16_bf16((bf16s)across, (bf16s)own, sum, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_32x32x16_f16((f16s)across, (f16s)own, sum, 0, 0, 0);
#elif KRM_WAVE == 64
    KRM_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        krm_fragment x = half ? own.hi : own.lo, y = half ? across.hi : across.lo;
        sum = type == KRM_ELEMENT_BF16
                  ? __builtin_amdgcn_mfma_f32_32x32x8bf16_1k((krm_bf16_fragment)y,
                                                             (krm_bf16_fragment)x, sum, 0, 0, 0)
                  : __builtin_amdgcn_mfma_f32_32x32x8f16((krm_f16_fragment)y, (krm_f16_fragment)x,
                                                         sum, 0, 0, 0);
    }
    return sum;
#else
    return krm_multiply(type, own, across, sum);
#endif
}

/* Only gfx950 rounds two floats to 16 bits with one instruction, but any chip can truncate them so.
 * A number that was first multiplied by KRM_NARROWING_GAIN then comes out unbiased, and within 0.65
 * of the largest unit in the last place for its size. That gain is the mean loss: 1 / (4 ln 2) of
 * such a unit, for numbers whose logarithms are spread evenly. */
#ifdef __gfx950__
#define KRM_NARROWING_GAIN(type) 1.0f
#else
#define KRM_NARROWING_GAIN(type) (1 + 0.3607f * ((type) == KRM_ELEMENT_F16 ? 0x1p-10f : 0x1p-7f))
#endif

KRM_DEVICE uint32_t krm_narrow_gained(krm_element type, float low, float high)
{
#ifdef __gfx950__
    KRM_VECTOR(float, 2) pair = {low, high};
    return type == KRM_ELEMENT_F16
               ? KRM_BITS_AS(uint32_t, __builtin_convertvector(pair, krm_f16x2))
               : KRM_BITS_AS(uint32_t, __builtin_convertvector(pair, krm_bf16x2));
#else
    if (type == KRM_ELEMENT_F16)
        return KRM_BITS_AS(uint32_t, __builtin_amdgcn_cvt_pkrtz(low, high));
    return __builtin_amdgcn_perm(KRM_BITS_AS(uint32_t, high), KRM_BITS_AS(uint32_t, low),
                                 0x07060302);
#endif
}
