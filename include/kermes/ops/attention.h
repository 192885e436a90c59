/* Attention over whole sequences. */
#ifndef KERMES_OPS_ATTENTION_H
#define KERMES_OPS_ATTENTION_H

#include <kermes/ops/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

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
