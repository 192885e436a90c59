/* Hands a dispatch to the shader cores, for PM4 and AQL alike. */
#include <stdlib.h>

#include "vgpu/engines/engine.h"
#include "vgpu/timeline.h"

#define MAX_GROUP_SIZE 1024

void engine_split_grid(vgpu_dispatch *dispatch, unsigned dimension, uint32_t items)
{
    uint32_t block = KRM_MAX(dispatch->block[dimension], 1);
    dispatch->groups[dimension] = (uint32_t)krm_div_up(items, block);
    dispatch->last_block[dimension] = items % block ? items % block : block;
}

/* The hardware may give a wave any slot, so every slot must be backed. */
static bool check_scratch(vgpu_queue *queue, uint32_t tmpring_size, uint64_t va)
{
    const vgpu_chip *chip = queue->config.chip;
    uint64_t waves = tmpring_size & TMPRING_WAVES_MASK;
    uint64_t wave_bytes =
        (uint64_t)(tmpring_size >> TMPRING_WAVE_SIZE_SHIFT) * queue->family->scratch_granule;
    waves *= queue->family->scratch_per_engine ? chip->shader_engines : 1;
    waves *= (unsigned)__builtin_popcount(queue->all_dies);
    vgpu_window part;
    return !waves || !wave_bytes ||
           engine_translate(queue, va + waves * wave_bytes - 1, 1, VGPU_READ | VGPU_WRITE, &part);
}

static bool check_limits(vgpu_queue *queue, const vgpu_dispatch *dispatch)
{
    const uint32_t *block = dispatch->block;
    uint64_t size = (uint64_t)block[0] * block[1] * block[2];
    if (!size || size > MAX_GROUP_SIZE)
        return engine_reject(queue, "a workgroup of %u by %u by %u must have 1 to %u work-items",
                             block[0], block[1], block[2], MAX_GROUP_SIZE);
    uint32_t lds =
        ((dispatch->rsrc2 & RSRC2_LDS_MASK) >> RSRC2_LDS_SHIFT) * queue->family->lds_granule;
    if (lds > queue->config.chip->lds_bytes)
        return engine_reject(queue, "it asks for %u bytes of LDS, and %s has %u", lds,
                             queue->config.chip->name, queue->config.chip->lds_bytes);
    return true;
}

static bool run_shader(vgpu_queue *queue, vgpu_lane lane, vgpu_dispatch *dispatch,
                       uint64_t scratch_va, bool barrier, bool drained)
{
    const vgpu_queue_config *config = &queue->config;
    dispatch->chip = config->chip;
    dispatch->memory = config->memory;
    dispatch->lds_aperture = config->lds_aperture;
    dispatch->private_aperture = config->private_aperture;
    dispatch->check = config->check;
    dispatch->stop = &queue->kill_waves;
    dispatch->interrupt = config->events->interrupt;
    dispatch->interrupt_context = config->context;
    engine_flush_counters(queue);

    if (config->plants && !plants_begin_dispatch(queue, dispatch, scratch_va))
        return false;
    vgpu_dispatch_result result = {.outcome = VGPU_FINISHED};
    if (queue->checker)
        vgpu_check_launch(queue->checker, barrier);
    bool has_groups = dispatch->groups[0] && dispatch->groups[1] && dispatch->groups[2];
    if (has_groups && config->run_timed)
        config->run_timed(config->gpu, drained, dispatch, &result);
    else if (has_groups)
        vgpu_shader_run(dispatch, &result);
    plants_end_dispatch(queue, &result);
    if (queue->checker)
        vgpu_check_dispatch(queue->checker, lane, dispatch, scratch_va, &result);
    free(result.accesses);

    if (result.outcome == VGPU_PAGE_FAULT && config->events->shader_fault) {
        config->events->shader_fault(config->context, result.fault_va, result.fault_rights);
        return true;
    }
    if (result.outcome == VGPU_PAGE_FAULT)
        config->events->page_fault(config->context, result.fault_va, result.fault_rights);
    else if (result.outcome == VGPU_HALTED)
        config->events->hang(config->context);
    return result.outcome == VGPU_FINISHED || (result.outcome == VGPU_STOPPED && !queue->stop);
}

bool engine_launch(vgpu_queue *queue, vgpu_lane lane, vgpu_dispatch *dispatch, uint64_t scratch_va)
{
    if (!check_limits(queue, dispatch) ||
        (scratch_va && !check_scratch(queue, dispatch->tmpring_size, scratch_va)))
        return false;

    engine_gap *gap = &queue->gap;
    bool barrier =
        gap->follows_dispatch && gap->waited && queue->position <= gap->host_may_know_from;
    /* For time, the host is taken to wait whenever it could, so that the run repeats. */
    bool drained = gap->waited || gap->host_may_know_from != UINT64_MAX;
    queue->dispatches++;
    queue->barriers += barrier;
    gap->follows_dispatch = true;
    gap->waited = false;
    gap->host_may_know_from = UINT64_MAX;
    gap->signal_count = 0;
    vgpu_timeline_dispatch(dispatch, barrier);
    bool ran =
        queue->config.null || run_shader(queue, lane, dispatch, scratch_va, barrier, drained);
    vgpu_timeline_finish();
    return ran;
}
