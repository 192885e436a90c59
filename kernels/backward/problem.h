/* A caller's backward pass, checked. */
#pragma once

#include "kernels/attention/problem.h"

/* These follow the forward pass's views. */
enum { BACKWARD_D_O = ATTENTION_VIEWS, BACKWARD_DQ, BACKWARD_DK, BACKWARD_DV, BACKWARD_VIEWS };

typedef struct backward_problem {
    krm_view views[BACKWARD_VIEWS];
    attention_batch batch;
    attention_rule rule;
    uint32_t entries; /* of the batch axis */
    uint32_t heads, heads_per_key_head;
    uint32_t head_size; /* rounded up to a multiple of 8 */
    bool empty;         /* there is nothing to write */
    void *workspace;
    size_t workspace_limit;
    krm_backward_method method;
} backward_problem;

krm_status krm_describe_backward(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                                 const krm_tensor *v, const krm_tensor *o,
                                 const krm_attention_options *options,
                                 const krm_attention_gradients *gradients, backward_problem *out);
