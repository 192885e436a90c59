/* What each access touches, and what a load from private memory, LDS or a constant may find. */
#include <string.h>

#include "base/print_buffer.h"
#include "compiler/effects/proof.h"

typedef struct load {
    node *to;
    span offset;
    struct load *next;
} load;

typedef struct store {
    LLVMValueRef value, instruction;
    int64_t bytes;
    span offset;
    struct store *next;
} store;

/* What an access in `space` through an address from `o` reaches. */
static origin *reached(proof *p, origin *o, unsigned space)
{
    if (space == SPACE_LDS && o->kind != FROM_LDS)
        return &p->single[FROM_ANY_LDS];
    if (space == SPACE_PRIVATE && o->kind != FROM_PRIVATE && o->kind != FROM_VARIADIC)
        return &p->single[FROM_ANY_PRIVATE];
    return o;
}

/* Has a fact once something may have been written anywhere in that kind of memory. */
static node *stray_writes(proof *p, origin_kind kind)
{
    bool is_lds = kind == FROM_LDS || kind == FROM_ANY_LDS;
    return ask(p, OF_CONTENTS, &p->single[is_lds ? FROM_ANY_LDS : FROM_ANY_PRIVATE], 0, NULL);
}

void overwrite_lds(proof *p)
{
    add_single(p, stray_writes(p, FROM_LDS), FROM_MEMORY);
}

static void match(proof *p, const load *l, const store *s)
{
    if (l->to->at == AS_NUMBER) {
        flow(p, ask_value(p, s->value ? s->value : s->instruction, AS_NUMBER), l->to);
        return;
    }
    span within = span_add(l->offset, span_scale(s->offset, -1));
    if (s->value)
        take_bytes(p, l->to, s->value, s->bytes, within);
    else if (!s->bytes || span_next(within, 1 - POINTER_BYTES) < s->bytes)
        add_single(p, l->to, FROM_MEMORY);
}

static void add_store(proof *p, origin *o, const access *how, span offset)
{
    store *s = allocate(p, sizeof *s);
    *s = (store){how->stored, how->instruction, how->bytes, offset, o->stores};
    o->stores = s;
    for (const load *l = o->loads; l && step(p); l = l->next)
        match(p, l, s);
}

static void record(proof *p, origin *o, uint32_t effect)
{
    if (!o->access) {
        o->next_accessed = p->accessed;
        p->accessed = o;
    }
    o->access |= effect;
}

static bool is_print_buffer(const origin *o)
{
    return o->kind == FROM_GLOBAL && !strcmp(name_of(o->value), KRM_PRINT_SYMBOL);
}

/* The global memory that `o` stands for, or NULL. Numbers are followed through it, though only
 * within the kernel and through one pointer; addresses are not. */
static origin *global_memory(origin *o)
{
    if (o->kind != FROM_ARGUMENT && o->kind != FROM_GLOBAL)
        return NULL;
    return o->picked ? o->picked : o;
}

static void access_shared(proof *p, origin *o, const access *how)
{
    if (how->observable && is_print_buffer(o))
        mark_unless_trapping(p, "print", how->instruction);
    else if (how->observable)
        mark_observable(p, how->observable, how->instruction);
    origin *memory = global_memory(o);
    if (memory && how->stored)
        add_store(p, memory, how, ANYWHERE);
    if (memory)
        record(p, memory, how->effect);
    else
        mark_unknown(p,
                     o->kind == FROM_MEMORY       ? "loaded-pointer"
                     : o->kind == FROM_DIFFERENCE ? "pointer-difference"
                                                  : "integer-pointer",
                     NULL, how->instruction);
}

static void see_accessed(proof *p, watcher *self, const fact *seen)
{
    const access *how = self->access;
    origin *o = reached(p, seen->origin, how->space);
    bool writes = how->effect & KRM_EFFECT_WRITES;
    switch (o->kind) {
    case FROM_PRIVATE:
    case FROM_LDS:
        if (writes)
            add_store(p, o, how, seen->offset);
        break;
    case FROM_ANY_PRIVATE:
    case FROM_ANY_LDS:
        if (writes)
            add_single(p, stray_writes(p, o->kind), FROM_MEMORY);
        break;
    case FROM_PRINT:
        mark_unless_trapping(p, "print", how->instruction);
        break;
    case FROM_RUNTIME:
    case FROM_SEGMENT:
    case FROM_FUNCTION:
    case FROM_VARIADIC:
    case FROM_CONSTANT:
        if (writes)
            mark_unknown(p, "constant-written", NULL, how->instruction);
        else if (o->kind == FROM_CONSTANT)
            record(p, o, how->effect);
        break;
    default:
        access_shared(p, o, how);
    }
}

