/* The inside of a queue. Everything here needs its lock, unless it is atomic. */
#pragma once

#include "base/host.h"
#include "queues/pm4_builder.h"
#include "queues/queue.h"

#define KRM_RING_BYTES (1u << 20)
#define KRM_RING_SEGMENTS 8
#define KRM_COMMAND_BYTES 640      /* the most that one command's packets take */
#define KRM_SDMA_BATCH_BYTES 16384 /* and its SDMA packets */
#define KRM_ARGUMENT_ALIGNMENT 64  /* a scalar cache line */

/* Behind AQL or jobs, each command takes at least this much of the packet ring, as does any launch
 * that changes the program. So lists of those can never hold more than the ring does. */
#define KRM_SLOT_BYTES 64
#define KRM_SLOTS (KRM_RING_BYTES / KRM_SLOT_BYTES)

/* Memory that the host fills and the GPU consumes. It is reused a segment at a time, so a command
 * makes one comparison and never wraps. The GPU's read pointer is no guide to that: it passes a
 * dispatch long before the arguments have been read. */
typedef struct krm_ring {
    char *base, *cursor, *limit; /* all NULL while the queue has no hardware */
    uint32_t tail_bytes;         /* kept free after the limit */
    uint32_t padding;            /* a dword that its engine skips */
    uint32_t segment;
    uint64_t laps;
    uint64_t finished_at[KRM_RING_SEGMENTS]; /* timeline values */
} krm_ring;

typedef struct krm_launch_record {
    const krm_program *program;
    uint64_t horizon;
} krm_launch_record;

struct krm_queue {
    pthread_mutex_t lock;
    krm_gpu *gpu;
    krm_transport transport;
    const krm_client *client; /* of the last command */
    krm_ring packets, arguments;
    krm_hardware_queue hardware;

    krm_timeline timeline;
    uint64_t signalled;
    _Atomic uint64_t horizon;
    _Atomic uint64_t checked; /* the value up to which the kernel has shown no fault */

    /* What the registers hold. They persist between dispatches (Mesa radv_emit_compute_pipeline),
     * and over preemption, which saves them in the queue's descriptor (Linux v11_compute_mqd). */
    const krm_program *program;
    uint32_t shared_bytes;
    krm_dim3 block;
    uint64_t code_epoch; /* the newest code that the instruction cache cannot hold stale */
    uint64_t dispatch_count;
    krm_scratch scratch;

    krm_launch_record *launches; /* KRM_SLOTS of them, in a circle */
    uint32_t last_launch;

    int priority;
    krm_wait_mode wait_mode;
    _Atomic uint64_t wake_sent,
        wake_armed; /* the timeline values that the last wake packet followed */
    _Atomic bool has_sleeper;

    krm_buffer argument_buffer;
    krm_buffer indirect_packets; /* behind AQL, whose own ring is the hardware's */
    uint64_t aql_packets;        /* written so far */
    krm_job_queue *jobs;

    krm_hardware_queue sdma;
    krm_ring sdma_packets;
    bool sdma_refused;
};

static inline bool krm_ring_has_room(const krm_ring *ring, uint32_t bytes)
{
    return (intptr_t)ring->limit - (intptr_t)ring->cursor >= (intptr_t)bytes;
}

void krm_ring_init(krm_ring *ring, const krm_buffer *buffer, uint32_t tail_bytes, uint32_t padding);

/* Bytes written so far. */
static inline uint64_t krm_ring_position(const krm_ring *ring)
{
    return ring->laps * KRM_RING_BYTES + (uint64_t)(ring->cursor - ring->base);
}

krm_status krm_queue_start_locked(krm_queue *queue, bool copy_engine);

/* With `sdma`, it makes room for a batch there too, if the queue has a copy engine. */
krm_status krm_queue_make_room(krm_client *client, uint32_t argument_bytes, bool sdma);

