/* GGUF's quantised blocks, as they lie in the file. Every format is read in groups of 32 weights,
 * of which a lane takes the same few from each half. Source: the gguf package's quants.py.
 *
 *     Q4_0  32 weights   fp16 d; 16 bytes, whose low nibbles come first      d (q - 8)
 *     Q8_0  32 weights   fp16 d; 32 signed bytes                             d q
 *     Q4_K  256 weights  fp16 d, e; 6-bit s and m for each 32; 128 bytes     d s q - e m
 *     Q6_K  256 weights  128 + 64 bytes; a signed s for each 16; fp16 d      d s (q - 32) */
#pragma once

#include "kernels/skinny/block.h"

#define QUANTISED_GROUP 32
#ifndef FORMAT
#define FORMAT 0 /* the build sets it for quantised variants */
#endif

/* Up to 16 weights from each half, of which the unused words fold away. */
typedef struct packed_group {
    krm_chunk bytes[2], high_bits[2], header;
} packed_group;

/* A weight is scale[half] times its signed byte, less `minimum`. */
typedef struct decoded_group {
    krm_chunk bytes[2];
    float scale[2], minimum;
} decoded_group;

KRM_DEVICE bool has_minimum(krm_dtype type)
{
    return type == KRM_Q4_K;
}

KRM_DEVICE bool halves_share_scale(krm_dtype type)
{
    return type != KRM_Q6_K;
}

/* In the K formats two groups lie in the same bytes, so loading either loads both. */
KRM_DEVICE bool pairs_share_bytes(krm_dtype type)
{
    return type == KRM_Q4_K || type == KRM_Q6_K;
}

KRM_DEVICE uint32_t pair_distance(krm_dtype type)
{
    return type == KRM_Q6_K ? 2 : 1;
}

KRM_DEVICE uint32_t first_of_pair(krm_dtype type, uint32_t pair)
{
    return 2 * pair - pair % pair_distance(type);
}

/* Loads `count` weights from each half of a row's group, starting `first` into the half. */
KRM_DEVICE packed_group load_group(krm_dtype type, address row, uint32_t group, uint32_t first,
                                   uint32_t count)
{
    packed_group out = {};
    uint32_t part = group % 8, bytes_at, high_bits_at = 128 + part / 4 * 32 + first;
    address block;
    if (type == KRM_Q4_0 || type == KRM_Q8_0) {
        block = row + (uint64_t)group * (type == KRM_Q4_0 ? 18 : 34);
        bytes_at = 2 + first;
        out.header = load_bytes(block, 2);
    } else if (type == KRM_Q4_K) {
        block = row + (uint64_t)(group / 8) * 144;
        bytes_at = 16 + part / 2 * 32 + first;
        out.header = load_bytes(block, 16);
    } else {
        block = row + (uint64_t)(group / 8) * 210;
        bytes_at = part / 4 * 64 + part % 2 * 32 + first;
        krm_chunk scales = load_bytes(block + 192 + part / 4 * 8 + part % 2 * 2, 8);
        out.header = (krm_chunk){load_bytes(block + 208, 2).x, scales.x, scales.y, 0};
        out.high_bits[0] = load_bytes(block + high_bits_at, count);
        out.high_bits[1] = load_bytes(block + high_bits_at + 16, count);
    }
    out.bytes[0] = load_bytes(block + bytes_at, count);
    out.bytes[1] = type == KRM_Q4_0 ? out.bytes[0] : load_bytes(block + bytes_at + 16, count);
    return out;
}

KRM_DEVICE float half_in(uint32_t word, uint32_t which)
{
    return KRM_BITS_AS(krm_f16x2, word)[which];
}

KRM_DEVICE uint32_t six_bits(uint32_t low, uint32_t low_at, uint32_t high, uint32_t high_at)
{
    return __builtin_amdgcn_ubfe(high, high_at, 2) << 4 | __builtin_amdgcn_ubfe(low, low_at, 4);
}

/* A biased number goes to the top of its byte, where flipping one bit removes the bias. */
KRM_DEVICE decoded_group decode_group(krm_dtype type, packed_group in, uint32_t group)
{
    const uint32_t each_byte = 0x01010101, part = group % 8;
    float d = half_in(in.header.x, 0);
    decoded_group out = {{in.bytes[0], in.bytes[1]}, {d, d}, 0};
    KRM_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        krm_chunk bytes = in.bytes[half];
        if (type == KRM_Q4_0) {
            out.bytes[half] = ((half ? bytes : bytes << 4) & 0xF0 * each_byte) ^ 0x80 * each_byte;
            out.scale[half] = d / 16;
        } else if (type == KRM_Q4_K) {
            out.bytes[half] = bytes >> part % 2 * 4 & 0x0F * each_byte;
            /* The last four keep their low bits apart, and their top two above the first four's. */
            uint32_t at = part % 4 * 8, top = at + 4 + part / 4 * 2;
            uint32_t s = six_bits(part < 4 ? in.header.y : in.header.w, at, in.header.y, top);
            uint32_t m =
                six_bits(part < 4 ? in.header.z : in.header.w, at + part / 4 * 4, in.header.z, top);
            out.scale[half] = d * (float)s;
            out.minimum = half_in(in.header.x, 1) * (float)m;
        } else if (type == KRM_Q6_K) {
            krm_chunk low = bytes >> part % 4 / 2 * 4 << 2 & 0x3C * each_byte;
            krm_chunk high = in.high_bits[half] << (6 - part % 4 * 2) & 0xC0 * each_byte;
            out.bytes[half] = (low | high) ^ 0x80 * each_byte;
            uint32_t scales = part & 2 ? in.header.z : in.header.y;
            out.scale[half] = d / 4 * (float)(int8_t)(scales >> 8 * half);
        }
    }
    return out;
}

/* Hides how the bytes were made, or the compiler would make each again on its own. */
KRM_DEVICE void seal(krm_chunk *bytes, uint32_t count)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < count / 4; i++)
        __asm__("" : "+v"((*bytes)[i]));
}

KRM_DEVICE int32_t signed_byte(krm_chunk bytes, uint32_t index)
{
    return (int8_t)(bytes[index / 4] >> index % 4 * 8);
}
