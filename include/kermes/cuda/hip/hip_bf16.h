/* HIP's names for bfloat16. */
#pragma once

#include "../cuda_bf16.h"
#include "hip_runtime.h"

typedef __nv_bfloat16 __hip_bfloat16, hip_bfloat16;
typedef __nv_bfloat162 __hip_bfloat162;
typedef __nv_bfloat16_raw __hip_bfloat16_raw;
