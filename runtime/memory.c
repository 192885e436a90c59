/* Allocation, and frees that never wait. A launch does no work for them: they are batched against
 * snapshots of each stream's timeline. */
#include "base/host.h"
#include "memory/address_map.h"
#include "runtime/runtime.h"

static bool sealed_frees_are_unused(krm_device *device)
{
    krm_stream *stream;
    LIST_FOREACH (stream, &device->streams, link)
        if (stream->sealed_frees_at && !krm_queue_reached(stream->queue, stream->sealed_frees_at))
            return false;
    return true;
}

static void seal_frees(krm_device *device)
{
    device->sealed_frees = device->open_frees;
    SLIST_INIT(&device->open_frees);
    krm_stream *stream;
    LIST_FOREACH (stream, &device->streams, link) {
        const krm_queue *queue = stream->queue;
        stream->sealed_frees_at = queue ? krm_queue_horizon(queue) : 0;
    }
}

/* Releases what no work can use any more. True if that was everything. */
static bool reclaim(krm_device *device)
{
    for (;;) {
        if (SLIST_EMPTY(&device->sealed_frees)) {
            if (SLIST_EMPTY(&device->open_frees))
                return true;
            seal_frees(device);
        }
        if (!sealed_frees_are_unused(device))
            return false;
        for (krm_allocation *freed; (freed = SLIST_FIRST(&device->sealed_frees));) {
            SLIST_REMOVE_HEAD(&device->sealed_frees, link);
            krm_heap_release(&device->heap, freed);
        }
    }
}

/* A stream that nobody waits on signals seldom, which would keep frees pending. */
static bool reclaim_or_signal(krm_device *device)
{
    if (reclaim(device))
        return true;
    krm_stream *stream;
    LIST_FOREACH (stream, &device->streams, link)
        if (stream->sealed_frees_at && !krm_queue_reached(stream->queue, stream->sealed_frees_at))
            krm_queue_try_signal(stream->queue);
    return false;
}

krm_status krm_with_memory(krm_device *device, krm_status (*attempt)(void *), void *context)
{
    krm_status status = attempt(context);
    for (uint64_t start_ns = status ? krm_now_ns() : 0; status == KRM_ERR_NO_MEMORY;) {
        pthread_mutex_lock(&device->lock);
        bool settled = reclaim_or_signal(device);
        krm_heap_trim(&device->heap, 0);
        pthread_mutex_unlock(&device->lock);
        status = attempt(context);
        if (settled || status != KRM_ERR_NO_MEMORY)
            break;
        KRM_TRY(krm_gpu_check(&device->gpu));
        krm_doze(start_ns);
    }
    return status;
}

typedef struct request {
    krm_device *device;
    krm_memory_kind kind;
    uint64_t size;
    krm_allocation **out;
} request;

static krm_status try_to_allocate(void *context)
{
    const request *wanted = context;
    krm_device *device = wanted->device;
    krm_status status = KRM_OK;
    pthread_mutex_lock(&device->lock);
    *wanted->out = krm_heap_reuse(&device->heap, wanted->kind, wanted->size);
    if (!*wanted->out) {
        reclaim_or_signal(device);
        *wanted->out = krm_heap_reuse(&device->heap, wanted->kind, wanted->size);
    }
    if (!*wanted->out)
        status = krm_heap_grow(&device->heap, wanted->kind, wanted->size, wanted->out);
    pthread_mutex_unlock(&device->lock);
    return status;
}

krm_status krm_allocate(krm_device *device, krm_memory_kind kind, uint64_t size,
                        krm_allocation **out)
{
    /* Sizes near 2^64, such as a negative number's, would wrap when rounded up. */
    if (size >> KRM_ADDRESS_BITS)
        return krm_fail(KRM_ERR_NO_MEMORY, "%zu bytes exceed the GPU's address space; ask for less",
                        (size_t)size);
    return krm_with_memory(device, try_to_allocate, &(request){device, kind, size, out});
}

static void release_later_locked(krm_device *device, krm_allocation *allocation)
{
    allocation->size = 0;
    SLIST_INSERT_HEAD(&device->open_frees, allocation, link);
    reclaim(device);
}

void krm_release_later(krm_device *device, krm_allocation *allocation)
{
    if (!allocation)
        return;
    pthread_mutex_lock(&device->lock);
    release_later_locked(device, allocation);
    pthread_mutex_unlock(&device->lock);
}

static krm_status allocate_for_caller(const char *call, krm_device *device, krm_memory_kind kind,
                                      size_t size, void **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return krm_null_argument(call);
    if (!size)
        return KRM_OK;
    krm_allocation *allocation;
    KRM_TRY(krm_allocate(device, kind, size, &allocation));
    *out = (void *)allocation->address;
    return KRM_OK;
}

krm_status krm_malloc(krm_device *device, size_t size, void **out)
{
    return allocate_for_caller(__func__, device, KRM_MEMORY_DEVICE, size, out);
}

krm_status krm_malloc_host(krm_device *device, size_t size, void **out)
{
    return allocate_for_caller(__func__, device, KRM_MEMORY_HOST, size, out);
}

static krm_allocation *find_locked(krm_device *device, const void *ptr)
{
    krm_block *block = krm_address_map_find((uintptr_t)ptr);
    if (!block || block->heap != &device->heap || block->kind == KRM_MEMORY_CODE)
        return NULL;
    return krm_block_allocation(block, (uintptr_t)ptr);
}

krm_status krm_free(krm_device *device, void *ptr)
{
    if (!ptr)
        return KRM_OK;
    if (!device)
        return krm_null_argument(__func__);
    pthread_mutex_lock(&device->lock);
    krm_allocation *allocation = find_locked(device, ptr);
    bool valid = allocation && allocation->address == (uintptr_t)ptr;
    if (valid)
        release_later_locked(device, allocation);
    pthread_mutex_unlock(&device->lock);
    if (!valid)
        return krm_fail(KRM_ERR_INVALID,
                        "%p is not the start of a live allocation of this device; free each "
                        "pointer once, on the device that made it",
                        ptr);
    return KRM_OK;
}

krm_status krm_pointer_query(krm_device *device, const void *ptr, krm_pointer_info *out)
{
    if (!device || !out)
        return krm_null_argument(__func__);
    *out = (krm_pointer_info){0};
    pthread_mutex_lock(&device->lock);
    const krm_allocation *allocation = find_locked(device, ptr);
    if (allocation)
        *out = (krm_pointer_info){(void *)allocation->address, allocation->size,
                                  krm_memory_is_host(allocation->block->kind)};
    pthread_mutex_unlock(&device->lock);
    if (!allocation)
        return krm_fail(KRM_ERR_NOT_FOUND,
                        "%p is in no live allocation of this device; use memory from krm_malloc "
                        "or krm_malloc_host on it",
                        ptr);
    return KRM_OK;
}
