#include "memory/heap.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/util.h"
#include "memory/address_map.h"

#define MAX_SPARE_BYTES KRM_MIB(256)
#define LARGE_GRANULE KRM_KIB(64)

/* Slots come in four sizes to each doubling, which wastes less than a quarter. */
static uint64_t slot_bytes(uint64_t size)
{
    if (size > KRM_LARGE_BUFFER_BYTES)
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
    krm_block_list *list = !block->slots_in_use ? &heap->spare
                           : block->slots_in_use == block->slot_count
                               ? &heap->full
                               : partial_blocks(heap, block->kind, block->slot_bytes);
    if (list != block->list)
        move_block(block, list);
}

static void destroy_block(krm_block *block)
{
    krm_heap *heap = block->heap;
    move_block(block, NULL);
    krm_address_map_remove(&block->buffer);
    if (!krm_memory_is_host(block->kind))
        heap->device_bytes -= block->buffer.size;
    krm_buffer_destroy(heap->gpu, &block->buffer);
    free(block);
}

static krm_allocation *take_slot(krm_block *block, uint64_t size)
{
    krm_allocation *allocation = SLIST_FIRST(&block->free_slots);
    if (allocation) {
        SLIST_REMOVE_HEAD(&block->free_slots, link);
    } else {
        allocation = &block->slots[block->slots_made];
        allocation->block = block;
        allocation->address = block->buffer.address + block->slots_made++ * block->slot_bytes;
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
    TAILQ_INIT(&heap->spare);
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
    destroy_blocks(&heap->full);
    destroy_blocks(&heap->spare);
}

krm_allocation *krm_heap_reuse(krm_heap *heap, krm_memory_kind kind, uint64_t size)
{
    uint64_t slot = slot_bytes(size);
    krm_block *block =
        size <= KRM_LARGE_BUFFER_BYTES ? TAILQ_FIRST(partial_blocks(heap, kind, slot)) : NULL;
    if (!block) {
        block = TAILQ_FIRST(&heap->spare);
        while (block && (block->kind != kind || block->slot_bytes != slot))
            block = TAILQ_NEXT(block, link);
    }
    return block ? take_slot(block, size) : NULL;
}

krm_status krm_heap_grow(krm_heap *heap, krm_memory_kind kind, uint64_t size, krm_allocation **out)
{
    uint64_t slot = slot_bytes(size);
    uint64_t bytes = size > KRM_LARGE_BUFFER_BYTES ? slot : KRM_FRAGMENT_BYTES;
    uint64_t device_bytes = krm_memory_is_host(kind) ? 0 : bytes;
    if (device_bytes > heap->device_limit - heap->device_bytes)
        return krm_fail(KRM_ERR_NO_MEMORY,
                        "GPU %s has no memory left for %" PRIu64 " bytes: %" PRIu64 " of %" PRIu64
                        " MiB are in use; free some, or ask for less",
                        heap->gpu->info.pci_address, size, heap->device_bytes >> 20,
                        heap->device_limit >> 20);

    uint32_t slot_count = (uint32_t)(bytes / slot);
    krm_block *block = malloc(sizeof *block + slot_count * sizeof *block->slots);
    if (!block)
        return krm_out_of_host_memory();
    *block = (krm_block){.heap = heap, .kind = kind, .slot_bytes = slot, .slot_count = slot_count};
    krm_status status = krm_buffer_create(heap->gpu, kind, bytes, &block->buffer);
    if (status) {
        free(block);
        return status;
    }
    heap->device_bytes += device_bytes;
    status = krm_address_map_insert(&block->buffer, block);
    if (status) {
        destroy_block(block);
        return status;
    }
    *out = take_slot(block, size);
    return KRM_OK;
}

void krm_heap_release(krm_heap *heap, krm_allocation *allocation)
{
    krm_block *block = allocation->block;
    allocation->size = 0;
    SLIST_INSERT_HEAD(&block->free_slots, allocation, link);
    block->slots_in_use--;
    if (!block->slots_in_use && block->buffer.size > MAX_SPARE_BYTES) {
        destroy_block(block);
        return;
    }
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

krm_allocation *krm_block_allocation(krm_block *block, uint64_t address)
{
    uint64_t index = (address - block->buffer.address) / block->slot_bytes;
    if (index >= block->slots_made)
        return NULL;
    krm_allocation *allocation = &block->slots[index];
    return address - allocation->address < allocation->size ? allocation : NULL;
}
