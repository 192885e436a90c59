#include <stdlib.h>

#include "base/host.h"
#include "base/options.h"
#include "runtime/runtime.h"

krm_status krm_stream_create(krm_device *device, const krm_stream_options *options,
                             krm_stream **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(__func__, device, out));
    krm_stream_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_stream_options, options, &chosen));
    if (chosen.priority < -1 || chosen.priority > 1)
        return krm_fail(KRM_ERR_INVALID, "%d is not a priority; use -1, 0 or 1", chosen.priority);
    krm_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return krm_out_of_host_memory();
    stream->device = device;
    stream->priority = chosen.priority;
    pthread_mutex_init(&stream->staging_lock, NULL);
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->streams, stream, link);
    pthread_mutex_unlock(&device->lock);
    *out = stream;
    return KRM_OK;
}

void krm_stream_destroy(krm_stream *stream)
{
    if (!stream || krm_is_inherited(stream->device))
        return;
    krm_device *device = stream->device;
    krm_capture_abandon(stream);
    if (stream->client.queue)
        krm_stream_signal(stream);
    pthread_mutex_lock(&device->lock);
    krm_drain_pool(stream);
    if (stream->lane)
        stream->lane->streams--;
    LIST_REMOVE(stream, link);
    pthread_mutex_unlock(&device->lock);
    krm_release_later(device, stream->staging);
    pthread_mutex_destroy(&stream->staging_lock);
    free(stream);
}

krm_device *krm_stream_device(const krm_stream *stream)
{
    return stream ? stream->device : NULL;
}

static krm_status wait_for(const char *call, krm_stream *stream, uint64_t timeout_ns)
{
    if (!stream)
        return krm_null_argument(call);
    KRM_TRY(krm_gpu_status(&stream->device->gpu));
    if (stream->capture)
        return krm_refuse_in_capture("the host cannot wait for a stream");
    krm_queue *queue = stream->client.queue;
    return queue ? krm_wait(stream->device, queue, krm_stream_signal(stream),
                            krm_deadline(timeout_ns))
                 : KRM_OK;
}

krm_status krm_stream_sync(krm_stream *stream)
{
    return KRM_TRACED(wait_for(__func__, stream, KRM_FOREVER));
}

krm_status krm_stream_wait(krm_stream *stream, uint64_t timeout_ns)
{
    return KRM_TRACED(wait_for(__func__, stream, timeout_ns));
}

static uint64_t most_scratch(krm_device *device)
{
    uint64_t most = 0;
    const krm_module *module;
    pthread_mutex_lock(&device->lock);
    LIST_FOREACH (module, &device->modules, link)
        for (size_t i = 0; i < module->code.program_count; i++)
            if (krm_scratch_fits(&module->kernels[i]))
                most = KRM_MAX(most, module->kernels[i].scratch_wave_bytes);
    pthread_mutex_unlock(&device->lock);
    return most;
}

krm_status krm_stream_prepare(krm_stream *stream)
{
    KRM_TRACE_CALL();
    if (!stream)
        return krm_null_argument(__func__);
    KRM_TRY(krm_stream_ready(stream));
    KRM_TRY(krm_queue_start(stream->client.queue, true));
    KRM_TRY(krm_stream_reserve_staging(stream));
    return krm_stream_grow_scratch(stream, most_scratch(stream->device));
}
