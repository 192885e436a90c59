/* Finds reads of memory whose store, by another wave of the workgroup, was still in flight at the
 * barrier between them. That matters only where a workgroup spans two vector caches, in RDNA's WGP
 * mode (LLVM AMDGPUUsage, "Memory Model GFX10-GFX11"). */
#pragma once

#include "vgpu/shader/instruction.h"

typedef struct group group;

typedef struct pending_store {
    uint64_t va, end, pc;
    uint32_t ticket, wave;
} pending_store;

typedef struct late_stores {
    pending_store *stores; /* the first `late` were in flight at the last barrier */
    size_t count, capacity, late;
    uint64_t low, high; /* the bounds of those */
} late_stores;

/* Call before the store is counted. */
void late_stores_add(wave *w, uint64_t pc, uint64_t va, uint64_t size);
void late_stores_check_read(wave *w, uint64_t pc, uint64_t va, uint64_t size);
void late_stores_pass_barrier(group *g);
