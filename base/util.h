/* Small arithmetic shared by every layer. */
#pragma once

#include <stdint.h>

#define KRM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KRM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KRM_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For data that the launch path reads, which then needs no global offset table. */
#define KRM_INTERNAL __attribute__((visibility("hidden")))
#define KRM_INLINE static inline __attribute__((always_inline))
#define KRM_RARELY(condition) __builtin_expect(!!(condition), 0)

#define KRM_KIB(n) ((uint64_t)(n) << 10)
#define KRM_MIB(n) ((uint64_t)(n) << 20)
#define KRM_GIB(n) ((uint64_t)(n) << 30)

static inline uint64_t krm_div_up(uint64_t value, uint64_t by)
{
    return value / by + (value % by != 0);
}

/* `alignment` is a power of two. */
static inline uint64_t krm_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}
