#include <stdlib.h>

#include "bindings/hip/internal.h"

#define RELEASE_FLAGS \
    (hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem)

hipError_t hipEventCreateWithFlags(hipEvent_t *out, unsigned flags)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    bool timed = !(flags & hipEventDisableTiming);
    HIP_NEED(out && (flags & ~RELEASE_FLAGS) < 2 * hipEventInterprocess &&
                 __builtin_popcount(flags & RELEASE_FLAGS) <= 1 &&
                 !(timed && flags & hipEventInterprocess),
             hipErrorInvalidValue);
    hip_event *event = calloc(1, sizeof *event);
    HIP_NEED(event, hipErrorOutOfMemory);
    event->device = device;
    event->timed = timed;
    krm_event_options options = {sizeof options, timed};
    krm_status status = krm_event_create(device->krm, &options, &event->krm);
    if (status)
        free(event);
    else
        *out = event;
    return hip_done(hip_from(status));
}

hipError_t hipEventCreate(hipEvent_t *out)
{
    return hipEventCreateWithFlags(out, hipEventDefault);
}

hipError_t hipEventDestroy(hipEvent_t event)
{
    HIP_NEED(event, hipErrorInvalidHandle);
    krm_event_destroy(event->krm);
    free(event->frontier);
    free(event);
    return hip_done(hipSuccess);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t handle)
{
    hip_stream *stream;
    HIP_NEED(event, hipErrorInvalidHandle);
    HIP_CHECK(hip_find_stream(handle, &stream));
    if (stream->capture)
        return hip_done(hip_capture_record(stream, event));
    HIP_NEED(event->device == stream->device, hipErrorInvalidHandle);
    HIP_CHECK(hip_begin_command(stream));
    HIP_CHECK(hip_from(krm_event_record(event->krm, stream->krm)));
    atomic_store_explicit(&event->capture_id, 0, memory_order_relaxed);
    atomic_store_explicit(&event->recorded, true, memory_order_release);
    return hip_done(hip_end_command(stream, hipSuccess));
}

hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t handle, unsigned flags)
{
    return flags ? hip_done(HIP_LACKS("hipEventRecordExternal")) : hipEventRecord(event, handle);
}

hipError_t hipStreamWaitEvent(hipStream_t handle, hipEvent_t event, unsigned flags)
{
    hip_stream *stream;
    HIP_NEED(event, hipErrorInvalidHandle);
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_NEED(!flags, hipErrorInvalidValue);
    /* A replay cannot wait for work outside its capture, so the caller does. */
    if (stream->capture && !event->capture_id)
        return hip_done(hip_from(krm_event_wait(event->krm, KRM_FOREVER)));
    if (event->capture_id) {
        bool handled;
        hipError_t error = hip_capture_wait(stream, event, &handled);
        if (handled)
            return hip_done(error);
    }
    HIP_CHECK(hip_begin_command(stream));
    return hip_done(hip_end_command(stream, hip_from(hip_wait_event(stream, event->krm))));
}

static hipError_t wait_for(hip_event *event, uint64_t timeout_ns)
{
    HIP_TRY(event ? hip_check_event_not_captured(event) : hipErrorInvalidHandle);
    return hip_from(krm_event_wait(event->krm, timeout_ns));
}

hipError_t hipEventSynchronize(hipEvent_t event)
{
    return hip_done(wait_for(event, KRM_FOREVER));
}

hipError_t hipEventQuery(hipEvent_t event)
{
    return hip_done(wait_for(event, 0));
}

static bool has_time(const hip_event *event)
{
    return event && event->timed && event->recorded;
}

hipError_t hipEventElapsedTime(float *out_ms, hipEvent_t start, hipEvent_t end)
{
    int64_t ns;
    HIP_NEED(out_ms, hipErrorInvalidValue);
    HIP_NEED(has_time(start) && has_time(end) && start->device == end->device,
             hipErrorInvalidHandle);
    HIP_CHECK(hip_from(krm_event_elapsed(start->krm, end->krm, &ns)));
    *out_ms = (float)((double)ns / 1e6);
    return hip_done(hipSuccess);
}
