/* Launches the kernels of gemm.device.c on small whole numbers, whose products are exact. */
#pragma once

#include "tests/vgpu/shader/rig.h"

typedef struct gemm {
    vgpu_dispatch dispatch;
    rig_kernel kernel;
    const float *c;
    uint32_t n;
} gemm;

gemm gemm_prepare(const char *chip, rig_module *module, bool fp16, uint32_t n);
/* Compares one row in every `step` with the host's product. */
bool gemm_is_right(const gemm *g, uint32_t step);
