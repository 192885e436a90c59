/* The state of a running dispatch: its workgroups and their waves. */
#pragma once

#include <setjmp.h>

#include "base/util.h"
#include "vgpu/shader/footprint.h"
#include "vgpu/shader/isa.h"
#include "vgpu/shader/late_stores.h"
#include "vgpu/shader/races.h"
#include "vgpu/shader/spin_loops.h"
#include "vgpu/shader/waits.h"

/* What fresh registers and LDS hold: a NaN as fp32, and in both halves as fp16 and bf16. */
#define GARBAGE 0xFFDEFFADu

/* RDNA3 ISA 3.4.2. The two-bit fields are for fp32, then for fp16 and fp64. */
enum mode_bits {
    MODE_ROUND_SHIFT = 0,
    MODE_DENORMAL_SHIFT = 4,
    MODE_DX10_CLAMP = 1 << 8,
    MODE_IEEE = 1 << 9,
    MODE_FP16_SATURATE = 1 << 23,
};
enum { KEEP_INPUT_DENORMALS = 1, KEEP_OUTPUT_DENORMALS = 2 };

typedef enum wave_state { WAVE_READY, WAVE_AT_BARRIER, WAVE_ENDED } wave_state;

typedef struct group group;
typedef struct run run;
typedef struct block block;
typedef struct program_cache program_cache;

struct wave {
    row *v[2]; /* each half's vector registers */
    unsigned halves;
    bool plain_mode; /* rounds to nearest, keeps denormals, and indexes no registers */
    bool checked;
    uint8_t indexed_operands;
    uint32_t s[SCALAR_SLOTS];
    uint64_t pc;
    int64_t budget; /* instructions until another wave has a turn */
    run *run;
    group *group;
    unsigned index;
    wave_state state;
    uint32_t barriers_signalled;
    bool signal_open; /* signalled, and not yet waited for */
    bool spinning;
    bool releasing; /* has waited for all its stores since its last store and barrier */
    uint32_t repeated_polls;
    uint32_t lds_locks; /* held: a bit for each dword, modulo 32 */
    uint64_t polled[4];
    uint8_t vector_scope, scalar_scope, invalidated_levels; /* from its cache invalidates */
    wait_state waits;
};

struct group {
    wave *waves;
    unsigned wave_count, wave_capacity, slot;
    uint32_t barriers_passed;
    uint8_t *lds;
    void *storage; /* the registers and LDS */
    size_t storage_bytes;
    race_state races;
    late_stores late_stores;
    write_log writes;
};

enum { CACHED_WINDOWS = 8, MOST_FINDINGS_ALIKE = 4, MOST_FINDINGS = 48 };

/* What a report is about. The other party is the instruction at `other_pc`, if that is not 0. */
typedef struct finding {
    const char *kind;
    uint64_t pc, address, other_pc;
} finding;

struct run {
    const vgpu_dispatch *dispatch;
    vgpu_dispatch_result *result;
    const isa_traits *isa;
    host_level level;
    bool spans_two_caches, names_agprs;
    unsigned lanes, vgprs, agprs, sgprs;
    uint32_t lds_bytes, scratch_wave_bytes, scratch_slots;
    uint64_t groups_to_run, instructions, matrix_instructions;
    program_cache *programs;
    footprint *touched;
    vgpu_window windows[CACHED_WINDOWS];
    unsigned next_window;
    uint64_t generation;
    finding findings[MOST_FINDINGS];
    unsigned finding_count;
    spin_memo spin_memo;
    jmp_buf abandon;
};

/* Reports once for each kind and instruction in a dispatch. */
__attribute__((format(printf, 3, 4), cold)) void run_report(run *r, const finding *what,
                                                            const char *format, ...);
_Noreturn void run_abandon(run *r, vgpu_outcome outcome);
void report_out_of_memory(void);
_Noreturn void run_out_of_memory(run *r);
/* Like realloc, but abandons the dispatch when the host has no memory. */
void *run_resize(run *r, void *memory, size_t bytes);
/* Doubles an array. */
void *run_grow(run *r, void *array, size_t *capacity, size_t item_size);

/* The mapping at `va`, valid until the next call. Faults where it lacks `rights` or is missing. */
const vgpu_window *run_window(run *r, uint64_t pc, uint64_t va, uint32_t rights);

/* Runs until the wave ends, reaches a barrier or has spent its budget. */
void wave_run(wave *w);
void wave_set_mode(wave *w, uint32_t mode);
/* Notes a coherent read, so that a wave which spins gives way to others. */
void wave_note_poll(wave *w, uint64_t address);
/* A register named through M0. Reports one outside the allocation, and returns false. */
bool wave_check_relative(wave *w, const instruction *in, unsigned base, uint64_t reg);

/* Whether an operation may still be in flight when the next barrier opens, as far as is known yet.
 */
INLINE bool may_outlast_barrier(const wave *w, wait_queue queue, uint32_t ticket)
{
    bool arrived = w->barriers_signalled != w->group->barriers_passed;
    return w->state != WAVE_ENDED &&
           ticket_is_after(ticket, (arrived ? w->waits.done_at_barrier : w->waits.done)[queue]);
}

INLINE uint64_t scalar_read(const wave *w, const scalar_source *from)
{
    return join(w->s[from->slot[0]] | from->constant[0], w->s[from->slot[1]] | from->constant[1]);
}

INLINE uint32_t scalar_word(const wave *w, const scalar_source *from, unsigned word)
{
    return w->s[from->slot[word]] | from->constant[word];
}

INLINE void scalar_write(wave *w, scalar_target to, uint64_t value)
{
    w->s[to.slot[0]] = (uint32_t)value;
    w->s[to.slot[1]] = (uint32_t)(value >> 32);
}

/* EXEC or VCC, as wide as the wave. */
INLINE uint64_t wave_mask(const wave *w, unsigned slot)
{
    return join(w->s[slot], w->halves > 1 ? w->s[slot + 1] : 0);
}

INLINE uint32_t *wave_lane(const wave *w, unsigned reg, uint64_t lane)
{
    return &w->v[lane / LANES][reg][lane % LANES];
}

/* A two-bit field of MODE, for values of this type. */
INLINE unsigned wave_mode_field(const wave *w, unsigned shift, value_type type)
{
    return w->s[MODE] >> (shift + (type == TYPE_F32 ? 0 : 2)) & 3;
}
