/* Random numbers that repeat from run to run. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

static inline uint32_t random_below(uint32_t limit)
{
    return (uint32_t)(drand48() * limit);
}

static inline void random_bytes(void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = (uint8_t)(lrand48() >> 8);
}
