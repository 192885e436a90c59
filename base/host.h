/* The host's clock, and what differs between its processors. */
#pragma once

#include <stdint.h>
#include <time.h>

#define KRM_MICROSECONDS(n) ((uint64_t)(n) * 1000)
#define KRM_MILLISECONDS(n) ((uint64_t)(n) * 1000000)

static inline uint64_t krm_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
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
