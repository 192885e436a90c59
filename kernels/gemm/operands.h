/* How the host describes matrices and an epilogue to every GEMM kernel. */
#pragma once

#include <kermes/ops.h>

/* Strides count elements, and are zero along an axis that broadcasts. The rows of B are the columns
 * of C. So the inner axis of A and B is K, and that of C and of the terms is N. */
typedef struct gemm_matrix {
    void *data;
    int64_t batch_stride[2];
    int64_t row_stride, inner_stride;
} gemm_matrix;

/* In the order that they apply. The activation and the gate come before the multiplier. */
typedef enum gemm_term {
    GEMM_A_SCALE,
    GEMM_B_SCALE,
    GEMM_BIAS,
    GEMM_OLD_C,
    GEMM_MULTIPLIER,
    GEMM_RESIDUAL,
    GEMM_TERMS,
} gemm_term;

#define GEMM_TERM_BITS 2
#define GEMM_TERM_MASK(which) (3u << GEMM_TERM_BITS * (which))

typedef struct gemm_epilogue {
    gemm_matrix c;
    uint32_t m, n; /* of the product; a gated C has half as many columns */
    krm_dtype c_type;
    uint32_t term_types; /* each term's krm_dtype in GEMM_TERM_BITS, or 0 if it is absent */
    krm_activation activation;
    uint32_t gated;
    float alpha, beta;
    gemm_matrix terms[GEMM_TERMS];
} gemm_epilogue;
