/* Memory that someone else has too: the caller's own pages, and dma-bufs. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "memory/address_map.h"
#include "runtime/runtime.h"

typedef struct registration {
    krm_device *device;
    uint64_t address, size;
} registration;

static krm_status try_to_register(void *context)
{
    const registration *asked = context;
    krm_heap *heap = &asked->device->heap;
    uint64_t start = asked->address / KRM_PAGE_BYTES * KRM_PAGE_BYTES;
    uint64_t end = krm_align_up(asked->address + asked->size, KRM_PAGE_BYTES);
    const krm_block *other;
    TAILQ_FOREACH (other, &heap->registered, link)
        if (start < other->buffer.address + other->buffer.size && other->buffer.address < end)
            return krm_fail(KRM_ERR_INVALID,
                            "%p shares a page with the range registered at %p; register them as "
                            "one, or align them to pages",
                            (void *)asked->address, (void *)other->slots->address);
    krm_buffer wanted = {.kind = KRM_MEMORY_REGISTERED,
                         .size = end - start,
                         .address = start,
                         .address_is_taken = true};
    krm_allocation *allocation;
    KRM_TRY(krm_heap_dedicate(heap, wanted, NULL, &allocation));
    allocation->address = asked->address;
    allocation->size = asked->size;
    asked->device->registrations++;
    return KRM_OK;
}

krm_status krm_host_register(krm_device *device, void *ptr, size_t size)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, device, ptr));
    KRM_TRY(krm_check_size(size));
    if (!size || krm_address_map_find((uintptr_t)ptr))
        return krm_fail(
            KRM_ERR_INVALID,
            "the range at %p is empty, or is a GPU's allocation; register ordinary memory", ptr);
    return krm_with_memory(device, try_to_register, &(registration){device, (uintptr_t)ptr, size});
}

krm_status krm_host_unregister(krm_device *device, void *ptr)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, device, ptr));
    /* The pages stay the GPU's while its work may still run, which after a failure it may. */
    KRM_TRY(krm_device_wait(device, KRM_FOREVER));
    pthread_mutex_lock(&device->lock);
    krm_allocation *allocation = krm_heap_find_start(&device->heap, (uintptr_t)ptr);
    bool registered = allocation && allocation->block->buffer.kind == KRM_MEMORY_REGISTERED;
    if (registered) {
        krm_heap_release(&device->heap, allocation);
        device->registrations--;
    }
    pthread_mutex_unlock(&device->lock);
    return registered ? KRM_OK
                      : krm_fail(KRM_ERR_INVALID,
                                 "%p is not the start of a range registered on this device; pass "
                                 "the pointer that was registered",
                                 ptr);
}

static krm_status export_locked(krm_device *device, const void *ptr, int *out_fd)
{
    const krm_allocation *allocation = krm_heap_find_start(&device->heap, (uintptr_t)ptr);
    if (!allocation || !krm_memory_is_dma_buf(allocation->block->buffer.kind))
        return krm_fail(KRM_ERR_INVALID,
                        "%p is not the start of a shareable allocation of this device; make one "
                        "with krm_malloc_ex",
                        ptr);
    *out_fd = fcntl(allocation->block->buffer.dma_buf, F_DUPFD_CLOEXEC, 0);
    return *out_fd < 0 ? krm_out_of_descriptors() : KRM_OK;
}

krm_status krm_export(krm_device *device, const void *ptr, int *out_fd)
{
    if (out_fd)
        *out_fd = -1;
    KRM_TRY(krm_check_call(__func__, device, out_fd));
    pthread_mutex_lock(&device->lock);
    krm_status status = export_locked(device, ptr, out_fd);
    pthread_mutex_unlock(&device->lock);
    return status;
}

krm_status krm_import(krm_device *device, int fd, void **out, size_t *out_size)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(__func__, device, out));
    struct stat status;
    if (fstat(fd, &status) || status.st_size <= 0)
        return krm_fail(
            KRM_ERR_INVALID,
            "descriptor %d is not a dma-buf; pass one from krm_export or another driver", fd);
    krm_buffer wanted = {
        .kind = KRM_MEMORY_IMPORTED, .size = (uint64_t)status.st_size, .dma_buf = fd};
    krm_allocation *allocation;
    KRM_TRY(krm_allocate_dedicated(device, wanted, &allocation));
    *out = (void *)allocation->address;
    if (out_size)
        *out_size = wanted.size;
    return KRM_OK;
}

krm_status krm_peer_map(krm_device *device, const void *ptr, krm_device *peer, void **out)
{
    if (out)
        *out = NULL;
    int fd;
    KRM_TRY(krm_export(device, ptr, &fd));
    krm_status status = krm_import(peer, fd, out, NULL);
    close(fd);
    return status;
}
