/* What the attention kernel and the host code that launches it agree on. */
#pragma once

#include "kernels/attention/operands.h"

/* A block has eight waves, and a wave has a row for every two lanes. A row is one query of one
 * head. */
#define ATTENTION_THREADS(wave_size) (8 * (wave_size))
#define ATTENTION_ROWS(wave_size) (4 * (wave_size))

/* Registers hold the outputs of heads up to 128 wide. A wider one takes two blocks. */
#define ATTENTION_PARTS(head_size) ((head_size) > 128 ? 2 : 1)

/* The grid's x and z number the pairs of a batch entry and a key head, x the faster. Its y numbers
 * the tiles of queries from the last, and within each the blocks that share its keys.
 *
 * The last axis of Q, K, V and O is contiguous, and a multiple of 8 long. The rows of K and V do not
 * overlap, and are at most KRM_MAX_TILE_STRIDE apart. */
typedef struct attention_arguments {
    attention_tensor q, k, v, o, log_sum_exp;
    attention_batch batch;
    attention_rule rule;
    uint32_t head_size, key_heads, entries;
    uint32_t pairs_together;             /* the grid's x */
    uint32_t tiles, tile_queries;        /* a block takes this many queries */
    uint32_t block_heads, blocks_across; /* of this many heads; so many such share a key head */
} attention_arguments;
