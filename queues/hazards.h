/* Decides the barrier before each command from what it touches.
 *
 * A barrier waits for every earlier dispatch, so the state is a clock and two marks on it: up to
 * where commands have finished, and up to where their writes are visible to kernels. Each
 * allocation is stamped with the time of its last read and write. The clock is even, and a stamp's
 * lowest bit says that the whole allocation was touched; otherwise the ranges are kept here. */
#pragma once

#include "memory/footprint.h"

/* What a barrier does. */
enum {
    KRM_WAIT = 1,       /* for earlier dispatches */
    KRM_INVALIDATE = 2, /* the caches before L2 */
    KRM_FLUSH_L2 = 4,   /* writes it back and invalidates it, with those */
    KRM_NEW_CODE = 8,   /* invalidates the instruction cache */
    KRM_HEAVIEST = 15,
    KRM_SHARED = KRM_SHARED_MEMORY, /* KRM_FLUSH_L2, if L2 may hold what another agent touches */
};

#define KRM_MAX_RANGES 512 /* with more that are apart, a barrier makes room */

typedef struct krm_range {
    uint64_t start, end;
} krm_range;

/* Sorted, and apart. */
typedef struct krm_range_set {
    uint32_t count;
    krm_range ranges[KRM_MAX_RANGES];
} krm_range_set;

#define KRM_RECENT_BITS 10

typedef struct krm_hazards {
    uint32_t tracker; /* which of an allocation's stamps are its own */
    uint32_t owed;    /* cache actions for the next kernel */
    uint64_t now, finished, visible;
    uint64_t last_dispatch, last_ordered;
    krm_range_set reads, writes;

    /* Pointers into whole allocations of the GPU's own, by hash, as of one layout of its heap. */
    uint64_t layout;
    uint64_t recent_pointers[1 << KRM_RECENT_BITS];
    krm_stamps *recent_stamps[1 << KRM_RECENT_BITS];
} krm_hazards;

void krm_hazards_init(krm_hazards *hazards, uint32_t tracker);

/* Returns a time that covers every command so far, and no later one. */
static inline uint64_t krm_hazards_mark(krm_hazards *hazards)
{
    return (hazards->now += 2) - 1;
}

/* Every command so far has finished before the next one starts. */
static inline void krm_hazards_finish(krm_hazards *hazards)
{
    hazards->finished = krm_hazards_mark(hazards);
    hazards->reads.count = hazards->writes.count = 0;
}

static inline void krm_hazards_apply(krm_hazards *hazards, uint32_t barrier)
{
    if (barrier & KRM_WAIT)
        krm_hazards_finish(hazards);
    if (barrier & KRM_INVALIDATE)
        hazards->visible = hazards->finished;
}

/* Takes into account a kernel, but for its accesses, and returns its whole barrier. */
KRM_INLINE uint32_t krm_hazards_dispatch(krm_hazards *hazards, uint32_t barrier)
{
    barrier |= hazards->owed;
    hazards->owed = 0;
    krm_hazards_apply(hazards, barrier);
    hazards->last_dispatch = hazards->now + 1;
    return barrier;
}

/* The barrier that one access needs. */
uint32_t krm_hazard_of(const krm_hazards *hazards, const krm_access *access);

/* Each returns the barrier for a command, and takes it and the command into account. The first is
 * for kernels, the second for an engine that reads no cache before L2 and holds later packets. */
uint32_t krm_track_kernel(krm_hazards *hazards, const krm_footprint *footprint);
uint32_t krm_track_transfer(krm_hazards *hazards, const krm_footprint *footprint);

/* The barrier behind the newest write and read that conflict with a command. */
static inline uint32_t krm_barrier_after(const krm_hazards *hazards, uint64_t write, uint64_t read)
{
    return (KRM_MAX(write, read) > hazards->finished ? KRM_WAIT : 0) |
           (write > hazards->visible ? KRM_INVALIDATE : 0);
}

/* The factor came from a search for few collisions among 512 pointers at the usual strides. */
static inline size_t krm_recent_index(uint64_t pointer)
{
    return (uint32_t)pointer * 0x31EFDC8Fu >> (32 - KRM_RECENT_BITS);
}

/* Where a kernel's pointers lie in its packed arguments: those that it writes, then the others. */
typedef struct krm_pointer_offsets {
    size_t written, count;
    uint32_t *offsets;
} krm_pointer_offsets;

#define KRM_NOT_TRACKED UINT32_MAX

/* krm_track_kernel, and far quicker, for a kernel that touches only what its pointers lead to.
 * Unless each is null or leads to a whole allocation of the GPU's own, it changes nothing and
 * returns KRM_NOT_TRACKED. */
uint32_t krm_track_pointers(krm_hazards *hazards, const krm_heap *heap, const char *arguments,
                            const krm_pointer_offsets *pointers);

/* The same for a kernel that touches only these spans, if each is sound and in such an allocation.
 */
uint32_t krm_track_spans(krm_hazards *hazards, const krm_heap *heap, const krm_span *spans,
                         size_t count);

static inline krm_range krm_range_of(const krm_access *access)
{
    const krm_allocation *whole = access->allocation;
    return access->use & KRM_ACCESS_RANGED
               ? (krm_range){access->start, access->end}
               : (krm_range){whole->address, whole->address + whole->block->slot_bytes};
}

/* They share a byte, and one writes it. */
bool krm_accesses_conflict(const krm_access *a, const krm_access *b);

/* Widens `footprint` to cover `other` too. It has room for KRM_MAX_ACCESSES. */
void krm_footprint_merge(krm_footprint *footprint, const krm_footprint *other);
