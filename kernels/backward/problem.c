#include "kernels/backward/problem.h"

#include "base/options.h"
#include "base/util.h"

static krm_status take_gradient(krm_device *device, const char *name, const krm_tensor *tensor,
                                const krm_view *model, krm_view *out)
{
    KRM_TRY(krm_view_of(device, name, tensor, KRM_MAX_RANK, out));
    KRM_TRY(krm_check_half_inputs((krm_view[]){*model, *out}, 2));
    return krm_check_same_shape(out, model);
}

static krm_status take_gradients(krm_device *device, const krm_attention_gradients *given,
                                 krm_view *views)
{
    KRM_TRY(take_gradient(device, "dO", given->d_o, &views[ATTENTION_O], &views[BACKWARD_D_O]));
    KRM_TRY(take_gradient(device, "dQ", given->dq, &views[ATTENTION_Q], &views[BACKWARD_DQ]));
    KRM_TRY(take_gradient(device, "dK", given->dk, &views[ATTENTION_K], &views[BACKWARD_DK]));
    KRM_TRY(take_gradient(device, "dV", given->dv, &views[ATTENTION_V], &views[BACKWARD_DV]));
    for (int i = BACKWARD_DQ; i < BACKWARD_VIEWS; i++)
        KRM_TRY(krm_check_output(&views[i], views, i));
    return KRM_OK;
}

static krm_status take_sizes(backward_problem *p)
{
    const int64_t *q = p->views[ATTENTION_Q].shape, *k = p->views[ATTENTION_K].shape;
    p->empty = (p->views[BACKWARD_DQ].empty && p->views[BACKWARD_DK].empty) || !p->batch.sequences;
    if (p->empty)
        return KRM_OK;
    /* For the keys, no query heads are the same as no queries. */
    if (!q[ATTENTION_HEADS])
        p->batch.queries = 0;
    p->entries = (uint32_t)q[ATTENTION_BATCH];
    p->heads = (uint32_t)KRM_MAX(q[ATTENTION_HEADS], k[ATTENTION_HEADS]);
    p->heads_per_key_head = p->heads / (uint32_t)k[ATTENTION_HEADS];
    p->head_size = (uint32_t)krm_align_up((uint64_t)q[ATTENTION_HEAD_SIZE], 8);
    /* No kernel has more blocks than this, nor more than 512 threads in one. */
    uint64_t tiles = KRM_MAX(p->batch.queries, p->batch.keys) / 32 +
                     2 * (uint64_t)(p->batch.query_starts ? p->batch.sequences : 1);
    if ((double)tiles * p->entries * p->heads * 512 > UINT32_MAX)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "Q, of shape %s, and K have too many rows for one launch; split the batch",
                        krm_shape_of(&p->views[ATTENTION_Q]).text);
    return KRM_OK;
}

krm_status krm_describe_backward(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options,
                                 const krm_attention_gradients *gradients, backward_problem *out)
{
    attention_problem forward;
    KRM_TRY(krm_attention_problem(device, q, k, v, o, options, &forward));
    if (!forward.views[ATTENTION_LOG_SUM_EXP].name)
        return krm_fail(KRM_ERR_INVALID, "the options have no log_sum_exp; give krm_attention one "
                                         "to write, and pass the same options here");
    krm_attention_gradients given;
    KRM_TRY(KRM_READ_OPTIONS(krm_attention_gradients, gradients, &given));
    if ((unsigned)given.method > KRM_BACKWARD_STORE)
        return krm_fail(KRM_ERR_INVALID, "the method is %d; use a krm_backward_method value",
                        (int)given.method);
    *out = (backward_problem){.batch = forward.batch,
                              .rule = forward.rule,
                              .workspace = given.workspace,
                              .workspace_limit = given.workspace ? given.workspace_bytes : SIZE_MAX,
                              .method = given.method};
    memcpy(out->views, forward.views, sizeof forward.views);
    KRM_TRY(take_gradients(device, &given, out->views));
    krm_span spans[BACKWARD_VIEWS];
    uint32_t count = krm_attention_spans(out->views, BACKWARD_VIEWS, BACKWARD_DQ, spans);
    KRM_TRY(krm_check_workspace(device, given.workspace, given.workspace_bytes, spans, count));
    return take_sizes(out);
}
