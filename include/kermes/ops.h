/* Tuned operations, in libkermes-ops. Each queues its work on a stream and returns. */
#ifndef KERMES_OPS_H
#define KERMES_OPS_H

#include <kermes/kermes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum krm_dtype { KRM_F16 = 1, KRM_BF16, KRM_F32 } krm_dtype;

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

/* An op loads its kernel on first use. This loads them all now, so that after krm_stream_prepare
 * no later op allocates memory or opens a file. */
KRM_API krm_status krm_ops_prepare(krm_device *device);

typedef struct krm_gemm_options {
    size_t size;
} krm_gemm_options;

/* c[..., M, N] = a[..., M, K] b[..., K, N], summed in fp32.
 *
 * `a` and `b` are both KRM_F16 or both KRM_BF16; `c` is that type or KRM_F32. Up to two leading
 * axes are batches, which `a` and `b` broadcast as in NumPy. Any strides work, and those of a
 * matrix or its transpose are fast. gfx90a reads subnormal inputs as zero, in attention too. */
KRM_API krm_status krm_gemm(krm_stream *stream, const krm_tensor *a, const krm_tensor *b,
                            const krm_tensor *c, const krm_gemm_options *options);

typedef struct krm_attention_options {
    size_t size;
    int causal;  /* the last query sees the last key, and each earlier query one key fewer */
    float scale; /* positive; the default is 1 / sqrt(head size) */
} krm_attention_options;

/* o = softmax(scale q k^T) v, in one pass. A query that sees no key gives zeros.
 *
 * Each tensor is [batch, heads, sequence, head size], all KRM_F16 or all KRM_BF16. The head size
 * is 64 or 128, and that axis is contiguous. `k` and `v` may have a sequence length of their own,
 * and fewer heads than `q`: each then serves a run of consecutive query heads. */
KRM_API krm_status krm_attention(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options);

#ifdef __cplusplus
}
#endif

#endif
