/* How the small kernels deal a tensor's rows to their threads. Device code. */
#pragma once

#include "kernels/backward/block.h"

typedef krm_chunk unaligned_chunk __attribute__((aligned(2)));

/* The rows from `first`, `step` apart, need not exist, nor need the column. */
typedef struct row_share {
    uint32_t batch, head, first, step, column;
} row_share;

KRM_DEVICE row_share share_of(backward_rows rows)
{
    /* One head's rows are often a large power of two apart, and so in few memory channels. */
    uint32_t head = krm_block_index(0) % rows.heads, rest = krm_block_index(0) / rows.heads;
    uint32_t block = rest % rows.blocks_per_head, thread = krm_thread_index(0);
    uint32_t step = BACKWARD_ROW_THREADS >> rows.lane_shift;
    return (row_share){rest / rows.blocks_per_head, head,
                       block * step * BACKWARD_ROWS_PER_LANE + (thread >> rows.lane_shift), step,
                       thread % (1u << rows.lane_shift) * 8};
}

KRM_DEVICE KRM_GLOBAL unaligned_chunk *chunk_at(attention_tensor tensor, row_share share,
                                                uint32_t row)
{
    return (KRM_GLOBAL unaligned_chunk *)(row_at(tensor, share.batch, share.head, row) +
                                          share.column);
}

KRM_DEVICE KRM_GLOBAL float *float_at(attention_tensor tensor, row_share share, uint32_t row)
{
    return (KRM_GLOBAL float *)tensor.data + attention_offset(tensor, share.batch, share.head, row);
}