node *add_access(proof *p, LLVMValueRef pointer, int64_t at, access how)
{
    access *kept = allocate(p, sizeof *kept);
    *kept = how;
    kept->space = space_of(pointer);
    /* A node of its own, so that the caller can add indices to this access alone. */
    node *address = ask(p, OF_VALUE, kept, 0, NULL);
    flow(p, ask_value(p, pointer, at), address);
    watch(p, address, (watcher){.see = see_accessed, .access = kept});
    address->value = how.instruction;
    if (kept->space != SPACE_LDS && kept->space != SPACE_PRIVATE)
        push(p, &p->addresses, address);
    return address;
}

void find_baseless_accesses(proof *p)
{
    for (const list *l = p->addresses; l; l = l->next) {
        const node *address = l->item;
        if (!address->facts)
            mark_unknown(p, "integer-pointer", NULL, address->value);
    }
}

static void add_load(proof *p, origin *o, node *to, span offset)
{
    if (o->kind == FROM_CONSTANT) {
        LLVMValueRef initializer = LLVMGetInitializer(o->value);
        match(p, &(load){to, offset, NULL},
              &(store){initializer, NULL, size_of(p, LLVMTypeOf(initializer)), span_at(0), NULL});
        return;
    }
    load *l = allocate(p, sizeof *l);
    *l = (load){to, offset, o->loads};
    o->loads = l;
    if (to->at != AS_NUMBER)
        flow(p, stray_writes(p, o->kind), to);
    for (const store *s = o->stores; s && step(p); s = s->next)
        match(p, l, s);
}

/* Loads that ask the same share a node, so that each store is matched with them once. */
static void take_contents(proof *p, node *to, origin *o, span offset)
{
    bool is_new, as_number = to->at == AS_NUMBER;
    if (!as_number && (offset.step || offset.phase < 0)) {
        add_load(p, o, to, offset);
        return;
    }
    int64_t at = as_number ? AS_NUMBER : offset.phase;
    node *shared = table_record(&p->table, OF_CONTENTS, o, at, sizeof *shared, &is_new);
    if (is_new) {
        shared->at = at;
        add_load(p, o, shared, offset);
    }
    flow(p, shared, to);
}

static void see_picked(proof *p, watcher *self, const fact *seen)
{
    origin *o = seen->origin;
    if (o->kind == FROM_ARGUMENT && !o->picked) {
        o = table_record(&p->table, OF_PARAMETER, o, 0, sizeof *o, NULL);
        *o = (origin){FROM_ARGUMENT, .picked = seen->origin};
    }
    add_fact(p, self->to, o, seen->offset);
}

static node *through_index(proof *p, node *to)
{
    node *candidates = allocate(p, sizeof *candidates);
    watch(p, candidates, (watcher){.see = see_picked, .to = to});
    return candidates;
}

static void see_loaded(proof *p, watcher *self, const fact *seen)
{
    node *to = self->to;
    origin *o = reached(p, seen->origin, space_of(self->value));
    span offset = span_add(seen->offset, span_at(to->at));
    if (o->kind >= FROM_SEGMENT && offset.step && to->at != AS_NUMBER)
        to = through_index(p, to);
    if (o->kind > FROM_SEGMENT)
        take_contents(p, to, o, offset);
    else if (o->kind == FROM_VARIADIC)
        take_variadic(p, to, o->value);
    else if (to->at == AS_NUMBER && global_memory(o))
        take_contents(p, to, global_memory(o), offset);
    else if (to->at == AS_NUMBER)
        return;
    else if (o->kind == FROM_SEGMENT)
        load_arguments(p, to, o, offset);
    else
        add_single(p, to, is_print_buffer(o) || o->kind == FROM_PRINT ? FROM_PRINT : FROM_MEMORY);
}

void take_loaded(proof *p, node *to, LLVMValueRef pointer)
{
    watch(p, ask_value(p, pointer, 0), (watcher){.see = see_loaded, .to = to, .value = pointer});
}
