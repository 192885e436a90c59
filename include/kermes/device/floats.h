/* 16-bit floats, which have C's operators and casts, and 8-bit ones, which are converted. */
#pragma once

#include <kermes/device/attributes.h>

typedef _Float16 krm_f16;
typedef __bf16 krm_bf16;
typedef krm_f16 krm_f16x2 __attribute__((ext_vector_type(2)));
typedef krm_bf16 krm_bf16x2 __attribute__((ext_vector_type(2)));

/* The first two are the Open Compute Project's, which CUDA, RDNA4 and CDNA4 use. The others are
 * CDNA3's: their bias is one more, and they have one NaN in place of infinities and -0. */
typedef enum krm_fp8_format {
    KRM_FP8_E4M3,
    KRM_FP8_E5M2,
    KRM_FP8_E4M3_FNUZ,
    KRM_FP8_E5M2_FNUZ,
} krm_fp8_format;

typedef struct krm_fp8_layout {
    int fraction_bits, bias;
    uint32_t largest; /* the code of the largest finite value */
    bool unsigned_zero;
} krm_fp8_layout;

KRM_DEVICE krm_fp8_layout krm_fp8_layout_of(krm_fp8_format format)
{
    bool wide = format == KRM_FP8_E5M2 || format == KRM_FP8_E5M2_FNUZ;
    bool fnuz = format >= KRM_FP8_E4M3_FNUZ;
    krm_fp8_layout layout = {wide ? 2 : 3, (wide ? 15 : 7) + fnuz,
                             fnuz   ? 0x7Fu
                             : wide ? 0x7Bu
                                    : 0x7Eu,
                             fnuz};
    return layout;
}

/* The formats that this chip converts in one instruction. */
#if defined(__gfx942__)
#define KRM_NATIVE_E4M3 KRM_FP8_E4M3_FNUZ
#define KRM_NATIVE_E5M2 KRM_FP8_E5M2_FNUZ
#elif defined(__gfx950__) || defined(__GFX12__)
#define KRM_NATIVE_E4M3 KRM_FP8_E4M3
#define KRM_NATIVE_E5M2 KRM_FP8_E5M2
#endif

KRM_DEVICE float krm_fp8_to_float(uint8_t code, krm_fp8_format format)
{
#ifdef KRM_NATIVE_E4M3
    if (format == KRM_NATIVE_E4M3)
        return __builtin_amdgcn_cvt_f32_fp8(code, 0);
    if (format == KRM_NATIVE_E5M2)
        return __builtin_amdgcn_cvt_f32_bf8(code, 0);
#endif
    krm_fp8_layout layout = krm_fp8_layout_of(format);
    uint32_t magnitude = code & 0x7Fu;
    /* With the fields in a float's places, only the bias is wrong, for subnormals too. */
    float value = __builtin_ldexpf(KRM_BITS_AS(float, magnitude << (23 - layout.fraction_bits)),
                                   127 - layout.bias);
    if (layout.unsigned_zero ? code == 0x80 : magnitude > layout.largest)
        value = magnitude == 0x7C ? __builtin_inff() : __builtin_nanf("");
    return code & 0x80 ? -value : value;
}

/* Rounds to the nearest, ties to even. What is too large, infinity included, saturates. */
KRM_DEVICE uint8_t krm_float_to_fp8(float value, krm_fp8_format format)
{
    krm_fp8_layout layout = krm_fp8_layout_of(format);
    if (__builtin_isnan(value))
        return layout.unsigned_zero ? 0x80 : 0x7F;
    uint32_t shift = 23 - layout.fraction_bits, rebias = (127u - layout.bias) << 23;
    float magnitude = __builtin_fminf(__builtin_fabsf(value),
                                      KRM_BITS_AS(float, (layout.largest << shift) + rebias));
#ifdef KRM_NATIVE_E4M3
    float clamped = __builtin_copysignf(magnitude, value);
    if (format == KRM_NATIVE_E4M3)
        return (uint8_t)__builtin_amdgcn_cvt_pk_fp8_f32(clamped, clamped, 0, false);
    if (format == KRM_NATIVE_E5M2)
        return (uint8_t)__builtin_amdgcn_cvt_pk_bf8_f32(clamped, clamped, 0, false);
#endif
    uint32_t bits = KRM_BITS_AS(uint32_t, magnitude), code;
    if (bits < rebias + (1u << 23))
        code = (uint32_t)__builtin_rintf(
            __builtin_ldexpf(magnitude, layout.bias - 1 + layout.fraction_bits));
    else
        code = (bits - rebias + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
    bool negative = __builtin_signbit(value) && (code || !layout.unsigned_zero);
    return (uint8_t)(code | (uint32_t)negative << 7);
}
