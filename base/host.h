/* The host's clock, and what differs between its processors. */
#pragma once

#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

#define KRM_MICROSECONDS(n) ((uint64_t)(n) * 1000)
#define KRM_MILLISECONDS(n) ((uint64_t)(n) * 1000000)

static inline uint64_t krm_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t krm_deadline(uint64_t timeout_ns)
{
    return timeout_ns >= INT64_MAX / 2 ? UINT64_MAX : krm_now_ns() + timeout_ns;
}

/* The pause between looks at something that cannot wake us: an eighth of the time waited so far,
 * within limits. That bounds both the lateness and the cost. */
static inline uint64_t krm_poll_interval_ns(uint64_t start_ns)
{
    uint64_t eighth = (krm_now_ns() - start_ns) / 8;
    return KRM_MIN(KRM_MAX(eighth, KRM_MICROSECONDS(20)), KRM_MILLISECONDS(5));
}

static inline struct timespec krm_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

static inline void krm_sleep_ns(uint64_t ns)
{
    struct timespec pause = krm_timespec(ns);
    nanosleep(&pause, NULL);
}

/* x86-64 keeps ordinary loads and stores in order. On AArch64 a device may lie outside the inner
 * shareable domain that C's atomics order, so these are Linux's dma_wmb and dma_rmb, which its
 * writel and readl use (arch/arm64/include/asm/io.h), as does rdma-core (util/udma_barrier.h). */
#if defined(__x86_64__)
#define KRM_STORE_FENCE "sfence"
#define KRM_ORDER_STORES ""
#define KRM_ORDER_LOADS ""
#define KRM_SPIN_HINT "pause"
#define KRM_HOST_PAGE_BYTES 4096L
#elif defined(__aarch64__)
#define KRM_STORE_FENCE "dmb oshst"
#define KRM_ORDER_STORES "dmb oshst"
#define KRM_ORDER_LOADS "dmb oshld"
#define KRM_SPIN_HINT "yield"
#define KRM_HOST_PAGE_BYTES sysconf(_SC_PAGESIZE)
#else
#error "Kermes knows the device fences of x86-64 and AArch64 only"
#endif

/* Makes earlier stores, write-combined ones too, reach a device before later ones. */
static inline void krm_store_fence(void)
{
    __asm__ volatile(KRM_STORE_FENCE ::: "memory");
}

/* The same for ordinary stores to cached memory: data, and then the flag that a device polls. */
static inline void krm_order_stores(void)
{
    __asm__ volatile(KRM_ORDER_STORES ::: "memory");
}

/* After reading a device's flag: later loads see what it wrote first, and later stores wait. */
static inline void krm_order_loads(void)
{
    __asm__ volatile(KRM_ORDER_LOADS ::: "memory");
}

static inline void krm_spin_hint(void)
{
    __asm__ volatile(KRM_SPIN_HINT);
}
