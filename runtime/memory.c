/* Allocating, freeing and looking up memory. */
#include "base/options.h"
#include "base/util.h"
#include "runtime/runtime.h"

typedef struct request {
    krm_device *device;
    krm_buffer wanted;
    krm_allocation **out;
} request;

/* Sizes near 2^64, such as a negative number's, would wrap when rounded up. */
krm_status krm_check_size(uint64_t size)
{
    if (size >> KRM_ADDRESS_BITS)
        return krm_fail(KRM_ERR_NO_MEMORY, "%zu bytes exceed the GPU's address space; ask for less",
                        (size_t)size);
    return KRM_OK;
}

static krm_status try_to_allocate(void *context)
{
    const request *asked = context;
    krm_heap *heap = &asked->device->heap;
    krm_memory_kind kind = asked->wanted.kind;
    if ((*asked->out = krm_heap_reuse(heap, kind, asked->wanted.size)))
        return KRM_OK;
    krm_reclaim_or_signal(asked->device);
    if ((*asked->out = krm_heap_reuse(heap, kind, asked->wanted.size)))
        return KRM_OK;
    return krm_heap_grow(heap, kind, asked->wanted.size, asked->out);
}

krm_status krm_allocate(krm_device *device, krm_memory_kind kind, uint64_t size,
                        krm_allocation **out)
{
    KRM_TRY(krm_gpu_owned(&device->gpu));
    KRM_TRY(krm_check_size(size));
    return krm_with_memory(device, try_to_allocate,
                           &(request){device, {.kind = kind, .size = size}, out});
}

static krm_status try_to_dedicate(void *context)
{
    const request *asked = context;
    krm_device *device = asked->device;
    krm_reclaim_or_signal(device);
    krm_status status = krm_heap_dedicate(&device->heap, asked->wanted, NULL, asked->out);
    /* A chosen address may be held by memory that was freed, or is only being kept. */
    if (status != KRM_ERR_INVALID)
        return status;
    if (!krm_give_back_memory(device))
        return KRM_ERR_NO_MEMORY;
    return krm_heap_dedicate(&device->heap, asked->wanted, NULL, asked->out);
}

krm_status krm_allocate_dedicated(krm_device *device, krm_buffer wanted, krm_allocation **out)
{
    KRM_TRY(krm_check_size(wanted.size));
    return krm_with_memory(device, try_to_dedicate, &(request){device, wanted, out});
}

static krm_status allocate_for_caller(const char *call, krm_device *device, krm_buffer wanted,
                                      void **out)
{
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(call, device, out));
    if (!wanted.size)
        return KRM_OK;
    krm_allocation *allocation;
    KRM_TRY(wanted.address || wanted.kind >= KRM_HEAP_KINDS
                ? krm_allocate_dedicated(device, wanted, &allocation)
                : krm_allocate(device, wanted.kind, wanted.size, &allocation));
    *out = (void *)allocation->address;
    return KRM_OK;
}

krm_status krm_malloc(krm_device *device, size_t size, void **out)
{
    KRM_TRACE_CALL();
    return allocate_for_caller(__func__, device,
                               (krm_buffer){.kind = KRM_MEMORY_DEVICE, .size = size}, out);
}

krm_status krm_malloc_host(krm_device *device, size_t size, void **out)
{
    KRM_TRACE_CALL();
    return allocate_for_caller(__func__, device,
                               (krm_buffer){.kind = KRM_MEMORY_HOST, .size = size}, out);
}

krm_status krm_malloc_ex(krm_device *device, size_t size, const krm_malloc_options *options,
                         void **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    krm_malloc_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_malloc_options, options, &chosen));
    KRM_TRY(krm_check_size(size));
    if ((uintptr_t)chosen.address % KRM_GRANULE || (uintptr_t)chosen.address >> KRM_ADDRESS_BITS)
        return krm_fail(KRM_ERR_INVALID,
                        "%p cannot be chosen; use a multiple of KRM_GRANULE below 2^47",
                        chosen.address);
    if (chosen.reserve && chosen.shareable)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "a reservation cannot be shared; allocate the memory whole");
    krm_buffer wanted = {
        .kind = chosen.reserve     ? KRM_MEMORY_RESERVED
                : chosen.shareable ? KRM_MEMORY_SHAREABLE
                                   : KRM_MEMORY_DEVICE,
        .size = chosen.reserve ? krm_align_up(size, KRM_GRANULE) : size,
        .address = (uintptr_t)chosen.address,
    };
    return allocate_for_caller(__func__, device, wanted, out);
}

krm_status krm_find_to_free(krm_device *device, const void *ptr, krm_allocation **out)
{
    *out = krm_heap_find_start(&device->heap, (uintptr_t)ptr);
    if (!*out || (*out)->is_kept || (*out)->block->buffer.kind == KRM_MEMORY_CODE)
        return krm_fail(KRM_ERR_INVALID,
                        "%p is not the start of a live allocation of this device; free each "
                        "pointer once, on the device that made it",
                        ptr);
    if ((*out)->block->buffer.kind == KRM_MEMORY_REGISTERED)
        return krm_fail(KRM_ERR_INVALID,
                        "%p was registered, not allocated; use krm_host_unregister", ptr);
    return KRM_OK;
}

void krm_free_locked(krm_device *device, krm_allocation *allocation)
{
    if (allocation->block->pieces)
        krm_unmap_pieces(device, allocation->block, allocation->address,
                         allocation->address + allocation->size);
    krm_release_later_locked(device, allocation);
}

krm_status krm_free(krm_device *device, void *ptr)
{
    KRM_TRACE_CALL();
    if (!ptr)
        return KRM_OK;
    KRM_TRY(krm_check_call(__func__, device, true));
    krm_allocation *allocation;
    pthread_mutex_lock(&device->lock);
    krm_status status = krm_find_to_free(device, ptr, &allocation);
    if (!status)
        krm_free_locked(device, allocation);
    pthread_mutex_unlock(&device->lock);
    return status;
}

bool krm_find_pointer(krm_device *device, uint64_t address, krm_pointer_info *out)
{
    pthread_mutex_lock(&device->lock);
    const krm_allocation *allocation = krm_heap_find(&device->heap, address);
    bool found = allocation;
    if (found) {
        const krm_block *block = allocation->block;
        *out = (krm_pointer_info){(void *)allocation->address, allocation->size,
                                  krm_memory_is_host(block->buffer.kind)};
        found = !block->pieces || krm_find_mapped(block, address, out);
    }
    pthread_mutex_unlock(&device->lock);
    return found;
}

krm_status krm_pointer_query(krm_device *device, const void *ptr, krm_pointer_info *out)
{
    KRM_TRY(krm_check_call(__func__, device, out));
    if (krm_find_pointer(device, (uintptr_t)ptr, out))
        return KRM_OK;
    *out = (krm_pointer_info){0};
    return krm_fail(KRM_ERR_NOT_FOUND,
                    "%p is in no live allocation of this device; use memory from krm_malloc or "
                    "krm_malloc_host on it, or map or register the range",
                    ptr);
}
