/* C++'s overloads of the math functions, and CUDA's additions to them. */
#pragma once

/* Host code gets glibc's prototypes. The overloads for float are templates that take nothing else,
 * so that integers and mixed types go to double, as in <cmath>. */
#define KRM_FOR_FLOAT template <class T_> KRM_DEVICE typename krm::only_float<T_>::type
#define KRM_OVERLOAD_ONE(name)                \
    extern "C" float name##f(float) noexcept; \
    extern "C" double name(double) noexcept;  \
    KRM_FOR_FLOAT name(T_ x)                  \
    {                                         \
        return name##f(x);                    \
    }
#define KRM_OVERLOAD_TWO(name)                       \
    extern "C" float name##f(float, float) noexcept; \
    extern "C" double name(double, double) noexcept; \
    KRM_FOR_FLOAT name(T_ x, T_ y)                   \
    {                                                \
        return name##f(x, y);                        \
    }
#define KRM_DECLARE_OTHER(result, name, f, parameters, body) \
    extern "C" result name##f parameters noexcept;
#define KRM_OVERLOAD_OTHER(result, name, f, parameters, body) \
    KRM_DEFINE(result, name, , parameters, body)
#define KRM_CLASSIFY(name)                                                               \
    template <class T_> KRM_ANYWHERE krm::when<__is_floating_point(T_), bool> name(T_ x) \
    {                                                                                    \
        return __builtin_##name(x);                                                      \
    }

namespace krm
{

template <class T_> struct only_float;
template <> struct only_float<float> {
    using type = float;
};

} // namespace krm

KRM_MATH_OF_ONE(KRM_OVERLOAD_ONE)
KRM_MATH_OF_TWO(KRM_OVERLOAD_TWO)
KRM_MATH_OTHERS(KRM_DECLARE_OTHER, float, f)
KRM_MATH_OTHERS(KRM_DECLARE_OTHER, double, )
KRM_MATH_OTHERS(KRM_OVERLOAD_OTHER, float, f)
KRM_CLASSIFY(isfinite)
KRM_CLASSIFY(isinf)
KRM_CLASSIFY(isnan)
KRM_CLASSIFY(isnormal)
KRM_CLASSIFY(signbit)

template <class T_> KRM_DEVICE krm::when<__is_integral(T_), double> rsqrt(T_ x)
{
    return rsqrt((double)x);
}

/* CUDA keeps this one in float. */
template <class T_, class N_, krm::when<__is_same(N_, int)> = 0>
KRM_DEVICE typename krm::only_float<T_>::type pow(T_ x, N_ n)
{
    return powf(x, n);
}

#define KRM_USE(name, ...) ::name, ::name##f,
#define KRM_USE_OTHER(result, name, ...) KRM_USE(name)
namespace std
{
using KRM_MATH_OF_ONE(KRM_USE) KRM_MATH_OF_TWO(KRM_USE) KRM_MATH_OTHERS(KRM_USE_OTHER, , )::isfinite
    ,
    ::isinf, ::isnan, ::isnormal, ::signbit;
}

