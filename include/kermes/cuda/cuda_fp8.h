/* 8-bit floats, for device code. They saturate, as CUDA's constructors do. */
#pragma once

#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;

#define KRM_FP8(name, format)                                                                \
    struct name {                                                                            \
        __nv_fp8_storage_t __x;                                                              \
        name() = default;                                                                    \
        template <class T_>                                                                  \
        KRM_MEMBER explicit name(T_ from) : __x(krm_float_to_fp8(krm::narrow(from), format)) \
        {                                                                                    \
        }                                                                                    \
        template <class T_> KRM_MEMBER explicit operator T_() const                          \
        {                                                                                    \
            return (T_)krm_fp8_to_float(__x, format);                                        \
        }                                                                                    \
    };

namespace krm
{

/* A double keeps an odd last bit if it is inexact, so that the second rounding is right. */
template <class T_> KRM_DEVICE float narrow(T_ from)
{
    float nearest = (float)from;
    if constexpr (__is_same(T_, double)) {
        uint32_t bits = __float_as_uint(nearest) - (fabs((double)nearest) > fabs(from));
        return __uint_as_float(bits | (nearest != from));
    }
    return nearest;
}

} // namespace krm

KRM_FP8(__nv_fp8_e4m3, KRM_FP8_E4M3)
KRM_FP8(__nv_fp8_e5m2, KRM_FP8_E5M2)
