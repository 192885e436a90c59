/* Which lines each cache may hold. Nothing is ever evicted: a line stays until an invalidate comes
 * after every command that loaded it. The host's writes cannot be seen as they happen, so memory
 * that it can reach is compared with a copy whenever a cache loads it. */
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "vgpu/checker/state.h"

#define CHUNK_BYTES 64u /* one bit of a mask for each byte */
#define LONGEST_LINE 128u

typedef struct cache_line {
    uint64_t since; /* when it was first loaded after its last invalidate; 0 if never */
    check_stamp last;
} cache_line;

typedef struct page_contents {
    uint64_t first_seen;
    bool is_recent;
    struct {
        uint64_t tick, mask;
    } host_writes[CHECK_PAGE_BYTES / CHUNK_BYTES];
    uint8_t bytes[CHECK_PAGE_BYTES];
} page_contents;

/* Source: Linux kfd_crat.c, cache_line_size. */
static uint32_t line_bytes(const check_domain *domain, vgpu_cache cache)
{
    if (cache == VGPU_CACHE_VECTOR && domain->chip->family == VGPU_CDNA2)
        return 64;
    return cache == VGPU_CACHE_INSTRUCTION || cache == VGPU_CACHE_SCALAR ? 64 : LONGEST_LINE;
}

/* L2 knows lines by physical address, and the caches before it by virtual address. */
static uint64_t tag_of(vgpu_cache cache, const vgpu_window *part)
{
    return cache == VGPU_CACHE_L2 ? (uintptr_t)part->host : part->va;
}

static cache_line *find_line(check_domain *domain, vgpu_cache cache, uint64_t tag)
{
    cache_line *lines = pages_find(&domain->lines[cache], tag);
    return lines ? &lines[tag % CHECK_PAGE_BYTES / line_bytes(domain, cache)] : NULL;
}

static bool is_held(const vgpu_checker *checker, const check_view *view, vgpu_cache cache,
                    const cache_line *line)
{
    return line && line->since &&
           !view_covers(view, check_invalidated_row(checker->domain, cache), line->last);
}

bool caches_hold_older(vgpu_checker *checker, const check_view *view, vgpu_cache cache,
                       const vgpu_window *part, uint64_t tick)
{
    uint64_t start = tag_of(cache, part), step = line_bytes(checker->domain, cache);
    for (uint64_t tag = start & -step; tag < start + part->size; tag += step) {
        const cache_line *line = find_line(checker->domain, cache, tag);
        if (is_held(checker, view, cache, line) && line->since < tick)
            return true;
    }
    return false;
}

/* The bytes of the chunk at `chunk` that lie in `part`. */
static uint64_t mask_of(const vgpu_window *part, uintptr_t chunk)
{
    uintptr_t start = KRM_MAX(chunk, (uintptr_t)part->host);
    uintptr_t end = KRM_MIN(chunk + CHUNK_BYTES, (uintptr_t)part->host + part->size);
    return start < end ? ~0ull >> (CHUNK_BYTES - (end - start)) << (start - chunk) : 0;
}

void caches_note_write(const check_touch *touch)
{
    uintptr_t start = (uintptr_t)touch->part.host, end = start + touch->part.size;
    for (uintptr_t next; start < end; start = next) {
        next = KRM_MIN(end, (start | (CHECK_PAGE_BYTES - 1)) + 1);
        page_contents *page = pages_find(&check.contents, start);
        if (page)
            memcpy(page->bytes + start % CHECK_PAGE_BYTES, (const void *)start, next - start);
    }
}

void caches_settle_write(const check_touch *touch, uint64_t since)
{
    uintptr_t start = (uintptr_t)touch->part.host, end = start + touch->part.size;
    for (uintptr_t chunk = start & -(uintptr_t)CHUNK_BYTES; chunk < end;) {
        page_contents *page = pages_find(&check.contents, chunk);
        size_t index = chunk % CHECK_PAGE_BYTES / CHUNK_BYTES;
        if (page && page->host_writes[index].tick >= since)
            page->host_writes[index].mask &= ~mask_of(&touch->part, chunk);
        chunk = page ? chunk + CHUNK_BYTES : (chunk | (CHECK_PAGE_BYTES - 1)) + 1;
    }
}

static page_contents *compare_chunk(uintptr_t chunk, const void *bytes, uint64_t tick)
{
    page_contents *page = pages_get(&check.contents, chunk, sizeof *page);
    if (!page)
        return NULL;
    size_t offset = chunk % CHECK_PAGE_BYTES;
    if (!page->first_seen) {
        page->first_seen = tick;
        memcpy(page->bytes, (const void *)(chunk - offset), CHECK_PAGE_BYTES);
    }
    if (!page->is_recent) {
        uintptr_t *slot = &check.recent_pages[check.recent_count++ % CHECK_RECENT_PAGES];
        page_contents *evicted = pages_find(&check.contents, *slot);
        if (evicted)
            evicted->is_recent = false;
        *slot = chunk - offset;
        page->is_recent = true;
    }
    uint8_t now[CHUNK_BYTES], *known = page->bytes + offset;
    memcpy(now, bytes, CHUNK_BYTES);
    if (memcmp(now, known, CHUNK_BYTES) != 0) {
        uint64_t mask = 0;
        for (unsigned i = 0; i < CHUNK_BYTES; i++)
            mask |= (uint64_t)(now[i] != known[i]) << i;
        page->host_writes[offset / CHUNK_BYTES].tick = tick;
        page->host_writes[offset / CHUNK_BYTES].mask = mask;
        memcpy(known, now, CHUNK_BYTES);
    }
    return page;
}

