/* The pieces of the usual launch, which the runtime inlines into its entry points. All but the
 * first need the queue's lock. */
#pragma once

#include "queues/internal.h"

/* With room to align it, and for a packet to steer. */
static inline uint32_t krm_most_slot_bytes(const krm_program *program)
{
    return program->layout.slot_bytes + 3 * KRM_ARGUMENT_ALIGNMENT;
}

/* Makes room if that takes no wait. False if this launch needs more care than these pieces give. */
bool krm_queue_get_ready(krm_client *client, const krm_program *program);

/* Ends an attempt that comes to no launch, and releases the lock. */
void krm_queue_give_up(krm_queue *queue);

KRM_INLINE bool krm_queue_is_ready(const krm_queue *queue, const krm_client *client,
                                   const krm_program *program)
{
    return queue->ready_client == client && !krm_queue_has_news(queue) &&
           krm_ring_has_room(&queue->arguments, krm_most_slot_bytes(program)) &&
           krm_ring_has_room(&queue->packets, KRM_COMMAND_BYTES);
}

void krm_queue_draft_packet(krm_queue *queue, const krm_program *program, krm_dim3 block,
                            uint32_t shared_bytes);

/* Gets the queue ready for a kernel and block that have been checked, or else returns false. The
 * registers go to the GPU with whatever packet comes next. */
KRM_INLINE bool krm_queue_select(krm_queue *queue, const krm_program *program, krm_dim3 block,
                                 uint32_t shared_bytes)
{
    if (program->code_epoch > queue->code_epoch)
        return false;
    krm_queue_record_launch(queue, program);
    if (queue->transport == KRM_TRANSPORT_PM4)
        queue->packets.cursor = (char *)krm_emit_registers(
            &queue->emitter, (uint32_t *)queue->packets.cursor, program, block, shared_bytes);
    else
        krm_queue_draft_packet(queue, program, block, shared_bytes);
    queue->emitter.selected = program;
    return true;
}

KRM_INLINE bool krm_queue_has_selected(const krm_queue *queue, const krm_program *program,
                                       const krm_launch_desc *launch)
{
    const krm_emitter *emitter = &queue->emitter;
    return emitter->selected == program && emitter->shared_bytes == launch->shared_bytes &&
           krm_same_block(emitter->block, launch->block);
}

/* Where the arguments go, which stays so until krm_queue_take_slot. */
static inline char *krm_queue_next_slot(const krm_queue *queue)
{
    return queue->arguments.cursor;
}

/* A slot that no invalidate precedes must not share a line with one that has been read. */
KRM_INLINE krm_slot krm_queue_take_slot(krm_queue *queue, const krm_program *program,
                                        uint32_t barrier)
{
    char *bytes = queue->arguments.cursor;
    uintptr_t size = program->layout.slot_bytes;
    if (!(barrier & KRM_INVALIDATE)) {
        if (KRM_RARELY((uintptr_t)bytes % KRM_CACHE_LINE_BYTES))
            bytes = memmove(bytes + KRM_ARGUMENT_ALIGNMENT, bytes, size);
        size = krm_align_up(size, KRM_CACHE_LINE_BYTES); /* the next is likely to need the same */
    }
    queue->arguments.cursor = bytes + size;
    return (krm_slot){bytes, (uintptr_t)bytes};
}

/* The explicit arguments are in the next slot, and the kernel is selected. Releases the lock. */
KRM_INLINE void krm_queue_dispatch(krm_queue *queue, const krm_program *program,
                                   const krm_launch_desc *launch, uint32_t barrier)
{
    krm_emitter *emitter = &queue->emitter;
    krm_slot slot = krm_queue_take_slot(queue, program, barrier);
    krm_write_implied_arguments(emitter, slot, program, launch);
    if (queue->transport == KRM_TRANSPORT_PM4) {
        uint32_t *p = krm_emit_usual_barrier(emitter, (uint32_t *)queue->packets.cursor, barrier);
        krm_submit_to_ring(queue, krm_emit_dispatch(emitter, p, program, launch, slot));
    } else {
        amdhsa_dispatch_packet *packet = krm_aql_slot(queue, queue->aql_packets);
        krm_write_aql_slot(queue, &queue->next_packet, 0);
        uint32_t dimensions = krm_set_grid(packet, launch, slot.address);
        krm_submit_aql_slots(queue, 1,
                             AMDHSA_PACKET_DISPATCH | krm_usual_aql_barrier(queue->gpu, barrier) |
                                 dimensions << 16);
    }
    krm_lock_release(&queue->lock);
}
