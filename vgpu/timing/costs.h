/* What each instruction asks of a SIMD, apart from what depends on its addresses. */
#pragma once

#include "vgpu/shader/program.h"
#include "vgpu/timing/constants.h"
#include "vgpu/timing/results.h"

/* A SIMD issues to each port independently, from different waves. The first are pipes too. */
typedef enum port {
    PORT_MATRIX = PIPE_MATRIX,
    PORT_VECTOR = PIPE_VECTOR,
    PORT_TRANSCENDENTAL = PIPE_TRANSCENDENTAL,
    PORT_SCALAR = PIPE_SCALAR,
    PORT_LDS,
    PORT_MEMORY,
    PORT_NONE,
    PORT_COUNT,
} port;

typedef enum step_kind {
    STEP_ARITHMETIC, /* on the vector or matrix pipe */
    STEP_PLAIN,
    STEP_WAIT,
    STEP_PRIORITY,
    STEP_SIGNAL,
    STEP_AWAIT,
    STEP_BARRIER, /* both of those */
    STEP_LDS,
    STEP_CROSS_LANE, /* through LDS's crossbar, with no banks */
    STEP_MEMORY,
    STEP_SCALAR_LOAD,
} step_kind;

/* Work is counted in instructions, of which a matrix one is worth this many more. */
enum { MATRIX_WORK = 16 };

enum { MOST_READS = 12, STEP_PORTS = 3, SCORED_SLOTS = VECTOR_SLOTS + SCALAR_SLOTS };

typedef struct step {
    uint8_t kind, read_count;
    uint8_t ports[STEP_PORTS]; /* all must be free */
    uint8_t action, queue;     /* of a memory or LDS instruction */
    uint8_t priority;
    uint8_t wait[QUEUE_COUNT];
    bool two_addresses, bypasses_l0, to_lds;
    float holds[STEP_PORTS];
    float issue, latency; /* until the wave's next instruction, and until its result */
    float conflict;       /* the part of `holds` that register banks cost */
    float port_cycles;    /* taken from the vector pipe, to move its data */
    uint16_t reads[MOST_READS];
    struct {
        uint16_t first, count;
    } writes[2];
    uint64_t pc;
    /* These hold for the current dispatch. */
    double shared;              /* the part of a load's misses that another die has fetched first */
    double shared_lines;        /* over which that is a mean */
    double stalls[STALL_COUNT]; /* cycles */
} step;

/* A block's steps, which live as long as it does. */
typedef struct routine {
    uint64_t serial, pc, end;
    uint32_t number, count; /* the number holds for the dispatch with that serial */
    uint32_t work;
    struct routine_use {
        uint64_t probed, replayed; /* the times that a wave entered it */
        double cycles, dram_bytes; /* in the replay; cycles are a SIMD's, idle or not */
    } use;                         /* in that dispatch */
    step steps[];
} routine;

/* Abandons the dispatch if the host has no memory. */
routine *routine_create(run *r, const timing_constants *k, const block *b);
