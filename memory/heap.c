#include "memory/heap.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "memory/footprint.h"

#define MAX_SPARE_BYTES KRM_MIB(256)
#define LARGE_GRANULE KRM_KIB(64)

/* Slots come in four sizes to each doubling, which wastes less than a quarter. */
uint64_t krm_slot_bytes(uint64_t size)
{
    if (size > KRM_MAX_SLOT_BYTES)
        return krm_align_up(size, LARGE_GRANULE);
    unsigned step_shift = 61 - (unsigned)__builtin_clzll((size - 1) | 4 * KRM_MIN_ALIGNMENT);
    return krm_align_up(size, (uint64_t)1 << step_shift);
}

static krm_block_list *partial_blocks(krm_heap *heap, krm_memory_kind kind, uint64_t slot)
{
    uint64_t units = slot / KRM_MIN_ALIGNMENT - 1;
    unsigned doublings = 61 - (unsigned)__builtin_clzll(units | 4);
    return &heap->partial[kind][4 * doublings + (units >> doublings)];
}

static void move_block(krm_block *block, krm_block_list *list)
{
    krm_heap *heap = block->heap;
    if (block->list) {
        TAILQ_REMOVE(block->list, block, link);
        heap->spare_bytes -= block->list == &heap->spare ? block->buffer.size : 0;
    }
    block->list = list;
    if (list) {
        TAILQ_INSERT_HEAD(list, block, link);
        heap->spare_bytes += list == &heap->spare ? block->buffer.size : 0;
    }
}

/* Puts a block on the list that its use calls for. */
static void file_block(krm_block *block)
{
    krm_heap *heap = block->heap;
    krm_block_list *list = &heap->full;
    if (block->buffer.kind == KRM_MEMORY_REGISTERED)
        list = &heap->registered;
    else if (krm_memory_is_dma_buf(block->buffer.kind))
        list = &heap->dma_bufs;
    else if (!block->slots_in_use)
        list = &heap->spare;
    else if (block->slots_in_use < block->slot_count)
        list = partial_blocks(heap, block->buffer.kind, block->slot_bytes);
    if (list != block->list)
        move_block(block, list);
}

/* A piece is found through its reservation, and the caller's pages share fragments with others. */
static bool owns_fragments(const krm_buffer *buffer)
{
    return buffer->address && !buffer->address_is_taken;
}

static void set_pieces(const krm_block *piece, krm_block *value)
{
    for (uint64_t at = 0; at < piece->buffer.size; at += KRM_FRAGMENT_BYTES)
        *krm_piece_at(piece->reservation, piece->buffer.address + at) = value;
}

static void destroy_block(krm_block *block)
{
    krm_heap *heap = block->heap;
    move_block(block, &heap->retired[block->slot_count > 1]);
    block->plain_for = NULL;
    heap->layout++;
    if (owns_fragments(&block->buffer))
        krm_address_map_remove(&block->buffer);
    if (krm_memory_is_own(block->buffer.kind))
        heap->device_bytes -= block->buffer.size;
    krm_buffer_destroy(heap->gpu, &block->buffer);
    free(block->pieces);
}

static krm_block *take_block(krm_heap *heap, uint32_t slot_count)
{
    krm_block *block = TAILQ_FIRST(&heap->retired[slot_count > 1]);
    while (block && block->slot_count != slot_count)
        block = TAILQ_NEXT(block, link);
    if (!block)
        return calloc(1, sizeof *block + (slot_count + 1) * sizeof *block->slots +
                             (size_t)slot_count * KRM_TRACKERS * sizeof(krm_stamps));
    move_block(block, NULL);
    return block;
}

/* Two mappings of one dma-buf are one buffer. */
static void find_original(krm_block *block)
{
    struct stat status = {0};
    fstat(block->buffer.dma_buf, &status);
    block->inode = status.st_ino;
    krm_block *other = TAILQ_FIRST(&block->heap->dma_bufs);
    while (other && other->inode != block->inode)
        other = TAILQ_NEXT(other, link);
    if (other) {
        block->original = other->original ? other->original : other->slots;
        block->original_offset =
            other->buffer.address + other->original_offset - block->buffer.address;
    }
}

