/* What the backward kernels and the host code that launches them agree on.
 *
 * Each 16-bit tensor's rows are contiguous, hold a multiple of eight elements, and are from that
 * many to KRM_MAX_TILE_STRIDE apart. */
#pragma once

#include "kernels/attention/operands.h"

/* The shape of the main kernel's block, by the chip's family and the compiled head size. */
enum { BACKWARD_RDNA2, BACKWARD_RDNA3, BACKWARD_RDNA4, BACKWARD_CDNA, BACKWARD_CDNA4 };

// clang-format off
#define BACKWARD_BY_SIZE(size, s32, s64, s96, s128, s256)                        \
    (((size) == 32) * (s32) + ((size) == 64) * (s64) + ((size) == 96) * (s96) +  \
     ((size) == 128) * (s128) + ((size) == 256) * (s256))

/* Its waves work in this many pairs, each of which holds this many slabs of 16 rows. */
#define BACKWARD_PAIRS 4
#define BACKWARD_SLABS(family, size) (                                     \
    (family) == BACKWARD_RDNA2 ? BACKWARD_BY_SIZE(size, 1, 1, 1, 1, 1) :   \
    (family) == BACKWARD_RDNA3 ? BACKWARD_BY_SIZE(size, 2, 2, 1, 1, 1) :   \
    (family) == BACKWARD_RDNA4 ? BACKWARD_BY_SIZE(size, 2, 2, 1, 2, 1) :   \
                                 BACKWARD_BY_SIZE(size, 4, 2, 3, 3, 2))
#define BACKWARD_BLOCK_ROWS(family, size) (16 * BACKWARD_PAIRS * BACKWARD_SLABS(family, size))

/* It walks over the other side's rows in tiles of this many. */
#define BACKWARD_TILE_ROWS(family, size) (                                      \
    (family) == BACKWARD_RDNA2 ? BACKWARD_BY_SIZE(size, 16, 16, 16, 16, 16) :   \
    (family) == BACKWARD_RDNA3 ? BACKWARD_BY_SIZE(size, 32, 16, 16, 16, 16) :   \
    (family) == BACKWARD_RDNA4 ? BACKWARD_BY_SIZE(size, 32, 32, 16, 16, 16) :   \
                                 BACKWARD_BY_SIZE(size, 32, 32, 32, 32, 32))
// clang-format on

/* It sums this many columns at most. A wider head takes two blocks. */
#define BACKWARD_MAX_COLUMNS 128

/* Numbers a launch's blocks. A unit is the query heads that one block walks over, and has `tiles`
 * blocks. `together` units start side by side, with their longest blocks first. */
typedef struct backward_order {
    uint32_t first_unit, units, together, tiles;
} backward_order;

/* The gradients of the scores, dS, as the pass by keys leaves them for dQ. Each block of keys has a
 * strip with just the tiles of queries that see it: for each eight queries, a chunk for each key.
 * A head's first and last strips share a shelf, as do the next two and so on, so that a causal
 * head takes half the room. */
typedef struct backward_shelves {
    void *data;          /* NULL if they are not kept */
    uint32_t strips;     /* of one head */
    uint32_t length;     /* of a shelf, in queries */
    uint32_t first_head; /* counted through the batch */
} backward_shelves;

/* What one wave of each pair works on. The first makes the weights, and the second dS. */
typedef struct backward_role {
    attention_tensor own, across; /* K and Q, or V and dO; swapped in the pass by queries */
    attention_tensor statistic;   /* fp32, for each query: see backward_delta_arguments */
    attention_tensor sums;        /* with a head for each unit */
    float factor;                 /* of the sums */
} backward_role;

/* The rule and the batch call the block's own rows queries, so the pass by keys has them
 * transposed. */
typedef struct backward_arguments {
    backward_role roles[2];
    attention_rule rule;
    attention_batch batch;
    backward_order order;
    backward_shelves shelves;
    float log2_scale; /* or 0, if the scores need more than scaling */
    uint32_t by_keys;
    uint32_t heads, heads_per_key_head, heads_per_unit, head_size;
    uint32_t wide_sums; /* they are parts in fp32 */
} backward_arguments;

/* dQ from the shelves. A unit is one head. */
#define BACKWARD_DQ_ROWS 128
#define BACKWARD_DQ_THREADS 256
typedef struct backward_dq_arguments {
    attention_tensor k, dq;
    attention_rule rule; /* transposed, as is the batch */
    attention_batch batch;
    backward_order order;
    backward_shelves shelves;
    uint32_t strip_keys, tile_rows;
    uint32_t heads, heads_per_key_head, head_size;
} backward_dq_arguments;

/* The small kernels give each row 1 << `lane_shift` lanes, and each of those eight elements. */
#define BACKWARD_ROW_THREADS 256
#define BACKWARD_ROWS_PER_LANE 4
typedef struct backward_rows {
    uint32_t heads, rows, head_size;
    uint32_t lane_shift, blocks_per_head;
    uint32_t is_bf16;
} backward_rows;

/* Writes minus the log-sum-exp times `factor`, and minus delta, which is dO . O. */
typedef struct backward_delta_arguments {
    backward_rows rows;
    attention_tensor o, d_o, log_sum_exp, statistics[2];
    float factor;
} backward_delta_arguments;

/* Adds each key head's parts of dV and of dK in order. The grid's second axis says which. */
typedef struct backward_sum_arguments {
    backward_rows rows;
    attention_tensor parts[2], sums[2];
    attention_batch batch;
    uint32_t count;
} backward_sum_arguments;
