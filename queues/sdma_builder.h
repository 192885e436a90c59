/* Writes SDMA packets. Source: Linux sdma_v6_0_0_pkt_open.h; ROCr amd_blit_sdma.cpp. */
#pragma once

#include "base/sdma.h"
#include "queues/pm4_builder.h"

#define KRM_SDMA_MAX_PACKET_BYTES 28

/* Copies from an address, or with `fill` repeats the dword `from`. */
static inline uint32_t *krm_sdma_transfer(uint32_t *p, uint64_t to, uint64_t from, uint32_t bytes,
                                          bool fill)
{
    if (fill) {
        *p++ = SDMA_HEADER(SDMA_FILL, 0) | SDMA_FILL_DWORDS;
        p = krm_pm4_u64(p, to);
        *p++ = (uint32_t)from;
        *p++ = bytes - 4; /* the offset of the last dword */
        return p;
    }
    *p++ = SDMA_HEADER(SDMA_COPY, SDMA_COPY_LINEAR);
    *p++ = bytes - 1;
    *p++ = 0;
    return krm_pm4_u64(krm_pm4_u64(p, from), to);
}

/* Holds later packets until the dword at `address` is 1. */
static inline uint32_t *krm_sdma_await_flag(uint32_t *p, uint64_t address)
{
    const uint32_t poll_interval = 4;
    *p++ = SDMA_HEADER(SDMA_POLL, 0) | SDMA_POLL_MEMORY | SDMA_POLL_FUNCTION(PM4_WAIT_EQUAL);
    p = krm_pm4_u64(p, address);
    *p++ = 1;
    *p++ = UINT32_MAX;
    *p++ = SDMA_POLL_FOREVER | poll_interval;
    return p;
}

/* Writes back and invalidates the caches, if the chip needs that (ROCr BuildGCRCommand). */
static inline uint32_t *krm_sdma_flush(uint32_t *p, const krm_chip *chip)
{
    const uint64_t actions = PM4_GCR_GL2_WB | PM4_GCR_GLK_WB | PM4_GCR_GL2_INV | PM4_GCR_GL1_INV |
                             PM4_GCR_GLV_INV | PM4_GCR_GLK_INV;
    if (!chip->sdma_needs_flush || !chip->has_gcr)
        return p;
    *p++ = SDMA_HEADER(SDMA_GCR, SDMA_GCR_USER);
    return krm_pm4_u64(krm_pm4_u64(p, actions << 48), 0);
}

/* Writes the GPU's clock, to an address that is aligned to 32 bytes. */
static inline uint32_t *krm_sdma_timestamp(uint32_t *p, uint64_t address)
{
    *p++ = SDMA_HEADER(SDMA_TIMESTAMP, SDMA_TIMESTAMP_GLOBAL);
    return krm_pm4_u64(p, address);
}

/* Sets the flag to 1 once earlier packets have finished. */
static inline uint32_t *krm_sdma_raise_flag(uint32_t *p, const krm_chip *chip, uint64_t address)
{
    *p++ = SDMA_HEADER(SDMA_FENCE, 0) | chip->sdma_fence_bits;
    p = krm_pm4_u64(p, address);
    *p++ = 1;
    return p;
}
