/* Attention over whole sequences. */
#ifndef KERMES_OPS_ATTENTION_H
#define KERMES_OPS_ATTENTION_H

#include <kermes/ops/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A query's score for a key is, in fp32,
 *     x = scale (q . k)
 *     x = soft_cap tanh(x / soft_cap)
 *     x = x + mask
 * The last query has the position of the last key, and each earlier query one less. */
typedef struct krm_attention_options {
    size_t size;
    int causal;  /* a query sees no key past its own position */
    float scale; /* positive; the default is 1 / sqrt(head size) */
    /* A query sees only the keys that are less than this far from its position; 0 is no limit.
     * With `causal` those are the last `window` keys, its own included. */
    int32_t window;
    float soft_cap; /* positive; 0 is none */
    /* fp16, bf16 or fp32, and broadcasts to [batch, heads, queries, keys] as in NumPy. Minus
     * infinity hides a key. */
    const krm_tensor *mask;
    /* For sequences of different lengths, packed end to end in a batch of 1. Each is a contiguous
     * KRM_I32 [sequences + 1], read when the work runs: sequence s has the rows from starts[s] to
     * starts[s + 1] - 1. `key_starts` defaults to `query_starts`. Rows in no sequence are left as
     * they were. Starts that fall or are out of range give unspecified rows, but never an access
     * outside the tensors. The mask and `log_sum_exp` count packed rows. */
    const krm_tensor *query_starts, *key_starts;
    /* KRM_F32 [batch, heads, queries]: the natural logarithm of each query's sum of e^x, which is
     * minus infinity if it sees no key. */
    const krm_tensor *log_sum_exp;
    /* Where queries are too few to fill the chip, their keys are split among blocks, whose results
     * need memory, aligned to 16 bytes. Only splits that fit are chosen, so any size works. With
     * NULL, the op takes what it needs with krm_malloc_async. */
    void *workspace;
    size_t workspace_bytes;
} krm_attention_options;

/* o = softmax(scores) v, in one pass, with the same bits on every run. A query that sees no key
 * gives zeros.
 *
 * Each tensor is [batch, heads, sequence, head size], all KRM_F16 or all KRM_BF16, with a head size
 * of at most 256. Any strides work, and are fast if the last axis is contiguous. `k` and `v` may
 * have a sequence length of their own, and fewer heads than `q`: each then serves a run of
 * consecutive query heads. */
KRM_API krm_status krm_attention(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options);

#ifdef __cplusplus
}
#endif

#endif
