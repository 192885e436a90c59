/* The kernel driver as the layers above see it: one interface over every path. */
#pragma once

#include <kermes/interop.h>
#include <stdatomic.h>

#include "base/amdhsa.h"
#include "base/chips.h"
#include "base/host.h"
#include "base/process.h"

#define KRM_PAGE_BYTES 4096
#define KRM_FRAGMENT_SHIFT 21 /* the GPU's TLB covers 2 MiB with one entry */
#define KRM_FRAGMENT_BYTES ((uint64_t)1 << KRM_FRAGMENT_SHIFT)
#define KRM_ADDRESS_BITS 47 /* the lower half of the GPU's address space */

/* GPUs */

typedef enum krm_transport {
    KRM_TRANSPORT_PM4,  /* packets go straight into a user-mode ring */
    KRM_TRANSPORT_AQL,  /* the ring holds dispatches, and pointers to other packets */
    KRM_TRANSPORT_JOBS, /* the kernel is given pointers to packets */
} krm_transport;

typedef struct krm_gpu {
    const krm_chip *chip; /* once it is open, `own_chip` */
    krm_device_info info;
    krm_transport transport;
    uint32_t dies;           /* that a queue drives */
    uint32_t shader_engines; /* of one die */
    uint32_t clock_khz;      /* of timestamps */
    bool has_sdma;
    uint64_t timelines; /* the address of the first */
    /* Buffers that L2 caches and someone else may write. While there are any, it is not trusted. */
    _Atomic uint32_t foreign_buffers;
    bool full_sync;        /* $KRM_SYNC */
    _Atomic uint64_t news; /* the queues' own: see queues/news.c */

    unsigned number; /* as it was opened */
    unsigned generation;
    _Atomic krm_status failure; /* a fault or reset, which persists */
    /* Adds to the text of a fault. Called with no lock held. */
    void (*describe_fault)(struct krm_gpu *gpu, uint64_t address, char *text, size_t size);

    /* This layer's own. */
    krm_chip own_chip;
    const struct krm_path_ops *path;
    void *path_state;
    int render_fd;
    uint32_t render_minor, user_queue_engines, max_cus_per_die;
    bool integrated;
    char pci_address[16], path_reason[320];
    _Atomic bool failing;
    char failure_text[KRM_ERROR_BYTES];
} krm_gpu;

krm_status krm_gpu_count(int *out);

/* On failure the GPU is left closed. */
krm_status krm_gpu_open(int index, const krm_device_options *options, krm_gpu *gpu);
void krm_gpu_close(krm_gpu *gpu);

krm_status krm_gpu_hardware(const krm_gpu *gpu, krm_hardware *out);

/* A child shares the parent's descriptors, so it must not so much as free a buffer. */
static inline krm_status krm_gpu_owned(const krm_gpu *gpu)
{
    if (gpu->generation == krm_generation)
        return KRM_OK;
    return krm_fail(KRM_ERR_LOST,
                    "this handle was inherited over fork; open the device again in the child");
}

static inline bool krm_gpu_is_usable(const krm_gpu *gpu)
{
    return gpu->generation == krm_generation &&
           !atomic_load_explicit(&gpu->failure, memory_order_relaxed);
}

/* Repeats a failure that is already known, without a system call. */
static inline krm_status krm_gpu_status(const krm_gpu *gpu)
{
    KRM_TRY(krm_gpu_owned(gpu));
    krm_status failure = atomic_load_explicit(&gpu->failure, memory_order_acquire);
    return failure ? krm_fail(failure, "%s", gpu->failure_text) : KRM_OK;
}

/* Makes this thread's last error persist, and returns `failure`. */
krm_status krm_gpu_failed(krm_gpu *gpu, krm_status failure);

/* Asks the kernel whether the GPU faulted or was reset. Hold no device or queue lock. */
krm_status krm_gpu_check(krm_gpu *gpu);

