/* C's math, in float and double. Each function is the compiler's builtin, so that the optimiser
 * knows it. `krm cc` then supplies those that the chip has no accurate instructions for. */
#pragma once
#pragma clang system_header

#include <kermes/device/attributes.h>

// clang-format off
#define KRM_MATH_OF_ONE(X)                                                                       \
    X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) X(erf)     \
    X(erfc) X(exp) X(exp10) X(exp2) X(expm1) X(fabs) X(floor) X(lgamma) X(log) X(log10) X(log1p) \
    X(log2) X(logb) X(nearbyint) X(rint) X(round) X(sin) X(sinh) X(sqrt) X(tan) X(tanh)          \
    X(tgamma) X(trunc)
#define KRM_MATH_OF_TWO(X)                                                                \
    X(atan2) X(copysign) X(fdim) X(fmax) X(fmin) X(fmod) X(hypot) X(nextafter) X(pow) \
    X(remainder)

/* X(result, name, suffix, parameters, body) for the functions of type T that fit neither list. */
#define KRM_MATH_OTHERS(X, T, f)                                                      \
    X(T, fma, f, (T x, T y, T z), return __builtin_fma##f(x, y, z))                   \
    X(T, ldexp, f, (T x, int n), return __builtin_ldexp##f(x, n))                     \
    X(T, scalbn, f, (T x, int n), return __builtin_ldexp##f(x, n))                    \
    X(T, frexp, f, (T x, int *n), return __builtin_frexp##f(x, n))                    \
    X(T, modf, f, (T x, T *whole), *whole = __builtin_trunc##f(x);                    \
      return __builtin_copysign##f(__builtin_isinf(x) ? 0 : x - *whole, x))           \
    X(T, remquo, f, (T x, T y, int *n), return __builtin_remquo##f(x, y, n))          \
    X(int, ilogb, f, (T x), return __builtin_ilogb##f(x))                             \
    X(long, lrint, f, (T x), return (long)__builtin_rint##f(x))                       \
    X(long, lround, f, (T x), return (long)__builtin_round##f(x))                     \
    X(long long, llrint, f, (T x), return (long long)__builtin_rint##f(x))            \
    X(long long, llround, f, (T x), return (long long)__builtin_round##f(x))          \
    X(void, sincos, f, (T x, T *s, T *c), *s = __builtin_sin##f(x); *c = __builtin_cos##f(x)) \
    X(T, rsqrt, f, (T x), return krm_rsqrt##f(x))                                     \
    X(T, sinpi, f, (T x), return krm_sinpi##f(x))                                     \
    X(T, cospi, f, (T x), return krm_cospi##f(x))
// clang-format on

/* These have no builtin. */
KRM_EXTERN __attribute__((const)) float krm_sinpif(float), krm_cospif(float);
KRM_EXTERN __attribute__((const)) double krm_sinpi(double), krm_cospi(double), krm_rsqrt(double);

/* The instruction flushes subnormals, so they are scaled. */
KRM_DEVICE float krm_rsqrtf(float x)
{
    bool tiny = x < 0x1p-126f;
    return __builtin_amdgcn_rsqf(x * (tiny ? 0x1p24f : 1)) * (tiny ? 0x1p12f : 1);
}

/* `overloadable` keeps the symbol apart from the library's, which the builtin may call. */
#define KRM_DEFINE(result, name, f, parameters, body)                  \
    KRM_DEVICE __attribute__((overloadable)) result name##f parameters \
    {                                                                  \
        body;                                                          \
    }
#define KRM_DEFINE_OF_ONE(name)                                          \
    KRM_DEFINE(float, name, f, (float x), return __builtin_##name##f(x)) \
    KRM_DEFINE(double, name, , (double x), return __builtin_##name(x))
#define KRM_DEFINE_OF_TWO(name)                                                      \
    KRM_DEFINE(float, name, f, (float x, float y), return __builtin_##name##f(x, y)) \
    KRM_DEFINE(double, name, , (double x, double y), return __builtin_##name(x, y))

KRM_MATH_OF_ONE(KRM_DEFINE_OF_ONE)
KRM_MATH_OF_TWO(KRM_DEFINE_OF_TWO)
KRM_MATH_OTHERS(KRM_DEFINE, float, f)
KRM_MATH_OTHERS(KRM_DEFINE, double, )
KRM_DEFINE(float, nan, f, (const char *), return __builtin_nanf(""))
KRM_DEFINE(double, nan, , (const char *), return __builtin_nan(""))

/* The chip's own approximations: a few instructions each, and no care for subnormals. */
#define KRM_LOG2_E 0x1.715476p0f
#define KRM_TURNS_PER_RADIAN 0x1.45f306p-3f

KRM_DEVICE float krm_fast_exp2(float x)
{
    return __builtin_amdgcn_exp2f(x);
}

KRM_DEVICE float krm_fast_log2(float x)
{
    return __builtin_amdgcn_logf(x);
}

KRM_DEVICE float krm_fast_exp(float x)
{
    return krm_fast_exp2(x * KRM_LOG2_E);
}

KRM_DEVICE float krm_fast_log(float x)
{
    return krm_fast_log2(x) * 0x1.62e43p-1f;
}

KRM_DEVICE float krm_fast_sin(float x)
{
    return __builtin_amdgcn_sinf(x * KRM_TURNS_PER_RADIAN);
}

KRM_DEVICE float krm_fast_cos(float x)
{
    return __builtin_amdgcn_cosf(x * KRM_TURNS_PER_RADIAN);
}

KRM_DEVICE float krm_fast_divide(float x, float y)
{
    return x * __builtin_amdgcn_rcpf(y);
}

/* The same definitions as glibc's, which a CUDA source may include as well. */
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define HUGE_VAL (__builtin_huge_val())
#define HUGE_VALF (__builtin_huge_valf())
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

#ifndef __cplusplus
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define isnormal(x) __builtin_isnormal(x)
#define signbit(x) __builtin_signbit(x)
#endif
