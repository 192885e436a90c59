/* The PM4 packets that move data. */
#include "vgpu/engines/pm4.h"
#include "vgpu/timeline.h"

#define DESTINATION_MASK (0xFu << 8)
#define SOURCE_CACHE_POLICY (3u << 13)

/* A write that asks for no confirmation may still be on its way when the next packet runs. */
static void begin_write(vgpu_queue *queue, bool confirmed)
{
    if (confirmed)
        engine_drain(queue, VGPU_LANE_POSTED);
    engine_command(queue, confirmed ? VGPU_LANE_FRONT : VGPU_LANE_POSTED);
}

static bool check_destination(vgpu_queue *queue, uint32_t control)
{
    uint32_t destination = control & DESTINATION_MASK;
    return destination == PM4_DATA_TO_L2 || destination == PM4_DATA_TO_MEMORY ||
           engine_reject(queue, "destination %u is not modelled; memory is 2 or 5",
                         destination >> 8);
}

bool pm4_write_data(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t *body = packet->body, same_address = 1u << 16;
    if (!engine_known_bits(queue, "control", body[0],
                           DESTINATION_MASK | same_address | PM4_DATA_CONFIRM | PM4_CACHE_POLICY) ||
        !check_destination(queue, body[0]) || !engine_known_bits(queue, "address", body[1], ~3u))
        return false;
    uint32_t dwords = body[0] & same_address ? 1 : packet->count - 3;
    begin_write(queue, body[0] & PM4_DATA_CONFIRM);
    return engine_write_data(queue, engine_u64(body + 1), body + packet->count - dwords, dwords);
}

bool pm4_copy_data(vgpu_queue *queue, pm4_packet *packet)
{
    enum { FROM_MEMORY = 1, FROM_L2, FROM_PACKET = 5, FROM_GPU_CLOCK = 9, FROM_SYSTEM_CLOCK };
    const uint32_t *body = packet->body, wide = 1u << 16;
    uint32_t source = body[0] & 0xF, size = body[0] & wide ? 8 : 4;
    if (!engine_known_bits(queue, "control", body[0],
                           0xF | DESTINATION_MASK | SOURCE_CACHE_POLICY | wide | PM4_DATA_CONFIRM |
                               PM4_CACHE_POLICY) ||
        !check_destination(queue, body[0]))
        return false;
    engine_update update = {
        .va = engine_u64(body + 3),
        .size = size,
        .operation = ENGINE_STORE,
        .value = engine_u64(body + 1),
        .is_data = true,
    };
    if (source == FROM_MEMORY || source == FROM_L2) {
        engine_command(queue, VGPU_LANE_FRONT);
        if (!engine_known_bits(queue, "source address", body[1], ~(size - 1)) ||
            !engine_read(queue, engine_u64(body + 1), &update.value, size, VGPU_READ,
                         engine_route(queue)))
            return false;
    } else if (source == FROM_GPU_CLOCK || source == FROM_SYSTEM_CLOCK) {
        update.value = engine_clock(queue);
    } else if (source != FROM_PACKET) {
        return engine_reject(queue, "source %u is not modelled", source);
    }
    begin_write(queue, body[0] & PM4_DATA_CONFIRM);
    if (engine_has(queue, PLANT_AQL_PREFETCH) && update.va - queue->ring.va < queue->ring.size)
        return true;
    return engine_signal(queue, &update);
}

/* Without the sync bit a transfer outlasts later packets, end-of-pipe events and the job's fence
 * (PAL gfx9ComputeCmdBuffer.cpp, CmdWriteTimestamp and WritePostambleCommands). Mesa's
 * radv_cs_emit_cp_dma holds that compute queues always wait, and the worse case is taken. */
static void begin_transfer(vgpu_queue *queue, uint32_t control, uint32_t command)
{
    if (control & PM4_DMA_SYNC || command & PM4_DMA_RAW_WAIT)
        engine_drain(queue, VGPU_LANE_TRANSFER);
    if (control & PM4_DMA_SYNC)
        begin_write(queue, !(command & PM4_DMA_NO_CONFIRM));
    else
        engine_command(queue, VGPU_LANE_TRANSFER);
}