/* The same for work that did finish, which on some paths may have gone wrong all the same. */
krm_status krm_gpu_check_finished(krm_gpu *gpu);

/* The clock of timestamps; zero if the kernel does not tell. */
uint64_t krm_gpu_clock(const krm_gpu *gpu);

/* DRM tells no one of a fault, so even a thread that will be woken looks this often. */
#define KRM_CHECK_NS KRM_MILLISECONDS(100)

/* Buffers */

typedef enum krm_memory_kind {
    KRM_MEMORY_DEVICE,     /* the GPU's own, which the CPU cannot touch */
    KRM_MEMORY_CODE,       /* the same, executable */
    KRM_MEMORY_HOST,       /* GTT that the GPU's L2 does not cache, at one address on both sides */
    KRM_MEMORY_RING,       /* the same, executable, as packet fetches require */
    KRM_MEMORY_REGISTERED, /* the same, made of the caller's pages */
    KRM_MEMORY_SHAREABLE,  /* the GPU's own, behind a dma-buf */
    KRM_MEMORY_IMPORTED,   /* anyone's, behind a dma-buf */
    KRM_MEMORY_RESERVED,   /* addresses alone */
} krm_memory_kind;

static inline bool krm_memory_is_host(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_HOST || kind == KRM_MEMORY_RING || kind == KRM_MEMORY_REGISTERED;
}

static inline bool krm_memory_is_own(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_DEVICE || kind == KRM_MEMORY_CODE || kind == KRM_MEMORY_SHAREABLE;
}

static inline bool krm_memory_is_dma_buf(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_SHAREABLE || kind == KRM_MEMORY_IMPORTED;
}

typedef struct krm_buffer {
    krm_memory_kind kind;
    uint64_t size;
    uint64_t address;      /* zero lets this layer choose one, at the start of a fragment */
    bool address_is_taken; /* by a reservation, or the caller's own pages */
    int dma_buf;           /* given for an import, and duplicated */

    /* This layer's own. */
    uint64_t handle;
    uint64_t margin; /* reserved on either side */
    bool reserved, has_dma_buf, in_vram, exportable, mapped, listed;
} krm_buffer;

/* Makes what `wanted` describes. The GPU may use it as soon as this returns. */
krm_status krm_buffer_create(krm_gpu *gpu, krm_buffer wanted, krm_buffer *out);

static inline krm_status krm_buffer_allocate(krm_gpu *gpu, krm_memory_kind kind, uint64_t size,
                                             krm_buffer *out)
{
    return krm_buffer_create(gpu, (krm_buffer){.kind = kind, .size = size}, out);
}

/* Accepts a zeroed buffer. No queued work may still use it. */
void krm_buffer_destroy(krm_gpu *gpu, krm_buffer *buffer);

/* Timelines: counts in host memory that the GPU raises. One starts at any value, and never falls.
 */

#define KRM_MAX_TIMELINES 16
#define KRM_TIMELINE_BYTES 128 /* a cache line of the GPU's */

typedef struct krm_timeline {
    krm_gpu *gpu;
    _Atomic uint64_t *value;
    uint32_t sync_object; /* with a point for each value, where the transport is jobs */
} krm_timeline;

krm_status krm_timeline_create(krm_gpu *gpu, uint32_t index, krm_timeline *out);
void krm_timeline_destroy(krm_timeline *timeline);

/* The host may then use, or reuse, the memory of the work up to that value. */
static inline uint64_t krm_timeline_value(const krm_timeline *timeline)
{
    uint64_t value = atomic_load_explicit(timeline->value, memory_order_acquire);
    krm_order_loads();
    return value;
}

static inline bool krm_timeline_reached(const krm_timeline *timeline, uint64_t value)
{
    return krm_timeline_value(timeline) >= value;
}

/* For work that will never finish. */
static inline void krm_timeline_force(const krm_timeline *timeline, uint64_t value)
{
    if (!krm_timeline_reached(timeline, value))
        *timeline->value = value;
}

