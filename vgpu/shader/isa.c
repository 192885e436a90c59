/* Sources: LLVM AMDGPU.td and AMDGPUUsage.rst; Mesa's register tables for COMPUTE_TMPRING_SIZE. */
#include "vgpu/shader/isa.h"

#define CDNA                                                                                      \
    .cdna = true, .packed_thread_ids = true, .has_ieee_mode = true, .loads_write_in_order = true, \
    .permutes_whole_wave = true, .explicit_write_back = true, .scratch_granule = 1024,            \
    .scratch_size_bits = 13, .buffer_format_mask = 0xFu << 15

#define SINCE_RDNA3                                                               \
    .true16 = true, .packed_thread_ids = true, .architected_scratch = true,       \
    .scratch_waves_per_engine = true, .lds_granule = 512, .scratch_granule = 256, \
    .buffer_format_mask = 0x3Fu << 12

#define RDNA3                                                                                     \
    SINCE_RDNA3, .has_ieee_mode = true, .atomic_add_flushes = true, .loads_write_in_order = true, \
        .repeated_wmma_inputs = true, .pads_user_sgprs = true, .cache = CACHE_GLC,                \
        .scratch_size_bits = 15

static const isa_traits families[] = {
    [VGPU_CDNA2] = {CDNA, .atomic_add_flushes = true, .matrix_flushes = true, .cache = CACHE_GLC,
                    .lds_granule = 512},
    [VGPU_CDNA3] = {CDNA, .cache = CACHE_SC, .lds_granule = 512, .architected_scratch = true,
                    .fp8_without_negative_zero = true},
    [VGPU_CDNA4] = {CDNA, .cache = CACHE_SC, .lds_granule = 1280, .architected_scratch = true},
    [VGPU_RDNA2] = {.has_ieee_mode = true,
                    .loads_write_in_order = true,
                    .cache = CACHE_GLC_DLC,
                    .lds_granule = 512,
                    .scratch_granule = 1024,
                    .scratch_size_bits = 13,
                    .buffer_format_mask = 0x7Fu << 12},
    [VGPU_RDNA3] = {RDNA3},
    [VGPU_RDNA35] = {RDNA3},
    [VGPU_RDNA4] = {SINCE_RDNA3, .group_ids_in_ttmp = true, .permutes_whole_wave = true,
                    .explicit_write_back = true, .cache = CACHE_SCOPE, .scratch_size_bits = 18},
};

const isa_traits *isa_of(const vgpu_chip *chip)
{
    return &families[chip->family];
}
