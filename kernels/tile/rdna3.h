/* The tile layer's primitives on RDNA3, in wave32. Source: the RDNA3 ISA manual, "Wave Matrix
 * Multiply Accumulate" and "Buffer Resource".
 *
 * A fragment is 16 rows by 16 deep. Lane l holds row l % 16, so both half-waves hold it all.
 * In a product of `own` and `across` fragments, lane l holds the results for its own row l % 16
 * against 8 consecutive rows of the other, from krm_product_start(). */
#pragma once

#define KRM_WAVE 32

typedef uint32_t krm_fragment __attribute__((ext_vector_type(8)));

KRM_DEVICE uint32_t krm_own_row(void)
{
    return krm_thread_index(0) % 16;
}

/* WMMA deals result rows to the half-waves alternately. Loading the `across` fragment's rows in
 * this order undoes that. */
KRM_DEVICE uint32_t krm_across_row(void)
{
    return krm_own_row() / 2 + krm_own_row() % 2 * 8;
}

KRM_DEVICE uint32_t krm_product_start(void)
{
    return krm_thread_index(0) / 16 % 2 * 8;
}

KRM_DEVICE krm_fragment krm_join(krm_chunk low, krm_chunk high)
{
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

KRM_DEVICE krm_product krm_multiply(krm_element type, krm_fragment own, krm_fragment across,
                                    krm_product sum)
{
    typedef _Float16 halves __attribute__((ext_vector_type(16)));
    typedef short bfloats __attribute__((ext_vector_type(16)));
    if (type == KRM_ELEMENT_BF16)
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32((bfloats)across, (bfloats)own, sum);
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32((halves)across, (halves)own, sum);
}

/* The value in the other lane that has this lane's own row. */
KRM_DEVICE uint32_t krm_from_partner(uint32_t value)
{
    return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xFEDCBA98, true, false);
}

KRM_DEVICE float krm_partner_float(float value)
{
    return __builtin_bit_cast(float, krm_from_partner(__builtin_bit_cast(uint32_t, value)));
}

/* Combine one value from each lane that holds part of a product's row. */
KRM_DEVICE float krm_row_max(float value)
{
    return __builtin_fmaxf(value, krm_partner_float(value));
}

KRM_DEVICE float krm_row_sum(float value)
{
    return value + krm_partner_float(value);
}

/* Turns a narrowed product into the `own` fragment of the next one, without LDS. */
KRM_DEVICE krm_fragment krm_product_as_fragment(krm_chunk mine)
{
    krm_chunk other = {krm_from_partner(mine.x), krm_from_partner(mine.y), krm_from_partner(mine.z),
                       krm_from_partner(mine.w)};
    bool first = krm_product_start() == 0;
    return krm_join(first ? mine : other, first ? other : mine);
}

/* Dwords that lie past `bytes` read as zero, and touch no memory. */
KRM_DEVICE krm_chunk krm_load_bounded(const void *base, uint32_t bytes, uint32_t offset)
{
    const int raw_dwords = 0x31004000; /* OOB_SELECT 3, and a format that is not invalid */
    return __builtin_amdgcn_raw_buffer_load_b128(
        __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, bytes, raw_dwords), (int)offset, 0, 0);
}