/* The program may have unmapped pages of its own that the GPU still maps, so the kernel reads them.
 */
void caches_scan_recent(void)
{
    uint64_t tick = ++check.tick;
    uint8_t now[CHECK_PAGE_BYTES];
    pid_t self = getpid();
    for (size_t i = 0; i < CHECK_RECENT_PAGES; i++) {
        uintptr_t address = check.recent_pages[i];
        const page_contents *page = pages_find(&check.contents, address);
        struct iovec to = {now, sizeof now}, from = {(void *)address, sizeof now};
        if (!page || !page->is_recent ||
            process_vm_readv(self, &to, 1, &from, 1, 0) != sizeof now ||
            memcmp(page->bytes, now, sizeof now) == 0)
            continue;
        for (size_t offset = 0; offset < sizeof now; offset += CHUNK_BYTES)
            compare_chunk(address + offset, now + offset, tick);
    }
}

/* An invalidate that follows a command still running does not remove its lines for good. But
 * unless the host waited for that command, it wrote only other bytes of the line, and is taken to
 * have done so before it submitted the invalidate. */
static bool is_reloaded(const vgpu_checker *checker, vgpu_cache cache, const cache_line *line)
{
    return checker->invalidated[cache] > line->last.tick &&
           !view_covers(&checker->host, ROW_FINISHED, line->last);
}

void caches_check_host_writes(vgpu_checker *checker, const check_view *view,
                              const check_touch *touch)
{
    const vgpu_window *part = &touch->part;
    if (!part->host_visible || !touch->caches)
        return;
    uintptr_t start = (uintptr_t)part->host, end = krm_align_up(start + part->size, LONGEST_LINE);
    for (uintptr_t chunk = start & -(uintptr_t)LONGEST_LINE; chunk < end; chunk += CHUNK_BYTES) {
        const page_contents *page =
            compare_chunk(chunk, (const void *)chunk, touch->party.stamp.tick);
        uint64_t read = touch->party.use == USE_WRITE ? 0 : mask_of(part, chunk);
        size_t index = chunk % CHECK_PAGE_BYTES / CHUNK_BYTES;
        for (vgpu_cache cache = 0; page && read && cache < VGPU_CACHE_COUNT; cache++) {
            uint64_t stale = read & page->host_writes[index].mask;
            uint64_t written = stale ? page->host_writes[index].tick : 0;
            if (cache == VGPU_CACHE_INSTRUCTION &&
                !stale) /* other code may have been mapped here */
                written = page->first_seen, stale = read;
            if (!(touch->caches >> cache & 1) || checker->invalidated[cache] >= written)
                continue;
            const cache_line *line =
                find_line(checker->domain, cache, tag_of(cache, part) + (chunk - start));
            if (is_held(checker, view, cache, line) && line->since < written &&
                !is_reloaded(checker, cache, line))
                report_stale(checker, cache, &touch->party, NULL,
                             part->va + (chunk - start) + (unsigned)__builtin_ctzll(stale));
        }
    }
}

void caches_load(vgpu_checker *checker, const check_view *view, const check_touch *touch)
{
    check_stamp stamp = touch->party.stamp;
    for (vgpu_cache cache = 0; cache < VGPU_CACHE_COUNT; cache++) {
        uint64_t start = tag_of(cache, &touch->part), step = line_bytes(checker->domain, cache);
        cache_line *lines = NULL;
        for (uint64_t tag = start & -step;
             touch->caches >> cache & 1 && tag < start + touch->part.size; tag += step) {
            if (!lines || tag % CHECK_PAGE_BYTES == 0)
                lines = pages_get(&checker->domain->lines[cache], tag,
                                  CHECK_PAGE_BYTES / step * sizeof *lines);
            if (!lines)
                return;
            cache_line *line = &lines[tag % CHECK_PAGE_BYTES / step];
            if (!is_held(checker, view, cache, line) || is_reloaded(checker, cache, line))
                line->since = stamp.tick;
            line->last = stamp;
        }
    }
}

/* Instruction lines stay, so that code which is loaded where other code was is still caught. */
void caches_forget(const vgpu_memory *memory, const vgpu_window *part)
{
    pages_drop(&check.contents, (uintptr_t)part->host, part->size, NULL, NULL);
    for (uint32_t i = 0; i < check.domain_count; i++)
        for (vgpu_cache cache = VGPU_CACHE_SCALAR; cache < VGPU_CACHE_COUNT; cache++)
            if (check.domains[i]->memory == memory)
                pages_drop(&check.domains[i]->lines[cache], tag_of(cache, part), part->size, NULL,
                           NULL);
}