static krm_status create_block(krm_heap *heap, krm_buffer wanted, uint64_t slot_bytes,
                               krm_block **out)
{
    uint64_t device_bytes = krm_memory_is_own(wanted.kind) ? wanted.size : 0;
    if (device_bytes > heap->device_limit - heap->device_bytes)
        return krm_fail(KRM_ERR_NO_MEMORY,
                        "GPU %s has no memory left for %" PRIu64 " bytes: %" PRIu64 " of %" PRIu64
                        " MiB are in use; free some, or ask for less",
                        heap->gpu->info.pci_address, slot_bytes, heap->device_bytes >> 20,
                        heap->device_limit >> 20);
    /* A gap after each slot keeps the pointer past its end from being the next one's start. Code
     * needs its alignment more. */
    bool code = wanted.kind == KRM_MEMORY_CODE, dma_buf = krm_memory_is_dma_buf(wanted.kind);
    uint64_t stride = slot_bytes + (code || slot_bytes == wanted.size ? 0 : KRM_MIN_ALIGNMENT);
    uint32_t slot_count = (uint32_t)(wanted.size / stride);
    krm_block *block = take_block(heap, slot_count);
    if (!block)
        return krm_out_of_host_memory();
    *block = (krm_block){
        .plain_for = code || dma_buf || wanted.address ? NULL : heap,
        .slot_reciprocal = slot_count > 1 ? (1ull << KRM_RECIPROCAL_BITS) / stride + 1 : 0,
        .traits = dma_buf || krm_memory_is_host(wanted.kind) ? KRM_SHARED_MEMORY : 0,
        .heap = heap,
        .slot_bytes = slot_bytes,
        .stride = stride,
        .slot_count = slot_count,
    };
    krm_status status = krm_buffer_create(heap->gpu, wanted, &block->buffer);
    heap->device_bytes += status ? 0 : device_bytes;
    if (!status && wanted.kind == KRM_MEMORY_RESERVED &&
        !(block->pieces = calloc(wanted.size >> KRM_FRAGMENT_SHIFT, sizeof(krm_block *))))
        status = krm_out_of_host_memory();
    if (!status && owns_fragments(&block->buffer))
        status = krm_address_map_insert(&block->buffer, block);
    heap->layout += !block->plain_for && !code; /* it may touch another */
    if (!status && dma_buf)
        find_original(block);
    if (status)
        destroy_block(block);
    else
        *out = block;
    return status;
}

static krm_allocation *take_slot(krm_block *block, uint64_t size)
{
    krm_allocation *allocation = SLIST_FIRST(&block->free_slots);
    if (allocation) {
        SLIST_REMOVE_HEAD(&block->free_slots, link);
    } else {
        allocation = &block->slots[block->slots_made];
        allocation->block = block;
        allocation->stamps =
            (krm_stamps *)(block->slots + block->slot_count + 1) + block->slots_made;
        allocation->stamp_stride = block->slot_count;
        allocation->address = block->buffer.address + block->slots_made++ * block->stride;
    }
    allocation->size = size;
    block->slots_in_use++;
    file_block(block);
    return allocation;
}

void krm_heap_init(krm_heap *heap, krm_gpu *gpu, uint64_t device_limit)
{
    /* GEM would overcommit VRAM, and spill to the host at a fraction of the speed. */
    uint64_t card = gpu->info.memory_bytes;
    *heap =
        (krm_heap){.gpu = gpu, .device_limit = device_limit ? KRM_MIN(device_limit, card) : card};
    for (int kind = 0; kind < KRM_HEAP_KINDS; kind++)
        for (int size_class = 0; size_class < KRM_SIZE_CLASSES; size_class++)
            TAILQ_INIT(&heap->partial[kind][size_class]);
    TAILQ_INIT(&heap->full);
    TAILQ_INIT(&heap->registered);
    TAILQ_INIT(&heap->dma_bufs);
    TAILQ_INIT(&heap->spare);
    TAILQ_INIT(&heap->retired[0]);
    TAILQ_INIT(&heap->retired[1]);
}

