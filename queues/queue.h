/* A hardware queue with its packet ring, argument ring and timeline. Calls take its lock. */
#pragma once

#include "base/program.h"
#include "kmd-iface/kmd.h"

typedef struct krm_queue krm_queue;

krm_status krm_queue_create(krm_gpu *gpu, int priority, krm_wait_mode wait, krm_queue **out);

/* Abandons unfinished work. */
void krm_queue_destroy(krm_queue *queue);

/* Commands. Each runs after the one before, and waits on the host only for room in a ring. */

/* Everything in `launch` has been checked, and scratch is large enough. */
krm_status krm_queue_launch(krm_queue *queue, const krm_program *program,
                            const krm_launch_desc *launch);
krm_status krm_queue_copy(krm_queue *queue, uint64_t to, uint64_t from, uint64_t size);

/* Copies from any host memory through the argument ring. */
#define KRM_MAX_INLINE_BYTES KRM_MAX_ARGUMENT_BYTES
krm_status krm_queue_write(krm_queue *queue, uint64_t to, const void *from, uint32_t size);

typedef struct krm_scratch_layout {
    uint64_t wave_bytes, total_bytes;
    uint32_t tmpring_size;
} krm_scratch_layout;

uint64_t krm_scratch_wave_bytes(const krm_chip *chip, const krm_program *program);
krm_scratch_layout krm_scratch_plan(const krm_gpu *gpu, uint64_t wave_bytes);

/* Earlier launches go on using the old buffer. */
krm_status krm_queue_set_scratch(krm_queue *queue, uint64_t address,
                                 const krm_scratch_layout *layout);

/* The timeline: a count that the GPU raises behind finished work. Launches do not raise it, since
 * that writes L2 back; a signal does. */

/* The value that will cover every command so far, once a signal follows them. Takes no lock. */
uint64_t krm_queue_horizon(const krm_queue *queue);

/* Makes sure that a signal follows every command so far, and returns its value. */
uint64_t krm_queue_signal(krm_queue *queue);

/* The same, unless another thread holds the queue. */
void krm_queue_try_signal(krm_queue *queue);

bool krm_queue_reached(const krm_queue *queue, uint64_t value);

/* Waits for a value that a signal returned. Other threads can go on submitting. */
krm_status krm_queue_wait(krm_queue *queue, uint64_t value);

/* Sleeps for an eighth of the time since `start_ns`, within limits: one step of a wait that
 * nothing can interrupt. */
void krm_doze(uint64_t start_ns);
