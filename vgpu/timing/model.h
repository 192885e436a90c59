/* The timing model: runs a dispatch, and says how long a GPU would take. */
#pragma once

#include "vgpu/timing/caches.h"

/* One queue's view of the GPU. Apart from the first two fields, it starts as zeros. A thread keeps
 * to one set of constants, since its decoded code holds prices. */
typedef struct timing_model {
    timing_mode mode;
    const timing_constants *k;
    memory_state memory;
    double next_start_ns, end_ns;
} timing_model;

/* As vgpu_shader_run. `estimate` is valid if the dispatch finishes. */
void model_run(timing_model *model, const vgpu_dispatch *dispatch, vgpu_dispatch_result *result,
               timing_estimate *estimate);

/* Puts a dispatch on the queue's clock, and returns when it starts. */
double model_schedule(timing_model *model, const timing_estimate *estimate, bool after_barrier);
