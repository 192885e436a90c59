/* C++'s overloads of the math functions, and CUDA's additions to them. */
#pragma once

namespace krm
{

/* What <cmath> computes in, for integers and mixed types. */
template <class... T> using promoted = when<(is_number<T> && ...), double>;

} // namespace krm

/* Host code gets glibc's prototypes. Naming the device's overloads in std before <cmath> does keeps
 * clang from treating that header's constexpr functions as device code too. */
#define KRM_OVERLOAD(name, parameters, ...)              \
    extern "C" float name##f parameters(float) noexcept; \
    extern "C" double name parameters(double) noexcept;  \
    KRM_DEVICE float name parameters(float)              \
    {                                                    \
        return name##f(__VA_ARGS__);                     \
    }
#define KRM_ONE(T) (T x)
#define KRM_TWO(T) (T x, T y)
#define KRM_IN_STD(...) \
    namespace std       \
    {                   \
    using __VA_ARGS__;  \
    }
#define KRM_OVERLOAD_ONE(name)                               \
    KRM_OVERLOAD(name, KRM_ONE, x)                           \
    template <class T> KRM_DEVICE krm::promoted<T> name(T x) \
    {                                                        \
        return name((double)x);                              \
    }                                                        \
    KRM_IN_STD(::name, ::name##f)
#define KRM_OVERLOAD_TWO(name)                                                \
    KRM_OVERLOAD(name, KRM_TWO, x, y)                                         \
    template <class T, class U> KRM_DEVICE krm::promoted<T, U> name(T x, U y) \
    {                                                                         \
        return name((double)x, (double)y);                                    \
    }                                                                         \
    KRM_IN_STD(::name, ::name##f)
#define KRM_OVERLOAD_OTHER(result, name, f, parameters, body) \
    extern "C" result name##f parameters noexcept;            \
    KRM_DEFINE(result, name, , parameters, body)
#define KRM_DECLARE_OTHER(result, name, f, parameters, body) \
    extern "C" result name parameters noexcept;              \
    KRM_IN_STD(::name, ::name##f)

/* CUDA keeps this one in float. */
KRM_DEVICE float pow(float x, int n)
{
    return powf(x, n);
}

KRM_MATH_OF_ONE(KRM_OVERLOAD_ONE)
KRM_MATH_OF_TWO(KRM_OVERLOAD_TWO)

KRM_MATH_OTHERS(KRM_OVERLOAD_OTHER, float, f)
KRM_MATH_OTHERS(KRM_DECLARE_OTHER, double, f)

template <class T> KRM_DEVICE krm::when<__is_integral(T), double> rsqrt(T x)
{
    return rsqrt((double)x);
}

#define KRM_CLASSIFY(name)          \
    KRM_DEVICE bool name(float x)   \
    {                               \
        return __builtin_##name(x); \
    }                               \
    KRM_DEVICE bool name(double x)  \
    {                               \
        return __builtin_##name(x); \
    }                               \
    KRM_IN_STD(::name)
KRM_CLASSIFY(isfinite)
KRM_CLASSIFY(isinf)
KRM_CLASSIFY(isnan)
KRM_CLASSIFY(isnormal)
KRM_CLASSIFY(signbit)

// clang-format off
#define KRM_EXTRAS(T, f)                                                                        \
    KRM_DEVICE T rcbrt##f(T x) { return 1 / cbrt(x); }                                          \
    KRM_DEVICE T rhypot##f(T x, T y) { return 1 / hypot(x, y); }                                \
    KRM_DEVICE T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); }                     \
    KRM_DEVICE T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); }                   \
    KRM_DEVICE T norm4d##f(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); }      \
    KRM_DEVICE T normcdf##f(T x) { return erfc(x * (T)-M_SQRT1_2) / 2; }                        \
    KRM_DEVICE void sincospi##f(T x, T *s, T *c) { *s = sinpi(x), *c = cospi(x); }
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
#define KRM_ROUNDED(T, name, parameters, value) \
    KRM_DEVICE T name parameters { _Pragma("clang fp contract(off)") return value; }
#define KRM_ROUNDED_ALL(T, letter)                            \
    KRM_ROUNDED(T, __##letter##add_rn, (T x, T y), x + y)     \
    KRM_ROUNDED(T, __##letter##sub_rn, (T x, T y), x - y)     \
    KRM_ROUNDED(T, __##letter##mul_rn, (T x, T y), x * y)     \
    KRM_ROUNDED(T, __##letter##div_rn, (T x, T y), x / y)     \
    KRM_ROUNDED(T, __##letter##rcp_rn, (T x), 1 / x)          \
    KRM_ROUNDED(T, __##letter##sqrt_rn, (T x), sqrt(x))
KRM_ROUNDED_ALL(float, f)
KRM_ROUNDED_ALL(double, d)
KRM_DEVICE float __frsqrt_rn(float x) { return rsqrt((double)x); }
KRM_DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
KRM_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define KRM_REINTERPRET(from_name, From, to_name, To) \
    KRM_DEVICE To __##from_name##_as_##to_name(From x) { return KRM_BITS_AS(To, x); } \
    KRM_DEVICE From __##to_name##_as_##from_name(To x) { return KRM_BITS_AS(From, x); }
KRM_REINTERPRET(float, float, int, int)
KRM_REINTERPRET(float, float, uint, unsigned)
KRM_REINTERPRET(double, double, longlong, long long)
KRM_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
KRM_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
KRM_DEVICE double __hiloint2double(int high, int low) { return KRM_BITS_AS(double, make_int2(low, high)); }
KRM_DEVICE float __double2float_rn(double x) { return x; }
// clang-format on

namespace krm
{

/* Saturates, as CUDA's conversions do, where C's is undefined. NaN gives 0. */
template <class Integer, class Real> KRM_DEVICE Integer saturate(Real x)
{
    constexpr Integer least = __is_signed(Integer) ? (Integer)1 << (8 * sizeof(Integer) - 1) : 0;
    constexpr Integer most = ~least;
    return x != x ? 0 : x <= (Real)least ? least : x >= (Real)most ? most : (Integer)x;
}

} // namespace krm

// clang-format off
#define KRM_TO_INTEGER(name, Real, Integer, rounded) \
    template <class T = Integer> KRM_DEVICE T name(Real x) { return krm::saturate<T>(rounded); }
#define KRM_CONVERT(real, Real, integer, Integer, widen)                          \
    KRM_TO_INTEGER(__##real##2##integer##_rn, Real, Integer, rint(widen(x)))  \
    KRM_TO_INTEGER(__##real##2##integer##_rz, Real, Integer, widen(x))        \
    KRM_TO_INTEGER(__##real##2##integer##_rd, Real, Integer, floor(widen(x))) \
    KRM_TO_INTEGER(__##real##2##integer##_ru, Real, Integer, ceil(widen(x)))  \
    KRM_DEVICE Real __##integer##2##real##_rn(Integer x) { return x; }
#define KRM_CONVERT_ALL(real, Real, widen)        \
    KRM_CONVERT(real, Real, int, int, widen)      \
    KRM_CONVERT(real, Real, uint, unsigned, widen) \
    KRM_CONVERT(real, Real, ll, long long, widen) \
    KRM_CONVERT(real, Real, ull, unsigned long long, widen)
KRM_CONVERT_ALL(float, float, )
KRM_CONVERT_ALL(double, double, )
// clang-format on
