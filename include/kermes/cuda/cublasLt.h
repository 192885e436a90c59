/* As for cublas_v2.h, only so that host code parses. */
#pragma once

#include "cublas_v2.h"

// clang-format off
typedef struct cublasLtContext *cublasLtHandle_t;
typedef struct cublasLtDescription *cublasLtMatmulDesc_t, *cublasLtMatrixLayout_t,
    *cublasLtMatmulPreference_t;
struct cublasLtMatmulHeuristicResult_t {
    struct cublasLtMatmulAlgo_t {} algo;
    size_t workspaceSize;
};
enum cublasLtEpilogue_t {
    CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_BGRADB,
    CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU,
    CUBLASLT_EPILOGUE_GELU_BIAS, CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
    CUBLASLT_EPILOGUE_DGELU,
};
enum {
    CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_SCALE_TYPE,
    CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
    CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
    CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
};

#define KRM_BLAS_OBJECT(name) \
    KRM_BLAS(name##Create) KRM_BLAS(name##Destroy) KRM_BLAS(name##SetAttribute)
KRM_BLAS(LtCreate) KRM_BLAS(LtDestroy) KRM_BLAS(LtMatmul) KRM_BLAS(LtMatmulAlgoGetHeuristic)
KRM_BLAS_OBJECT(LtMatmulDesc) KRM_BLAS_OBJECT(LtMatrixLayout) KRM_BLAS_OBJECT(LtMatmulPreference)
    // clang-format on
