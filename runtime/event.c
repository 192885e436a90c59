/* Events, and the waits that hold a stream and not its caller. */
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/host.h"
#include "base/options.h"
#include "runtime/watcher.h"

krm_status krm_event_create(krm_device *device, const krm_event_options *options, krm_event **out)
{
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(__func__, device, out));
    krm_event_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_event_options, options, &chosen));
    krm_event *event = malloc(sizeof *event);
    if (!event)
        return krm_out_of_host_memory();
    *event = (krm_event){.device = device, .timed = chosen.timed};
    pthread_mutex_init(&event->lock, NULL);
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->events, event, link);
    pthread_mutex_unlock(&device->lock);
    *out = event;
    return KRM_OK;
}

void krm_event_destroy(krm_event *event)
{
    if (!event || krm_is_inherited(event->device))
        return;
    pthread_mutex_lock(&event->device->lock);
    LIST_REMOVE(event, link);
    pthread_mutex_unlock(&event->device->lock);
    krm_release_later(event->device, event->timestamp);
    pthread_mutex_destroy(&event->lock);
    free(event);
}

static krm_status check_event(const char *call, const krm_event *event, bool pointers_given)
{
    return krm_check_call(call, event ? event->device : NULL, pointers_given);
}

/* Each record has a slot of its own, since the one before may yet be written. */
static krm_status queue_timestamp(krm_stream *stream, krm_allocation **out)
{
    KRM_TRY(krm_allocate(stream->device, KRM_MEMORY_HOST, sizeof(uint64_t), out));
    krm_status status = krm_queue_timestamp(&stream->client, (*out)->address);
    if (status)
        krm_release_later(stream->device, *out);
    return status;
}

krm_status krm_event_record(krm_event *event, krm_stream *stream)
{
    KRM_TRACE_CALL();
    KRM_TRY(check_event(__func__, event, stream));
    if (stream->device != event->device)
        return krm_fail(KRM_ERR_INVALID,
                        "the event and the stream are of different devices; record it on its own");
    if (stream->capture && event->timed)
        return krm_refuse_in_capture("a timed event cannot be recorded");
    if (stream->capture || event->capture)
        krm_capture_record(event, stream);
    if (stream->capture)
        return KRM_OK;
    KRM_TRY(krm_stream_ready(stream));
    krm_allocation *timestamp = NULL;
    if (event->timed)
        KRM_TRY(queue_timestamp(stream, &timestamp));
    uint64_t value = krm_stream_signal(stream);
    pthread_mutex_lock(&event->lock);
    krm_allocation *old = event->timestamp;
    event->queue = stream->client.queue;
    event->value = value;
    event->timestamp = timestamp;
    pthread_mutex_unlock(&event->lock);
    krm_release_later(event->device, old);
    return KRM_OK;
}

typedef struct mark {
    krm_queue *queue;
    uint64_t value;
} mark;

static mark mark_of(krm_event *event)
{
    pthread_mutex_lock(&event->lock);
    mark recorded = {event->queue, event->value};
    pthread_mutex_unlock(&event->lock);
    return recorded;
}

static bool is_pending(mark recorded)
{
    return recorded.queue && !krm_queue_reached(recorded.queue, recorded.value);
}

krm_status krm_event_wait(krm_event *event, uint64_t timeout_ns)
{
    KRM_TRACE_CALL();
    KRM_TRY(check_event(__func__, event, true));
    if (event->capture)
        return krm_refuse_in_capture("the host cannot wait for an event");
    mark recorded = mark_of(event);
    return recorded.queue
               ? krm_wait(event->device, recorded.queue, recorded.value, krm_deadline(timeout_ns))
               : KRM_OK;
}

static krm_status read_clock(krm_event *event, uint64_t *out)
{
    pthread_mutex_lock(&event->lock);
    bool stamped = event->timestamp, pending = is_pending((mark){event->queue, event->value});
    if (stamped && !pending)
        *out = *(const uint64_t *)event->timestamp->address;
    pthread_mutex_unlock(&event->lock);
    if (!stamped)
        return krm_fail(KRM_ERR_INVALID,
                        "the event has no time; create it with `timed`, and record it");
    return pending ? krm_fail(KRM_ERR_TIMEOUT, "the event has not finished; wait for it first")
                   : KRM_OK;
}

krm_status krm_event_elapsed(krm_event *start, krm_event *end, int64_t *out_ns)
{
    KRM_TRY(check_event(__func__, start, end && out_ns));
    if (start->device != end->device)
        return krm_fail(
            KRM_ERR_INVALID,
            "the events are of different devices, whose clocks differ; time each device alone");
    uint64_t first, last;
    KRM_TRY(read_clock(start, &first));
    KRM_TRY(read_clock(end, &last));
    *out_ns = (int64_t)((double)(int64_t)(last - first) * 1e6 / start->device->gpu.clock_khz);
    return KRM_OK;
}

