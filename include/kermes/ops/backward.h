/* The gradients of attention, for training. */
#ifndef KERMES_OPS_BACKWARD_H
#define KERMES_OPS_BACKWARD_H

#include <kermes/ops/attention.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each tensor has the shape and type of the one whose gradient it is, and strides of its own. */
typedef struct krm_attention_gradients {
    size_t size;
    const krm_tensor *d_o;          /* read */
    const krm_tensor *dq, *dk, *dv; /* written */
    /* Memory to work in, aligned to 16 bytes. Only a method that fits in it is chosen, so any size
     * works. With NULL, the op takes what it needs with krm_malloc_async. */
    void *workspace;
    size_t workspace_bytes;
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

/* The workspace with which that call is fastest. It grows at most linearly with the tensors. */
KRM_API krm_status krm_attention_backward_workspace(krm_device *device, const krm_tensor *q,
                                                    const krm_tensor *k, const krm_tensor *v,
                                                    const krm_tensor *o,
                                                    const krm_attention_options *options,
                                                    size_t *out_bytes);

#ifdef __cplusplus
}
#endif

#endif
