/* CUDA's additions to the math functions that host code has too, and glibc may not. */
#pragma once

// clang-format off
#define KRM_HOST_MATH(T_, f)                                                                       \
    extern "C" inline T_ rsqrt##f(T_ x) noexcept { return (T_)(1 / sqrtl(x)); }                    \
    extern "C" inline T_ sinpi##f(T_ x) noexcept { return (T_)sinl(remainderl(x, 2) * M_PIl); }    \
    extern "C" inline T_ cospi##f(T_ x) noexcept { return (T_)cosl(remainderl(x, 2) * M_PIl); }    \
    static inline T_ rcbrt##f(T_ x) { return 1 / cbrt##f(x); }                                     \
    static inline T_ normcdf##f(T_ x) { return erfc##f(x * (T_)-M_SQRT1_2) / 2; }
KRM_HOST_MATH(float, f)
KRM_HOST_MATH(double, )
// clang-format on
