#include "queues/hazards.h"

#include <string.h>

void krm_hazards_init(krm_hazards *hazards, uint32_t tracker)
{
    hazards->tracker = tracker;
    hazards->now = 2;
    hazards->last_dispatch = hazards->last_ordered = 0;
    hazards->owed = KRM_INVALIDATE;
    krm_hazards_apply(hazards, KRM_HEAVIEST);
    hazards->layout = UINT64_MAX;
}

/* The first range that ends after `address`. */
static inline krm_range *first_after(const krm_range_set *set, uint64_t address)
{
    krm_range *low = (krm_range *)set->ranges;
    for (size_t left = set->count; left;) {
        size_t half = left / 2;
        low += low[half].end > address ? 0 : left - half;
        left = half;
    }
    return low;
}

__attribute__((noinline)) static void insert_range(krm_range_set *set, krm_range added)
{
    krm_range *first = first_after(set, added.start - 1), *last = first;
    krm_range *end = set->ranges + set->count;
    for (; last < end && last->start <= added.end; last++)
        added = (krm_range){KRM_MIN(added.start, last->start), KRM_MAX(added.end, last->end)};
    if (last != first + 1 && last < end)
        memmove(first + 1, last, (size_t)(end - last) * sizeof *last);
    set->count += (uint32_t)(first + 1 - last);
    *first = added;
}

/* Ranges mostly come in rising order. */
KRM_INLINE void add_range(krm_range_set *set, krm_range added)
{
    krm_range *end = set->ranges + set->count;
    if (!set->count || end[-1].end < added.start) {
        *end = added; // NOLINT(clang-analyzer-security.ArrayBound): barrier_for_room saw to it
        set->count++;
    } else if (end[-1].start <= added.start) {
        end[-1].end = KRM_MAX(end[-1].end, added.end);
    } else if (set->ranges->start > added.start || set->ranges->end < added.end) {
        insert_range(set, added);
    }
}

/* Whether an unfinished command, of those behind `stamp` and `set`, touches any of the access. */
KRM_INLINE bool meets(const krm_hazards *hazards, uint64_t stamp, const krm_range_set *set,
                      const krm_access *access)
{
    if (stamp <= hazards->finished)
        return false;
    if (stamp & 1 || !(access->use & KRM_ACCESS_RANGED))
        return true;
    if (!set->count || access->end <= set->ranges->start ||
        access->start >= set->ranges[set->count - 1].end)
        return false;
    return first_after(set, access->start)->start < access->end;
}

KRM_INLINE uint32_t hazard_of(const krm_hazards *hazards, const krm_stamps *stamps,
                              const krm_access *access)
{
    if (meets(hazards, stamps->write, &hazards->writes, access))
        return KRM_WAIT | KRM_INVALIDATE;
    bool overwrites =
        access->use & KRM_EFFECT_WRITES && meets(hazards, stamps->read, &hazards->reads, access);
    /* The ranges of finished writes are not kept, so any in the allocation may be this one. */
    bool unseen = stamps->write > hazards->visible && hazards->finished > hazards->visible;
    return (overwrites ? KRM_WAIT : 0) | (unseen ? KRM_INVALIDATE : 0);
}

uint32_t krm_hazard_of(const krm_hazards *hazards, const krm_access *access)
{
    return hazard_of(hazards, krm_stamps_of(access->allocation, hazards->tracker), access);
}

KRM_INLINE uint32_t hazards_of(const krm_hazards *hazards, const krm_footprint *footprint)
{
    if (footprint->traits & KRM_ORDERED)
        return krm_barrier_after(hazards, 0, hazards->last_dispatch) | KRM_INVALIDATE | KRM_SHARED;
    uint32_t barrier = krm_barrier_after(hazards, hazards->last_ordered, 0);
    /* Nothing tells when another agent last wrote. */
    if (footprint->traits & KRM_SHARED_MEMORY)
        barrier |= KRM_INVALIDATE | KRM_SHARED;
    const krm_access *access = footprint->accesses, *end = access + footprint->count;
    for (; access < end && ~barrier & (KRM_WAIT | KRM_INVALIDATE); access++)
        barrier |= krm_hazard_of(hazards, access);
    return barrier;
}

KRM_INLINE void stamp_in(krm_hazards *hazards, uint64_t *last, krm_range_set *set,
                         const krm_access *access)
{
    if (!(access->use & KRM_ACCESS_RANGED) || (*last & 1 && *last > hazards->finished)) {
        *last = hazards->now + 1;
        return;
    }
    *last = hazards->now;
    add_range(set, (krm_range){access->start, access->end});
}

KRM_INLINE void stamp(krm_hazards *hazards, krm_stamps *stamps, const krm_access *access)
{
    if (access->use & KRM_EFFECT_WRITES)
        stamp_in(hazards, &stamps->write, &hazards->writes, access);
    else if (!(access->use & KRM_ACCESS_BY_PROCESSOR))
        stamp_in(hazards, &stamps->read, &hazards->reads, access);
}

