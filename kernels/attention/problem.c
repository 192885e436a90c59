#include "kernels/attention/problem.h"

#include <inttypes.h>
#include <math.h>

#include "base/options.h"

krm_status krm_check_same_shape(const krm_view *view, const krm_view *model)
{
    if (memcmp(view->shape, model->shape, sizeof view->shape) != 0)
        return krm_fail(KRM_ERR_INVALID, "%s has shape %s; it needs %s's, %s", view->name,
                        krm_shape_of(view).text, model->name, krm_shape_of(model).text);
    return KRM_OK;
}

static krm_status check_shapes(const krm_view *views)
{
    const krm_view *q = &views[ATTENTION_Q], *k = &views[ATTENTION_K];
    int64_t heads = q->shape[ATTENTION_HEADS], key_heads = k->shape[ATTENTION_HEADS];
    int64_t size = q->shape[ATTENTION_HEAD_SIZE];
    if (q->shape[ATTENTION_BATCH] != k->shape[ATTENTION_BATCH] ||
        size != k->shape[ATTENTION_HEAD_SIZE])
        return krm_fail(KRM_ERR_INVALID,
                        "Q has shape %s and K has shape %s; each is [batch, heads, sequence, head "
                        "size], and their batch and head size must agree",
                        krm_shape_of(q).text, krm_shape_of(k).text);
    if (key_heads ? heads % key_heads : heads)
        return krm_fail(KRM_ERR_INVALID,
                        "Q has %" PRId64 " heads and K has %" PRId64
                        "; Q's must be a multiple of K's",
                        heads, key_heads);
    KRM_TRY(krm_check_same_shape(&views[ATTENTION_V], k));
    KRM_TRY(krm_check_same_shape(&views[ATTENTION_O], q));
    if (size > ATTENTION_MAX_HEAD_SIZE)
        return krm_fail(KRM_ERR_UNSUPPORTED, "the head size is %" PRId64 "; keep it to at most %d",
                        size, ATTENTION_MAX_HEAD_SIZE);
    return KRM_OK;
}

krm_status krm_attention_rule(const krm_attention_options *options, int64_t head_size,
                              attention_rule *out)
{
    if (!(options->scale >= 0 && options->scale < 1e38f))
        return krm_fail(KRM_ERR_INVALID, "the scale is %g; make it positive and finite",
                        options->scale);
    if (options->window < 0)
        return krm_fail(KRM_ERR_INVALID, "the window is %d; make it positive, or 0 for none",
                        options->window);
    uint32_t reach = options->window ? (uint32_t)options->window - 1 : ATTENTION_UNLIMITED;
    float scale =
        options->scale ? options->scale : (float)(1 / sqrt(head_size ? (double)head_size : 1));
    float cap = options->soft_cap;
    if (!(cap >= 0) || (cap && !(scale / cap > 1e-37f && scale / cap < 1e37f)))
        return krm_fail(
            KRM_ERR_INVALID,
            "the soft cap is %g; make it positive and within a factor of 10^37 of the scale, "
            "or 0 for none",
            cap);
    *out = (attention_rule){.before = reach,
                            .after = options->causal ? 0 : reach,
                            .scale = scale,
                            .soft_cap = cap,
                            .scale_over_cap = cap ? scale / cap : 0};
    return KRM_OK;
}

static krm_status take_mask(krm_device *device, const krm_tensor *mask, attention_problem *problem)
{
    krm_view *view = &problem->views[ATTENTION_MASK], scores = problem->views[ATTENTION_Q];
    KRM_TRY(krm_view_of(device, "the mask", mask, 1, view));
    if (view->dtype > KRM_F32)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the mask is %s; convert it to fp16, bf16 or fp32, with minus infinity "
                        "where it hides a key",
                        krm_dtype_name(view->dtype));
    scores.shape[3] = problem->batch.keys;
    KRM_TRY(krm_check_broadcast(view, &scores));
    problem->rule.mask = attention_tensor_of(view);
    problem->rule.mask_type = view->dtype == KRM_F16    ? ATTENTION_MASK_F16
                              : view->dtype == KRM_BF16 ? ATTENTION_MASK_BF16
                                                        : ATTENTION_MASK_F32;
    return KRM_OK;
}

static krm_status view_starts(krm_device *device, const char *name, const krm_tensor *starts,
                              krm_view *out)
{
    KRM_TRY(krm_view_of(device, name, starts, 1, out));
    if (out->dtype != KRM_I32 || out->rank != 1 || out->empty ||
        (out->shape[3] > 1 && out->stride[3] != 1))
        return krm_fail(KRM_ERR_INVALID,
                        "%s is %s of shape %s; make it a contiguous int32 [sequences + 1]", name,
                        krm_dtype_name(out->dtype), krm_shape_of(out).text);
    return KRM_OK;
}

