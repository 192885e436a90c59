/* Hardware queues: what the driver model asks of the command processors and copy engines. */
#pragma once

#include <stddef.h>

#include "vgpu/chip.h"
#include "vgpu/memory.h"
#include "vgpu/plants.h"
#include "vgpu/timing/timing.h"

typedef struct vgpu_queue vgpu_queue;

typedef enum vgpu_engine { VGPU_PM4, VGPU_SDMA, VGPU_AQL } vgpu_engine;
typedef enum vgpu_queue_owner {
    VGPU_KFD_QUEUE,
    VGPU_USER_QUEUE,
    VGPU_KERNEL_RING
} vgpu_queue_owner;

/* A queue calls these on its own thread, holding no lock of the engines'. */
typedef struct vgpu_queue_events {
    void (*interrupt)(void *context, uint32_t id);
    /* PROTECTED_FENCE_SIGNAL retired at this ring position, or a kernel ring's job with this tag.
     */
    void (*fence)(void *context, uint64_t value);
    /* After either of these the queue runs nothing more. The cause is already reported. */
    void (*page_fault)(void *context, uint64_t va, uint32_t rights);
    void (*hang)(void *context);
    /* A shader's page fault that ends only its dispatch. If NULL, it is a `page_fault`. */
    void (*shader_fault)(void *context, uint64_t va, uint32_t rights);
} vgpu_queue_events;

typedef struct vgpu_queue_config {
    const vgpu_chip *chip;
    uint32_t gpu; /* index in the machine */
    uint32_t die; /* the one that a PM4 queue drives */
    vgpu_engine engine;
    vgpu_queue_owner owner;
    vgpu_memory *memory;
    uint64_t lds_aperture, private_aperture;
    bool null, check;                    /* krm sim's --null, and the absence of --no-check */
    vgpu_timed_runner *run_timed;        /* NULL without --time */
    const _Atomic uint64_t *modelled_ps; /* what timestamps count; NULL for the host's time */
    uint32_t plants;
    const vgpu_queue_events *events;
    void *context;
    /* Unused by kernel rings. */
    uint64_t ring_va, ring_bytes, rptr_va, wptr_va, eop_va;
    _Atomic uint64_t *doorbell; /* the simulator's view */
} vgpu_queue_config;

/* NULL when the host is out of memory or threads. */
vgpu_queue *vgpu_queue_create(const vgpu_queue_config *config);
/* Abandons unfinished work and joins the queue's thread: hold no lock that the events take. */
void vgpu_queue_destroy(vgpu_queue *queue);

/* A paused queue finishes the packets that it has already seen, and looks for no more. */
void vgpu_queue_pause(vgpu_queue *queue, bool paused);

/* While this is on, dispatches end unfinished and the packets carry on. */
void vgpu_queue_kill_waves(vgpu_queue *queue, bool killing);

typedef struct vgpu_ib {
    uint64_t va;
    uint32_t dwords;
    bool invalidate_caches; /* the kernel emits its memory sync first */
} vgpu_ib;

/* Queues one job on a kernel ring, followed by the kernel's fence. */
bool vgpu_queue_submit(vgpu_queue *queue, const vgpu_ib *ibs, size_t count, uint64_t tag);

/* The driver model calls this before it clears page-table entries, holding no lock that `find`
 * takes, so that work which still uses the range is reported. */
void vgpu_engines_unmapping(vgpu_memory *memory, uint64_t va, uint64_t size);
