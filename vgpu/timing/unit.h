/* One CU or WGP replaying its waves' traces: issue, dependencies, counters and barriers. */
#pragma once

#include "vgpu/timing/occupancy.h"
#include "vgpu/timing/trace.h"

typedef struct slot slot;

typedef struct timed_wave {
    double ready; /* when its next step's operands are; infinite while it waits at a barrier */
    step *next, *end;
    uint8_t priority, stall; /* why it is not ready sooner */
    bool signalled;
    step *blamed;
    routine *routine;
    const uint32_t *word, *last_word;
    uint64_t instructions;
    slot *slot;
    struct simd *simd;
    uint32_t barriers; /* that had opened when it last signalled */
    uint32_t issued[QUEUE_COUNT];
    double done[QUEUE_COUNT][QUEUE_DEPTH];
    double written[SCORED_SLOTS];
} timed_wave;

/* Room for a workgroup. */
struct slot {
    timed_wave *waves;
    unsigned wave_count, alive, arrived;
    uint32_t barriers;
    double opened_at, started_at, free_at;
};

typedef struct simd {
    double next_time; /* of `chosen`; negative when that must be found again */
    timed_wave *chosen;
    double free_at[PORT_COUNT];
    double working_until;
    cu_path *path;
    server *lds;
    unsigned wave_count;
    timed_wave *waves[2 * MOST_SIMD_WAVES]; /* the oldest first */
} simd;

/* What all the units of a replay share. */
typedef struct replay_context {
    const timing_constants *k;
    routine *const *routines;
    uint64_t wave_limit;
    unsigned lanes;
    double lds_slowdown;
    chip_path chip;
    double busy[PORT_COUNT];
    double slot_cycles, end;
} replay_context;

typedef struct unit {
    double next_time, first_start;
    unsigned simd_count, resident, next_simd;
    bool measured; /* for the steady rate */
    uint64_t work;
    simd simds[MOST_SIMDS];
    server lds[2];
    slot *slots;
} unit;

/* Starts a workgroup in an empty slot. */
void unit_launch(replay_context *c, unit *u, slot *in, const group_trace *trace, double time);
/* Issues all that can issue before `until`. True if it stopped early, as a workgroup ended. */
bool unit_advance(replay_context *c, unit *u, double until);
