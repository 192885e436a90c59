/* The compute registers, and the dispatches that read them. */
#include <string.h>

#include "vgpu/engines/pm4.h"

typedef enum register_use {
    OPTIONAL,
    ALWAYS,       /* zero, which a new queue starts with, is of no use */
    ON_SHARED,    /* a queue's descriptor presets it, but a kernel ring keeps the last user's */
    WITH_SCRATCH, /* only when the kernel enables scratch */
    WITH_OFFSET,  /* as ON_SHARED, unless the dispatch starts at zero */
    CU_MASK,      /* as ON_SHARED, for the shader engines that the chip has */
} register_use;

typedef struct register_range {
    const char *name;
    uint32_t first, count, since_gfx, until_gfx;
    register_use use;
    uint32_t first_engine;
} register_range;

#define RANGE(name, count, since, until, use, engine) \
    {#name, name, count, since, until, use, engine}

/* Source: Linux gc_9_4_2_offset.h, gc_9_4_3_offset.h, gc_10_3_0_offset.h, gc_11_0_0_offset.h,
 * gc_12_0_0_offset.h. */
static const register_range ranges[] = {
    RANGE(COMPUTE_USER_DATA_0, COMPUTE_USER_DATA_COUNT, 9, 12, OPTIONAL, 0),
    RANGE(COMPUTE_START_X, 3, 9, 12, WITH_OFFSET, 0),
    RANGE(COMPUTE_NUM_THREAD_X, 3, 9, 12, ALWAYS, 0),
    RANGE(COMPUTE_PIPELINESTAT_ENABLE, 2, 9, 12, OPTIONAL, 0),
    RANGE(COMPUTE_PGM_LO, 2, 9, 12, ALWAYS, 0),
    RANGE(COMPUTE_DISPATCH_PKT_ADDR_LO, 2, 9, 12, OPTIONAL, 0),
    RANGE(COMPUTE_DISPATCH_SCRATCH_BASE_LO, 2, 9, 12, WITH_SCRATCH, 0),
    RANGE(COMPUTE_PGM_RSRC1, 2, 9, 12, ALWAYS, 0),
    RANGE(COMPUTE_RESOURCE_LIMITS, 1, 9, 12, ON_SHARED, 0),
    RANGE(COMPUTE_STATIC_THREAD_MGMT_SE0, 2, 9, 12, CU_MASK, 0),
    RANGE(COMPUTE_TMPRING_SIZE, 1, 9, 12, WITH_SCRATCH, 0),
    RANGE(COMPUTE_STATIC_THREAD_MGMT_SE2, 2, 9, 12, CU_MASK, 2),
    RANGE(COMPUTE_RESTART_X, 3, 9, 12, OPTIONAL, 0),
    RANGE(COMPUTE_THREAD_TRACE_ENABLE, 1, 9, 12, OPTIONAL, 0),
    RANGE(COMPUTE_USER_ACCUM_0, 4, 10, 12, OPTIONAL, 0),
    RANGE(COMPUTE_PGM_RSRC3, 1, 10, 12, ON_SHARED, 0),
    RANGE(COMPUTE_STATIC_THREAD_MGMT_SE4, 4, 11, 12, CU_MASK, 4),
    RANGE(COMPUTE_STATIC_THREAD_MGMT_SE4_GFX9, 4, 9, 9, CU_MASK, 4),
    RANGE(COMPUTE_PGM_RSRC3_GFX9, 1, 9, 9, ALWAYS, 0),
    RANGE(COMPUTE_DISPATCH_INTERLEAVE, 1, 11, 12, OPTIONAL, 0),
    RANGE(COMPUTE_DISPATCH_TUNNEL, 1, 10, 12, OPTIONAL, 0),
};

static bool exists(const vgpu_queue *queue, const register_range *range)
{
    /* Later CDNA chips have four engines to a die, and other registers there. */
    if (range->first == COMPUTE_STATIC_THREAD_MGMT_SE4_GFX9 &&
        queue->config.chip->family != VGPU_CDNA2)
        return false;
    return queue->family->gfx >= range->since_gfx && queue->family->gfx <= range->until_gfx;
}

static uint32_t get(const vgpu_queue *queue, uint32_t offset)
{
    return queue->registers[offset - ENGINE_FIRST_REGISTER];
}

static bool is_set(const vgpu_queue *queue, uint32_t offset)
{
    return queue->register_state[offset - ENGINE_FIRST_REGISTER] == ENGINE_REGISTER_SET;
}

/* Source: Linux kfd_mqd_manager_v*.c, init_mqd; gfx_v11_0.c, gfx_v11_0_compute_mqd_init. */
void pm4_reset_registers(vgpu_queue *queue)
{
    bool own_descriptor = queue->config.owner != VGPU_KERNEL_RING;
    memset(queue->registers, 0, sizeof queue->registers);
    memset(queue->register_state, ENGINE_REGISTER_ABSENT, sizeof queue->register_state);
    queue->registers_checked = 0;
    for (const register_range *range = ranges; range < ranges + KRM_COUNT(ranges); range++) {
        bool preset = own_descriptor && (range->use == ON_SHARED || range->use == WITH_OFFSET ||
                                         range->use == CU_MASK);
        for (uint32_t i = 0; exists(queue, range) && i < range->count; i++) {
            uint32_t index = range->first + i - ENGINE_FIRST_REGISTER;
            queue->register_state[index] = preset ? ENGINE_REGISTER_SET : ENGINE_REGISTER_UNSET;
            queue->registers[index] = preset && range->use == CU_MASK ? ~0u : 0;
        }
    }
}

bool pm4_set_registers(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t apply_cu_mask = 3u << 28;
    uint32_t first = packet->body[0];
    if ((first & apply_cu_mask) == apply_cu_mask && queue->family->gfx >= 10)
        first ^= apply_cu_mask;
    for (uint32_t i = 1; i < packet->count; i++) {
        uint32_t index = first + i - 1 - ENGINE_FIRST_REGISTER;
        if (index >= ENGINE_REGISTER_COUNT ||
            queue->register_state[index] == ENGINE_REGISTER_ABSENT)
            return engine_reject(queue,
                                 "register 0x%x is no compute register that is modelled on %s",
                                 first + i - 1, queue->config.chip->name);
        queue->registers[index] = packet->body[i];
        queue->register_state[index] = ENGINE_REGISTER_SET;
    }
    return true;
}

static bool report_unset(vgpu_queue *queue, const register_range *range, uint32_t index)
{
    return engine_fail(queue, "unset-register", "it relies on register 0x%x (%s + %u), which %s",
                       range->first + index, range->name, index,
                       queue->config.owner == VGPU_KERNEL_RING
                           ? "this submission has not set; each must set its own"
                           : "this queue has never set; set it first");
}

/* `uses` has a bit for each register_use that applies to the dispatch. */
static bool check_registers(vgpu_queue *queue, uint32_t uses)
{
    if (!(uses & ~queue->registers_checked))
        return true;
    for (const register_range *range = ranges; range < ranges + KRM_COUNT(ranges); range++) {
        if (!exists(queue, range) || !(uses >> range->use & 1) ||
            (range->first == COMPUTE_DISPATCH_SCRATCH_BASE_LO &&
             !queue->family->architected_scratch))
            continue;
        for (uint32_t i = 0; i < range->count; i++) {
            bool unused = range->use == CU_MASK &&
                          range->first_engine + i >= queue->config.chip->shader_engines;
            if (!unused && !is_set(queue, range->first + i))
                return report_unset(queue, range, i);
        }
    }
    queue->registers_checked |= uses;
    return true;
}

static uint64_t address_in(const vgpu_queue *queue, uint32_t low)
{
    return (get(queue, low) | (uint64_t)(get(queue, low + 1) & 0xFF) << 32) << 8;
}

static void set_grid(const vgpu_queue *queue, const uint32_t *size, uint32_t initiator,
                     vgpu_dispatch *out)
{
    for (unsigned i = 0; i < 3; i++) {
        uint32_t threads = get(queue, COMPUTE_NUM_THREAD_X + i), partial = threads >> 16;
        out->block[i] = out->last_block[i] = threads & 0xFFFF;
        out->groups[i] = size[i];
        if (initiator & INITIATOR_THREAD_DIMENSIONS)
            engine_split_grid(out, i, size[i]);
        else if (initiator & INITIATOR_PARTIAL_GROUPS && partial)
            out->last_block[i] = partial;
        /* The size is where the grid ends (Mesa radv_cmd_buffer.c, radv_emit_dispatch_packets). */
        if (!(initiator & INITIATOR_START_AT_ZERO))
            out->first_group[i] = get(queue, COMPUTE_START_X + i);
        out->groups[i] -= KRM_MIN(out->groups[i], out->first_group[i]);
    }
}

/* Without architected scratch, the ABI puts the buffer's descriptor in the first user SGPRs. */
static uint64_t scratch_address(const vgpu_queue *queue, const vgpu_dispatch *dispatch)
{
    if (!(dispatch->rsrc2 & RSRC2_SCRATCH_ENABLE))
        return 0;
    if (queue->family->architected_scratch)
        return dispatch->scratch_base;
    bool swizzled = dispatch->user_data[1] >> 31;
    return swizzled ? engine_u64(dispatch->user_data) & ((1ull << 48) - 1) : 0;
}

static bool dispatch_grid(vgpu_queue *queue, const uint32_t *size, uint32_t initiator)
{
    uint32_t known = INITIATOR_ENABLE | INITIATOR_PARTIAL_GROUPS | INITIATOR_START_AT_ZERO |
                     INITIATOR_THREAD_DIMENSIONS | INITIATOR_ORDER_MODE |
                     (queue->family->gfx >= 10 ? INITIATOR_TUNNEL | INITIATOR_WAVE32 : 0);
    if (!engine_known_bits(queue, "initiator", initiator, known))
        return false;
    if (!(initiator & INITIATOR_ENABLE))
        return engine_reject(queue, "its initiator lacks COMPUTE_SHADER_EN; set bit 0");
    if (queue->dies & (queue->dies - 1))
        return engine_reject(queue, "every die would run the whole grid; use an AQL dispatch");
    uint32_t rsrc2 = get(queue, COMPUTE_PGM_RSRC2);
    if (!check_registers(queue, 1u << ALWAYS | 1u << ON_SHARED | 1u << CU_MASK |
                                    (rsrc2 & RSRC2_SCRATCH_ENABLE ? 1u << WITH_SCRATCH : 0) |
                                    (initiator & INITIATOR_START_AT_ZERO ? 0 : 1u << WITH_OFFSET)))
        return false;

    vgpu_dispatch dispatch = {
        .entry = address_in(queue, COMPUTE_PGM_LO),
        .rsrc1 = get(queue, COMPUTE_PGM_RSRC1),
        .rsrc2 = rsrc2,
        .rsrc3 = get(queue, queue->family->gfx == 9 ? COMPUTE_PGM_RSRC3_GFX9 : COMPUTE_PGM_RSRC3),
        .wave32 = initiator & INITIATOR_WAVE32,
        .tmpring_size = get(queue, COMPUTE_TMPRING_SIZE),
        .scratch_base = address_in(queue, COMPUTE_DISPATCH_SCRATCH_BASE_LO),
    };
    for (uint32_t i = 0; i < COMPUTE_USER_DATA_COUNT; i++) {
        dispatch.user_data[i] = get(queue, COMPUTE_USER_DATA_0 + i);
        dispatch.user_data_set |= (uint32_t)is_set(queue, COMPUTE_USER_DATA_0 + i) << i;
    }
    set_grid(queue, size, initiator, &dispatch);
    return engine_launch(queue, VGPU_LANE_PIPE, &dispatch, scratch_address(queue, &dispatch));
}

bool pm4_dispatch_direct(vgpu_queue *queue, pm4_packet *packet)
{
    return dispatch_grid(queue, packet->body, packet->body[3]);
}

bool pm4_dispatch_indirect(vgpu_queue *queue, pm4_packet *packet)
{
    uint32_t size[3];
    engine_command(queue, VGPU_LANE_FRONT);
    return engine_known_bits(queue, "address", packet->body[0], ~3u) &&
           engine_read(queue, engine_u64(packet->body), size, sizeof size, VGPU_READ,
                       engine_route(queue)) &&
           dispatch_grid(queue, size, packet->body[2]);
}
