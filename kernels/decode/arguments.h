/* What the decoding kernels and the host code that launches them agree on. */
#pragma once

#include <stdint.h>

#include "kernels/divisor.h"

/* Here `size` is the largest head size that a kernel takes.
 *
 * A block takes up to 16 rows, and up to 128 of their columns. A row is one new token's query in
 * one head. The block's first threads are helpers, which prepare the rows and merge the results.
 * Then come the walkers: waves that take the cache in tiles of 16 tokens. */
#define DECODE_ROWS 16u
#define DECODE_COLUMNS(size) ((size) < 128 ? (size) : 128u)
#define DECODE_MAX_HELPERS 256u
#define DECODE_WALKERS 4u
#define DECODE_TILE 16u

/* Splitting a context costs about as much as a block's reading this many tokens. */
#define DECODE_WHOLE_TOKENS 192u
/* A piece has a tile for each walker, and if there are too many to merge quickly, several. */
#define DECODE_LEAST_TOKENS (DECODE_WALKERS * DECODE_TILE)
#define DECODE_LONG_TOKENS 256u

/* The pieces that a helper loads at once, to merge them. */
#define DECODE_GATHERED 10u

/* Past this many, finding its sequence would cost each block too much. */
#define DECODE_MOST_SPLIT_SEQUENCES 1024u

/* The helpers that prepare a row. */
#define DECODE_ROW_THREADS(size) ((size) > 64 ? 32u : 16u)

/* The bytes of a row in LDS or the workspace. */
#define DECODE_QUERY_BYTES(size) (2 * (size) + 16)
#define DECODE_PARTIAL_BYTES(size) (4 * DECODE_COLUMNS(size) + 16)

#define ROPE_THREADS 256u
/* The pairs that a thread turns, where the sizes allow the first. */
#define ROPE_WIDE 8u
#define ROPE_NARROW 2u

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
    uint32_t wide, in_place;
    divisor head_threads;
} rope_arguments;

/* How contexts are split into pieces, of which a block takes one. */
typedef struct decode_split {
    uint32_t target;       /* how many to make of one head's contexts, between them */
    uint32_t quick_pieces; /* as many as merge in one trip to memory */
    divisor fan_in;        /* how many pieces one block merges */
    uint32_t lanes_log2;   /* the lanes that take those in turn: 1, 2 or 4 */
    uint32_t slots;        /* of the workspace, for each head and row of the grid */
    uint64_t *counters;
    char *partials;
} decode_split;

typedef struct decode_arguments {
    decode_split split;
    uint32_t window; /* INT32_MAX for none */
    uint32_t helpers;
    /* A multiple of the dies. Blocks go to those in turn, so the ones in a column share an L2. They
     * take the same tiles, for other rows or columns of the result. */
    uint32_t grid_width;
    divisor key_heads, page_tiles;
    uint32_t group;        /* the query heads for each of the cache's */
    uint32_t block_rows;   /* the most that a block takes */
    float scale, soft_cap; /* with a cap, the scale is divided by it */
    decode_cache cache;
    decode_tokens tokens;
    decode_tensor o, log_sum_exp;
} decode_arguments;
