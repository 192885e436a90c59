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
 * no later op opens a file, nor allocates memory if it has the workspace that it needs and does not
 * have to copy an operand. */
KRM_API krm_status krm_ops_prepare(krm_device *device);

#ifdef __cplusplus
}
#endif

#endif
