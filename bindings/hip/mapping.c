/* Virtual memory. Kermes makes the memory as it maps a range, so a handle is good for one map. */
#include <stdlib.h>

#include "bindings/hip/internal.h"

struct ihipMemGenericAllocationHandle {
    hip_device *device;
    size_t size;
    bool used;
};

static hipError_t check_kind(const hipMemAllocationProp *kind, hip_device **out)
{
    if (!kind || kind->type != hipMemAllocationTypePinned ||
        kind->location.type != hipMemLocationTypeDevice || hip_device_at(kind->location.id, out))
        return hipErrorInvalidValue;
    return kind->requestedHandleType ? HIP_LACKS("sharing virtual memory") : hipSuccess;
}

hipError_t hipMemGetAllocationGranularity(size_t *out, const hipMemAllocationProp *kind, int which)
{
    hip_device *device;
    HIP_NEED(out && (unsigned)which <= hipMemAllocationGranularityRecommended,
             hipErrorInvalidValue);
    HIP_CHECK(check_kind(kind, &device));
    *out = KRM_GRANULE;
    return hip_done(hipSuccess);
}

hipError_t hipMemAddressReserve(void **out, size_t size, size_t alignment, void *hint,
                                unsigned long long flags)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && size && !flags && !(alignment & (alignment - 1)), hipErrorInvalidValue);
    HIP_NEED(alignment <= KRM_GRANULE, HIP_LACKS("a reservation aligned to over 2 MiB"));
    /* A kernel may run from one reservation into the next if they touch, and its barriers go by
     * the one that it was given. So no address is granted. */
    (void)hint;
    krm_malloc_options options = {sizeof options, .reserve = true};
    return hip_done(hip_from(krm_malloc_ex(device->krm, size, &options, out)));
}

/* Kermes refuses a reservation of another device, so the one that accepts has it. */
static hipError_t on_its_device(krm_status (*call)(krm_device *, void *, size_t), void *ptr,
                                size_t size)
{
    krm_status status = KRM_ERR_INVALID;
    for (int i = 0; ptr && size && status == KRM_ERR_INVALID && i < hip_device_count; i++)
        status = call(hip_devices[i].krm, ptr, size);
    return hip_done(hip_from(status));
}

static krm_status free_reservation(krm_device *device, void *ptr, size_t size)
{
    hip_allocation listed;
    (void)size;
    return hip_find_allocation(ptr, &listed) ? KRM_ERR_INVALID : krm_free(device, ptr);
}

hipError_t hipMemAddressFree(void *ptr, size_t size)
{
    return on_its_device(free_reservation, ptr, size);
}

hipError_t hipMemUnmap(void *ptr, size_t size)
{
    return on_its_device(krm_unmap, ptr, size);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *out, size_t size,
                        const hipMemAllocationProp *kind, unsigned long long flags)
{
    hip_device *device;
    HIP_NEED(out && size && size % KRM_GRANULE == 0 && !flags, hipErrorInvalidValue);
    HIP_CHECK(check_kind(kind, &device));
    HIP_NEED(size <= device->properties.totalGlobalMem && (*out = malloc(sizeof **out)),
             hipErrorOutOfMemory);
    **out = (struct ihipMemGenericAllocationHandle){device, size, false};
    return hip_done(hipSuccess);
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle)
{
    HIP_NEED(handle, hipErrorInvalidValue);
    free(handle);
    return hip_done(hipSuccess);
}

hipError_t hipMemMap(void *ptr, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle,
                     unsigned long long flags)
{
    HIP_NEED(ptr && handle && size && size <= handle->size && !offset && !flags,
             hipErrorInvalidValue);
    HIP_NEED(!handle->used, HIP_LACKS("mapping one handle twice"));
    HIP_CHECK(hip_from(krm_map(handle->device->krm, ptr, size)));
    handle->used = true;
    return hip_done(hipSuccess);
}

/* Its own device can always read and write it. */
hipError_t hipMemSetAccess(void *ptr, size_t size, const hipMemAccessDesc *rights, size_t count)
{
    hip_allocation it;
    HIP_NEED(size && rights && count && hip_locate(ptr, &it), hipErrorInvalidValue);
    for (size_t i = 0; i < count; i++)
        HIP_NEED(rights[i].location.id == it.device->ordinal || !rights[i].flags,
                 HIP_LACKS("giving a peer access to virtual memory"));
    return hip_done(hipSuccess);
}
