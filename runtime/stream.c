#include <stdlib.h>

#include "base/options.h"
#include "runtime/runtime.h"

krm_status krm_stream_create(krm_device *device, const krm_stream_options *options,
                             krm_stream **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return krm_null_argument(__func__);
    krm_stream_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_stream_options, options, &chosen));
    if (chosen.priority < -1 || chosen.priority > 1)
        return krm_fail(KRM_ERR_INVALID, "%d is not a priority; use -1, 0 or 1", chosen.priority);
    krm_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return krm_out_of_host_memory();
    stream->device = device;
    stream->priority = chosen.priority;
    pthread_mutex_init(&stream->setup_lock, NULL);
    pthread_mutex_init(&stream->staging_lock, NULL);
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->streams, stream, link);
    pthread_mutex_unlock(&device->lock);
    *out = stream;
    return KRM_OK;
}

void krm_stream_destroy(krm_stream *stream)
{
    if (!stream)
        return;
    krm_device *device = stream->device;
    /* After a failure the work never finishes. The queue then stops before its frees come due. */
    krm_stream_sync(stream);
    pthread_mutex_lock(&device->lock);
    krm_queue_destroy(stream->queue);
    LIST_REMOVE(stream, link);
    pthread_mutex_unlock(&device->lock);
    krm_release_later(device, stream->scratch);
    krm_release_later(device, stream->staging);
    pthread_mutex_destroy(&stream->staging_lock);
    pthread_mutex_destroy(&stream->setup_lock);
    free(stream);
}

krm_device *krm_stream_device(const krm_stream *stream)
{
    return stream ? stream->device : NULL;
}

krm_status krm_stream_sync(krm_stream *stream)
{
    if (!stream)
        return krm_null_argument(__func__);
    krm_queue *queue = stream->queue;
    if (!queue)
        return krm_gpu_status(&stream->device->gpu);
    return krm_queue_wait(queue, krm_queue_signal(queue));
}

static krm_status try_to_make_queue(void *context)
{
    krm_stream *stream = context;
    krm_queue *queue;
    KRM_TRY(krm_queue_create(&stream->device->gpu, stream->priority, stream->device->wait_mode,
                             &queue));
    stream->queue = queue;
    return KRM_OK;
}

krm_status krm_stream_make_queue(krm_stream *stream, krm_queue **out)
{
    KRM_TRY(krm_gpu_status(&stream->device->gpu));
    pthread_mutex_lock(&stream->setup_lock);
    krm_status status =
        stream->queue ? KRM_OK : krm_with_memory(stream->device, try_to_make_queue, stream);
    pthread_mutex_unlock(&stream->setup_lock);
    *out = stream->queue;
    return status;
}

/* The size for each wave cannot change under running waves, so scratch grows into a new buffer. */
static krm_status replace_scratch(krm_stream *stream, krm_queue *queue, uint64_t wave_bytes)
{
    krm_device *device = stream->device;
    krm_scratch_layout layout = krm_scratch_plan(&device->gpu, wave_bytes);
    krm_allocation *scratch;
    krm_status status = krm_allocate(device, KRM_MEMORY_DEVICE, layout.total_bytes, &scratch);
    if (status)
        return krm_fail(status, "the kernel's scratch could not be allocated: %s",
                        krm_last_error());
    status = krm_queue_set_scratch(queue, scratch->address, &layout);
    krm_release_later(device, status ? scratch : stream->scratch);
    if (!status) {
        stream->scratch = scratch;
        stream->scratch_wave_bytes = wave_bytes;
    }
    return status;
}

krm_status krm_stream_grow_scratch(krm_stream *stream, krm_queue *queue, uint64_t wave_bytes)
{
    pthread_mutex_lock(&stream->setup_lock);
    krm_status status = wave_bytes > stream->scratch_wave_bytes
                            ? replace_scratch(stream, queue, wave_bytes)
                            : KRM_OK;
    pthread_mutex_unlock(&stream->setup_lock);
    return status;
}
