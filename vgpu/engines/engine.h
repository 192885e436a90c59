/* What the PM4, SDMA and AQL processors share. A function that returns false has stopped the
 * queue and reported why, or found it being torn down. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/util.h"
#include "vgpu/checker/checker.h"
#include "vgpu/engines/family.h"
#include "vgpu/engines/queue.h"

#define ENGINE_FIRST_REGISTER 0x200
#define ENGINE_REGISTER_COUNT 0x80
enum { ENGINE_REGISTER_ABSENT, ENGINE_REGISTER_UNSET, ENGINE_REGISTER_SET };

typedef struct engine_job {
    STAILQ_ENTRY(engine_job) link;
    uint64_t tag;
    size_t count;
    vgpu_ib ibs[];
} engine_job;

/* What has happened since the last dispatch, which decides whether the next counts as a barrier. */
typedef struct engine_gap {
    bool follows_dispatch, waited;
    uint64_t host_may_know_from; /* what lies past this position was submitted after a signal */
    unsigned signal_count;
    struct {
        const uint8_t *host;
        uint64_t previous; /* the aligned 8 bytes before the signal */
    } signals[4];
} engine_gap;

typedef struct stale_run stale_run;

/* What planted faults remember. */
typedef struct engine_plants {
    stale_run *stale;
    uint64_t queues_seen;
    bool requested_caches;
} engine_plants;

struct vgpu_queue {
    vgpu_queue_config config;
    const engine_family *family;
    vgpu_checker *checker; /* NULL when checking is off */
    pthread_t thread;
    _Atomic bool stop, paused, kill_waves;

    /* Positions count dwords for PM4 and SDMA, packets for AQL and jobs on a kernel ring. */
    uint64_t position; /* the end of the packet being run */
    uint64_t published_position;
    uint64_t ring_units;
    _Atomic uint64_t submitted;                         /* for AQL and kernel rings */
    _Atomic uint64_t last_doorbell, announced, retired; /* for AQL */

    pthread_mutex_t job_lock;
    STAILQ_HEAD(, engine_job) jobs;

    vgpu_window ring, windows[4];
    uint64_t window_generation;
    unsigned next_window;
    uint8_t *write_pointer;

    const char *packet; /* the name of the one being run */
    uint64_t packet_va;
    uint32_t all_dies, dies; /* those that the queue drives, and those that run this packet */

    uint32_t registers[ENGINE_REGISTER_COUNT];
    uint8_t register_state[ENGINE_REGISTER_COUNT];
    uint32_t registers_checked; /* the groups already found to be set */

    engine_gap gap;
    engine_plants planted;
    uint64_t doorbell_seen;
    /* Not yet added to the report. */
    int64_t dispatches, barriers, pm4_dwords, indirect_buffers, doorbells;
};

/* queue.c */

/* Reports a violation in the current packet and stops the queue. Always false. */
__attribute__((format(printf, 3, 4))) bool engine_fail(vgpu_queue *queue, const char *kind,
                                                       const char *format, ...);
#define engine_reject(queue, ...) engine_fail(queue, "bad-packet", __VA_ARGS__)
/* Rejects the packet if `value` has bits outside `known`. */
bool engine_known_bits(vgpu_queue *queue, const char *field, uint32_t value, uint32_t known);
/* How far the host has submitted. Callable from any thread. */
uint64_t engine_submitted(void *queue);
/* Waits until the host has submitted up to `position`, and says how far it now has. */
bool engine_await_submission(vgpu_queue *queue, uint64_t position, uint64_t *out_submitted);
/* Tells the host that the ring is free up to `position`. */
bool engine_publish_position(vgpu_queue *queue, uint64_t position);
void engine_flush_counters(vgpu_queue *queue);

/* Waits for the next packet, unless it lies below `*submitted` already. */
static inline bool engine_await_packet(vgpu_queue *queue, uint64_t *submitted)
{
    return queue->position < *submitted ||
           engine_await_submission(queue, queue->position + 1, submitted);
}

static inline uint64_t engine_u64(const uint32_t *dwords)
{
    return dwords[0] | (uint64_t)dwords[1] << 32;
}

/* access.c */

/* The first part of a range that lies in one window. */
bool engine_translate(vgpu_queue *queue, uint64_t va, uint64_t size, uint32_t rights,
                      vgpu_window *out);
/* The same for a value, which must be aligned to its size. */
bool engine_translate_value(vgpu_queue *queue, uint64_t va, uint32_t size, uint32_t rights,
                            vgpu_window *out);
/* Reads whole aligned qwords of a queue or signal, past the checker, while the host may write. */
bool engine_peek(vgpu_queue *queue, uint64_t va, void *out, uint64_t size);

/* Starts a command. The accesses and signals that follow belong to it. */
void engine_command(vgpu_queue *queue, vgpu_lane lane);
bool engine_read(vgpu_queue *queue, uint64_t va, void *out, uint64_t size, uint32_t rights,
                 vgpu_route route);
bool engine_write(vgpu_queue *queue, uint64_t va, const void *data, uint64_t size,
                  vgpu_route route);
