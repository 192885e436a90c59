/* Replays a sample on the whole chip, and scales the result to the whole dispatch. */
#pragma once

#include "vgpu/timing/sample.h"
#include "vgpu/timing/unit.h"

typedef struct die_replay {
    die_path *path;
    unit *units;
    unsigned unit_count, next_unit;
    uint64_t next_group; /* its place in the sample */
    server dispatcher;
} die_replay;

typedef struct replay {
    replay_context context;
    const sampler *sample;
    die_replay dies[MOST_DIES];
    /* Until the sample runs out, the units work as they would in the middle of the dispatch. */
    double steady_cycles, steady_work;
    double elapsed_ns; /* in the replay, whose clock follows its load */
    schedule schedule;
    void **allocations;
    size_t allocation_count, allocation_capacity;
} replay;

/* `p` starts as zeros. Abandons the dispatch if the host has no memory. */
void replay_run(replay *p, run *r, const sampler *sample, timing_estimate *out);
void replay_destroy(replay *p);

/* For replay_run, once the last workgroup has ended. */
void replay_conclude(replay *p, const run *r, timing_estimate *out);

static inline unsigned arrays_on_die(const vgpu_chip *chip)
{
    return chip->shader_engines * chip->arrays_per_engine;
}

static inline uint64_t sample_size(const replay *p)
{
    return p->sample->plan.head + p->sample->plan.tail;
}
