/* What the GEMM kernel and the host code that launches it agree on. */
#pragma once

#include <stdint.h>

/* Each block of GEMM_THREADS makes one square tile of C. Tiles are GEMM_TILE_ELEMENTS / side deep.
 */
#define GEMM_THREADS 128
#define GEMM_TILE_ELEMENTS 4096
#define GEMM_LARGE_SIDE 128
#define GEMM_SMALL_SIDE 64

/* Strides count elements. The rows of B are the columns of C, and C's `inner` axis is N. */
typedef struct gemm_matrix {
    void *data;
    int64_t batch_stride[2];
    int64_t row_stride, inner_stride;
} gemm_matrix;

typedef struct gemm_arguments {
    gemm_matrix a, b, c;
    uint32_t m, n, k;
    uint32_t vector_k;    /* a multiple of 8: how much of K the 128-bit loads may take */
    uint32_t wide_output; /* C is fp32 */
} gemm_arguments;