/* A word that goes straight to the host's memory, and is confirmed, may be a flag that it polls. */
static bool is_flag(vgpu_queue *queue, const uint32_t *body, uint32_t size)
{
    vgpu_window window;
    vgpu_memory *memory = queue->config.memory;
    return (size == 4 || size == 8) && body[3] % size == 0 && body[0] & PM4_DMA_SYNC &&
           !(body[5] & PM4_DMA_NO_CONFIRM) && memory->find(memory, engine_u64(body + 3), &window) &&
           window.host_visible && window.mtype == VGPU_MTYPE_UC;
}

bool pm4_dma_data(vgpu_queue *queue, pm4_packet *packet)
{
    const uint32_t *body = packet->body, control = body[0], command = body[5];
    uint32_t from = control & PM4_DMA_FROM_L2, to = control & PM4_DMA_TO_L2;
    uint32_t size = command & PM4_DMA_BYTES_MASK;
    if (!engine_known_bits(queue, "control", control,
                           SOURCE_CACHE_POLICY | PM4_DMA_TO_L2 | PM4_CACHE_POLICY |
                               PM4_DMA_FROM_L2 | PM4_DMA_SYNC) ||
        !engine_known_bits(queue, "command", command,
                           PM4_DMA_BYTES_MASK | PM4_DMA_RAW_WAIT | PM4_DMA_NO_CONFIRM))
        return false;
    if (from == 1u << 29 || to == 1u << 20)
        return engine_reject(queue, "GDS is not modelled");
    if (from == PM4_DMA_FROM_DATA && (size | body[3]) % 4)
        return engine_reject(queue, "a fill's address and size must be multiples of 4");

    bool has_l2 = !queue->family->processor_bypasses_l2;
    vgpu_route read = has_l2 && from == PM4_DMA_FROM_L2 ? VGPU_ROUTE_THROUGH_L2 : VGPU_ROUTE_MEMORY;
    vgpu_route write = has_l2 && to == PM4_DMA_TO_L2 ? VGPU_ROUTE_INTO_L2 : VGPU_ROUTE_MEMORY;
    begin_transfer(queue, control, command);
    if (to == PM4_DMA_TO_NOWHERE)
        return true;
    if (is_flag(queue, body, size)) {
        engine_update update = {.va = engine_u64(body + 3),
                                .size = size,
                                .operation = ENGINE_STORE,
                                .value = body[1] * 0x100000001ull,
                                .is_data = true};
        vgpu_timeline_transfer(queue->packet_va, queue->position, from == PM4_DMA_FROM_DATA, size);
        vgpu_timeline_finish();
        return (from == PM4_DMA_FROM_DATA ||
                engine_read(queue, engine_u64(body + 1), &update.value, size, VGPU_READ, read)) &&
               engine_signal(queue, &update);
    }
    if (from == PM4_DMA_FROM_DATA)
        return engine_fill(queue, engine_u64(body + 3), body[1], size, write);
    size -= size && engine_has(queue, PLANT_SHORT_CP_DMA);
    return engine_copy(queue, engine_u64(body + 3), write, engine_u64(body + 1), read, size);
}

bool pm4_atomic_mem(vgpu_queue *queue, pm4_packet *packet)
{
    enum { SINGLE_PASS, LOOP, CONFIRM, CONTINUE };
    const uint32_t *body = packet->body;
    uint32_t command = body[0] >> 8 & 3;
    engine_update update = {
        .va = engine_u64(body + 1),
        .value = engine_u64(body + 3),
        .compare = engine_u64(body + 5),
    };
    if (!engine_known_bits(queue, "control", body[0], 0x37F | PM4_CACHE_POLICY) ||
        !engine_decode_atomic(queue, body[0] & 0x7F, &update))
        return false;
    if (command == LOOP)
        return engine_reject(queue, "looping is not modelled; wait with WAIT_REG_MEM");
    begin_write(queue, command != CONTINUE);
    for (int die = __builtin_popcount(queue->dies); die > 0; die--)
        if (!engine_signal(queue, &update))
            return false;
    return true;
}
