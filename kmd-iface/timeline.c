#include "kmd-iface/path.h"

krm_status krm_timeline_create(krm_gpu *gpu, uint32_t index, krm_timeline *out)
{
    *out =
        (krm_timeline){gpu, (_Atomic uint64_t *)(gpu->timelines + index * KRM_TIMELINE_BYTES), 0};
    return gpu->path->timeline_create ? gpu->path->timeline_create(out) : KRM_OK;
}

void krm_timeline_destroy(krm_timeline *timeline)
{
    if (timeline->sync_object)
        timeline->gpu->path->timeline_destroy(timeline);
}

krm_status krm_timeline_condition(krm_gpu *gpu, const krm_timeline *timeline, uint64_t value,
                                  krm_condition *out)
{
    *out = (krm_condition){0};
    if (timeline->gpu->path != gpu->path)
        return KRM_OK;
    out->value = value;
    out->timeline = (uintptr_t)timeline->value;
    return gpu->path->condition(gpu, timeline, out);
}

krm_status krm_timeline_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                              uint64_t value, uint64_t timeout_ns)
{
    return timeline->gpu->path->sleep(timeline, queue, value, timeout_ns);
}
