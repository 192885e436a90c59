/* `krm sim --time`, as the queues see it. */
#pragma once

#include "vgpu/shader/shader.h"

/* As vgpu_shader_run, and adds the dispatch's time to the run. Each thread is one queue. */
typedef void vgpu_timed_runner(uint32_t gpu, bool after_barrier, const vgpu_dispatch *dispatch,
                               vgpu_dispatch_result *out);
vgpu_timed_runner vgpu_timing_run;
