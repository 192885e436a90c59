/* A compute queue with its rings, its timeline and a copy engine beside it. Several streams may
 * share one. Calls take its lock, which no one holds while waiting for the GPU. */
#pragma once

#include <string.h>

#include "base/program.h"
#include "kmd-iface/kmd.h"
#include "memory/footprint.h"

typedef struct krm_queue krm_queue;

/* One stream's use of a queue. */
typedef struct krm_client {
    krm_queue *_Atomic queue;
    _Atomic uint64_t horizon; /* the timeline value that covers its commands */
} krm_client;

/* This takes nothing from the kernel but a timeline. The hardware comes with the first command. */
krm_status krm_queue_create(krm_gpu *gpu, uint32_t index, int priority, krm_wait_mode wait,
                            krm_queue **out);

/* Releases whoever waits for its unfinished work, as if that had finished. */
void krm_queue_abandon(krm_queue *queue);

/* Stops unfinished work, and abandons it. */
void krm_queue_destroy(krm_queue *queue);

/* Takes the hardware now, and with `copy_engine` that too if there is one to be had. */
krm_status krm_queue_start(krm_queue *queue, bool copy_engine);

/* Gives the hardware back, if all work has been seen to finish. */
void krm_queue_stop_if_idle(krm_queue *queue);

/* Commands. Each acts as if after the one before, and waits on the host only for room in a ring. */

/* Fills in its layout. */
void krm_plan_launches(krm_program *program);

/* Lays out the caller's arguments as the kernel takes them. False if one of `args` is NULL. */
KRM_INLINE bool krm_pack_arguments(char *to, const krm_program *program,
                                   const krm_launch_desc *launch)
{
    void *const *values = launch->args;
    if (!values) {
        if (launch->packed_args)
            memcpy(to, launch->packed_args, program->explicit_bytes);
        return true;
    }
    /* Counting down saves an instruction for each. */
    size_t wide_end = program->layout.wide_end, narrow_end = program->layout.narrow_end;
    for (size_t left = wide_end; left; left--) {
        if (!values[left - 1])
            return false;
        memcpy(to + 8 * (left - 1), values[left - 1], 8);
    }
    if (wide_end == program->explicit_count)
        return true;
    for (size_t left = narrow_end - wide_end; left; left--) {
        if (!values[wide_end + left - 1])
            return false;
        memcpy(to + 8 * wide_end + 4 * (left - 1), values[wide_end + left - 1], 4);
    }
    for (size_t i = narrow_end; i < program->explicit_count; i++) {
        const krm_argument *argument = &program->explicit_arguments[i];
        if (!values[i])
            return false;
        /* Constant sizes compile to one move. */
        if (argument->size == 8)
            memcpy(to + argument->offset, values[i], 8);
        else if (argument->size == 4)
            memcpy(to + argument->offset, values[i], 4);
        else
            memcpy(to + argument->offset, values[i], argument->size);
    }
    return true;
}

/* Everything in `launch` has been checked, and scratch is large enough. */
krm_status krm_queue_launch(krm_client *client, const krm_program *program,
                            const krm_launch_desc *launch, const krm_footprint *footprint);

/* `rows` rows of `width` bytes, neither zero. */
typedef struct krm_transfer {
    uint64_t to, to_pitch;
    uint64_t from, from_pitch;
    uint64_t width, rows;
    bool fill; /* `from` is then four bytes to repeat */
    uint64_t guard;
} krm_transfer;

krm_status krm_queue_transfer(krm_client *client, const krm_transfer *transfer,
                              const krm_footprint *footprint);

/* Copies from any host memory, through the argument ring. It holds all the rows together. */
#define KRM_MAX_INLINE_BYTES KRM_MAX_ARGUMENT_BYTES
krm_status krm_queue_write(krm_client *client, const krm_transfer *transfer,
                           const krm_footprint *footprint);

/* The same transfer on the host. */
void krm_transfer_on_host(const krm_transfer *transfer);

/* Takes over the condition, whatever the result. */
krm_status krm_queue_await(krm_client *client, const krm_condition *condition);

/* Writes the GPU's clock once earlier commands have finished. */
krm_status krm_queue_timestamp(krm_client *client, uint64_t address);

/* Puts the client's later commands after those of its own queue that a signalled value covers. */
void krm_queue_follow(krm_client *client, uint64_t value);

/* Sections, on several dies. A command there runs unless it has a guard, which is the address of a
 * dword, and that is zero. */

/* Sets `guard` from `condition`, or to zero if `only_if` is a guard that is zero. */
krm_status krm_queue_latch(krm_client *client, uint64_t guard, uint64_t condition,
                           uint64_t only_if);
krm_status krm_queue_launch_guarded(krm_client *client, const krm_program *program,
                                    const krm_launch_desc *launch, uint64_t guard);

/* While tracing: this thread's commands are a replay's, until it zeroes the number. */
void krm_queue_trace_replay(krm_client *client);
extern _Thread_local uint64_t krm_traced_replay;

/* Scratch */

typedef struct krm_scratch {
    uint64_t address;
    uint64_t wave_bytes, die_bytes, total_bytes;
    uint32_t tmpring_size;
} krm_scratch;

uint64_t krm_scratch_wave_bytes(const krm_chip *chip, const krm_program *program);

/* All but the address. */
krm_scratch krm_scratch_plan(const krm_gpu *gpu, uint64_t wave_bytes);

/* It is no smaller than the old buffer, which earlier launches may go on using. */
krm_status krm_queue_set_scratch(krm_queue *queue, const krm_scratch *scratch);

/* The timeline. Launches do not raise it, since that writes L2 back; a signal does. */

const krm_timeline *krm_queue_timeline(const krm_queue *queue);

/* The value that will cover every command so far, once a signal follows them. Takes no lock. */
uint64_t krm_queue_horizon(const krm_queue *queue);

/* Makes sure that the timeline will reach a horizon, and returns that. */
uint64_t krm_queue_signal(krm_queue *queue, uint64_t horizon);

/* Whether the timeline has reached a value. The host must learn that in no other way, unless the
 * queue is exposed until then: other queues must be told. */
bool krm_queue_reached(krm_queue *queue, uint64_t value);
void krm_queue_expose(krm_queue *queue, uint64_t value);

/* Waits for a value that a signal returned. The deadline is from krm_deadline. */
krm_status krm_queue_wait(krm_queue *queue, uint64_t value, uint64_t deadline_ns);

/* Calls `visit` for the unfinished launches, oldest first, once for each run of one program. The
 * program may have been unloaded. */
void krm_queue_visit_launches(krm_queue *queue, void (*visit)(const krm_program *, void *),
                              void *context);
