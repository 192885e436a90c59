/* Checks a rotation and its write into the cache, and launches it. */
#include "base/util.h"
#include "kernels/decode/step.h"
#include "kernels/embedded.h"

/* A thread takes several heads once that leaves each CU this many blocks. */
enum { ENOUGH_BLOCKS = 8, MOST_HEADS_EACH = 8 };

krm_status krm_launch_rope(krm_stream *stream, const decode_step *step, bool in_place)
{
    krm_device *device = krm_stream_device(stream);
    const decode_tokens *tokens = &step->tokens;
    const krm_view *k = &step->views[STEP_NEW_K];
    uint64_t rows = (uint64_t)(k->shape[ATTENTION_BATCH] * k->shape[ATTENTION_SEQUENCE]);
    uint64_t query_heads =
        in_place && tokens->pairs ? (uint64_t)step->views[STEP_Q].shape[ATTENTION_HEADS] : 0;
    uint64_t heads = query_heads + 2 * (uint64_t)k->shape[ATTENTION_HEADS];
    if (!rows || !heads)
        return KRM_OK;
    bool wide = tokens->pairs % ROPE_WIDE == 0 && tokens->head_size % (2 * ROPE_WIDE) == 0;
    uint32_t head_threads = tokens->head_size / (2 * (wide ? ROPE_WIDE : ROPE_NARROW));
    if (rows >= (INT32_MAX - ROPE_THREADS) / head_threads || heads > INT32_MAX)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "there are too many tokens for one launch; split them");
    uint32_t blocks = (uint32_t)krm_div_up(rows * head_threads, ROPE_THREADS);
    uint64_t spare = blocks * heads / ENOUGH_BLOCKS / krm_device_get_info(device)->compute_units;
    uint64_t heads_each =
        KRM_MAX(KRM_MIN(spare, MOST_HEADS_EACH), krm_div_up(heads, KRM_MAX_GRID_YZ));
    rope_arguments arguments = {.tokens = *tokens,
                                .cache = step->cache,
                                .query_heads = (uint32_t)query_heads,
                                .key_heads = (uint32_t)k->shape[ATTENTION_HEADS],
                                .heads_each = (uint32_t)heads_each,
                                .wide = wide,
                                .in_place = in_place,
                                .head_threads = krm_divisor(head_threads)};
    krm_kernel *kernel;
    KRM_TRY(krm_embedded_kernel(device, &krm_code_rope, &kernel));
    krm_span spans[STEP_VIEWS];
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {blocks, (uint32_t)krm_div_up(heads, heads_each), 1},
                            {ROPE_THREADS, 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = spans,
                            .span_count = krm_step_spans(step, spans)};
    return krm_launch_ex(stream, &desc, NULL);
}

krm_status krm_rope_append(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                           const krm_tensor *v, const krm_kv_cache *cache,
                           const krm_rope_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device || !k)
        return krm_null_argument(__func__);
    decode_step step;
    KRM_TRY(krm_describe_step(device, q, k, v, cache, options, &step));
    step.written = 1 << STEP_CACHE_K | 1 << STEP_CACHE_V;
    if (step.tokens.pairs)
        step.written |= 1 << STEP_Q | 1 << STEP_NEW_K;
    KRM_TRY(krm_check_step_outputs(&step));
    return krm_launch_rope(stream, &step, true);
}
