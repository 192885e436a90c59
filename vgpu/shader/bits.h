/* Bit manipulation that the scalar and vector units share. */
#pragma once

#include "vgpu/shader/host.h"

/* Each search gives all ones when it finds nothing. `value` has `bits` bits. */
INLINE uint32_t leading_zeros(uint64_t value, unsigned bits)
{
    return value ? (uint32_t)__builtin_clzll(value) - (64 - bits) : UINT32_MAX;
}

INLINE uint32_t leading_signs(uint64_t value, unsigned bits)
{
    return leading_zeros(value >> (bits - 1) ? ~value & low_bits(bits) : value, bits);
}

INLINE uint32_t trailing_zeros(uint64_t value)
{
    return value ? (uint32_t)__builtin_ctzll(value) : UINT32_MAX;
}

INLINE uint32_t reverse_bits(uint32_t value)
{
    value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
    value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
    value = (value & 0x0F0F0F0F) << 4 | (value >> 4 & 0x0F0F0F0F);
    return __builtin_bswap32(value);
}

/* v_prng_b32's shift register. */
INLINE uint32_t next_random_bits(uint32_t value)
{
    return value << 1 ^ (value >> 31 ? 197 : 0);
}

/* Bit n of `table` is the result where a, b and c spell n in binary, a highest. */
INLINE uint32_t by_truth_table(uint32_t table, uint32_t a, uint32_t b, uint32_t c)
{
#define MINTERM(n, bits) ((0u - (table >> (n) & 1)) & (bits))
    return MINTERM(0, ~a & ~b & ~c) | MINTERM(1, ~a & ~b & c) | MINTERM(2, ~a & b & ~c) |
           MINTERM(3, ~a & b & c) | MINTERM(4, a & ~b & ~c) | MINTERM(5, a & ~b & c) |
           MINTERM(6, a & b & ~c) | MINTERM(7, a & b & c);
#undef MINTERM
}

/* Element `index` of an array of `bits`-bit values, which may cross bytes. */
INLINE uint32_t packed_get(const uint8_t *bytes, unsigned index, unsigned bits)
{
    uint64_t window = 0;
    unsigned first = index * bits;
    memcpy(&window, bytes + first / 8, (first % 8 + bits + 7) / 8);
    return (uint32_t)(window >> first % 8 & low_bits(bits));
}

INLINE void packed_set(uint8_t *bytes, unsigned index, unsigned bits, uint32_t value)
{
    uint64_t window = 0;
    unsigned first = index * bits, size = (first % 8 + bits + 7) / 8;
    memcpy(&window, bytes + first / 8, size);
    window = (window & ~(low_bits(bits) << first % 8)) | (uint64_t)value << first % 8;
    memcpy(bytes + first / 8, &window, size);
}

/* A comparison is the set of relations for which it holds. */
enum relation { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

/* Reads the predicate at the start of "lt_f32" and advances past it. Negative if there is none. */
int parse_predicate(const char **text);
