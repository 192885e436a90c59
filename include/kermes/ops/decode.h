/* Generating with a cache of keys and values. docs/decode.md is the manual. */
#ifndef KERMES_OPS_DECODE_H
#define KERMES_OPS_DECODE_H

#include <kermes/ops/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The page table, lengths and scales are read when the work runs, so one graph serves every step.
 * A token whose page is not in the cache, or whose position is past the end of its sequence's
 * pages, is neither written nor seen. A negative length counts as 0. */
typedef struct krm_kv_cache {
    size_t size;
    /* [pages, heads, tokens in a page, head size], both KRM_F16, KRM_BF16 or KRM_F8_E4M3, or on
     * gfx942 KRM_F8_E4M3_FNUZ. A 16-bit cache has the queries' type. The last axis is contiguous,
     * and has at most 256 elements that fill a multiple of 16 bytes. Pages are fastest with a
     * multiple of 16 tokens. */
    const krm_tensor *k, *v;
    /* KRM_I32 [batch]: the tokens in each sequence, the new ones of this call included. So new
     * token i of n has position lengths[b] - n + i. If that is negative, the token is padding. */
    const krm_tensor *lengths;
    /* KRM_I32 [batch, pages of a sequence]. With NULL, sequence b is all in page b. */
    const krm_tensor *page_table;
    /* For fp8, KRM_F32 [heads] or [1]: what a stored number is multiplied by. NULL stands for 1. */
    const krm_tensor *k_scale, *v_scale;
} krm_kv_cache;

/* Rotary position embedding: pair i of a head turns by position * frequencies[i] radians. */
typedef struct krm_rope_options {
    size_t size;
    /* KRM_F32 [pairs], an even number of them, such as theta^(-i / pairs). Elements past the first
     * 2 * pairs stay as they are, so with NULL nothing turns. */
    const krm_tensor *frequencies;
    /* Pair i is elements 2i and 2i + 1, as in GGUF files. Otherwise it is i and i + pairs, as in
     * Hugging Face's. */
    int interleaved;
    float scale; /* multiplies the pairs, as YaRN does; the default is 1 */
} krm_rope_options;

/* Rotates `q` and `k` in place, and writes `k` and `v` into the cache.
 *
 * Each is [batch, heads, new tokens, head size], all KRM_F16 or all KRM_BF16, with the last axis
 * contiguous. They may be slices of one projection's output. `q` may be NULL. */
KRM_API krm_status krm_rope_append(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                                   const krm_tensor *v, const krm_kv_cache *cache,
                                   const krm_rope_options *options);

typedef struct krm_decode_options {
    size_t size;
    /* As in krm_attention_options, with `causal` set. */
    float scale;
    int32_t window;
    float soft_cap;
    const krm_tensor *log_sum_exp;
    /* With these, the same launch first does krm_rope_append's work on `q`, `new_k` and `new_v`,
     * but leaves those three as they were. Over 16 new tokens take a second launch. `rope` alone
     * rotates only the queries. */
    const krm_tensor *new_k, *new_v;
    const krm_rope_options *rope;
    /* Memory for partial results, aligned to 16 bytes and with any contents. Contexts are split
     * only as far as it allows, so any size works. With NULL, the op takes what it needs with
     * krm_malloc_async. */
    void *workspace;
    size_t workspace_bytes;
} krm_decode_options;

/* Causal attention of each sequence's last few tokens to its cache, in one launch and with the same
 * bits on every run. A query that sees no key gives zeros.
 *
 * `q` and `o` are [batch, heads, new tokens, head size], KRM_F16 or KRM_BF16, with the last axis
 * contiguous. The cache may have fewer heads: each then serves a run of consecutive query heads. */
KRM_API krm_status krm_decode_attention(krm_stream *stream, const krm_tensor *q,
                                        const krm_kv_cache *cache, const krm_tensor *o,
                                        const krm_decode_options *options);

/* The most workspace that this call of krm_decode_attention can use. */
KRM_API krm_status krm_decode_workspace(krm_device *device, const krm_tensor *q,
                                        const krm_kv_cache *cache, const krm_tensor *o,
                                        const krm_decode_options *options, size_t *out_bytes);

#ifdef __cplusplus
}
#endif

#endif
