/* A 16-bit float and its pair. It is included once for each format, with these defined:
 *   KRM_SCALAR, KRM_PAIR   the structures' names
 *   KRM_NATIVE             the compiler's type
 *   KRM_NAME(before, after)  a function's name, with the format's between its two parts */

#define KRM_RAW(name) KRM_RAW_OF(name)
#define KRM_RAW_OF(name) name##_raw

struct __align__(2) KRM_RAW(KRM_SCALAR) {
    unsigned short x;
};

struct __align__(4) KRM_RAW(KRM_PAIR) {
    unsigned short x, y;
};

// clang-format off
struct __align__(2) KRM_SCALAR {
    KRM_NATIVE value;
    using krm_scalar = KRM_SCALAR;

    KRM_SCALAR() = default;
    template <class T_, krm::when<krm::is_number<T_>> = 0>
    KRM_ANYWHERE constexpr KRM_SCALAR(T_ from) : value((KRM_NATIVE)from) {}
    template <class T_, class = typename T_::krm_scalar, krm::when<!__is_same(T_, KRM_SCALAR)> = 0>
    KRM_ANYWHERE explicit KRM_SCALAR(T_ from) : KRM_SCALAR((float)from) {}
    KRM_ANYWHERE KRM_SCALAR(KRM_RAW(KRM_SCALAR) raw) : value(KRM_BITS_AS(KRM_NATIVE, raw)) {}
    template <class = void>
    KRM_ANYWHERE KRM_SCALAR(const volatile KRM_SCALAR &from) : value(from.value) {}
    template <class = void>
    KRM_ANYWHERE void operator=(KRM_SCALAR from) volatile { value = from.value; }

    KRM_ANYWHERE constexpr operator float() const { return value; }
    KRM_ANYWHERE operator float() const volatile { return value; }
    KRM_ANYWHERE operator KRM_RAW(KRM_SCALAR)() const { return {KRM_BITS_AS(uint16_t, value)}; }
};

struct __align__(4) KRM_PAIR {
    KRM_SCALAR x, y;
    using krm_native = KRM_NATIVE __attribute__((ext_vector_type(2)));

    KRM_PAIR() = default;
    KRM_ANYWHERE constexpr KRM_PAIR(KRM_SCALAR x, KRM_SCALAR y) : x(x), y(y) {}
    KRM_ANYWHERE KRM_PAIR(KRM_RAW(KRM_PAIR) raw) { *this = KRM_BITS_AS(KRM_PAIR, raw); }
    KRM_ANYWHERE operator KRM_RAW(KRM_PAIR)() const
    { return KRM_BITS_AS(KRM_RAW(KRM_PAIR), *this); }
};

namespace krm {
KRM_ANYWHERE KRM_NATIVE native(KRM_SCALAR x) { return x.value; }
KRM_ANYWHERE KRM_PAIR::krm_native native(KRM_PAIR x) { return {x.x.value, x.y.value}; }
KRM_ANYWHERE KRM_SCALAR wrap(KRM_NATIVE x) { return x; }
KRM_ANYWHERE KRM_PAIR wrap(KRM_PAIR::krm_native x) { return {x.x, x.y}; }
template <> inline constexpr bool is_float16<KRM_SCALAR> = true;
template <> inline constexpr bool is_float16_pair<KRM_PAIR> = true;
} // namespace krm

