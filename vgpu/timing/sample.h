/* Chooses which workgroups to run and to time, and records those as they run.
 *
 * A few probes, spread over the grid, run first and tell how much work there is. If it is too
 * much, the replay gets the first rounds of workgroups and the last partial one. If even one round
 * is too much it gets the busiest die's, and then only the start of each wave. */
#pragma once

#include "vgpu/shader/observer.h"
#include "vgpu/timing/workload.h"

enum { MOST_SPREAD_PROBES = 32 };

typedef struct sample_plan {
    unsigned dies;          /* in the replay: all of them, or one */
    unsigned first, stride; /* of the numbers of the workgroups that those get */
    uint64_t population;    /* how many they get */
    uint64_t head, tail;    /* the sample is the first and the last of those */
    uint64_t wave_limit;    /* instructions */
    bool cuts;              /* most waves reach that limit */
    double share;           /* of the dispatch's work, that those dies have */
    workload workload;
    double instructions_per_work;
} sample_plan;

typedef struct sampler {
    vgpu_observer observer;
    timing_mode mode;
    recorder recorder;
    occupancy occupancy;
    sample_plan plan;
    bool planned, skips, spun, skipped_work;

    uint64_t total, started;
    uint64_t cursor; /* the next place in the sample if it skips, or else in the grid */
    group_trace *probes[MOST_SPREAD_PROBES + MOST_DIES]; /* then the first of each die */
    unsigned probe_count, spread_probes;
    group_trace **traces; /* the sample's, in order */

    struct resident {
        const group *group;
        group_trace *trace;
    } *residents;
    size_t resident_count, resident_capacity;
    group_trace *running;
    size_t turn_words;
    uint64_t turn_start, turn_work;
} sampler;

void sampler_start(sampler *s, timing_mode mode, const timing_constants *k, memory_state *memory,
                   void (*finish)(vgpu_observer *o, run *r));
/* Settles the plan, if the dispatch was no more than its probes. */
void sampler_finish(sampler *s, run *r);
void sampler_destroy(sampler *s);
