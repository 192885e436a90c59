#pragma once

#include "vgpu/run.h"

/* The `krm sim` run that this process is under, with its live counters; NULL on hardware. */
const vgpu_run *bench_simulator(void);
