/* Shuffles and votes. A CUDA warp has 32 lanes on every chip, so a wave of 64 holds two. A HIP warp
 * is the whole wave.
 *
 * HIP source is often in a .cu file, and shows itself only when it includes <hip/hip_runtime.h>. So
 * all of these are templates that ask krm::warp, which that header specialises. */
#pragma once

constexpr int warpSize =
#ifdef __CUDACC__
    32;
#else
    KRM_WAVE_SIZE;
#endif

namespace krm
{

template <class T_, class = void> struct warp {
    static constexpr int size = 32;
    using mask = unsigned;
};
template <class T_> using lanes = typename warp<T_>::mask;

template <class T_> KRM_DEVICE unsigned lane()
{
    return krm_lane_index() % warp<T_>::size;
}

/* CUDA has overloads for int and wider, so narrower integers are promoted. */
template <class T_, class = int> struct shuffled_as {
    using type = T_;
};
template <class T_> struct shuffled_as<T_, when<__is_integral(T_) && sizeof(T_) < 4>> {
    using type = int;
};
template <class T_> using shuffled = typename shuffled_as<T_>::type;

template <class T_> KRM_DEVICE T_ from_lane(T_ value, unsigned source)
{
    krm_take_from_lane(&value, sizeof value, KRM_FROM_LANE, source);
    return value;
}

} // namespace krm

#define KRM_SHUFFLE(name, offset_type, offset)                                                 \
    template <class T_>                                                                        \
    KRM_DEVICE krm::shuffled<T_> name(T_, offset_type, int = krm::warp<T_>::size);             \
    template <class T_>                                                                        \
    KRM_DEVICE krm::shuffled<T_> name##_sync(unsigned long long, T_ value, offset_type offset, \
                                             int width = krm::warp<T_>::size)                  \
    {                                                                                          \
        return name(value, offset, width);                                                     \
    }                                                                                          \
    template <class T_> KRM_DEVICE krm::shuffled<T_> name(T_ value, offset_type offset, int width)

KRM_SHUFFLE(__shfl, int, source)
{
    return krm::from_lane(value, (krm_lane_index() & -width) | (source & (width - 1)));
}

KRM_SHUFFLE(__shfl_up, unsigned, distance)
{
    unsigned self = krm_lane_index();
    return krm::from_lane(value, (self & (width - 1)) >= distance ? self - distance : self);
}

KRM_SHUFFLE(__shfl_down, unsigned, distance)
{
    unsigned self = krm_lane_index();
    return krm::from_lane(value, (self & (width - 1)) + distance < width ? self + distance : self);
}

/* A lane may read from an earlier group of `width`, but gets its own value from a later one. */
KRM_SHUFFLE(__shfl_xor, int, mask)
{
    mask &= krm::warp<T_>::size - 1;
    unsigned self = krm_lane_index();
    T_ other = value;
    krm_take_from_lane(&other, sizeof other, KRM_FROM_XOR, mask);
    return mask < width || (self ^ mask) <= (self | (width - 1)) ? other : value;
}

template <class T_ = void> KRM_DEVICE krm::lanes<T_> __ballot(int condition)
{
    return krm_ballot(condition) >> (krm_lane_index() & (KRM_WAVE_SIZE - krm::warp<T_>::size));
}

// clang-format off
#define KRM_VOTE template <class T_ = void> KRM_DEVICE
KRM_VOTE krm::lanes<T_> __activemask() { return __ballot<T_>(1); }
KRM_VOTE int __any(int condition) { return __ballot<T_>(condition) != 0; }
KRM_VOTE int __all(int condition) { return !__any<T_>(!condition); }
KRM_VOTE krm::lanes<T_> __ballot_sync(krm::lanes<T_> mask, int condition)
{ return __ballot<T_>(condition) & mask; }
KRM_VOTE int __any_sync(krm::lanes<T_> mask, int condition)
{ return __ballot_sync<T_>(mask, condition) != 0; }
KRM_VOTE int __all_sync(krm::lanes<T_> mask, int condition)
{ return !__any_sync<T_>(mask, !condition); }
KRM_VOTE int __uni_sync(krm::lanes<T_> mask, int condition)
{ return __all_sync<T_>(mask, condition) || !__any_sync<T_>(mask, condition); }
KRM_DEVICE void __syncwarp(unsigned long long = 0) { krm_wave_barrier(); }
// clang-format on

/* Each turn settles the lanes that hold the same bits as the first that is left. Every lane takes
 * every turn, so that no vote is made under a branch. */
template <class T_> KRM_DEVICE krm::lanes<T_> __match_any(T_ value)
{
    auto bits = __builtin_bit_cast(krm::word<sizeof(T_)>, value);
    krm::lanes<T_> found = 0;
    for (uint64_t left = krm_ballot(true); left;) {
        bool same = krm::from_lane(bits, __builtin_ctzll(left)) == bits;
        krm::lanes<T_> matching = __ballot<T_>(same);
        found = same ? matching : found;
        left &= ~krm_ballot(same);
    }
    return found;
}

template <class T_> KRM_DEVICE krm::lanes<T_> __match_any_sync(krm::lanes<T_> mask, T_ value)
{
    return __match_any(value) & mask;
}

template <class T_>
KRM_DEVICE krm::lanes<T_> __match_all_sync(krm::lanes<T_> mask, T_ value, int *same)
{
    *same = __match_any_sync(mask, value) == (mask & __activemask<T_>());
    return *same ? mask : 0;
}

namespace krm
{

/* Combines the values of the lanes in `mask`, up to and including lane `last`. */
template <class T_, class Combine>
KRM_DEVICE T_ fold_lanes(lanes<T_> mask, unsigned last, T_ value, Combine combine)
{
    T_ total = value;
    bool started = false;
    unsigned first = krm_lane_index() - lane<T_>();
    for (unsigned i = 0; i < warp<T_>::size; i++) {
        T_ other = from_lane(value, first + i);
        if (mask >> i & 1 && i <= last) {
            total = started ? combine(total, other) : other;
            started = true;
        }
    }
    return total;
}

template <class T_, class Combine>
KRM_DEVICE T_ reduce_lanes(lanes<T_> mask, T_ value, Combine combine)
{
    mask &= __activemask<T_>();
    if (krm_wave_all(__builtin_popcountg(mask) == warp<T_>::size))
        return krm_wave_reduce(value, combine, warp<T_>::size);
    return fold_lanes(mask, warp<T_>::size, value, combine);
}

} // namespace krm

#define KRM_REDUCE(name, combined)                                                          \
    template <class T_> KRM_DEVICE T_ __reduce_##name##_sync(krm::lanes<T_> mask, T_ value) \
    {                                                                                       \
        return krm::reduce_lanes(mask, value, [](T_ a, T_ b) { return combined; });         \
    }
KRM_REDUCE(add, a + b)
KRM_REDUCE(min, min(a, b))
KRM_REDUCE(max, max(a, b))
KRM_REDUCE(and, a &b)
KRM_REDUCE(or, a | b)
KRM_REDUCE(xor, a ^ b)