static inline uint32_t barrier_for_room(const krm_hazards *hazards, size_t ranges)
{
    return KRM_MAX(hazards->reads.count, hazards->writes.count) + ranges > KRM_MAX_RANGES ? KRM_WAIT
                                                                                          : 0;
}

static inline krm_access access_of(const krm_span *span)
{
    uint64_t start = (uintptr_t)span->start;
    return (krm_access){NULL, (span->access & (KRM_READ | KRM_WRITE)) | KRM_ACCESS_RANGED, start,
                        start + span->size};
}

uint32_t krm_track_spans(krm_hazards *hazards, const krm_heap *heap, const krm_span *spans,
                         size_t count)
{
    if (count > KRM_MAX_ACCESSES)
        return KRM_NOT_TRACKED;
    krm_stamps *touched[KRM_MAX_ACCESSES], *stamps = NULL;
    uint32_t barrier = krm_barrier_after(hazards, hazards->last_ordered, 0);
    uint64_t base = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        const krm_access access = access_of(&spans[i]);
        /* Those of an arena need one look between them. */
        if (!i || access.start - base >= size) {
            uint32_t traits;
            const krm_allocation *allocation = krm_heap_glance(heap, access.start, &traits);
            if (!allocation || traits)
                return KRM_NOT_TRACKED;
            base = allocation->address;
            size = allocation->size;
            stamps = krm_stamps_of(allocation, hazards->tracker);
        }
        if (spans[i].size - 1 >= base + size - access.start || !krm_is_use(spans[i].access))
            return KRM_NOT_TRACKED;
        touched[i] = stamps;
        barrier |= hazard_of(hazards, stamps, &access);
    }
    barrier = krm_hazards_dispatch(hazards, barrier | barrier_for_room(hazards, count));
    for (size_t i = 0; i < count; i++) {
        const krm_access access = access_of(&spans[i]);
        stamp(hazards, touched[i], &access);
    }
    return barrier;
}

uint32_t krm_track_kernel(krm_hazards *hazards, const krm_footprint *footprint)
{
    uint32_t barrier = krm_hazards_dispatch(
        hazards, hazards_of(hazards, footprint) | barrier_for_room(hazards, footprint->count));
    if (footprint->traits & KRM_ORDERED)
        hazards->last_ordered = hazards->last_dispatch;
    else
        for (const krm_access *access = footprint->accesses, *end = access + footprint->count;
             access < end; access++)
            stamp(hazards, krm_stamps_of(access->allocation, hazards->tracker), access);
    return barrier;
}

uint32_t krm_track_transfer(krm_hazards *hazards, const krm_footprint *footprint)
{
    uint32_t barrier = hazards_of(hazards, footprint) & (KRM_WAIT | KRM_SHARED);
    krm_hazards_apply(hazards, barrier);
    /* Its writes have finished already, and are not yet visible. */
    hazards->visible = KRM_MIN(hazards->visible, hazards->finished - 1);
    if (footprint->traits & KRM_ORDERED)
        hazards->owed |= KRM_INVALIDATE;
    for (uint32_t i = 0; i < footprint->count; i++) {
        const krm_access *access = &footprint->accesses[i];
        uint64_t *last = &krm_stamps_of(access->allocation, hazards->tracker)->write;
        if (access->use & KRM_EFFECT_WRITES)
            *last = KRM_MAX(*last, hazards->finished);
    }
    return barrier;
}

bool krm_accesses_conflict(const krm_access *a, const krm_access *b)
{
    if (a->allocation != b->allocation || !((a->use | b->use) & KRM_EFFECT_WRITES))
        return false;
    return !(a->use & b->use & KRM_ACCESS_RANGED) || (a->start < b->end && b->start < a->end);
}

/* Takes in `other` if that costs no precision. */
static bool absorb(krm_access *access, const krm_access *other)
{
    if (access->allocation != other->allocation || access->use != other->use)
        return false;
    if (!(access->use & KRM_ACCESS_RANGED))
        return true;
    if (access->start > other->end || other->start > access->end)
        return false;
    access->start = KRM_MIN(access->start, other->start);
    access->end = KRM_MAX(access->end, other->end);
    return true;
}

void krm_footprint_merge(krm_footprint *footprint, const krm_footprint *other)
{
    footprint->traits |= other->traits;
    for (uint32_t i = 0; i < other->count && !(footprint->traits & KRM_ORDERED); i++) {
        krm_access added = other->accesses[i];
        added.use &= ~KRM_ACCESS_BY_PROCESSOR;
        uint32_t at = 0;
        while (at < footprint->count && !absorb(&footprint->accesses[at], &added))
            at++;
        if (at == KRM_MAX_ACCESSES)
            footprint->traits |= KRM_UNKNOWN;
        else if (at == footprint->count)
            footprint->accesses[footprint->count++] = added;
    }
}
