/* What the GEMM kernel and the host code that launches it agree on. */
#pragma once

#include "kernels/gemm_operands.h"

/* Each block of GEMM_THREADS makes one square tile of C. Tiles are GEMM_TILE_ELEMENTS / side deep.
 */
#define GEMM_THREADS 128
#define GEMM_TILE_ELEMENTS 4096
#define GEMM_LARGE_SIDE 128
#define GEMM_SMALL_SIDE 64

typedef struct gemm_arguments {
    gemm_matrix a, b;
    uint32_t k;
    uint32_t vector_k; /* a multiple of 8: how much of K the 128-bit loads may take */
    gemm_epilogue epilogue;
} gemm_arguments;
