/* The kernels that the build compiles and embeds. */
#pragma once

#include "base/error.h"

#define KRM_EMBEDDED(variant) \
    extern const krm_kernel_source krm_code_##variant __attribute__((visibility("hidden")))

/* Each takes one structure as its argument, and loads on first use. */
static inline krm_status krm_launch_embedded(krm_stream *stream, const krm_kernel_source *source,
                                             krm_dim3 grid, uint32_t threads, void *arguments)
{
    krm_kernel *kernel;
    KRM_TRY(krm_kernel_get(krm_stream_device(stream), source, &kernel));
    return krm_launch(stream, kernel, grid, (krm_dim3){threads, 1, 1}, 0, &arguments);
}
