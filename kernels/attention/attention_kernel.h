/* What the attention kernel and the host code that launches it agree on. */
#pragma once

#include "kernels/attention/operands.h"

/* A block takes this many queries of one head, 16 to a wave, and walks over the keys in tiles. */
#define ATTENTION_QUERIES(wave_size) (16 * ATTENTION_THREADS / (wave_size))
#define ATTENTION_THREADS 256
#define ATTENTION_TILE_ELEMENTS 8192

typedef struct attention_arguments {
    attention_tensor q, k, v, o;
    uint32_t queries, keys;
    uint32_t heads_per_key_head;
    int32_t reach;    /* query i sees keys 0 to i + reach */
    float log2_scale; /* the scale, for a softmax in base 2 */
} attention_arguments;