krm_status krm_event_fd(krm_event *event, int *out_fd)
{
    if (out_fd)
        *out_fd = -1;
    KRM_TRY(check_event(__func__, event, out_fd));
    if (event->capture)
        return krm_refuse_in_capture("the host cannot wait for an event");
    mark recorded = mark_of(event);
    bool pending = is_pending(recorded);
    int fd = eventfd(!pending, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return krm_out_of_descriptors();
    krm_status status = KRM_OK;
    if (pending) {
        krm_queue_expose(recorded.queue, recorded.value);
        krm_watch watch = {krm_queue_timeline(recorded.queue), recorded.value,
                           .device = event->device, .target_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
        status = watch.target_fd < 0 ? krm_out_of_descriptors() : krm_watcher_add(watch);
    }
    if (status)
        close(fd);
    else
        *out_fd = fd;
    return status;
}

static krm_status await_outside(krm_stream *stream, const krm_condition *condition)
{
    KRM_TRY(krm_queue_await(&stream->client, condition));
    stream->outside_wait_at = stream->client.horizon;
    return KRM_OK;
}

/* For news that the GPU cannot watch itself: it waits on a flag, which the watcher raises. */
static krm_status relay(krm_stream *stream, krm_watch watch)
{
    krm_allocation *flag;
    krm_status status = krm_allocate(stream->device, KRM_MEMORY_HOST, sizeof *watch.flag, &flag);
    if (status) {
        if (!watch.timeline)
            close(watch.source_fd);
        return status;
    }
    watch.device = stream->device;
    watch.target_fd = -1;
    watch.flag = (_Atomic uint64_t *)flag->address;
    *watch.flag = 0;
    status = krm_watcher_add(watch);
    /* Should the queue refuse the wait, the flag is kept for the watcher until the device closes.
     */
    if (!status)
        KRM_TRY(await_outside(stream, &(krm_condition){.address = flag->address, .value = 1}));
    krm_release_later(stream->device, flag);
    return status;
}

krm_status krm_stream_follow(krm_stream *stream, krm_device *source, krm_queue *queue,
                             uint64_t value)
{
    if (!is_pending((mark){queue, value}))
        return krm_gpu_status(&stream->device->gpu);
    if (stream->capture)
        return krm_refuse_in_capture("a stream cannot wait for work outside the graph");
    KRM_TRY(krm_stream_ready(stream));
    if (queue == stream->client.queue) {
        krm_queue_follow(&stream->client, value);
        return KRM_OK;
    }
    if (source != stream->device)
        krm_queue_expose(queue, value);
    const krm_timeline *timeline = krm_queue_timeline(queue);
    krm_condition condition;
    KRM_TRY(krm_timeline_condition(&stream->device->gpu, timeline, value, &condition));
    krm_watch watch = {timeline, value, .device = stream->device, .target_fd = -1};
    if (!condition.value)
        return relay(stream, watch);
    if (source == stream->device)
        return krm_queue_await(&stream->client, &condition);
    KRM_TRY(await_outside(stream, &condition));
    return krm_watcher_add(watch);
}

krm_status krm_stream_wait_event(krm_stream *stream, krm_event *event)
{
    KRM_TRACE_CALL();
    KRM_TRY(check_event(__func__, event, stream));
    KRM_TRY(krm_gpu_status(&event->device->gpu));
    if (event->capture)
        return krm_capture_join(stream, event);
    mark recorded = mark_of(event);
    return krm_stream_follow(stream, event->device, recorded.queue, recorded.value);
}

static krm_status duplicate(int fd, int *out)
{
    *out = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (*out < 0 && errno == EBADF)
        return krm_fail(KRM_ERR_INVALID, "descriptor %d is not open; pass one that is", fd);
    return *out < 0 ? krm_out_of_descriptors() : KRM_OK;
}

/* Polling a dma-buf itself would also wait for fences that are added later. */
static krm_status snapshot_fences(int fd, int *out)
{
    struct dma_buf_export_sync_file fences = {.flags = DMA_BUF_SYNC_RW};
    if (!ioctl(fd, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &fences)) {
        *out = fences.fd;
        return KRM_OK;
    }
    if (ioctl(fd, SYNC_IOC_FILE_INFO, &(struct sync_file_info){0}))
        return krm_fail(KRM_ERR_INVALID,
                        "descriptor %d gives no fence: %s; pass a dma-buf or a sync_file", fd,
                        strerror(errno));
    return duplicate(fd, out);
}

static krm_status wait_for_descriptor(const char *call, krm_stream *stream, int fd,
                                      krm_status (*take)(int fd, int *out))
{
    if (!stream)
        return krm_null_argument(call);
    if (stream->capture)
        return krm_refuse_in_capture("a stream cannot wait for a fence");
    KRM_TRY(krm_stream_ready(stream));
    krm_watch watch = {0};
    KRM_TRY(take(fd, &watch.source_fd));
    return relay(stream, watch);
}

krm_status krm_stream_wait_fence(krm_stream *stream, int fd)
{
    return KRM_TRACED(wait_for_descriptor(__func__, stream, fd, snapshot_fences));
}

krm_status krm_stream_wait_readable(krm_stream *stream, int fd)
{
    return KRM_TRACED(wait_for_descriptor(__func__, stream, fd, duplicate));
}
