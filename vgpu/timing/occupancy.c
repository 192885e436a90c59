/* Source: LLVM's AMDGPUBaseInfo.cpp (getVGPRAllocGranule, getMaxWorkGroupsPerCU). */
#include "vgpu/timing/occupancy.h"

enum { BARRIERS_PER_CU = 16, MOST_CUS = 4096 };

static void limit_to(occupancy *o, uint64_t groups, timing_limit why)
{
    if (groups < o->groups) {
        o->groups = (unsigned)KRM_MAX(groups, 1);
        o->limit = why;
    }
}

occupancy occupancy_of(const run *r, const timing_constants *k)
{
    const vgpu_chip *chip = r->dispatch->chip;
    const uint32_t *size = r->dispatch->block;
    occupancy o = {.cus = r->spans_two_caches ? 2 : 1,
                   .waves = (unsigned)krm_div_up((uint64_t)size[0] * size[1] * size[2], r->lanes)};
    o.units = (unsigned)KRM_MIN(k->compute_units, MOST_CUS) / o.cus;
    o.simds = o.cus * chip->simds_per_cu;
    o.groups = o.simds * chip->waves_per_simd / o.waves;
    if (o.waves > 1)
        limit_to(&o, (uint64_t)BARRIERS_PER_CU * o.cus, LIMIT_WAVES);

    unsigned file = chip->vgpr_bytes_per_cu / chip->simds_per_cu / (4 * r->lanes);
    unsigned granule = file / 64;
    unsigned registers = (unsigned)krm_div_up(r->vgprs + r->agprs, granule) * granule;
    limit_to(&o, file / registers * o.simds / o.waves, LIMIT_REGISTERS);
    if (r->lds_bytes)
        limit_to(&o, chip->lds_bytes * o.cus / r->lds_bytes, LIMIT_LDS);
    if (r->scratch_wave_bytes)
        limit_to(&o, krm_div_up(r->scratch_slots / o.waves, o.units), LIMIT_SCRATCH);
    return o;
}
