/* GEMV of 4-bit weights on CDNA, whose vector unit cannot widen them as fast as memory delivers.
 *
 * A 4x4x4 MFMA multiplies the operands of each four lanes with one another, so a lane's own dot
 * product is its result number lane % 4. Source: the CDNA3 ISA manual, "Matrix Arithmetic
 * Instructions". A nibble q placed at the top of the fraction of 16.0 makes 16 + q, and each sum
 * starts from what cancels that. */
#pragma once

#include "kernels/skinny/groups.h"

#ifdef __GFX9__
#define NIBBLE_COLUMNS GEMV_COLUMNS(SKINNY_QUANTISED)

typedef KRM_VECTOR(float, 4) quad_sums;
typedef KRM_VECTOR(uint32_t, 2) four_halves;

KRM_DEVICE quad_sums multiply_in_quads(bool bf16, four_halves a, four_halves b, quad_sums sums)
{
    typedef KRM_VECTOR(short, 4) shorts;
    typedef KRM_VECTOR(_Float16, 4) halves;
    return bf16 ? __builtin_amdgcn_mfma_f32_4x4x4bf16_1k((shorts)a, (shorts)b, sums, 0, 0, 0)
                : __builtin_amdgcn_mfma_f32_4x4x4f16((halves)a, (halves)b, sums, 0, 0, 0);
}

KRM_DEVICE uint32_t twice(bool bf16, float value)
{
    return 0x10001u *
           (bf16 ? KRM_BITS_AS(uint16_t, (krm_bf16)value) : KRM_BITS_AS(uint16_t, (krm_f16)value));
}

/* The nibbles at bit `shift` of each byte, in the order 0, 2, 1, 3. */
KRM_DEVICE four_halves widen_nibbles(bool bf16, uint32_t word, uint32_t shift, uint32_t sixteens)
{
    uint32_t place = bf16 ? 3 : 6;
    four_halves out;
    KRM_UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t moved = __builtin_rotateright32(word, shift + 8 * i - place);
        uint32_t pair = (moved & 0x000F000Fu << place) | sixteens;
        __asm__("" : "+v"(pair)); /* as a vector, the mask and the sum take an instruction each */
        out[i] = pair;
    }
    return out;
}

/* Adds eight weights from each half of a group, times the activations `x`, to each column's sums.
 */
KRM_DEVICE void add_nibbles(krm_dtype format, bool bf16, uint32_t group, const krm_chunk x[2],
                            const packed_group *w, quad_sums *sums)
{
    const float bias = format == KRM_Q4_0 ? 24 : 16;
    uint32_t sixteens = twice(bf16, 16);
    __asm__("" : "+v"(sixteens)); /* an instruction may take only one constant from elsewhere */
    four_halves reordered[4];
    quad_sums start = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t low = x[i / 2][i % 2 * 2], high = x[i / 2][i % 2 * 2 + 1];
        reordered[i] = (four_halves){__builtin_amdgcn_perm(high, low, 0x05040100),
                                     __builtin_amdgcn_perm(high, low, 0x07060302)};
        start = multiply_in_quads(bf16, (four_halves)twice(bf16, -bias), reordered[i], start);
    }
    /* Columns take turns, since an MFMA must wait for the last one on its sums. */
    quad_sums unscaled[NIBBLE_COLUMNS];
    KRM_UNROLL
    for (uint32_t turn = 0; turn < 4 * NIBBLE_COLUMNS; turn++) {
        uint32_t i = turn / NIBBLE_COLUMNS, column = turn % NIBBLE_COLUMNS;
        uint32_t shift = 4 * (format == KRM_Q4_0 ? i / 2 : group % 2);
        four_halves weights = widen_nibbles(bf16, w[column].bytes[i / 2][i % 2], shift, sixteens);
        unscaled[column] =
            multiply_in_quads(bf16, weights, reordered[i], i ? unscaled[column] : start);
    }
    KRM_UNROLL
    for (uint32_t column = 0; column < NIBBLE_COLUMNS; column++) {
        decoded_group scales = decode_group(format, w[column], group);
        float scale = format == KRM_Q4_0 ? half_in(w[column].header.x, 0) : scales.scale[0];
        sums[column] = __builtin_elementwise_fma((quad_sums)scale, unscaled[column], sums[column]);
        if (has_minimum(format))
            sums[column] =
                __builtin_elementwise_fma((quad_sums)(scales.minimum / bias), start, sums[column]);
    }
}
#endif
