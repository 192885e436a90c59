/* Writes PM4 packets. Each function takes a cursor and returns the next one.
 * Source: Linux nvd.h, and Mesa's cp_pm4_table_data_gfx11.json for compute queues. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/chips.h"
#include "base/pm4.h"

#define KRM_PM4_RELEASE_DWORDS 8

static inline uint32_t *krm_pm4_u64(uint32_t *p, uint64_t value)
{
    memcpy(p, &value, sizeof value);
    return p + 2;
}

/* The caller writes the `count` values. */
static inline uint32_t *krm_pm4_set_registers(uint32_t *p, uint32_t first, uint32_t count)
{
    *p++ = PM4_HEADER(PM4_SET_SH_REG, 1 + count);
    *p++ = first;
    return p;
}

static inline uint32_t *krm_pm4_fill_registers(uint32_t *p, uint32_t first, uint32_t count,
                                               uint32_t value)
{
    p = krm_pm4_set_registers(p, first, count);
    for (uint32_t i = 0; i < count; i++)
        *p++ = value;
    return p;
}

/* Holds later packets until earlier dispatches have finished. */
static inline uint32_t *krm_pm4_wait_for_dispatches(uint32_t *p)
{
    *p++ = PM4_HEADER(PM4_EVENT_WRITE, 1);
    *p++ = PM4_EVENT(PM4_EVENT_CS_PARTIAL_FLUSH, PM4_EVENT_INDEX_PARTIAL_FLUSH);
    return p;
}

/* Acts on caches over all addresses. It waits for no dispatch (Mesa ac_emit_cp_acquire_mem). */
static inline uint32_t *krm_pm4_acquire(uint32_t *p, const krm_chip *chip, uint32_t cache_actions)
{
    bool gcr = chip->has_gcr;
    *p++ = PM4_HEADER(PM4_ACQUIRE_MEM, 6 + gcr);
    *p++ = gcr ? 0 : cache_actions;
    p = krm_pm4_u64(p, 0xFFFFFFFFFF); /* size */
    p = krm_pm4_u64(p, 0);            /* base */
    *p++ = 10;                        /* poll interval */
    *p = cache_actions;
    return p + gcr;
}

/* Writes `value` once all earlier work has finished. Later packets do not wait for it. */
static inline uint32_t *krm_pm4_release(uint32_t *p, uint32_t event, uint32_t selects,
                                        uint64_t address, uint64_t value, uint32_t interrupt_id)
{
    *p++ = PM4_HEADER(PM4_RELEASE_MEM, KRM_PM4_RELEASE_DWORDS - 1);
    *p++ = event;
    *p++ = selects;
    p = krm_pm4_u64(p, address);
    p = krm_pm4_u64(p, value);
    *p++ = interrupt_id;
    return p;
}

/* Writes the GPU's clock then. */
static inline uint32_t *krm_pm4_timestamp(uint32_t *p, uint64_t address)
{
    return krm_pm4_release(p, PM4_EVENT(PM4_EVENT_BOTTOM_OF_PIPE_TS, PM4_EVENT_INDEX_END_OF_PIPE),
                           PM4_RELEASE_DATA_CLOCK | PM4_RELEASE_CONFIRM_WRITE, address, 0, 0);
}

/* The same for the kernel's own fence of a DRM user queue (Mesa amdgpu_cs_add_userq_packets). */
static inline uint32_t *krm_pm4_protected_fence(uint32_t *p)
{
    *p++ = PM4_HEADER(PM4_PROTECTED_FENCE_SIGNAL, 1);
    *p++ = 0;
    return p;
}

static inline uint32_t *krm_pm4_dispatch(uint32_t *p, uint32_t x, uint32_t y, uint32_t z,
                                         uint32_t initiator)
{
    *p++ = PM4_HEADER(PM4_DISPATCH_DIRECT, 4) | PM4_HEADER_COMPUTE;
    *p++ = x;
    *p++ = y;
    *p++ = z;
    *p++ = initiator;
    return p;
}

/* The form for compute queues (Mesa radv_emit_dispatch_packets). */
static inline uint32_t *krm_pm4_dispatch_indirect(uint32_t *p, uint64_t grid, uint32_t initiator)
{
    *p++ = PM4_HEADER(PM4_DISPATCH_INDIRECT, 3) | PM4_HEADER_COMPUTE;
    p = krm_pm4_u64(p, grid);
    *p++ = initiator;
    return p;
}

/* The next three hold later packets until they have written. */
static inline uint32_t *krm_pm4_write(uint32_t *p, uint64_t to, uint32_t value)
{
    *p++ = PM4_HEADER(PM4_WRITE_DATA, 4);
    *p++ = PM4_DATA_TO_MEMORY | PM4_DATA_CONFIRM;
    p = krm_pm4_u64(p, to);
    *p++ = value;
    return p;
}

