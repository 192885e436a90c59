#include "base/chips.h"

#include <stddef.h>

#include "base/names.h"
#include "base/pm4.h"
#include "base/registers.h"
#include "base/sdma.h"
#include "base/util.h"

/* Sources:
 *   core versions         Linux kgd2kfd_probe
 *   ELF machines, LDS     LLVM AMDGPUUsage.rst
 *   scratch               Mesa ac_get_scratch_tmpring_size; ROCr AqlQueue::InitScratchSRD
 *   acquires              Mesa radv_cs_emit_cache_flush
 *   releases              Linux gfx_v*_ring_emit_fence
 *   DMA                   Mesa radv_cp_dma.c and has_cp_dma; ROCr amd_blit_sdma.cpp
 *   MTYPE                 Linux gmc_v9_0_get_coherence_flags
 *   CU masks              Mesa ac_init_compute_preamble_state
 *   PRIV                  Linux kfd_dbg_has_cwsr_workaround; kfdtest Dispatch.cpp
 *   VGPRs, saved waves    Linux kfd_queue_ctx_save_restore_size */

#define END_OF_PIPE (PM4_EVENT(PM4_EVENT_CACHE_FLUSH_AND_INV_TS, PM4_EVENT_INDEX_END_OF_PIPE))

#define CDNA                                                                                       \
    .sramecc = true, .overrides_mtype = true,                                                      \
    .high_cu_masks_register = COMPUTE_STATIC_THREAD_MGMT_SE4_GFX9, .simds_per_cu = 4,              \
    .waves_per_simd = 8, .vgpr_bytes_per_cu = 512 << 10, .sgprs_per_simd = 800,                    \
    .rsrc3_register = COMPUTE_PGM_RSRC3_GFX9, .preloads_arguments = true, .scratch_granule = 1024, \
    .max_scratch_granules = 0x1FFF, .scratch_word1 = 1u << 31, .scratch_word3 = 0x00EA4FAC,        \
    .acquire_data = PM4_COHER_KCACHE | PM4_COHER_TCL1,                                             \
    .acquire_system = PM4_COHER_KCACHE | PM4_COHER_TCL1 | PM4_COHER_TC | PM4_COHER_TC_WB,          \
    .acquire_code = PM4_COHER_ICACHE,                                                              \
    .release_host = END_OF_PIPE | PM4_EOP_TCL1 | PM4_EOP_TC | PM4_EOP_TC_WB | PM4_EOP_TC_MD,       \
    .max_dma_bytes = 1 << 25, .max_sdma_bytes = 1 << 21, .saved_waves_per_cu = 40,                 \
    .saved_stack_per_wave = 8, .max_saved_stack = UINT32_MAX

#define RDNA                                                                                      \
    .has_wave32 = true, .simds_per_cu = 2, .waves_per_simd = 16, .lds_bytes = 65536,              \
    .lds_granule = 512, .rsrc3_register = COMPUTE_PGM_RSRC3, .has_gcr = true, .wide_waits = true, \
    .acquire_code = PM4_GCR_GLI_INV, .max_sdma_bytes = 1 << 21,                                   \
    .sdma_fence_bits = SDMA_FENCE_UNCACHED, .saved_waves_per_cu = 32, .saved_stack_per_wave = 12

#define NEAR_CACHES (PM4_GCR_GLK_INV | PM4_GCR_GLV_INV)
#define WRITE_BACK_L2 \
    (END_OF_PIPE | PM4_RELEASE_GL2_WB | PM4_RELEASE_SEQ_FORWARD | PM4_RELEASE_POLICY_BYPASS)

/* RDNA4 has neither the L1 nor the metadata cache. */
#define WITH_L1_AND_METADATA                                                             \
    .acquire_data = NEAR_CACHES | PM4_GCR_GL1_INV,                                       \
    .acquire_system = NEAR_CACHES | PM4_GCR_GL1_INV | PM4_GCR_GL2_INV | PM4_GCR_GL2_WB | \
                      PM4_GCR_GLM_INV | PM4_GCR_GLM_WB,                                  \
    .release_host = WRITE_BACK_L2 | PM4_RELEASE_GLM_WB | PM4_RELEASE_GLM_INV

#define SINCE_RDNA3                                                                               \
    RDNA, .high_cu_masks_register = COMPUTE_STATIC_THREAD_MGMT_SE4, .scratch_granule = 256,       \
        .scratch_waves_per_engine = true, .architected_scratch = true, .scratch_word1 = 1u << 30, \
        .scratch_word3 = 0x20814FAC, .max_dma_bytes = 32768 - 256, .max_saved_stack = UINT32_MAX

#define RDNA2                                                                            \
    .generic_machine = 0x53, RDNA, WITH_L1_AND_METADATA, .vgpr_bytes_per_cu = 256 << 10, \
    .scratch_granule = 1024, .max_scratch_granules = 0x1FFF, .scratch_word1 = 1u << 31,  \
    .scratch_word3 = 0x21814FAC, .max_dma_bytes = 1 << 25, .max_saved_stack = 0x7000

#define RDNA3(vgpr_kib)                                         \
    .generic_machine = 0x54, SINCE_RDNA3, WITH_L1_AND_METADATA, \
    .vgpr_bytes_per_cu = (vgpr_kib) << 10, .max_scratch_granules = 0x7FFF

