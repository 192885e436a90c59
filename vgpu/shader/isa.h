/* How the shader cores of one family differ from another's. */
#pragma once

#include "vgpu/chip.h"

/* Which instruction bits make an access coherent (LLVM AMDGPUUsage, "Memory Model"). */
typedef enum cache_bits { CACHE_GLC, CACHE_GLC_DLC, CACHE_SC, CACHE_SCOPE } cache_bits;

typedef struct isa_traits {
    bool cdna;   /* wave64 only, AGPRs, a counted SGPR allocation, gfx9's buffer descriptor */
    bool true16; /* operands name halves of registers */
    bool packed_thread_ids;
    bool group_ids_in_ttmp;
    bool architected_scratch;
    bool scratch_waves_per_engine;
    /* To 16 with the system ones, in wave32: LLVM's UserSGPRInit16Bug, which gfx11-generic has too.
     */
    bool pads_user_sgprs;
    bool has_ieee_mode;
    bool loads_write_in_order; /* two vector loads may name one register with no wait between */
    bool permutes_whole_wave;  /* ds_bpermute crosses the halves of a wave64 */
    bool repeated_wmma_inputs;
    bool matrix_flushes; /* denormals, in products of 16-bit floats */
    bool fp8_without_negative_zero;
    bool explicit_write_back;
    bool atomic_add_flushes; /* fp32 denormals, in memory but not in LDS */
    cache_bits cache;
    uint32_t lds_granule, scratch_granule, scratch_size_bits;
    uint32_t buffer_format_mask; /* in the descriptor's last word; zero there means unbound */
} isa_traits;

const isa_traits *isa_of(const vgpu_chip *chip);
