/* The copy engine. Field layouts: Linux sdma_v6_0_0_pkt_open.h; ROCr sdma_registers.h. */
#include "base/sdma.h"

#include <stdlib.h>

#include "vgpu/engines/engine.h"

#define OPCODES 0xFFFFu
#define NOP_COUNT (0x3FFFu << 16)
#define WRITE_COUNT_MASK 0xFFFFFu
#define COPY_POLICY_VALID (1u << 19) /* for the last-level cache, which is always coherent */

typedef struct sdma_type {
    const char *name;
    uint32_t opcodes, dwords;
    uint32_t header_fields;
    bool moves_data; /* it may overlap others that do; any other packet waits for them all */
    bool (*run)(vgpu_queue *queue, const uint32_t *packet);
} sdma_type;

static bool run_buffer(vgpu_queue *queue, vgpu_ib ib);

static bool nop(vgpu_queue *queue, const uint32_t *packet)
{
    (void)queue, (void)packet;
    return true;
}

static bool check_count(vgpu_queue *queue, uint32_t count, uint32_t bits)
{
    uint32_t limit = 1u << bits;
    return count < limit || engine_reject(queue, "%s moves at most %u bytes in a packet; split it",
                                          queue->config.chip->name, limit);
}

static bool copy_linear(vgpu_queue *queue, const uint32_t *packet)
{
    const uint32_t cache_policies = 7u << 18 | 7u << 26;
    if (!check_count(queue, packet[1], queue->family->sdma_count_bits) ||
        !engine_known_bits(queue, "parameter dword", packet[2], cache_policies))
        return false;
    if (engine_has(queue, PLANT_UNFLUSHED_SDMA) && !queue->planted.requested_caches)
        return true;
    for (size_t to = 5; to <= (packet[0] & SDMA_COPY_BROADCAST ? 7 : 5); to += 2)
        if (!engine_copy(queue, engine_u64(packet + to), VGPU_ROUTE_MEMORY, engine_u64(packet + 3),
                         VGPU_ROUTE_MEMORY, packet[1] + 1ull))
            return false;
    return true;
}

typedef struct surface {
    uint64_t va, pitch, slice; /* in bytes */
} surface;

/* Source: ROCr sdma_registers.h, SDMA_PKT_COPY_LINEAR_RECT and its GFX12 form. */
static surface decode_surface(const vgpu_queue *queue, const uint32_t *dwords,
                              unsigned element_shift)
{
    unsigned pitch_shift = queue->family->gfx >= 12 ? 16 : 13;
    uint64_t x = dwords[2] & 0xFFFF, y = dwords[2] >> 16, z = dwords[3] & ((1u << pitch_shift) - 1);
    surface out = {
        .pitch = ((dwords[3] >> pitch_shift) + 1ull) << element_shift,
        .slice = (dwords[4] + 1ull) << element_shift,
    };
    out.va = engine_u64(dwords) + (x << element_shift) + y * out.pitch + z * out.slice;
    return out;
}

static bool copy_sub_window(vgpu_queue *queue, const uint32_t *packet)
{
    unsigned element_shift = packet[0] >> 29;
    bool gfx12 = queue->family->gfx >= 12;
    surface from = decode_surface(queue, packet + 1, element_shift);
    surface to = decode_surface(queue, packet + 6, element_shift);
    uint32_t extents = packet[3] | packet[8] | packet[11];
    if (!engine_known_bits(queue, "x and y", extents, gfx12 ? ~0u : 0x3FFF3FFF) ||
        !engine_known_bits(queue, "depth", packet[12],
                           gfx12                     ? 0x3FFF
                           : queue->family->gfx == 9 ? 0x7FF
                                                     : 0x1FFF))
        return false;
    /* ROCr amd_blit_sdma.cpp, SubmitCopyRectCommand */
    uint64_t slices = packet[12] ? from.slice | to.slice : 0;
    if (element_shift > 4 || (packet[1] | packet[6] | from.pitch | to.pitch | slices) % 4)
        return engine_reject(
            queue, "bases and pitches must be multiples of 4, and elements at most 16 bytes");
    uint64_t width = ((packet[11] & 0xFFFF) + 1ull) << element_shift;
    for (uint64_t z = 0; z <= packet[12]; z++)
        for (uint64_t y = 0; y <= packet[11] >> 16; y++)
            if (!engine_copy(queue, to.va + z * to.slice + y * to.pitch, VGPU_ROUTE_MEMORY,
                             from.va + z * from.slice + y * from.pitch, VGPU_ROUTE_MEMORY, width))
                return false;
    return true;
}

static bool fill(vgpu_queue *queue, const uint32_t *packet)
{
    uint64_t va = engine_u64(packet + 1);
    /* Mesa ac_cmdbuf_sdma.c, ac_emit_sdma_constant_fill */
    if (!check_count(queue, packet[4], queue->family->gfx >= 11 ? 30 : 22))
        return false;
    if (!(packet[0] & SDMA_FILL_DWORDS))
        return engine_fill(queue, va, (packet[3] & 0xFF) * 0x01010101u, packet[4] + 1ull,
                           VGPU_ROUTE_MEMORY);
    /* The count is still in bytes, and its low bits are ignored: ROCr and Mesa differ in them. */
    return engine_known_bits(queue, "address", packet[1], ~3u) &&
           engine_fill(queue, va, packet[3], (packet[4] | 3) + 1ull, VGPU_ROUTE_MEMORY);
}

