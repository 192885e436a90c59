/* Copies and fills of any kind of memory. Ordinary host memory passes through a staging buffer,
 * whose chunks let the host's copying overlap the GPU's. Pinning it instead would pause every queue
 * of the process whenever Linux moved a page (amdgpu_amdkfd_evict_userptr). */
#include "runtime/effects.h"

#define CHUNK_BYTES KRM_MIB(1)

/* A chunk is several whole rows, or part of one. */
static uint64_t chunk_count(const krm_transfer *whole)
{
    return whole->width <= CHUNK_BYTES ? krm_div_up(whole->rows, CHUNK_BYTES / whole->width)
                                       : whole->rows * krm_div_up(whole->width, CHUNK_BYTES);
}

/* Packed rows are one long row, which the engines move far faster. */
static krm_transfer simplified(krm_transfer transfer)
{
    if (transfer.to_pitch == transfer.width &&
        (transfer.fill ? transfer.width % 4 == 0 : transfer.from_pitch == transfer.width)) {
        transfer.width *= transfer.rows;
        transfer.rows = 1;
    }
    return transfer;
}

typedef struct legs {
    krm_transfer in, out; /* of the staging buffer */
} legs;

static legs route_chunk(const krm_stream *stream, const krm_transfer *whole, uint64_t index,
                        uint64_t slot)
{
    uint64_t per_row = krm_div_up(whole->width, CHUNK_BYTES),
             rows = KRM_MAX(CHUNK_BYTES / whole->width, 1);
    uint64_t row = index / per_row * rows, column = index % per_row * CHUNK_BYTES;
    uint64_t width = KRM_MIN(whole->width - column, CHUNK_BYTES);
    uint64_t staged = stream->staging->address + slot % KRM_STAGING_CHUNKS * CHUNK_BYTES;
    rows = KRM_MIN(rows, whole->rows - row);
    return (legs){
        simplified((krm_transfer){staged, width, whole->from + row * whole->from_pitch + column,
                                  whole->from_pitch, width, rows, .fill = false}),
        simplified((krm_transfer){whole->to + row * whole->to_pitch + column, whole->to_pitch,
                                  staged, width, width, rows, .fill = false}),
    };
}

static krm_status wait_for_slot(krm_stream *stream, uint64_t slot)
{
    return krm_wait(stream->device, stream->client.queue,
                    stream->staging_free_at[slot % KRM_STAGING_CHUNKS], KRM_FOREVER);
}

/* `use` is of the side that is not the staging buffer, whose slots the timeline guards. */
static krm_status queue_leg(krm_stream *stream, uint64_t slot, krm_transfer leg, uint32_t use)
{
    KRM_FOOTPRINT(footprint);
    krm_add_side(stream->device, &footprint, &leg, use);
    krm_status status = krm_queue_transfer(&stream->client, &leg, &footprint);
    stream->staging_free_at[slot % KRM_STAGING_CHUNKS] = krm_stream_signal(stream);
    return status;
}

static krm_status upload_chunks(krm_stream *stream, const krm_transfer *whole)
{
    for (uint64_t i = 0, count = chunk_count(whole); i < count; i++) {
        /* Successive uploads take turns, so that one seldom waits for the one before. */
        uint64_t slot = stream->staging_turn++;
        legs chunk = route_chunk(stream, whole, i, slot);
        KRM_TRY(wait_for_slot(stream, slot));
        krm_transfer_on_host(&chunk.in);
        KRM_TRY(queue_leg(stream, slot, chunk.out, KRM_WRITE));
    }
    return KRM_OK;
}

static krm_status download_chunks(krm_stream *stream, const krm_transfer *whole)
{
    for (uint64_t i = 0, queued = 0, count = chunk_count(whole); i < count; i++) {
        for (; queued < KRM_MIN(count, i + KRM_STAGING_CHUNKS); queued++)
            KRM_TRY(
                queue_leg(stream, queued, route_chunk(stream, whole, queued, queued).in, KRM_READ));
        KRM_TRY(wait_for_slot(stream, i));
        legs chunk = route_chunk(stream, whole, i, i);
        krm_transfer_on_host(&chunk.out);
    }
    return KRM_OK;
}

/* With no transfer, it only makes the staging buffer. */
static krm_status stage(krm_stream *stream, bool upload, const krm_transfer *transfer)
{
    pthread_mutex_lock(&stream->staging_lock);
    krm_status status = KRM_OK;
    if (!stream->staging)
        status = krm_allocate(stream->device, KRM_MEMORY_HOST, KRM_STAGING_CHUNKS * CHUNK_BYTES,
                              &stream->staging);
    if (!status && transfer)
        status = (upload ? upload_chunks : download_chunks)(stream, transfer);
    pthread_mutex_unlock(&stream->staging_lock);
    return status;
}

krm_status krm_stream_reserve_staging(krm_stream *stream)
{
    return stage(stream, false, NULL);
}

static krm_status upload(krm_stream *stream, const krm_transfer *transfer)
{
    if (transfer->width * transfer->rows > KRM_MAX_INLINE_BYTES)
        return stage(stream, true, transfer);
    KRM_FOOTPRINT(footprint);
    krm_add_side(stream->device, &footprint, transfer, KRM_WRITE);
    return krm_queue_write(&stream->client, transfer, &footprint);
}

krm_status krm_stream_upload(krm_stream *stream, uint64_t to, const void *from, uint64_t size)
{
    KRM_TRY(krm_stream_ready(stream));
    return upload(stream,
                  &(krm_transfer){.to = to, .from = (uintptr_t)from, .width = size, .rows = 1});
}

typedef struct side {
    uint64_t address, pitch, span;
    bool on_gpu; /* it can reach the memory */
} side;

