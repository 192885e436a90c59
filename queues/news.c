/* A stream may read what another wrote once the host knows that to have finished, and must then
 * invalidate its caches first. The GPU's `news` tell a queue when: they count the times that the
 * host has seen a timeline rise, and below the count is a bit for each queue that is exposed, so
 * that the host could learn of its progress in some other way. */
#include "queues/internal.h"

#define ONE_ITEM ((uint64_t)1 << KRM_MAX_TIMELINES)

void krm_queue_take_news(krm_queue *queue)
{
    queue->news_seen = queue->gpu->news & -ONE_ITEM;
    queue->hazards.owed |= KRM_INVALIDATE;
    queue->emitter.selected = NULL; /* a new program may have the address of a freed one */
}

void krm_queue_expose_locked(krm_queue *queue, uint64_t value)
{
    queue->exposed_until = KRM_MAX(queue->exposed_until, value);
    if (!(atomic_load_explicit(&queue->gpu->news, memory_order_relaxed) & queue->own_news))
        queue->gpu->news |= queue->own_news;
}

void krm_queue_expose(krm_queue *queue, uint64_t value)
{
    krm_lock_take(&queue->lock);
    krm_queue_expose_locked(queue, value);
    krm_lock_release(&queue->lock);
}

static void announce(krm_queue *queue)
{
    krm_hazards *hazards = &queue->hazards;
    uint64_t reached = krm_timeline_value(&queue->timeline);
    uint64_t exposed = queue->gpu->news & queue->own_news;
    queue->gpu->news += ONE_ITEM - (reached >= queue->exposed_until ? exposed : 0);
    queue->announced = reached;
    if (reached >= queue->horizon)
        krm_hazards_finish(hazards);
    else if (reached >= queue->signalled)
        hazards->finished = KRM_MAX(hazards->finished, queue->signalled_at);
    if (KRM_TRACING)
        krm_trace_finished_commands(queue);
}

bool krm_queue_reached(krm_queue *queue, uint64_t value)
{
    if (value <= queue->announced)
        return true;
    if (!krm_timeline_reached(&queue->timeline, value))
        return false;
    krm_lock_take(&queue->lock);
    announce(queue);
    krm_lock_release(&queue->lock);
    return true;
}
