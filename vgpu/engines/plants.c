/* The planted faults that take more than a line: see vgpu/plants.def. */
#include <stdlib.h>
#include <string.h>

#include "vgpu/engines/engine.h"

/* Bytes that a dispatch read, as they were then. Later dispatches get them in place of memory's. */
struct stale_run {
    stale_run *next;
    uint8_t *host, *fresh; /* memory's own bytes, while these stand in for them */
    size_t size;
    uint8_t bytes[];
};

static _Atomic uint64_t queues_made;

void plants_preempt_others(vgpu_queue *queue)
{
    queue->planted.queues_seen = ++queues_made;
}

void plants_resume(vgpu_queue *queue)
{
    if (!engine_has(queue, PLANT_LOST_REGISTERS) || queue->planted.queues_seen == queues_made)
        return;
    queue->planted.queues_seen = queues_made;
    queue->registers[COMPUTE_NUM_THREAD_X - ENGINE_FIRST_REGISTER] = 1;
}

static bool keeps_stale_data(const vgpu_queue *queue)
{
    return queue->config.engine == VGPU_AQL
               ? engine_has(queue, PLANT_NARROW_SCOPE)
               : engine_has(queue, PLANT_STALE_L2) || engine_has(queue, PLANT_EARLY_FLUSH);
}

void plants_forget(vgpu_queue *queue)
{
    for (stale_run *run; (run = queue->planted.stale); free(run))
        queue->planted.stale = run->next;
}

void plants_refresh(vgpu_queue *queue, vgpu_plant plant)
{
    if (engine_has(queue, plant))
        plants_forget(queue);
}

static bool runs_as_pm4(vgpu_queue *queue, const vgpu_dispatch *dispatch, uint64_t scratch_va)
{
    const vgpu_queue_config *config = &queue->config;
    bool lacks_bit =
        (engine_has(queue, PLANT_NEEDS_PRIV) && !(dispatch->rsrc1 & RSRC1_PRIV)) ||
        (engine_has(queue, PLANT_NEEDS_TRAP_BIT) && !(dispatch->rsrc2 & RSRC2_TRAP_PRESENT));
    if (lacks_bit && config->owner == VGPU_KFD_QUEUE)
        config->events->hang(config->context);
    else if (scratch_va && engine_has(queue, PLANT_PM4_SCRATCH))
        config->events->page_fault(config->context, scratch_va - 4096, VGPU_WRITE);
    else
        return true;
    return false;
}

bool plants_begin_dispatch(vgpu_queue *queue, const vgpu_dispatch *dispatch, uint64_t scratch_va)
{
    if (queue->config.engine == VGPU_PM4 && !runs_as_pm4(queue, dispatch, scratch_va))
        return false;
    /* Runs may overlap, so all are saved before any stands in. */
    for (stale_run *run = queue->planted.stale; run; run = run->next)
        if (memcmp(run->host, run->bytes, run->size) != 0)
            run->fresh = memcpy(run->bytes + run->size, run->host, run->size);
    for (stale_run *run = queue->planted.stale; run; run = run->next)
        if (run->fresh)
            memcpy(run->host, run->bytes, run->size);
    return true;
}

/* What the dispatch wrote stays. */
static void keep_writes(stale_run *run, const vgpu_dispatch_result *result)
{
    for (const vgpu_access *a = result->accesses; a < result->accesses + result->access_count;
         a++) {
        const uint8_t *start = KRM_MAX(a->host, run->host);
        const uint8_t *end = KRM_MIN(a->host + a->size, run->host + run->size);
        if (a->kind >= VGPU_ACCESS_WRITE && start < end)
            memcpy(run->fresh + (start - run->host), start, (size_t)(end - start));
    }
}

static void hold(vgpu_queue *queue, const vgpu_access *read)
{
    vgpu_window window;
    vgpu_memory *memory = queue->config.memory;
    if (!memory->find(memory, read->va, &window) || window.mtype == VGPU_MTYPE_UC)
        return;
    for (const stale_run *run = queue->planted.stale; run; run = run->next)
        if (run->host == read->host && run->size == read->size)
            return;
    stale_run *run = malloc(sizeof *run + 2 * read->size);
    if (!run)
        return; /* as if it had been evicted */
    *run = (stale_run){queue->planted.stale, (uint8_t *)read->host, NULL, read->size};
    memcpy(run->bytes, read->host, read->size);
    queue->planted.stale = run;
}

void plants_end_dispatch(vgpu_queue *queue, const vgpu_dispatch_result *result)
{
    if (!keeps_stale_data(queue))
        return;
    for (stale_run *run = queue->planted.stale; run; run = run->next)
        if (run->fresh)
            keep_writes(run, result);
    for (stale_run *run = queue->planted.stale; run; run->fresh = NULL, run = run->next)
        if (run->fresh)
            memcpy(run->host, run->fresh, run->size);
    for (size_t i = 0; i < result->access_count; i++)
        if (result->accesses[i].kind == VGPU_ACCESS_VECTOR_READ &&
            result->accesses[i].scope == VGPU_SCOPE_CU)
            hold(queue, &result->accesses[i]);
}
