/* Operations across the lanes of one wave. */
#pragma once

#include <kermes/device/attributes.h>

#if defined(__GFX9__) || defined(KRM_WAVE64) /* `krm cc` defines that for -mwavefrontsize64 */
#define KRM_WAVE_SIZE 64
#else
#define KRM_WAVE_SIZE 32
#endif

/* Counts the bits of `lanes` below this lane's. */
KRM_DEVICE uint32_t krm_lanes_before(uint64_t lanes)
{
    uint32_t low = __builtin_amdgcn_mbcnt_lo((uint32_t)lanes, 0);
    return __builtin_amdgcn_wavefrontsize() == 32
               ? low
               : __builtin_amdgcn_mbcnt_hi((uint32_t)(lanes >> 32), low);
}

KRM_DEVICE uint32_t krm_lane_index(void)
{
    return krm_lanes_before(UINT64_MAX);
}

/* A bit for each active lane in which `condition` holds. */
KRM_DEVICE uint64_t krm_ballot(bool condition)
{
    return __builtin_amdgcn_ballot_w64(condition);
}

KRM_DEVICE bool krm_wave_any(bool condition)
{
    return krm_ballot(condition) != 0;
}

KRM_DEVICE bool krm_wave_all(bool condition)
{
    return !krm_wave_any(!condition);
}

/* Lanes run in step, so this only stops the compiler from moving accesses across it. */
KRM_DEVICE void krm_wave_barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

KRM_DEVICE int krm_word_from_lane(int word, uint32_t lane)
{
    int got = __builtin_amdgcn_ds_bpermute((int)lane << 2, word);
#if defined(KRM_WAVE64) && (defined(__GFX10__) || defined(__GFX11__))
    /* There the instruction stays within each half of the wave. */
    lane %= 64;
    for (uint64_t left = krm_ballot((lane ^ krm_lane_index()) & 32); left;) {
        uint32_t source = __builtin_amdgcn_readlane((int)lane, __builtin_ctzll(left));
        int theirs = __builtin_amdgcn_readlane(word, source);
        got = lane == source ? theirs : got;
        left &= ~krm_ballot(lane == source);
    }
#endif
    return got;
}

/* A known mask takes DPP where there is a pattern for it, which needs no trip through LDS.
 * Source: the ISA manuals' DPP_CTRL table, and ds_swizzle's bit mode. */
KRM_DEVICE int krm_word_from_xor(int word, uint32_t mask)
{
#define KRM_DPP(control) __builtin_amdgcn_update_dpp(0, word, control, 0xF, 0xF, true)
#define KRM_SWIZZLE(bits) __builtin_amdgcn_ds_swizzle(word, (bits) << 10 | 0x1F)
    switch (__builtin_constant_p(mask) ? mask : 0) {
    case 1:
        return KRM_DPP(0xB1); /* quad_perm:[1,0,3,2] */
    case 2:
        return KRM_DPP(0x4E); /* quad_perm:[2,3,0,1] */
    case 8:
        return KRM_DPP(0x128); /* row_ror:8 */
#ifdef __GFX9__
    case 4:
        return KRM_SWIZZLE(4);
    case 16:
        return KRM_SWIZZLE(16);
#else
    case 4:
        return KRM_DPP(0x164); /* row_xmask:4 */
    case 16:
        return (int)__builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xFEDCBA98, false, true);
#endif
    default:
        return krm_word_from_lane(word, krm_lane_index() ^ mask);
    }
#undef KRM_DPP
#undef KRM_SWIZZLE
}

typedef enum krm_lane_source { KRM_FROM_LANE, KRM_FROM_XOR, KRM_FROM_FIRST } krm_lane_source;

/* Replaces an object with another lane's. */
KRM_DEVICE void krm_take_from_lane(void *object, size_t size, krm_lane_source source, uint32_t lane)
{
    for (size_t at = 0; at < size; at += 4) {
        size_t bytes = size - at < 4 ? size - at : 4;
        int word = 0;
        __builtin_memcpy(&word, (char *)object + at, bytes);
        word = source == KRM_FROM_LANE  ? krm_word_from_lane(word, lane)
               : source == KRM_FROM_XOR ? krm_word_from_xor(word, lane)
                                        : __builtin_amdgcn_readfirstlane(word);
        __builtin_memcpy((char *)object + at, &word, bytes);
    }
}

#define KRM_TAKE(value, source, lane)                                   \
    __extension__({                                                     \
        KRM_TYPE_OF(value) krm_taken = (value);                         \
        krm_take_from_lane(&krm_taken, sizeof krm_taken, source, lane); \
        krm_taken;                                                      \
    })

/* Another lane's `value`, of any type. That lane must be active; its number wraps. */
#define krm_shuffle(value, lane) KRM_TAKE(value, KRM_FROM_LANE, lane)
#define krm_shuffle_xor(value, mask) KRM_TAKE(value, KRM_FROM_XOR, mask)

/* The first active lane's, which the compiler then knows to be uniform. */
#define krm_first_lane(value) KRM_TAKE(value, KRM_FROM_FIRST, 0)

/* `combine(a, b)` over each group of `width` lanes, a power of two. All of a group's lanes must be
 * active. Each gets the whole result from a reduction, and that up to itself from a scan. */
#define krm_wave_reduce(value, combine, width)                            \
    __extension__({                                                       \
        KRM_TYPE_OF(value) krm_total = (value);                           \
        for (uint32_t krm_step = 1; krm_step < (width); krm_step *= 2) {  \
            __auto_type krm_other = krm_shuffle_xor(krm_total, krm_step); \
            krm_total = combine(krm_total, krm_other);                    \
        }                                                                 \
        krm_total;                                                        \
    })

#define krm_wave_scan(value, combine, width)                                             \
    __extension__({                                                                      \
        KRM_TYPE_OF(value) krm_total = (value);                                          \
        for (uint32_t krm_step = 1; krm_step < (width); krm_step *= 2) {                 \
            __auto_type krm_other = krm_shuffle(krm_total, krm_lane_index() - krm_step); \
            if (krm_lane_index() % (width) >= krm_step)                                  \
                krm_total = combine(krm_other, krm_total);                               \
        }                                                                                \
        krm_total;                                                                       \
    })

#define KRM_PLUS(a, b) ((a) + (b))
#define krm_wave_sum(value) krm_wave_reduce(value, KRM_PLUS, KRM_WAVE_SIZE)
#define krm_wave_min(value) krm_wave_reduce(value, __builtin_elementwise_min, KRM_WAVE_SIZE)
#define krm_wave_max(value) krm_wave_reduce(value, __builtin_elementwise_max, KRM_WAVE_SIZE)
#define krm_wave_prefix_sum(value) krm_wave_scan(value, KRM_PLUS, KRM_WAVE_SIZE)
