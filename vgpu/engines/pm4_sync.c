/* The PM4 packets that wait, signal and act on caches. */
#include "vgpu/engines/pm4.h"

#define EVENT_MASK 0xF3Fu
#define WAIT_OPERATION(control) ((control) >> 6 & 3)
#define WAIT_WRITE_THEN_POLL 1
#define WAIT_PREEMPTABLE 3
#define POLL_INTERVAL_AND_OFFLOAD 0x8000FFFFu
/* GPU_HDP_FLUSH_REQ and _DONE. Source: Linux nbio_*_offset.h, above NBIO_BASE__INST0_SEG2. */
#define HDP_FLUSH_REQUEST 0xE26
#define HDP_FLUSH_DONE 0xE27

bool pm4_event_write(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t offload = 1u << 31;
    if ((packet->body[0] & ~offload) !=
        PM4_EVENT(PM4_EVENT_CS_PARTIAL_FLUSH, PM4_EVENT_INDEX_PARTIAL_FLUSH))
        return engine_reject(queue, "event 0x%x is not modelled; CS_PARTIAL_FLUSH is 0x407",
                             packet->body[0]);
    engine_drain(queue, VGPU_LANE_PIPE);
    return true;
}

/* The combinations that gfx9 allows are listed in Mesa's radv_cs.c, radv_cs_emit_cache_flush. */
static uint32_t gfx9_actions(bool vector, bool l2, bool write_back, bool only_noncoherent)
{
    vector |= l2 && write_back && !only_noncoherent;
    return (vector ? VGPU_INVALIDATE(VECTOR) : 0) | (l2 ? VGPU_INVALIDATE(L2) : 0) |
           (write_back ? VGPU_WRITE_BACK : 0);
}

static bool acquire_gfx9(vgpu_queue *queue, const uint32_t *body, uint32_t *out_actions)
{
    uint32_t control = body[0];
    /* kfdtest's PM4AcquireMemoryPacket covers all memory with only the low half of the size. */
    if (body[1] != ~0u || body[3] || body[4])
        return engine_reject(queue, "actions on a range are not modelled; cover all memory");
    *out_actions = gfx9_actions(control & PM4_COHER_TCL1, control & PM4_COHER_TC,
                                control & PM4_COHER_TC_WB, control & PM4_COHER_TC_NC) |
                   (control & PM4_COHER_KCACHE ? VGPU_INVALIDATE(SCALAR) : 0) |
                   (control & PM4_COHER_ICACHE ? VGPU_INVALIDATE(INSTRUCTION) : 0);
    return engine_known_bits(queue, "CP_COHER_CNTL", control,
                             PM4_COHER_TC_NC | PM4_COHER_TC_WB | PM4_COHER_TCL1 | PM4_COHER_TC |
                                 PM4_COHER_KCACHE | PM4_COHER_ICACHE | PM4_COHER_KCACHE_WB);
}

/* It does not wait for dispatches (Mesa radeonsi si_barrier.c, gfx6_emit_barrier). */
bool pm4_acquire_mem(vgpu_queue *queue, pm4_packet *packet)
{
    bool gfx9 = queue->family->gfx == 9;
    if (packet->count != (gfx9 ? 6 : 7))
        return engine_reject(queue, "it takes %u dwords after its header on %s", gfx9 ? 6 : 7,
                             queue->config.chip->name);
    uint32_t actions = 0;
    if (gfx9 ? !acquire_gfx9(queue, packet->body, &actions)
             : !engine_known_bits(queue, "first dword", packet->body[0], 0) ||
                   !engine_decode_gcr(queue, packet->body[6], &actions))
        return false;
    engine_caches(queue, VGPU_LANE_FRONT, actions);
    return true;
}

static bool decode_release(vgpu_queue *queue, uint32_t event, uint32_t *out_actions)
{
    switch (event & EVENT_MASK) {
    case PM4_EVENT(PM4_EVENT_CACHE_FLUSH_TS, PM4_EVENT_INDEX_END_OF_PIPE):
    case PM4_EVENT(PM4_EVENT_CACHE_FLUSH_AND_INV_TS, PM4_EVENT_INDEX_END_OF_PIPE):
    case PM4_EVENT(PM4_EVENT_BOTTOM_OF_PIPE_TS, PM4_EVENT_INDEX_END_OF_PIPE):
    case PM4_EVENT(PM4_EVENT_CS_DONE, PM4_EVENT_INDEX_SHADER_DONE):
        break;
    default:
        return engine_reject(queue, "event 0x%x is no end-of-pipe event", event & EVENT_MASK);
    }
    uint32_t known = EVENT_MASK | PM4_CACHE_POLICY;
    if (queue->family->gfx == 9) {
        known |= PM4_EOP_TC_WB | PM4_EOP_TCL1 | PM4_EOP_TC | PM4_EOP_TC_NC | PM4_EOP_TC_MD;
        bool only_metadata = event & PM4_EOP_TC_MD && !(event & PM4_EOP_TC_WB);
        *out_actions = gfx9_actions(event & PM4_EOP_TCL1, event & PM4_EOP_TC && !only_metadata,
                                    event & PM4_EOP_TC_WB, event & PM4_EOP_TC_NC);
    } else {
        known |= PM4_RELEASE_GLM_WB | PM4_RELEASE_GLM_INV | PM4_RELEASE_GLV_INV |
                 PM4_RELEASE_GL1_INV | PM4_RELEASE_GL2_INV | PM4_RELEASE_GL2_WB |
                 PM4_RELEASE_SEQ_FORWARD * 3 |
                 (queue->family->gfx >= 11 ? PM4_RELEASE_GLK_WB | PM4_RELEASE_GLK_INV : 0);
        *out_actions = (event & PM4_RELEASE_GLK_INV ? VGPU_INVALIDATE(SCALAR) : 0) |
                       (event & PM4_RELEASE_GLV_INV ? VGPU_INVALIDATE(VECTOR) : 0) |
                       (event & PM4_RELEASE_GL1_INV ? VGPU_INVALIDATE(GL1) : 0) |
                       (event & PM4_RELEASE_GL2_INV ? VGPU_INVALIDATE(L2) : 0) |
                       (event & PM4_RELEASE_GL2_WB ? VGPU_WRITE_BACK : 0);
    }
    return engine_known_bits(queue, "event dword", event, known);
}

