/* What the decoding kernels and the host code that launches them agree on. */
#pragma once

#include <stdint.h>

#include "kernels/attention/operands.h"

/* A wave takes the cache in tiles of 16 tokens, for 16 rows and up to 128 of their columns. A row
 * is one new token's query in one head. */
#define DECODE_TILE 16u
#define DECODE_COLUMNS 128u
#define DECODE_MAX_WAVES 8u

/* The bytes of a row in LDS or the workspace, for a kernel whose largest head size is `size`. */
#define DECODE_QUERY_BYTES(size) (2 * (size) + 16)
#define DECODE_PARTIAL_BYTES(size) (4 * (size) + 16)

#define ROPE_THREADS 256u
/* The pairs that a thread turns, where the sizes allow the first. */
#define ROPE_WIDE 8u
#define ROPE_NARROW 2u

/* For numbers under 2^31, n / value is n * multiplier >> (31 + shift). */
typedef struct divisor {
    uint32_t value, multiplier, shift;
} divisor;

/* Strides count bytes. In a cache, the batch is the pages. */
typedef struct decode_tensor {
    char *data;
    int64_t batch_stride, head_stride, token_stride;
} decode_tensor;

typedef enum cache_type { CACHE_F16, CACHE_BF16, CACHE_E4M3, CACHE_E4M3_FNUZ } cache_type;

typedef struct decode_scales {
    const float *data; /* NULL for 1 */
    uint32_t stride;
} decode_scales;

typedef struct decode_cache {
    const int32_t *lengths, *table;
    int64_t table_stride;
    uint32_t pages, capacity; /* the tokens that a sequence can have */
    divisor page_tokens;
    cache_type type;
    decode_tensor k, v;
    decode_scales k_scales, v_scales;
} decode_cache;

/* Each sequence's new tokens. */
typedef struct decode_tokens {
    uint32_t sequences, head_size;
    divisor count;
    uint32_t bf16;
    decode_tensor q, k, v;
    const float *frequencies;
    uint32_t pairs, interleaved;
    float rope_scale;
} decode_tokens;

typedef struct rope_arguments {
    decode_tokens tokens;
    decode_cache cache;
    uint32_t query_heads, key_heads;
    uint32_t heads_each; /* that a thread takes in turn, of Q's, then K's, then V's */
    uint32_t wide;
    divisor head_threads;
} rope_arguments;

/* How contexts are split into pieces, of which a block takes one. */
typedef struct decode_split {
    uint32_t target;       /* how many to make of one head's contexts, between them */
    uint32_t whole_tokens; /* a context of no more than this is not split */
    float most_per_token;
    divisor fan_in; /* how many pieces one block merges */
    uint32_t slots; /* of the workspace, for each head and block of rows */
    uint64_t *counters;
    char *partials;
} decode_split;

typedef struct decode_arguments {
    decode_split split;
    decode_tokens tokens;
    decode_cache cache;
    attention_rule rule;
    divisor page_tiles;
    uint32_t key_heads, group; /* the query heads for each */
    divisor block_rows; /* the most that a block takes */
    divisor sharers;     /* the waves that take the same tiles, for other rows or columns */
    uint32_t slices;     /* the sets of such waves, which take tiles in turn */
    uint32_t gatherers;  /* the sets of threads that read pieces in turn, to merge them */
    decode_tensor o, log_sum_exp;
} decode_arguments;