/* One dword, or two if `source` has PM4_DATA_WIDE. */
static inline uint32_t *krm_pm4_copy(uint32_t *p, uint64_t to, uint64_t from, uint32_t source)
{
    *p++ = PM4_HEADER(PM4_COPY_DATA, 5);
    *p++ = source | PM4_DATA_TO_MEMORY | PM4_DATA_CONFIRM;
    return krm_pm4_u64(krm_pm4_u64(p, from), to);
}

/* In one pass, with an operation that returns, as PAL's BuildAtomicMem has it. */
static inline uint32_t *krm_pm4_decrement(uint32_t *p, uint64_t address)
{
    const uint32_t add_32_and_return = 0x0F;
    *p++ = PM4_HEADER(PM4_ATOMIC_MEM, 8);
    *p++ = add_32_and_return;
    p = krm_pm4_u64(krm_pm4_u64(krm_pm4_u64(p, address), UINT32_MAX), 0);
    *p++ = 10; /* poll interval */
    return p;
}

/* Skips the packets up to krm_pm4_end_test if the dword at `address` is zero. */
static inline uint32_t *krm_pm4_test(uint32_t *p, uint64_t address)
{
    *p++ = PM4_HEADER(PM4_COND_EXEC, 4);
    return krm_pm4_u64(krm_pm4_u64(p, address), 0);
}

static inline void krm_pm4_end_test(uint32_t *tested, const uint32_t *end)
{
    tested[-1] = (uint32_t)(end - tested);
}

#define KRM_PM4_JUMP_DWORDS 4
#define KRM_PM4_BRANCH_DWORDS 14
#define KRM_PM4_TARGET_DWORDS 3 /* an address and a length, with which both end */

static inline uint32_t *krm_pm4_jump(uint32_t *p, uint64_t address, uint32_t dwords, uint32_t flags)
{
    *p++ = PM4_HEADER(PM4_INDIRECT_BUFFER, 3);
    p = krm_pm4_u64(p, address);
    *p++ = dwords | PM4_IB_VALID | flags;
    return p;
}

/* Ends a buffer, and chains to one of two by a dword that is aligned to 8 bytes. The caller fills
 * in the target for other than zero, and then that for zero (PAL BuildCondIndirectBuffer). */
static inline uint32_t *krm_pm4_branch(uint32_t *p, uint64_t address)
{
    const uint32_t if_then_else = 2;
    *p++ = PM4_HEADER(PM4_INDIRECT_BUFFER, KRM_PM4_BRANCH_DWORDS - 1);
    *p++ = if_then_else | PM4_WAIT_NOT_EQUAL << 8;
    p = krm_pm4_u64(krm_pm4_u64(krm_pm4_u64(p, address), UINT32_MAX), 0);
    return krm_pm4_u64(krm_pm4_u64(krm_pm4_u64(p, 0), 0), 0);
}

/* Holds later packets until 64 bits of memory reach `value`. AMD's drivers use the 64-bit packet on
 * RDNA alone, so CDNA gets it only once the low half could wrap before the wait runs. */
static inline uint32_t *krm_pm4_wait(uint32_t *p, const krm_chip *chip, uint64_t address,
                                     uint64_t value)
{
    const uint32_t poll_interval = 10, let_other_queues_run = 1u << 31; /* PAL BuildWaitRegMem */
    bool wide = chip->wide_waits || value >> 31;
    *p++ = wide ? PM4_HEADER(PM4_WAIT_REG_MEM64, 8) : PM4_HEADER(PM4_WAIT_REG_MEM, 6);
    *p++ = PM4_WAIT_AT_LEAST | PM4_WAIT_ON_MEMORY;
    p = krm_pm4_u64(p, address);
    p = wide ? krm_pm4_u64(krm_pm4_u64(p, value), UINT64_MAX)
             : krm_pm4_u64(p, (uint64_t)UINT32_MAX << 32 | value);
    *p++ = poll_interval | (chip->has_gcr && chip->wide_waits ? let_other_queues_run : 0);
    return p;
}

/* Copies from an address, or with `fill` repeats the dword `from`. With `last`, later packets wait
 * for this one and all before it. Mesa says that compute queues always wait; PAL
 * (gfx9ComputeCmdBuffer.cpp) says not, and sets the bit. */
static inline uint32_t *krm_pm4_dma(uint32_t *p, uint64_t to, uint64_t from, uint32_t bytes,
                                    bool fill, bool last)
{
    *p++ = PM4_HEADER(PM4_DMA_DATA, 6);
    *p++ = (fill ? PM4_DMA_FROM_DATA : PM4_DMA_FROM_L2) | PM4_DMA_TO_L2 | (last ? PM4_DMA_SYNC : 0);
    p = krm_pm4_u64(p, from);
    p = krm_pm4_u64(p, to);
    *p++ = bytes;
    return p;
}
