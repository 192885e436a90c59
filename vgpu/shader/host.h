/* One function compiled for several generations of host CPU. The caller picks a version by index:
 * ifuncs would be resolved before a sanitizer's runtime is ready. */
#pragma once

#include <stdint.h>
#include <string.h>

typedef enum host_level { HOST_BASELINE, HOST_AVX2, HOST_AVX512, HOST_LEVELS } host_level;

/* The best that this CPU runs, or less if KRM_SIM_HOST is "baseline" or "avx2". */
host_level host_best_level(void);

#define INLINE static inline __attribute__((always_inline, unused))

/* Defines `name[HOST_LEVELS]`, an array of functions whose body is `statement`. */
#if defined(__x86_64__) && !defined(__clang_analyzer__)
#define HOST_AVX2_FEATURES "avx2,fma,bmi,bmi2,popcnt"
#define HOST_AVX512_FEATURES HOST_AVX2_FEATURES ",avx512f,avx512bw,avx512cd,avx512dq,avx512vl"
#define VERSIONED(name, result, parameters, statement)                                           \
    static result name##_baseline parameters                                                     \
    {                                                                                            \
        statement;                                                                               \
    }                                                                                            \
    __attribute__((target(HOST_AVX2_FEATURES))) static result name##_avx2 parameters             \
    {                                                                                            \
        statement;                                                                               \
    }                                                                                            \
    __attribute__((target(HOST_AVX512_FEATURES))) static result name##_avx512 parameters         \
    {                                                                                            \
        statement;                                                                               \
    }                                                                                            \
    static __typeof__(name##_baseline) *const name[HOST_LEVELS] = {name##_baseline, name##_avx2, \
                                                                   name##_avx512}
#else
#define VERSIONED(name, result, parameters, statement) \
    static result name##_baseline parameters           \
    {                                                  \
        statement;                                     \
    }                                                  \
    static __typeof__(name##_baseline) *const name[HOST_LEVELS] = {name##_baseline}
#endif

/* Work is done on rows of 32 lanes. A wave64 is two halves, each with its own rows. */
enum { LANES = 32 };
typedef uint32_t row[LANES];
#define ALL_LANES UINT32_MAX
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared
#define EACH_LANE(i) for (unsigned i = 0; (i) < LANES; (i)++)
#define EACH_BIT(i, mask)               \
    for (uint64_t i##_left = (mask), i; \
         i##_left && ((i) = (unsigned)__builtin_ctzll(i##_left), 1); i##_left &= i##_left - 1)

// NOLINTEND(bugprone-macro-parentheses)

/* Before a loop over lanes: vectorise it, and do not first unroll it into 32 scalar copies. */
#ifdef __clang__
#define KEEP_LOOP _Pragma("clang loop unroll_count(1) interleave_count(2)")
#else
#define KEEP_LOOP _Pragma("GCC unroll 4")
#endif

INLINE void row_fill(uint32_t *to, uint32_t value)
{
    EACH_LANE (i)
        to[i] = value;
}

INLINE void row_add(uint32_t *restrict to, const uint32_t *restrict from, uint32_t value)
{
    KEEP_LOOP
    EACH_LANE (i)
        to[i] = from[i] + value;
}

INLINE void row_merge(uint32_t *restrict to, const uint32_t *restrict from, uint32_t lanes)
{
    KEEP_LOOP
    EACH_LANE (i) {
        uint32_t take = 0u - (lanes >> i & 1);
        to[i] = (from[i] & take) | (to[i] & ~take);
    }
}

INLINE uint64_t join(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

/* `bits` is 0 to 64. */
INLINE uint64_t low_bits(unsigned bits)
{
    return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

/* `bits` is 1 to 32. */
INLINE int32_t sign_extend(uint32_t value, unsigned bits)
{
    return (int32_t)(value << ((32 - bits) & 31)) >> ((32 - bits) & 31);
}
