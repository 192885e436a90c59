/* The inside of a queue. Everything here needs its lock, unless it is atomic. */
#pragma once

#include "base/host.h"
#include "base/lock.h"
#include "base/trace.h"
#include "queues/emitter.h"

#define KRM_RING_BYTES (1u << 20)
#define KRM_RING_SEGMENTS 8
#define KRM_COMMAND_BYTES 1280     /* the most that one command's packets take */
#define KRM_SDMA_BATCH_BYTES 16384 /* and its SDMA packets */

/* Behind AQL or jobs, each command takes at least this much of the packet ring, as does a traced
 * one. So lists of those can never hold more than the ring does. */
#define KRM_SLOT_BYTES 64
#define KRM_SLOTS (KRM_RING_BYTES / KRM_SLOT_BYTES)

/* Memory that the host fills and the GPU consumes. It is reused a segment at a time, so a command
 * makes one comparison and never wraps. The GPU's read pointer is no guide to that: it passes a
 * dispatch long before the arguments have been read. */
typedef struct krm_ring {
    char *base, *cursor, *limit; /* all NULL while the queue has no hardware */
    uint64_t origin;             /* the cursor, less the bytes written so far */
    uint32_t tail_bytes;         /* kept free after the limit */
    uint32_t padding;            /* a dword that its engine skips */
    uint32_t segment;
    uint64_t finished_at[KRM_RING_SEGMENTS]; /* timeline values */
} krm_ring;

typedef struct krm_launch_record {
    const krm_program *program;
    uint64_t horizon;
} krm_launch_record;

struct krm_queue {
    krm_lock lock;
    krm_transport transport;
    krm_gpu *gpu;
    /* Who may launch with no more ado than room in the rings: the last command's client, unless a
     * signal followed it, or each command needs care. */
    const krm_client *ready_client;
    uint64_t own_news, news_seen; /* its bit in the GPU's news, and their count */
    krm_ring packets, arguments;
    krm_hardware_queue hardware;
    krm_emitter emitter;
    uint64_t aql_packets; /* written so far */
    amdhsa_dispatch_packet
        next_packet; /* for the selected kernel, but for its grid and arguments */
    bool holds_doorbell, held_signal;
    bool always_careful; /* the usual launch would leave something out */

    const krm_client *client; /* of the last command */
    krm_timeline timeline;
    uint64_t signalled;
    uint64_t signalled_at; /* on the clock of its hazards */
    _Atomic uint64_t horizon;
    _Atomic uint64_t checked;   /* the value up to which the kernel has shown no fault */
    _Atomic uint64_t announced; /* the value up to which the host is known to know */
    uint64_t exposed_until;     /* before this value, the host may know more than that */

    uint64_t code_epoch; /* the newest code that the instruction cache cannot hold stale */
    uint64_t aql_slots_prepared;
    krm_launch_record *launches; /* KRM_SLOTS of them, in a circle */
    uint32_t last_launch;

    int priority;
    krm_wait_mode wait_mode;
    /* The timeline values that the last wake packet followed. */
    _Atomic uint64_t wake_sent, wake_armed;
    _Atomic bool has_sleeper;

    krm_buffer argument_buffer;
    krm_buffer indirect_packets; /* behind AQL, whose own ring is the hardware's */
    krm_buffer steering_code;    /* on several dies */
    krm_job_queue *jobs;

    krm_hardware_queue sdma;
    krm_ring sdma_packets;
    bool sdma_refused;
    /* SDMA's transfers that later packets do not yet wait for. */
    uint64_t copies_done; /* the flag that the last one raises; zero if there are none */
    krm_footprint copies;
    krm_access copy_accesses[KRM_MAX_ACCESSES];

    krm_buffer times; /* of traced commands: KRM_SLOTS of them, in a circle */
    uint64_t times_taken, times_read;
    krm_trace_command traced; /* the command being written */

    krm_hazards hazards;
};

static inline bool krm_ring_has_room(const krm_ring *ring, uint32_t bytes)
{
    return (intptr_t)ring->limit - (intptr_t)ring->cursor >= (intptr_t)bytes;
}

void krm_ring_init(krm_ring *ring, const krm_buffer *buffer, uint32_t tail_bytes, uint32_t padding);

/* Bytes written so far. */
static inline uint64_t krm_ring_position(const krm_ring *ring)
{
    return (uintptr_t)ring->cursor - ring->origin;
}

void krm_prepare_aql_slots(krm_queue *queue);
krm_status krm_queue_start_locked(krm_queue *queue, bool copy_engine);

/* Commands */

static inline bool krm_queue_needs_care(const krm_queue *queue)
{
    return queue->always_careful || queue->copies_done;
}

typedef struct krm_needs {
    uint32_t argument_bytes;
    uint32_t packet_bytes; /* beyond KRM_COMMAND_BYTES */
    bool sdma;             /* a batch there too, if the queue has a copy engine */
} krm_needs;

/* Makes room for one command, and notes it for the next signal to cover. Once its packets are
 * written there is still room for a signal and a wake, so those never wait. A failure releases the
 * lock, which the first takes and the second already has. */
krm_status krm_queue_begin(krm_client *client, krm_needs needs);
krm_status krm_queue_make_room(krm_client *client, krm_needs needs);

/* The same without waiting. Returns the timeline value that it would wait for, or else zero. */
uint64_t krm_queue_try_room(krm_client *client, krm_needs needs);

/* Gets ready for a command that runs kernels, up to `code_epoch`, and returns its barrier. */
uint32_t krm_queue_track(krm_queue *queue, const krm_footprint *footprint, uint64_t code_epoch);

