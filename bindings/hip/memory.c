/* Allocating and freeing. Managed memory is pinned host memory, which never migrates. */
#include <string.h>

#include "bindings/hip/internal.h"

#define PITCH_ALIGNMENT 256

static hipError_t allocate(void **out, size_t size, hip_memory_kind kind, unsigned flags)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_CHECK(hip_check_unsafe_call());
    HIP_NEED(out, hipErrorInvalidValue);
    return hip_done(hip_allocate(
        (hip_allocation){.size = size, .device = device, .kind = kind, .flags = flags}, out, NULL));
}

hipError_t hipMalloc(void **out, size_t size)
{
    return allocate(out, size, HIP_DEVICE, 0);
}

hipError_t hipExtMallocWithFlags(void **out, size_t size, unsigned flags)
{
    return flags ? hip_done(HIP_LACKS("hipExtMallocWithFlags with any flag"))
                 : hipMalloc(out, size);
}

hipError_t hipMallocPitch(void **out, size_t *out_pitch, size_t width, size_t rows)
{
    size_t size;
    HIP_NEED(out_pitch, hipErrorInvalidValue);
    *out_pitch = krm_align_up(width, PITCH_ALIGNMENT);
    HIP_NEED(*out_pitch >= width && !__builtin_mul_overflow(*out_pitch, rows, &size),
             hipErrorOutOfMemory);
    return hipMalloc(out, size);
}

hipError_t hipMalloc3D(hipPitchedPtr *out, hipExtent extent)
{
    size_t rows;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_NEED(!__builtin_mul_overflow(extent.height, extent.depth, &rows), hipErrorOutOfMemory);
    *out = make_hipPitchedPtr(NULL, 0, extent.width, extent.height);
    return hipMallocPitch(&out->ptr, &out->pitch, extent.width, rows);
}

hipError_t hipHostMalloc(void **out, size_t size, unsigned flags)
{
    const unsigned both = hipHostMallocCoherent | hipHostMallocNonCoherent;
    HIP_NEED((flags & both) != both, hipErrorInvalidValue);
    return allocate(out, size, HIP_PINNED, flags);
}

hipError_t hipHostAlloc(void **out, size_t size, unsigned flags)
{
    return hipHostMalloc(out, size, flags);
}

hipError_t hipMallocHost(void **out, size_t size)
{
    return hipHostMalloc(out, size, 0);
}

hipError_t hipMallocManaged(void **out, size_t size, unsigned flags)
{
    HIP_NEED(size && (flags == hipMemAttachGlobal || flags == hipMemAttachHost),
             hipErrorInvalidValue);
    return allocate(out, size, HIP_MANAGED, 0);
}

hipError_t hipHostRegister(void *ptr, size_t size, unsigned flags)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(ptr && size && flags < 2 * hipHostRegisterReadOnly, hipErrorInvalidValue);
    return hip_done(hip_allocate(
        (hip_allocation){ptr, size, device, HIP_REGISTERED, .flags = flags}, &ptr, NULL));
}

hipError_t hipHostUnregister(void *ptr)
{
    hip_allocation found, *owned;
    HIP_NEED(ptr, hipErrorInvalidValue);
    HIP_NEED(hip_find_allocation(ptr, &found) && found.kind == HIP_REGISTERED &&
                 (owned = hip_disown(ptr)),
             hipErrorHostMemoryNotRegistered);
    hip_release(owned);
    return hip_done(hipSuccess);
}

/* Kermes would not need the wait, but programs rely on it. */
hipError_t hipFree(void *ptr)
{
    hip_allocation found;
    HIP_CHECK(hip_open_devices());
    HIP_CHECK(hip_check_unsafe_call());
    if (!ptr)
        return hip_done(hipSuccess);
    HIP_NEED(hip_locate(ptr, &found) && found.kind != HIP_REGISTERED, hipErrorInvalidValue);
    HIP_CHECK(hip_sync_device(found.device));
    if (!found.holders)
        return hip_done(hip_from(krm_free(found.device->krm, ptr)));
    hip_allocation *owned = hip_disown(ptr);
    HIP_NEED(owned, hipErrorInvalidValue);
    hip_release(owned);
    return hip_done(hipSuccess);
}

