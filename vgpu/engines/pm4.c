/* The PM4 processor: packet streams in the ring and in indirect buffers, and their control flow. */
#include "vgpu/engines/pm4.h"

#include <stdlib.h>

#define MAX_BODY_DWORDS 0x4000
#define IB_SIZE_MASK 0xFFFFFu
#define IB_CACHE_POLICY (3u << 28)
#define EXEC_COUNT_MASK 0x3FFFu
#define CONDITIONAL_IB_DWORDS 13
/* The read pointer is reported in blocks (Linux kfd_mqd_manager_v11.c, RPTR_BLOCK_SIZE). */
#define REPORT_EVERY_DWORDS 256

static bool do_nothing(vgpu_queue *queue, pm4_packet *packet)
{
    (void)queue, (void)packet;
    return true;
}

static bool read_operand(vgpu_queue *queue, uint64_t va, uint32_t size, uint64_t *out)
{
    vgpu_window part;
    *out = 0;
    engine_command(queue, VGPU_LANE_FRONT);
    return engine_translate_value(queue, va, size, VGPU_READ, &part) &&
           engine_read(queue, va, out, size, VGPU_READ, engine_route(queue));
}

static bool cond_exec(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t *body = packet->body;
    uint64_t value;
    if (!engine_known_bits(queue, "control", body[2], PM4_CACHE_POLICY) ||
        !engine_known_bits(queue, "count", body[3], EXEC_COUNT_MASK) ||
        !read_operand(queue, engine_u64(body), 4, &value))
        return false;
    packet->skip = value ? 0 : body[3];
    return true;
}

static bool pred_exec(vgpu_queue *queue, pm4_packet *packet)
{
    if (queue->config.chip->dies == 1 || packet->in_ring)
        return engine_reject(queue,
                             "it works only in an indirect buffer on a chip with several dies");
    uint32_t dwords = packet->body[0] & EXEC_COUNT_MASK;
    packet->predicated_dies = packet->body[0] >> 24 & queue->all_dies;
    *(packet->predicated_dies ? &packet->predicated_dwords : &packet->skip) = dwords;
    return engine_known_bits(queue, "control", packet->body[0], 0xFF000000u | EXEC_COUNT_MASK);
}

static bool jump(vgpu_queue *queue, pm4_packet *packet, const uint32_t *operands)
{
    packet->jumps = true;
    packet->target = (vgpu_ib){.va = engine_u64(operands), .dwords = operands[2] & IB_SIZE_MASK};
    if (!packet->target.dwords)
        return engine_reject(queue, "the buffer is empty, which hangs the command processor");
    return engine_known_bits(queue, "address", operands[0], ~3u);
}

/* In an indirect buffer, the branch that is taken replaces the rest of it, as a chain does. */
static bool conditional_buffer(vgpu_queue *queue, pm4_packet *packet)
{
    enum { IF_THEN = 1, IF_THEN_ELSE };
    const uint32_t *body = packet->body;
    uint32_t mode = body[0] & 3;
    engine_condition condition = {
        .test = body[0] >> 8 & 7,
        .mask = engine_u64(body + 3),
        .reference = engine_u64(body + 5),
    };
    if ((mode != IF_THEN && mode != IF_THEN_ELSE) || condition.test >= ENGINE_TEST_COUNT)
        return engine_reject(queue, "mode %u or comparison %u is reserved", mode, condition.test);
    uint64_t value;
    if (!engine_known_bits(queue, "control", body[0], 0x703) ||
        !engine_known_bits(queue, "size", body[9] | body[12], IB_SIZE_MASK | IB_CACHE_POLICY) ||
        !read_operand(queue, engine_u64(body + 1), 8, &value))
        return false;
    if (engine_holds(&condition, value))
        return jump(queue, packet, body + 7);
    return mode == IF_THEN || jump(queue, packet, body + 10);
}

static bool indirect_buffer(vgpu_queue *queue, pm4_packet *packet)
{
    if (packet->count == CONDITIONAL_IB_DWORDS)
        return conditional_buffer(queue, packet);
    if (packet->count != 3)
        return engine_reject(queue, "it has %u dwords after its header, not 3 or 13",
                             packet->count);
    uint32_t control = packet->body[2];
    uint32_t known = IB_SIZE_MASK | PM4_IB_CHAIN | PM4_IB_VALID | IB_CACHE_POLICY |
                     (queue->family->gfx >= 11 ? PM4_IB_INHERIT_VMID : 0);
    if (!engine_known_bits(queue, "control", control, known))
        return false;
    if (!(control & PM4_IB_VALID))
        return engine_reject(queue, "its valid bit is clear; set bit 23");
    if (packet->in_ring && control & PM4_IB_CHAIN)
        return engine_reject(queue, "only an indirect buffer can chain; clear bit 20");
    /* Mesa radv_amdgpu_cs.c, radv_amdgpu_cs_execute_secondary */
    if (!packet->in_ring && !(control & PM4_IB_CHAIN))
        return engine_reject(queue, "a compute queue cannot nest indirect buffers; chain them");
    /* Mesa amdgpu_cs.cpp, amdgpu_cs_add_userq_packets */
    if (packet->in_ring && queue->config.owner == VGPU_USER_QUEUE &&
        !(control & PM4_IB_INHERIT_VMID))
        return engine_reject(queue, "a user queue's buffer must inherit its VMID; set bit 30");
    return jump(queue, packet, packet->body);
}

