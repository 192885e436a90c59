/* The ops between a transformer's matrix products.
 *
 * Tensors have one to four axes and any strides; a contiguous last axis is fastest. A row runs
 * along the last axis. Unless an op says otherwise, each tensor is fp16, bf16 or fp32, whatever
 * the others are. Arithmetic is in fp32, and a result is rounded once, to nearest even. An output
 * may be the very same view as an input of its shape, but for a weight, bias or table. */
#ifndef KERMES_OPS_LAYERS_H
#define KERMES_OPS_LAYERS_H

#include <kermes/ops/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each may be NULL. */
typedef struct krm_norm_options {
    size_t size;
    const krm_tensor *bias;     /* added last */
    const krm_tensor *residual; /* added to `x` first */
    const krm_tensor *sum;      /* an output, for x + residual */
} krm_norm_options;

/* y = x / sqrt(mean(x^2) + epsilon) weight, for each row. `weight` may be NULL. It, the bias and
 * the residual broadcast to the shape of `x`, as in NumPy. */
KRM_API krm_status krm_rms_norm(krm_stream *stream, const krm_tensor *x, const krm_tensor *weight,
                                float epsilon, const krm_tensor *y,
                                const krm_norm_options *options);

/* The same, after taking the row's mean from it. */
KRM_API krm_status krm_layer_norm(krm_stream *stream, const krm_tensor *x, const krm_tensor *weight,
                                  float epsilon, const krm_tensor *y,
                                  const krm_norm_options *options);

/* The ops that take a workspace need at most this much of it for each row, aligned to 16 bytes.
 * Without one, they take what they need with krm_malloc_async. */
#define KRM_ROW_WORKSPACE_BYTES 16384

typedef struct krm_softmax_options {
    size_t size;
    float scale; /* positive; the default is 1 */
    int log;     /* gives the logarithm of the result */
    void *workspace;
    size_t workspace_bytes;
} krm_softmax_options;

/* y = softmax(scale x), for each row. A row that is all -infinity gives zeros. */
KRM_API krm_status krm_softmax(krm_stream *stream, const krm_tensor *x, const krm_tensor *y,
                               const krm_softmax_options *options);

/* y = activation(x) multiplier. SwiGLU is KRM_SILU, with the gate as `x`. `multiplier` may be NULL.
 * Both broadcast to the shape of `y`. */
KRM_API krm_status krm_activate(krm_stream *stream, krm_activation activation, const krm_tensor *x,
                                const krm_tensor *multiplier, const krm_tensor *y);

typedef enum krm_operator {
    KRM_ADD = 1,
    KRM_SUBTRACT,
    KRM_MULTIPLY,
    KRM_DIVIDE,
    KRM_MINIMUM, /* these two give NaN if either operand is */
    KRM_MAXIMUM,
} krm_operator;

/* c = a operator b, where `a` and `b` broadcast to the shape of `c`. All three may instead be
 * KRM_I32, which wraps and does not divide. */
KRM_API krm_status krm_elementwise(krm_stream *stream, krm_operator operation, const krm_tensor *a,
                                   const krm_tensor *b, const krm_tensor *c);

/* y = x scale, between any types but the quantised ones. `scale` may be NULL, and then equal types
 * are copied bit for bit. `x` and `scale` broadcast to the shape of `y`. Every chip converts every
 * fp8 format. fp8 and integers saturate; an integer is rounded towards zero, and from NaN is 0. */
KRM_API krm_status krm_convert(krm_stream *stream, const krm_tensor *x, const krm_tensor *scale,
                               const krm_tensor *y);

/* y[..., :] = table[indices[...], :], converted as by krm_convert. `indices` is KRM_I32, with the
 * shape of `y` less its last axis. An index outside the table gives a row of zeros. */
KRM_API krm_status krm_embedding(krm_stream *stream, const krm_tensor *table,
                                 const krm_tensor *indices, const krm_tensor *y);

typedef struct krm_argmax_options {
    size_t size;
    void *workspace;
    size_t workspace_bytes;
} krm_argmax_options;

/* The index of each row's largest element, and of equals the first. As in NumPy, NaN is larger than
 * any number. `indices` is KRM_I32, with the shape of `x` less its last axis, or [1] for one row.
 */
KRM_API krm_status krm_argmax(krm_stream *stream, const krm_tensor *x, const krm_tensor *indices,
                              const krm_argmax_options *options);

/* The filters apply in this order, and each keeps or drops equal logits together. */
typedef struct krm_sample_options {
    size_t size;
    uint32_t top_k; /* keeps a token if fewer than this many are likelier; by default, all */
    float top_p;    /* keeps it if the likelier ones have less than this share of what top_k kept */
    void *workspace;
    size_t workspace_bytes;
} krm_sample_options;

/* Draws a token from softmax(logits / temperature), for each row. A temperature of 0 gives the
 * argmax, as does a row whose largest logit is NaN or infinite.
 *
 * `tokens` and `counters` are like krm_argmax's indices, and `seeds` is KRM_I32 and broadcasts to
 * them. A draw follows from its row's seed and counter, and from the row's place if rows share a
 * seed. The op then adds 1 to each counter, so a graph draws afresh on every replay, and a
 * sequence's length can serve as its counter. */
KRM_API krm_status krm_sample(krm_stream *stream, const krm_tensor *logits, float temperature,
                              const krm_tensor *seeds, const krm_tensor *counters,
                              const krm_tensor *tokens, const krm_sample_options *options);

#ifdef __cplusplus
}
#endif

#endif