#define RDNA4                                                             \
    .generic_machine = 0x59, SINCE_RDNA3, .vgpr_bytes_per_cu = 384 << 10, \
    .max_scratch_granules = 0x3FFFF, .acquire_data = NEAR_CACHES,         \
    .acquire_system = NEAR_CACHES | PM4_GCR_GL2_INV | PM4_GCR_GL2_WB,     \
    .release_host = WRITE_BACK_L2, .processor_bypasses_l2 = true, .short_block_ids = true

#define CDNA2 CDNA, .lds_bytes = 65536, .lds_granule = 512
#define CDNA3 \
    .generic_machine = 0x5F, CDNA2, .architected_scratch = true, .avoids_processor_dma = true
#define CDNA4                                                                                 \
    .generic_machine = 0x5F, CDNA, .architected_scratch = true, .avoids_processor_dma = true, \
    .lds_bytes = 163840, .lds_granule = 1280

static const krm_chip chips[] = {
    {"gfx90a", KRM_GC_VERSION(9, 4, 2), 0x3F, CDNA2},
    {"gfx942", KRM_GC_VERSION(9, 4, 3), 0x4C, CDNA3},
    {"gfx942", KRM_GC_VERSION(9, 4, 4), 0x4C, CDNA3},
    {"gfx950", KRM_GC_VERSION(9, 5, 0), 0x4F, CDNA4},
    {"gfx1030", KRM_GC_VERSION(10, 3, 0), 0x36, RDNA2},
    {"gfx1031", KRM_GC_VERSION(10, 3, 2), 0x37, RDNA2},
    {"gfx1032", KRM_GC_VERSION(10, 3, 4), 0x38, RDNA2},
    {"gfx1033", KRM_GC_VERSION(10, 3, 1), 0x39, RDNA2},
    {"gfx1034", KRM_GC_VERSION(10, 3, 5), 0x3E, RDNA2},
    {"gfx1035", KRM_GC_VERSION(10, 3, 3), 0x3D, RDNA2},
    {"gfx1036", KRM_GC_VERSION(10, 3, 6), 0x45, RDNA2},
    {"gfx1036", KRM_GC_VERSION(10, 3, 7), 0x45, RDNA2},
    {"gfx1100", KRM_GC_VERSION(11, 0, 0), 0x41, RDNA3(384), .kfd_needs_priv = true},
    {"gfx1101", KRM_GC_VERSION(11, 0, 3), 0x46, RDNA3(384), .kfd_needs_priv = true},
    {"gfx1102", KRM_GC_VERSION(11, 0, 2), 0x47, RDNA3(256), .kfd_needs_priv = true},
    {"gfx1103", KRM_GC_VERSION(11, 0, 1), 0x44, RDNA3(256), .kfd_needs_priv = true},
    {"gfx1103", KRM_GC_VERSION(11, 0, 4), 0x44, RDNA3(256)},
    {"gfx1150", KRM_GC_VERSION(11, 5, 0), 0x43, RDNA3(256)},
    {"gfx1151", KRM_GC_VERSION(11, 5, 1), 0x4A, RDNA3(384)},
    {"gfx1152", KRM_GC_VERSION(11, 5, 2), 0x55, RDNA3(256)},
    {"gfx1153", KRM_GC_VERSION(11, 5, 3), 0x58, RDNA3(256)},
    {"gfx1200", KRM_GC_VERSION(12, 0, 0), 0x48, RDNA4},
    {"gfx1201", KRM_GC_VERSION(12, 0, 1), 0x4E, RDNA4},
};

static const struct {
    const char *name;
    uint32_t gc_version;
} others[] = {
    {"gfx900", KRM_GC_VERSION(9, 0, 1)},   {"gfx902", KRM_GC_VERSION(9, 1, 0)},
    {"gfx902", KRM_GC_VERSION(9, 2, 2)},   {"gfx904", KRM_GC_VERSION(9, 2, 1)},
    {"gfx90c", KRM_GC_VERSION(9, 3, 0)},   {"gfx906", KRM_GC_VERSION(9, 4, 0)},
    {"gfx908", KRM_GC_VERSION(9, 4, 1)},   {"gfx1010", KRM_GC_VERSION(10, 1, 10)},
    {"gfx1011", KRM_GC_VERSION(10, 1, 2)}, {"gfx1012", KRM_GC_VERSION(10, 1, 1)},
    {"gfx1013", KRM_GC_VERSION(10, 1, 3)}, {"gfx1013", KRM_GC_VERSION(10, 1, 4)},
    {"gfx1154", KRM_GC_VERSION(11, 5, 4)}, {"gfx1250", KRM_GC_VERSION(12, 1, 0)},
};

const krm_chip *krm_chip_find(uint32_t gc_version)
{
    for (size_t i = 0; i < KRM_COUNT(chips); i++)
        if (chips[i].gc_version == gc_version)
            return &chips[i];
    return NULL;
}

const char *krm_other_chip_name(uint32_t gc_version)
{
    for (size_t i = 0; i < KRM_COUNT(others); i++)
        if (others[i].gc_version == gc_version)
            return others[i].name;
    return NULL;
}

const char *krm_chip_work_around(krm_chip *chip, const char *list)
{
    static const struct {
        char name[18];
        uint8_t offset;
        bool value;
    } known[] = {
#define WORKAROUND(name, field, value, assumption) {name, offsetof(krm_chip, field), value},
#include "base/workarounds.def"
    };
    for (size_t length; list && (length = krm_next_name(&list)); list += length) {
        size_t i = 0;
        while (!krm_is_name(known[i].name, list, length))
            if (++i == KRM_COUNT(known))
                return list;
        ((bool *)chip)[known[i].offset] = known[i].value;
    }
    return NULL;
}
