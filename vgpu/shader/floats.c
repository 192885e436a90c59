/* Sources: CDNA4 ISA 7.3 for the OCP formats, RDNA4 ISA 7.5 for those of CDNA3. */
#include "vgpu/shader/floats.h"

#include "base/util.h"

const float_format half_format = {16, 10, 15, SPECIALS_IEEE};

const float_format *format_named(const char *name, bool fp8_without_negative_zero)
{
    static const struct {
        const char *name;
        float_format format;
    } formats[] = {
        {"fp8", {8, 3, 8, SPECIALS_NEGATIVE_ZERO}}, {"bf8", {8, 2, 16, SPECIALS_NEGATIVE_ZERO}},
        {"fp8", {8, 3, 7, SPECIALS_ONE_NAN}},       {"bf8", {8, 2, 15, SPECIALS_IEEE}},
        {"fp6", {6, 3, 1, SPECIALS_NONE}},          {"bf6", {6, 2, 3, SPECIALS_NONE}},
        {"fp4", {4, 1, 1, SPECIALS_NONE}},          {"bf16", {16, 7, 127, SPECIALS_IEEE}},
        {"f32", {32, 23, 127, SPECIALS_IEEE}},
    };
    for (size_t i = fp8_without_negative_zero ? 0 : 2; i < KRM_COUNT(formats); i++)
        if (!strcmp(name, formats[i].name))
            return &formats[i].format;
    return strcmp(name, "f16") ? NULL : &half_format;
}

static uint32_t sign_of(const float_format *format)
{
    return 1u << (format->bits - 1);
}

static uint32_t largest_finite(const float_format *format)
{
    uint32_t ones = sign_of(format) - 1;
    if (format->specials == SPECIALS_IEEE)
        return ones - (1u << format->mantissa_bits);
    return ones - (format->specials == SPECIALS_ONE_NAN);
}

float format_decode(const float_format *format, uint32_t bits)
{
    uint32_t magnitude = bits & (sign_of(format) - 1), unit = 1u << format->mantissa_bits;
    bool negative = bits & sign_of(format);
    uint32_t exponent = magnitude / unit, mantissa = magnitude % unit;
    if (format->specials == SPECIALS_NEGATIVE_ZERO && negative && !magnitude)
        return -NAN;
    int power = (int)KRM_MAX(exponent, 1) - format->bias - (int)format->mantissa_bits;
    double scale = as_double((uint64_t)(1023 + power) << 52);
    float value = (float)((exponent ? unit + mantissa : mantissa) * scale);
    if (magnitude > largest_finite(format))
        value = mantissa ? NAN : INFINITY;
    return negative ? -value : value;
}

/* The magnitude's encoding, were the exponent unbounded. */
static uint64_t round_magnitude(const float_format *format, double magnitude, bool nearest,
                                bool away)
{
    int least = 1 - format->bias,
        exponent = magnitude == 0 ? least : KRM_MAX(ilogb(magnitude), least);
    double scaled = ldexp(magnitude, (int)format->mantissa_bits - exponent);
    uint64_t whole = (uint64_t)scaled;
    double rest = scaled - (double)whole;
    whole += nearest ? rest > 0.5 || (rest == 0.5 && whole % 2) : away && rest > 0;
    return ((uint64_t)(exponent - least) << format->mantissa_bits) + whole;
}

uint32_t format_encode(const float_format *format, double value, rounding mode, bool saturate)
{
    uint32_t sign = signbit(value) ? sign_of(format) : 0, largest = largest_finite(format);
    /* One past the largest is infinity, or NaN in the formats that have none. */
    uint32_t beyond = format->specials == SPECIALS_NONE ? largest : largest + 1;
    if (isnan(value) && format->specials == SPECIALS_IEEE)
        return sign | beyond | 1u << (format->mantissa_bits - 1);
    if (!isfinite(value))
        return sign | beyond;

    bool away = mode == (sign ? ROUND_DOWN : ROUND_UP);
    uint64_t magnitude = round_magnitude(format, fabs(value), mode == ROUND_EVEN, away);
    if (magnitude > largest)
        return sign | (saturate || (mode != ROUND_EVEN && !away) ? largest : beyond);
    if (!magnitude && format->specials == SPECIALS_NEGATIVE_ZERO)
        return 0;
    return sign | (uint32_t)magnitude;
}
