/* Hands a queue the batches of an image, and changes an image in the queue's order. */
#include "queues/internal.h"
#include "queues/recorder.h"
#include "queues/transfer.h"

krm_status krm_image_bind(krm_image *image, krm_queue *queue)
{
    krm_lock_take(&queue->lock);
    krm_status status = krm_queue_start_locked(queue, false);
    image->emitter = queue->emitter;
    image->l2_may_be_stale = krm_l2_may_be_stale(queue->gpu);
    krm_lock_release(&queue->lock);
    return status;
}

static bool fits(const krm_queue *queue, const krm_image *image, uint32_t uses)
{
    const krm_emitter *now = &queue->emitter, *then = &image->emitter;
    bool same_scratch = now->scratch.address == then->scratch.address &&
                        now->scratch.wave_bytes == then->scratch.wave_bytes;
    uint32_t changed =
        (same_scratch ? 0 : KRM_USES_SCRATCH) |
        (now->queue_descriptor != then->queue_descriptor ? KRM_USES_QUEUE : 0) |
        (krm_l2_may_be_stale(queue->gpu) > image->l2_may_be_stale ? KRM_USES_L2_STATE : 0);
    return !(uses & changed);
}

static void submit_packets(krm_queue *queue, const amdhsa_dispatch_packet *packets, uint32_t count,
                           uint32_t barrier)
{
    const uint16_t acquire = 3 << AMDHSA_HEADER_ACQUIRE_SHIFT;
    uint16_t header = krm_submit_aql_barrier(queue, barrier);
    uint32_t first = krm_write_aql_slot(queue, packets, header & ~acquire);
    first = (first & ~(uint32_t)acquire) | KRM_MAX(first & acquire, header & acquire);
    for (uint32_t done = 1, run; done < count; done += run) {
        uint64_t index = queue->aql_packets + done;
        run = KRM_MIN(count - done, KRM_SLOTS - (uint32_t)(index % KRM_SLOTS));
        memcpy(krm_aql_slot(queue, index), packets + done, run * sizeof *packets);
    }
    /* A long copy may be made of stores that pass each other. */
    krm_store_fence();
    queue->packets.cursor += (count - 1) * (size_t)KRM_SLOT_BYTES;
    krm_submit_aql_slots(queue, count, first);
}

static void submit_batch(krm_queue *queue, const krm_image *image, const krm_batch *batch,
                         uint32_t barrier)
{
    uint64_t address = image->address + batch->offset;
    if (batch->aql) {
        submit_packets(queue, (const amdhsa_dispatch_packet *)(image->bytes + batch->offset),
                       batch->length, barrier);
    } else if (queue->transport == KRM_TRANSPORT_PM4) {
        uint32_t *p = krm_emit_barrier(&queue->emitter, krm_queue_cursor(queue), barrier);
        krm_queue_submit(queue, krm_pm4_jump(p, address, batch->length, queue->hardware.jump_bits),
                         &(krm_submission){0});
    } else {
        /* It starts with a barrier of its own. */
        queue->packets.cursor += KRM_SLOT_BYTES;
        krm_submit_buffer(queue, address, batch->length,
                          &(krm_submission){.waits = true, .lengthy = true});
    }
    krm_forget_registers(&queue->emitter);
}

krm_status krm_queue_replay(krm_client *client, const krm_image *image, const krm_batch *batch,
                            bool *out_fits)
{
    krm_queue *queue = client->queue;
    KRM_TRY(krm_queue_begin(
        client, (krm_needs){.packet_bytes = batch->aql ? batch->length * KRM_SLOT_BYTES : 0}));
    if ((*out_fits = fits(queue, image, batch->uses))) {
        uint64_t earlier = krm_hazards_mark(&queue->hazards);
        uint32_t barrier = krm_queue_track(queue, &batch->footprint, batch->code_epoch);
        if (batch->waits)
            queue->hazards.finished = KRM_MAX(queue->hazards.finished, earlier);
        for (size_t i = 0; i < KRM_NAMED_PROGRAMS && batch->programs[i]; i++)
            krm_queue_record_launch(queue, batch->programs[i]);
        if (KRM_TRACING) {
            queue->traced.name = "section";
            uint64_t times =
                krm_trace_command_times(queue, KRM_TRACE_LAUNCH, &batch->footprint, barrier);
            uint32_t *p = krm_emit_barrier(&queue->emitter, krm_queue_cursor(queue), barrier);
            krm_queue_submit(queue, krm_emit_begin_time(p, times), &(krm_submission){0});
            submit_batch(queue, image, batch, 0);
            krm_queue_submit(queue, krm_emit_end_time(krm_queue_cursor(queue), times),
                             &(krm_submission){0});
        } else {
            submit_batch(queue, image, batch, barrier);
        }
    }
    krm_lock_release(&queue->lock);
    return KRM_OK;
}

/* Replays read the whole image, so this waits for earlier ones, and later ones see it. */
static krm_status send(krm_client *client, const krm_image *image, krm_allocation *memory,
                       uint64_t offset, uint64_t size)
{
    krm_transfer bytes = {.to = image->address + offset,
                          .from = (uintptr_t)image->bytes + offset,
                          .width = size,
                          .rows = 1};
    krm_access write = {.allocation = memory, .use = KRM_EFFECT_WRITES};
    return size ? krm_queue_write(client, &bytes, &(krm_footprint){0, 1, &write}) : KRM_OK;
}

krm_status krm_queue_patch_transfer(krm_client *client, krm_image *image, krm_allocation *memory,
                                    krm_place place, const krm_transfer *transfer)
{
    uint32_t *start = (uint32_t *)(image->bytes + place.packets);
    uint32_t *end = krm_emit_transfer(&image->emitter, start, &(krm_progress){transfer, 0, 0}, 0);
    return send(client, image, memory, place.packets, (size_t)(end - start) * sizeof *start);
}

krm_status krm_queue_patch_launch(krm_client *client, krm_image *image, krm_allocation *memory,
                                  krm_place place, const krm_program *program,
                                  const krm_launch_desc *launch)
{
    krm_slot slot = {image->bytes + place.arguments, image->address + place.arguments};
    krm_write_arguments(&image->emitter, slot, program, launch);
    KRM_TRY(send(client, image, memory, place.arguments, program->layout.slot_bytes));
    char *packets = image->bytes + place.packets;
    if (place.aql) {
        amdhsa_dispatch_packet *packet = (amdhsa_dispatch_packet *)packets;
        uint16_t header = packet->header;
        *packet = krm_dispatch_packet(program, launch, slot.address);
        packet->header = header;
        return KRM_OK;
    }
    uint32_t fresh[32];
    size_t size =
        (size_t)(krm_emit_dispatch(&image->emitter, fresh, program, launch, slot) - fresh) * 4;
    if (!memcmp(packets, fresh, size))
        return KRM_OK;
    memcpy(packets, fresh, size);
    return send(client, image, memory, place.packets, size);
}
