/* Source: RDNA3 ISA 16.12. Its pseudocode has three slips, any of which breaks the division that
 * LLVM builds from these steps: v_div_scale must scale a huge denominator down, not up;
 * v_div_fmas must undo the whole scale, in either direction; and v_div_fixup must detect overflow
 * from the quotient. When the flag is set follows tinygrad's tests, made on hardware. */
#include "vgpu/shader/division.h"

#include <float.h>

#include "vgpu/shader/floats.h"

static int biased_exponent(double value, bool wide)
{
    return (int)(wide ? double_bits(value) >> 52 & 0x7FF : float_bits((float)value) >> 23 & 0xFF);
}

double division_scale(double value, double denominator, double numerator, bool wide, uint32_t *mask,
                      unsigned lane)
{
    const double least = wide ? DBL_MIN : FLT_MIN, factor = wide ? 0x1p128 : 0x1p64;
    if (numerator == 0 || denominator == 0) {
        *mask |= 1u << lane;
        return NAN;
    }
    if (biased_exponent(numerator, wide) - biased_exponent(denominator, wide) >=
        (wide ? 768 : 96)) {
        *mask |= 1u << lane;
        return value == denominator ? value * factor : value;
    }
    if (fabs(denominator) < least)
        return value * factor;
    bool huge_denominator = fabs(denominator) > 1 / least;
    if (logb(numerator) - logb(denominator) <= logb(least)) {
        *mask |= 1u << lane;
        if (huge_denominator)
            return value == denominator ? value / factor : value;
        return value == numerator ? value * factor : value;
    }
    if (huge_denominator)
        return value / factor;
    return biased_exponent(numerator, wide) <= (wide ? 53 : 23) ? value * factor : value;
}

float division_fuse(float a, float b, float quotient, bool scale_back)
{
    if (!scale_back)
        return fmaf(a, b, quotient);
    return (float)(fma((double)a, b, quotient) * (fabsf(quotient) >= 2 ? 0x1p64 : 0x1p-64));
}

double division_fuse64(double a, double b, double quotient, bool scale_back)
{
    if (!scale_back || fabs(quotient) >= 2)
        return fma(a, b, quotient) * (scale_back ? 0x1p128 : 1);
    /* The result may be denormal and must be rounded once, so the wider sum is rounded to odd. */
    long double sum = fmal(a, b, quotient), error = fmal(a, b, quotient - sum);
    int unused;
    if (error != 0 && fmodl(ldexpl(frexpl(sum, &unused), LDBL_MANT_DIG), 2) == 0)
        sum = nextafterl(sum, error * INFINITY);
    return (double)(sum * 0x1p-128L);
}

double division_fix(double quotient, double denominator, double numerator, bool wide)
{
    double sign = !signbit(denominator) == !signbit(numerator) ? 1 : -1;
    if (isnan(numerator) || isnan(denominator))
        return isnan(numerator) ? numerator + 0 : denominator + 0;
    if ((denominator == 0 && numerator == 0) || (isinf(denominator) && isinf(numerator)))
        return -NAN;
    if (denominator == 0 || isinf(numerator))
        return sign * INFINITY;
    if (isinf(denominator) || numerator == 0 ||
        biased_exponent(numerator, wide) - biased_exponent(denominator, wide) <
            (wide ? -1075 : -150))
        return sign * 0;
    return sign * (isfinite(quotient) ? fabs(quotient) : INFINITY);
}

double two_over_pi_segment(double value, uint32_t segment)
{
    /* The first 1,201 bits after the point. */
    static const uint64_t bits[] = {
        0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
        0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
        0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
        0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
        0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B0000};
    int exponent = biased_exponent(value, true);
    int first = (int)(segment & 31) * 53 + (exponent > 1077 ? exponent - 1077 : 0);
    uint64_t digits = 0;
    for (int at = first; at < first + 53; at++)
        digits =
            digits << 1 | (at < (int)sizeof bits * 8 ? bits[at / 64] >> (63 - at % 64) & 1 : 0);
    int power = -53 - first + (exponent >= 1968 ? 128 : 0), lost = -1074 - power;
    /* A denormal result is rounded toward zero. */
    return ldexp((double)(lost > 0 ? digits & ~low_bits((unsigned)lost) : digits), power);
}
