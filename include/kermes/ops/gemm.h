/* Matrix products. */
#ifndef KERMES_OPS_GEMM_H
#define KERMES_OPS_GEMM_H

#include <kermes/ops/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The epilogue, in fp32 and element by element, is
 *     x = alpha a_scale b_scale (a b) + bias + beta c
 *     c = activation(x) multiplier + residual
 * Each tensor here may be NULL. It is fp16, bf16 or fp32, and broadcasts as in NumPy: [N] has a
 * value for each column, and [M, 1] for each row. The last two may be `c` itself. */
typedef struct krm_gemm_options {
    size_t size;
    float alpha; /* the default is 1 */
    float beta;  /* with 0, `c` is not read */
    const krm_tensor *a_scale, *b_scale, *bias;
    krm_activation activation;
    /* `c` has N / 2 columns, and column j takes activation(x[2j]) x[2j + 1]. `beta` must be 0. */
    int gated;
    const krm_tensor *multiplier, *residual;
    /* Memory for partial sums, aligned to 16 bytes. Only configurations that fit in it are chosen,
     * so any size works, except that a norm may need room for a copy of `a`. With NULL, the op
     * takes what it needs with krm_malloc_async. */
    void *workspace;
    size_t workspace_bytes;
    const char *config; /* forces one of krm_gemm_configs, by name */
    /* With this weight, of shape [K], the product takes krm_rms_norm of `a` in place of `a`. */
    const krm_tensor *norm_weight;
    float norm_epsilon;
} krm_gemm_options;

/* c[..., M, N] = a[..., M, K] b[..., K, N], with the same bits on every run.
 *
 * `a` and `b` have one type, any but KRM_I32. Floats are summed in fp32, and KRM_I8 in int32. `c`
 * is fp16, bf16 or fp32; or KRM_I32, for KRM_I8 with no epilogue. Up to two leading axes are
 * batches, which `a` and `b` broadcast as in NumPy. Any strides work, and those of a matrix or its
 * transpose are fast. gfx90a may read subnormal 16-bit inputs as zero, in attention too.
 *
 * Either of `a` and `b` may instead be quantised, if the other is fp16, bf16 or fp32. Its shape and
 * strides count weights, and its blocks run along K. So a GGUF matrix is a `b` of shape [K, N] with
 * strides {1, K}. */
KRM_API krm_status krm_gemm(krm_stream *stream, const krm_tensor *a, const krm_tensor *b,
                            const krm_tensor *c, const krm_gemm_options *options);

typedef struct krm_gemm_config {
    char name[32]; /* a kernel, and after any slash the number of parts that K is split into */
    size_t workspace_bytes;
} krm_gemm_config;

#define KRM_MAX_GEMM_CONFIGS 128

/* Lists the ways to run this call of krm_gemm, starting with the one that it would take.
 * `out_count` is how many were written, which is 0 if `c` is empty. */
KRM_API krm_status krm_gemm_configs(krm_device *device, const krm_tensor *a, const krm_tensor *b,
                                    const krm_tensor *c, const krm_gemm_options *options,
                                    krm_gemm_config *out, size_t capacity, size_t *out_count);

#ifdef __cplusplus
}
#endif

#endif
