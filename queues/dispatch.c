/* A launch, straight to the GPU. */
#include "queues/quick_launch.h"

bool krm_queue_get_ready(krm_client *client, const krm_program *program)
{
    krm_queue *queue = client->queue;
    if (!queue->packets.base || krm_queue_needs_care(queue))
        return false;
    /* A signal that this makes goes to the GPU with the launch. */
    const krm_program *selected = queue->emitter.selected;
    queue->holds_doorbell = true;
    uint64_t needed =
        krm_queue_try_room(client, (krm_needs){.argument_bytes = krm_most_slot_bytes(program)});
    queue->holds_doorbell = false;
    if (needed)
        return false;
    if (krm_queue_has_news(queue)) {
        krm_queue_take_news(queue);
    } else if (selected == program) {
        krm_queue_record_launch(queue, program);
        queue->emitter.selected = program;
    }
    return true;
}

void krm_queue_give_up(krm_queue *queue)
{
    if (queue->held_signal && queue->packets.base)
        krm_submit_to_ring(queue, (uint32_t *)queue->packets.cursor);
    queue->held_signal = false;
    krm_lock_release(&queue->lock);
}

void krm_queue_draft_packet(krm_queue *queue, const krm_program *program, krm_dim3 block,
                            uint32_t shared_bytes)
{
    queue->emitter.block = block;
    queue->emitter.shared_bytes = shared_bytes;
    queue->next_packet = krm_dispatch_packet(
        program, &(krm_launch_desc){.block = block, .shared_bytes = shared_bytes}, 0);
}

static void submit_as_pm4(krm_queue *queue, const krm_program *program,
                          const krm_launch_desc *launch, krm_slot slot, uint32_t barrier,
                          uint64_t times)
{
    uint32_t *p = krm_queue_cursor(queue);
    /* Other processes' jobs come between ours, and AQL's firmware has the same registers. */
    if (queue->transport != KRM_TRANSPORT_PM4 || queue->gpu->chip->loses_registers)
        p = krm_emit_preamble(&queue->emitter, p);
    p = krm_emit_setup(&queue->emitter, p, program, launch, slot, barrier);
    p = krm_emit_dispatch(&queue->emitter, krm_emit_begin_time(p, times), program, launch, slot);
    p = krm_emit_end_time(p, times);
    /* That firmware knows nothing of this dispatch, so a later barrier bit might not wait. */
    if (queue->transport == KRM_TRANSPORT_AQL)
        p = krm_pm4_wait_for_dispatches(p);
    krm_queue_submit(queue, p, &(krm_submission){.waits = barrier & KRM_WAIT, .lengthy = true});
}

static krm_status submit(krm_client *client, const krm_program *program,
                         const krm_launch_desc *launch, const krm_footprint *footprint,
                         uint64_t guard)
{
    krm_queue *queue = client->queue;
    KRM_TRY(krm_queue_begin(client, (krm_needs){.argument_bytes = krm_most_slot_bytes(program)}));
    uint32_t barrier = krm_queue_track(queue, footprint, program->code_epoch);
    krm_queue_record_launch(queue, program);
    krm_slot slot = krm_queue_take_slot(queue, program, barrier);
    krm_write_arguments(&queue->emitter, slot, program, launch);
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
    return submit(client, program, launch, &(krm_footprint){.traits = KRM_UNKNOWN}, guard);
}

krm_status krm_queue_launch(krm_client *client, const krm_program *program,
                            const krm_launch_desc *launch, const krm_footprint *footprint)
{
    return submit(client, program, launch, footprint, 0);
}
