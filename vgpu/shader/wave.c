/* The interpreter's loop, and the services that instructions share. */
#include "vgpu/shader/wave.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "vgpu/report.h"
#include "vgpu/shader/locate.h"
#include "vgpu/shader/matrix.h"
#include "vgpu/shader/observer.h"

/* Every instruction of every wave passes through here in order: the place to observe them. */
INLINE void run_blocks(wave *w, bool checked, vgpu_observer *observer)
{
    run *r = w->run;
    for (block *b = programs_find(r, w->pc);;) {
        w->pc = b->end;
        w->budget -= b->count;
        r->instructions += b->count;
        r->matrix_instructions += b->matrix_count;
        if (observer)
            observer->enter_block(observer, w, b);
        for (const instruction *in = b->code, *end = in + b->count; in < end; in++) {
            uint64_t watched = 0;
            for (unsigned i = 0; checked && i < REGISTER_WORDS; i++)
                watched |= in->uses[i] & w->waits.watched[i];
            if (watched)
                waits_check_use(w, in);
            if (observer && (in->accesses_memory || in->accesses_lds))
                observer->access(observer, w, in);
            if (!observer || !observer->skips_matrix || !in->is_matrix)
                in->run(w, in);
            else
                matrix_skip(w, in->matrix);
        }
        if (w->state != WAVE_READY || w->budget <= 0)
            return;
        block **next = &b->successors[w->pc != b->end];
        if (!*next || (*next)->pc != w->pc)
            *next = programs_find(r, w->pc);
        b = *next;
    }
}

VERSIONED(run_checked, void, (wave * w), run_blocks(w, true, NULL));

__attribute__((noinline)) static void run_observed(wave *w, vgpu_observer *observer)
{
    observer->begin_turn(observer, w);
    if (w->state == WAVE_READY)
        run_blocks(w, w->checked, observer);
    observer->end_turn(observer, w);
}

void wave_run(wave *w)
{
    if (w->run->dispatch->observer)
        run_observed(w, w->run->dispatch->observer);
    else if (w->checked)
        run_checked[w->run->level](w);
    else
        run_blocks(w, false, NULL);
}

void wave_set_mode(wave *w, uint32_t mode)
{
    /* Chips without these two bits behave as if they were set so. */
    if (!w->run->isa->has_ieee_mode)
        mode = (mode & ~(uint32_t)MODE_IEEE) | MODE_DX10_CLAMP;
    w->s[MODE] = mode;
    w->plain_mode = (mode & 0xFF) == 0xFu << MODE_DENORMAL_SHIFT && !w->indexed_operands;
}

void wave_note_poll(wave *w, uint64_t address)
{
    enum { PATIENCE = 64 };
    uint64_t *recent =
        &w->polled[(address >> 2 ^ address >> 6 ^ address >> 12) % KRM_COUNT(w->polled)];
    if (*recent == address && ++w->repeated_polls % PATIENCE == 0) {
        w->spinning = true;
        w->budget = 0;
    }
    *recent = address;
}

bool wave_check_relative(wave *w, const instruction *in, unsigned base, uint64_t reg)
{
    run *r = w->run;
    if (reg >= (base < FIRST_AGPR ? r->vgprs : FIRST_AGPR + r->agprs)) {
        run_report(r, &(finding){"register-out-of-range", in->pc, in->pc, 0},
                   "Indexing by M0 reaches register %" PRIu64
                   ", beyond those that the dispatch allocates. Check the array index.",
                   reg);
        return false;
    }
    if (w->checked)
        waits_check_register(w, in, (unsigned)reg);
    return true;
}

void run_report(run *r, const finding *what, const char *format, ...)
{
    for (unsigned i = 0; i < r->finding_count; i++)
        if (r->findings[i].pc == what->pc && !strcmp(r->findings[i].kind, what->kind))
            return;
    /* One mistake shows at many instructions, and must not crowd out the others. */
    unsigned alike = 0;
    for (unsigned i = 0; i < r->finding_count; i++)
        alike += !strcmp(r->findings[i].kind, what->kind);
    if (alike == MOST_FINDINGS_ALIKE || r->finding_count == MOST_FINDINGS)
        return;
    r->findings[r->finding_count++] = *what;

    char message[768], other[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    const vgpu_dispatch *dispatch = r->dispatch;
    vgpu_code_location here, there;
    locate_code(dispatch->chip, dispatch->wave32, dispatch->memory, dispatch->entry, what->pc,
                &here);
    if (what->other_pc) {
        locate_code(dispatch->chip, dispatch->wave32, dispatch->memory, dispatch->entry,
                    what->other_pc, &there);
        snprintf(other, sizeof other, "%s%s%s", there.instruction, *there.source ? " at " : "",
                 there.source);
    }
    vgpu_report(&(vgpu_violation){
        .kind = what->kind,
        .message = message,
        .kernel = *here.kernel ? here.kernel : NULL,
        .instruction = *here.instruction ? here.instruction : NULL,
        .source = *here.source ? here.source : NULL,
        .other = what->other_pc ? other : NULL,
        .address = what->address,
    });
}

void run_abandon(run *r, vgpu_outcome outcome)
{
    r->result->outcome = outcome;
    longjmp(r->abandon, 1);
}

void report_out_of_memory(void)
{
    vgpu_report(
        &(vgpu_violation){.kind = "out-of-memory",
                          .message = "The host has no memory left to simulate this dispatch."});
}

void run_out_of_memory(run *r)
{
    report_out_of_memory();
    run_abandon(r, VGPU_HALTED);
}

void *run_resize(run *r, void *memory, size_t bytes)
{
    void *resized = realloc(memory, bytes);
    if (!resized)
        run_out_of_memory(r);
    return resized;
}

void *run_grow(run *r, void *array, size_t *capacity, size_t item_size)
{
    size_t doubled = KRM_MAX(2 * *capacity, 32);
    array = run_resize(r, array, doubled * item_size);
    *capacity = doubled;
    return array;
}

_Noreturn static void fault(run *r, uint64_t pc, uint64_t va, uint32_t rights, bool mapped)
{
    const char *does = rights & VGPU_EXECUTE ? "fetches code from"
                       : rights & VGPU_WRITE ? "writes to"
                                             : "reads from";
    run_report(r, &(finding){"page-fault", pc, va, 0}, "The kernel %s 0x%" PRIx64 ", %s.", does, va,
               mapped ? "whose mapping does not allow that. Map it with the rights that it needs"
                      : "where nothing is mapped. Check its pointers and indices, and that the "
                        "memory was not freed");
    r->result->fault_va = va;
    r->result->fault_rights = rights;
    run_abandon(r, VGPU_PAGE_FAULT);
}

const vgpu_window *run_window(run *r, uint64_t pc, uint64_t va, uint32_t rights)
{
    vgpu_memory *memory = r->dispatch->memory;
    uint64_t generation = memory->generation;
    if (generation != r->generation) {
        memset(r->windows, 0, sizeof r->windows);
        r->generation = generation;
    }
    vgpu_window *window = r->windows;
    while (window < r->windows + CACHED_WINDOWS && va - window->va >= window->size)
        window++;
    if (window == r->windows + CACHED_WINDOWS) {
        vgpu_window found;
        if (!memory->find(memory, va, &found))
            fault(r, pc, va, rights, false);
        window = &r->windows[r->next_window++ % CACHED_WINDOWS];
        *window = found;
    }
    if ((window->rights & rights) != rights)
        fault(r, pc, va, rights, true);
    return window;
}
