/* All that stands between a queue's commands: hazards, news, new code, and the copy engine. */
#include "queues/internal.h"

/* SDMA does not share L2, so what it wrote may be stale there. */
void krm_queue_join_copies(krm_queue *queue)
{
    if (!queue->copies_done)
        return;
    uint32_t *p = krm_pm4_wait(krm_queue_cursor(queue), queue->gpu->chip, queue->copies_done, 1);
    queue->copies_done = queue->copies.traits = queue->copies.count = 0;
    krm_queue_submit(queue, krm_emit_barrier(&queue->emitter, p, KRM_FLUSH_L2),
                     &(krm_submission){.every_die = true});
}

static bool meets_copies(const krm_queue *queue, const krm_footprint *footprint)
{
    if ((footprint->traits | queue->copies.traits) & KRM_ORDERED)
        return true;
    for (uint32_t i = 0; i < footprint->count; i++)
        for (uint32_t j = 0; j < queue->copies.count; j++)
            if (krm_accesses_conflict(&footprint->accesses[i], &queue->copies.accesses[j]))
                return true;
    return false;
}

static uint32_t prepare(krm_queue *queue, const krm_footprint *footprint, bool on_sdma)
{
    if (queue->copies_done && !on_sdma && meets_copies(queue, footprint))
        krm_queue_join_copies(queue);
    if (footprint->traits & KRM_ORDERED)
        krm_queue_expose_locked(queue, queue->signalled + 1);
    if (KRM_TRACING)
        krm_trace_footprint(queue, footprint);
    return queue->gpu->full_sync ? KRM_HEAVIEST : 0;
}

uint32_t krm_queue_track(krm_queue *queue, const krm_footprint *footprint, uint64_t code_epoch)
{
    krm_hazards *hazards = &queue->hazards;
    if (krm_queue_has_news(queue))
        krm_queue_take_news(queue);
    if (code_epoch > queue->code_epoch) {
        queue->code_epoch = code_epoch;
        hazards->owed |= KRM_NEW_CODE | KRM_INVALIDATE;
        krm_forget_registers(&queue->emitter);
    }
    /* A job may land on any die (Linux amdgpu_xcp_select_scheds), each with its own caches. */
    if (queue->transport == KRM_TRANSPORT_JOBS)
        hazards->owed |= KRM_NEW_CODE | KRM_INVALIDATE | KRM_SHARED;
    uint32_t forced = prepare(queue, footprint, false);
    return forced | krm_track_kernel(hazards, footprint);
}

uint32_t krm_queue_track_transfer(krm_queue *queue, const krm_footprint *footprint, bool on_sdma)
{
    uint32_t forced = prepare(queue, footprint, on_sdma);
    return forced | krm_track_transfer(&queue->hazards, footprint) |
           (queue->transport == KRM_TRANSPORT_JOBS ? KRM_SHARED : 0);
}
