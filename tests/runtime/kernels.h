/* Types that the test kernels share with the tests. */
#pragma once

#include <stdint.h>

typedef struct geometry {
    uint32_t thread[3], block[3], block_size[3], grid_size[3];
    uint32_t packet_threads[3]; /* from the dispatch packet */
} geometry;

typedef struct bundle {
    uint32_t words[25];
} bundle;

/* Laid out as the arguments of `echo` are. */
typedef struct echoed {
    void *out;
    uint8_t byte;
    uint16_t half;
    double real;
    struct bundle bundle;
    uint32_t last;
} echoed;

#define STATIC_SHARED_WORDS 100
