/* Carries packets to the GPU: straight into a ring, behind AQL, or as a job. */
#include "queues/internal.h"

/* The kernel wants an indirect buffer for SDMA to start so (Linux amdgpu_hw_ip_info). */
#define SDMA_JOB_ALIGNMENT 256

/* Pads the packets to a whole number of `alignment`, and moves the ring past them. */
static krm_job close_packets(krm_ring *ring, uint32_t *end, uint32_t alignment)
{
    uint32_t *start = (uint32_t *)ring->cursor;
    do
        *end++ = ring->padding;
    while ((uintptr_t)end % alignment);
    ring->cursor = (char *)end;
    return (krm_job){.address = (uintptr_t)start, .dwords = (uint32_t)(end - start)};
}

void krm_submit_aql(krm_queue *queue, const void *packet, uint16_t header)
{
    uint32_t first = krm_write_aql_slot(queue, packet, header);
    if (KRM_TRACING) {
        uint32_t whole[KRM_SLOT_BYTES / 4];
        memcpy(whole, packet, sizeof whole);
        whole[0] = first;
        krm_trace_packets(KRM_TRACE_AQL, whole, whole + KRM_COUNT(whole));
    }
    krm_submit_aql_slots(queue, 1, first);
}

uint16_t krm_submit_aql_barrier(krm_queue *queue, uint32_t barrier)
{
    if (barrier & KRM_NEW_CODE)
        krm_queue_submit(
            queue,
            krm_emit_barrier(&queue->emitter, krm_queue_cursor(queue), KRM_NEW_CODE | KRM_FLUSH_L2),
            &(krm_submission){.every_die = true});
    return krm_aql_barrier(queue->gpu, barrier);
}

/* Source: ROCr AqlQueue::ExecutePM4; tinygrad AMDComputeAQLQueue, for the scopes. */
static void submit_behind_aql(krm_queue *queue, uint64_t address, uint32_t dwords, bool waits)
{
    amdhsa_pm4_packet packet = {.format = AMDHSA_VENDOR_PM4, .remaining_dwords = 10};
    krm_pm4_jump(packet.jump, address, dwords, 0);
    krm_submit_aql(queue, &packet,
                   (waits ? AMDHSA_HEADER_BARRIER : 0) | AMDHSA_HEADER_SYSTEM_FENCES);
}

void krm_submit_buffer(krm_queue *queue, uint64_t address, uint32_t dwords,
                       const krm_submission *how)
{
    if (queue->transport == KRM_TRANSPORT_AQL) {
        submit_behind_aql(queue, address, dwords, how->waits);
        return;
    }
    krm_job job = {
        .address = address, .dwords = dwords, .lengthy = how->lengthy, .signal = how->signal};
    if (how->after)
        job.after = *how->after;
    krm_job_queue_push(queue->jobs, &job);
}

void krm_queue_submit(krm_queue *queue, uint32_t *end, const krm_submission *how)
{
    uint32_t dies = queue->gpu->dies, *start = (uint32_t *)queue->packets.cursor;
    if (dies > 1) {
        start[0] = PM4_HEADER(PM4_PRED_EXEC, 1);
        start[1] = (how->every_die ? (1u << dies) - 1 : 1u) << 24 | (uint32_t)(end - start - 2);
    }
    if (KRM_TRACING)
        krm_trace_packets(KRM_TRACE_PM4, start, end);
    if (queue->transport == KRM_TRANSPORT_PM4) {
        krm_submit_to_ring(queue, end);
        return;
    }
    krm_job packets = close_packets(&queue->packets, end, KRM_SLOT_BYTES);
    krm_submit_buffer(queue, packets.address, packets.dwords, how);
}

void krm_submit_sdma(krm_queue *queue, uint32_t *end)
{
    krm_ring *ring = &queue->sdma_packets;
    if (KRM_TRACING)
        krm_trace_packets(KRM_TRACE_SDMA, ring->cursor, end);
    if (queue->transport != KRM_TRANSPORT_JOBS) {
        ring->cursor = (char *)end;
        krm_ring_doorbell(&queue->sdma, krm_ring_position(ring), krm_ring_position(ring));
        return;
    }
    krm_job job = close_packets(ring, end, SDMA_JOB_ALIGNMENT);
    job.engine = KRM_ENGINE_SDMA;
    job.lengthy = true;
    krm_job_queue_push(queue->jobs, &job);
}
