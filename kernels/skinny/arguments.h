/* What the skinny kernels and the host code that launches them agree on. They make a few rows of
 * x W^T, where x is the activations and a row of W holds one column's weights. */
#pragma once

#include "kernels/channels.h"
#include "kernels/gemm/operands.h"

#define SKINNY_MAX_THREADS 512

/* How the weights lie: which axis is contiguous, or in quantised blocks along the depth. */
typedef enum skinny_form { SKINNY_DEPTH, SKINNY_COLUMNS, SKINNY_QUANTISED } skinny_form;

/* The rows and columns that a thread of the vector kernel sums, and the depth that it takes at
 * once. */
#define GEMV_ROWS(large) ((large) ? 4u : 1u)
#define GEMV_COLUMNS(form) ((form) == SKINNY_COLUMNS ? 8u : 4u)
#define GEMV_DEPTH(form, element_bytes)                 \
    ((form) == SKINNY_QUANTISED ? 16u                   \
     : (form) == SKINNY_DEPTH   ? 16u / (element_bytes) \
     : (element_bytes) == 4     ? 4u                    \
                                : 8u)

/* The same for a wave of the matrix kernel. K must be at least that depth. */
#define SKINNY_MATRIX_ROWS(large) ((large) ? 32u : 16u)
#define SKINNY_MATRIX_COLUMNS(form, large) \
    ((form) == SKINNY_DEPTH && !(large) ? 16u : (form) == SKINNY_QUANTISED && (large) ? 64u : 32u)
#define SKINNY_MATRIX_DEPTH 32

/* Strides count bytes. */
typedef struct skinny_operand {
    const void *data;
    int64_t batch_stride[2];
    int64_t row_stride, depth_stride;
} skinny_operand;

typedef struct skinny_arguments {
    skinny_operand x, w;
    krm_dtype x_type, w_type;
    uint32_t m, n, k;
    uint32_t vector_k;     /* how much of K the vector kernel's wide loads may take */
    uint32_t threads_log2; /* in a block */
    uint32_t columns_log2; /* that a block takes */
    uint32_t sharing_log2; /* consecutive blocks that take the same weights, for other rows of x */
    uint32_t column_blocks;
    uint32_t stagger_mask; /* of a column block's number: the channels that it starts along K */
    uint32_t transposed;   /* the rows of x are the epilogue's columns */
    float norm_epsilon;
    const void *norm_weight; /* contiguous and of x's type, or NULL */
    gemm_epilogue epilogue;
} skinny_arguments;