static bool write_inline(vgpu_queue *queue, const uint32_t *packet)
{
    return engine_known_bits(queue, "address", packet[1], ~3u) &&
           engine_known_bits(queue, "count", packet[3], WRITE_COUNT_MASK) &&
           engine_write_data(queue, engine_u64(packet + 1), packet + 4, packet[3] + 1);
}

static bool indirect(vgpu_queue *queue, const uint32_t *packet)
{
    /* Linux sdma_v6_0.c, sdma_v6_0_ring_emit_ib */
    if (queue->position % 8)
        return engine_reject(queue, "it must end on a multiple of 8 dwords; pad before it");
    return engine_known_bits(queue, "address", packet[1], ~31u) &&
           engine_known_bits(queue, "size", packet[3], 0xFFFFF) &&
           run_buffer(queue, (vgpu_ib){.va = engine_u64(packet + 1), .dwords = packet[3]});
}

static bool fence(vgpu_queue *queue, const uint32_t *packet)
{
    queue->planted.requested_caches = false;
    return engine_store(queue, engine_u64(packet + 1), 4, packet[3]);
}

static bool protected_fence(vgpu_queue *queue, const uint32_t *packet)
{
    (void)packet;
    if (queue->config.owner != VGPU_USER_QUEUE)
        return engine_reject(queue, "it belongs in the ring of a DRM user queue");
    engine_kernel_fence(queue, queue->position * 4);
    return true;
}

static bool trap(vgpu_queue *queue, const uint32_t *packet)
{
    if (!engine_known_bits(queue, "context", packet[1], 0xFFFFFFF))
        return false;
    engine_interrupt(queue, packet[1], false);
    return true;
}

static bool poll_memory(vgpu_queue *queue, const uint32_t *packet)
{
    /* ROCr sdma_registers.h, hdp_flush_cmd */
    if (packet[0] == SDMA_POLL && !packet[1] && packet[2] == 1u << 31)
        return true;
    if (!(packet[0] & SDMA_POLL_MEMORY))
        return engine_reject(queue, "registers are not modelled; only the HDP flush is");
    if ((packet[5] & SDMA_POLL_FOREVER) != SDMA_POLL_FOREVER)
        return engine_reject(queue, "a limited poll orders nothing; set its retry count to 0xfff");
    engine_condition condition = {
        .va = engine_u64(packet + 1),
        .size = 4,
        .test = packet[0] >> 28 & 7,
        .reference = packet[3],
        .mask = packet[4],
    };
    return engine_wait(queue, &condition, 1);
}

static bool atomic(vgpu_queue *queue, const uint32_t *packet)
{
    engine_update update = {
        .va = engine_u64(packet + 1),
        .value = engine_u64(packet + 3),
        .compare = engine_u64(packet + 5),
    };
    return engine_decode_atomic(queue, packet[0] >> 25, &update) && engine_signal(queue, &update);
}

static bool timestamp(vgpu_queue *queue, const uint32_t *packet)
{
    return engine_store(queue, engine_u64(packet + 1), 8, engine_clock(queue));
}

static bool cache_request(vgpu_queue *queue, const uint32_t *packet)
{
    if (queue->family->gfx == 9)
        return engine_reject(queue, "%s has no such packet", queue->config.chip->name);
    uint32_t actions;
    if (!engine_decode_gcr(queue, packet[2] >> 16 | (packet[3] & 7) << 16, &actions))
        return false;
    engine_caches(queue, VGPU_LANE_FRONT, actions);
    queue->planted.requested_caches = true;
    return true;
}

