/* What the selftest's kernels compute, which the host computes too. */
#pragma once

#include <stdint.h>

enum {
    STIR_THREADS = 256,
    LDS_STATIC_WORDS = 1024,
    SCRATCH_WORDS = 67,
    LINE_BYTES = 128,
    CHAIN_LINKS = 16,    /* in each pass of a loop that is timed for its latency */
    VECTOR_BURST = 1024, /* instructions in each pass of vector_load */
    MATRIX_BURST = 32,
};

/* Half of the shortest job timeout, so that a rung which stops early leaves no hang behind. */
#define GATE_TICKS UINT64_C(100000000)

/* Reads words that other blocks wrote: one for each thread, and one that a scalar load fetches. */
static inline uint32_t stirred(const uint32_t *from, uint32_t blocks, uint32_t block,
                               uint32_t thread, uint32_t step)
{
    uint32_t other = (block + step) % blocks, third = (3 * block + 1) % blocks;
    return from[other * STIR_THREADS + thread] * 0x9E3779B1u + from[third * STIR_THREADS] + step;
}

/* Its indices depend on the data, so the array cannot be kept in registers. */
static inline uint32_t shuffled(uint32_t seed)
{
    uint32_t words[SCRATCH_WORDS], sum = 0;
    for (uint32_t i = 0; i < SCRATCH_WORDS; i++)
        words[i] = seed * (2 * i + 1);
    for (uint32_t i = 0; i < 8; i++)
        sum = words[(sum + seed) % SCRATCH_WORDS] += sum + i;
    return sum;
}

typedef struct mixed_arguments {
    uint16_t small;
    uint64_t large;
    float real;
} mixed_arguments;

/* A walk over a buffer whose size is a power of two. It adds what it loads, masked by `zero`, so
 * that each load waits for the last whatever the buffer holds. */
typedef struct walk {
    uint32_t start, stride, mask, zero;
} walk;
