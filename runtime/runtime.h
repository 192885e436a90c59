/* The objects behind the public handles. Locks nest in the order: a graph's, a stream's, a lane's,
 * the process's, an event's, the device's, a queue's. Only the first three are held while waiting
 * for the GPU, and a launch takes the lane's only when it needs more scratch. */
#pragma once

#include "base/trace.h"
#include "loader/code.h"
#include "memory/heap.h"
#include "queues/hazards.h"
#include "queues/queue.h"

#define KRM_STAGING_CHUNKS 4
#define KRM_KERNEL_BUCKETS 64

#define KRM_KNOWN_POINTERS (1 << KRM_RECENT_BITS)

/* What a pointer led to that takes the device's lock to follow. */
typedef struct krm_known_pointer {
    uint64_t pointer, layout;
    krm_access access; /* its use says only whether it is ranged */
    uint32_t traits;
} krm_known_pointer;

/* A queue, and what the streams that share it have in common. */
typedef struct krm_lane {
    krm_queue *queue;
    int priority;
    krm_known_pointer *known_pointers; /* by hash, under the queue's lock */

    pthread_mutex_t scratch_lock;
    krm_allocation *scratch;
    _Atomic uint64_t scratch_wave_bytes;

    /* Under the device's lock. */
    uint32_t streams;
    bool for_uploads;
    uint64_t sealed_frees_at;
} krm_lane;

struct krm_stream {
    krm_device *device;
    int priority;
    krm_client client; /* it gets a queue with its first command */
    krm_lane *lane;
    krm_graph *_Atomic capture;       /* changed under the device's lock */
    _Atomic uint64_t outside_wait_at; /* covers its last wait for another device, or a fence */

    pthread_mutex_t staging_lock;
    krm_allocation *staging;
    uint64_t staging_turn;
    uint64_t staging_free_at[KRM_STAGING_CHUNKS]; /* timeline values */

    /* Under the device's lock. */
    krm_allocation_list pool; /* freed in this stream's order, newest first */
    uint64_t pool_bytes;
    uint32_t pool_count;
    uint32_t last_node, last_command; /* in its capture; the second is a launch, copy or fill */
    LIST_ENTRY(krm_stream) link;
};

struct krm_event {
    krm_device *device;
    bool timed;
    pthread_mutex_t lock;
    krm_queue *queue; /* NULL until it is recorded */
    uint64_t value;
    krm_allocation *timestamp;

    /* Under the device's lock. */
    krm_graph *_Atomic capture; /* in which it was last recorded, until that ends */
    uint32_t node;
    LIST_ENTRY(krm_event) link;
};

struct krm_kernel {
    krm_device *device;
    const krm_program *program;
    uint64_t scratch_wave_bytes;
    krm_module *module;

    /* Its effects. The sites are in the order of the offsets, and share their memory. */
    krm_argument_use *sites;
    krm_pointer_offsets pointers;
    uint32_t global_count;
    uint32_t traits; /* of its launches' footprints */
    bool touches_only_pointers;
};

struct krm_module {
    krm_device *device;
    krm_code code;
    krm_allocation *memory;
    krm_kernel *kernels;      /* one for each program */
    _Atomic uint64_t holders; /* the caller, and the nodes of graphs */
    LIST_ENTRY(krm_module) link;
};

typedef struct krm_cached_kernel {
    const krm_kernel_source *source;
    krm_kernel *kernel;
    struct krm_cached_kernel *next;
} krm_cached_kernel;

struct krm_device {
    krm_gpu gpu;
    krm_wait_mode wait_mode;
    uint32_t stack_bytes;

    krm_stream *uploads; /* carries code, so that loading never waits for the caller's work */
    _Atomic uint64_t code_epoch;

    struct krm_printer *_Atomic printer; /* NULL until a module that prints is loaded */

    pthread_mutex_t cache_lock; /* for writers; taken before any other */
    krm_cached_kernel *_Atomic cached_kernels[KRM_KERNEL_BUCKETS];

    pthread_mutex_t lock;
    krm_heap heap;
    _Atomic uint32_t registrations;
    _Atomic uint32_t watched_waits; /* of its queues, for other devices' work */
    /* Freed memory that queued work may still use. The sealed batch is released once each lane
     * passes its sealed_frees_at; the open one is then sealed in its turn. */
    krm_allocation_list open_frees, sealed_frees;
    krm_lane lanes[KRM_MAX_TIMELINES];
    _Atomic uint32_t lane_count; /* lanes are only ever added */
    LIST_HEAD(, krm_stream) streams;
    LIST_HEAD(, krm_event) events;
    LIST_HEAD(, krm_module) modules;
    LIST_HEAD(, krm_graph) graphs;

    pthread_mutex_t recording_lock; /* no other is taken under it */
    krm_hazards recording_hazards;
};

