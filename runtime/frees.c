/* Frees that never wait. A launch does no work for them: they are batched against snapshots of each
 * queue's timeline. */
#include "base/host.h"
#include "runtime/runtime.h"

static bool has_passed_seal(const krm_lane *lane)
{
    return krm_queue_reached(lane->queue, lane->sealed_frees_at);
}

/* Releases what no work can use any more. True if that was everything. */
static bool reclaim(krm_device *device)
{
    krm_lane *end = device->lanes + atomic_load_explicit(&device->lane_count, memory_order_relaxed);
    for (;;) {
        if (SLIST_EMPTY(&device->sealed_frees)) {
            if (SLIST_EMPTY(&device->open_frees))
                return true;
            device->sealed_frees = device->open_frees;
            SLIST_INIT(&device->open_frees);
            for (krm_lane *lane = device->lanes; lane < end; lane++)
                lane->sealed_frees_at = krm_queue_horizon(lane->queue);
        }
        for (const krm_lane *lane = device->lanes; lane < end; lane++)
            if (!has_passed_seal(lane))
                return false;
        for (krm_allocation *freed; (freed = SLIST_FIRST(&device->sealed_frees));) {
            SLIST_REMOVE_HEAD(&device->sealed_frees, link);
            krm_heap_release(&device->heap, freed);
        }
    }
}

/* A stream that nobody waits on signals seldom, which would keep frees pending. */
bool krm_reclaim_or_signal(krm_device *device)
{
    if (reclaim(device))
        return true;
    for (const krm_lane *lane = device->lanes; lane < device->lanes + device->lane_count; lane++)
        if (!has_passed_seal(lane))
            krm_queue_signal(lane->queue, lane->sealed_frees_at);
    return false;
}

bool krm_give_back_memory(krm_device *device)
{
    krm_stream *stream;
    LIST_FOREACH (stream, &device->streams, link)
        krm_drain_pool(stream);
    bool settled = krm_reclaim_or_signal(device);
    krm_heap_trim(&device->heap, 0);
    return settled;
}

krm_status krm_with_memory(krm_device *device, krm_status (*attempt)(void *), void *context)
{
    for (uint64_t start_ns = 0;;) {
        pthread_mutex_lock(&device->lock);
        krm_status status = attempt(context);
        bool settled = true;
        if (status == KRM_ERR_NO_MEMORY) {
            settled = krm_give_back_memory(device);
            status = attempt(context);
        }
        pthread_mutex_unlock(&device->lock);
        if (settled || status != KRM_ERR_NO_MEMORY)
            return status;
        KRM_TRY(krm_gpu_check(&device->gpu));
        start_ns = start_ns ? start_ns : krm_now_ns();
        krm_sleep_ns(krm_poll_interval_ns(start_ns));
    }
}

void krm_release_later_locked(krm_device *device, krm_allocation *allocation)
{
    krm_heap_hide(&device->heap, allocation);
    SLIST_INSERT_HEAD(&device->open_frees, allocation, link);
    reclaim(device);
}

void krm_release_later(krm_device *device, krm_allocation *allocation)
{
    if (!allocation)
        return;
    pthread_mutex_lock(&device->lock);
    krm_release_later_locked(device, allocation);
    pthread_mutex_unlock(&device->lock);
}
