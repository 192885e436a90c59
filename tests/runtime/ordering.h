/* Shared by the kernels that test ordering, and by their serial reference. */
#pragma once

#include <stdint.h>

#define MIX_THREADS 64

typedef struct mix_operands {
    uint32_t *out;
    const uint32_t *a, *b;
    uint32_t count, salt;
} mix_operands;

static inline uint32_t mixed(uint32_t a, uint32_t b, uint32_t salt)
{
    return (a ^ a >> 15) * 2654435761u + b * 40503u + salt;
}
