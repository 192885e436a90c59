/* __nv_bfloat16 and __nv_bfloat162. As NVIDIA's does, this brings __half too. */
#pragma once

#include "cuda_fp16.h"

#define KRM_SCALAR __nv_bfloat16
#define KRM_PAIR __nv_bfloat162
#define KRM_NATIVE krm_bf16
#define KRM_NAME(before, after) before##bfloat16##after
#include "detail/float16.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

KRM_CONVERT_ALL(bfloat16, __nv_bfloat16)

KRM_ANYWHERE __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 x)
{
    return {x, x};
}
