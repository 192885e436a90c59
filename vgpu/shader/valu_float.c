/* The meanings of the vector floating-point instructions. Source: RDNA3 ISA 16.7 to 16.12.
 * Approximations such as v_rcp are rounded correctly here; the hardware may be 1 ULP away. */
#include <float.h>

#include "vgpu/shader/bits.h"
#include "vgpu/shader/division.h"
#include "vgpu/shader/valu.h"
#include "vgpu/shader/wave.h"

/* Works on bits, so that -0 is less than +0 and signalling NaNs can be told apart. A NaN that
 * does not win gives way to the other value. */
#define DEFINE_PICK(name, type, signed_type, infinity, quiet)                                    \
    INLINE type name(type a, type b, bool larger, bool nan_wins, bool signalling_wins)           \
    {                                                                                            \
        const type magnitude = (type) - 1 >> 1;                                                  \
        bool a_nan = (a & magnitude) > (infinity), b_nan = (b & magnitude) > (infinity);         \
        signed_type a_order = (signed_type)(a > magnitude ? a ^ magnitude : a);                  \
        signed_type b_order = (signed_type)(b > magnitude ? b ^ magnitude : b);                  \
        type result = b_nan ? a : a_nan ? b : (a_order > b_order) == larger ? a : b;             \
        result = b_nan & (nan_wins | (signalling_wins & !(b & (quiet)))) ? b | (quiet) : result; \
        return a_nan & (nan_wins | (signalling_wins & !(a & (quiet)))) ? a | (quiet) : result;   \
    }
DEFINE_PICK(pick, uint32_t, int32_t, FLOAT_INFINITY, FLOAT_QUIET)
DEFINE_PICK(pick64, uint64_t, int64_t, UINT64_C(0x7FF) << 52, UINT64_C(1) << 51)

#define IEEE ((extra & MODE_IEEE) != 0)
#define MIN_NUMBER(a, b) pick(a, b, false, false, IEEE)
#define MAX_NUMBER(a, b) pick(a, b, true, false, IEEE)
#define MINIMUM(a, b) pick(a, b, false, true, true)
#define MAXIMUM(a, b) pick(a, b, true, true, true)

PER_LANE uint32_t median(uint32_t a, uint32_t b, uint32_t c, uint32_t extra)
{
    if (isnan(FLOAT(a)) || isnan(FLOAT(b)) || isnan(FLOAT(c)))
        return MIN_NUMBER(MIN_NUMBER(a, b), c);
    float largest = FLOAT(MAX_NUMBER(MAX_NUMBER(a, b), c));
    return largest == FLOAT(a)   ? MAX_NUMBER(b, c)
           : largest == FLOAT(b) ? MAX_NUMBER(a, c)
                                 : MAX_NUMBER(a, b);
}

/* Truncates and saturates; NaN gives zero. */
INLINE uint32_t to_unsigned(double value, double high)
{
    return (uint32_t)(value > high ? high : value > 0 ? value : 0);
}

INLINE int32_t to_signed(double value, double high)
{
    return (int32_t)(value > high ? high : value >= -high ? value : value < 0 ? -high - 1 : 0);
}

/* To nearest even, whatever the rounding mode. */
PER_LANE double nearest_even(double value)
{
    double away = round(value);
    return fabs(away - value) == 0.5 ? 2 * round(value / 2) : away;
}

PER_LANE double fraction(double value, double below_one)
{
    double result = value - floor(value);
    return result > below_one ? below_one : result;
}

PER_LANE double mantissa(double value)
{
    int unused;
    return frexp(value, &unused);
}

PER_LANE int exponent(double value)
{
    return isfinite(value) && value != 0 ? ilogb(value) + 1 : 0;
}

INLINE float scale_float(float value, int32_t power)
{
    power = power < -400 ? -400 : power > 400 ? 400 : power;
    return (float)(value * as_double((uint64_t)(1023 + power) << 52));
}

/* The argument is in whole turns. It is reduced exactly, so that the zeros are exact. */
PER_LANE float sine(double turns)
{
    double near = remainder(turns, 1);
    if (fabs(near) > 0.25)
        near = copysign(0.5, near) - near;
    return (float)(near == 0 && turns != 0 ? 0 : sin(2 * M_PI * near));
}

