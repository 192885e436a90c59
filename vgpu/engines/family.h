/* How the engines differ between chip families. */
#pragma once

#include "vgpu/chip.h"

typedef struct engine_family {
    uint32_t gfx;             /* the major version, which decides packet layouts */
    uint32_t lds_granule;     /* bytes in a unit of RSRC2's LDS size */
    uint32_t scratch_granule; /* bytes in a unit of TMPRING_SIZE's wave size */
    bool architected_scratch; /* the base comes from a register, not from user SGPRs */
    bool scratch_per_engine;  /* TMPRING_SIZE counts the waves of one shader engine */
    bool preloads_arguments;
    bool processor_bypasses_l2; /* PAL gfx12Barrier.cpp, CacheCoherBypassGl2AccessMask */
    uint32_t sdma_count_bits;   /* ROCr amd_gpu_agent.cpp, CreateBlitSdma */
} engine_family;

const engine_family *engine_family_of(const vgpu_chip *chip);
