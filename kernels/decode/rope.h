/* For kernels: a thread's share of one head of a new token, which it rotates and stores. It has two
 * runs of `width` elements, ROPE_WIDE or ROPE_NARROW, that hold both halves of its pairs. */
#pragma once

#include "kernels/decode/cache.h"

typedef KRM_VECTOR(float, 2) two_floats;

typedef struct share {
    uint32_t width;
    uint32_t start[2]; /* of each run, in elements */
    bool turns;
} share;

typedef struct runs {
    krm_chunk run[2];
} runs;

typedef struct frequencies {
    krm_chunk bits[ROPE_WIDE / 4];
} frequencies;

typedef struct rotation {
    float cos[ROPE_WIDE], sin[ROPE_WIDE];
} rotation;

KRM_DEVICE share share_of(const decode_tokens *tokens, uint32_t width, uint32_t index)
{
    uint32_t pair = index * width;
    bool turns = pair < tokens->pairs, apart = turns && !tokens->interleaved;
    return (share){
        width, {apart ? pair : 2 * pair, apart ? pair + tokens->pairs : 2 * pair + width}, turns};
}

KRM_DEVICE frequencies load_frequencies(const decode_tokens *tokens, uint32_t width, uint32_t index)
{
    frequencies loaded = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < width; i += 4)
        loaded.bits[i / 4] = krm_load_words(tokens->frequencies, 4 * tokens->pairs,
                                            4 * (index * width + i), krm_min(width, 4));
    return loaded;
}

/* Far into a context, an fp32 angle is off by thousandths of a radian. So whole turns are taken out
 * of a product that is kept in two floats. The instructions for sine and cosine count in turns. */
KRM_DEVICE rotation rotation_at(const decode_tokens *tokens, uint32_t width, frequencies table,
                                int32_t position)
{
#pragma clang fp contract(off)
    double turns = position * 0x1.45f306dc9c883p-3;
    float high = (float)turns, low = (float)(turns - high);
    rotation by = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < width; i++) {
        uint32_t bits = table.bits[i / 4][i % 4];
        float frequency = KRM_BITS_AS(float, bits), rounded = frequency * high;
        float rest = __builtin_fmaf(frequency, low, __builtin_fmaf(frequency, high, -rounded));
        float angle = rounded - __builtin_rintf(rounded) + rest;
        by.cos[i] = tokens->rope_scale * __builtin_amdgcn_cosf(angle);
        by.sin[i] = tokens->rope_scale * __builtin_amdgcn_sinf(angle);
    }
    return by;
}

typedef krm_chunk unaligned_chunk __attribute__((aligned(1)));
typedef KRM_VECTOR(uint32_t, 2) unaligned_pair __attribute__((aligned(1)));
typedef uint32_t unaligned_word __attribute__((aligned(1)));
typedef uint16_t unaligned_half __attribute__((aligned(1)));

KRM_DEVICE runs load_runs(share mine, const KRM_GLOBAL char *head)
{
    runs loaded = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        if (mine.width == ROPE_WIDE)
            loaded.run[i] = *(const KRM_GLOBAL unaligned_chunk *)(head + 2 * mine.start[i]);
        else
            loaded.run[i].x = *(const KRM_GLOBAL unaligned_word *)(head + 2 * mine.start[i]);
    }
    return loaded;
}

KRM_DEVICE void store_runs(share mine, KRM_GLOBAL char *head, runs values)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        if (mine.width == ROPE_WIDE)
            *(KRM_GLOBAL unaligned_chunk *)(head + 2 * mine.start[i]) = values.run[i];
        else
            *(KRM_GLOBAL unaligned_word *)(head + 2 * mine.start[i]) = values.run[i].x;
    }
}

KRM_DEVICE two_floats widen_word(bool bf16, uint32_t word)
{
    if (bf16)
        return __builtin_convertvector(KRM_BITS_AS(krm_bf16x2, word), two_floats);
    return __builtin_convertvector(KRM_BITS_AS(krm_f16x2, word), two_floats);
}

KRM_DEVICE uint32_t narrow_word(bool bf16, two_floats values)
{
    if (bf16)
        return KRM_BITS_AS(uint32_t, __builtin_convertvector(values, krm_bf16x2));
    return KRM_BITS_AS(uint32_t, __builtin_convertvector(values, krm_f16x2));
}

KRM_DEVICE uint32_t low_halves(uint32_t first, uint32_t second)
{
    return __builtin_amdgcn_perm(second, first, 0x05040100);
}

KRM_DEVICE uint32_t high_halves(uint32_t first, uint32_t second)
{
    return __builtin_amdgcn_perm(second, first, 0x07060302);
}

KRM_DEVICE runs rotate(const decode_tokens *tokens, bool bf16, uint32_t width, const rotation *by,
                       runs in)
{
    const uint32_t words = width / 2;
    runs apart = in, out = in;
    KRM_UNROLL
    for (uint32_t i = 0; i < words; i++) {
        uint32_t pair = in.run[2 * i / words][2 * i % words];
        uint32_t next = in.run[(2 * i + 1) / words][(2 * i + 1) % words];
        two_floats x =
            widen_word(bf16, tokens->interleaved ? low_halves(pair, next) : in.run[0][i]);
        two_floats y =
            widen_word(bf16, tokens->interleaved ? high_halves(pair, next) : in.run[1][i]);
        two_floats cos = {by->cos[2 * i], by->cos[2 * i + 1]};
        two_floats sin = {by->sin[2 * i], by->sin[2 * i + 1]};
        uint32_t new_x = narrow_word(bf16, __builtin_elementwise_fma(x, cos, -(y * sin)));
        uint32_t new_y = narrow_word(bf16, __builtin_elementwise_fma(y, cos, x * sin));
        apart.run[0][i] = new_x;
        apart.run[1][i] = new_y;
        out.run[2 * i / words][2 * i % words] = low_halves(new_x, new_y);
        out.run[(2 * i + 1) / words][(2 * i + 1) % words] = high_halves(new_x, new_y);
    }
    return tokens->interleaved ? out : apart;
}

KRM_DEVICE void store_fp8(share mine, KRM_GLOBAL char *head, bool bf16, krm_fp8_format format,
                          float inverse_scale, runs values)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        unaligned_pair codes = {};
        KRM_UNROLL
        for (uint32_t e = 0; e < mine.width; e++) {
            float value = widen_word(bf16, values.run[i][e / 2])[e % 2] * inverse_scale;
            codes[e / 4] |= (uint32_t)krm_float_to_fp8(value, format) << e % 4 * 8;
        }
        if (mine.width == ROPE_WIDE)
            *(KRM_GLOBAL unaligned_pair *)(head + mine.start[i]) = codes;
        else
            *(KRM_GLOBAL unaligned_half *)(head + mine.start[i]) = (uint16_t)codes.x;
    }
}

KRM_DEVICE void store_in_cache(share mine, KRM_GLOBAL char *head, bool bf16, cache_type type,
                               float scale, runs values)
{
    if (cache_bytes(type) == 2)
        store_runs(mine, head, values);
    else if (format_of(type) == KRM_FP8_E4M3)
        store_fp8(mine, head, bf16, KRM_FP8_E4M3, 1 / scale, values);
    else
        store_fp8(mine, head, bf16, KRM_FP8_E4M3_FNUZ, 1 / scale, values);
}
