/* Tracks the usual kernel straight from its pointers, of which it remembers the recent ones. */
#include <string.h>

#include "queues/hazards.h"

/* Finds a pointer's stamps, or else returns false. */
typedef bool stamp_finder(krm_hazards *hazards, void *context, uint64_t pointer, krm_stamps **out);

KRM_INLINE uint32_t track_found(krm_hazards *hazards, const char *arguments,
                                const krm_pointer_offsets pointers, stamp_finder *find,
                                void *context)
{
    uint64_t *touched[KRM_MAX_ACCESSES], write = hazards->last_ordered, read = 0, pointer;
    krm_stamps *stamps;
    for (size_t i = 0; i < pointers.written; i++) {
        memcpy(&pointer, arguments + pointers.offsets[i], sizeof pointer);
        if (!find(hazards, context, pointer, &stamps))
            return KRM_NOT_TRACKED;
        write = KRM_MAX(write, stamps->write);
        read = KRM_MAX(read, stamps->read);
        touched[i] = &stamps->write;
    }
    for (size_t i = pointers.written; i < pointers.count; i++) {
        memcpy(&pointer, arguments + pointers.offsets[i], sizeof pointer);
        if (!find(hazards, context, pointer, &stamps))
            return KRM_NOT_TRACKED;
        write = KRM_MAX(write, stamps->write);
        touched[i] = &stamps->read;
    }
    uint32_t barrier = krm_hazards_dispatch(hazards, krm_barrier_after(hazards, write, read));
    for (uint64_t stamp = hazards->last_dispatch, i = pointers.count; i;)
        *touched[--i] = stamp;
    return barrier;
}

KRM_INLINE bool find_recent(krm_hazards *hazards, void *unused, uint64_t pointer, krm_stamps **out)
{
    (void)unused;
    size_t index = krm_recent_index(pointer);
    *out = hazards->recent_stamps[index];
    return hazards->recent_pointers[index] == pointer;
}

typedef struct search {
    const krm_heap *heap;
    krm_stamps of_null;
} search;

KRM_INLINE bool learn(krm_hazards *hazards, void *context, uint64_t pointer, krm_stamps **out)
{
    search *state = context;
    uint32_t traits;
    krm_allocation *allocation = krm_heap_glance(state->heap, pointer, &traits);
    if (!allocation || traits) {
        *out = &state->of_null;
        return !pointer;
    }
    size_t index = krm_recent_index(pointer);
    hazards->recent_pointers[index] = pointer;
    *out = hazards->recent_stamps[index] = krm_stamps_of(allocation, hazards->tracker);
    return true;
}

__attribute__((noinline)) static uint32_t track_new_pointers(krm_hazards *hazards,
                                                             const krm_heap *heap,
                                                             const char *arguments,
                                                             const krm_pointer_offsets *pointers)
{
    uint64_t layout = atomic_load_explicit(&heap->layout, memory_order_relaxed);
    if (layout != hazards->layout) {
        hazards->layout = layout;
        /* An empty entry holds a pointer whose hash leads elsewhere. */
        memset(hazards->recent_pointers, 0, sizeof hazards->recent_pointers);
        hazards->recent_pointers[krm_recent_index(0)] = 1;
    }
    return track_found(hazards, arguments, *pointers, learn, &(search){.heap = heap});
}

uint32_t krm_track_pointers(krm_hazards *hazards, const krm_heap *heap, const char *arguments,
                            const krm_pointer_offsets *pointers)
{
    uint32_t barrier = atomic_load_explicit(&heap->layout, memory_order_relaxed) == hazards->layout
                           ? track_found(hazards, arguments, *pointers, find_recent, NULL)
                           : KRM_NOT_TRACKED;
    return barrier != KRM_NOT_TRACKED ? barrier
                                      : track_new_pointers(hazards, heap, arguments, pointers);
}