/* The same for a transfer. One on SDMA comes after the others there without any help. */
uint32_t krm_queue_track_transfer(krm_queue *queue, const krm_footprint *footprint, bool on_sdma);

/* Makes later packets wait for SDMA's transfers. */
void krm_queue_join_copies(krm_queue *queue);

static inline char *krm_queue_take_arguments(krm_queue *queue, uint32_t bytes)
{
    return (queue->arguments.cursor += bytes) - bytes;
}

/* For the report of a fault. */
static inline void krm_queue_record_launch(krm_queue *queue, const krm_program *program)
{
    queue->emitter.selected = NULL;
    if (queue->launches[queue->last_launch].program != program)
        queue->last_launch = (queue->last_launch + 1) % KRM_SLOTS;
    queue->launches[queue->last_launch] = (krm_launch_record){program, queue->signalled + 1};
}

uint64_t krm_queue_signal_locked(krm_queue *queue);

/* News of the GPU's other queues */

/* Whether the host may have learned of their writes since this one last took notice. */
static inline bool krm_queue_has_news(const krm_queue *queue)
{
    return (atomic_load_explicit(&queue->gpu->news, memory_order_relaxed) & ~queue->own_news) !=
           queue->news_seen;
}

void krm_queue_take_news(krm_queue *queue);
void krm_queue_expose_locked(krm_queue *queue, uint64_t value);

/* Submission */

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

static inline void krm_submit_to_ring(krm_queue *queue, uint32_t *end)
{
    queue->packets.cursor = (char *)end;
    uint64_t dwords = krm_ring_position(&queue->packets) / 4;
    krm_ring_doorbell(&queue->hardware, dwords, dwords);
}

static inline amdhsa_dispatch_packet *krm_aql_slot(const krm_queue *queue, uint64_t index)
{
    return (amdhsa_dispatch_packet *)queue->hardware.ring.address + index % KRM_SLOTS;
}

/* Hands the GPU the next `count` packets, which are whole but for the first one's first dword. The
 * firmware may look ahead, and takes a packet to be whole once it has a header. */
static inline void krm_submit_aql_slots(krm_queue *queue, uint32_t count, uint32_t first_dword)
{
    krm_order_stores();
    atomic_store_explicit((_Atomic uint32_t *)krm_aql_slot(queue, queue->aql_packets), first_dword,
                          memory_order_release);
    queue->aql_packets += count;
    krm_ring_doorbell(&queue->hardware, queue->aql_packets, queue->aql_packets - 1);
}

/* Writes the next packet but for its first dword, and returns that with more bits in its header. */
static inline uint32_t krm_write_aql_slot(krm_queue *queue, const void *packet, uint16_t header)
{
    uint32_t first;
    memcpy(&first, packet, sizeof first);
    memcpy((char *)krm_aql_slot(queue, queue->aql_packets) + sizeof first,
           (const char *)packet + sizeof first, KRM_SLOT_BYTES - sizeof first);
    queue->packets.cursor += KRM_SLOT_BYTES;
    return first | header;
}

/* What a transport may need to know of some packets. */
typedef struct krm_submission {
    bool waits; /* for earlier dispatches, which behind AQL its own packets cannot do */
    bool lengthy, every_die;
    uint64_t signal;
    const krm_condition *after; /* for jobs alone */
} krm_submission;

/* Hands the GPU the packets from the cursor to `end`. */
void krm_queue_submit(krm_queue *queue, uint32_t *end, const krm_submission *how);

/* Behind AQL or as a job: packets that lie elsewhere. */
void krm_submit_buffer(krm_queue *queue, uint64_t address, uint32_t dwords,
                       const krm_submission *how);

void krm_submit_aql(krm_queue *queue, const void *packet, uint16_t header);
void krm_submit_sdma(krm_queue *queue, uint32_t *end);

/* Under AQL: deals with the part of a barrier that a header cannot hold, and returns the header. */
uint16_t krm_submit_aql_barrier(krm_queue *queue, uint32_t barrier);

/* Fills in the scratch fields of an AQL queue's descriptor. */
void krm_describe_scratch(const krm_queue *queue, amdhsa_queue *descriptor);

/* Control on several dies */

krm_status krm_steering_start(krm_queue *queue);

/* Runs a launch if the dword at `guard`, where there is one, is not zero. */
void krm_steer_launch(krm_queue *queue, const krm_program *program, const krm_launch_desc *launch,
                      krm_slot slot, uint32_t barrier, uint64_t guard);

/* Tracing. Call these only while it is on. */

/* Before the command is tracked. */
void krm_trace_footprint(krm_queue *queue, const krm_footprint *footprint);

/* After that, and before its packets. Returns where its times go. */
uint64_t krm_trace_command_times(krm_queue *queue, krm_trace_kind kind,
                                 const krm_footprint *footprint, uint32_t barrier);
void krm_trace_mark(krm_queue *queue, krm_trace_kind kind, uint64_t value, uint64_t timeline);
void krm_trace_packets(krm_trace_format format, const void *start, const void *end);
void krm_trace_finished_commands(krm_queue *queue);

/* Both do nothing if `times` is zero. */
uint32_t *krm_emit_begin_time(uint32_t *p, uint64_t times);
uint32_t *krm_emit_end_time(uint32_t *p, uint64_t times);

/* Offsets for the engines that do not write an AQL signal's. SDMA needs them so aligned. */
enum { KRM_BEGIN_TIME = 0, KRM_END_TIME = 32 };

/* Readies `times` to be an AQL dispatch's completion signal. */
uint64_t krm_times_as_signal(uint64_t times);
