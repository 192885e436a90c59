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

typedef struct krm_hazards {
    uint32_t tracker; /* which of an allocation's stamps are its own */
    uint32_t owed;    /* cache actions for the next kernel */
    uint64_t now, finished, visible;
    uint64_t last_dispatch, last_ordered;
    krm_range_set reads, writes;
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

/* The barrier that one access needs. */
uint32_t krm_hazard_of(const krm_hazards *hazards, const krm_access *access);

/* Each returns the barrier for a command, and takes it and the command into account. The first is
 * for kernels, the second for an engine that reads no cache before L2 and holds later packets. */
uint32_t krm_track_any_kernel(krm_hazards *hazards, const krm_footprint *footprint);
uint32_t krm_track_transfer(krm_hazards *hazards, const krm_footprint *footprint);

/* The barrier behind the newest write and read that conflict with a command. */
static inline uint32_t krm_barrier_after(const krm_hazards *hazards, uint64_t write, uint64_t read)
{
    return (KRM_MAX(write, read) > hazards->finished ? KRM_WAIT : 0) |
           (write > hazards->visible ? KRM_INVALIDATE : 0);
}

/* The same as the first, and quicker for whole allocations of the GPU's own. */
KRM_INLINE uint32_t krm_track_kernel(krm_hazards *hazards, const krm_footprint *footprint)
{
    if (footprint->traits)
        return krm_track_any_kernel(hazards, footprint);
    const krm_access *first = footprint->accesses, *end = first + footprint->count;
    size_t tracker = hazards->tracker;
    uint64_t write = hazards->last_ordered, read = 0;
    for (const krm_access *access = first; access < end; access++) {
        const krm_stamps *stamps = &access->allocation->stamps[tracker];
        write = KRM_MAX(write, stamps->write);
        if (access->use & KRM_EFFECT_WRITES)
            read = KRM_MAX(read, stamps->read);
    }
    uint32_t barrier = hazards->owed | krm_barrier_after(hazards, write, read);
    hazards->owed = 0;
    krm_hazards_apply(hazards, barrier);
    uint64_t stamp = hazards->last_dispatch = hazards->now + 1;
    for (const krm_access *access = first; access < end; access++) {
        krm_stamps *stamps = &access->allocation->stamps[tracker];
        *(access->use & KRM_EFFECT_WRITES ? &stamps->write : &stamps->read) = stamp;
    }
    return barrier;
}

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