/* Something that a queue can wait for without the host's help. It needs nothing of its source's. */
typedef struct krm_condition {
    uint64_t address, value; /* 64 bits there reach that value */
    uint32_t sync_object;    /* or, for jobs alone, this does */
    uint64_t timeline;       /* the address of the one that it stands for, if any; for traces */
    bool imported;           /* from another device, so it must be released, as a job does */
} krm_condition;

void krm_condition_release(krm_gpu *gpu, const krm_condition *condition);

/* Leaves `out` zeroed if this GPU has no way to watch that timeline. */
krm_status krm_timeline_condition(krm_gpu *gpu, const krm_timeline *timeline, uint64_t value,
                                  krm_condition *out);

/* User-mode queues */

typedef enum krm_engine { KRM_ENGINE_COMPUTE, KRM_ENGINE_SDMA } krm_engine;

/* How the GPU wakes a thread that sleeps on a queue. */
typedef enum krm_wake_kind {
    KRM_WAKE_EVENT, /* it writes wake_id to wake_address, and interrupts with that id */
    KRM_WAKE_FENCE, /* it runs PROTECTED_FENCE_SIGNAL */
} krm_wake_kind;

typedef struct krm_hardware_queue {
    krm_buffer ring;
    _Atomic uint64_t *write_pointer, *doorbell;
    amdhsa_queue *descriptor;        /* for AQL's firmware, and for kernels that ask */
    uint32_t rsrc1_bits, rsrc2_bits; /* set in every PM4 dispatch */
    uint32_t jump_bits;              /* and in every indirect buffer that the ring calls */
    uint32_t enabled_engines;        /* shader engines whose CU masks the kernel has set */
    krm_wake_kind wake;
    uint64_t wake_address;
    uint32_t wake_id;

    /* This layer's own. */
    krm_engine engine;
    uint64_t *read_pointer;
    krm_buffer control_page, firmware_page, wave_save, doorbell_page;
    uint32_t id, priority;
    bool created;
} krm_hardware_queue;

/* `priority` is -1, 0 or 1. Where the transport is jobs, this makes the memory alone. On failure
 * nothing is left to destroy. */
krm_status krm_hardware_queue_create(krm_gpu *gpu, krm_engine engine, uint64_t ring_bytes,
                                     int priority, krm_hardware_queue *out);

/* Stops unfinished work. Accepts a zeroed queue. */
void krm_hardware_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue);

/* Takes an AQL queue off the hardware, saving its waves, or puts it back. */
krm_status krm_hardware_queue_pause(krm_gpu *gpu, const krm_hardware_queue *queue, bool paused);

/* Call when the wake packet is the last one submitted, before any other is. */
krm_status krm_hardware_queue_arm(krm_gpu *gpu, krm_hardware_queue *queue);

/* Sleeps until the time passes or `timeline` reaches `value`, and may return early. On a user-mode
 * queue a wake packet must follow that value, and one thread at a time may sleep. */
krm_status krm_timeline_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                              uint64_t value, uint64_t timeout_ns);

/* Jobs: classic submission */

typedef struct krm_job {
    uint64_t address;
    uint32_t dwords;
    krm_engine engine;
    bool lengthy;        /* it may run for long, so it shares no submission with another such */
    uint64_t signal;     /* the timeline value that it writes, or zero */
    krm_condition after; /* zeroed for none */
} krm_job;

typedef struct krm_job_queue krm_job_queue;

/* The caller keeps no more than `capacity` jobs unfinished. */
krm_status krm_job_queue_create(const krm_timeline *timeline, int priority, uint32_t capacity,
                                krm_job_queue **out);
void krm_job_queue_destroy(krm_job_queue *queue);

/* Jobs run in order. This never waits for the GPU, and a failure becomes the GPU's. */
void krm_job_queue_push(krm_job_queue *queue, const krm_job *job);
