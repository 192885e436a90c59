/* Streams, and the order between the null stream and the blocking ones. */
#include <stdlib.h>

#include "bindings/hip/internal.h"

static hipError_t add_stream(hip_device *device, int priority, hip_stream **out)
{
    hip_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return hipErrorOutOfMemory;
    /* In HIP the lower number is the more urgent. */
    krm_stream_options options = {sizeof options, -priority};
    if (hip_from(krm_stream_create(device->krm, &options, &stream->krm)) ||
        hip_from(krm_event_create(device->krm, NULL, &stream->tail))) {
        krm_stream_destroy(stream->krm);
        free(stream);
        return hipErrorOutOfMemory;
    }
    stream->device = device;
    stream->priority = priority;
    stream->next = device->streams;
    *out = device->streams = stream;
    return hipSuccess;
}

hipError_t hip_make_stream(hip_device *device, unsigned flags, int priority, hip_stream **out)
{
    pthread_mutex_lock(&device->lock);
    hip_stream *stream = device->streams;
    while (stream && (stream->live || stream->priority != priority))
        stream = stream->next;
    hipError_t error = stream ? hipSuccess : add_stream(device, priority, &stream);
    if (!error) {
        bool blocks = !(flags & hipStreamNonBlocking);
        stream->flags = flags;
        stream->side = blocks ? &device->blocking_side : &stream->alone;
        stream->other_side = blocks ? &device->null_side : &stream->nobody;
        stream->seen_round = 0;
        stream->belongs_to_thread = false;
        stream->live = true;
        *out = stream;
    }
    pthread_mutex_unlock(&device->lock);
    return error;
}

/* The round moves on before `fresh` falls, so a thread that reads them in the other order, without
 * the lock, always sees one or the other. */
static krm_status record_tails(hip_device *device, hip_side *side)
{
    uint64_t round = ++side->round;
    side->fresh = false;
    krm_status status = KRM_OK;
    for (hip_stream *member = device->streams; member && !status; member = member->next) {
        if (member->side == side && atomic_exchange(&member->fresh, false)) {
            member->tail_round = round;
            status = krm_event_record(member->tail, member->krm);
        }
    }
    return status;
}

krm_status hip_wait_event(hip_stream *stream, krm_event *event)
{
    krm_status status = krm_stream_wait_event(stream->krm, event);
    if (hip_has_host_functions())
        stream->risky_waits++;
    return status;
}

hipError_t hip_follow_other_side(hip_stream *stream)
{
    hip_device *device = stream->device;
    hip_side *side = stream->other_side;
    pthread_mutex_lock(&device->lock);
    krm_status status = side->fresh ? record_tails(device, side) : KRM_OK;
    for (hip_stream *member = device->streams; member && !status; member = member->next)
        if (member->side == side && member->tail_round > stream->seen_round)
            status = hip_wait_event(stream, member->tail);
    if (!status)
        stream->seen_round = side->round;
    pthread_mutex_unlock(&device->lock);
    return hip_from(status);
}

hipError_t hip_run(hip_stream *stream, const hip_command *command)
{
    switch (command->type) {
    case hipGraphNodeTypeKernel:
        return hip_from(krm_launch_ex(stream->krm, &command->launch, NULL));
    case hipGraphNodeTypeHost:
        return hip_run_host_function(stream, command->host);
    case hipGraphNodeTypeMemcpy:
    case hipGraphNodeTypeMemset:
        return hip_run_transfer(stream, &command->transfer);
    default:
        return hipSuccess;
    }
}

hipError_t hip_submit(hip_stream *stream, const hip_command *command)
{
    if (stream->capture)
        return hip_capture_command(stream, command);
    HIP_TRY(hip_begin_command(stream));
    return hip_end_command(stream, hip_run(stream, command));
}

static hipError_t destroy(hip_stream *stream)
{
    hip_abandon_capture(stream);
    hipError_t error = hip_from(krm_stream_sync(stream->krm));
    stream->live = false;
    return error;
}

static pthread_key_t thread_streams;

static void end_thread(void *list)
{
    hip_stream **streams = list;
    for (int i = 0; i < hip_device_count; i++)
        if (streams[i])
            destroy(streams[i]);
    free(list);
}

static void make_key(void)
{
    pthread_key_create(&thread_streams, end_thread);
}

hipError_t hip_thread_stream(hip_stream **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    hip_device *device;
    HIP_TRY(hip_current_device(&device));
    pthread_once(&once, make_key);
    hip_stream **streams = pthread_getspecific(thread_streams);
    if (!streams) {
        streams = calloc(HIP_MAX_DEVICES, sizeof(hip_stream *));
        if (!streams || pthread_setspecific(thread_streams, streams)) {
            free(streams);
            return hipErrorOutOfMemory;
        }
    }
    hip_stream **own = &streams[device->ordinal];
    if (!*own) {
        HIP_TRY(hip_make_stream(device, hipStreamDefault, 0, own));
        (*own)->belongs_to_thread = true;
    }
    *out = *own;
    return hipSuccess;
}

hipError_t hipStreamCreateWithPriority(hipStream_t *out, unsigned flags, int priority)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && flags <= hipStreamNonBlocking, hipErrorInvalidValue);
    return hip_done(hip_make_stream(device, flags, (priority > 0) - (priority < 0), out));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *out, unsigned flags)
{
    return hipStreamCreateWithPriority(out, flags, 0);
}

hipError_t hipStreamCreate(hipStream_t *out)
{
    return hipStreamCreateWithFlags(out, hipStreamDefault);
}

hipError_t hipStreamDestroy(hipStream_t stream)
{
    HIP_NEED(!hip_is_null_stream(stream) && stream != hipStreamPerThread, hipErrorInvalidHandle);
    HIP_NEED(stream->live, hipErrorContextIsDestroyed);
    return hip_done(destroy(stream));
}

hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 1;
    if (greatest)
        *greatest = -1;
    return hip_done(hipSuccess);
}

#define GIVE_FIELD(out, handle, field)           \
    hip_stream *stream;                          \
    HIP_NEED(out, hipErrorInvalidValue);         \
    HIP_CHECK(hip_find_stream(handle, &stream)); \
    *(out) = stream->field;                      \
    return hip_done(hipSuccess)

hipError_t hipStreamGetFlags(hipStream_t handle, unsigned *out)
{
    GIVE_FIELD(out, handle, flags);
}

hipError_t hipStreamGetPriority(hipStream_t handle, int *out)
{
    GIVE_FIELD(out, handle, priority);
}

hipError_t hipStreamGetDevice(hipStream_t handle, hipDevice_t *out)
{
    GIVE_FIELD(out, handle, device->ordinal);
}

HIP_EXPORT int hipGetStreamDeviceId(hipStream_t handle)
{
    hip_stream *stream;
    return hip_find_stream(handle, &stream) ? -1 : stream->device->ordinal;
}

/* The null stream has not finished until the blocking ones have. */
static hipError_t wait_for(hipStream_t handle, uint64_t timeout_ns)
{
    hip_stream *stream;
    HIP_TRY(hip_find_stream(handle, &stream));
    HIP_TRY(hip_check_not_capturing(stream));
    if (hip_is_null_stream(handle))
        HIP_TRY(hip_begin_command(stream));
    return hip_from(krm_stream_wait(stream->krm, timeout_ns));
}

hipError_t hipStreamSynchronize(hipStream_t handle)
{
    return hip_done(wait_for(handle, KRM_FOREVER));
}

hipError_t hipStreamQuery(hipStream_t handle)
{
    return hip_done(wait_for(handle, 0));
}
