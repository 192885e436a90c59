/* Integer intrinsics, and min, max and abs. */
#pragma once

// clang-format off
KRM_DEVICE int __popc(unsigned x) { return __builtin_popcountg(x); }
KRM_DEVICE int __popcll(unsigned long long x) { return __builtin_popcountg(x); }
KRM_DEVICE int __clz(int x) { return __builtin_clzg((unsigned)x, 32); }
KRM_DEVICE int __clzll(long long x) { return __builtin_clzg((unsigned long long)x, 64); }
KRM_DEVICE int __ffs(int x) { return __builtin_ffs(x); }
KRM_DEVICE int __ffsll(long long x) { return __builtin_ffsll(x); }
KRM_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
KRM_DEVICE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

KRM_DEVICE int __mul24(int x, int y) { return (unsigned)(_BitInt(24))x * (unsigned)(_BitInt(24))y; }
KRM_DEVICE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xFFFFFF) * (y & 0xFFFFFF); }
KRM_DEVICE int __mulhi(int x, int y) { return (long long)x * y >> 32; }
KRM_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return (uint64_t)x * y >> 32; }
KRM_DEVICE long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
KRM_DEVICE unsigned long long __umul64hi(uint64_t x, uint64_t y)
{ return (__uint128_t)x * y >> 64; }
KRM_DEVICE int __hadd(int x, int y) { return ((long long)x + y) >> 1; }
KRM_DEVICE int __rhadd(int x, int y) { return ((long long)x + y + 1) >> 1; }
KRM_DEVICE unsigned __uhadd(unsigned x, unsigned y) { return ((uint64_t)x + y) >> 1; }
KRM_DEVICE unsigned __urhadd(unsigned x, unsigned y) { return ((uint64_t)x + y + 1) >> 1; }
KRM_DEVICE unsigned __usad(unsigned x, unsigned y, unsigned z)
{ return (x > y ? x - y : y - x) + z; }
KRM_DEVICE unsigned __sad(int x, int y, unsigned z)
{ return __usad(x ^ 1u << 31, y ^ 1u << 31, z); }

#define KRM_FUNNEL(name, shifted)                                      \
    KRM_DEVICE unsigned name(unsigned low, unsigned high, unsigned by) \
    { uint64_t both = (uint64_t)high << 32 | low; return shifted; }
KRM_FUNNEL(__funnelshift_l, both << by % 32 >> 32)
KRM_FUNNEL(__funnelshift_r, both >> by % 32)
KRM_FUNNEL(__funnelshift_lc, both << (by < 32 ? by : 32) >> 32)
KRM_FUNNEL(__funnelshift_rc, both >> (by < 32 ? by : 32))
// clang-format on

/* CUDA's selectors are four bits apart, and v_perm_b32's eight. */
KRM_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned by)
{
    return __builtin_amdgcn_perm(
        high, low, (by & 7) | (by & 0x70) << 4 | (by & 0x700) << 8 | (by & 0x7000) << 12);
}

/* The backend makes this one instruction. */
template <class T_, class U_> KRM_DEVICE auto __dp4a(T_ a, T_ b, U_ sum)
{
    if constexpr (__is_class(T_)) {
        return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    } else {
        auto byte = [](T_ word, int at) { return (T_)((unsigned)word << (24 - at)) >> 24; };
        return sum + byte(a, 0) * byte(b, 0) + byte(a, 8) * byte(b, 8) + byte(a, 16) * byte(b, 16) +
               byte(a, 24) * byte(b, 24);
    }
}

/* Those for float and double outrank std::min, which treats NaN otherwise. */
#define KRM_EXTREME(name, wins)                                                            \
    template <class A_, class B_, krm::when<krm::is_number<A_> && krm::is_number<B_>> = 0> \
    KRM_ANYWHERE constexpr auto name(A_ a, B_ b)                                           \
    {                                                                                      \
        decltype(a + b) x = a, y = b;                                                      \
        return x wins y || y != y ? x : y;                                                 \
    }                                                                                      \
    template <class = void> KRM_ANYWHERE float name(float a, float b)                      \
    {                                                                                      \
        return __builtin_f##name##f(a, b);                                                 \
    }                                                                                      \
    template <class = void> KRM_ANYWHERE double name(double a, double b)                   \
    {                                                                                      \
        return __builtin_f##name(a, b);                                                    \
    }                                                                                      \
    KRM_EXTREME_OF(unsigned, u##name, name)                                                \
    KRM_EXTREME_OF(long long, ll##name, name)                                              \
    KRM_EXTREME_OF(unsigned long long, ull##name, name)
#define KRM_EXTREME_OF(T_, name, of)                         \
    template <class = void> KRM_ANYWHERE T_ name(T_ a, T_ b) \
    {                                                        \
        return of(a, b);                                     \
    }
KRM_EXTREME(min, <)
KRM_EXTREME(max, >)

#define KRM_ABS(name, T_)                    \
    KRM_DEVICE T_ name(T_ x)                 \
    {                                        \
        return __builtin_elementwise_abs(x); \
    }
KRM_ABS(abs, int)
KRM_ABS(abs, long)
KRM_ABS(abs, long long)
KRM_ABS(abs, float)
KRM_ABS(abs, double)
KRM_ABS(labs, long)
KRM_ABS(llabs, long long)
