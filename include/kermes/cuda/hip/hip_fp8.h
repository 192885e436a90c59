/* HIP's names for the 8-bit floats, and CDNA3's two formats. */
#pragma once

#include "../cuda_fp8.h"
#include "hip_bf16.h"

typedef __nv_fp8_storage_t __hip_fp8_storage_t;
typedef __nv_fp8_e4m3 __hip_fp8_e4m3;
typedef __nv_fp8_e5m2 __hip_fp8_e5m2;
KRM_FP8(__hip_fp8_e4m3_fnuz, KRM_FP8_E4M3_FNUZ)
KRM_FP8(__hip_fp8_e5m2_fnuz, KRM_FP8_E5M2_FNUZ)
