/* cuBLAS is called only from the host. Its common names are declared, loosely, so that the kernels
 * in a file which also calls it can be compiled. */
#pragma once

#warning "cuBLAS is NVIDIA-only: its calls are parsed, and do not link; <kermes/ops.h> has GEMM"

#include "cuda_bf16.h"

// clang-format off
typedef struct cublasContext *cublasHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT, CUBLAS_GEMM_DEFAULT_TENSOR_OP };
enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F, CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_16F,
    CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F,
    CUBLAS_COMPUTE_32I,
};
typedef cudaDataType_t cublasDataType_t;

#define KRM_BLAS(name) cublasStatus_t cublas##name(...);
#define KRM_BLAS_TYPES(name) KRM_BLAS(H##name) KRM_BLAS(S##name) KRM_BLAS(D##name)
KRM_BLAS(Create) KRM_BLAS(Destroy) KRM_BLAS(SetStream) KRM_BLAS(SetMathMode)
KRM_BLAS(GemmEx) KRM_BLAS(GemmStridedBatchedEx)
KRM_BLAS_TYPES(gemm) KRM_BLAS_TYPES(gemmBatched) KRM_BLAS_TYPES(gemmStridedBatched)
KRM_BLAS_TYPES(gemv) KRM_BLAS_TYPES(geam) KRM_BLAS_TYPES(axpy) KRM_BLAS_TYPES(scal)
KRM_BLAS_TYPES(copy) KRM_BLAS_TYPES(dot) KRM_BLAS_TYPES(nrm2)
    // clang-format on
