/* The host's clock, and what differs between its processors. */
#pragma once

#include <stdint.h>
#include <time.h>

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

#if defined(__x86_64__)
#define KRM_STORE_FENCE "sfence"
#define KRM_SPIN_HINT "pause"
#elif defined(__aarch64__)
#define KRM_STORE_FENCE "dmb oshst"
#define KRM_SPIN_HINT "yield"
#else
#error "Kermes knows the device fences of x86-64 and AArch64 only"
#endif

/* Makes earlier stores, write-combined ones too, reach a device before later ones. */
static inline void krm_store_fence(void)
{
    __asm__ volatile(KRM_STORE_FENCE ::: "memory");
}

static inline void krm_spin_hint(void)
{
    __asm__ volatile(KRM_SPIN_HINT);
}
