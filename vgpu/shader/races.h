/* Finds LDS races. Barriers cut a workgroup's run into intervals, and two waves race if in one
 * interval they touch the same byte and one writes it, in whichever order they happened to run.
 * An access that was not waited for before a barrier belongs to the next interval too. Within an
 * interval, only a flag or a lock orders waves. */
#pragma once

#include "vgpu/shader/handovers.h"

typedef struct group group;
typedef struct run run;

/* What one half of a wave does to LDS with one address for each lane. */
typedef struct lds_access {
    row address;
    uint32_t lanes, low, high; /* the active lanes, and the bounds of their bytes */
    uint32_t ticket, locks;    /* those that the wave holds */
    uint64_t pc;
    uint8_t bytes, action, queue, wave;
    bool carried; /* over a barrier */
} lds_access;

typedef struct lds_stamp lds_stamp;

typedef struct race_state {
    lds_access *log;
    size_t log_count, log_capacity;
    lds_stamp *writes,
        *reads; /* one for each dword; reads are stamped only if the log is settled early */
    size_t stamp_count;
    uint32_t interval;
    bool reads_stamped;
    unsigned region_shift;
    uint64_t written, written_by_several, written_by[MOST_WAVES]; /* a bit for each 64th of LDS */
    handover_state handovers;
} race_state;

void races_start(run *r, group *g);
/* Call before the access is made and counted. `values` has a store's data, `stride` bytes a lane.
 */
void races_access(wave *w, const instruction *in, const lds_access *access, const uint8_t *values,
                  unsigned stride);
/* Call when a barrier opens and when the workgroup ends. */
void races_end_interval(run *r, group *g);
void races_destroy(race_state *races);