#define KRM_ARITHMETIC(T_, suffix)                                                    \
    KRM_ARITHMETIC_OF(T_, +, __hadd##suffix) KRM_ARITHMETIC_OF(T_, -, __hsub##suffix) \
    KRM_ARITHMETIC_OF(T_, *, __hmul##suffix) KRM_ARITHMETIC_OF(T_, /, __hdiv##suffix) \
    KRM_ANYWHERE T_ __hneg##suffix(T_ a) { return krm::wrap(-krm::native(a)); }       \
    KRM_ANYWHERE T_ __habs##suffix(T_ a)                                              \
    { return krm::wrap(__builtin_elementwise_abs(krm::native(a))); }                  \
    KRM_ELEMENTWISE(T_, __hmin##suffix, min) KRM_ELEMENTWISE(T_, __hmax##suffix, max) \
    KRM_ELEMENTWISE(T_, __hmin##suffix##_nan, minimum)                                \
    KRM_ELEMENTWISE(T_, __hmax##suffix##_nan, maximum)                                \
    KRM_ANYWHERE T_ __hfma##suffix(T_ a, T_ b, T_ c)                                  \
    { return krm::wrap(__builtin_elementwise_fma(krm::native(a), krm::native(b), krm::native(c))); }
#define KRM_ARITHMETIC_OF(T_, op, name)                                                       \
    KRM_ANYWHERE T_ name(T_ a, T_ b) { return krm::wrap(krm::native(a) op krm::native(b)); }  \
    KRM_ANYWHERE T_ name##_rn(T_ a, T_ b)                                                     \
    { _Pragma("clang fp contract(off)") return krm::wrap(krm::native(a) op krm::native(b)); } \
    KRM_ANYWHERE T_ &operator op##=(T_ &a, T_ b) { return a = name(a, b); }
#define KRM_ELEMENTWISE(T_, name, builtin) \
    KRM_ANYWHERE T_ name(T_ a, T_ b) \
    { return krm::wrap(__builtin_elementwise_##builtin(krm::native(a), krm::native(b))); }
KRM_ARITHMETIC(KRM_SCALAR, )
KRM_ARITHMETIC(KRM_PAIR, 2)
KRM_ANYWHERE KRM_PAIR __h2div(KRM_PAIR a, KRM_PAIR b) { return __hdiv2(a, b); }

#define KRM_COMPARE(name, holds)                                     \
    KRM_ANYWHERE bool __h##name(KRM_SCALAR first, KRM_SCALAR second) \
    { KRM_NATIVE a = first.value, b = second.value; return holds; }  \
    KRM_ANYWHERE KRM_PAIR __h##name##2(KRM_PAIR a, KRM_PAIR b)       \
    { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }           \
    KRM_ANYWHERE bool __hb##name##2(KRM_PAIR a, KRM_PAIR b) \
    { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
KRM_COMPARE(eq, a == b) KRM_COMPARE(ne, a < b || a > b) KRM_COMPARE(neu, a != b)
KRM_COMPARE(lt, a < b) KRM_COMPARE(le, a <= b) KRM_COMPARE(gt, a > b) KRM_COMPARE(ge, a >= b)
KRM_ANYWHERE bool __hisnan(KRM_SCALAR x) { return x.value != x.value; }
KRM_ANYWHERE int __hisinf(KRM_SCALAR x) { return __builtin_isinf_sign((float)x); }

/* In float, and then rounded. */
#define KRM_FUNCTION(name, result)                                                    \
    KRM_DEVICE KRM_SCALAR h##name(KRM_SCALAR from) { float x = from; return result; } \
    KRM_DEVICE KRM_PAIR h2##name(KRM_PAIR x) { return {h##name(x.x), h##name(x.y)}; }
KRM_FUNCTION(ceil, ceilf(x)) KRM_FUNCTION(floor, floorf(x)) KRM_FUNCTION(rint, rintf(x))
KRM_FUNCTION(trunc, truncf(x)) KRM_FUNCTION(sqrt, sqrtf(x)) KRM_FUNCTION(rsqrt, rsqrtf(x))
KRM_FUNCTION(rcp, 1 / x) KRM_FUNCTION(exp, expf(x)) KRM_FUNCTION(exp2, exp2f(x))
KRM_FUNCTION(exp10, exp10f(x)) KRM_FUNCTION(log, logf(x)) KRM_FUNCTION(log2, log2f(x))
KRM_FUNCTION(log10, log10f(x)) KRM_FUNCTION(sin, sinf(x)) KRM_FUNCTION(cos, cosf(x))
KRM_FUNCTION(tanh, tanhf(x))

KRM_ANYWHERE KRM_SCALAR KRM_NAME(__float2, )(float x) { return x; }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__float2, _rn)(float x) { return x; }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__double2, )(double x) { return x; }
KRM_ANYWHERE float KRM_NAME(__, 2float)(KRM_SCALAR x) { return x; }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__float2, _rz)(float x)
{ return krm::round_toward<KRM_SCALAR>(x, 0); }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__float2, _rd)(float x)
{ return krm::round_toward<KRM_SCALAR>(x, -INFINITY); }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__float2, _ru)(float x)
{ return krm::round_toward<KRM_SCALAR>(x, INFINITY); }
KRM_ANYWHERE short KRM_NAME(__, _as_short)(KRM_SCALAR x) { return KRM_BITS_AS(short, x); }
KRM_ANYWHERE uint16_t KRM_NAME(__, _as_ushort)(KRM_SCALAR x) { return KRM_BITS_AS(uint16_t, x); }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__short_as_, )(short x) { return KRM_BITS_AS(KRM_SCALAR, x); }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__ushort_as_, )(uint16_t x) { return KRM_BITS_AS(KRM_SCALAR, x); }

KRM_ANYWHERE KRM_PAIR KRM_NAME(make_, 2)(KRM_SCALAR x, KRM_SCALAR y) { return {x, y}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__halves2, 2)(KRM_SCALAR x, KRM_SCALAR y) { return {x, y}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__float2, 2_rn)(float x) { return {x, x}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
KRM_ANYWHERE float2 KRM_NAME(__, 22float2)(KRM_PAIR v) { return {v.x, v.y}; }
KRM_ANYWHERE float __low2float(KRM_PAIR v) { return v.x; }
KRM_ANYWHERE float __high2float(KRM_PAIR v) { return v.y; }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__low2, )(KRM_PAIR v) { return v.x; }
KRM_ANYWHERE KRM_SCALAR KRM_NAME(__high2, )(KRM_PAIR v) { return v.y; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__low2, 2)(KRM_PAIR v) { return {v.x, v.x}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__high2, 2)(KRM_PAIR v) { return {v.y, v.y}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__lows2, 2)(KRM_PAIR a, KRM_PAIR b) { return {a.x, b.x}; }
KRM_ANYWHERE KRM_PAIR KRM_NAME(__highs2, 2)(KRM_PAIR a, KRM_PAIR b) { return {a.y, b.y}; }
KRM_ANYWHERE KRM_PAIR __lowhigh2highlow(KRM_PAIR v) { return {v.y, v.x}; }
// clang-format on

#undef KRM_SCALAR
#undef KRM_PAIR
#undef KRM_NATIVE
#undef KRM_NAME