/* Takes the lock, unless it fails, and makes room for one command. Once its packets are written
 * there is still room for a signal and a wake, so those never wait. */
static inline krm_status krm_queue_begin(krm_client *client, krm_queue *queue,
                                         uint32_t argument_bytes)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->client == client && krm_ring_has_room(&queue->arguments, argument_bytes) &&
        krm_ring_has_room(&queue->packets, KRM_COMMAND_BYTES))
        return KRM_OK;
    return krm_queue_make_room(client, argument_bytes, false);
}

/* Call before handing a command to the GPU, so that the next signal covers it. */
static inline void krm_queue_note_command(krm_client *client, krm_queue *queue)
{
    atomic_store_explicit(&queue->horizon, queue->signalled + 1, memory_order_relaxed);
    atomic_store_explicit(&client->horizon, queue->signalled + 1, memory_order_relaxed);
}

static inline char *krm_queue_take_arguments(krm_queue *queue, uint32_t bytes)
{
    return (queue->arguments.cursor += bytes) - bytes;
}

/* Where a command's packets start. On several dies, a choice of dies goes before them. */
static inline uint32_t *krm_queue_cursor(const krm_queue *queue)
{
    return (uint32_t *)queue->packets.cursor + (queue->gpu->dies > 1 ? 2 : 0);
}

static inline void krm_ring_doorbell(const krm_hardware_queue *hardware, uint64_t write_pointer,
                                     uint64_t doorbell)
{
    /* The scheduler reads the write pointer whenever it maps the queue, doorbell or not, so
     * packets and arguments must be in memory first. */
    krm_store_fence();
    atomic_store_explicit(hardware->write_pointer, write_pointer, memory_order_release);
    /* An unmapped queue's doorbell only prompts the scheduler to read that pointer. */
    krm_store_fence();
    atomic_store_explicit(hardware->doorbell, doorbell, memory_order_release);
}

/* What a transport may need to know of some packets. */
typedef struct krm_submission {
    bool lengthy, every_die;
    uint64_t signal;
    const krm_condition *after; /* for jobs alone */
} krm_submission;

void krm_submit_indirectly(krm_queue *queue, uint32_t *end, const krm_submission *how);

/* Hands the GPU the packets from the cursor to `end`. */
static inline void krm_queue_submit(krm_queue *queue, uint32_t *end, const krm_submission *how)
{
    if (queue->transport != KRM_TRANSPORT_PM4) {
        krm_submit_indirectly(queue, end, how);
        return;
    }
    queue->packets.cursor = (char *)end;
    uint64_t dwords = krm_ring_position(&queue->packets) / 4;
    krm_ring_doorbell(&queue->hardware, dwords, dwords);
}

/* Submits a command and releases the lock. */
static inline void krm_queue_end(krm_client *client, krm_queue *queue, uint32_t *end,
                                 const krm_submission *how)
{
    krm_queue_note_command(client, queue);
    krm_queue_submit(queue, end, how);
    pthread_mutex_unlock(&queue->lock);
}

/* `packet` has its type for a header. */
void krm_submit_aql_dispatch(krm_queue *queue, const amdhsa_dispatch_packet *packet);
void krm_submit_sdma(krm_queue *queue, uint32_t *end);

static inline bool krm_l2_may_be_stale(const krm_queue *queue)
{
    return atomic_load_explicit(&queue->gpu->foreign_buffers, memory_order_relaxed);
}

uint64_t krm_queue_signal_locked(krm_queue *queue);

/* The registers that no launch changes. */
uint32_t *krm_emit_preamble(const krm_queue *queue, uint32_t *p);

/* The buffer descriptor that kernels without architected scratch take in four SGPRs. */
void krm_scratch_descriptor(const krm_queue *queue, uint32_t out[4]);

/* Fills in the scratch fields of an AQL queue's descriptor. */
void krm_describe_scratch(const krm_queue *queue, amdhsa_queue *descriptor);
