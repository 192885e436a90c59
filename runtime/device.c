#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/options.h"
#include "base/util.h"
#include "runtime/print.h"
#include "runtime/watcher.h"

#define DEFAULT_STACK_BYTES 4096
#define CLOSE_PATIENCE_NS KRM_MILLISECONDS(2000)

krm_status krm_device_count(int *out)
{
    return out ? krm_gpu_count(out) : krm_null_argument(__func__);
}

krm_status krm_device_open(int index, const krm_device_options *options, krm_device **out)
{
    KRM_TRACE_CALL();
    if (!out)
        return krm_null_argument(__func__);
    *out = NULL;
    krm_device_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_device_options, options, &chosen));
    if ((unsigned)chosen.wait > KRM_WAIT_SLEEP)
        return krm_fail(KRM_ERR_INVALID, "%d is not a way to wait; use a krm_wait_mode value",
                        (int)chosen.wait);
    krm_device *device = calloc(1, sizeof *device);
    if (!device)
        return krm_out_of_host_memory();
    krm_status status = krm_gpu_open(index, &chosen, &device->gpu);
    if (status) {
        free(device);
        return status;
    }
    device->gpu.describe_fault = krm_describe_fault;
    device->wait_mode = device->gpu.chip->avoids_interrupts ? KRM_WAIT_SPIN : chosen.wait;
    krm_device_set_stack(device, (uint32_t)KRM_MIN(chosen.stack_bytes, UINT32_MAX));

    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->cache_lock, NULL);
    pthread_mutex_init(&device->recording_lock, NULL);
    krm_hazards_init(&device->recording_hazards, KRM_TRACKERS - 1);
    krm_heap_init(&device->heap, &device->gpu, chosen.memory_limit);
    status = krm_stream_create(device, NULL, &device->uploads);
    if (status)
        krm_device_close(device);
    else
        *out = device;
    return status;
}

krm_status krm_wait(krm_device *device, krm_queue *queue, uint64_t value, uint64_t deadline_ns)
{
    KRM_TRY(device->printer ? krm_print_while_waiting(device, queue, value, deadline_ns)
                            : krm_queue_wait(queue, value, deadline_ns));
    return device->watched_waits ? krm_watcher_settle(device) : krm_gpu_status(&device->gpu);
}

krm_status krm_device_wait(krm_device *device, uint64_t deadline_ns)
{
    uint64_t values[KRM_MAX_TIMELINES];
    uint32_t count = device->lane_count;
    for (uint32_t i = 0; i < count; i++)
        values[i] =
            krm_queue_signal(device->lanes[i].queue, krm_queue_horizon(device->lanes[i].queue));
    for (uint32_t i = 0; i < count; i++)
        KRM_TRY(krm_wait(device, device->lanes[i].queue, values[i], deadline_ns));
    return KRM_OK;
}

krm_status krm_device_trim(krm_device *device)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, device, true));
    pthread_mutex_lock(&device->lock);
    krm_give_back_memory(device);
    pthread_mutex_unlock(&device->lock);
    for (uint32_t i = 0; i < device->lane_count; i++)
        krm_queue_stop_if_idle(device->lanes[i].queue);
    return KRM_OK;
}

/* Closing must not replace the explanation of the failure that led to it. */
static void finish_work(krm_device *device)
{
    char error[KRM_ERROR_BYTES];
    snprintf(error, sizeof error, "%s", krm_last_error());
    /* It polls: a sleep would leave a fence that the kernel waits for when the queue goes. */
    uint64_t start_ns = krm_now_ns();
    while (krm_device_wait(device, 0) == KRM_ERR_TIMEOUT &&
           krm_now_ns() - start_ns < CLOSE_PATIENCE_NS)
        krm_sleep_ns(krm_poll_interval_ns(start_ns));
    krm_set_error("%s", error);
}

void krm_device_close(krm_device *device)
{
    KRM_TRACE_CALL();
    if (!device || krm_is_inherited(device))
        return;
    finish_work(device);
    while (!LIST_EMPTY(&device->streams))
        krm_stream_destroy(LIST_FIRST(&device->streams));
    while (!LIST_EMPTY(&device->events))
        krm_event_destroy(LIST_FIRST(&device->events));
    while (!LIST_EMPTY(&device->graphs))
        krm_graph_destroy(LIST_FIRST(&device->graphs));
    krm_watcher_forget(device);
    for (uint32_t i = 0; i < device->lane_count; i++)
        krm_queue_abandon(device->lanes[i].queue);
    /* The queues stop before any memory goes that abandoned work may be using. */
    for (uint32_t i = 0; i < device->lane_count; i++) {
        krm_queue_destroy(device->lanes[i].queue);
        pthread_mutex_destroy(&device->lanes[i].scratch_lock);
        free(device->lanes[i].known_pointers);
    }
    device->lane_count = 0;
    krm_forget_cached_kernels(device);
    while (!LIST_EMPTY(&device->modules))
        krm_module_close(LIST_FIRST(&device->modules));
    krm_print_close(device);
    krm_heap_finish(&device->heap);
    krm_gpu_close(&device->gpu);
    pthread_mutex_destroy(&device->recording_lock);
    pthread_mutex_destroy(&device->cache_lock);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

const krm_device_info *krm_device_get_info(const krm_device *device)
{
    return device ? &device->gpu.info : NULL;
}

krm_status krm_device_hardware(const krm_device *device, krm_hardware *out)
{
    return device && out ? krm_gpu_hardware(&device->gpu, out) : krm_null_argument(__func__);
}

void krm_device_set_stack(krm_device *device, uint32_t bytes)
{
    if (device)
        device->stack_bytes = bytes ? bytes : DEFAULT_STACK_BYTES;
}
