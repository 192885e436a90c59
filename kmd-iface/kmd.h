/* The kernel driver as the layers above see it: one interface over every path. */
#pragma once

#include <stdatomic.h>

#include "base/chips.h"
#include "base/error.h"

#define KRM_PAGE_BYTES 4096
#define KRM_FRAGMENT_SHIFT 21 /* the GPU's TLB covers 2 MiB with one entry */
#define KRM_FRAGMENT_BYTES ((uint64_t)1 << KRM_FRAGMENT_SHIFT)
#define KRM_LARGE_BUFFER_BYTES (KRM_FRAGMENT_BYTES / 4) /* a larger one starts on a fragment */

typedef enum krm_memory_kind {
    KRM_MEMORY_DEVICE, /* VRAM that the CPU cannot touch */
    KRM_MEMORY_CODE,   /* the same, executable */
    KRM_MEMORY_HOST,   /* GTT that the GPU's L2 does not cache, at one address on both sides */
    KRM_MEMORY_RING,   /* the same, executable, as packet fetches require */
} krm_memory_kind;

static inline bool krm_memory_is_host(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_HOST || kind == KRM_MEMORY_RING;
}

static inline bool krm_memory_is_executable(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_CODE || kind == KRM_MEMORY_RING;
}

typedef struct krm_buffer {
    uint64_t address, size;
    uint64_t handle; /* the path's own */
} krm_buffer;

/* How the GPU wakes a thread that sleeps on a queue. */
typedef enum krm_wake_kind {
    KRM_WAKE_EVENT, /* it writes wake_id to wake_address, and interrupts with that id */
    KRM_WAKE_FENCE, /* it runs PROTECTED_FENCE_SIGNAL */
} krm_wake_kind;

/* The control page. The kernel takes the write pointer from the start of its buffer (Linux
 * amdgpu_userq_fence_read_wptr). Each writer has a cache line to itself. */
typedef struct krm_queue_control {
    _Atomic uint64_t write_pointer;
    _Alignas(128) uint64_t read_pointer;
    _Alignas(128) _Atomic uint64_t timeline;
} krm_queue_control;

typedef struct krm_hardware_queue {
    krm_buffer ring;
    krm_queue_control *control;
    _Atomic uint64_t *doorbell;
    uint32_t rsrc1_bits; /* set in every dispatch */
    bool needs_cu_masks; /* the kernel leaves some shader engines switched off */
    krm_wake_kind wake;
    uint64_t wake_address;
    uint32_t wake_id;

    /* The paths' own. */
    krm_buffer control_page, end_of_pipe, wave_save, doorbell_page;
    uint32_t id;
    bool created;
} krm_hardware_queue;

typedef struct krm_gpu {
    const krm_chip *chip;
    krm_device_info info;
    uint32_t shader_engines;
    _Atomic krm_status failure; /* a fault or reset, which persists */

    /* This layer's own. */
    const struct krm_path_ops *path;
    void *path_state;
    int render_fd;
    uint32_t render_minor;
    bool offers_user_queues;
    char pci_address[16];
    _Atomic bool failing;
    char failure_text[256];
} krm_gpu;

krm_status krm_gpu_count(int *out);

/* On failure the GPU is left closed. */
krm_status krm_gpu_open(int index, krm_path path, krm_gpu *gpu);
void krm_gpu_close(krm_gpu *gpu);

/* Repeats a failure that is already known, without a system call. */
static inline krm_status krm_gpu_status(const krm_gpu *gpu)
{
    krm_status failure = atomic_load_explicit(&gpu->failure, memory_order_acquire);
    return failure ? krm_fail(failure, "%s", gpu->failure_text) : KRM_OK;
}

/* Asks the kernel whether the GPU faulted or was reset. */
krm_status krm_gpu_check(krm_gpu *gpu);

/* The GPU may use the buffer as soon as this returns. */
krm_status krm_buffer_create(krm_gpu *gpu, krm_memory_kind kind, uint64_t size, krm_buffer *out);

/* Accepts a zeroed buffer. No queued work may still use it. */
void krm_buffer_destroy(krm_gpu *gpu, krm_buffer *buffer);

/* `priority` is -1, 0 or 1. On failure nothing is left to destroy. */
krm_status krm_hardware_queue_create(krm_gpu *gpu, uint64_t ring_bytes, int priority,
                                     krm_hardware_queue *out);
void krm_hardware_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue);

/* Call when the wake packet is the last one submitted, before any other is. */
krm_status krm_hardware_queue_arm(krm_gpu *gpu, krm_hardware_queue *queue);

/* Sleeps until the wake packet behind timeline value `target` runs or the time passes, and may
 * return early. One thread at a time may sleep on a queue. */
krm_status krm_hardware_queue_sleep(krm_gpu *gpu, krm_hardware_queue *queue, uint64_t target,
                                    uint64_t timeout_ns);
