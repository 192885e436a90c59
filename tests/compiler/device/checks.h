/* For kernels that compare the library with known answers and plain loops. Each runs as BLOCKS
 * blocks of THREADS threads. */
#pragma once

#define BLOCKS 2
#define THREADS 128

typedef struct check_results {
    unsigned failed_line, finished;
    unsigned long long memory[64]; /* starts as zeros */
} check_results;

#ifdef __AMDGCN__
#include <kermes/device.h>

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : (void)(results->failed_line = __LINE__))

#define CHECKS(name)                                                  \
    KRM_DEVICE void check_##name(check_results *results, unsigned t); \
    KRM_KERNEL(THREADS) name(check_results *results)                  \
    {                                                                 \
        check_##name(results, krm_thread_index(0));                   \
        krm_atomic_add(&results->finished, 1);                        \
    }                                                                 \
    KRM_DEVICE void check_##name(check_results *results, [[maybe_unused]] unsigned t)

/* Hides a constant from the optimiser, so that the chip computes the result. */
KRM_DEVICE unsigned opaque_bits(unsigned bits)
{
    __asm__("" : "+v"(bits));
    return bits;
}
#define opaque(value) KRM_BITS_AS(__typeof__(value), opaque_bits(KRM_BITS_AS(unsigned, value)))

/* Different in each thread, and in no order. */
KRM_DEVICE int input(unsigned thread)
{
    return (int)(thread * 7919 % 1009) - 500;
}
#endif