#define krm_refuse_kernel(program, text, ...) \
    krm_fail(KRM_ERR_INVALID, "kernel \"%.200s\" " text, (program)->name, ##__VA_ARGS__)

static inline bool krm_scratch_fits(const krm_kernel *kernel)
{
    const krm_chip *chip = kernel->device->gpu.chip;
    return kernel->scratch_wave_bytes / chip->scratch_granule <= chip->max_scratch_granules;
}

/* What a public call checks first, before it takes any lock. */
static inline krm_status krm_check_call(const char *call, const krm_device *device,
                                        bool pointers_given)
{
    return device && pointers_given ? krm_gpu_owned(&device->gpu) : krm_null_argument(call);
}

static inline bool krm_is_inherited(const krm_device *device)
{
    return device->gpu.generation != krm_generation;
}

/* krm_queue_wait, which also learns of failures on the devices that this one waited for. */
krm_status krm_wait(krm_device *device, krm_queue *queue, uint64_t value, uint64_t deadline_ns);

/* Waits for the work queued so far on every stream. */
krm_status krm_device_wait(krm_device *device, uint64_t deadline_ns);

void krm_describe_fault(krm_gpu *gpu, uint64_t address, char *text, size_t size);

/* Memory */

krm_status krm_check_size(uint64_t size);

/* Each waits for pending frees before it fails. */
krm_status krm_allocate(krm_device *device, krm_memory_kind kind, uint64_t size,
                        krm_allocation **out);
krm_status krm_allocate_dedicated(krm_device *device, krm_buffer wanted, krm_allocation **out);

/* Repeats `attempt`, under the device's lock, while it lacks memory and pending frees, pools or
 * unused blocks may provide some. */
krm_status krm_with_memory(krm_device *device, krm_status (*attempt)(void *), void *context);

/* Releases the memory once all work queued so far has finished. Accepts NULL. */
void krm_release_later(krm_device *device, krm_allocation *allocation);

/* krm_pointer_query with no error to set. */
bool krm_find_pointer(krm_device *device, uint64_t address, krm_pointer_info *out);

/* These need the device's lock. */
void krm_release_later_locked(krm_device *device, krm_allocation *allocation);
bool krm_reclaim_or_signal(krm_device *device); /* true once no free is pending */
bool krm_give_back_memory(krm_device *device);  /* the same, with pools and unused blocks */
void krm_drain_pool(krm_stream *stream);
krm_status krm_find_to_free(krm_device *device, const void *ptr, krm_allocation **out);
void krm_free_locked(krm_device *device, krm_allocation *allocation);
void krm_unmap_pieces(krm_device *device, const krm_block *reservation, uint64_t address,
                      uint64_t end);
/* Narrows `info` from a reservation to the mapped stretch around `address`; false for none. */
bool krm_find_mapped(const krm_block *reservation, uint64_t address, krm_pointer_info *info);

/* Streams */

krm_status krm_stream_attach(krm_stream *stream);

/* Call before each command. */
static inline krm_status krm_stream_ready(krm_stream *stream)
{
    KRM_TRY(krm_gpu_status(&stream->device->gpu));
    return atomic_load_explicit(&stream->client.queue, memory_order_acquire)
               ? KRM_OK
               : krm_stream_attach(stream);
}

/* Returns a timeline value that covers the stream's commands. */
static inline uint64_t krm_stream_signal(krm_stream *stream)
{
    return krm_queue_signal(stream->client.queue, stream->client.horizon);
}

krm_status krm_stream_grow_scratch(krm_stream *stream, uint64_t wave_bytes);
krm_status krm_stream_reserve_staging(krm_stream *stream);

/* From ordinary host memory to a GPU address. */
krm_status krm_stream_upload(krm_stream *stream, uint64_t to, const void *from, uint64_t size);

/* Holds its later commands for a value that has been signalled on a queue of any device. */
krm_status krm_stream_follow(krm_stream *stream, krm_device *source, krm_queue *queue,
                             uint64_t value);

/* Commands */

krm_status krm_check_launch(const krm_device *device, const krm_launch_desc *launch);

static inline bool krm_launch_is_empty(const krm_launch_desc *launch)
{
    return (!launch->grid.x || !launch->grid.y || !launch->grid.z) && !launch->indirect_grid;
}

static inline krm_transfer krm_copy_of(void *dst, size_t dst_pitch, const void *src,
                                       size_t src_pitch, size_t width, size_t rows)
{
    return (krm_transfer){(uintptr_t)dst, dst_pitch, (uintptr_t)src, src_pitch,
                          width,          rows,      .fill = false};
}

static inline krm_transfer krm_fill_of(void *dst, size_t pitch, uint32_t pattern, size_t width,
                                       size_t rows)
{
    return (krm_transfer){(uintptr_t)dst, pitch, pattern, 0, width, rows, .fill = true};
}

/* Simplifies it, and leaves it no rows if there is nothing to do. The reach has KRM_WRITE if the
 * GPU can get at the destination, and KRM_READ if it can at the source, or there is none. */
krm_status krm_check_transfer(krm_device *device, krm_transfer *transfer, unsigned *out_reach);

/* Kernels */

krm_status krm_kernel_take_effects(krm_kernel *kernel);
void krm_module_release(krm_module *module);
void krm_forget_cached_kernels(krm_device *device);

/* Captures */

/* `what` completes "... while a graph is being captured". */
krm_status krm_refuse_in_capture(const char *what);
krm_status krm_capture_launch(krm_stream *stream, const krm_launch_desc *launch);
krm_status krm_capture_transfer(krm_stream *stream, const krm_transfer *transfer, unsigned reach);
void krm_capture_record(krm_event *event, const krm_stream *stream);
krm_status krm_capture_join(krm_stream *stream, const krm_event *event);
void krm_capture_free_locked(krm_stream *stream, krm_allocation *allocation);

/* Drops the capture that the stream began, if there is one. */
void krm_capture_abandon(krm_stream *stream);
