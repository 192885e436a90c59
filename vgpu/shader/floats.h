/* The floating-point formats. The inline conversions have no branches, so that they vectorise. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "vgpu/shader/host.h"

#define SIGN_BIT 0x80000000u
#define FLOAT_INFINITY 0x7F800000u
#define FLOAT_QUIET 0x00400000u

INLINE float as_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double as_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Reads the low 16 bits. A signalling NaN stays one. */
INLINE float from_half(uint32_t half)
{
    uint32_t magnitude = half & 0x7FFF;
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224u << 23 : 112u << 23);
    uint32_t tiny = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    return as_float((magnitude < 0x400 ? tiny : normal) | (half & 0x8000) << 16);
}

/* To nearest even, given that the host rounds so. */
INLINE uint32_t to_half(float value)
{
    uint32_t bits = float_bits(value), magnitude = bits & ~SIGN_BIT;
    uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    uint32_t tiny = float_bits(as_float(magnitude) + 0.5f) - float_bits(0.5f);
    uint32_t huge = magnitude > FLOAT_INFINITY ? 0x7E00 | (magnitude >> 13 & 0x3FF) : 0x7C00;
    uint32_t half = magnitude < 113u << 23 ? tiny : magnitude < 143u << 23 ? normal : huge;
    return half | (bits >> 16 & 0x8000);
}

INLINE float from_bfloat(uint32_t bits)
{
    return as_float(bits << 16);
}

INLINE uint32_t to_bfloat(float value)
{
    uint32_t bits = float_bits(value);
    return (isnan(value) ? bits | FLOAT_QUIET : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* Rounds to odd, after which rounding again to a narrower format is as good as rounding once. */
INLINE float to_float_odd(double value)
{
    float nearest = (float)value;
    uint32_t truncated = float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return as_float(truncated | (nearest < value || nearest > value));
}

/* The low 8 bits as an E8M0 scale factor. */
INLINE double block_scale(uint32_t bits)
{
    return (bits & 0xFF) == 0xFF ? NAN : as_double((uint64_t)((bits & 0xFF) - 127 + 1023) << 52);
}

/* As the MODE register numbers them. */
typedef enum rounding { ROUND_EVEN, ROUND_UP, ROUND_DOWN, ROUND_ZERO } rounding;

typedef enum float_specials {
    SPECIALS_IEEE,
    SPECIALS_ONE_NAN,       /* all ones is NaN, and there is no infinity */
    SPECIALS_NEGATIVE_ZERO, /* the pattern of -0 is the only NaN */
    SPECIALS_NONE,
} float_specials;

typedef struct float_format {
    unsigned bits, mantissa_bits;
    int bias;
    float_specials specials;
} float_format;

extern const float_format half_format;

/* By the name in a mnemonic, such as "bf8". NULL for any other. */
const float_format *format_named(const char *name, bool fp8_without_negative_zero);
float format_decode(const float_format *format, uint32_t bits);
/* With `saturate`, finite values too large for the format become its largest. */
uint32_t format_encode(const float_format *format, double value, rounding mode, bool saturate);
