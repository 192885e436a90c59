/* The latest accesses to each byte. A page has a track for each lane and kind of use, and a track
 * holds sorted runs of bytes. A lane finishes in order, so its newer access stands for its older
 * ones; and a write, once judged against all others, stands for them too. Memory therefore follows
 * the bytes touched and not the number of commands. */
#include <stdlib.h>
#include <string.h>

#include "vgpu/checker/state.h"

typedef struct shadow_run {
    uint16_t start, end;
    uint64_t page_va;
    check_party party;
} shadow_run;

typedef struct shadow_track {
    uint32_t lane, use;
    uint32_t count, capacity;
    shadow_run *runs;
} shadow_track;

typedef struct shadow_page {
    uint32_t count;
    shadow_track *tracks;
} shadow_page;

/* The part of a touch that lies in one page. */
typedef struct page_span {
    uint64_t address;
    uint16_t start, end;
} page_span;

static page_span span_at(const vgpu_window *part, uint64_t offset)
{
    uint64_t address = (uintptr_t)part->host + offset, start = address % CHECK_PAGE_BYTES;
    return (page_span){address - start, (uint16_t)start,
                       (uint16_t)KRM_MIN(CHECK_PAGE_BYTES, start + part->size - offset)};
}

static uint32_t first_ending_after(const shadow_track *track, uint16_t offset)
{
    uint32_t low = 0, high = track->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (track->runs[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void shadow_visit(const check_touch *touch, check_visitor *visit, void *context)
{
    for (uint64_t offset = 0; offset < touch->part.size;) {
        page_span span = span_at(&touch->part, offset);
        const shadow_page *page = pages_find(&check.accesses, span.address);
        for (uint32_t t = 0; page && t < page->count; t++) {
            const shadow_track *track = &page->tracks[t];
            if (track->use == USE_READ && touch->party.use == USE_READ)
                continue;
            for (uint32_t i = first_ending_after(track, span.start);
                 i < track->count && track->runs[i].start < span.end; i++) {
                uint16_t start = KRM_MAX(span.start, track->runs[i].start);
                vgpu_window overlap = touch->part;
                overlap.va += offset + start - span.start;
                overlap.host += offset + start - span.start;
                overlap.size = KRM_MIN(span.end, track->runs[i].end) - start;
                visit(&track->runs[i].party, &overlap, context);
            }
        }
        offset += span.end - span.start;
    }
}

/* Clears the span, and puts `run` there unless it is NULL. */
static void replace(shadow_track *track, page_span span, const shadow_run *run)
{
    uint32_t first = first_ending_after(track, span.start), end = first, count = 0;
    while (end < track->count && track->runs[end].start < span.end)
        end++;
    if (first == end && !run)
        return;
    shadow_run pieces[3];
    if (first < end && track->runs[first].start < span.start) {
        pieces[count] = track->runs[first];
        pieces[count++].end = span.start;
    }
    if (run)
        pieces[count++] = *run;
    if (first < end && track->runs[end - 1].end > span.end) {
        pieces[count] = track->runs[end - 1];
        pieces[count++].start = span.end;
    }
    uint32_t total = track->count - (end - first) + count;
    if (total > track->capacity || !track->runs) {
        uint32_t capacity = total + total / 2 + !total;
        shadow_run *runs = check_allocated(reallocarray(track->runs, capacity, sizeof *runs));
        if (!runs)
            return;
        track->runs = runs;
        track->capacity = capacity;
    }
    memmove(track->runs + first + count, track->runs + end, (track->count - end) * sizeof *pieces);
    memcpy(track->runs + first, pieces, count * sizeof *pieces);
    track->count = total;
}

static shadow_track *track_of(shadow_page *page, const check_party *party)
{
    shadow_track *empty = NULL;
    for (uint32_t t = 0; t < page->count; t++) {
        shadow_track *track = &page->tracks[t];
        if (track->lane == party->stamp.lane && track->use == party->use)
            return track;
        if (!track->count)
            empty = track;
    }
    if (!empty) {
        shadow_track *tracks =
            check_allocated(reallocarray(page->tracks, page->count + 1, sizeof *tracks));
        if (!tracks)
            return NULL;
        page->tracks = tracks;
        empty = &tracks[page->count++];
        *empty = (shadow_track){0};
    }
    empty->lane = party->stamp.lane;
    empty->use = party->use;
    return empty;
}

void shadow_record(const check_touch *touch)
{
    for (uint64_t offset = 0; offset < touch->part.size;) {
        page_span span = span_at(&touch->part, offset);
        shadow_page *page = pages_get(&check.accesses, span.address, sizeof *page);
        shadow_track *own = page ? track_of(page, &touch->party) : NULL;
        if (!own)
            return;
        for (uint32_t t = 0; touch->party.use == USE_WRITE && t < page->count; t++)
            if (&page->tracks[t] != own)
                replace(&page->tracks[t], span, NULL);
        replace(own, span,
                &(shadow_run){span.start, span.end, touch->part.va + offset - span.start,
                              touch->party});
        offset += span.end - span.start;
    }
}

typedef struct forgetting {
    const vgpu_memory *memory;
    const vgpu_window *part;
    check_visitor *visit;
    void *context;
} forgetting;

static bool forget_page(void *record, uint64_t address, void *context)
{
    const forgetting *job = context;
    shadow_page *page = record;
    uint64_t page_va = job->part->va + (address - (uintptr_t)job->part->host);
    uint32_t tracks_kept = 0;
    for (uint32_t t = 0; t < page->count; t++) {
        shadow_track track = page->tracks[t];
        uint32_t kept = 0;
        bool same_space = check_slot_of(track.lane)->domain->memory == job->memory;
        for (uint32_t i = 0; i < track.count; i++) {
            const shadow_run *run = &track.runs[i];
            if (same_space && run->page_va == page_va)
                job->visit(&run->party, &(vgpu_window){.va = page_va + run->start}, job->context);
            else
                track.runs[kept++] = *run;
        }
        track.count = kept;
        if (kept)
            page->tracks[tracks_kept++] = track;
        else
            free(track.runs);
    }
    page->count = tracks_kept;
    if (!tracks_kept)
        free(page->tracks);
    return !tracks_kept;
}

void shadow_forget(const vgpu_memory *memory, const vgpu_window *part, check_visitor *visit,
                   void *context)
{
    pages_drop(&check.accesses, (uintptr_t)part->host, part->size, forget_page,
               &(forgetting){memory, part, visit, context});
}
