/* From a command's operands to the memory that it may touch. */
#pragma once

#include "runtime/runtime.h"

static inline uint64_t krm_pointer_at(const krm_launch_desc *launch, const krm_pointer_site *site)
{
    uint64_t pointer;
    memcpy(&pointer,
           launch->args ? (const char *)launch->args[site->argument] + site->within
                        : (const char *)launch->packed_args + site->offset,
           sizeof pointer);
    return pointer;
}

/* Either takes the device's lock, where it needs it. The launch has been checked but for its spans
 * and its indirect grid. */
krm_status krm_find_any_footprint(const krm_launch_desc *launch, krm_footprint *out);

KRM_INLINE krm_status krm_find_footprint(const krm_launch_desc *launch, krm_footprint *out)
{
    const krm_kernel *kernel = launch->kernel;
    if (launch->spans || launch->indirect_grid || kernel->global_count)
        return krm_find_any_footprint(launch, out);
    const krm_heap *heap = &kernel->device->heap;
    const krm_pointer_site *site = kernel->sites, *end = site + kernel->site_count;
    krm_access *access = out->accesses;
    for (; site < end; site++) {
        uint64_t pointer = krm_pointer_at(launch, site);
        uint32_t traits = 0;
        access->allocation = krm_heap_glance(heap, pointer, &traits);
        access->use = site->use;
        if (access->allocation && !traits)
            access++;
        else if (pointer)
            return krm_find_any_footprint(launch, out);
    }
    out->traits = kernel->traits;
    out->count = (uint32_t)(access - out->accesses);
    return KRM_OK;
}

/* Adds bytes that lie in one allocation of the device; false if they do not. */
bool krm_add_range(krm_device *device, krm_footprint *footprint, uint64_t start, uint64_t size,
                   uint32_t use);

/* Adds a word or a grid that the command processor reads. */
krm_status krm_add_operand(krm_device *device, krm_footprint *footprint, const char *name,
                           uint64_t address, size_t size);

/* Adds one side of a transfer. */
void krm_add_side(krm_device *device, krm_footprint *footprint, const krm_transfer *transfer,
                  uint32_t use);
