/* Carries packets where they cannot go straight into a ring: behind AQL, or as a job. */
#include <string.h>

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

static uint16_t aql_header(uint32_t type, enum amdhsa_scope acquire, enum amdhsa_scope release)
{
    return (uint16_t)(type | AMDHSA_HEADER_BARRIER | acquire << AMDHSA_HEADER_ACQUIRE_SHIFT |
                      release << AMDHSA_HEADER_RELEASE_SHIFT);
}

static void submit_aql(krm_queue *queue, const void *packet, uint16_t header)
{
    char *slot =
        (char *)queue->hardware.ring.address + queue->aql_packets % KRM_SLOTS * KRM_SLOT_BYTES;
    /* The firmware may look ahead, and takes a packet to be whole once it has a header. */
    uint32_t first;
    memcpy(&first, packet, sizeof first);
    memcpy(slot + sizeof first, (const char *)packet + sizeof first, KRM_SLOT_BYTES - sizeof first);
    atomic_store_explicit((_Atomic uint32_t *)slot, (first & 0xFFFF0000) | header,
                          memory_order_release);
    queue->aql_packets++;
    krm_ring_doorbell(&queue->hardware, queue->aql_packets, queue->aql_packets - 1);
}

/* Each die has an L2 of its own, which agent scope writes back and invalidates. */
void krm_submit_aql_dispatch(krm_queue *queue, const amdhsa_dispatch_packet *packet)
{
    queue->packets.cursor += KRM_SLOT_BYTES;
    enum amdhsa_scope acquire =
        krm_l2_may_be_stale(queue) ? AMDHSA_SCOPE_SYSTEM : AMDHSA_SCOPE_AGENT;
    submit_aql(queue, packet, aql_header(AMDHSA_PACKET_DISPATCH, acquire, AMDHSA_SCOPE_AGENT));
}

/* Source: ROCr AqlQueue::ExecutePM4; tinygrad AMDComputeAQLQueue, for the dies and the scopes. */
static void submit_behind_aql(krm_queue *queue, uint32_t *end, bool every_die)
{
    uint32_t dies = queue->gpu->dies, *start = (uint32_t *)queue->packets.cursor;
    if (dies > 1) {
        start[0] = PM4_HEADER(PM4_PRED_EXEC, 1);
        start[1] = (every_die ? (1u << dies) - 1 : 1u) << 24 | (uint32_t)(end - start - 2);
    }
    krm_job packets = close_packets(&queue->packets, end, KRM_SLOT_BYTES);
    amdhsa_pm4_packet packet = {
        .format = AMDHSA_VENDOR_PM4,
        .jump = {PM4_HEADER(PM4_INDIRECT_BUFFER, 3), (uint32_t)packets.address,
                 (uint32_t)(packets.address >> 32), packets.dwords | PM4_IB_VALID},
        .remaining_dwords = 10,
    };
    submit_aql(queue, &packet,
               aql_header(AMDHSA_PACKET_VENDOR, AMDHSA_SCOPE_SYSTEM, AMDHSA_SCOPE_SYSTEM));
}

void krm_submit_indirectly(krm_queue *queue, uint32_t *end, const krm_submission *how)
{
    if (queue->transport == KRM_TRANSPORT_AQL) {
        submit_behind_aql(queue, end, how->every_die);
        return;
    }
    krm_job job = close_packets(&queue->packets, end, KRM_SLOT_BYTES);
    job.lengthy = how->lengthy;
    job.signal = how->signal;
    if (how->after)
        job.after = *how->after;
    krm_job_queue_push(queue->jobs, &job);
}

void krm_submit_sdma(krm_queue *queue, uint32_t *end)
{
    krm_ring *ring = &queue->sdma_packets;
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
