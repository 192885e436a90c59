/* From addresses to allocations. */
#include "memory/address_map.h"
#include "memory/heap.h"

static bool holds(const krm_allocation *allocation, uint64_t address)
{
    return address - allocation->address < allocation->size;
}

krm_allocation *krm_heap_find(krm_heap *heap, uint64_t address)
{
    krm_block *block = krm_address_map_find(address);
    if (block && block->heap == heap) {
        krm_allocation *slot = krm_slot_at(block, address);
        return holds(slot, address) ? slot : NULL;
    }
    TAILQ_FOREACH (block, &heap->registered, link)
        if (holds(block->slots, address))
            return block->slots;
    return NULL;
}

krm_allocation *krm_heap_find_start(krm_heap *heap, uint64_t address)
{
    krm_allocation *found = krm_heap_find(heap, address);
    return found && found->address == address ? found : NULL;
}

static uint64_t distance(const krm_allocation *allocation, uint64_t address)
{
    if (holds(allocation, address))
        return 0;
    return address < allocation->address ? allocation->address - address
                                         : address - allocation->address - allocation->size + 1;
}

static void find_nearer(const krm_block_list *list, uint64_t address,
                        const krm_allocation **nearest)
{
    const krm_block *block;
    TAILQ_FOREACH (block, list, link)
        for (const krm_allocation *slot = block->slots; slot < block->slots + block->slots_made;
             slot++)
            if (slot->size && (!*nearest || distance(slot, address) < distance(*nearest, address)))
                *nearest = slot;
}

const krm_allocation *krm_heap_nearest(krm_heap *heap, uint64_t address)
{
    const krm_allocation *nearest = NULL;
    for (int kind = 0; kind < KRM_HEAP_KINDS; kind++)
        for (int size_class = 0; size_class < KRM_SIZE_CLASSES; size_class++)
            find_nearer(&heap->partial[kind][size_class], address, &nearest);
    find_nearer(&heap->full, address, &nearest);
    find_nearer(&heap->dma_bufs, address, &nearest);
    find_nearer(&heap->registered, address, &nearest);
    return nearest;
}
