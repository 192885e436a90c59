#include "base/chips.h"

#include <stddef.h>

#include "base/pm4.h"
#include "base/registers.h"
#include "base/util.h"

/* Sources: ELF machines and LDS, LLVM AMDGPUUsage.rst; scratch, Mesa ac_get_scratch_tmpring_size;
 * DMA, Mesa cp_dma_max_byte_count; acquires, Mesa gfx10_cs_emit_cache_flush; the release, Linux
 * gfx_v11_0_ring_emit_fence; PRIV, Linux kfd_dbg_has_cwsr_workaround and kfdtest Dispatch.cpp;
 * wave save, Linux WG_CONTEXT_DATA_SIZE_PER_CU (VGPRs, SGPRs, LDS and hardware registers). */
static const krm_chip chips[] = {
    {
        .name = "gfx1100",
        .gc_version = KRM_GC_VERSION(11, 0, 0),
        .elf_machine = 0x41,
        .generic_machine = 0x54,
        .lds_bytes = 65536,
        .lds_granule = 512,
        .rsrc3_register = COMPUTE_PGM_RSRC3,
        .scratch_granule = 256,
        .max_scratch_granules = 0x7FFF,
        .scratch_waves_per_cu = 32,
        .max_dma_bytes = 32768 - 256,
        .acquire_data = PM4_GCR_GLK_INV | PM4_GCR_GLV_INV | PM4_GCR_GL1_INV,
        .acquire_code = PM4_GCR_GLI_INV,
        .release_host = PM4_EVENT(PM4_EVENT_CACHE_FLUSH_AND_INV_TS, PM4_EVENT_INDEX_END_OF_PIPE) |
                        PM4_RELEASE_GLM_WB | PM4_RELEASE_GLM_INV | PM4_RELEASE_GL2_WB |
                        PM4_RELEASE_SEQ_FORWARD | PM4_RELEASE_POLICY_BYPASS,
        .kfd_needs_priv = true,
        .wave_save_bytes_per_cu = 0x60000 + 0x4000 + 0x10000 + 0x1000,
    },
};

const krm_chip *krm_chip_find(uint32_t gc_version)
{
    for (size_t i = 0; i < KRM_COUNT(chips); i++)
        if (chips[i].gc_version == gc_version)
            return &chips[i];
    return NULL;
}
