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
#include "kernels/tile/fragment.h"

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
