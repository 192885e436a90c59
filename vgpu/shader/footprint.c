#include "vgpu/shader/footprint.h"

#include <stdlib.h>

#include "vgpu/shader/wave.h"

enum { PAGE_BYTES = 4096, PAGE_WORDS = PAGE_BYTES / 64, SPARE_PAGES = 1024, LONGEST_LOG = 1 << 16 };

struct touched_page {
    uint64_t key; /* the kind, the scope, then the page number */
    size_t slot;
    touch start; /* the page's first byte */
    uint64_t bytes[PAGE_WORDS];
    int32_t pc_at[PAGE_BYTES / 4]; /* from the entry point; set where an access began */
};

static size_t find_slot(const footprint *touched, uint64_t key)
{
    size_t mask = 2 * touched->capacity - 1;
    size_t slot = (size_t)((key ^ key >> 40) * UINT64_C(0x9E3779B97F4A7C15) >> 32) & mask;
    while (touched->table[slot] && touched->table[slot]->key != key)
        slot = (slot + 1) & mask;
    return slot;
}

static void insert(footprint *touched, touched_page *page)
{
    page->slot = find_slot(touched, page->key);
    touched->table[page->slot] = page;
}

static void grow(run *r, footprint *touched)
{
    size_t capacity = KRM_MAX(2 * touched->capacity, 256);
    touched->pages = run_resize(r, touched->pages, capacity * sizeof(touched_page *));
    touched->table = run_resize(r, touched->table, 2 * capacity * sizeof(touched_page *));
    touched->capacity = capacity;
    memset(touched->table, 0, 2 * capacity * sizeof(touched_page *));
    for (size_t i = 0; i < touched->count; i++)
        insert(touched, touched->pages[i]);
}

static touched_page *page_for(run *r, const touch *what, uint64_t va)
{
    footprint *touched = r->touched;
    if (touched->count == touched->capacity)
        grow(r, touched);
    uint64_t key =
        (uint64_t)what->access.kind << 60 | (uint64_t)what->access.scope << 56 | va / PAGE_BYTES;
    touched_page *page = touched->table[find_slot(touched, key)];
    if (page)
        return page;
    if (touched->count == touched->allocated) {
        touched->pages[touched->allocated] = run_resize(r, NULL, sizeof *page);
        touched->allocated++;
    }
    page = touched->pages[touched->count++];
    page->key = key;
    page->start = *what;
    page->start.access.va = va - va % PAGE_BYTES;
    page->start.access.host += (int64_t)(page->start.access.va - what->access.va);
    memset(page->bytes, 0, sizeof page->bytes);
    insert(touched, page);
    return page;
}

void footprint_add(run *r, const touch *what)
{
    for (uint64_t va = what->access.va, end = va + what->access.size; va < end;) {
        touched_page *page = page_for(r, what, va);
        unsigned at = (unsigned)(va % PAGE_BYTES),
                 stop = (unsigned)KRM_MIN(at + (end - va), PAGE_BYTES);
        va += stop - at;
        if (!(page->bytes[at / 64] >> at % 64 & 1))
            page->pc_at[at / 4] = (int32_t)(what->access.pc - r->dispatch->entry);
        for (; at < stop; at = (at | 63) + 1)
            page->bytes[at / 64] |= low_bits(stop - at) << at % 64;
    }
}

/* The first byte from `at` on whose bit is `set`, or the page's size. */
static unsigned next_byte(const touched_page *page, unsigned at, bool set)
{
    for (; at < PAGE_BYTES; at = (at | 63) + 1) {
        uint64_t word = (set ? page->bytes[at / 64] : ~page->bytes[at / 64]) >> at % 64;
        if (word)
            return at + (unsigned)__builtin_ctzll(word);
    }
    return PAGE_BYTES;
}

static int compare_pages(const void *left, const void *right)
{
    uint64_t a = (*(touched_page *const *)left)->key, b = (*(touched_page *const *)right)->key;
    return (a > b) - (a < b);
}

static bool continues(const vgpu_access *last, const vgpu_access *next)
{
    return last->va + last->size == next->va && last->host + last->size == next->host &&
           last->kind == next->kind && last->scope == next->scope;
}

void footprint_finish(run *r)
{
    footprint *touched = r->touched;
    vgpu_dispatch_result *out = r->result;
    if (touched->count)
        qsort(touched->pages, touched->count, sizeof(touched_page *), compare_pages);
    size_t capacity = 0;
    uint64_t mapping = 0;
    for (size_t i = 0; i < touched->count; i++) {
        const touched_page *page = touched->pages[i];
        for (unsigned at = 0, end; (at = next_byte(page, at, true)) < PAGE_BYTES; at = end) {
            end = next_byte(page, at, false);
            vgpu_access next = page->start.access;
            next.va += at;
            next.host += at;
            next.size = end - at;
            next.pc = r->dispatch->entry + (uint64_t)page->pc_at[at / 4];
            if (out->access_count && mapping == page->start.mapping &&
                continues(&out->accesses[out->access_count - 1], &next)) {
                out->accesses[out->access_count - 1].size += next.size;
                continue;
            }
            if (out->access_count >= capacity)
                out->accesses = run_grow(r, out->accesses, &capacity, sizeof next);
            out->accesses[out->access_count++] = next;
            mapping = page->start.mapping;
        }
    }
}

void footprint_clear(footprint *touched)
{
    while (touched->count)
        touched->table[touched->pages[--touched->count]->slot] = NULL;
    while (touched->allocated > SPARE_PAGES)
        free(touched->pages[--touched->allocated]);
}

void footprint_destroy(footprint *touched)
{
    while (touched->allocated)
        free(touched->pages[--touched->allocated]);
    free(touched->pages);
    free(touched->table);
}

void write_log_add(run *r, write_log *log, const touch *what)
{
    if (log->count == LONGEST_LOG)
        write_log_flush(r, log, VGPU_SCOPE_CU);
    if (log->count == log->capacity)
        log->entries = run_grow(r, log->entries, &log->capacity, sizeof *what);
    log->entries[log->count++] = *what;
}

void write_log_flush(run *r, write_log *log, vgpu_scope at_least)
{
    for (size_t i = 0; i < log->count; i++) {
        log->entries[i].access.scope = KRM_MAX(log->entries[i].access.scope, at_least);
        footprint_add(r, &log->entries[i]);
    }
    log->count = 0;
}
