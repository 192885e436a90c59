#include <stdlib.h>

#include "base/options.h"
#include "base/util.h"
#include "runtime/runtime.h"

#define DEFAULT_STACK_BYTES 4096

krm_status krm_device_count(int *out)
{
    return out ? krm_gpu_count(out) : krm_null_argument(__func__);
}

krm_status krm_device_open(int index, const krm_device_options *options, krm_device **out)
{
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
    krm_status status = krm_gpu_open(index, chosen.path, &device->gpu);
    if (status) {
        free(device);
        return status;
    }
    device->wait_mode = chosen.wait;
    device->stack_bytes = chosen.stack_bytes ? (uint32_t)KRM_MIN(chosen.stack_bytes, UINT32_MAX)
                                             : DEFAULT_STACK_BYTES;

    pthread_mutex_init(&device->lock, NULL);
    pthread_mutex_init(&device->cache_lock, NULL);
    krm_heap_init(&device->heap, &device->gpu, chosen.memory_limit);
    status = krm_stream_create(device, NULL, &device->uploads);
    if (status)
        krm_device_close(device);
    else
        *out = device;
    return status;
}

void krm_device_close(krm_device *device)
{
    if (!device)
        return;
    while (!LIST_EMPTY(&device->streams))
        krm_stream_destroy(LIST_FIRST(&device->streams));
    krm_forget_cached_kernels(device);
    while (!LIST_EMPTY(&device->modules))
        krm_module_close(LIST_FIRST(&device->modules));
    krm_heap_finish(&device->heap);
    krm_gpu_close(&device->gpu);
    pthread_mutex_destroy(&device->cache_lock);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

const krm_device_info *krm_device_get_info(const krm_device *device)
{
    return device ? &device->gpu.info : NULL;
}
