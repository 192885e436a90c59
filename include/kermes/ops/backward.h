/* The gradients of attention, for training. */
#ifndef KERMES_OPS_BACKWARD_H
#define KERMES_OPS_BACKWARD_H

#include <kermes/ops/attention.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How dQ is made. The two may round differently. */
typedef enum krm_backward_method {
    KRM_BACKWARD_FASTEST = 0,
    KRM_BACKWARD_RECOMPUTE, /* from the scores again: seven products in all */
    KRM_BACKWARD_STORE,     /* from their stored gradients, wherever that is possible: five */
} krm_backward_method;

/* Each tensor has the shape and type of the one whose gradient it is, and strides of its own. */
typedef struct krm_attention_gradients {
    size_t size;
    const krm_tensor *d_o;          /* read */
    const krm_tensor *dq, *dk, *dv; /* written */
    /* Memory to work in, aligned to 16 bytes. Only a plan that fits in it is chosen, and the least
     * takes 8 bytes for each row of Q. With NULL, or if none fits, the op takes what it needs with
     * krm_malloc_async. So any size works. */
    void *workspace;
    size_t workspace_bytes;
    krm_backward_method method;
} krm_attention_gradients;

/* Gives dQ, dK and dV, with the same bits on every run.
 *
 * The other arguments are those of the call to krm_attention that wrote `o`. Its options must
 * include `log_sum_exp`, which is now read. A query that sees no key, and a key that no query sees,
 * get zeros. The mask is taken to be constant. */
KRM_API krm_status krm_attention_backward(krm_stream *stream, const krm_tensor *q,
                                          const krm_tensor *k, const krm_tensor *v,
                                          const krm_tensor *o, const krm_attention_options *options,
                                          const krm_attention_gradients *gradients);

/* The workspace that this call would take if given none. It is at most linear in the tensors. */
KRM_API krm_status krm_attention_backward_workspace(krm_device *device, const krm_tensor *q,
                                                    const krm_tensor *k, const krm_tensor *v,
                                                    const krm_tensor *o,
                                                    const krm_attention_options *options,
                                                    const krm_attention_gradients *gradients,
                                                    size_t *out_bytes);

#ifdef __cplusplus
}
#endif

#endif