static void destroy_blocks(krm_block_list *list)
{
    for (krm_block *block = TAILQ_FIRST(list), *next; block; block = next) {
        next = TAILQ_NEXT(block, link);
        destroy_block(block);
    }
}

void krm_heap_finish(krm_heap *heap)
{
    for (int kind = 0; kind < KRM_HEAP_KINDS; kind++)
        for (int size_class = 0; size_class < KRM_SIZE_CLASSES; size_class++)
            destroy_blocks(&heap->partial[kind][size_class]);
    /* Newest first, so pieces go before their reservation. */
    destroy_blocks(&heap->full);
    destroy_blocks(&heap->registered);
    destroy_blocks(&heap->dma_bufs);
    destroy_blocks(&heap->spare);
    for (size_t i = 0; i < KRM_COUNT(heap->retired); i++)
        for (krm_block *block = TAILQ_FIRST(&heap->retired[i]), *next; block; block = next) {
            next = TAILQ_NEXT(block, link);
            free(block);
        }
    tdestroy(heap->parts, free);
}

krm_allocation *krm_heap_reuse(krm_heap *heap, krm_memory_kind kind, uint64_t size)
{
    uint64_t slot = krm_slot_bytes(size);
    krm_block *block =
        size <= KRM_MAX_SLOT_BYTES ? TAILQ_FIRST(partial_blocks(heap, kind, slot)) : NULL;
    if (!block) {
        block = TAILQ_FIRST(&heap->spare);
        while (block && (block->buffer.kind != kind || block->slot_bytes != slot))
            block = TAILQ_NEXT(block, link);
    }
    return block ? take_slot(block, size) : NULL;
}

krm_status krm_heap_grow(krm_heap *heap, krm_memory_kind kind, uint64_t size, krm_allocation **out)
{
    uint64_t slot = krm_slot_bytes(size);
    krm_buffer wanted = {.kind = kind,
                         .size = size > KRM_MAX_SLOT_BYTES ? slot : KRM_FRAGMENT_BYTES};
    krm_block *block;
    KRM_TRY(create_block(heap, wanted, slot, &block));
    block->single_use = wanted.size > MAX_SPARE_BYTES;
    *out = take_slot(block, size);
    return KRM_OK;
}

krm_status krm_heap_dedicate(krm_heap *heap, krm_buffer wanted, krm_block *reservation,
                             krm_allocation **out)
{
    uint64_t size = wanted.size;
    wanted.size = krm_align_up(size, KRM_PAGE_BYTES);
    krm_block *block;
    KRM_TRY(create_block(heap, wanted, wanted.size, &block));
    block->single_use = true;
    block->reservation = reservation;
    *out = take_slot(block, size);
    if (reservation) {
        reservation->slots_in_use++;
        set_pieces(block, block);
    }
    return KRM_OK;
}

static void release_single_use(krm_block *block)
{
    krm_block *reservation = block->reservation;
    if (--block->slots_in_use)
        return;
    if (reservation)
        set_pieces(block, NULL);
    destroy_block(block);
    if (reservation)
        release_single_use(reservation);
}

void krm_heap_hide(krm_heap *heap, krm_allocation *allocation)
{
    if (heap->parts && allocation->size && !allocation->block->reservation)
        krm_heap_undeclare(heap, allocation->address, allocation->address + allocation->size);
    allocation->size = 0;
}

void krm_heap_release(krm_heap *heap, krm_allocation *allocation)
{
    krm_block *block = allocation->block;
    krm_heap_hide(heap, allocation);
    if (block->single_use) {
        release_single_use(block);
        return;
    }
    SLIST_INSERT_HEAD(&block->free_slots, allocation, link);
    block->slots_in_use--;
    file_block(block);
    krm_heap_trim(heap, MAX_SPARE_BYTES);
}

void krm_heap_trim(krm_heap *heap, uint64_t keep_bytes)
{
    for (krm_block *oldest = TAILQ_LAST(&heap->spare, krm_block_list), *newer;
         oldest && heap->spare_bytes > keep_bytes; oldest = newer) {
        newer = TAILQ_PREV(oldest, krm_block_list, link);
        destroy_block(oldest);
    }
}
