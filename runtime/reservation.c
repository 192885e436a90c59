/* Memory behind parts of a reserved range. Each map is one kernel buffer: a piece. */
#include <inttypes.h>

#include "runtime/runtime.h"

_Static_assert(KRM_GRANULE == KRM_FRAGMENT_BYTES, "a reservation has an entry for each fragment");

typedef struct range {
    krm_device *device;
    uint64_t address, size;
} range;

/* NULL where there is no piece, or it only waits for queued work before it goes. */
static krm_block *live_piece(const krm_block *reservation, uint64_t address)
{
    const krm_buffer *whole = &reservation->buffer;
    krm_block *piece =
        address - whole->address < whole->size ? *krm_piece_at(reservation, address) : NULL;
    return piece && piece->slots->size ? piece : NULL;
}

bool krm_find_mapped(const krm_block *reservation, uint64_t address, krm_pointer_info *info)
{
    uint64_t start = address + 1, end = address;
    for (const krm_block *piece; (piece = live_piece(reservation, start - 1));)
        start = piece->buffer.address;
    for (const krm_block *piece; (piece = live_piece(reservation, end));)
        end = piece->buffer.address + piece->buffer.size;
    info->base = (void *)start;
    info->size = end - start;
    return end > address;
}

void krm_unmap_pieces(krm_device *device, const krm_block *reservation, uint64_t address,
                      uint64_t end)
{
    for (; address < end; address += KRM_GRANULE) {
        krm_block *piece = live_piece(reservation, address);
        if (piece)
            krm_release_later_locked(device, piece->slots);
    }
}

static krm_status find_reservation(const range *part, krm_block **out)
{
    const krm_allocation *found = krm_heap_find(&part->device->heap, part->address);
    if (!found || !found->block->pieces ||
        part->size > found->address + found->size - part->address)
        return krm_fail(KRM_ERR_INVALID,
                        "the %" PRIu64 " bytes at 0x%" PRIx64 " are not within one reservation of "
                        "this device; make one with krm_malloc_ex",
                        part->size, part->address);
    if ((part->address | part->size) % KRM_GRANULE)
        return krm_fail(KRM_ERR_INVALID,
                        "the %" PRIu64 " bytes at 0x%" PRIx64 " are not whole granules; align both "
                        "to KRM_GRANULE",
                        part->size, part->address);
    *out = found->block;
    return KRM_OK;
}

static krm_status try_to_map(void *context)
{
    const range *part = context;
    krm_block *reservation;
    KRM_TRY(find_reservation(part, &reservation));
    bool vacated = true;
    for (uint64_t at = part->address; at < part->address + part->size; at += KRM_GRANULE) {
        if (live_piece(reservation, at))
            return krm_fail(KRM_ERR_INVALID, "0x%" PRIx64 " is already mapped; unmap it first", at);
        vacated &= !*krm_piece_at(reservation, at);
    }
    /* An earlier unmap is still waiting for queued work, as a pending free does. */
    if (!vacated)
        return KRM_ERR_NO_MEMORY;
    krm_buffer wanted = {.kind = KRM_MEMORY_DEVICE,
                         .size = part->size,
                         .address = part->address,
                         .address_is_taken = true};
    krm_allocation *piece;
    return krm_heap_dedicate(&part->device->heap, wanted, reservation, &piece);
}

krm_status krm_map(krm_device *device, void *ptr, size_t size)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, device, true));
    return size ? krm_with_memory(device, try_to_map, &(range){device, (uintptr_t)ptr, size})
                : KRM_OK;
}

static krm_status unmap_locked(const range *part)
{
    krm_block *reservation;
    KRM_TRY(find_reservation(part, &reservation));
    uint64_t end = part->address + part->size;
    for (uint64_t at = part->address; at < end;) {
        const krm_block *piece = live_piece(reservation, at);
        if (!piece || piece->buffer.address != at || piece->buffer.size > end - at)
            return krm_fail(KRM_ERR_INVALID,
                            "at 0x%" PRIx64
                            " the range is not mapped, or splits a map; unmap whole "
                            "ranges as krm_map was given them",
                            at);
        at += piece->buffer.size;
    }
    krm_unmap_pieces(part->device, reservation, part->address, end);
    return KRM_OK;
}

krm_status krm_unmap(krm_device *device, void *ptr, size_t size)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, device, true));
    pthread_mutex_lock(&device->lock);
    krm_status status = size ? unmap_locked(&(range){device, (uintptr_t)ptr, size}) : KRM_OK;
    pthread_mutex_unlock(&device->lock);
    return status;
}
