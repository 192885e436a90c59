/* How a wave holds the operands and the result of one multiplication. An architecture's header
 * includes this after it has defined:
 *     KRM_WAVE        lanes in a wave
 *     KRM_LANE_DEPTH  how many elements of its row a lane holds
 *     KRM_RAW_BUFFER  the last word of a descriptor for a buffer of dwords with a bound in bytes
 * and, where they are true:
 *     KRM_BOUNDS_FIRST_BYTE   a dword that starts within a buffer's bound may be read whole
 *     KRM_FLUSHES_SUBNORMALS  a multiplication reads them as zero
 *
 * A fragment is 16 rows of 16-bit floats, 16 deep. In a product of `own` and `across` fragments, a
 * lane holds the results for its own row against KRM_SHARE consecutive rows of the other. */
#pragma once

#include <kermes/device.h>

#ifndef KRM_BOUNDS_FIRST_BYTE
#define KRM_BOUNDS_FIRST_BYTE false
#endif
#ifndef KRM_FLUSHES_SUBNORMALS
#define KRM_FLUSHES_SUBNORMALS false
#endif

#define KRM_UNROLL _Pragma("clang loop unroll(full)")
#define KRM_VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#define KRM_SHARE (16 * 16 / KRM_WAVE)

/* The fp8 types exist where KRM_NATIVE_E4M3 is defined, and are the formats that it names. */
typedef enum krm_element {
    KRM_ELEMENT_F16,
    KRM_ELEMENT_BF16,
    KRM_ELEMENT_F32,
    KRM_ELEMENT_I8,
    KRM_ELEMENT_E4M3,
    KRM_ELEMENT_E5M2,
} krm_element;

#define KRM_ELEMENT_BYTES(type) \
    ((type) < KRM_ELEMENT_F32 ? 2u : (type) == KRM_ELEMENT_F32 ? 4u : 1u)

/* What one 128-bit access moves. */
typedef KRM_VECTOR(uint32_t, 4) krm_chunk;
typedef KRM_VECTOR(uint32_t, 8) krm_chunk_pair;
typedef KRM_VECTOR(int, 2) krm_half_chunk;
#define KRM_CHUNK_ELEMENTS(type) (16 / KRM_ELEMENT_BYTES(type))

typedef struct krm_slab {
    krm_chunk parts[4];
} krm_slab;

typedef KRM_VECTOR(uint32_t, KRM_LANE_DEPTH / 2) krm_fragment;
typedef KRM_VECTOR(_Float16, KRM_LANE_DEPTH) krm_f16_fragment;
typedef KRM_VECTOR(short, KRM_LANE_DEPTH) krm_bf16_fragment;

/* A lane's share of a product, and the same in the operands' type. */
typedef KRM_VECTOR(float, KRM_SHARE) krm_product;
typedef KRM_VECTOR(int, KRM_SHARE) krm_integer_product;
typedef KRM_VECTOR(uint32_t, KRM_SHARE / 2) krm_narrowed;
typedef krm_narrowed krm_unaligned_narrowed __attribute__((aligned(2)));

KRM_DEVICE uint32_t krm_min(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

KRM_DEVICE uint32_t krm_wave_index(void)
{
    return (uint32_t)__builtin_amdgcn_readfirstlane((int)(krm_thread_index(0) / KRM_WAVE));
}

/* Hides a value from the compiler, which then keeps what follows from it where it is written. Left
 * alone it computes that before a loop, and holds it in registers throughout. */
KRM_DEVICE uint32_t krm_opaque(uint32_t value)
{
    __asm__ volatile("" : "+v"(value));
    return value;
}

KRM_DEVICE uint32_t krm_own_row(void)
{
    return krm_thread_index(0) % 16;
}

/* The first row of `across` that this lane has a result for. */
KRM_DEVICE uint32_t krm_product_start(void)
{
    return krm_thread_index(0) / 16 % (KRM_WAVE / 16) * KRM_SHARE;
}

/* The first element of its row that this lane holds. */
KRM_DEVICE uint32_t krm_fragment_start(void)
{
    return KRM_LANE_DEPTH == 16 ? 0 : krm_product_start();
}

/* Rounds to nearest even. */
KRM_DEVICE krm_narrowed krm_narrow(krm_element type, krm_product values)
{
    if (type == KRM_ELEMENT_BF16)
        return (krm_narrowed) __builtin_convertvector(values, KRM_VECTOR(__bf16, KRM_SHARE));
    return (krm_narrowed) __builtin_convertvector(values, KRM_VECTOR(_Float16, KRM_SHARE));
}

/* The value in lane ^ `distance`, a multiple of 16: another lane that has this one's own row. */
KRM_DEVICE uint32_t krm_from_partner(uint32_t value, [[maybe_unused]] uint32_t distance)
{
#if KRM_WAVE == 32
    return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xFEDCBA98, true, false);
#else
    return (uint32_t)__builtin_amdgcn_ds_bpermute((int)(4 * (krm_lane_index() ^ distance)),
                                                  (int)value);
#endif
}

KRM_DEVICE float krm_partner_float(float value, uint32_t distance)
{
    return __builtin_bit_cast(float,
                              krm_from_partner(__builtin_bit_cast(uint32_t, value), distance));
}

/* Combine one value from each lane that holds part of a product's row. */
KRM_DEVICE float krm_row_max(float value)
{
    for (uint32_t distance = 16; distance < KRM_WAVE; distance *= 2)
        value = __builtin_fmaxf(value, krm_partner_float(value, distance));
    return value;
}

KRM_DEVICE float krm_row_sum(float value)
{
    for (uint32_t distance = 16; distance < KRM_WAVE; distance *= 2)
        value += krm_partner_float(value, distance);
    return value;
}

KRM_DEVICE krm_chunk_pair krm_join(krm_chunk low, krm_chunk high)
{
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

/* Turns a narrowed product into the `own` fragment of the next one, without LDS. */
KRM_DEVICE krm_fragment krm_product_as_fragment(krm_narrowed mine)
{
#if KRM_LANE_DEPTH == 16
    krm_chunk other = {krm_from_partner(mine.x, 16), krm_from_partner(mine.y, 16),
                       krm_from_partner(mine.z, 16), krm_from_partner(mine.w, 16)};
    bool first = krm_product_start() == 0;
    return krm_join(first ? mine : other, first ? other : mine);
#else
    return mine;
#endif
}

/* Dwords that start past `bytes` read as zero, and touch no memory. */
KRM_DEVICE krm_chunk krm_load_bounded(const void *base, uint32_t bytes, uint32_t offset)
{
    return __builtin_amdgcn_raw_buffer_load_b128(
        __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, bytes, KRM_RAW_BUFFER), (int)offset, 0,
        0);
}

/* Dwords that start past `bytes` are dropped. */
KRM_DEVICE void krm_store_bounded(void *base, uint32_t bytes, uint32_t offset, krm_chunk chunk)
{
    __builtin_amdgcn_raw_buffer_store_b128(
        chunk, __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, KRM_RAW_BUFFER), (int)offset, 0,
        0);
}
