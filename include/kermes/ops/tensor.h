/* What the ops take. */
#ifndef KERMES_OPS_TENSOR_H
#define KERMES_OPS_TENSOR_H

#include <kermes/kermes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum krm_dtype {
    KRM_F16 = 1,
    KRM_BF16,
    KRM_F32,
    KRM_I8,
    KRM_I32,
    KRM_F8_E4M3, /* the Open Compute Project's: gfx120x and gfx950 */
    KRM_F8_E5M2,
    KRM_F8_E4M3_FNUZ, /* gfx942's */
    KRM_F8_E5M2_FNUZ,
    KRM_Q4_0, /* GGUF's quantised weights, as they lie in the file: see krm_gemm */
    KRM_Q8_0,
    KRM_Q4_K,
    KRM_Q6_K,
} krm_dtype;

#define KRM_MAX_RANK 4

/* A view of memory from krm_malloc or krm_malloc_host, in the manner of DLPack:
 *     krm_tensor a = {data, KRM_F16, 2, (int64_t[]){rows, columns}, NULL};
 * An axis holds fewer than 2^31 elements, and may be empty. An output must not overlap an input. */
typedef struct krm_tensor {
    void *data;
    krm_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for dense and row-major */
} krm_tensor;

typedef enum krm_activation {
    KRM_ACTIVATION_NONE = 0,
    KRM_RELU,
    KRM_GELU,      /* with erf */
    KRM_GELU_TANH, /* its usual approximation */
    KRM_SILU,
} krm_activation;

#ifdef __cplusplus
}
#endif

#endif
