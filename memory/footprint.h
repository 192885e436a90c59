/* The memory that a command may touch, and the way there from a pointer. */
#pragma once

#include "base/effects.h"
#include "memory/address_map.h"
#include "memory/heap.h"

#define KRM_MAX_ACCESSES 64 /* a command with more is taken to touch everything */

/* Beside KRM_EFFECT_READS and KRM_EFFECT_WRITES. */
enum {
    KRM_ACCESS_RANGED = 4,       /* it covers `start` to `end`, and not the whole allocation */
    KRM_ACCESS_BY_PROCESSOR = 8, /* it is over before the next packet runs */
    KRM_ACCESS_EXACT = 16,       /* the caller gave the range; for traces */
};

static inline bool krm_is_use(uint32_t access)
{
    return access && access <= (KRM_READ | KRM_WRITE);
}

typedef struct krm_access {
    krm_allocation *allocation; /* two mappings of one buffer give the same, and the same range */
    uint64_t use;
    uint64_t start, end;
} krm_access;

enum {
    /* A footprint has KRM_SHARED_MEMORY if any of its blocks does, and: */
    KRM_UNKNOWN = 32,
    KRM_OBSERVABLE = 64,
    KRM_WRITES_SHARED = 128,
    KRM_ORDERED = KRM_UNKNOWN | KRM_OBSERVABLE | KRM_WRITES_SHARED, /* against everything */
};

typedef struct krm_footprint {
    uint32_t traits, count;
    krm_access *accesses;
} krm_footprint;

/* Room for the largest, on the stack. */
#define KRM_FOOTPRINT(name)                       \
    krm_access name##_accesses[KRM_MAX_ACCESSES]; \
    krm_footprint name = {.accesses = name##_accesses}

/* What an access through a pointer adds to a footprint's traits, given its block's. */
static inline uint32_t krm_traits_of_pointer(uint32_t traits, uint32_t use)
{
    return traits | (traits & KRM_SHARED_MEMORY && use & KRM_EFFECT_WRITES ? KRM_WRITES_SHARED : 0);
}

/* Takes no lock. NULL where that is not enough to tell, and for a pointer into no allocation. */
static inline krm_allocation *krm_heap_glance(const krm_heap *heap, uint64_t pointer,
                                              uint32_t *out_traits)
{
    const krm_fragment *fragment = krm_fragment_at(pointer);
    krm_block *block = fragment ? fragment->block : NULL;
    if (!block || block->plain_for != heap)
        return NULL;
    krm_allocation *slot = krm_slot_at(block, pointer);
    *out_traits = block->traits;
    /* The pointer may be one past the end. An unused slot has no size, and perhaps no address. */
    return pointer - slot->address <= slot->size && slot->size ? slot : NULL;
}

/* The rest need the heap to themselves. */

/* Adds whatever the pointer may reach, or else makes the footprint unknown. */
void krm_footprint_add_pointer(krm_heap *heap, krm_footprint *footprint, uint64_t pointer,
                               uint32_t use);

/* Adds a range of an allocation. */
void krm_footprint_add(krm_footprint *footprint, krm_allocation *allocation, uint64_t start,
                       uint64_t end, uint32_t use);

/* Makes a range of an allocation count as one of its own, in place of any that it overlaps. */
krm_status krm_heap_declare(krm_heap *heap, krm_allocation *allocation, uint64_t start,
                            uint64_t end);
void krm_heap_undeclare(krm_heap *heap, uint64_t start, uint64_t end);