// clang-format off
#define KRM_EXTRAS(T_, f)                                                         \
    KRM_DEVICE T_ rcbrt##f(T_ x) { return 1 / cbrt##f(x); }                       \
    KRM_DEVICE T_ rhypot##f(T_ x, T_ y) { return 1 / hypot##f(x, y); }            \
    KRM_DEVICE T_ norm3d##f(T_ x, T_ y, T_ z)                                     \
    { return hypot##f(hypot##f(x, y), z); }                                       \
    KRM_DEVICE T_ rnorm3d##f(T_ x, T_ y, T_ z) { return 1 / norm3d##f(x, y, z); } \
    KRM_DEVICE T_ norm4d##f(T_ x, T_ y, T_ z, T_ w)                               \
    { return hypot##f(hypot##f(x, y), hypot##f(z, w)); }                          \
    KRM_DEVICE T_ normcdf##f(T_ x) { return erfc##f(x * (T_)-M_SQRT1_2) / 2; }    \
    KRM_DEVICE void sincospi##f(T_ x, T_ *s, T_ *c) { *s = sinpi##f(x), *c = cospi##f(x); }
KRM_EXTRAS(float, f)
KRM_EXTRAS(double, )

KRM_DEVICE float fdividef(float x, float y) { return x / y; }
KRM_DEVICE float __fdividef(float x, float y) { return krm_fast_divide(x, y); }
KRM_DEVICE float __expf(float x) { return krm_fast_exp(x); }
KRM_DEVICE float __exp10f(float x) { return krm_fast_exp2(x * 0x1.a934fp1f); }
KRM_DEVICE float __logf(float x) { return krm_fast_log(x); }
KRM_DEVICE float __log2f(float x) { return krm_fast_log2(x); }
KRM_DEVICE float __log10f(float x) { return krm_fast_log2(x) * 0x1.344136p-2f; }
KRM_DEVICE float __powf(float x, float y) { return krm_fast_exp2(y * krm_fast_log2(x)); }
KRM_DEVICE float __sinf(float x) { return krm_fast_sin(x); }
KRM_DEVICE float __cosf(float x) { return krm_fast_cos(x); }
KRM_DEVICE float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
KRM_DEVICE void __sincosf(float x, float *s, float *c) { *s = __sinf(x), *c = __cosf(x); }
KRM_DEVICE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

/* These exist so that a product is rounded, and not fused into a sum. */
#define KRM_ROUNDED(T_, name, parameters, value) \
    KRM_DEVICE T_ name parameters { _Pragma("clang fp contract(off)") return value; }
#define KRM_ROUNDED_ALL(T_, letter, f)                       \
    KRM_ROUNDED(T_, __##letter##add_rn, (T_ x, T_ y), x + y) \
    KRM_ROUNDED(T_, __##letter##sub_rn, (T_ x, T_ y), x - y) \
    KRM_ROUNDED(T_, __##letter##mul_rn, (T_ x, T_ y), x * y) \
    KRM_ROUNDED(T_, __##letter##div_rn, (T_ x, T_ y), x / y) \
    KRM_ROUNDED(T_, __##letter##rcp_rn, (T_ x), 1 / x)       \
    KRM_ROUNDED(T_, __##letter##sqrt_rn, (T_ x), sqrt##f(x))
KRM_ROUNDED_ALL(float, f, f)
KRM_ROUNDED_ALL(double, d, )
KRM_DEVICE float __frsqrt_rn(float x) { return rsqrt((double)x); }
KRM_DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
KRM_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define KRM_REINTERPRET(from_name, From, to_name, To)                                 \
    KRM_DEVICE To __##from_name##_as_##to_name(From x) { return KRM_BITS_AS(To, x); } \
    KRM_DEVICE From __##to_name##_as_##from_name(To x) { return KRM_BITS_AS(From, x); }
KRM_REINTERPRET(float, float, int, int)
KRM_REINTERPRET(float, float, uint, unsigned)
KRM_REINTERPRET(double, double, longlong, long long)
KRM_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
KRM_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
KRM_DEVICE double __hiloint2double(int high, int low)
{ return KRM_BITS_AS(double, make_int2(low, high)); }
KRM_DEVICE float __double2float_rn(double x) { return x; }
// clang-format on

namespace krm
{

enum rounding { nearest, to_zero, down, up };

/* Saturates, as CUDA's conversions do, where C's is undefined. NaN gives 0. */
template <class Integer, class Real_> KRM_DEVICE Integer to_integer(Real_ x, rounding how)
{
    constexpr Integer least = __is_signed(Integer) ? (Integer)1 << (8 * sizeof(Integer) - 1) : 0;
    constexpr Integer most = ~least;
    x = how == nearest ? rint(x) : how == down ? floor(x) : how == up ? ceil(x) : x;
    return x != x ? 0 : x <= (Real_)least ? least : x >= (Real_)most ? most : (Integer)x;
}

} // namespace krm

// clang-format off
#define KRM_TO_INTEGER(name, Real_, Integer, how)             \
    template <class T_ = Integer> KRM_DEVICE T_ name(Real_ x) \
    { return krm::to_integer<T_>(+x, krm::how); }
#define KRM_CONVERT(real, Real_, integer, Integer)                     \
    KRM_TO_INTEGER(__##real##2##integer##_rn, Real_, Integer, nearest) \
    KRM_TO_INTEGER(__##real##2##integer##_rz, Real_, Integer, to_zero) \
    KRM_TO_INTEGER(__##real##2##integer##_rd, Real_, Integer, down)    \
    KRM_TO_INTEGER(__##real##2##integer##_ru, Real_, Integer, up)      \
    KRM_DEVICE Real_ __##integer##2##real##_rn(Integer x) { return x; }
#define KRM_CONVERT_ALL(real, Real_)         \
    KRM_CONVERT(real, Real_, int, int)       \
    KRM_CONVERT(real, Real_, uint, unsigned) \
    KRM_CONVERT(real, Real_, ll, long long)  \
    KRM_CONVERT(real, Real_, ull, unsigned long long)
KRM_CONVERT_ALL(float, float)
KRM_CONVERT_ALL(double, double)
// clang-format on
