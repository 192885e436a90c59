/* A caller's attention, checked and described for a kernel. */
#pragma once

#include "kernels/attention/operands.h"
#include "kernels/view.h"

enum { ATTENTION_BATCH, ATTENTION_HEADS, ATTENTION_SEQUENCE, ATTENTION_HEAD_SIZE };

/* The forward pass reads those before ATTENTION_O, and writes the rest. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_MASK,
    ATTENTION_QUERY_STARTS,
    ATTENTION_KEY_STARTS,
    ATTENTION_O,
    ATTENTION_LOG_SUM_EXP,
    ATTENTION_VIEWS
};

typedef struct attention_problem {
    /* One that was not given is empty, and has no name. The log-sum-exp's shape is
     * [batch, heads, queries, 1]. */
    krm_view views[ATTENTION_VIEWS];
    attention_batch batch;
    attention_rule rule;
    void *workspace; /* the forward pass's, and not yet checked */
    size_t workspace_bytes;
} attention_problem;

/* Checks all but overlaps, which depend on what is written. `options` is the caller's own. */
krm_status krm_attention_problem(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options, attention_problem *out);

/* The part of that which takes `causal`, `scale`, `window` and `soft_cap`. It leaves no mask. */
krm_status krm_attention_rule(const krm_attention_options *options, int64_t head_size,
                              attention_rule *out);

/* Checks it against the queries, and gives it the shape [batch, heads, queries, 1]. */
krm_status krm_view_log_sum_exp(krm_device *device, const krm_tensor *tensor,
                                const krm_view *queries, krm_view *view);

krm_status krm_check_same_shape(const krm_view *view, const krm_view *model);

/* Lists the views that are not empty, and returns how many. Those from `first_output` on are
 * written. */
uint32_t krm_attention_spans(const krm_view *views, int count, int first_output, krm_span *out);

static inline attention_tensor attention_tensor_of(const krm_view *view)
{
    return (attention_tensor){view->empty ? NULL : view->data, view->stride[0], view->stride[1],
                              view->stride[2], view->stride[3]};
}