hipError_t hipHostFree(void *ptr)
{
    return hipFree(ptr);
}

hipError_t hipFreeHost(void *ptr)
{
    return hipFree(ptr);
}

/* A graph's memory is allocated once, and lives as long as the graph does. What the stream has
 * freed in this capture is taken again. */
static hipError_t capture_allocation(hip_stream *stream, size_t size, void **out)
{
    hip_command command = {hipGraphNodeTypeMemAlloc, .allocation = hip_capture_reuse(stream, size)};
    if (command.allocation)
        *out = command.allocation->base;
    else
        HIP_TRY(
            hip_allocate((hip_allocation){.size = size, .device = stream->device, .in_graph = true},
                         out, &command.allocation));
    hipError_t error = size ? hip_capture_command(stream, &command) : hipSuccess;
    if (error) {
        hip_release(command.allocation);
        *out = NULL;
    }
    return error;
}

hipError_t hipMallocAsync(void **out, size_t size, hipStream_t handle)
{
    hip_stream *stream;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_CHECK(hip_find_stream(handle, &stream));
    return hip_done(stream->capture ? capture_allocation(stream, size, out)
                                    : hip_from(krm_malloc_async(stream->krm, size, out)));
}

hipError_t hipFreeAsync(void *ptr, hipStream_t handle)
{
    hip_stream *stream;
    hip_allocation found;
    HIP_CHECK(hip_find_stream(handle, &stream));
    if (!ptr)
        return hip_done(hip_serves_rocm_6() ? hipErrorInvalidValue : hipSuccess);
    if (!hip_find_allocation(ptr, &found)) {
        HIP_NEED(!stream->capture, hipErrorInvalidValue);
        /* It counts as a command, since whatever follows it may be given the memory. */
        HIP_CHECK(hip_begin_command(stream));
        return hip_done(hip_end_command(stream, hip_from(krm_free_async(stream->krm, ptr))));
    }
    HIP_NEED(found.kind == HIP_DEVICE && (!stream->capture || found.in_graph),
             hipErrorInvalidValue);
    hip_command command = {hipGraphNodeTypeMemFree, .allocation = hip_disown(ptr)};
    HIP_NEED(command.allocation, hipErrorInvalidValue);
    hipError_t error = hip_submit(stream, &command);
    hip_release(command.allocation);
    return hip_done(error);
}

/* Each device has one pool, which is Kermes's heap. Its settings are kept, and change nothing. */
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t *out, int ordinal)
{
    hip_device *device;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_CHECK(hip_device_at(ordinal, &device));
    *out = &device->pool;
    return hip_done(hipSuccess);
}

hipError_t hipDeviceGetMemPool(hipMemPool_t *out, int ordinal)
{
    return hipDeviceGetDefaultMemPool(out, ordinal);
}

hipError_t hipMallocFromPoolAsync(void **out, size_t size, hipMemPool_t pool, hipStream_t handle)
{
    hip_stream *stream;
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_NEED(pool == &stream->device->pool, hipErrorInvalidValue);
    return hipMallocAsync(out, size, handle);
}

hipError_t hipMemPoolTrimTo(hipMemPool_t pool, size_t kept_bytes)
{
    (void)kept_bytes;
    HIP_NEED(pool, hipErrorInvalidValue);
    return hip_done(hip_from(krm_device_trim(pool->device->krm)));
}

static hipError_t access_setting(hipMemPool_t pool, hipMemPoolAttr which, void *value, bool set)
{
    HIP_NEED(pool && value && (int)which > 0, hipErrorInvalidValue);
    if (which > hipMemPoolAttrReleaseThreshold)
        return hip_done(HIP_LACKS("reading a memory pool's statistics"));
    void *kept = &pool->attributes[which];
    memcpy(set ? kept : value, set ? value : kept,
           which == hipMemPoolAttrReleaseThreshold ? sizeof(uint64_t) : sizeof(int));
    return hip_done(hipSuccess);
}

hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr which, void *value)
{
    return access_setting(pool, which, value, true);
}

hipError_t hipMemPoolGetAttribute(hipMemPool_t pool, hipMemPoolAttr which, void *out)
{
    return access_setting(pool, which, out, false);
}
