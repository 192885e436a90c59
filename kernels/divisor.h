/* Division by a number that the host knows. A GPU has no instruction for it, and takes about 30. */
#pragma once

#include <stdint.h>

/* For numbers under 2^31, n / value is n * multiplier >> (31 + shift). */
typedef struct divisor {
    uint32_t value, multiplier, shift;
} divisor;

#ifdef __AMDGCN__
[[gnu::always_inline]] static inline uint32_t quotient(uint32_t number, divisor by)
{
    return (uint32_t)((uint64_t)(2 * number) * by.multiplier >> 32) >> by.shift;
}
#else
/* Takes 0 as 1. */
static inline divisor krm_divisor(uint32_t value)
{
    value += !value;
    uint32_t shift = value > 1 ? 32 - (uint32_t)__builtin_clz(value - 1) : 0;
    return (divisor){value, (uint32_t)(((1ull << (31 + shift)) + value - 1) / value), shift};
}
#endif
