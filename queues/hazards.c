#include "queues/hazards.h"

#include <string.h>

void krm_hazards_init(krm_hazards *hazards, uint32_t tracker)
{
    hazards->tracker = tracker;
    hazards->now = 2;
    hazards->last_dispatch = hazards->last_ordered = 0;
    hazards->owed = KRM_INVALIDATE;
    krm_hazards_apply(hazards, KRM_HEAVIEST);
}

/* The first range that ends after `address`. Ranges mostly come in rising order. */
static uint32_t first_after(const krm_range_set *set, uint64_t address)
{
    uint32_t low = 0, high = set->count;
    if (!high || set->ranges[high - 1].end <= address)
        return high;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (set->ranges[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void add_range(krm_range_set *set, krm_range added)
{
    krm_range *first = set->ranges + first_after(set, added.start - 1), *last = first;
    krm_range *end = set->ranges + set->count;
    for (; last < end && last->start <= added.end; last++)
        added = (krm_range){KRM_MIN(added.start, last->start), KRM_MAX(added.end, last->end)};
    if (last != first + 1 && last < end)
        memmove(first + 1, last, (size_t)(end - last) * sizeof *last);
    set->count += (uint32_t)(first + 1 - last);
    *first = added;
}

/* Whether an unfinished command, of those behind `stamp` and `set`, touches any of the access. */
KRM_INLINE bool meets(const krm_hazards *hazards, uint64_t stamp, const krm_range_set *set,
                      const krm_access *access)
{
    if (stamp <= hazards->finished)
        return false;
    if (stamp & 1 || !(access->use & KRM_ACCESS_RANGED))
        return true;
    uint32_t index = first_after(set, access->start);
    return index < set->count && set->ranges[index].start < access->end;
}

KRM_INLINE uint32_t hazard_of(const krm_hazards *hazards, const krm_access *access)
{
    const krm_stamps *stamps = &access->allocation->stamps[hazards->tracker];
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
    return hazard_of(hazards, access);
}

KRM_INLINE uint32_t hazards_of(const krm_hazards *hazards, const krm_footprint *footprint)
{
    if (footprint->traits & KRM_ORDERED)
        return krm_barrier_after(hazards, 0, hazards->last_dispatch) | KRM_INVALIDATE | KRM_SHARED;
    uint32_t barrier = krm_barrier_after(hazards, hazards->last_ordered, 0);
    /* Nothing tells when another agent last wrote. */
    if (footprint->traits & KRM_SHARED_MEMORY)
        barrier |= KRM_INVALIDATE | KRM_SHARED;
    for (uint32_t i = 0; i < footprint->count; i++)
        barrier |= hazard_of(hazards, &footprint->accesses[i]);
    return barrier;
}

KRM_INLINE void stamp(krm_hazards *hazards, const krm_access *access)
{
    krm_stamps *stamps = &access->allocation->stamps[hazards->tracker];
    bool writes = access->use & KRM_EFFECT_WRITES;
    uint64_t *last = writes ? &stamps->write : &stamps->read;
    if (access->use & KRM_ACCESS_BY_PROCESSOR)
        return;
    bool whole = !(access->use & KRM_ACCESS_RANGED) || (*last > hazards->finished && *last & 1);
    *last = hazards->now + whole;
    if (!whole)
        add_range(writes ? &hazards->writes : &hazards->reads,
                  (krm_range){access->start, access->end});
}

uint32_t krm_track_any_kernel(krm_hazards *hazards, const krm_footprint *footprint)
{
    uint32_t barrier = hazards->owed | hazards_of(hazards, footprint);
    if (KRM_MAX(hazards->reads.count, hazards->writes.count) + footprint->count > KRM_MAX_RANGES)
        barrier |= KRM_WAIT;
    hazards->owed = 0;
    krm_hazards_apply(hazards, barrier);
    hazards->last_dispatch = hazards->now + 1;
    if (footprint->traits & KRM_ORDERED)
        hazards->last_ordered = hazards->now + 1;
    else
        for (uint32_t i = 0; i < footprint->count; i++)
            stamp(hazards, &footprint->accesses[i]);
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
        uint64_t *last = &access->allocation->stamps[hazards->tracker].write;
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
