/* RDNA3 and 3.5: WMMA in wave32, where each half-wave holds the whole of a fragment.
 * Source: the RDNA3 ISA manual, "Wave Matrix Multiply Accumulate" and "Buffer Resource". */
#pragma once

#define KRM_WAVE 32
#define KRM_LANE_DEPTH 16
#define KRM_RAW_BUFFER 0x31004000 /* OOB_SELECT 3, and a format that is not invalid */
#include <kermes/tile/fragment.h>

/* WMMA deals result rows to the half-waves alternately. Loading the `across` fragment's rows in
 * this order undoes that. */
KRM_DEVICE uint32_t krm_across_row(void)
{
    return krm_own_row() / 2 + krm_own_row() % 2 * 8;
}

KRM_DEVICE krm_product krm_multiply(krm_element type, krm_fragment own, krm_fragment across,
                                    krm_product sum)
{
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32((krm_bf16_fragment)across,
                                                           (krm_bf16_fragment)own, sum);
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32((krm_f16_fragment)across,
                                                      (krm_f16_fragment)own, sum);
}

#define KRM_SLAB_PARTS(type) KRM_ELEMENT_BYTES(type)

KRM_DEVICE krm_product krm_multiply_parts(krm_element type, krm_slab own, krm_slab across,
                                          krm_product sum)
{
    typedef KRM_VECTOR(int, 4) bytes;
    if (type != KRM_ELEMENT_I8)
        return krm_multiply(type, krm_join(own.parts[0], own.parts[1]),
                            krm_join(across.parts[0], across.parts[1]), sum);
    return (krm_product)__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(
        true, (bytes)across.parts[0], true, (bytes)own.parts[0], (krm_integer_product)sum, false);
}
