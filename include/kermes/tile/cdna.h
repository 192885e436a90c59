/* CDNA2 to 4: MFMA in wave64, where each 16 lanes hold a quarter of a fragment's depth.
 * Source: the CDNA3 ISA manual, "Matrix Arithmetic Instructions" and "Buffer Resource". */
#pragma once

#define KRM_WAVE 64
#define KRM_LANE_DEPTH 4
#define KRM_RAW_BUFFER 0x00020000 /* a data format that is not invalid */
#define KRM_BOUNDS_FIRST_BYTE true
#ifdef __gfx90a__
#define KRM_FLUSHES_SUBNORMALS true
#endif
#include <kermes/tile/fragment.h>

KRM_DEVICE uint32_t krm_across_row(void)
{
    return krm_own_row();
}

KRM_DEVICE krm_product krm_multiply(krm_element type, krm_fragment own, krm_fragment across,
                                    krm_product sum)
{
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k((krm_bf16_fragment)across,
                                                         (krm_bf16_fragment)own, sum, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x16f16((krm_f16_fragment)across, (krm_f16_fragment)own,
                                                 sum, 0, 0, 0);
}

/* Eight bytes from each lane. */
KRM_DEVICE krm_product krm_multiply_half(krm_element type, krm_fragment own, krm_fragment across,
                                         krm_product sum)
{
    typedef KRM_VECTOR(float, 2) floats;
    if (KRM_ELEMENT_BYTES(type) == 2)
        return krm_multiply(type, own, across, sum);
    if (type == KRM_ELEMENT_F32) {
        sum =
            __builtin_amdgcn_mfma_f32_16x16x4f32(((floats)across).x, ((floats)own).x, sum, 0, 0, 0);
        return __builtin_amdgcn_mfma_f32_16x16x4f32(((floats)across).y, ((floats)own).y, sum, 0, 0,
                                                    0);
    }
    krm_integer_product total = (krm_integer_product)sum;
#ifdef __gfx90a__
    total = __builtin_amdgcn_mfma_i32_16x16x16i8((int)across.x, (int)own.x, total, 0, 0, 0);
    return (krm_product)__builtin_amdgcn_mfma_i32_16x16x16i8((int)across.y, (int)own.y, total, 0, 0,
                                                             0);
#else
    long x = KRM_BITS_AS(long, own), y = KRM_BITS_AS(long, across);
#ifdef __gfx942__
    if (type == KRM_ELEMENT_E4M3)
        return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(y, x, sum, 0, 0, 0);
    if (type == KRM_ELEMENT_E5M2)
        return __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(y, x, sum, 0, 0, 0);
#endif
    return (krm_product)__builtin_amdgcn_mfma_i32_16x16x32_i8(y, x, total, 0, 0, 0);
#endif
}

#ifdef __gfx950__
#define KRM_SLAB_PARTS(type) ((type) >= KRM_ELEMENT_E4M3 ? 2 : 1)
#else
#define KRM_SLAB_PARTS(type) 1
#endif

KRM_DEVICE krm_product krm_multiply_parts(krm_element type, krm_slab own, krm_slab across,
                                          krm_product sum)
{
    krm_chunk x = own.parts[0], y = across.parts[0];
#ifdef __gfx950__
    typedef KRM_VECTOR(_Float16, 8) f16s;
    typedef KRM_VECTOR(__bf16, 8) bf16s;
    typedef KRM_VECTOR(int, 8) fp8s;
    typedef krm_integer_product words;
    fp8s wide_x = (fp8s)krm_join(x, own.parts[1]), wide_y = (fp8s)krm_join(y, across.parts[1]);
    if (type == KRM_ELEMENT_F16)
        return __builtin_amdgcn_mfma_f32_16x16x32_f16((f16s)y, (f16s)x, sum, 0, 0, 0);
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_mfma_f32_16x16x32_bf16((bf16s)y, (bf16s)x, sum, 0, 0, 0);
    if (type == KRM_ELEMENT_I8)
        return (krm_product)__builtin_amdgcn_mfma_i32_16x16x64_i8((words)y, (words)x, (words)sum, 0,
                                                                  0, 0);
    /* Scales of zero select the instruction that has none. */
    if (type == KRM_ELEMENT_E4M3)
        return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(wide_y, wide_x, sum, 0, 0, 0, 0, 0,
                                                                0);
    if (type == KRM_ELEMENT_E5M2)
        return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(wide_y, wide_x, sum, 1, 1, 0, 0, 0,
                                                                0);
#endif
    return krm_multiply_half(type, x.hi, y.hi, krm_multiply_half(type, x.lo, y.lo, sum));
}
