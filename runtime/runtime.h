/* The objects behind the public handles. Locks nest in the order: a stream's, the device's, a
 * queue's. The device's is never held while waiting for the GPU, and never waits for a queue's. */
#pragma once

#include <pthread.h>

#include "loader/code.h"
#include "memory/heap.h"
#include "queues/queue.h"

#define KRM_STAGING_CHUNKS 4
#define KRM_KERNEL_BUCKETS 64

struct krm_stream {
    krm_device *device;
    int priority;
    krm_queue *_Atomic queue; /* made by the first command */

    pthread_mutex_t setup_lock; /* for making the queue, and growing scratch */
    krm_allocation *scratch;
    _Atomic uint64_t scratch_wave_bytes;

    pthread_mutex_t staging_lock;
    krm_allocation *staging;
    uint64_t staging_turn;
    uint64_t staging_free_at[KRM_STAGING_CHUNKS]; /* timeline values */

    /* Under the device's lock. */
    uint64_t sealed_frees_at;
    LIST_ENTRY(krm_stream) link;
};

struct krm_kernel {
    const krm_device *device;
    const krm_program *program;
    uint64_t scratch_wave_bytes;
};

struct krm_module {
    krm_device *device;
    krm_code code;
    krm_allocation *memory;
    krm_kernel *kernels; /* one for each program */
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

    pthread_mutex_t cache_lock; /* for writers; taken before any other */
    krm_cached_kernel *_Atomic cached_kernels[KRM_KERNEL_BUCKETS];

    pthread_mutex_t lock;
    krm_heap heap;
    /* Freed memory that queued work may still use. The sealed batch is released once each stream
     * passes its sealed_frees_at; the open one is then sealed in its turn. */
    krm_allocation_list open_frees, sealed_frees;
    LIST_HEAD(, krm_stream) streams;
    LIST_HEAD(, krm_module) modules;
};

/* Waits for pending frees before it fails. */
krm_status krm_allocate(krm_device *device, krm_memory_kind kind, uint64_t size,
                        krm_allocation **out);

/* Releases the memory once all work queued so far has finished. Accepts NULL. */
void krm_release_later(krm_device *device, krm_allocation *allocation);

/* Repeats `attempt` while it lacks memory and pending frees or unused blocks may provide some. */
krm_status krm_with_memory(krm_device *device, krm_status (*attempt)(void *), void *context);

krm_status krm_stream_make_queue(krm_stream *stream, krm_queue **out);

static inline krm_status krm_stream_queue(krm_stream *stream, krm_queue **out)
{
    *out = atomic_load_explicit(&stream->queue, memory_order_acquire);
    return *out ? krm_gpu_status(&stream->device->gpu) : krm_stream_make_queue(stream, out);
}

krm_status krm_stream_grow_scratch(krm_stream *stream, krm_queue *queue, uint64_t wave_bytes);

/* From ordinary host memory to a GPU address. */
krm_status krm_stream_upload(krm_stream *stream, uint64_t to, const void *from, uint64_t size);

void krm_forget_cached_kernels(krm_device *device);
