/* What a program can learn of a pointer, and its hints about one. */
#include <string.h>

#include "bindings/hip/internal.h"

static hipPointerAttribute_t attributes_of(const hip_allocation *it, const void *ptr)
{
    return (hipPointerAttribute_t){
        .type = it->kind == HIP_DEVICE    ? hipMemoryTypeDevice
                : it->kind == HIP_MANAGED ? hipMemoryTypeManaged
                                          : hipMemoryTypeHost,
        .device = it->device->ordinal,
        .devicePointer = (void *)ptr,
        .hostPointer = it->kind == HIP_DEVICE ? NULL : (void *)ptr,
        .isManaged = it->kind == HIP_MANAGED,
        .allocationFlags = it->flags,
    };
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *out, const void *ptr)
{
    hip_allocation it;
    HIP_NEED(out && ptr, hipErrorInvalidValue);
    *out = hip_locate(ptr, &it) ? attributes_of(&it, ptr)
                                : (hipPointerAttribute_t){.device = hipInvalidDeviceId};
    return hip_done(hipSuccess);
}

#define GIVE(value) return memcpy(out, &(value), sizeof(value)), hip_done(hipSuccess)

hipError_t hipPointerGetAttribute(void *out, hipPointer_attribute attribute, void *ptr)
{
    hip_allocation it;
    HIP_NEED(out && ptr && hip_locate(ptr, &it), hipErrorInvalidValue);
    hipPointerAttribute_t known = attributes_of(&it, ptr);
    /* ROCm writes these as a bool and 32 bits, where CUDA's are wider. */
    const bool managed = known.isManaged, mapped = true;
    const uint32_t size = (uint32_t)it.size;
    switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
        GIVE(known.type);
    case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER:
        GIVE(known.devicePointer);
    case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
        HIP_NEED(known.hostPointer, hipErrorInvalidValue);
        GIVE(known.hostPointer);
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED:
        GIVE(managed);
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        GIVE(known.device);
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        GIVE(it.base);
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE:
        GIVE(size);
    case HIP_POINTER_ATTRIBUTE_MAPPED:
        GIVE(mapped);
    default:
        return hip_done(HIP_LACKS("that attribute of hipPointerGetAttribute"));
    }
}

hipError_t hipMemGetAddressRange(void **out_base, size_t *out_size, void *ptr)
{
    hip_allocation it;
    HIP_NEED(hip_locate(ptr, &it), hipErrorNotFound);
    if (out_base)
        *out_base = it.base;
    if (out_size)
        *out_size = it.size;
    return hip_done(hipSuccess);
}

hipError_t hipMemPtrGetInfo(void *ptr, size_t *out_size)
{
    HIP_NEED(out_size, hipErrorInvalidValue);
    *out_size = 0;
    return hip_done(ptr && hipMemGetAddressRange(NULL, out_size, ptr) ? hipErrorInvalidValue
                                                                      : hipSuccess);
}

hipError_t hipHostGetDevicePointer(void **out, void *host, unsigned flags)
{
    hip_allocation it;
    HIP_NEED(out && !flags && hip_locate(host, &it), hipErrorInvalidValue);
    *out = host;
    return hip_done(hipSuccess);
}

hipError_t hipHostGetFlags(unsigned *out, void *host)
{
    hip_allocation it;
    HIP_NEED(out && hip_locate(host, &it), hipErrorInvalidValue);
    *out = it.flags;
    return hip_done(hipSuccess);
}

/* Nothing migrates, so a hint is only checked. */
static hipError_t check_hint(const void *ptr, size_t size, int ordinal)
{
    hip_allocation it;
    hip_device *device;
    HIP_NEED(size && hip_locate(ptr, &it) && size <= it.size - ((const char *)ptr - it.base),
             hipErrorInvalidValue);
    return hip_done(ordinal == hipCpuDeviceId ? hipSuccess : hip_device_at(ordinal, &device));
}

hipError_t hipMemAdvise(const void *ptr, size_t size, hipMemoryAdvise advice, int ordinal)
{
    return check_hint(ptr, size, advice <= hipMemAdviseUnsetReadMostly ? hipCpuDeviceId : ordinal);
}

hipError_t hipMemPrefetchAsync(const void *ptr, size_t size, int ordinal, hipStream_t handle)
{
    hip_stream *stream;
    HIP_CHECK(hip_find_stream(handle, &stream));
    return check_hint(ptr, size, ordinal);
}

hipError_t hipStreamAttachMemAsync(hipStream_t handle, void *ptr, size_t size, unsigned flags)
{
    (void)flags;
    return hipMemPrefetchAsync(ptr, KRM_MAX(size, 1), hipCpuDeviceId, handle);
}