static const sdma_type types[] = {
    {"SDMA NOP", SDMA_NOP, 1, NOP_COUNT, false, nop},
    {"SDMA COPY", SDMA_HEADER(SDMA_COPY, SDMA_COPY_LINEAR), 7,
     COPY_POLICY_VALID | SDMA_COPY_BROADCAST, true, copy_linear},
    {"SDMA COPY_SUB_WINDOW", SDMA_HEADER(SDMA_COPY, SDMA_COPY_SUB_WINDOW), 13, 7u << 29, true,
     copy_sub_window},
    {"SDMA FILL", SDMA_FILL, 5, SDMA_FILL_DWORDS, true, fill},
    {"SDMA WRITE", SDMA_WRITE, 4, 0, false, write_inline},
    {"SDMA INDIRECT", SDMA_INDIRECT, 6, 0, false, indirect},
    /* Its fields choose a memory type, and say whether to snoop. */
    {"SDMA FENCE", SDMA_FENCE, 4, 0x1FDF0000, false, fence},
    {"SDMA PROTECTED_FENCE", SDMA_HEADER(SDMA_FENCE, SDMA_FENCE_PROTECTED), 1, 0, false,
     protected_fence},
    {"SDMA TRAP", SDMA_TRAP, 2, 0, false, trap},
    {"SDMA POLL_REGMEM", SDMA_POLL, 6, SDMA_POLL_MEMORY | SDMA_POLL_FUNCTION(7), false,
     poll_memory},
    {"SDMA ATOMIC", SDMA_ATOMIC, 8, 0x7Fu << 25, false, atomic},
    {"SDMA TIMESTAMP", SDMA_HEADER(SDMA_TIMESTAMP, SDMA_TIMESTAMP_LOCAL), 3, 0, false, timestamp},
    {"SDMA TIMESTAMP", SDMA_HEADER(SDMA_TIMESTAMP, SDMA_TIMESTAMP_GLOBAL), 3, 0, false, timestamp},
    {"SDMA GCR_REQ", SDMA_GCR, 5, 0, false, cache_request},
    {"SDMA GCR_REQ", SDMA_HEADER(SDMA_GCR, SDMA_GCR_USER), 5, 0, false, cache_request},
};

/* Runs the packet at the start of `available` dwords, and gives its length. */
static bool run_packet(vgpu_queue *queue, const uint32_t *packet, uint64_t va, uint64_t available,
                       bool in_ring, uint32_t *out_dwords)
{
    const sdma_type *type = types;
    while (type < types + KRM_COUNT(types) && type->opcodes != (packet[0] & OPCODES))
        type++;
    queue->packet_va = va;
    queue->packet = "an unknown packet";
    if (type == types + KRM_COUNT(types))
        return engine_reject(queue, "opcode %u with sub-opcode %u is not modelled",
                             packet[0] & 0xFF, packet[0] >> 8 & 0xFF);
    queue->packet = type->name;
    if (!engine_known_bits(queue, "header", packet[0], OPCODES | type->header_fields))
        return false;
    uint32_t dwords = type->dwords;
    if (type->run == nop)
        dwords += packet[0] >> 16;
    if (type->run == copy_linear && packet[0] & SDMA_COPY_BROADCAST)
        dwords += 2;
    if (type->run == write_inline && dwords <= available)
        dwords += (packet[3] & WRITE_COUNT_MASK) + 1;
    if (dwords > available)
        return engine_reject(
            queue, "it runs past the end of %s",
            in_ring ? "the ring, or of what was submitted; pad the ring's end with zeros"
                    : "its indirect buffer");
    if (!in_ring && (type->run == indirect || type->run == protected_fence))
        return engine_reject(queue, "it belongs in the ring, not in an indirect buffer");
    *out_dwords = dwords;
    queue->position += in_ring ? dwords : 0;

    /* Mesa ac_cmdbuf_sdma.c, ac_emit_sdma_nop: a NOP stands between copies that depend on each
     * other.
     */
    if (!type->moves_data)
        engine_drain(queue, VGPU_LANE_DMA);
    engine_command(queue, type->moves_data ? VGPU_LANE_DMA : VGPU_LANE_FRONT);
    return type->run(queue, packet) && !queue->stop;
}

static bool run_buffer(vgpu_queue *queue, vgpu_ib ib)
{
    queue->packet = "SDMA INDIRECT";
    uint32_t *dwords = engine_fetch(queue, ib.va, ib.dwords);
    bool running = dwords != NULL;
    for (uint32_t at = 0, length = 0; running && at < ib.dwords; at += length)
        running = run_packet(queue, dwords + at, ib.va + at * 4ull, ib.dwords - at, false, &length);
    free(dwords);
    return running;
}

void sdma_run_ring(vgpu_queue *queue)
{
    const uint32_t *ring = (const uint32_t *)queue->ring.host;
    uint64_t submitted = 0;
    while (engine_await_packet(queue, &submitted)) {
        uint64_t at = queue->position % queue->ring_units;
        uint64_t available = KRM_MIN(submitted - queue->position, queue->ring_units - at);
        uint32_t length;
        if (!run_packet(queue, ring + at, queue->ring.va + at * 4, available, true, &length) ||
            !engine_publish_position(queue, queue->position))
            return;
    }
}

/* Source: Linux sdma_v6_0.c, sdma_v6_0_ring_emit_mem_sync and sdma_v6_0_ring_emit_fence. */
bool sdma_run_job(vgpu_queue *queue, const engine_job *job)
{
    if (job->count && job->ibs[0].invalidate_caches && queue->family->gfx >= 10)
        engine_caches(queue, VGPU_LANE_FRONT, VGPU_ALL_CACHE_ACTIONS);
    for (size_t i = 0; i < job->count; i++)
        if (!run_buffer(queue, job->ibs[i]))
            return false;
    queue->packet = "the kernel's fence";
    engine_drain(queue, VGPU_LANE_DMA);
    engine_command(queue, VGPU_LANE_FRONT);
    engine_kernel_fence(queue, job->tag);
    return true;
}
