/* Unmapping. The checker remembers the pages that were touched, so that it costs nothing for the
 * rest of a buffer, and never has to walk the page tables. */
#include "vgpu/checker/state.h"

typedef struct unmapping {
    const vgpu_memory *memory;
    bool reported;
} unmapping;

void check_note_mapping(vgpu_checker *checker, const vgpu_window *part)
{
    for (uint64_t va = part->va - part->va % CHECK_PAGE_BYTES; va < part->va + part->size;
         va += CHECK_PAGE_BYTES) {
        uintptr_t *host = pages_get(&checker->domain->mappings, va, sizeof *host);
        if (host)
            *host = (uintptr_t)part->host + (va - part->va);
    }
}

static void check_finished(const check_party *user, const vgpu_window *part, void *context)
{
    unmapping *job = context;
    if (!job->reported && !view_covers(&check.host, ROW_FINISHED, user->stamp)) {
        report_unmapped(user, part->va);
        job->reported = true;
    }
}

static bool forget_page(void *record, uint64_t va, void *context)
{
    unmapping *job = context;
    vgpu_window page = {
        .va = va, .size = CHECK_PAGE_BYTES, .host = (uint8_t *)*(uintptr_t *)record};
    shadow_forget(job->memory, &page, check_finished, job);
    caches_forget(job->memory, &page);
    check_forget_signals(&page);
    return true;
}

void vgpu_check_unmap(vgpu_memory *memory, uint64_t va, uint64_t size)
{
    unmapping job = {.memory = memory};
    pthread_mutex_lock(&check.lock);
    for (uint32_t i = 0; i < check.domain_count; i++)
        if (check.domains[i]->memory == memory)
            pages_drop(&check.domains[i]->mappings, va, size, forget_page, &job);
    check_leave();
}
