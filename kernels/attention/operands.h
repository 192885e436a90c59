/* How the host describes an attention to a kernel, whether forward, backward or decoding. */
#pragma once

#include <stdint.h>

#define ATTENTION_MAX_HEAD_SIZE 256

/* Strides count elements, and are zero along an axis that broadcasts. `data` is NULL if there is no
 * such tensor. A mask's rows are queries, and its inner axis is the keys. */
typedef struct attention_tensor {
    void *data;
    int64_t batch_stride, head_stride, row_stride, inner_stride;
} attention_tensor;

/* Which rows make up each sequence. */
typedef struct attention_batch {
    const int32_t *query_starts, *key_starts; /* NULL unless sequences are packed */
    uint32_t sequences;
    uint32_t queries, keys; /* the rows of Q and of K */
} attention_batch;

#define ATTENTION_UNLIMITED UINT32_MAX

typedef enum attention_mask_type {
    ATTENTION_NO_MASK,
    ATTENTION_MASK_F16,
    ATTENTION_MASK_BF16,
    ATTENTION_MASK_F32,
} attention_mask_type;

/* Which keys a query sees, and how it scores them. scores.h applies it. */
typedef struct attention_rule {
    uint32_t before, after; /* how many keys it sees on each side of its own position */
    float scale;
    float soft_cap;       /* or 0 */
    float scale_over_cap; /* if there is one */
    attention_mask_type mask_type;
    attention_tensor mask;
} attention_rule;
