/* RMS normalisation of A's rows. GEMV does it as it reads them, and other kernels read a copy. */
#pragma once

#include "kernels/view.h"

typedef struct gemm_norm {
    const krm_tensor *input, *weight; /* NULL if there is none */
    float epsilon;
    bool in_gemv;
    size_t copy_bytes; /* at the start of the workspace */
    krm_span weight_span;
} gemm_norm;

/* Where there will be a copy, `a` becomes its view, with no address yet. */
krm_status krm_describe_norm(krm_device *device, const krm_tensor *input,
                             const krm_gemm_options *options, krm_view *a, const krm_view *b,
                             const krm_view *c, gemm_norm *out);

krm_status krm_make_normalised_copy(krm_stream *stream, const gemm_norm *norm, void *copy);
