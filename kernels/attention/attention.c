/* Checks an attention and picks its kernel. */
#include <inttypes.h>
#include <math.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/attention/attention_kernel.h"
#include "kernels/attention/problem.h"
#include "kernels/embedded.h"

static const krm_kernel_source *const variants[] = {KRM_ATTENTION_VARIANTS(KRM_LIST_VARIANT)};

enum { BATCH, HEADS, SEQUENCE, HEAD_SIZE };
enum { Q, K, V, O, TENSORS };

static krm_status check_strides(const krm_view views[TENSORS])
{
    for (int i = 0; i < TENSORS; i++) {
        const int64_t *stride = views[i].stride;
        if (!views[i].empty && stride[HEAD_SIZE] != 1)
            return krm_fail(KRM_ERR_UNSUPPORTED,
                            "the last axis of %s has stride %" PRId64 "; make it contiguous",
                            views[i].name, stride[HEAD_SIZE]);
        if ((i == K || i == V) && (stride[SEQUENCE] < 0 || stride[SEQUENCE] > KRM_MAX_TILE_STRIDE))
            return krm_fail(KRM_ERR_UNSUPPORTED,
                            "the sequence axis of %s has stride %" PRId64
                            "; keep it from 0 to 2^23",
                            views[i].name, stride[SEQUENCE]);
    }
    return KRM_OK;
}

static krm_status launch(krm_stream *stream, const krm_view views[TENSORS], attention_rule rule)
{
    const int64_t *q = views[Q].shape, *k = views[K].shape;
    double scale = rule.scale;
    attention_arguments arguments = {
        .q = attention_tensor_of(&views[Q]),
        .k = attention_tensor_of(&views[K]),
        .v = attention_tensor_of(&views[V]),
        .o = attention_tensor_of(&views[O]),
        .queries = (uint32_t)q[SEQUENCE],
        .keys = (uint32_t)k[SEQUENCE],
        .heads_per_key_head = (uint32_t)(q[HEADS] / k[HEADS]),
        .reach = (int32_t)(k[SEQUENCE] - (!rule.after ? q[SEQUENCE] : 0)),
        .log2_scale = (float)(scale * M_LOG2E),
    };
    size_t variant = (views[Q].dtype == KRM_BF16) * 2u + (q[HEAD_SIZE] == 128);
    krm_kernel *kernel;
    krm_kernel_info info;
    KRM_TRY(krm_kernel_get(krm_stream_device(stream), variants[variant], &kernel));
    KRM_TRY(krm_kernel_query(kernel, &info));
    uint32_t blocks = (uint32_t)krm_div_up(arguments.queries, ATTENTION_QUERIES(info.wave_size));
    krm_dim3 grid = {blocks, (uint32_t)q[HEADS], (uint32_t)q[BATCH]};
    krm_span spans[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        spans[i] = krm_span_of(&views[i], i == O ? KRM_WRITE : KRM_READ);
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            grid,
                            {ATTENTION_THREADS, 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = spans,
                            .span_count = TENSORS};
    return krm_launch_ex(stream, &desc, NULL);
}

krm_status krm_attention(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                         const krm_tensor *v, const krm_tensor *o,
                         const krm_attention_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device)
        return krm_null_argument(__func__);
    attention_problem problem;
    KRM_TRY(krm_attention_problem(device, q, k, v, o, options, &problem));
    const krm_view *all = problem.views;
    krm_view views[TENSORS] = {all[ATTENTION_Q], all[ATTENTION_K], all[ATTENTION_V],
                               all[ATTENTION_O]};
    if (problem.rule.before != ATTENTION_UNLIMITED || problem.rule.soft_cap ||
        problem.rule.mask_type || problem.batch.query_starts || all[ATTENTION_LOG_SUM_EXP].name)
        return krm_fail(KRM_ERR_UNSUPPORTED, "attention takes only `causal` and `scale`");
    int64_t size = views[Q].shape[HEAD_SIZE];
    if (size != 64 && size != 128)
        return krm_fail(KRM_ERR_UNSUPPORTED, "the head size is %" PRId64 "; use 64 or 128", size);
    KRM_TRY(check_strides(views));
    KRM_TRY(krm_check_output(&views[O], views, O));
    return views[O].empty ? KRM_OK : launch(stream, views, problem.rule);
}