PER_LANE float cosine(double turns)
{
    return sine(0.25 - fabs(remainder(turns, 1)));
}

PER_LANE uint32_t normalized(float value, bool is_signed)
{
    if (is_signed)
        return (uint32_t)KRM_MAX(to_signed(nearest_even(value * 32767.0), 32767), -32767) & 0xFFFF;
    return to_unsigned(nearest_even(value * 65535.0), 65535);
}

PER_LANE uint32_t half_toward_zero(float value)
{
    return format_encode(&half_format, value, ROUND_ZERO, false);
}

INLINE float legacy_product(float a, float b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

/* Clamp on an instruction that packs two results. NaN becomes zero. */
INLINE float unit(float value)
{
    return value > 1 ? 1 : value > 0 ? value : 0;
}

/* v_mad flushes its product as well as rounding it. */
INLINE float flushed(float value, float least)
{
    return fabsf(value) < least ? copysignf(0, value) : value;
}

INLINE double half_dot(uint32_t a, uint32_t b, float c)
{
    return (double)from_half(a) * from_half(b) + (double)from_half(a >> 16) * from_half(b >> 16) +
           c;
}

INLINE double bfloat_dot(uint32_t a, uint32_t b, float c)
{
    return (double)from_bfloat(a) * from_bfloat(b) +
           (double)from_bfloat(a >> 16) * from_bfloat(b >> 16) + c;
}

PER_LANE float byte_dot(uint32_t a, const char *a_format, uint32_t b, const char *b_format,
                        double sum)
{
    for (unsigned shift = 0; shift < 32; shift += 8)
        sum += (double)format_decode(format_named(a_format, false), a >> shift) *
               format_decode(format_named(b_format, false), b >> shift);
    return (float)sum;
}

enum cube_value { CUBE_FACE, CUBE_S, CUBE_T, CUBE_AXIS };

PER_LANE float cube(float x, float y, float z, enum cube_value which)
{
    if (fabsf(z) >= fabsf(x) && fabsf(z) >= fabsf(y))
        return (float[]){z < 0 ? 5 : 4, z < 0 ? -x : x, -y, 2 * z}[which];
    if (fabsf(y) >= fabsf(x))
        return (float[]){y < 0 ? 3 : 2, x, y < 0 ? -z : z, 2 * y}[which];
    return (float[]){x < 0 ? 1 : 0, x < 0 ? z : -z, -y, 2 * x}[which];
}

FLOAT_KERNEL(copy, FLOAT(A));
FLOAT_KERNEL(add, FLOAT(A) + FLOAT(B));
FLOAT_KERNEL(subtract, FLOAT(A) - FLOAT(B));
FLOAT_KERNEL(multiply, FLOAT(A) * FLOAT(B));
FLOAT_KERNEL(fused, fmaf(FLOAT(A), FLOAT(B), FLOAT(C)));
FLOAT_KERNEL(fused16, to_float_odd((double)FLOAT(A) * FLOAT(B) + FLOAT(C)));
FLOAT_KERNEL(unfused, flushed(FLOAT(A) * FLOAT(B), FLT_MIN) + FLOAT(C));
FLOAT_KERNEL(unfused16, flushed(from_half(to_half(FLOAT(A) * FLOAT(B))), 0x1p-14f) + FLOAT(C));
FLOAT_KERNEL(multiply_legacy, legacy_product(FLOAT(A), FLOAT(B)));
FLOAT_KERNEL(unfused_legacy, flushed(legacy_product(FLOAT(A), FLOAT(B)), FLT_MIN) + FLOAT(C));
FLOAT_KERNEL(fused_legacy,
             FLOAT(A) == 0 || FLOAT(B) == 0 ? FLOAT(C) : fmaf(FLOAT(A), FLOAT(B), FLOAT(C)));
FLOAT_KERNEL(multiply_lighting,
             FLOAT(B) > -FLT_MAX && FLOAT(C) > 0 ? legacy_product(FLOAT(A), FLOAT(B)) : -FLT_MAX);
DOUBLE_KERNEL(add64, DOUBLE(A) + DOUBLE(B));
DOUBLE_KERNEL(multiply64, DOUBLE(A) * DOUBLE(B));
DOUBLE_KERNEL(fused64, fma(DOUBLE(A), DOUBLE(B), DOUBLE(C)));

INTEGER_KERNEL(min_number, MIN_NUMBER(A, B));
INTEGER_KERNEL(max_number, MAX_NUMBER(A, B));
INTEGER_KERNEL(min3_number, MIN_NUMBER(MIN_NUMBER(A, B), C));
INTEGER_KERNEL(max3_number, MAX_NUMBER(MAX_NUMBER(A, B), C));
INTEGER_KERNEL(min_max_number, MAX_NUMBER(MIN_NUMBER(A, B), C));
INTEGER_KERNEL(max_min_number, MIN_NUMBER(MAX_NUMBER(A, B), C));
INTEGER_KERNEL(med3, median(A, B, C, extra));
INTEGER_KERNEL(minimum, MINIMUM(A, B));
INTEGER_KERNEL(maximum, MAXIMUM(A, B));
INTEGER_KERNEL(minimum3, MINIMUM(MINIMUM(A, B), C));
INTEGER_KERNEL(maximum3, MAXIMUM(MAXIMUM(A, B), C));
INTEGER_KERNEL(minimum_maximum, MAXIMUM(MINIMUM(A, B), C));
INTEGER_KERNEL(maximum_minimum, MINIMUM(MAXIMUM(A, B), C));
WIDE_KERNEL(min_number64, pick64(WIDE(A), WIDE(B), false, false, IEEE));
WIDE_KERNEL(max_number64, pick64(WIDE(A), WIDE(B), true, false, IEEE));
WIDE_KERNEL(minimum64, pick64(WIDE(A), WIDE(B), false, true, true));
WIDE_KERNEL(maximum64, pick64(WIDE(A), WIDE(B), true, true, true));

FLOAT_KERNEL(round_down, floorf(FLOAT(A)));
FLOAT_KERNEL(round_up, ceilf(FLOAT(A)));
FLOAT_KERNEL(round_in, truncf(FLOAT(A)));
FLOAT_KERNEL(round_even, extra & 0xF ? (float)nearest_even(FLOAT(A)) : rintf(FLOAT(A)));
FLOAT_KERNEL(fraction32, (float)fraction(FLOAT(A), 1 - 0x1p-24));
FLOAT_KERNEL(fraction16, (float)fraction(FLOAT(A), 1 - 0x1p-11));
FLOAT_KERNEL(mantissa32, (float)mantissa(FLOAT(A)));
INTEGER_KERNEL(exponent32, exponent(FLOAT(A)));
FLOAT_KERNEL(scale32, scale_float(FLOAT(A), SIGNED(B)));
DOUBLE_KERNEL(round_down64, floor(DOUBLE(A)));
DOUBLE_KERNEL(round_up64, ceil(DOUBLE(A)));
DOUBLE_KERNEL(round_in64, trunc(DOUBLE(A)));
DOUBLE_KERNEL(round_even64, nearest_even(DOUBLE(A)));
DOUBLE_KERNEL(fraction64, fraction(DOUBLE(A), 1 - 0x1p-53));
DOUBLE_KERNEL(mantissa64, mantissa(DOUBLE(A)));
INTEGER_KERNEL(exponent64, exponent(DOUBLE(A)));
DOUBLE_KERNEL(scale64, ldexp(DOUBLE(A), SIGNED(B)));

FLOAT_KERNEL(reciprocal, 1 / FLOAT(A));
FLOAT_KERNEL(root, sqrtf(FLOAT(A)));
FLOAT_KERNEL(reciprocal_root, (float)(1 / sqrt((double)FLOAT(A))));
FLOAT_KERNEL(power_of_two, exp2f(FLOAT(A)));
FLOAT_KERNEL(logarithm, FLOAT(A) < 0 ? -NAN : log2f(FLOAT(A)));
FLOAT_KERNEL(sine32, sine(FLOAT(A)));
FLOAT_KERNEL(cosine32, cosine(FLOAT(A)));
DOUBLE_KERNEL(reciprocal64, 1 / DOUBLE(A));
DOUBLE_KERNEL(root64, sqrt(DOUBLE(A)));
DOUBLE_KERNEL(reciprocal_root64, 1 / sqrt(DOUBLE(A)));

/* The flag lives in the kernel's `mask`, which a helper sets through a pointer. */
FLOAT_KERNEL(divide_scale, (float)division_scale(FLOAT(A), FLOAT(B), FLOAT(C), false, &mask, i));
DOUBLE_KERNEL(divide_scale64, division_scale(DOUBLE(A), DOUBLE(B), DOUBLE(C), true, &mask, i));
FLOAT_KERNEL(divide_fuse, division_fuse(FLOAT(A), FLOAT(B), FLOAT(C), MASK_BIT));
DOUBLE_KERNEL(divide_fuse64, division_fuse64(DOUBLE(A), DOUBLE(B), DOUBLE(C), MASK_BIT));
FLOAT_KERNEL(divide_fix, (float)division_fix(FLOAT(A), FLOAT(B), FLOAT(C), false));
DOUBLE_KERNEL(divide_fix64, division_fix(DOUBLE(A), DOUBLE(B), DOUBLE(C), true));
DOUBLE_KERNEL(reduction_bits, two_over_pi_segment(DOUBLE(A), B));

FLOAT_KERNEL(from_signed, (float)SIGNED(A));
FLOAT_KERNEL(from_unsigned, (float)A);
FLOAT_KERNEL(from_byte0, (float)SIGNED(A & 0xFF));
FLOAT_KERNEL(from_byte1, (float)SIGNED(A >> 8 & 0xFF));
FLOAT_KERNEL(from_byte2, (float)SIGNED(A >> 16 & 0xFF));
FLOAT_KERNEL(from_byte3, (float)SIGNED(A >> 24));
FLOAT_KERNEL(from_nibble, (float)sign_extend(A, 4) / 16);
FLOAT_KERNEL(from_double, (float)DOUBLE(A));
DOUBLE_KERNEL(double_from_float, FLOAT(A));
DOUBLE_KERNEL(double_from_signed, SIGNED(A));
DOUBLE_KERNEL(double_from_unsigned, A);
INTEGER_KERNEL(signed32, to_signed(FLOAT(A), INT32_MAX));
INTEGER_KERNEL(unsigned32, to_unsigned(FLOAT(A), UINT32_MAX));
INTEGER_KERNEL(signed16, to_signed(FLOAT(A), INT16_MAX));
INTEGER_KERNEL(unsigned16, to_unsigned(FLOAT(A), UINT16_MAX));
INTEGER_KERNEL(signed_from_double, to_signed(DOUBLE(A), INT32_MAX));
INTEGER_KERNEL(unsigned_from_double, to_unsigned(DOUBLE(A), UINT32_MAX));
INTEGER_KERNEL(signed_floor, to_signed(floorf(FLOAT(A)), INT32_MAX));
INTEGER_KERNEL(signed_nearest, to_signed(floor(FLOAT(A) + 0.5), INT32_MAX));
INTEGER_KERNEL(snorm_pair, normalized(FLOAT(A), true) | normalized(FLOAT(B), true) << 16);
INTEGER_KERNEL(unorm_pair, normalized(FLOAT(A), false) | normalized(FLOAT(B), false) << 16);
INTEGER_KERNEL(signed_pair, (to_signed(FLOAT(A), INT16_MAX) & 0xFFFF) |
                                (uint32_t)to_signed(FLOAT(B), INT16_MAX) << 16);
INTEGER_KERNEL(unsigned_pair, to_unsigned(FLOAT(A), UINT16_MAX) | to_unsigned(FLOAT(B), UINT16_MAX)
                                                                      << 16);
INTEGER_KERNEL(half_pair, to_half(FLOAT(A)) | to_half(FLOAT(B)) << 16);
INTEGER_KERNEL(half_pair_truncated, half_toward_zero(FLOAT(A)) | half_toward_zero(FLOAT(B)) << 16);
INTEGER_KERNEL(bfloat_pair, to_bfloat(FLOAT(A)) | to_bfloat(FLOAT(B)) << 16);
INTEGER_KERNEL(half_pair_clamped, to_half(unit(FLOAT(A))) | to_half(unit(FLOAT(B))) << 16);
INTEGER_KERNEL(half_pair_truncated_clamped,
               half_toward_zero(unit(FLOAT(A))) | half_toward_zero(unit(FLOAT(B))) << 16);
INTEGER_KERNEL(bfloat_pair_clamped, to_bfloat(unit(FLOAT(A))) | to_bfloat(unit(FLOAT(B))) << 16);
INTEGER_KERNEL(pack, (A & 0xFFFF) | B << 16);
INTEGER_KERNEL(pack_clamped, to_half(unit(from_half(A))) | to_half(unit(from_half(B))) << 16);
INTEGER_KERNEL(insert_byte, (C & ~(0xFFu << (B & 3) * 8)) | to_unsigned(FLOAT(A), 255)
                                                                << (B & 3) * 8);
FLOAT_KERNEL(from_high_half, from_half(A >> 16));

FLOAT_KERNEL(dot_half, (float)half_dot(A, B, FLOAT(C)));
FLOAT_KERNEL(dot_half16, to_float_odd(half_dot(A, B, FLOAT(C))));
FLOAT_KERNEL(dot_bfloat, (float)bfloat_dot(A, B, FLOAT(C)));
FLOAT_KERNEL(dot_bfloat16, to_float_odd(bfloat_dot(A, B, FLOAT(C))));
FLOAT_KERNEL(dot_fp8_fp8, byte_dot(A, "fp8", B, "fp8", FLOAT(C)));
FLOAT_KERNEL(dot_fp8_bf8, byte_dot(A, "fp8", B, "bf8", FLOAT(C)));
FLOAT_KERNEL(dot_bf8_bf8, byte_dot(A, "bf8", B, "bf8", FLOAT(C)));
FLOAT_KERNEL(cube_face, cube(FLOAT(A), FLOAT(B), FLOAT(C), CUBE_FACE));
FLOAT_KERNEL(cube_s, cube(FLOAT(A), FLOAT(B), FLOAT(C), CUBE_S));
FLOAT_KERNEL(cube_t, cube(FLOAT(A), FLOAT(B), FLOAT(C), CUBE_T));
FLOAT_KERNEL(cube_axis, cube(FLOAT(A), FLOAT(B), FLOAT(C), CUBE_AXIS));

static const valu_meaning meanings[] = {
    {"add_f32 add_f16", "%:%%", add, 0, NULL},
    {"sub_f32 sub_f16", "%:%%", subtract, 0, NULL},
    {"subrev_f32 subrev_f16", "%:%%", subtract, REVERSED, NULL},
    {"mul_f32 mul_f16", "%:%%", multiply, 0, NULL},
    {"fma_f32 fmaak_f32 fmamk_f32 fma_mix_f32", "f:fff", fused, 0, NULL},
    {"fma_mixlo_f16 fma_mixhi_f16", "h:fff", fused, 0, NULL},
    {"fmac_f32", "f:fff", fused, ACCUMULATES, NULL},
    {"fma_f16 fmaak_f16 fmamk_f16 fma_legacy_f16", "h:hhh", fused16, 0, NULL},
    {"fmac_f16", "h:hhh", fused16, ACCUMULATES, NULL},
    {"mad_f32 madak_f32 madmk_f32", "f:fff", unfused, FLUSHES, NULL},
    {"mac_f32", "f:fff", unfused, FLUSHES | ACCUMULATES, NULL},
    {"mad_f16 madak_f16 madmk_f16 mad_legacy_f16", "h:hhh", unfused16, 0, NULL},
    {"mac_f16", "h:hhh", unfused16, ACCUMULATES, NULL},
    {"mul_legacy_f32 mul_dx9_zero_f32", "f:ff", multiply_legacy, 0, NULL},
    {"mad_legacy_f32", "f:fff", unfused_legacy, FLUSHES, NULL},
    {"fma_legacy_f32 fma_dx9_zero_f32", "f:fff", fused_legacy, 0, NULL},
    {"fmac_legacy_f32 fmac_dx9_zero_f32", "f:fff", fused_legacy, ACCUMULATES, NULL},
    {"mullit_f32", "f:fff", multiply_lighting, 0, NULL},
    {"add_f64", "d:dd", add64, 0, NULL},
    {"mul_f64", "d:dd", multiply64, 0, NULL},
    {"fma_f64", "d:ddd", fused64, 0, NULL},
    {"fmac_f64", "d:ddd", fused64, ACCUMULATES, NULL},

    {"min_f32 min_f16", "%:%%", min_number, 0, NULL},
    {"max_f32 max_f16", "%:%%", max_number, 0, NULL},
    {"min3_f32 min3_f16", "%:%%%", min3_number, 0, NULL},
    {"max3_f32 max3_f16", "%:%%%", max3_number, 0, NULL},
    {"minmax_f32 minmax_f16", "%:%%%", min_max_number, 0, NULL},
    {"maxmin_f32 maxmin_f16", "%:%%%", max_min_number, 0, NULL},
    {"med3_f32 med3_f16", "%:%%%", med3, 0, NULL},
    {"minimum_f32 minimum_f16", "%:%%", minimum, 0, NULL},
    {"maximum_f32 maximum_f16", "%:%%", maximum, 0, NULL},
    {"minimum3_f32 minimum3_f16", "%:%%%", minimum3, 0, NULL},
    {"maximum3_f32 maximum3_f16", "%:%%%", maximum3, 0, NULL},
    {"minimummaximum_f32 minimummaximum_f16", "%:%%%", minimum_maximum, 0, NULL},
    {"maximumminimum_f32 maximumminimum_f16", "%:%%%", maximum_minimum, 0, NULL},
    {"min_f64", "d:dd", min_number64, 0, NULL},
    {"max_f64", "d:dd", max_number64, 0, NULL},
    {"minimum_f64", "d:dd", minimum64, 0, NULL},
    {"maximum_f64", "d:dd", maximum64, 0, NULL},

    {"floor_f32 floor_f16", "%:%", round_down, 0, NULL},
    {"ceil_f32 ceil_f16", "%:%", round_up, 0, NULL},
    {"trunc_f32 trunc_f16", "%:%", round_in, 0, NULL},
    {"rndne_f32 rndne_f16", "%:%", round_even, 0, NULL},
    {"fract_f32", "f:f", fraction32, 0, NULL},
    {"fract_f16", "h:h", fraction16, 0, NULL},
    {"frexp_mant_f32 frexp_mant_f16", "%:%", mantissa32, 0, NULL},
    {"frexp_exp_i32_f32", "u:f", exponent32, 0, NULL},
    {"frexp_exp_i16_f16", "s:h", exponent32, 0, NULL},
    {"ldexp_f32", "f:fu", scale32, 0, NULL},
    {"ldexp_f16", "h:hs", scale32, 0, NULL},
    {"floor_f64", "d:d", round_down64, 0, NULL},
    {"ceil_f64", "d:d", round_up64, 0, NULL},
    {"trunc_f64", "d:d", round_in64, 0, NULL},
    {"rndne_f64", "d:d", round_even64, 0, NULL},
    {"fract_f64", "d:d", fraction64, 0, NULL},
    {"frexp_mant_f64", "d:d", mantissa64, 0, NULL},
    {"frexp_exp_i32_f64", "u:d", exponent64, 0, NULL},
    {"ldexp_f64", "d:du", scale64, 0, NULL},

    {"rcp_f32 rcp_iflag_f32 rcp_f16", "%:%", reciprocal, FLUSHES, NULL},
    {"sqrt_f32 sqrt_f16", "%:%", root, FLUSHES, NULL},
    {"rsq_f32 rsq_f16", "%:%", reciprocal_root, FLUSHES, NULL},
    {"exp_f32 exp_legacy_f32 exp_f16", "%:%", power_of_two, FLUSHES, NULL},
    {"log_f32 log_legacy_f32 log_f16", "%:%", logarithm, FLUSHES, NULL},
    {"sin_f32 sin_f16", "%:%", sine32, 0, NULL},
    {"cos_f32 cos_f16", "%:%", cosine32, 0, NULL},
    {"rcp_f64", "d:d", reciprocal64, 0, NULL},
    {"sqrt_f64", "d:d", root64, 0, NULL},
    {"rsq_f64", "d:d", reciprocal_root64, 0, NULL},
    {"div_scale_f32", "fm:fff", divide_scale, 0, NULL},
    {"div_scale_f64", "dm:ddd", divide_scale64, 0, NULL},
    {"div_fmas_f32", "f:fff", divide_fuse, READS_VCC, NULL},
    {"div_fmas_f64", "d:ddd", divide_fuse64, READS_VCC, NULL},
    {"div_fixup_f32 div_fixup_f16 div_fixup_legacy_f16", "%:%%%", divide_fix, 0, NULL},
    {"div_fixup_f64", "d:ddd", divide_fix64, 0, NULL},
    {"trig_preop_f64", "d:du", reduction_bits, 0, NULL},

    {"cvt_f16_f32", "h:f", copy, 0, NULL},
    {"cvt_f32_f16 cvt_f32_bf16", "f:%", copy, 0, NULL},
    {"cvt_hi_f32_f16", "f:u", from_high_half, 0, NULL},
    {"cvt_f32_f64", "f:d", from_double, 0, NULL},
    {"cvt_f64_f32", "d:f", double_from_float, 0, NULL},
    {"cvt_f32_i32", "f:u", from_signed, 0, NULL},
    {"cvt_f32_u32", "f:u", from_unsigned, 0, NULL},
    {"cvt_f16_i16 cvt_f16_u16", "h:%", from_signed, 0, NULL},
    {"cvt_f32_ubyte0", "f:u", from_byte0, 0, NULL},
    {"cvt_f32_ubyte1", "f:u", from_byte1, 0, NULL},
    {"cvt_f32_ubyte2", "f:u", from_byte2, 0, NULL},
    {"cvt_f32_ubyte3", "f:u", from_byte3, 0, NULL},
    {"cvt_off_f32_i4", "f:u", from_nibble, 0, NULL},
    {"cvt_f64_i32", "d:u", double_from_signed, 0, NULL},
    {"cvt_f64_u32", "d:u", double_from_unsigned, 0, NULL},
    {"cvt_i32_f32", "u:f", signed32, 0, signed32},
    {"cvt_u32_f32", "u:f", unsigned32, 0, unsigned32},
    {"cvt_i16_f16", "s:h", signed16, 0, signed16},
    {"cvt_u16_f16", "w:h", unsigned16, 0, unsigned16},
    {"cvt_i32_f64", "u:d", signed_from_double, 0, signed_from_double},
    {"cvt_u32_f64", "u:d", unsigned_from_double, 0, unsigned_from_double},
    {"cvt_floor_i32_f32 cvt_flr_i32_f32", "u:f", signed_floor, 0, NULL},
    {"cvt_nearest_i32_f32 cvt_rpi_i32_f32", "u:f", signed_nearest, 0, NULL},
    {"cvt_norm_i16_f16", "w:h", snorm_pair, 0, NULL},
    {"cvt_norm_u16_f16", "w:h", unorm_pair, 0, NULL},
    {"cvt_pk_norm_i16_f32 cvt_pknorm_i16_f32 cvt_pk_norm_i16_f16 cvt_pknorm_i16_f16", "u:%%",
     snorm_pair, 0, NULL},
    {"cvt_pk_norm_u16_f32 cvt_pknorm_u16_f32 cvt_pk_norm_u16_f16 cvt_pknorm_u16_f16", "u:%%",
     unorm_pair, 0, NULL},
    {"cvt_pk_i16_f32", "u:ff", signed_pair, 0, NULL},
    {"cvt_pk_u16_f32", "u:ff", unsigned_pair, 0, NULL},
    {"cvt_pk_f16_f32", "u:ff", half_pair, 0, half_pair_clamped},
    {"pack_b32_f16", "u:rr", pack, 0, pack_clamped},
    {"cvt_pk_rtz_f16_f32 cvt_pkrtz_f16_f32", "u:ff", half_pair_truncated, 0,
     half_pair_truncated_clamped},
    {"cvt_pk_bf16_f32", "u:ff", bfloat_pair, 0, bfloat_pair_clamped},
    {"cvt_pk_u8_f32", "u:fuu", insert_byte, 0, NULL},
    {"cvt_pkaccum_u8_f32", "u:fuu", insert_byte, ACCUMULATES, NULL},

    {"dot2_f32_f16", "f:HHf", dot_half, FLUSHES_ON_CDNA, NULL},
    {"dot2acc_f32_f16 dot2c_f32_f16", "f:HHf", dot_half,
     FLUSHES_ON_CDNA | ACCUMULATES | REPEATS_CONSTANTS, NULL},
    {"dot2_f16_f16", "h:HHh", dot_half16, REPEATS_CONSTANTS, NULL},
    {"dot2_f32_bf16", "f:BBf", dot_bfloat, FLUSHES_ON_CDNA | REPEATS_CONSTANTS, NULL},
    {"dot2acc_f32_bf16 dot2c_f32_bf16", "f:BBf", dot_bfloat,
     FLUSHES_ON_CDNA | ACCUMULATES | REPEATS_CONSTANTS, NULL},
    {"dot2_bf16_bf16", "b:BBb", dot_bfloat16, REPEATS_CONSTANTS, NULL},
    {"dot4_f32_fp8_fp8", "f:uuf", dot_fp8_fp8, 0, NULL},
    {"dot4_f32_fp8_bf8", "f:uuf", dot_fp8_bf8, 0, NULL},
    {"dot4_f32_bf8_fp8", "f:uuf", dot_fp8_bf8, REVERSED, NULL},
    {"dot4_f32_bf8_bf8", "f:uuf", dot_bf8_bf8, 0, NULL},
    {"cubeid_f32", "f:fff", cube_face, 0, NULL},
    {"cubesc_f32", "f:fff", cube_s, 0, NULL},
    {"cubetc_f32", "f:fff", cube_t, 0, NULL},
    {"cubema_f32", "f:fff", cube_axis, 0, NULL},
};

const valu_meaning *find_float_meaning(const char *name)
{
    static name_table table = NAME_TABLE(meanings);
    return table_find(&table, name);
}

#define COMPARISON(name, a, b)                      \
    MASK_KERNEL(name, (((a) < (b)    ? LESS         \
                        : (a) > (b)  ? GREATER      \
                        : (a) == (b) ? EQUAL        \
                                     : UNORDERED) & \
                       extra) != 0)
COMPARISON(compare_unsigned, A, B);
COMPARISON(compare_signed, SIGNED(A), SIGNED(B));
COMPARISON(compare_unsigned64, WIDE(A), WIDE(B));
COMPARISON(compare_signed64, (int64_t)WIDE(A), (int64_t)WIDE(B));
COMPARISON(compare_float, FLOAT(A), FLOAT(B));
COMPARISON(compare_double, DOUBLE(A), DOUBLE(B));

/* Which bit of v_cmp_class's mask a value answers to. */
INLINE unsigned class_of(uint64_t value, unsigned bits, unsigned mantissa_bits)
{
    uint64_t magnitude = value & low_bits(bits - 1),
             infinity = low_bits(bits - 1) - low_bits(mantissa_bits);
    unsigned rank =
        (magnitude != 0) + (magnitude > low_bits(mantissa_bits)) + (magnitude == infinity);
    return magnitude > infinity ? value >> (mantissa_bits - 1) & 1
           : value != magnitude ? 5 - rank
                                : 6 + rank;
}

MASK_KERNEL(class16, B >> class_of(A, 16, 10) & 1);
MASK_KERNEL(class32, B >> class_of(A, 32, 23) & 1);
MASK_KERNEL(class64, B >> class_of(WIDE(A), 64, 52) & 1);

/* A class test sees denormals whatever the mode, so its value is typed as bits. */
static const valu_meaning comparisons[] = {
    {"u32 u16", "m:%%", compare_unsigned, 0, compare_unsigned},
    {"i32 i16", "m:%%", compare_signed, 0, compare_signed},
    {"u64", "m:qq", compare_unsigned64, 0, compare_unsigned64},
    {"i64", "m:ll", compare_signed64, 0, compare_signed64},
    {"f32 f16", "m:%%", compare_float, 0, compare_float},
    {"f64", "m:dd", compare_double, 0, compare_double},
    {"class_f16", "m:rw", class16, 0, class16},
    {"class_f32", "m:uu", class32, 0, class32},
    {"class_f64", "m:qu", class64, 0, class64},
};

const valu_meaning *find_comparison(const char *name)
{
    static name_table table = NAME_TABLE(comparisons);
    return table_find(&table, name);
}