/* Finds out whether this GPU can reach one side of a transfer, and that the side is whole. */
static krm_status examine(krm_device *device, const char *role, const krm_transfer *transfer,
                          side *it)
{
    if (!it->address)
        return krm_fail(KRM_ERR_INVALID, "the %s is NULL; pass memory", role);
    if ((transfer->rows > 1 && it->pitch < transfer->width) ||
        __builtin_mul_overflow(transfer->rows - 1, it->pitch, &it->span) ||
        __builtin_add_overflow(it->span, transfer->width, &it->span) ||
        it->span >> KRM_ADDRESS_BITS)
        return krm_fail(KRM_ERR_INVALID,
                        "the rows of the %s overlap or are out of reach; give a pitch of at least "
                        "the width, and check the sizes",
                        role);
    const krm_block *block = krm_address_map_find(it->address);
    bool must_be_ours =
        block && (block->heap == &device->heap || !krm_memory_is_host(block->buffer.kind));
    krm_pointer_info info;
    if (must_be_ours && krm_pointer_query(device, (const void *)it->address, &info))
        return krm_fail(KRM_ERR_INVALID, "the %s %s", role, krm_last_error());
    it->on_gpu =
        must_be_ours || (device->registrations && krm_find_pointer(device, it->address, &info));
    size_t room = it->on_gpu ? info.size - (it->address - (uintptr_t)info.base) : SIZE_MAX;
    if (it->span > room)
        return krm_fail(KRM_ERR_INVALID,
                        "a span of %zu bytes overruns its %s, which has %zu left in its "
                        "allocation; move less, or allocate more",
                        (size_t)it->span, role, room);
    return KRM_OK;
}

/* Rows of one pitch may interleave, as two halves of a matrix do. */
static bool overlap(const side *a, const side *b, const krm_transfer *transfer)
{
    uint64_t apart = a->address > b->address ? a->address - b->address : b->address - a->address;
    if (apart >= (a->address > b->address ? b->span : a->span))
        return false;
    if (transfer->rows == 1 || a->pitch != b->pitch)
        return true;
    return apart % a->pitch < transfer->width || a->pitch - apart % a->pitch < transfer->width;
}

krm_status krm_check_transfer(krm_device *device, krm_transfer *transfer, unsigned *out_reach)
{
    *out_reach = 0;
    if (!transfer->width || !transfer->rows) {
        transfer->rows = 0;
        return KRM_OK;
    }
    side to = {.address = transfer->to, .pitch = transfer->to_pitch};
    side from = {.address = transfer->from, .pitch = transfer->from_pitch};
    KRM_TRY(examine(device, "destination", transfer, &to));
    if (transfer->fill) {
        from.on_gpu = to.on_gpu;
    } else {
        KRM_TRY(examine(device, "source", transfer, &from));
        if (to.address == from.address && to.span == from.span) {
            transfer->rows = 0;
            return KRM_OK;
        }
        if (overlap(&to, &from, transfer))
            return krm_fail(
                KRM_ERR_INVALID,
                "the copy's source and destination overlap; copy through a third buffer");
    }
    *transfer = simplified(*transfer);
    *out_reach = (to.on_gpu ? KRM_WRITE : 0) | (from.on_gpu ? KRM_READ : 0);
    return KRM_OK;
}

static krm_status run(const char *call, krm_stream *stream, krm_transfer transfer)
{
    krm_device *device = krm_stream_device(stream);
    KRM_TRY(krm_check_call(call, device, true));
    unsigned reach;
    KRM_TRY(krm_check_transfer(device, &transfer, &reach));
    if (stream->capture)
        return krm_capture_transfer(stream, &transfer, reach);
    if (!transfer.rows)
        return KRM_OK;
    /* The host is about to touch memory that another device, which the stream waits for, may have
     * pinned and still be using. */
    uint64_t outside = stream->outside_wait_at;
    if (!(reach & KRM_READ) && outside)
        KRM_TRY(krm_wait(device, stream->client.queue,
                         krm_queue_signal(stream->client.queue, outside), KRM_FOREVER));
    if (!reach) {
        krm_transfer_on_host(&transfer);
        return KRM_OK;
    }
    KRM_TRY(krm_stream_ready(stream));
    if (!(reach & KRM_READ))
        return upload(stream, &transfer);
    if (!(reach & KRM_WRITE))
        return stage(stream, false, &transfer);
    KRM_FOOTPRINT(footprint);
    krm_add_side(device, &footprint, &transfer, KRM_WRITE);
    if (!transfer.fill)
        krm_add_side(device, &footprint, &transfer, KRM_READ);
    return krm_queue_transfer(&stream->client, &transfer, &footprint);
}

krm_status krm_copy(krm_stream *stream, void *dst, const void *src, size_t size)
{
    return KRM_TRACED(run(__func__, stream, krm_copy_of(dst, 0, src, 0, size, 1)));
}

krm_status krm_copy_2d(krm_stream *stream, void *dst, size_t dst_pitch, const void *src,
                       size_t src_pitch, size_t width, size_t rows)
{
    return KRM_TRACED(
        run(__func__, stream, krm_copy_of(dst, dst_pitch, src, src_pitch, width, rows)));
}

krm_status krm_fill(krm_stream *stream, void *dst, uint32_t pattern, size_t size)
{
    return KRM_TRACED(run(__func__, stream, krm_fill_of(dst, 0, pattern, size, 1)));
}

krm_status krm_fill_2d(krm_stream *stream, void *dst, size_t pitch, uint32_t pattern, size_t width,
                       size_t rows)
{
    return KRM_TRACED(run(__func__, stream, krm_fill_of(dst, pitch, pattern, width, rows)));
}