static krm_status take_starts(krm_device *device, const krm_attention_options *options,
                              attention_problem *problem)
{
    krm_view *queries = &problem->views[ATTENTION_QUERY_STARTS];
    krm_view *keys = &problem->views[ATTENTION_KEY_STARTS];
    attention_batch *batch = &problem->batch;
    if (!options->query_starts)
        return krm_fail(KRM_ERR_INVALID, "key_starts is set; set query_starts too");
    if (batch->sequences != 1)
        return krm_fail(
            KRM_ERR_INVALID,
            "Q has a batch of %u; with query_starts, pack the sequences in a batch of 1",
            batch->sequences);
    if (!options->key_starts && batch->queries != batch->keys)
        return krm_fail(KRM_ERR_INVALID, "Q has %u rows and K has %u; set key_starts too",
                        batch->queries, batch->keys);
    KRM_TRY(view_starts(device, "query_starts", options->query_starts, queries));
    if (options->key_starts) {
        KRM_TRY(view_starts(device, "key_starts", options->key_starts, keys));
        KRM_TRY(krm_check_same_shape(keys, queries));
    }
    batch->query_starts = queries->data;
    batch->key_starts = options->key_starts ? keys->data : queries->data;
    batch->sequences = (uint32_t)queries->shape[3] - 1;
    return KRM_OK;
}

krm_status krm_view_log_sum_exp(krm_device *device, const krm_tensor *tensor,
                                const krm_view *queries, krm_view *view)
{
    const int64_t *q = queries->shape;
    KRM_TRY(krm_view_of(device, "log_sum_exp", tensor, 1, view));
    if (view->dtype != KRM_F32 || view->shape[0] != 1 ||
        memcmp(view->shape + 1, q, 3 * sizeof *q) != 0)
        return krm_fail(KRM_ERR_INVALID,
                        "log_sum_exp is %s of shape %s; make it fp32 [batch, heads, queries], "
                        "which is [%" PRId64 ", %" PRId64 ", %" PRId64 "]",
                        krm_dtype_name(view->dtype), krm_shape_of(view).text, q[0], q[1], q[2]);
    for (int axis = 0; axis < KRM_MAX_RANK; axis++) {
        view->shape[axis] = axis < 3 ? view->shape[axis + 1] : 1;
        view->stride[axis] = axis < 3 ? view->stride[axis + 1] : 0;
    }
    view->rank = KRM_MAX_RANK;
    return KRM_OK;
}

krm_status krm_attention_problem(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options, attention_problem *out)
{
    krm_attention_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_attention_options, options, &chosen));
    krm_view *views = out->views;
    for (int i = 0; i < ATTENTION_VIEWS; i++)
        views[i] = (krm_view){.empty = true};
    KRM_TRY(krm_view_of(device, "Q", q, KRM_MAX_RANK, &views[ATTENTION_Q]));
    KRM_TRY(krm_view_of(device, "K", k, KRM_MAX_RANK, &views[ATTENTION_K]));
    KRM_TRY(krm_view_of(device, "V", v, KRM_MAX_RANK, &views[ATTENTION_V]));
    KRM_TRY(krm_view_of(device, "O", o, KRM_MAX_RANK, &views[ATTENTION_O]));
    KRM_TRY(krm_check_half_inputs(views, ATTENTION_V + 1));
    KRM_TRY(krm_check_half_inputs((krm_view[]){views[ATTENTION_Q], views[ATTENTION_O]}, 2));
    KRM_TRY(check_shapes(views));
    const int64_t *shape = views[ATTENTION_Q].shape;
    out->batch = (attention_batch){.sequences = (uint32_t)shape[ATTENTION_BATCH],
                                   .queries = (uint32_t)shape[ATTENTION_SEQUENCE],
                                   .keys = (uint32_t)views[ATTENTION_K].shape[ATTENTION_SEQUENCE]};
    KRM_TRY(krm_attention_rule(&chosen, shape[ATTENTION_HEAD_SIZE], &out->rule));
    out->workspace = chosen.workspace;
    out->workspace_bytes = chosen.workspace_bytes;
    if (chosen.mask)
        KRM_TRY(take_mask(device, chosen.mask, out));
    if (chosen.query_starts || chosen.key_starts)
        KRM_TRY(take_starts(device, &chosen, out));
    if (chosen.log_sum_exp)
        KRM_TRY(krm_view_log_sum_exp(device, chosen.log_sum_exp, &views[ATTENTION_Q],
                                     &views[ATTENTION_LOG_SUM_EXP]));
    return KRM_OK;
}

uint32_t krm_attention_spans(const krm_view *views, int count, int first_output, krm_span *out)
{
    uint32_t listed = 0;
    for (int i = 0; i < count; i++)
        if (!views[i].empty)
            out[listed++] = krm_span_of(&views[i], i < first_output ? KRM_READ : KRM_WRITE);
    return listed;
}
