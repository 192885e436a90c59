/* A launch, straight to the GPU. */
#include "queues/internal.h"

/* A slot that no invalidate precedes must not share a line with one that has been read. */
KRM_INLINE krm_slot fill_slot(krm_queue *queue, const krm_program *program,
                              const krm_launch_desc *launch, uint32_t barrier)
{
    uintptr_t address = (uintptr_t)queue->arguments.cursor;
    if (!(barrier & KRM_INVALIDATE))
        address = krm_align_up(address, KRM_CACHE_LINE_BYTES);
    queue->arguments.cursor = (char *)address + krm_slot_size(program);
    krm_slot slot = {(char *)address, address};
    krm_write_arguments(&queue->emitter, slot, program, launch);
    return slot;
}

/* With room to align it, and for a packet to steer. */
static inline uint32_t most_slot_bytes(const krm_program *program)
{
    return program->argument_bytes + 4 * KRM_ARGUMENT_ALIGNMENT;
}

static void submit_as_pm4(krm_queue *queue, const krm_program *program,
                          const krm_launch_desc *launch, krm_slot slot, uint32_t barrier,
                          uint64_t times)
{
    uint32_t *p = krm_queue_cursor(queue);
    /* Other processes' jobs come between ours, and AQL's firmware has the same registers. */
    if (queue->transport != KRM_TRANSPORT_PM4 || queue->gpu->full_sync)
        p = krm_emit_preamble(&queue->emitter, p);
    p = krm_emit_setup(&queue->emitter, p, program, launch, slot, barrier);
    p = krm_emit_dispatch(&queue->emitter, krm_emit_begin_time(p, times), program, launch, slot);
    p = krm_emit_end_time(p, times);
    /* That firmware knows nothing of this dispatch, so a later barrier bit might not wait. */
    if (queue->transport == KRM_TRANSPORT_AQL)
        p = krm_pm4_wait_for_dispatches(p);
    krm_queue_submit(queue, p, &(krm_submission){.waits = barrier & KRM_WAIT, .lengthy = true});
}

/* Has the lock, and releases it. */
__attribute__((noinline)) static krm_status
launch_with_care(krm_client *client, const krm_program *program, const krm_launch_desc *launch,
                 const krm_footprint *footprint, uint64_t guard)
{
    krm_queue *queue = client->queue;
    KRM_TRY(krm_queue_make_room(client, (krm_needs){.argument_bytes = most_slot_bytes(program)}));
    uint32_t barrier = krm_queue_track(queue, footprint, program->code_epoch);
    krm_queue_record_launch(queue, queue->ready_program = program);
    krm_slot slot = fill_slot(queue, program, launch, barrier);
    uint64_t times = 0;
    if (KRM_TRACING) {
        queue->traced.name = program->name;
        queue->traced.grid = launch->grid;
        queue->traced.block = launch->block;
        times = krm_trace_command_times(queue, KRM_TRACE_LAUNCH, footprint, barrier);
    }
    if (queue->gpu->dies > 1 && (launch->indirect_grid || guard)) {
        krm_steer_launch(queue, program, launch, slot, barrier, guard);
    } else if (queue->transport != KRM_TRANSPORT_AQL || launch->indirect_grid) {
        submit_as_pm4(queue, program, launch, slot, barrier, times);
    } else {
        amdhsa_dispatch_packet packet = krm_dispatch_packet(program, launch, slot.address);
        packet.completion_signal = times ? krm_times_as_signal(times) : 0;
        krm_submit_aql(queue, &packet, krm_submit_aql_barrier(queue, barrier));
    }
    krm_lock_release(&queue->lock);
    return KRM_OK;
}

krm_status krm_queue_launch_guarded(krm_client *client, const krm_program *program,
                                    const krm_launch_desc *launch, uint64_t guard)
{
    krm_lock_take(&client->queue->lock);
    return launch_with_care(client, program, launch, &(krm_footprint){.traits = KRM_UNKNOWN},
                            guard);
}

krm_status krm_queue_launch(krm_client *client, const krm_program *program,
                            const krm_launch_desc *launch, const krm_footprint *footprint)
{
    krm_queue *queue = atomic_load_explicit(&client->queue, memory_order_relaxed);
    krm_lock_take(&queue->lock);
    if (KRM_RARELY(queue->ready_client != client || launch->indirect_grid ||
                   krm_queue_has_news(queue) ||
                   !krm_ring_has_room(&queue->arguments, most_slot_bytes(program)) ||
                   !krm_ring_has_room(&queue->packets, KRM_COMMAND_BYTES)))
        return launch_with_care(client, program, launch, footprint, 0);
    if (program != queue->ready_program) {
        if (KRM_RARELY(program->code_epoch > queue->code_epoch))
            return launch_with_care(client, program, launch, footprint, 0);
        krm_queue_record_launch(queue, queue->ready_program = program);
    }
    if (footprint->traits & KRM_ORDERED)
        krm_queue_expose_locked(queue, queue->signalled + 1);
    uint32_t barrier = krm_track_kernel(&queue->hazards, footprint);
    krm_slot slot = fill_slot(queue, program, launch, barrier);
    if (queue->transport == KRM_TRANSPORT_PM4) {
        krm_emitter *emitter = &queue->emitter;
        uint32_t *p = krm_emit_usual_barrier(emitter, (uint32_t *)queue->packets.cursor, barrier);
        p = krm_emit_registers(emitter, p, program, launch);
        krm_submit_to_ring(queue, krm_emit_dispatch(emitter, p, program, launch, slot));
    } else {
        amdhsa_dispatch_packet packet = krm_dispatch_packet(program, launch, slot.address);
        krm_submit_aql_slots(
            queue, 1, krm_write_aql_slot(queue, &packet, krm_aql_barrier(queue->gpu, barrier)));
    }
    krm_lock_release(&queue->lock);
    return KRM_OK;
}