bool engine_fill(vgpu_queue *queue, uint64_t va, uint32_t pattern, uint64_t size, vgpu_route route);
bool engine_copy(vgpu_queue *queue, uint64_t to, vgpu_route to_route, uint64_t from,
                 vgpu_route from_route, uint64_t size);
/* A copy of an indirect buffer, which the caller frees. NULL stands for false. */
uint32_t *engine_fetch(vgpu_queue *queue, uint64_t va, uint32_t dwords);
/* The route of the packet processor's accesses, unless the packet chooses another. */
vgpu_route engine_route(const vgpu_queue *queue);

/* sync.c */

/* Numbered as the L2 cache's 32-bit atomic operations. Source: Mesa's PM4 tables, ATOMIC_MEM. */
typedef enum engine_operation {
    ENGINE_STORE,
    ENGINE_SWAP = 7,
    ENGINE_COMPARE_SWAP = 8,
    ENGINE_ADD = 15,
    ENGINE_SUBTRACT,
    ENGINE_SIGNED_MIN,
    ENGINE_MIN,
    ENGINE_SIGNED_MAX,
    ENGINE_MAX,
    ENGINE_AND,
    ENGINE_OR,
    ENGINE_XOR,
} engine_operation;

typedef struct engine_update {
    uint64_t va;
    uint32_t size; /* 4 or 8 */
    engine_operation operation;
    uint64_t value, compare;
    bool is_data; /* as in vgpu_check_signal */
} engine_update;

/* Numbered as WAIT_REG_MEM's functions. */
typedef enum engine_test {
    ENGINE_ALWAYS,
    ENGINE_LESS,
    ENGINE_AT_MOST,
    ENGINE_EQUAL,
    ENGINE_NOT_EQUAL,
    ENGINE_AT_LEAST,
    ENGINE_GREATER,
    ENGINE_TEST_COUNT,
} engine_test;

typedef struct engine_condition {
    uint64_t va;
    uint32_t size; /* 4 or 8 */
    engine_test test;
    uint64_t reference, mask;
    bool is_signed;
} engine_condition;

#define ENGINE_MAX_CONDITIONS 5

bool engine_signal(vgpu_queue *queue, const engine_update *update);
bool engine_store(vgpu_queue *queue, uint64_t va, uint32_t size, uint64_t value);
/* Writes inline data, which is a signal too if it is one aligned value. */
bool engine_write_data(vgpu_queue *queue, uint64_t va, const uint32_t *data, uint32_t dwords);
/* Fills in the size and operation from one of the L2 cache's atomic opcodes. */
bool engine_decode_atomic(vgpu_queue *queue, uint32_t opcode, engine_update *update);
void engine_interrupt(vgpu_queue *queue, uint32_t id, bool wakes_host);
void engine_kernel_fence(vgpu_queue *queue, uint64_t value);
bool engine_holds(const engine_condition *condition, uint64_t value);
/* Waits until any of the conditions holds. */
bool engine_wait(vgpu_queue *queue, const engine_condition *conditions, size_t count);
void engine_drain(vgpu_queue *queue, vgpu_lane lane);
void engine_caches(vgpu_queue *queue, vgpu_lane lane, uint32_t actions);
/* Decodes GCR_CNTL, which ACQUIRE_MEM and SDMA share. */
bool engine_decode_gcr(vgpu_queue *queue, uint32_t gcr, uint32_t *out_actions);
/* The 100 MHz counter behind timestamps. */
uint64_t engine_clock(const vgpu_queue *queue);

/* launch.c */

/* Completes `dispatch` with the queue's own state, runs it and counts it. */
bool engine_launch(vgpu_queue *queue, vgpu_lane lane, vgpu_dispatch *dispatch, uint64_t scratch_va);
/* Sets the groups of one dimension from a count of work-items. */
void engine_split_grid(vgpu_dispatch *dispatch, unsigned dimension, uint32_t items);

/* plants.c */

static inline bool engine_has(const vgpu_queue *queue, vgpu_plant plant)
{
    return is_planted(queue->config.plants, plant);
}

/* The first is for each new queue, and the second for a queue that takes up new work. */
void plants_preempt_others(vgpu_queue *queue);
void plants_resume(vgpu_queue *queue);
/* These bracket a dispatch. The first may stop the queue, and reports nothing. */
bool plants_begin_dispatch(vgpu_queue *queue, const vgpu_dispatch *dispatch, uint64_t scratch_va);
void plants_end_dispatch(vgpu_queue *queue, const vgpu_dispatch_result *result);
/* Does away with stale data, if it is that plant's. */
void plants_refresh(vgpu_queue *queue, vgpu_plant plant);
void plants_forget(vgpu_queue *queue);

/* The processors. Each runs its ring until the queue stops. */
void pm4_run_ring(vgpu_queue *queue);
void sdma_run_ring(vgpu_queue *queue);
void aql_run_ring(vgpu_queue *queue);
bool pm4_run_job(vgpu_queue *queue, const engine_job *job);
bool sdma_run_job(vgpu_queue *queue, const engine_job *job);
uint64_t aql_submitted(vgpu_queue *queue);
