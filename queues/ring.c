/* The reuse of a queue's rings. */
#include "queues/internal.h"

#define SEGMENT_BYTES (KRM_RING_BYTES / KRM_RING_SEGMENTS)
_Static_assert(KRM_MAX_ARGUMENT_BYTES + sizeof(amdhsa_dispatch_packet) <= SEGMENT_BYTES,
               "a launch's arguments must fit one segment");

static void enter_segment(krm_ring *ring, uint32_t segment)
{
    ring->segment = segment;
    ring->cursor = ring->base + (size_t)segment * SEGMENT_BYTES;
    ring->limit = ring->cursor + SEGMENT_BYTES - ring->tail_bytes;
}

void krm_ring_init(krm_ring *ring, const krm_buffer *buffer, uint32_t tail_bytes, uint32_t padding)
{
    *ring =
        (krm_ring){.base = (char *)buffer->address, .tail_bytes = tail_bytes, .padding = padding};
    enter_segment(ring, 0);
}

/* Moves to the next segment, or else returns the timeline value that it must wait for. */
static uint64_t advance(krm_queue *queue, krm_ring *ring)
{
    ring->finished_at[ring->segment] = krm_queue_signal_locked(queue);
    /* Look one segment further than needed. That shows the engine to be past the padding too, and
     * keeps the ring from filling, which it would take for empty. */
    uint32_t next = (ring->segment + 1) % KRM_RING_SEGMENTS;
    uint64_t needed = ring->finished_at[(next + 1) % KRM_RING_SEGMENTS];
    if (!krm_timeline_reached(&queue->timeline, needed))
        return needed;
    if (ring != &queue->arguments)
        for (uint32_t *p = (uint32_t *)ring->cursor; (char *)p < ring->limit + ring->tail_bytes;)
            *p++ = ring->padding;
    ring->laps += next == 0;
    enter_segment(ring, next);
    return 0;
}

static uint64_t find_room(krm_queue *queue, krm_ring *ring, uint32_t bytes)
{
    return !ring->base || krm_ring_has_room(ring, bytes) ? 0 : advance(queue, ring);
}

krm_status krm_queue_make_room(krm_client *client, uint32_t argument_bytes, bool sdma)
{
    krm_queue *queue = client->queue;
    for (;;) {
        krm_status status = krm_queue_start_locked(queue, sdma);
        /* A signal between two streams lets the first be waited for without the second. */
        if (queue->client != client)
            krm_queue_signal_locked(queue);
        queue->client = client;
        uint64_t needed = find_room(queue, &queue->arguments, argument_bytes);
        if (!needed && sdma)
            needed = find_room(queue, &queue->sdma_packets, KRM_SDMA_BATCH_BYTES);
        if (!needed)
            needed = find_room(queue, &queue->packets, KRM_COMMAND_BYTES);
        if (!status && !needed)
            return KRM_OK;
        pthread_mutex_unlock(&queue->lock);
        KRM_TRY(status ? status : krm_queue_wait(queue, needed, KRM_FOREVER));
        pthread_mutex_lock(&queue->lock);
    }
}
