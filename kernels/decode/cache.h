/* For kernels: finding tokens in a cache, whatever its page table holds, and writing them. */
#pragma once

#include <kermes/tile/direct.h>

#include "kernels/arguments.h"
#include "kernels/decode/arguments.h"

/* Nothing writes lengths and scales while a kernel runs, so they may take the scalar cache. */
#define UNCHANGING __attribute__((address_space(4)))

/* The kernel's one argument. The compiler cannot tell that each call gives the same, and so loads
 * fields again where it would otherwise hold more of them than there are scalar registers. */
KRM_DEVICE const void *fresh_arguments(void)
{
    uint32_t zero = 0;
    __asm__ volatile("" : "+s"(zero));
    return (const void *)((const UNCHANGING uint32_t *)__builtin_amdgcn_kernarg_segment_ptr() +
                          zero);
}

KRM_DEVICE uint32_t krm_max(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

KRM_DEVICE KRM_GLOBAL char *address_in(decode_tensor tensor, uint32_t batch, uint32_t head,
                                       uint32_t token)
{
    return (KRM_GLOBAL char *)tensor.data + batch * tensor.batch_stride +
           head * tensor.head_stride + token * tensor.token_stride;
}

/* It may be more than the capacity. */
KRM_DEVICE uint32_t length_of(const decode_cache *cache, uint32_t sequence)
{
    return (uint32_t)__builtin_elementwise_max(
        ((const UNCHANGING int32_t *)cache->lengths)[sequence], 0);
}

/* The table must have this entry. The result names a page only if it is less than cache->pages. */
KRM_DEVICE uint32_t look_up_page(const decode_cache *cache, uint32_t sequence, uint32_t index)
{
    if (!cache->table)
        return sequence;
    return ((const KRM_GLOBAL uint32_t *)cache->table)[sequence * cache->table_stride + index];
}

KRM_DEVICE float scale_of(decode_scales scales, uint32_t head)
{
    return scales.data ? ((const UNCHANGING float *)scales.data)[head * scales.stride] : 1;
}

KRM_DEVICE uint32_t cache_bytes(cache_type type)
{
    return type < CACHE_E4M3 ? 2 : 1;
}

KRM_DEVICE krm_fp8_format format_of([[maybe_unused]] cache_type type)
{
#ifdef __gfx942__
    if (type == CACHE_E4M3_FNUZ)
        return KRM_FP8_E4M3_FNUZ;
#endif
    return KRM_FP8_E4M3;
}

typedef struct cache_place {
    uint32_t page, token;
    bool fits;
} cache_place;

/* Only starts the load from the page table. A negative position is past the capacity here. */
KRM_DEVICE cache_place place_of(const decode_cache *cache, uint32_t sequence, uint32_t position)
{
    bool fits = position < cache->capacity;
    uint32_t index = fits ? quotient(position, cache->page_tokens) : 0;
    return (cache_place){look_up_page(cache, sequence, index),
                         position - index * cache->page_tokens.value, fits};
}

KRM_DEVICE bool is_in_cache(const decode_cache *cache, cache_place at)
{
    return at.fits && at.page < cache->pages;
}
