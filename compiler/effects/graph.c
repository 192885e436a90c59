/* Nodes, and the flow of facts among them. */
#include <stdlib.h>
#include <string.h>

#include "compiler/effects/proof.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

#define FIRST_CAPACITY 256
/* After this many, a bound that moves again is dropped, so that a loop's pointer settles. */
#define EXACT_CHANGES 4

typedef struct slot {
    const void *subject;
    int64_t detail;
    topic about;
    void *record;
} slot;

void table_start(table *t)
{
    *t = (table){0};
    obstack_begin(&t->arena, 1 << 16);
}

void table_finish(table *t)
{
    obstack_free(&t->arena, NULL);
}

static void *zeros(table *t, size_t size)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): within glibc's macro */
    return memset(obstack_alloc(&t->arena, size), 0, size);
}

static slot *find_slot(const table *t, slot key)
{
    const uint64_t golden = 0x9E3779B97F4A7C15;
    uint64_t hash = (((uintptr_t)key.subject + key.about) * golden + (uint64_t)key.detail) * golden;
    for (size_t i = hash >> 32;; i++) {
        slot *s = &t->slots[i & (t->capacity - 1)];
        if (!s->record ||
            (s->subject == key.subject && s->detail == key.detail && s->about == key.about))
            return s;
    }
}

static void grow(table *t)
{
    const slot *old = t->slots;
    size_t count = t->capacity;
    t->capacity = count ? 2 * count : FIRST_CAPACITY;
    t->slots = zeros(t, t->capacity * sizeof *old);
    for (size_t i = 0; i < count; i++)
        if (old[i].record)
            *find_slot(t, old[i]) = old[i];
}

void *table_record(table *t, topic about, const void *subject, int64_t detail, size_t size,
                   bool *is_new)
{
    if (2 * t->count >= t->capacity)
        grow(t);
    slot key = {subject, detail, about, NULL}, *found = find_slot(t, key);
    if (is_new)
        *is_new = !found->record;
    if (!found->record) {
        key.record = zeros(t, size);
        *found = key;
        t->count++;
    }
    return found->record;
}

void *allocate(proof *p, size_t size)
{
    return zeros(&p->table, size);
}

void push(proof *p, list **onto, void *item)
{
    list *link = allocate(p, sizeof *link);
    *link = (list){item, *onto};
    *onto = link;
}

node *ask(proof *p, topic about, const void *subject, int64_t at, void (*expand)(proof *, node *))
{
    bool is_new;
    node *n = table_record(&p->table, about, subject, at, sizeof *n, &is_new);
    step(p);
    if (is_new && expand) {
        *n = (node){expand, (LLVMValueRef)subject, at, .next_queued = p->new_nodes};
        p->new_nodes = n;
    }
    return n;
}

static bool widen(fact *f, span offset)
{
    span joined = span_join(f->offset, offset);
    if (!memcmp(&joined, &f->offset, sizeof joined))
        return false;
    if (++f->changes > EXACT_CHANGES) {
        joined.low = joined.low < f->offset.low ? -UNBOUNDED : joined.low;
        joined.high = joined.high > f->offset.high ? UNBOUNDED : joined.high;
    }
    f->offset = joined;
    return true;
}

void add_fact(proof *p, node *to, origin *from, span offset)
{
    bool is_new, followed = from->kind >= FROM_SEGMENT;
    fact *f = table_record(&p->table, OF_FACT, to, (intptr_t)from, sizeof *f, &is_new);
    if (is_new) {
        *f = (fact){from, followed ? offset : (span){0}, to, .next = to->facts};
        to->facts = f;
    } else if (!followed || !widen(f, offset) || f->queued) {
        return;
    }
    f->queued = true;
    f->next_queued = NULL;
    *(p->new_facts ? p->last_new_fact : &p->new_facts) = f;
    p->last_new_fact = &f->next_queued;
}

void add_single(proof *p, node *to, origin_kind kind)
{
    add_fact(p, to, &p->single[kind], (span){0});
}

void watch(proof *p, node *watched, watcher how)
{
    watcher *w = allocate(p, sizeof *w);
    *w = how;
    w->next = watched->watchers;
    watched->watchers = w;
    for (const fact *f = watched->facts; f && step(p); f = f->next)
        if (!f->queued)
            w->see(p, w, f);
}

static void see_unchanged(proof *p, watcher *self, const fact *seen)
{
    add_fact(p, self->to, seen->origin, seen->offset);
}

void flow(proof *p, node *from, node *to)
{
    watch(p, from, (watcher){.see = see_unchanged, .to = to});
}

void solve(proof *p)
{
    while ((p->new_nodes || p->new_facts) && step(p)) {
        if (p->new_nodes) {
            node *n = p->new_nodes;
            p->new_nodes = n->next_queued;
            n->expand(p, n);
            continue;
        }
        fact *f = p->new_facts;
        p->new_facts = f->next_queued;
        f->queued = false;
        for (watcher *w = f->node->watchers; w && step(p); w = w->next)
            w->see(p, w, f);
    }
}
