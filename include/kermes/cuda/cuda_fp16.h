/* __half and __half2. */
#pragma once

#include "detail/float16_operators.h"

#define KRM_SCALAR __half
#define KRM_PAIR __half2
#define KRM_NATIVE krm_f16
#define KRM_NAME(before, after) before##half##after
#include "detail/float16.h"

typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;

KRM_CONVERT_ALL(half, __half)
KRM_CONVERT(half, __half, short, short)
KRM_CONVERT(half, __half, ushort, unsigned short)

KRM_ANYWHERE __half2 __half2half2(__half x)
{
    return {x, x};
}
