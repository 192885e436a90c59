#include "vgpu/engines/family.h"

#define CDNA .gfx = 9, .scratch_granule = 1024, .preloads_arguments = true
#define RDNA3_ON                                                             \
    .lds_granule = 512, .scratch_granule = 256, .architected_scratch = true, \
    .scratch_per_engine = true, .sdma_count_bits = 30

/* Sources: LLVM AMDGPUUsage.rst; ROCr amd_aql_queue.cpp, FillComputeTmpRingSize. */
static const engine_family families[] = {
    [VGPU_CDNA2] = {CDNA, .lds_granule = 512, .sdma_count_bits = 30},
    [VGPU_CDNA3] = {CDNA, .lds_granule = 512, .architected_scratch = true, .sdma_count_bits = 22},
    [VGPU_CDNA4] = {CDNA, .lds_granule = 1280, .architected_scratch = true, .sdma_count_bits = 22},
    [VGPU_RDNA2] = {.gfx = 10, .lds_granule = 512, .scratch_granule = 1024, .sdma_count_bits = 30},
    [VGPU_RDNA3] = {.gfx = 11, RDNA3_ON},
    [VGPU_RDNA35] = {.gfx = 11, RDNA3_ON},
    [VGPU_RDNA4] = {.gfx = 12, RDNA3_ON, .processor_bypasses_l2 = true},
};

const engine_family *engine_family_of(const vgpu_chip *chip)
{
    return &families[chip->family];
}
