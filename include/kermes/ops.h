/* Tuned operations, in libkermes-ops. Each queues its work on a stream and returns. */
#ifndef KERMES_OPS_H
#define KERMES_OPS_H

#include <kermes/ops/attention.h>
#include <kermes/ops/backward.h>
#include <kermes/ops/decode.h>
#include <kermes/ops/gemm.h>
#include <kermes/ops/layers.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An op loads its kernel on first use. This loads them all now, so that after krm_stream_prepare
 * no later op allocates memory or opens a file, as long as each that takes a workspace is given one
 * that is large enough. Those are GEMM, attention, its gradients, decoding, softmax, argmax and
 * sampling. krm_attention also allocates for any tensor that it must first copy. */
KRM_API krm_status krm_ops_prepare(krm_device *device);

#ifdef __cplusplus
}
#endif

#endif