static bool begin_end_of_pipe(vgpu_queue *queue)
{
    if (queue->config.owner != VGPU_KERNEL_RING && !queue->config.eop_va)
        return engine_reject(queue, "the queue has no end-of-pipe buffer; create it with one");
    engine_command(queue, VGPU_LANE_PIPE);
    plants_refresh(queue, PLANT_EARLY_FLUSH);
    return true;
}

bool pm4_release_mem(vgpu_queue *queue, pm4_packet *packet)
{
    enum { NO_DATA, DATA_32, DATA_64, GPU_CLOCK, SYSTEM_CLOCK };
    enum { NO_INTERRUPT, INTERRUPT_ONLY, INTERRUPT_AFTER_WRITE, CONFIRM_ONLY, INTERRUPT_CONTEXT };
    const uint32_t *body = packet->body, to_l2 = 1u << 16;
    uint32_t data = body[1] >> 29, interrupt = body[1] >> 24 & 7, actions = 0;
    if (!decode_release(queue, body[0], &actions) ||
        !engine_known_bits(queue, "select dword", body[1], 7u << 29 | 7u << 24 | to_l2))
        return false;
    if (data > SYSTEM_CLOCK || interrupt > INTERRUPT_CONTEXT)
        return engine_reject(queue, "data select %u or interrupt select %u is not modelled", data,
                             interrupt);
    if (!begin_end_of_pipe(queue))
        return false;
    engine_caches(queue, VGPU_LANE_PIPE, actions);
    if (data != NO_DATA &&
        !engine_store(queue, engine_u64(body + 2), data == DATA_32 ? 4 : 8,
                      data >= GPU_CLOCK ? engine_clock(queue) : engine_u64(body + 4)))
        return false;
    if (interrupt != NO_INTERRUPT && interrupt != CONFIRM_ONLY)
        engine_interrupt(queue, body[6], true);
    return true;
}

bool pm4_protected_fence(vgpu_queue *queue, pm4_packet *packet)
{
    if (queue->config.owner != VGPU_USER_QUEUE || !packet->in_ring)
        return engine_reject(queue, "it belongs in the ring of a DRM user queue");
    if (!begin_end_of_pipe(queue))
        return false;
    engine_kernel_fence(queue, queue->position);
    return true;
}

static bool wait(vgpu_queue *queue, const uint32_t *body, engine_condition condition,
                 uint32_t interval)
{
    uint32_t control = body[0], operation = WAIT_OPERATION(control);
    if (!engine_known_bits(queue, "control", control,
                           0xC7 | PM4_WAIT_ON_MEMORY | PM4_CACHE_POLICY) ||
        !engine_known_bits(queue, "poll interval", interval, POLL_INTERVAL_AND_OFFLOAD))
        return false;
    if (!(control & PM4_WAIT_ON_MEMORY))
        return (operation == WAIT_WRITE_THEN_POLL && body[1] == HDP_FLUSH_REQUEST &&
                body[2] == HDP_FLUSH_DONE) ||
               engine_reject(queue, "register 0x%x is not modelled; only the HDP flush is",
                             body[1]);
    if (operation && operation != WAIT_PREEMPTABLE)
        return engine_reject(queue, "operation %u does not apply to memory", operation);
    condition.va = engine_u64(body + 1);
    condition.test = control & 7;
    engine_command(queue, VGPU_LANE_FRONT);
    return engine_wait(queue, &condition, 1);
}

bool pm4_wait_reg_mem(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t *body = packet->body;
    return wait(queue, body, (engine_condition){.size = 4, .reference = body[3], .mask = body[4]},
                body[5]);
}

bool pm4_wait_reg_mem64(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t *body = packet->body;
    engine_condition condition = {
        .size = 8, .reference = engine_u64(body + 3), .mask = engine_u64(body + 5)};
    if (engine_has(queue, PLANT_NO_WAIT64))
        condition.mask = 0;
    return wait(queue, body, condition, body[7]);
}

bool pm4_fence_wait_multi(vgpu_queue *queue, pm4_packet *packet)
{
    if (packet->count % 4 != 1)
        return engine_reject(queue, "each fence takes four dwords");
    if (!engine_known_bits(queue, "control", packet->body[0], 0xFFFF000F))
        return false;
    engine_command(queue, VGPU_LANE_FRONT);
    for (uint32_t i = 1; i < packet->count; i += 4) {
        engine_condition fence = {
            .va = engine_u64(packet->body + i),
            .size = 8,
            .test = ENGINE_AT_LEAST,
            .reference = engine_u64(packet->body + i + 2),
            .mask = ~0ull,
        };
        if (!engine_wait(queue, &fence, 1))
            return false;
    }
    return true;
}
