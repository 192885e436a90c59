#include "vgpu/shader/late_stores.h"

#include "vgpu/shader/wave.h"

/* Drops the finished stores from `first` on. */
static void prune(group *g, size_t first)
{
    late_stores *list = &g->late_stores;
    size_t kept = first;
    for (const pending_store *store = list->stores + first; store < list->stores + list->count;
         store++)
        if (may_outlast_barrier(&g->waves[store->wave], QUEUE_STORE, store->ticket))
            list->stores[kept++] = *store;
    list->count = kept;
}

void late_stores_add(wave *w, uint64_t pc, uint64_t va, uint64_t size)
{
    late_stores *list = &w->group->late_stores;
    if (list->count == list->capacity) {
        if (list->count)
            prune(w->group, list->late);
        if (2 * list->count >= list->capacity)
            list->stores = run_grow(w->run, list->stores, &list->capacity, sizeof *list->stores);
    }
    list->stores[list->count++] =
        (pending_store){va, va + size, pc, w->waits.issued[QUEUE_STORE] + 1, w->index};
}

void late_stores_check_read(wave *w, uint64_t pc, uint64_t va, uint64_t size)
{
    const late_stores *list = &w->group->late_stores;
    for (size_t i = 0; i < list->late && va < list->high && va + size > list->low; i++) {
        const pending_store *store = &list->stores[i];
        if (store->wave == w->index || va >= store->end || va + size <= store->va)
            continue;
        run_report(
            w->run, &(finding){"missing-wait", pc, KRM_MAX(va, store->va), store->pc},
            "Wave %u reads memory that wave %u stored to, and the store was still in flight at the "
            "barrier between them. Wait for it first, with a release fence before the barrier.",
            w->index, store->wave);
        return;
    }
}

void late_stores_pass_barrier(group *g)
{
    late_stores *list = &g->late_stores;
    if (list->count)
        prune(g, 0);
    list->late = list->count;
    list->low = UINT64_MAX;
    list->high = 0;
    for (size_t i = 0; i < list->late; i++) {
        list->low = KRM_MIN(list->low, list->stores[i].va);
        list->high = KRM_MAX(list->high, list->stores[i].end);
    }
}
