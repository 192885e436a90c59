/* Stream-ordered allocation. A stream's later commands run after its earlier ones, so what it frees
 * is its own to reuse at once, with no wait and no signal. */
#include "base/util.h"
#include "runtime/runtime.h"

/* Past either, the oldest is freed for everyone. */
#define MAX_POOLED 64
#define MAX_POOLED_BYTES KRM_GIB(1)

static void take_from_pool(krm_stream *stream, krm_allocation *allocation)
{
    SLIST_REMOVE(&stream->pool, allocation, krm_allocation, link);
    stream->pool_count--;
    stream->pool_bytes -= allocation->block->slot_bytes;
}

static void shrink_pool(krm_stream *stream, uint32_t count, uint64_t bytes)
{
    while (!SLIST_EMPTY(&stream->pool) &&
           (stream->pool_count > count || stream->pool_bytes > bytes)) {
        krm_allocation *oldest = SLIST_FIRST(&stream->pool);
        while (SLIST_NEXT(oldest, link))
            oldest = SLIST_NEXT(oldest, link);
        take_from_pool(stream, oldest);
        krm_release_later_locked(stream->device, oldest);
    }
}

void krm_drain_pool(krm_stream *stream)
{
    shrink_pool(stream, 0, 0);
}

krm_status krm_malloc_async(krm_stream *stream, size_t size, void **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    krm_device *device = krm_stream_device(stream);
    KRM_TRY(krm_check_call(__func__, device, out));
    KRM_TRY(krm_check_size(size));
    if (!size)
        return KRM_OK;
    uint64_t slot_bytes = krm_slot_bytes(size);
    pthread_mutex_lock(&device->lock);
    /* A replay is not in this stream's order. */
    krm_allocation *found = stream->capture ? NULL : SLIST_FIRST(&stream->pool);
    while (found && found->block->slot_bytes != slot_bytes)
        found = SLIST_NEXT(found, link);
    if (found) {
        take_from_pool(stream, found);
        found->size = size;
        *out = (void *)found->address;
    }
    pthread_mutex_unlock(&device->lock);
    return found ? KRM_OK : krm_malloc(device, size, out);
}

static void add_to_pool(krm_stream *stream, krm_allocation *allocation)
{
    krm_heap_hide(&stream->device->heap, allocation);
    SLIST_INSERT_HEAD(&stream->pool, allocation, link);
    stream->pool_count++;
    stream->pool_bytes += allocation->block->slot_bytes;
    shrink_pool(stream, MAX_POOLED, MAX_POOLED_BYTES);
}

krm_status krm_free_async(krm_stream *stream, void *ptr)
{
    KRM_TRACE_CALL();
    if (!ptr)
        return KRM_OK;
    krm_device *device = krm_stream_device(stream);
    KRM_TRY(krm_check_call(__func__, device, true));
    krm_allocation *allocation;
    pthread_mutex_lock(&device->lock);
    krm_status status = krm_find_to_free(device, ptr, &allocation);
    if (!status && stream->capture)
        krm_capture_free_locked(stream, allocation);
    else if (!status && allocation->block->buffer.kind == KRM_MEMORY_DEVICE)
        add_to_pool(stream, allocation);
    else if (!status)
        krm_free_locked(device, allocation);
    pthread_mutex_unlock(&device->lock);
    return status;
}
