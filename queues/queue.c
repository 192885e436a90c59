/* A queue's life, and the reuse of its rings. */
#include <stdlib.h>

#include "base/registers.h"
#include "queues/internal.h"

#define SEGMENT_BYTES (KRM_RING_BYTES / KRM_RING_SEGMENTS)
#define HSA_QUEUE_OFFSET 1024 /* in the control page */
_Static_assert(sizeof(krm_queue_control) <= HSA_QUEUE_OFFSET, "the control page is too full");
_Static_assert(KRM_MAX_ARGUMENT_BYTES + sizeof(amdhsa_dispatch_packet) <= SEGMENT_BYTES,
               "a launch's arguments must fit one segment");

static void enter_segment(krm_ring *ring, uint32_t segment)
{
    ring->segment = segment;
    ring->cursor = ring->base + (size_t)segment * SEGMENT_BYTES;
    ring->limit = ring->cursor + SEGMENT_BYTES - ring->tail_bytes;
}

static void init_ring(krm_ring *ring, const krm_buffer *buffer, uint32_t tail_bytes)
{
    *ring = (krm_ring){.base = (char *)buffer->address, .tail_bytes = tail_bytes};
    enter_segment(ring, 0);
}

krm_status krm_ring_advance(krm_queue *queue, krm_ring *ring)
{
    ring->finished_at[ring->segment] = krm_queue_signal_locked(queue);
    /* Wait one segment further than needed. That shows the command processor to be past the
     * padding too, and keeps the ring from filling, which it would take for empty. */
    uint32_t next = (ring->segment + 1) % KRM_RING_SEGMENTS;
    KRM_TRY(krm_queue_wait(queue, ring->finished_at[(next + 1) % KRM_RING_SEGMENTS]));
    if (ring == &queue->packets)
        for (uint32_t *p = krm_queue_cursor(queue); (char *)p < ring->limit + ring->tail_bytes;)
            *p++ = PM4_NOP_DWORD;
    ring->laps += next == 0;
    enter_segment(ring, next);
    return KRM_OK;
}

/* The registers that no launch changes (Mesa gfx10_init_compute_preamble_state). They go to the
 * GPU with the first command. */
static void write_preamble(krm_queue *queue)
{
    uint32_t *p = krm_queue_cursor(queue);
    p = krm_pm4_fill_registers(p, COMPUTE_START_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESTART_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESOURCE_LIMITS, 1, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, 0);
    if (queue->hardware.needs_cu_masks && queue->gpu->shader_engines > 4)
        p = krm_pm4_fill_registers(p, COMPUTE_STATIC_THREAD_MGMT_SE4,
                                   queue->gpu->shader_engines - 4, UINT32_MAX);
    queue->packets.cursor = (char *)p;
}

krm_status krm_queue_create(krm_gpu *gpu, int priority, krm_wait_mode wait, krm_queue **out)
{
    krm_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return krm_out_of_host_memory();
    pthread_mutex_init(&queue->lock, NULL);
    queue->gpu = gpu;
    queue->wait_mode = wait;
    krm_status status =
        krm_buffer_create(gpu, KRM_MEMORY_HOST, KRM_RING_BYTES, &queue->argument_buffer);
    if (!status)
        status = krm_hardware_queue_create(gpu, KRM_RING_BYTES, priority, &queue->hardware);
    if (status) {
        krm_queue_destroy(queue);
        return status;
    }
    init_ring(&queue->arguments, &queue->argument_buffer, 0);
    init_ring(&queue->packets, &queue->hardware.ring, 2 * KRM_PM4_RELEASE_DWORDS * 4);
    queue->hsa_queue = (uintptr_t)queue->hardware.control + HSA_QUEUE_OFFSET;
    *(amdhsa_queue *)queue->hsa_queue = (amdhsa_queue){
        .id = queue->hardware.id,
        .max_cu_id = gpu->info.compute_units - 1,
        .read_index_offset = offsetof(amdhsa_queue, read_index),
    };
    write_preamble(queue);
    *out = queue;
    return KRM_OK;
}

void krm_queue_destroy(krm_queue *queue)
{
    if (!queue)
        return;
    krm_hardware_queue_destroy(queue->gpu, &queue->hardware);
    krm_buffer_destroy(queue->gpu, &queue->argument_buffer);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}
