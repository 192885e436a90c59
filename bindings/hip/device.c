/* Opens the GPUs on first use, and keeps each thread's current one. */
#include <stdlib.h>
#include <unistd.h>

#include "bindings/hip/internal.h"

#define LEAST_STACK_BYTES 4096
#define PRINT_BYTES KRM_MIB(4)

hip_device *hip_devices;
_Atomic int hip_device_count;
pid_t hip_opener;

/* Keeps the GPUs that a list such as "2,0" names, up to its first wrong entry. */
static int keep_visible(const char *list, krm_device **gpus, int count)
{
    if (!list)
        return count;
    krm_device *kept[HIP_MAX_DEVICES];
    int kept_count = 0;
    for (char *end; *list; list = end + (*end == ',')) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= count)
            break;
        if (gpus[index])
            kept[kept_count++] = gpus[index];
        gpus[index] = NULL;
    }
    for (int i = 0; i < count; i++) {
        krm_device_close(gpus[i]);
        gpus[i] = i < kept_count ? kept[i] : NULL;
    }
    return kept_count;
}

static bool set_up(hip_device *device, krm_device *gpu, int ordinal)
{
    *device = (hip_device){gpu, ordinal, .stack_bytes = LEAST_STACK_BYTES};
    device->pool = (struct ihipMemPoolHandle_t){device, {0, true, true, true, 0}};
    pthread_mutex_init(&device->lock, NULL);
    if (hip_describe(device) || krm_stream_create(gpu, NULL, &device->recorder) ||
        hip_make_stream(device, hipStreamDefault, 0, &device->null_stream))
        return false;
    device->null_stream->side = &device->null_side;
    device->null_stream->other_side = &device->blocking_side;
    return true;
}

static void open_all(void)
{
    krm_device *gpus[HIP_MAX_DEVICES];
    int present = 0, count = 0, ready = 0;
    krm_device_count(&present);
    /* As in ROCm, a GPU that cannot be used gets no number. */
    for (int i = 0; i < KRM_MIN(present, HIP_MAX_DEVICES); i++)
        count += !krm_device_open(i, NULL, &gpus[count]);
    if (present && !count)
        hip_say("%s", krm_last_error());
    const char *list = getenv("HIP_VISIBLE_DEVICES");
    count = keep_visible(getenv("ROCR_VISIBLE_DEVICES"), gpus, count);
    count = keep_visible(list && *list ? list : getenv("CUDA_VISIBLE_DEVICES"), gpus, count);
    hip_devices = count ? calloc((size_t)count, sizeof *hip_devices) : NULL;
    for (int i = 0; i < count; i++) {
        if (hip_devices && set_up(&hip_devices[ready], gpus[i], ready))
            ready++;
        else
            krm_device_close(gpus[i]);
    }
    hip_opener = getpid();
    hip_device_count = ready;
}

hipError_t hip_open_devices(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_all);
    return hip_device_count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipInit(unsigned flags)
{
    return hip_done(flags ? hipErrorInvalidValue : hip_open_devices());
}

hipError_t hipRuntimeGetVersion(int *out)
{
    HIP_NEED(out, hipErrorInvalidValue);
    *out = hip_serves_rocm_6() ? 60400000 : HIP_VERSION;
    return hip_done(hipSuccess);
}

hipError_t hipDriverGetVersion(int *out)
{
    return hipRuntimeGetVersion(out);
}

hipError_t hipGetDeviceCount(int *out)
{
    HIP_NEED(out, hipErrorInvalidValue);
    hipError_t error = hip_open_devices();
    *out = hip_device_count;
    return hip_done(error);
}

hipError_t hipDeviceGet(hipDevice_t *out, int ordinal)
{
    hip_device *device;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_CHECK(hip_device_at(ordinal, &device));
    *out = ordinal;
    return hip_done(hipSuccess);
}

hipError_t hipGetDevice(int *out)
{
    return hipDeviceGet(out, hip_this_thread.device);
}

hipError_t hipSetDevice(int ordinal)
{
    return hipDeviceGet(&hip_this_thread.device, ordinal);
}