#define PACKET(name, handler, since, least, most) \
    [PM4_##name] = {#name, handler, since, least, most}

static const struct {
    const char *name;
    pm4_handler *run;
    uint32_t since_gfx, least_dwords, most_dwords;
} packet_types[256] = {
    PACKET(NOP, do_nothing, 9, 0, MAX_BODY_DWORDS),
    PACKET(DISPATCH_DIRECT, pm4_dispatch_direct, 9, 4, 4),
    PACKET(DISPATCH_INDIRECT, pm4_dispatch_indirect, 9, 3, 3),
    PACKET(ATOMIC_MEM, pm4_atomic_mem, 9, 8, 8),
    PACKET(COND_EXEC, cond_exec, 9, 4, 4),
    PACKET(PRED_EXEC, pred_exec, 9, 1, 1),
    PACKET(WRITE_DATA, pm4_write_data, 9, 4, MAX_BODY_DWORDS),
    PACKET(WAIT_REG_MEM, pm4_wait_reg_mem, 9, 6, 6),
    PACKET(INDIRECT_BUFFER, indirect_buffer, 9, 3, CONDITIONAL_IB_DWORDS),
    PACKET(COPY_DATA, pm4_copy_data, 9, 5, 5),
    PACKET(EVENT_WRITE, pm4_event_write, 9, 1, 1),
    PACKET(RELEASE_MEM, pm4_release_mem, 9, 7, 7),
    PACKET(DMA_DATA, pm4_dma_data, 9, 6, 6),
    PACKET(ACQUIRE_MEM, pm4_acquire_mem, 9, 6, 7),
    PACKET(SET_SH_REG, pm4_set_registers, 9, 2, MAX_BODY_DWORDS),
    PACKET(WAIT_REG_MEM64, pm4_wait_reg_mem64, 9, 8, 8),
    PACKET(HDP_FLUSH, do_nothing, 11, 1, 1),
    PACKET(SET_SH_REG_INDEX, pm4_set_registers, 10, 2, MAX_BODY_DWORDS),
    PACKET(PROTECTED_FENCE_SIGNAL, pm4_protected_fence, 11, 1, 1),
    PACKET(FENCE_WAIT_MULTI, pm4_fence_wait_multi, 11, 5, MAX_BODY_DWORDS),
};

static uint32_t opcode_of(uint32_t header)
{
    return header >> 8 & 0xFF;
}

/* Checks a header, names the packet, and gives the length of its body. */
static inline bool open_packet(vgpu_queue *queue, uint32_t header, uint64_t va, uint32_t *out_count)
{
    const uint32_t predicate_and_reserved = 0xF9;
    uint32_t opcode = opcode_of(header), count = ((header >> 16) + 1) & (MAX_BODY_DWORDS - 1);
    *out_count = count;
    queue->packet_va = va;
    queue->packet = "an unknown packet";
    if (header >> 30 != 3)
        return engine_reject(
            queue, "0x%08x is no type-3 header; check the length of the packet before", header);
    if (!packet_types[opcode].run || queue->family->gfx < packet_types[opcode].since_gfx)
        return engine_reject(queue, "opcode 0x%02x is not modelled for compute queues on %s",
                             opcode, queue->config.chip->name);
    queue->packet = packet_types[opcode].name;
    if (count < packet_types[opcode].least_dwords || count > packet_types[opcode].most_dwords)
        return engine_reject(queue, "it has %u dwords after its header, and takes %u to %u", count,
                             packet_types[opcode].least_dwords, packet_types[opcode].most_dwords);
    return !(header & predicate_and_reserved) ||
           engine_known_bits(queue, "header", header, ~predicate_and_reserved);
}

/* Runs one buffer's packets. A chain leaves its target in `ib`, and the end leaves it empty. */
static bool run_packets(vgpu_queue *queue, const uint32_t *dwords, vgpu_ib *ib)
{
    uint32_t predicated_until = 0;
    for (uint32_t at = 0; at < ib->dwords;) {
        if (at >= predicated_until)
            queue->dies = queue->all_dies;
        uint32_t header = dwords[at];
        pm4_packet packet = {.body = dwords + at + 1};
        if (!open_packet(queue, header, ib->va + at * 4ull, &packet.count))
            return false;
        at += 1 + packet.count;
        if (at > ib->dwords)
            return engine_reject(queue, "it runs past the end of its indirect buffer");
        queue->pm4_dwords += 1 + packet.count;
        if (!packet_types[opcode_of(header)].run(queue, &packet))
            return false;
        if (packet.jumps) {
            *ib = packet.target;
            return true;
        }
        if (packet.predicated_dwords) {
            predicated_until = at + packet.predicated_dwords;
            queue->dies = packet.predicated_dies;
        }
        at += packet.skip;
        if (at > ib->dwords)
            return engine_reject(queue, "it skips past the end of its indirect buffer");
    }
    ib->dwords = 0;
    return true;
}

static bool run_buffer(vgpu_queue *queue, vgpu_ib ib)
{
    bool running = true;
    while (running && ib.dwords) {
        queue->packet = "INDIRECT_BUFFER";
        queue->indirect_buffers++;
        uint32_t *dwords = engine_fetch(queue, ib.va, ib.dwords);
        running = dwords && run_packets(queue, dwords, &ib) && !queue->stop;
        queue->dies = queue->all_dies;
        free(dwords);
    }
    return running;
}

bool pm4_run_jump(vgpu_queue *queue, const uint32_t *dwords)
{
    if ((dwords[0] & ~PM4_HEADER_COMPUTE) != PM4_HEADER(PM4_INDIRECT_BUFFER, 3))
        return engine_reject(queue, "it holds header 0x%08x, not an INDIRECT_BUFFER", dwords[0]);
    pm4_packet packet = {.body = dwords + 1, .count = 3, .in_ring = true};
    return indirect_buffer(queue, &packet) && run_buffer(queue, packet.target);
}

/* Fetching is not finishing: the read pointer passes these packets before they take effect
 * (kfdtest KFDQMTest.QueueLatency). */
static bool outlasts_fetch(const vgpu_queue *queue, uint32_t opcode)
{
    if (opcode == PM4_DISPATCH_DIRECT || opcode == PM4_DISPATCH_INDIRECT)
        return !queue->config.null;
    return opcode == PM4_RELEASE_MEM || opcode == PM4_PROTECTED_FENCE_SIGNAL;
}

void pm4_run_ring(vgpu_queue *queue)
{
    const uint32_t *ring = (const uint32_t *)queue->ring.host;
    const uint64_t size = queue->ring_units;
    uint32_t body[MAX_BODY_DWORDS];
    uint64_t submitted = 0;
    for (;;) {
        uint64_t start = queue->position, at = start & (size - 1);
        if (!engine_await_packet(queue, &submitted))
            return;
        uint32_t header = ring[at], opcode = opcode_of(header);
        pm4_packet packet = {.body = ring + at + 1, .in_ring = true};
        if (!open_packet(queue, header, queue->ring.va + at * 4, &packet.count))
            return;
        uint64_t end = start + 1 + packet.count;
        if (end > submitted) { /* the hardware waits for the rest */
            if (!engine_await_submission(queue, end, &submitted))
                return;
            continue;
        }
        queue->position = end;
        queue->pm4_dwords += 1 + packet.count;

        bool report =
            end - queue->published_position >= REPORT_EVERY_DWORDS || outlasts_fetch(queue, opcode);
        if (report || at + 1 + packet.count > size) {
            for (uint32_t i = 0; i < packet.count; i++)
                body[i] = ring[(at + 1 + i) & (size - 1)];
            packet.body = body;
        }
        if ((report && !engine_publish_position(queue, end)) ||
            !packet_types[opcode].run(queue, &packet) ||
            (packet.jumps && !run_buffer(queue, packet.target)) || queue->stop)
            return;
        if (packet.skip) {
            if (!engine_await_submission(queue, end + packet.skip, &submitted))
                return;
            queue->position += packet.skip;
        }
    }
}

/* Source: Linux amdgpu_ib.c, amdgpu_ib_schedule; gfx_v*_emit_mem_sync; gfx_v*_ring_emit_fence. */
bool pm4_run_job(vgpu_queue *queue, const engine_job *job)
{
    pm4_reset_registers(queue); /* other processes use the ring between jobs */
    if (job->count && job->ibs[0].invalidate_caches)
        engine_caches(queue, VGPU_LANE_FRONT, VGPU_ALL_CACHE_ACTIONS);
    for (size_t i = 0; i < job->count; i++)
        if (!run_buffer(queue, job->ibs[i]))
            return false;
    queue->packet = "the kernel's fence";
    engine_command(queue, VGPU_LANE_PIPE);
    engine_caches(
        queue, VGPU_LANE_PIPE,
        VGPU_WRITE_BACK |
            (queue->family->gfx == 9 ? VGPU_INVALIDATE(VECTOR) | VGPU_INVALIDATE(L2) : 0));
    engine_kernel_fence(queue, job->tag);
    return true;
}
