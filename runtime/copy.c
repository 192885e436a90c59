/* Copies between any kinds of memory. Ordinary host memory passes through a staging buffer, whose
 * chunks let the host's copying overlap the GPU's. Pinning it instead would pause every queue of
 * the process whenever Linux moved a page (amdgpu_amdkfd_evict_userptr). */
#include <string.h>

#include "base/util.h"
#include "memory/address_map.h"
#include "runtime/runtime.h"

#define CHUNK_BYTES KRM_MIB(1)

static uint64_t chunk_address(const krm_stream *stream, uint64_t chunk)
{
    return stream->staging->address + chunk % KRM_STAGING_CHUNKS * CHUNK_BYTES;
}

static uint64_t chunk_bytes(uint64_t chunk, uint64_t size)
{
    return KRM_MIN(CHUNK_BYTES, size - chunk * CHUNK_BYTES);
}

static krm_status wait_for_chunk(krm_stream *stream, uint64_t chunk)
{
    return krm_queue_wait(stream->queue, stream->staging_free_at[chunk % KRM_STAGING_CHUNKS]);
}

static krm_status queue_chunk(krm_stream *stream, uint64_t chunk, uint64_t to, uint64_t from,
                              uint64_t bytes)
{
    krm_status status = krm_queue_copy(stream->queue, to, from, bytes);
    stream->staging_free_at[chunk % KRM_STAGING_CHUNKS] = krm_queue_signal(stream->queue);
    return status;
}

static krm_status upload_chunks(krm_stream *stream, uint64_t to, uint64_t from, uint64_t size)
{
    for (uint64_t i = 0; i < krm_div_up(size, CHUNK_BYTES); i++) {
        /* Successive uploads take turns, so that one seldom waits for the one before. */
        uint64_t slot = stream->staging_turn++;
        KRM_TRY(wait_for_chunk(stream, slot));
        memcpy((void *)chunk_address(stream, slot), (const void *)(from + i * CHUNK_BYTES),
               chunk_bytes(i, size));
        KRM_TRY(queue_chunk(stream, slot, to + i * CHUNK_BYTES, chunk_address(stream, slot),
                            chunk_bytes(i, size)));
    }
    return KRM_OK;
}

static krm_status download_chunks(krm_stream *stream, uint64_t to, uint64_t from, uint64_t size)
{
    uint64_t count = krm_div_up(size, CHUNK_BYTES);
    for (uint64_t i = 0, queued = 0; i < count; i++) {
        for (; queued < KRM_MIN(count, i + KRM_STAGING_CHUNKS); queued++)
            KRM_TRY(queue_chunk(stream, queued, chunk_address(stream, queued),
                                from + queued * CHUNK_BYTES, chunk_bytes(queued, size)));
        KRM_TRY(wait_for_chunk(stream, i));
        memcpy((void *)(to + i * CHUNK_BYTES), (const void *)chunk_address(stream, i),
               chunk_bytes(i, size));
    }
    return KRM_OK;
}

static krm_status stage(krm_stream *stream, bool upload, uint64_t to, uint64_t from, uint64_t size)
{
    krm_queue *queue;
    KRM_TRY(krm_stream_queue(stream, &queue));
    if (upload && size <= KRM_MAX_INLINE_BYTES)
        return krm_queue_write(queue, to, (const void *)from, (uint32_t)size);
    pthread_mutex_lock(&stream->staging_lock);
    krm_status status = KRM_OK;
    if (!stream->staging)
        status = krm_allocate(stream->device, KRM_MEMORY_HOST, KRM_STAGING_CHUNKS * CHUNK_BYTES,
                              &stream->staging);
    if (!status)
        status = (upload ? upload_chunks : download_chunks)(stream, to, from, size);
    pthread_mutex_unlock(&stream->staging_lock);
    return status;
}

krm_status krm_stream_upload(krm_stream *stream, uint64_t to, const void *from, uint64_t size)
{
    return stage(stream, true, to, (uintptr_t)from, size);
}

/* Finds out whether this GPU can reach a range, and that the range is whole. */
static krm_status classify(krm_device *device, const char *role, const void *ptr, size_t size,
                           bool *reachable)
{
    const krm_block *block = krm_address_map_find((uintptr_t)ptr);
    *reachable = block && (block->heap == &device->heap || !krm_memory_is_host(block->kind));
    if (!*reachable)
        return KRM_OK;
    krm_pointer_info info;
    if (krm_pointer_query(device, ptr, &info))
        return krm_fail(KRM_ERR_INVALID, "the copy's %s %s", role, krm_last_error());
    size_t room = info.size - (size_t)((const char *)ptr - (const char *)info.base);
    if (size > room)
        return krm_fail(KRM_ERR_INVALID,
                        "a copy of %zu bytes overruns its %s, which has %zu left in its "
                        "allocation; copy less, or allocate more",
                        size, role, room);
    return KRM_OK;
}

krm_status krm_copy(krm_stream *stream, void *dst, const void *src, size_t size)
{
    if (!stream || (size && (!dst || !src)))
        return krm_null_argument(__func__);
    if (!size)
        return KRM_OK;
    bool gpu_reaches_dst, gpu_reaches_src;
    KRM_TRY(classify(stream->device, "destination", dst, size, &gpu_reaches_dst));
    KRM_TRY(classify(stream->device, "source", src, size, &gpu_reaches_src));
    uintptr_t to = (uintptr_t)dst, from = (uintptr_t)src;
    if (to == from)
        return KRM_OK;
    if (to - from < size || from - to < size)
        return krm_fail(KRM_ERR_INVALID,
                        "the copy's source and destination overlap; copy through a third buffer");
    if (gpu_reaches_dst != gpu_reaches_src)
        return stage(stream, gpu_reaches_dst, to, from, size);
    if (!gpu_reaches_dst) {
        memcpy(dst, src, size);
        return KRM_OK;
    }
    krm_queue *queue;
    KRM_TRY(krm_stream_queue(stream, &queue));
    return krm_queue_copy(queue, to, from, size);
}
