/* What the waves of a dispatch did, kept for the replay.
 *
 * A wave's trace has the number of each routine that it entered, followed by words for the
 * routine's accesses: an lds_cost for LDS, a line for a scalar load, and for vector memory an
 * access_head and its lines. */
#pragma once

#include "vgpu/timing/banks.h"
#include "vgpu/timing/caches.h"

typedef struct access_head {
    uint8_t lines, repeats; /* the most lanes of an atomic that share an address */
    uint16_t bytes;
} access_head;

typedef struct wave_trace {
    uint32_t *words;
    size_t count, capacity;
    uint64_t instructions, work; /* that it ran, recorded or not */
    bool spun;                   /* in its last turn */
} wave_trace;

typedef struct group_trace {
    uint64_t number;
    unsigned wave_count;
    bool is_spread_probe;
    bool cut; /* its waves are ended early */
    wave_trace waves[];
} group_trace;

typedef struct recorder {
    const timing_constants *k;
    memory_state *memory;
    routine **routines;
    size_t routine_count, routine_capacity;
    wave_trace *trace; /* of the wave that is running, or NULL */
    bool is_probing;   /* it is of a workgroup that stands for the whole grid */
    const block *block;
    bank_memo banks;
} recorder;

void record_block(recorder *rec, wave *w, block *b);
void record_access(recorder *rec, wave *w, const instruction *in);

/* Given a workgroup of each die, sets each load's `shared` by how many of them read its lines. */
void traces_find_sharing(run *r, const recorder *rec, const group_trace *const *traces,
                         unsigned count);
/* Marks the mappings that the workgroup stores to, and returns how many bytes it stores. */
double trace_note_writes(const recorder *rec, const group_trace *trace);
uint64_t trace_instructions(const group_trace *trace);
uint64_t trace_work(const group_trace *trace);
void trace_destroy(group_trace *trace);
