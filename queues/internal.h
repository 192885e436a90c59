/* The inside of a queue. Everything here needs its lock, unless it is atomic. */
#pragma once

#include <pthread.h>

#include "base/host.h"
#include "queues/pm4_builder.h"
#include "queues/queue.h"

#define KRM_RING_BYTES (1u << 20)
#define KRM_RING_SEGMENTS 8
#define KRM_COMMAND_BYTES 256     /* the most that one command's packets take */
#define KRM_ARGUMENT_ALIGNMENT 64 /* a scalar cache line */

/* Memory that the host fills and the GPU consumes. It is reused a segment at a time, so a command
 * makes one comparison and never wraps. The GPU's read pointer is no guide to that: it passes a
 * dispatch long before the arguments have been read. */
typedef struct krm_ring {
    char *base, *cursor, *limit;
    uint32_t tail_bytes; /* kept free after the limit */
    uint32_t segment;
    uint64_t laps;
    uint64_t finished_at[KRM_RING_SEGMENTS]; /* timeline values */
} krm_ring;

struct krm_queue {
    pthread_mutex_t lock;
    krm_gpu *gpu;
    krm_hardware_queue hardware;
    krm_ring packets, arguments;

    uint64_t signalled;
    _Atomic uint64_t horizon;

    /* What the registers hold. They persist between dispatches (Mesa radv_emit_compute_pipeline),
     * and over preemption, which saves them in the queue's descriptor (Linux v11_compute_mqd). */
    const krm_program *program;
    uint32_t shared_bytes;
    krm_dim3 block;
    uint64_t code_epoch; /* the newest code that the instruction cache cannot hold stale */
    uint64_t dispatch_count;

    krm_wait_mode wait_mode;
    uint64_t wake_sent, wake_armed; /* the timeline values that the last wake packet followed */
    _Atomic bool has_sleeper;

    krm_buffer argument_buffer;
    uint64_t hsa_queue; /* the amd_queue_t that kernels may ask for */
};

krm_status krm_ring_advance(krm_queue *queue, krm_ring *ring);

/* Makes room for one command with `argument_bytes` of arguments. Once its packets are written
 * there is still room for a signal and a wake, so those never wait. */
static inline krm_status krm_queue_reserve(krm_queue *queue, uint32_t argument_bytes)
{
    if (queue->arguments.limit - queue->arguments.cursor < argument_bytes)
        KRM_TRY(krm_ring_advance(queue, &queue->arguments));
    if (queue->packets.limit - queue->packets.cursor < KRM_COMMAND_BYTES)
        KRM_TRY(krm_ring_advance(queue, &queue->packets));
    return KRM_OK;
}

static inline uint32_t *krm_queue_cursor(const krm_queue *queue)
{
    return (uint32_t *)queue->packets.cursor;
}

/* Hands the GPU every packet up to `end`. */
static inline void krm_queue_submit(krm_queue *queue, uint32_t *end)
{
    krm_ring *ring = &queue->packets;
    ring->cursor = (char *)end;
    uint64_t dwords = (ring->laps * KRM_RING_BYTES + (uint64_t)(ring->cursor - ring->base)) / 4;
    /* The scheduler reads the write pointer whenever it maps the queue, doorbell or not, so
     * packets and arguments must be in memory first. */
    krm_store_fence();
    atomic_store_explicit(&queue->hardware.control->write_pointer, dwords, memory_order_release);
    /* An unmapped queue's doorbell only prompts the scheduler to read that pointer. */
    krm_store_fence();
    atomic_store_explicit(queue->hardware.doorbell, dwords, memory_order_release);
}

/* The same for a command, which the next signal must cover. */
static inline void krm_queue_submit_command(krm_queue *queue, uint32_t *end)
{
    atomic_store_explicit(&queue->horizon, queue->signalled + 1, memory_order_relaxed);
    krm_queue_submit(queue, end);
}

uint64_t krm_queue_signal_locked(krm_queue *queue);
