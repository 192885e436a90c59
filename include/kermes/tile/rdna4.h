/* RDNA4: WMMA in wave32, where each half-wave holds half of a fragment's depth.
 * Source: the RDNA4 ISA manual, "Wave Matrix Multiply Accumulate" and "Buffer Resource". */
#pragma once

#define KRM_WAVE 32
#define KRM_LANE_DEPTH 8
#define KRM_RAW_BUFFER 0x30004000 /* OOB_SELECT 3, and a format that is not invalid */
#include <kermes/tile/fragment.h>

KRM_DEVICE uint32_t krm_across_row(void)
{
    return krm_own_row();
}

/* WMMA numbers the depth in another order, but in the same one for both operands. */
KRM_DEVICE krm_product krm_multiply(krm_element type, krm_fragment own, krm_fragment across,
                                    krm_product sum)
{
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12((krm_bf16_fragment)across,
                                                                 (krm_bf16_fragment)own, sum);
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12((krm_f16_fragment)across,
                                                            (krm_f16_fragment)own, sum);
}

KRM_DEVICE krm_product krm_multiply_bytes(krm_element type, krm_half_chunk own,
                                          krm_half_chunk across, krm_product sum)
{
    if (type == KRM_ELEMENT_E4M3)
        return __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(across, own, sum);
    if (type == KRM_ELEMENT_E5M2)
        return __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(across, own, sum);
    return (krm_product)__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(
        true, across, true, own, (krm_integer_product)sum, false);
}

#define KRM_SLAB_PARTS(type) 1

KRM_DEVICE krm_product krm_multiply_parts(krm_element type, krm_slab own, krm_slab across,
                                          krm_product sum)
{
    krm_chunk x = own.parts[0], y = across.parts[0];
    if (KRM_ELEMENT_BYTES(type) == 2)
        return krm_multiply(type, x, y, sum);
    sum = krm_multiply_bytes(type, (krm_half_chunk)x.lo, (krm_half_chunk)y.lo, sum);
    return krm_multiply_bytes(type, (krm_half_chunk)x.hi, (krm_half_chunk)y.hi, sum);
}
