/* What the attention kernel and the host code that launches it agree on. */
#pragma once

#include "kernels/attention/operands.h"
#include "kernels/divisor.h"

/* A wave has a row for every two lanes. A row is one query of one head. */
#define ATTENTION_ROWS(threads) ((threads) / 2)

/* Registers hold the outputs of heads up to 128 wide. A wider one takes two blocks. */
#define ATTENTION_PARTS(head_size) ((head_size) > 128 ? 2 : 1)

/* What a block of a split leaves in the workspace: from each thread, a chunk with its origin and
 * sum and then its outputs. A counter's line follows it. */
#define ATTENTION_RESULT_BYTES(threads, head_size) \
    ((threads) * (16 + 2 * (head_size) / ATTENTION_PARTS(head_size)))
#define ATTENTION_SLOT_BYTES(threads, head_size) (ATTENTION_RESULT_BYTES(threads, head_size) + 128)

/* The grid's x and z number the pairs of a batch entry and a key head, x the faster. Its y numbers
 * the tiles of queries from the last, and within each the blocks that share its keys. If keys are
 * split, x has every pair, and z numbers the splits.
 *
 * The last axis of Q, K, V and O is contiguous, and a multiple of 8 long. The rows of K and V do
 * not overlap, and are at most KRM_MAX_TILE_STRIDE apart. */
typedef struct attention_arguments {
    attention_tensor q, k, v, o, log_sum_exp;
    attention_batch batch;
    attention_rule rule;
    uint32_t head_size, entries;
    divisor key_heads;
    uint32_t pairs_together; /* the grid's x */
    uint32_t first_y;        /* of this launch, where y is too long for one */
    uint32_t tiles, tile_queries;
    divisor block_heads;   /* a block takes a tile of queries of this many heads */
    divisor blocks_across; /* and this many such share a key head */
    uint32_t splits;       /* 1, or how many blocks may share the keys */
    divisor split_keys;    /* each but the last of which takes this many */
    char *workspace;
} attention_arguments;
