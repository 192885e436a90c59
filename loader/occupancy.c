/* How many of a kernel's blocks the hardware holds at once. Sources: LLVM AMDGPUUsage.rst,
 * "compute_pgm_rsrc1"; AMDGPUBaseInfo.cpp, getVGPRAllocGranule and getMaxWorkGroupsPerCU. */
#include "base/registers.h"
#include "base/util.h"
#include "loader/code.h"

#define VGPR_GRANULES_PER_SIMD 64
#define SGPR_GRANULE 16
#define BARRIERS_PER_CU 16u

uint32_t krm_vgpr_count(const krm_chip *chip, const krm_program *program)
{
    uint32_t granule = chip->has_wave32 && krm_wave_size(program) == 64 ? 4 : 8;
    return (RSRC1_VGPR_BLOCKS(program->descriptor.rsrc1) + 1) * granule;
}

uint32_t krm_cus_per_block(const krm_program *program)
{
    return program->descriptor.rsrc1 & RSRC1_WGP_MODE ? 2 : 1;
}

uint32_t krm_resident_waves(const krm_chip *chip, const krm_program *program)
{
    uint32_t vgprs = chip->vgpr_bytes_per_cu / chip->simds_per_cu / (4 * krm_wave_size(program));
    uint64_t granules = krm_div_up(krm_vgpr_count(chip, program), vgprs / VGPR_GRANULES_PER_SIMD);
    uint64_t waves = KRM_MIN(chip->waves_per_simd, VGPR_GRANULES_PER_SIMD / granules);
    if (chip->sgprs_per_simd) {
        uint32_t sgprs = (RSRC1_SGPR_BLOCKS(program->descriptor.rsrc1) + 1) * 8;
        waves = KRM_MIN(waves, chip->sgprs_per_simd / krm_align_up(sgprs, SGPR_GRANULE));
    }
    return (uint32_t)waves * chip->simds_per_cu * krm_cus_per_block(program);
}

uint32_t krm_resident_blocks(const krm_chip *chip, const krm_program *program, uint32_t threads,
                             uint32_t shared_bytes)
{
    uint32_t cus = krm_cus_per_block(program);
    uint64_t waves = krm_div_up(threads, krm_wave_size(program));
    uint64_t blocks = krm_resident_waves(chip, program) / waves;
    if (waves > 1)
        blocks = KRM_MIN(blocks, (uint64_t)BARRIERS_PER_CU * cus);
    uint64_t lds = krm_div_up(program->descriptor.lds_bytes + shared_bytes, chip->lds_granule);
    return (uint32_t)(lds ? KRM_MIN(blocks, cus * (chip->lds_bytes / chip->lds_granule) / lds)
                          : blocks);
}

uint32_t krm_waves_per_simd(const krm_chip *chip, const krm_program *program, uint32_t threads,
                            uint32_t blocks)
{
    return (uint32_t)krm_div_up(blocks * krm_div_up(threads, krm_wave_size(program)),
                                (uint64_t)krm_cus_per_block(program) * chip->simds_per_cu);
}
