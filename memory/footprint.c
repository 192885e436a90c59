#include "memory/footprint.h"

#include <search.h>
#include <stdlib.h>

typedef struct part {
    uint64_t start, end;
} part;

/* Parts are disjoint, so those that overlap a range lie together. */
static int compare_parts(const void *left, const void *right)
{
    const part *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static part *find_part(krm_heap *heap, uint64_t start, uint64_t end)
{
    part **found = tfind(&(part){start, end}, &heap->parts, compare_parts);
    return found ? *found : NULL;
}

void krm_heap_undeclare(krm_heap *heap, uint64_t start, uint64_t end)
{
    for (part *found; (found = find_part(heap, start, end)); free(found)) {
        tdelete(found, &heap->parts, compare_parts);
        heap->layout++;
    }
}

krm_status krm_heap_declare(krm_heap *heap, krm_allocation *allocation, uint64_t start,
                            uint64_t end)
{
    part *added = malloc(sizeof *added);
    if (added) {
        *added = (part){start, end};
        krm_heap_undeclare(heap, start, end);
    }
    if (!added || !tsearch(added, &heap->parts, compare_parts)) {
        free(added);
        return krm_out_of_host_memory();
    }
    allocation->block->plain_for = NULL;
    heap->layout++;
    return KRM_OK; // NOLINT(clang-analyzer-unix.Malloc): the tree has it
}

void krm_footprint_add(krm_footprint *footprint, krm_allocation *allocation, uint64_t start,
                       uint64_t end, uint32_t use)
{
    const krm_block *block = allocation->block;
    footprint->traits |= block->traits;
    if (footprint->count == KRM_MAX_ACCESSES) {
        footprint->traits |= KRM_UNKNOWN;
        return;
    }
    footprint->accesses[footprint->count++] =
        (krm_access){block->original ? block->original : allocation, use | KRM_ACCESS_RANGED,
                     start + block->original_offset, end + block->original_offset};
}

static void add_allocation(krm_heap *heap, krm_footprint *footprint, krm_allocation *allocation,
                           uint64_t pointer, uint32_t use)
{
    part whole = {allocation->address, allocation->address + allocation->size};
    const part *reach =
        find_part(heap, KRM_MIN(pointer, whole.end - 1), KRM_MIN(pointer + 1, whole.end));
    uint32_t index = footprint->count;
    krm_footprint_add(footprint, allocation, reach ? reach->start : whole.start,
                      reach ? reach->end : whole.end, use);
    if (!reach && !allocation->block->original && index < footprint->count)
        footprint->accesses[index].use = use;
    footprint->traits |= krm_traits_of_pointer(allocation->block->traits, use);
}

void krm_footprint_add_pointer(krm_heap *heap, krm_footprint *footprint, uint64_t pointer,
                               uint32_t use)
{
    /* Where two allocations touch, the end of one cannot be told from the start of the other. */
    krm_allocation *holder = krm_heap_find(heap, pointer);
    krm_allocation *before =
        holder && holder->address != pointer ? NULL : krm_heap_find(heap, pointer - 1);
    if (holder)
        add_allocation(heap, footprint, holder, pointer, use);
    if (before)
        add_allocation(heap, footprint, before, pointer, use);
    if (!holder && !before)
        footprint->traits |= KRM_UNKNOWN;
}
