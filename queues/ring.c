/* Room for a command, and the reuse of a queue's rings. */
#include "queues/internal.h"

#define SEGMENT_BYTES (KRM_RING_BYTES / KRM_RING_SEGMENTS)
_Static_assert(KRM_MAX_ARGUMENT_BYTES < SEGMENT_BYTES, "a launch's arguments must fit one segment");

static void enter_segment(krm_ring *ring, uint32_t segment)
{
    ring->segment = segment;
    ring->cursor = ring->base + (size_t)segment * SEGMENT_BYTES;
    ring->limit = ring->cursor + SEGMENT_BYTES - ring->tail_bytes;
}

void krm_ring_init(krm_ring *ring, const krm_buffer *buffer, uint32_t tail_bytes, uint32_t padding)
{
    *ring = (krm_ring){.base = (char *)buffer->address,
                       .origin = buffer->address,
                       .tail_bytes = tail_bytes,
                       .padding = padding};
    enter_segment(ring, 0);
}

/* The firmware may look past the last packet, and a header of zeros would be a vendor packet's. On
 * the first lap this keeps ahead of all that the segment can hold, and leaves the rest untouched.
 */
void krm_prepare_aql_slots(krm_queue *queue)
{
    const uint64_t ahead = (SEGMENT_BYTES + KRM_PAGE_BYTES) / KRM_SLOT_BYTES;
    for (uint64_t end = KRM_MIN(queue->aql_packets + ahead, KRM_SLOTS);
         queue->aql_slots_prepared < end;)
        krm_aql_slot(queue, queue->aql_slots_prepared++)->header = AMDHSA_PACKET_INVALID;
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
    /* Caches may still hold the arguments of the last lap. */
    if (ring == &queue->arguments)
        queue->hazards.owed |= KRM_INVALIDATE;
    else if (ring == &queue->sdma_packets || queue->transport == KRM_TRANSPORT_PM4)
        for (uint32_t *p = (uint32_t *)ring->cursor; (char *)p < ring->limit + ring->tail_bytes;)
            *p++ = ring->padding;
    else if (queue->transport == KRM_TRANSPORT_AQL)
        krm_prepare_aql_slots(queue);
    ring->origin -= next ? 0 : KRM_RING_BYTES;
    enter_segment(ring, next);
    return 0;
}

static uint64_t find_room(krm_queue *queue, krm_ring *ring, uint32_t bytes)
{
    return !ring->base || krm_ring_has_room(ring, bytes) ? 0 : advance(queue, ring);
}

/* For a chip whose wait for dispatches may return early. */
static void await_end_of_pipe(krm_queue *queue)
{
    uint64_t value = krm_queue_signal_locked(queue);
    if (queue->transport != KRM_TRANSPORT_JOBS)
        krm_queue_submit(queue,
                         krm_pm4_wait(krm_queue_cursor(queue), queue->gpu->chip,
                                      (uintptr_t)queue->timeline.value, value),
                         &(krm_submission){.every_die = true});
}

static void note_command(krm_client *client, krm_queue *queue)
{
    if (queue->gpu->chip->flushes_early)
        await_end_of_pipe(queue);
    atomic_store_explicit(&queue->horizon, queue->signalled + 1, memory_order_relaxed);
    atomic_store_explicit(&client->horizon, queue->signalled + 1, memory_order_relaxed);
    queue->ready_client = krm_queue_needs_care(queue) ? NULL : client;
}

uint64_t krm_queue_try_room(krm_client *client, krm_needs needs)
{
    krm_queue *queue = client->queue;
    /* A signal between two streams lets the first be waited for without the second. */
    if (queue->client != client)
        krm_queue_signal_locked(queue);
    queue->client = client;
    uint64_t needed = find_room(queue, &queue->arguments, needs.argument_bytes);
    if (!needed && needs.sdma)
        needed = find_room(queue, &queue->sdma_packets, KRM_SDMA_BATCH_BYTES);
    if (!needed)
        needed = find_room(queue, &queue->packets, KRM_COMMAND_BYTES + needs.packet_bytes);
    if (!needed)
        note_command(client, queue);
    return needed;
}

krm_status krm_queue_make_room(krm_client *client, krm_needs needs)
{
    krm_queue *queue = client->queue;
    for (;;) {
        krm_status status =
            queue->packets.base && !needs.sdma ? KRM_OK : krm_queue_start_locked(queue, needs.sdma);
        uint64_t needed = status ? 0 : krm_queue_try_room(client, needs);
        if (!status && !needed)
            return KRM_OK;
        krm_lock_release(&queue->lock);
        KRM_TRY(status ? status : krm_queue_wait(queue, needed, KRM_FOREVER));
        krm_lock_take(&queue->lock);
    }
}

krm_status krm_queue_begin(krm_client *client, krm_needs needs)
{
    krm_lock_take(&client->queue->lock);
    return krm_queue_make_room(client, needs);
}
