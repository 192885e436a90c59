#include "vgpu/driver/fence.h"

#include <stdlib.h>

#include "base/util.h"
#include "vgpu/driver/vm.h"

fence *fence_new(void)
{
    fence *created = calloc(1, sizeof *created);
    if (created)
        created->references = 1;
    return created;
}

fence *fence_new_signalled(void)
{
    fence *created = fence_new();
    if (created)
        created->signalled = true;
    return created;
}

fence *fence_retain(fence *shared)
{
    if (shared)
        shared->references++;
    return shared;
}

void fence_release(fence *shared)
{
    while (shared && --shared->references == 0) {
        fence *previous = shared->previous;
        fence_release(shared->inner);
        free(shared);
        shared = previous;
    }
}

int fence_for_each(fence *any, int (*visit)(fence *plain, void *context), void *context)
{
    for (; any && any->is_link; any = any->previous) {
        int error = fence_for_each(any->inner, visit, context);
        if (error)
            return error;
    }
    return any ? visit(any, context) : 0;
}

static int is_pending(fence *plain, void *unused)
{
    (void)unused;
    return !plain->signalled;
}

static int still_matters(fence *plain, void *unused)
{
    return is_pending(plain, unused) ||
           (plain->vm && plain->vm_update > plain->vm->updates_awaited);
}

/* Drops the oldest links, once nothing more can be learnt from them. */
static void prune(fence *chain)
{
    fence *last_needed = chain;
    for (fence *link = chain->previous; link; link = link->previous)
        if (fence_for_each(link->is_link ? link->inner : link, still_matters, NULL))
            last_needed = link;
    fence_release(last_needed->previous);
    last_needed->previous = NULL;
}

static int add_to_set(fence *plain, void *set)
{
    return fence_append(set, plain, 0);
}

static fence *new_link(fence *previous, fence *inner, uint64_t point)
{
    fence *link = fence_new();
    if (!link)
        return NULL;
    link->is_link = true;
    /* A chain within a chain is copied flat, so that chains never nest more than once. */
    if (!inner || !inner->is_link) {
        link->inner = fence_retain(inner);
    } else if (fence_for_each(inner, add_to_set, &link->inner)) {
        fence_release(link);
        return NULL;
    }
    link->previous = fence_retain(previous);
    /* dma_fence_chain_init: a point out of order starts a new timeline at the old height. */
    uint64_t height = previous && previous->is_link ? previous->point : 0;
    link->previous_point = point > height ? height : 0;
    link->point = KRM_MAX(point, height);
    prune(link);
    return link;
}

int fence_append(fence **chain, fence *added, uint64_t point)
{
    fence *link = new_link(*chain, added, point);
    if (!link)
        return -ENOMEM;
    fence_release(*chain);
    *chain = link;
    return 0;
}

void fence_signal(fence *plain, int error)
{
    plain->signalled = true;
    plain->error = error;
    driver_changed();
}

bool fence_is_signalled(fence *any)
{
    return !fence_for_each(any, is_pending, NULL);
}

static int observe(fence *plain, void *unused)
{
    (void)unused;
    if (plain->vm && plain->vm_update > plain->vm->updates_awaited)
        plain->vm->updates_awaited = plain->vm_update;
    return 0;
}

void fence_observe(fence *any)
{
    fence_for_each(any, observe, NULL);
}

static int error_of(fence *plain, void *unused)
{
    (void)unused;
    return plain->error;
}

int fence_error(fence *any)
{
    return fence_for_each(any, error_of, NULL);
}

int fence_wait(fence *any, uint64_t deadline_ns)
{
    int error = 0;
    fence_retain(any);
    while (!error && !fence_is_signalled(any))
        error = driver_sleep(deadline_ns);
    if (!error)
        fence_observe(any);
    fence_release(any);
    return error;
}

bool fence_find_point(fence *timeline, uint64_t point, fence **out)
{
    if (!timeline || (point && (!timeline->is_link || timeline->point < point)))
        return false;
    while (point && timeline && timeline->previous_point >= point)
        timeline = timeline->previous;
    *out = timeline;
    return true;
}

uint64_t fence_completed_point(fence *timeline)
{
    if (!timeline || !timeline->is_link)
        return 0;
    uint64_t point = timeline->point;
    fence *completed = timeline;
    for (fence *link = timeline; link; link = link->previous) {
        if (!fence_is_signalled(link->is_link ? link->inner : link)) {
            point = link->previous_point;
            completed = link->previous;
        }
    }
    fence_observe(completed);
    return point;
}