/* Kermes's wait, which spins briefly and then sleeps, serves every way of scheduling. */
hipError_t hipSetDeviceFlags(unsigned flags)
{
    hip_device *device;
    unsigned schedule = flags & hipDeviceScheduleMask;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(flags < 2 * hipDeviceLmemResizeToMax && !(schedule & (schedule - 1)),
             hipErrorInvalidValue);
    device->flags = schedule;
    return hip_done(hipSuccess);
}

hipError_t hipGetDeviceFlags(unsigned *out)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out, hipErrorInvalidValue);
    *out = device->flags;
    return hip_done(hipSuccess);
}

hipError_t hip_sync_device(hip_device *device)
{
    /* A host function comes here through exit, and would wait for itself. */
    if (hip_this_thread.holds_stream)
        return hipErrorIllegalState;
    for (hip_stream *stream = device->streams; stream; stream = stream->next)
        HIP_TRY(hip_from(krm_stream_sync(stream->krm)));
    return hipSuccess;
}

hipError_t hipDeviceSynchronize(void)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_CHECK(hip_check_implicit_wait(device, hipErrorStreamCaptureUnsupported));
    return hip_done(hip_sync_device(device));
}

/* As in ROCm, modules and events outlive it. */
hipError_t hipDeviceReset(void)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_CHECK(hip_sync_device(device));
    for (hip_stream *stream = device->streams; stream; stream = stream->next)
        if (stream != device->null_stream && !stream->belongs_to_thread)
            hipStreamDestroy(stream);
    hip_free_all(device);
    device->flags = 0;
    return hip_done(hip_from(krm_device_trim(device->krm)));
}

hipError_t hipDeviceGetLimit(size_t *out, hipLimit limit)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && (unsigned)limit <= hipLimitMallocHeapSize, hipErrorInvalidValue);
    *out = limit == hipLimitStackSize        ? device->stack_bytes
           : limit == hipLimitPrintfFifoSize ? PRINT_BYTES
                                             : 0;
    return hip_done(hipSuccess);
}

hipError_t hipDeviceSetLimit(hipLimit limit, size_t value)
{
    size_t present;
    HIP_CHECK(hipDeviceGetLimit(&present, limit));
    hip_device *device = &hip_devices[hip_this_thread.device];
    if (value <= present)
        return hipSuccess;
    HIP_NEED(limit == hipLimitStackSize, hipErrorUnsupportedLimit);
    HIP_NEED(value <= KRM_KIB(128), hipErrorInvalidValue);
    HIP_NEED(!device->has_code, hipErrorSetOnActiveProcess);
    device->stack_bytes = value;
    krm_device_set_stack(device->krm, (uint32_t)value);
    return hipSuccess;
}

/* No AMD GPU has these choices. */
hipError_t hipDeviceSetCacheConfig(hipFuncCache wish)
{
    return hip_done((unsigned)wish > hipFuncCachePreferEqual ? hipErrorInvalidValue : hipSuccess);
}

hipError_t hipDeviceSetSharedMemConfig(hipSharedMemConfig wish)
{
    return hip_done((unsigned)wish > hipSharedMemBankSizeEightByte ? hipErrorInvalidValue
                                                                   : hipSuccess);
}

hipError_t hipDeviceGetCacheConfig(hipFuncCache *out)
{
    HIP_NEED(out, hipErrorInvalidValue);
    *out = hipFuncCachePreferNone;
    return hip_done(hipSuccess);
}

hipError_t hipDeviceGetSharedMemConfig(hipSharedMemConfig *out)
{
    HIP_NEED(out, hipErrorInvalidValue);
    *out = hipSharedMemBankSizeFourByte;
    return hip_done(hipSuccess);
}

/* A peer's mapping has another address in Kermes, which HIP cannot express. */
hipError_t hipDeviceCanAccessPeer(int *out, int ordinal, int peer)
{
    hip_device *device;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_CHECK(hip_device_at(ordinal, &device));
    HIP_CHECK(hip_device_at(peer, &device));
    *out = false;
    return hip_done(hipSuccess);
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags)
{
    (void)peer;
    return hip_done(flags ? hipErrorInvalidValue : hipErrorInvalidDevice);
}

hipError_t hipDeviceDisablePeerAccess(int peer)
{
    return hipDeviceEnablePeerAccess(peer, 0);
}
