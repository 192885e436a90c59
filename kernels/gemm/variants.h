#pragma once

/* Named by type and the rows of a tile. */
#define KRM_GEMM_SIZES(X, type) X(gemm_##type##_64) X(gemm_##type##_128) X(gemm_##type##_256)
#define KRM_GEMM_VARIANTS(X) \
    KRM_GEMM_SIZES(X, f16)   \
    KRM_GEMM_SIZES(X, bf16)  \
    X(gemm_f16_128x64)       \
    X(gemm_bf16_128x64)      \
    KRM_GEMM_SIZES(X, f32) KRM_GEMM_SIZES(X, i8) KRM_GEMM_SIZES(X, e4m3) KRM_GEMM_SIZES(X, e5m2)
