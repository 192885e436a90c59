/* A queue's life: its hardware comes and goes, and its timeline stays. */
#include <stdlib.h>

#include "base/sdma.h"
#include "queues/internal.h"

krm_status krm_queue_create(krm_gpu *gpu, uint32_t index, int priority, krm_wait_mode wait,
                            krm_queue **out)
{
    krm_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return krm_out_of_host_memory();
    queue->gpu = gpu;
    queue->transport = gpu->transport;
    queue->always_careful = gpu->transport == KRM_TRANSPORT_JOBS || gpu->chip->loses_registers ||
                            gpu->chip->flushes_early || gpu->chip->needs_system_scope ||
                            KRM_TRACING;
    queue->priority = priority;
    queue->wait_mode = wait;
    queue->own_news = 1u << index;
    krm_emitter_init(&queue->emitter, gpu);
    queue->copies.accesses = queue->copy_accesses;
    krm_hazards_init(&queue->hazards, index);
    krm_status status = krm_timeline_create(gpu, index, &queue->timeline);
    if (status) {
        free(queue);
        return status;
    }
    queue->announced = queue->checked = queue->horizon = queue->signalled = *queue->timeline.value;
    *out = queue;
    return KRM_OK;
}

static void stop(krm_queue *queue)
{
    if (KRM_TRACING)
        krm_trace_finished_commands(queue);
    krm_job_queue_destroy(queue->jobs);
    krm_hardware_queue_destroy(queue->gpu, &queue->sdma);
    krm_hardware_queue_destroy(queue->gpu, &queue->hardware);
    krm_buffer_destroy(queue->gpu, &queue->indirect_packets);
    krm_buffer_destroy(queue->gpu, &queue->argument_buffer);
    krm_buffer_destroy(queue->gpu, &queue->steering_code);
    krm_buffer_destroy(queue->gpu, &queue->times);
    free(queue->launches);
    queue->jobs = NULL;
    queue->launches = NULL;
    queue->packets = queue->arguments = queue->sdma_packets = (krm_ring){0};
    queue->sdma_refused = false;
    queue->aql_packets = queue->aql_slots_prepared = queue->wake_armed = queue->code_epoch = 0;
    queue->times_taken = queue->times_read = 0;
    queue->ready_client = NULL;
}

static krm_status take_hardware(krm_queue *queue)
{
    krm_gpu *gpu = queue->gpu;
    queue->launches = calloc(KRM_SLOTS, sizeof *queue->launches);
    if (!queue->launches)
        return krm_out_of_host_memory();
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_HOST, KRM_RING_BYTES, &queue->argument_buffer));
    if (queue->transport == KRM_TRANSPORT_AQL)
        KRM_TRY(
            krm_buffer_allocate(gpu, KRM_MEMORY_RING, KRM_RING_BYTES, &queue->indirect_packets));
    if (gpu->dies > 1)
        KRM_TRY(krm_steering_start(queue));
    if (KRM_TRACING)
        KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_HOST, KRM_RING_BYTES, &queue->times));
    if (queue->transport == KRM_TRANSPORT_JOBS)
        KRM_TRY(
            krm_job_queue_create(&queue->timeline, queue->priority, 2 * KRM_SLOTS, &queue->jobs));
    return krm_hardware_queue_create(gpu, KRM_ENGINE_COMPUTE, KRM_RING_BYTES, queue->priority,
                                     &queue->hardware);
}

static krm_status start_compute(krm_queue *queue)
{
    krm_status status = take_hardware(queue);
    if (status) {
        stop(queue);
        return status;
    }
    bool aql = queue->transport == KRM_TRANSPORT_AQL;
    krm_ring_init(&queue->arguments, &queue->argument_buffer, 0, 0);
    krm_ring_init(&queue->packets, aql ? &queue->indirect_packets : &queue->hardware.ring,
                  8 * KRM_SLOT_BYTES, PM4_NOP_DWORD);
    queue->emitter.queue_descriptor = (uintptr_t)queue->hardware.descriptor;
    queue->emitter.rsrc1_bits = queue->hardware.rsrc1_bits;
    queue->emitter.rsrc2_bits = queue->hardware.rsrc2_bits;
    queue->emitter.enabled_engines = queue->hardware.enabled_engines;
    if (aql) {
        if (KRM_TRACING)
            queue->hardware.descriptor->properties |= AMDHSA_QUEUE_PROFILING;
        krm_describe_scratch(queue, queue->hardware.descriptor);
        krm_prepare_aql_slots(queue);
    }
    /* It goes to the GPU with the first command. */
    if (queue->transport == KRM_TRANSPORT_PM4)
        queue->packets.cursor = (char *)krm_emit_preamble(&queue->emitter, krm_queue_cursor(queue));
    return KRM_OK;
}

/* A GPU has few SDMA queues for all its processes. Without one, copies are only slower. */
static void start_sdma(krm_queue *queue)
{
    queue->sdma_refused = !queue->gpu->has_sdma ||
                          krm_hardware_queue_create(queue->gpu, KRM_ENGINE_SDMA, KRM_RING_BYTES,
                                                    queue->priority, &queue->sdma);
    if (!queue->sdma_refused)
        krm_ring_init(&queue->sdma_packets, &queue->sdma.ring, 0, SDMA_NOP);
}

krm_status krm_queue_start_locked(krm_queue *queue, bool copy_engine)
{
    if (!queue->packets.base)
        KRM_TRY(start_compute(queue));
    if (copy_engine && !queue->sdma_packets.base && !queue->sdma_refused)
        start_sdma(queue);
    return KRM_OK;
}

krm_status krm_queue_start(krm_queue *queue, bool copy_engine)
{
    krm_lock_take(&queue->lock);
    krm_status status = krm_queue_start_locked(queue, copy_engine);
    krm_lock_release(&queue->lock);
    return status;
}

void krm_queue_stop_if_idle(krm_queue *queue)
{
    krm_lock_take(&queue->lock);
    if (!queue->has_sleeper && krm_timeline_reached(&queue->timeline, queue->horizon))
        stop(queue);
    krm_lock_release(&queue->lock);
}

void krm_queue_abandon(krm_queue *queue)
{
    krm_timeline_force(&queue->timeline, queue->horizon);
}

void krm_queue_destroy(krm_queue *queue)
{
    if (!queue)
        return;
    stop(queue);
    krm_queue_abandon(queue);
    krm_timeline_destroy(&queue->timeline);
    free(queue);
}

void krm_queue_visit_launches(krm_queue *queue, void (*visit)(const krm_program *, void *),
                              void *context)
{
    krm_lock_take(&queue->lock);
    for (uint32_t i = 1; queue->launches && i <= KRM_SLOTS; i++) {
        const krm_launch_record *record = &queue->launches[(queue->last_launch + i) % KRM_SLOTS];
        if (record->horizon > queue->checked)
            visit(record->program, context);
    }
    krm_lock_release(&queue->lock);
}
