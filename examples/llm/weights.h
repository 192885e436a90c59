/* A model's weights on the GPU, laid out so that each layer is four matrix products. */
#pragma once

#include "config.h"

/* Each row of the weight makes one output. */
typedef struct linear {
    int64_t outputs, inputs;
    void *weight;
    void *norm, *bias; /* an RMSNorm's weight before it, and a bias after it; each may be NULL */
} linear;

typedef struct layer {
    linear qkv; /* the rows of Q, then of K, then of V */
    linear output;
    linear gate_up; /* a row of each in turn, as krm_gemm's gate takes them */
    linear down;
} layer;

typedef struct weights {
    krm_dtype type; /* KRM_F16 or KRM_BF16 */
    void *embedding;
    layer *layers;
    linear head;
} weights;

/* With a `type` of 0, fp16 weights stay so, and others become bf16. */
weights load_weights(krm_stream *stream, const char *folder, const config *c, krm_dtype type);
