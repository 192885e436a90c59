/* The AQL processor, which is firmware on a real chip. Sources: ROCr hsa.h and amd_aql_queue.cpp;
 * LLVM AMDGPUUsage.rst, "Kernel Dispatch" and "Initial Kernel Execution State". */
#include <string.h>

#include "base/amdhsa.h"
#include "vgpu/engines/pm4.h"

/* What the firmware stores in the queue's inactive signal (ROCr, DynamicQueueEventsHandler). */
#define NEEDS_WAVE64_SCRATCH 0x001
#define SCRATCH_CAN_BE_FREED 0x200
#define NEEDS_WAVE32_SCRATCH 0x400
/* A kernel that preloads arguments starts with code for firmware that cannot. */
#define PRELOAD_PROLOGUE_BYTES 256

typedef union aql_packet {
    struct {
        uint16_t header, format;
    };
    amdhsa_dispatch_packet dispatch;
    amdhsa_barrier_packet barrier;
    amdhsa_pm4_packet pm4;
    amdhsa_barrier_value_packet barrier_value;
} aql_packet;
_Static_assert(sizeof(aql_packet) == 64, "AQL packet");

static aql_packet *slot(const vgpu_queue *queue, uint64_t index)
{
    return (aql_packet *)queue->ring.host + index % queue->ring_units;
}

/* Producers ring out of order and may overwrite each other's doorbell, so it only says that there
 * is something to look for: a packet is submitted once its header is valid. */
uint64_t aql_submitted(vgpu_queue *queue)
{
    uint64_t known = queue->submitted, rung = *queue->config.doorbell + 1;
    const uint64_t *write_index =
        (uint64_t *)__atomic_load_n(&queue->write_pointer, __ATOMIC_ACQUIRE);
    if (!write_index)
        return rung;
    if (atomic_exchange(&queue->last_doorbell, rung) != rung)
        queue->announced = KRM_MAX(rung, __atomic_load_n(write_index, __ATOMIC_ACQUIRE));
    uint64_t limit = KRM_MIN(KRM_MAX(queue->announced, rung), queue->retired + queue->ring_units);
    uint64_t end = known;
    while (end < limit && (__atomic_load_n(&slot(queue, end)->header, __ATOMIC_ACQUIRE) & 0xFF) !=
                              AMDHSA_PACKET_INVALID)
        end++;
    while (known < end && !atomic_compare_exchange_weak(&queue->submitted, &known, end))
        ;
    return KRM_MAX(known, end);
}

static bool read_queue(vgpu_queue *queue, amdhsa_queue *out, uint64_t *out_va)
{
    const uint32_t offset = offsetof(amdhsa_queue, read_index);
    *out_va = queue->config.rptr_va - offset;
    if (!engine_peek(queue, *out_va, out, sizeof *out))
        return false;
    return out->read_index_offset == offset ||
           engine_reject(queue, "the read index is not in an amd_queue_t; store %u after it",
                         offset);
}

/* Updates a signal's value, and wakes whoever sleeps on it. */
static bool send_signal(vgpu_queue *queue, uint64_t handle, engine_operation operation,
                        uint64_t value)
{
    /* Once the value has changed, the host may free the signal. */
    amdhsa_signal signal;
    const size_t start = offsetof(amdhsa_signal, mailbox),
                 end = offsetof(amdhsa_signal, start_time);
    if (!engine_peek(queue, handle + start, (char *)&signal + start, end - start) ||
        !engine_signal(queue, &(engine_update){
                                  .va = handle + offsetof(amdhsa_signal, value),
                                  .size = 8,
                                  .operation = operation,
                                  .value = value,
                              }))
        return false;
    if (!signal.mailbox)
        return true;
    if (!engine_store(queue, signal.mailbox, 8, signal.event_id))
        return false;
    engine_interrupt(queue, signal.event_id, false);
    return true;
}

static engine_condition signal_is_zero(uint64_t handle)
{
    return (engine_condition){
        .va = handle + offsetof(amdhsa_signal, value),
        .size = 8,
        .test = ENGINE_EQUAL,
        .mask = ~0ull,
    };
}

static void wait_for_earlier_packets(vgpu_queue *queue)
{
    queue->gap.waited = true;
    if (queue->checker)
        vgpu_check_drain_events(queue->checker);
}

/* Stops for the runtime, as the firmware does about scratch, until `resume` holds. */
static bool ask_runtime(vgpu_queue *queue, uint64_t inactive_signal, uint64_t code,
                        engine_condition resume)
{
    wait_for_earlier_packets(queue);
    engine_command(queue, VGPU_LANE_FRONT);
    return send_signal(queue, inactive_signal, ENGINE_STORE, code) &&
           engine_wait(queue, &resume, 1);
}

static bool obtain_scratch(vgpu_queue *queue, uint32_t private_bytes, bool wave32,
                           amdhsa_queue *state, uint64_t *state_va)
{
    while (read_queue(queue, state, state_va)) {
        uint64_t lane_bytes = (uint64_t)state->scratch_wave64_lane_bytes * (wave32 ? 2 : 1);
        if (!private_bytes ||
            (private_bytes <= lane_bytes && state->tmpring_size & TMPRING_WAVES_MASK))
            return true;
        if (!state->inactive_signal)
            return engine_reject(queue,
                                 "it needs %u bytes of scratch a lane, and the queue has neither "
                                 "that much nor an inactive signal to ask for more",
                                 private_bytes);
        if (!ask_runtime(queue, state->inactive_signal,
                         wave32 ? NEEDS_WAVE32_SCRATCH : NEEDS_WAVE64_SCRATCH,
                         signal_is_zero(state->inactive_signal)))
            return false;
    }
    return false;
}

static bool set_user_data(vgpu_queue *queue, const amdhsa_dispatch_packet *packet,
                          const amdhsa_descriptor *kernel, const amdhsa_queue *state,
                          uint64_t state_va, vgpu_dispatch *dispatch)
{
    uint64_t index = queue->position - 1;
    uint32_t private_bytes = (uint32_t)krm_align_up(packet->private_bytes, 4);
    const struct {
        const void *value;
        uint32_t dwords;
    } properties[] = {
        {state->scratch_descriptor, 4},
        {&queue->packet_va, 2},
        {&state_va, 2},
        {&packet->kernarg, 2},
        {&index, 2},
        {&state->scratch_base, 2},
        {&private_bytes, 1},
    };
    uint32_t count = 0;
    for (size_t i = 0; i < KRM_COUNT(properties); i++) {
        if (kernel->properties >> i & 1) {
            memcpy(dispatch->user_data + count, properties[i].value, properties[i].dwords * 4ul);
            count += properties[i].dwords;
        }
    }
    /* The firmware fills in INDEX_STRIDE with the wave's size (ROCr FillBufRsrcWord3_Gfx10). */
    if (kernel->properties & AMDHSA_SCRATCH_DESCRIPTOR && queue->family->gfx >= 10)
        dispatch->user_data[3] |= (dispatch->wave32 ? 2u : 3u) << 21;
    uint32_t preload = kernel->preload & 0x7F;
    if (preload) {
        if (!queue->family->preloads_arguments || count + preload > COMPUTE_USER_DATA_COUNT)
            return engine_reject(queue, "%s cannot preload %u dwords of arguments",
                                 queue->config.chip->name, preload);
        if (!engine_read(queue, packet->kernarg + (kernel->preload >> 7) * 4ull,
                         dispatch->user_data + count, preload * 4ull, VGPU_READ,
                         engine_route(queue)))
            return false;
        dispatch->entry += PRELOAD_PROLOGUE_BYTES;
    }
    dispatch->user_data_set = (1u << (count + preload)) - 1;
    return true;
}

static bool set_shape(vgpu_queue *queue, const amdhsa_dispatch_packet *packet,
                      const amdhsa_descriptor *kernel, vgpu_dispatch *dispatch)
{
    if (packet->dimensions < 1 || packet->dimensions > 3)
        return engine_reject(queue, "it has %u dimensions, not 1 to 3", packet->dimensions);
    if (packet->lds_bytes > queue->config.chip->lds_bytes || packet->lds_bytes < kernel->lds_bytes)
        return engine_reject(
            queue, "its %u bytes of LDS must lie between the kernel's %u and the chip's %u",
            packet->lds_bytes, kernel->lds_bytes, queue->config.chip->lds_bytes);
    if (packet->private_bytes < kernel->private_bytes)
        return engine_reject(queue, "its %u bytes of scratch are fewer than the kernel's %u",
                             packet->private_bytes, kernel->private_bytes);
    for (unsigned i = 0; i < 3; i++) {
        dispatch->block[i] = packet->block[i];
        engine_split_grid(dispatch, i, packet->grid[i]);
    }
    uint32_t lds_units = (uint32_t)krm_div_up(packet->lds_bytes, queue->family->lds_granule);
    dispatch->rsrc2 = (kernel->rsrc2 & ~RSRC2_LDS_MASK) | lds_units << RSRC2_LDS_SHIFT;
    return true;
}

/* An agent's dies have an L2 each, so there agent scope reaches as far as system scope. */
static bool reaches_l2(const vgpu_queue *queue, uint32_t scope)
{
    return scope == AMDHSA_SCOPE_SYSTEM ||
           (scope == AMDHSA_SCOPE_AGENT && queue->config.chip->dies > 1);
}

static void acquire(vgpu_queue *queue, uint16_t header)
{
    uint32_t scope = header >> AMDHSA_HEADER_ACQUIRE_SHIFT & 3;
    if (scope == AMDHSA_SCOPE_SYSTEM)
        plants_refresh(queue, PLANT_NARROW_SCOPE);
    if (scope != AMDHSA_SCOPE_NONE)
        engine_caches(queue, VGPU_LANE_FRONT,
                      VGPU_INVALIDATE(SCALAR) | VGPU_INVALIDATE(VECTOR) | VGPU_INVALIDATE(GL1) |
                          (reaches_l2(queue, scope) ? VGPU_INVALIDATE(L2) : 0));
}

/* Only a dispatch outlasts the packet processor. Its signal says nothing of earlier packets,
 * unless its barrier bit put it behind them (ROCr hsa.h, HSA_PACKET_HEADER_BARRIER). */
static vgpu_lane lane_of(const amdhsa_dispatch_packet *packet)
{
    if ((packet->header & 0xFF) != AMDHSA_PACKET_DISPATCH)
        return VGPU_LANE_FRONT;
    return packet->completion_signal ? VGPU_LANE_ALONE : VGPU_LANE_PIPE;
}

static bool run_dispatch(vgpu_queue *queue, const amdhsa_dispatch_packet *packet)
{
    amdhsa_descriptor kernel;
    amdhsa_queue state;
    uint64_t state_va;
    acquire(queue, packet->header);
    engine_command(queue, VGPU_LANE_FRONT);
    /* Under --null the descriptor may be missing, since runtimes upload code with a kernel. */
    if (queue->config.null) {
        /* So a wave has the chip's usual size, which decides how much scratch it needs. */
        kernel = (amdhsa_descriptor){.properties = queue->family->gfx >= 10 ? AMDHSA_WAVE32 : 0};
        if (!engine_translate(queue, packet->descriptor, sizeof kernel, VGPU_READ,
                              &(vgpu_window){0}))
            return false;
    } else if (!engine_known_bits(queue, "kernel object", (uint32_t)packet->descriptor, ~63u) ||
               !engine_read(queue, packet->descriptor, &kernel, sizeof kernel, VGPU_READ,
                            VGPU_ROUTE_FETCH)) {
        return false;
    }
    vgpu_dispatch dispatch = {
        .entry = packet->descriptor + (uint64_t)kernel.entry_offset,
        .rsrc1 = kernel.rsrc1,
        .rsrc3 = kernel.rsrc3,
        .wave32 = kernel.properties & AMDHSA_WAVE32,
    };
    if (!set_shape(queue, packet, &kernel, &dispatch) ||
        !obtain_scratch(queue, packet->private_bytes, dispatch.wave32, &state, &state_va) ||
        !set_user_data(queue, packet, &kernel, &state, state_va, &dispatch))
        return false;
    dispatch.tmpring_size = state.tmpring_size;
    dispatch.scratch_base = state.scratch_base;
    if (!engine_launch(queue, lane_of(packet), &dispatch,
                       packet->private_bytes ? state.scratch_base : 0))
        return false;
    if (!packet->private_bytes || !(state.properties & AMDHSA_QUEUE_USE_SCRATCH_ONCE))
        return true;
    return ask_runtime(queue, state.inactive_signal, SCRATCH_CAN_BE_FREED,
                       (engine_condition){
                           .va = state_va + offsetof(amdhsa_queue, properties),
                           .size = 4,
                           .test = ENGINE_EQUAL,
                           .mask = AMDHSA_QUEUE_USE_SCRATCH_ONCE,
                       });
}

static bool run_barrier(vgpu_queue *queue, const amdhsa_barrier_packet *packet, bool any)
{
    engine_condition conditions[ENGINE_MAX_CONDITIONS];
    size_t count = 0;
    for (size_t i = 0; i < KRM_COUNT(packet->signals); i++)
        if (packet->signals[i])
            conditions[count++] = signal_is_zero(packet->signals[i]);
    if (any)
        return count ? engine_wait(queue, conditions, count)
                     : engine_reject(queue, "it names no signal, so it would wait for ever");
    for (size_t i = 0; i < count; i++)
        if (!engine_wait(queue, &conditions[i], 1))
            return false;
    return true;
}

static bool run_barrier_value(vgpu_queue *queue, const amdhsa_barrier_value_packet *packet)
{
    static const engine_test tests[] = {ENGINE_EQUAL, ENGINE_NOT_EQUAL, ENGINE_LESS,
                                        ENGINE_AT_LEAST};
    if (packet->condition >= KRM_COUNT(tests))
        return engine_reject(queue, "condition %u is reserved", packet->condition);
    engine_condition condition = signal_is_zero(packet->signal);
    condition.test = tests[packet->condition];
    condition.reference = packet->value;
    condition.mask = packet->mask;
    condition.is_signed = true;
    return !packet->signal || engine_wait(queue, &condition, 1);
}

static bool run_pm4(vgpu_queue *queue, const amdhsa_pm4_packet *packet)
{
    if (packet->remaining_dwords != 10)
        return engine_reject(queue, "the dword after its jump must be 10");
    acquire(queue, packet->header);
    return pm4_run_jump(queue, packet->jump);
}

static const char *name_of(const aql_packet *packet)
{
    switch (packet->header & 0xFF) {
    case AMDHSA_PACKET_DISPATCH:
        return "AQL KERNEL_DISPATCH";
    case AMDHSA_PACKET_BARRIER_AND:
        return "AQL BARRIER_AND";
    case AMDHSA_PACKET_BARRIER_OR:
        return "AQL BARRIER_OR";
    case AMDHSA_PACKET_VENDOR:
        if (packet->format == AMDHSA_VENDOR_PM4)
            return "AQL PM4_IB";
        return packet->format == AMDHSA_VENDOR_BARRIER_VALUE ? "AQL BARRIER_VALUE" : NULL;
    default:
        return NULL;
    }
}

static bool run_packet(vgpu_queue *queue, const aql_packet *packet)
{
    uint16_t header = packet->header;
    uint32_t type = header & 0xFF;
    if (!engine_known_bits(queue, "header", header, 0x1FFF))
        return false;
    if ((header >> AMDHSA_HEADER_ACQUIRE_SHIFT & 3) == 3 ||
        (header >> AMDHSA_HEADER_RELEASE_SHIFT & 3) == 3)
        return engine_reject(queue, "fence scope 3 is reserved");
    if (header & AMDHSA_HEADER_BARRIER)
        wait_for_earlier_packets(queue);
    if (type == AMDHSA_PACKET_DISPATCH)
        return run_dispatch(queue, &packet->dispatch);
    if (type == AMDHSA_PACKET_VENDOR && packet->format == AMDHSA_VENDOR_PM4)
        return run_pm4(queue, &packet->pm4);
    engine_command(queue, VGPU_LANE_FRONT);
    if (type == AMDHSA_PACKET_VENDOR
            ? !run_barrier_value(queue, &packet->barrier_value)
            : !run_barrier(queue, &packet->barrier, type == AMDHSA_PACKET_BARRIER_OR))
        return false;
    acquire(queue, header); /* a barrier acquires what it waited for */
    return true;
}

static bool record_times(vgpu_queue *queue, uint64_t handle, uint64_t start)
{
    amdhsa_queue state;
    uint64_t state_va, times[] = {start, engine_clock(queue)};
    vgpu_window part;
    if (!read_queue(queue, &state, &state_va))
        return false;
    if (!(state.properties & AMDHSA_QUEUE_PROFILING))
        return true;
    if (!engine_translate_value(queue, handle + offsetof(amdhsa_signal, start_time), sizeof times,
                                VGPU_WRITE, &part))
        return false;
    memcpy(part.host, times, sizeof times);
    return true;
}

static bool complete(vgpu_queue *queue, const aql_packet *packet, uint64_t start)
{
    vgpu_lane lane = lane_of(&packet->dispatch);
    uint64_t signal = packet->dispatch.completion_signal;
    if (reaches_l2(queue, packet->header >> AMDHSA_HEADER_RELEASE_SHIFT & 3))
        engine_caches(queue, lane, VGPU_WRITE_BACK);
    if (!signal)
        return true;
    engine_command(queue, lane);
    return record_times(queue, signal, start) && send_signal(queue, signal, ENGINE_SUBTRACT, 1);
}

void aql_run_ring(vgpu_queue *queue)
{
    uint64_t submitted = 0;
    while (!queue->stop && engine_await_packet(queue, &submitted)) {
        aql_packet *in_ring = slot(queue, queue->position), packet = *in_ring;
        queue->packet_va = queue->ring.va + queue->position++ % queue->ring_units * sizeof packet;
        const char *name = name_of(&packet);
        queue->packet = name ? name : "an unknown packet";
        if (!name) {
            engine_reject(queue, "type %u with format %u is not modelled", packet.header & 0xFF,
                          packet.format);
            return;
        }
        uint64_t start = packet.dispatch.completion_signal ? engine_clock(queue) : 0;
        if (!run_packet(queue, &packet))
            return;
        /* The slot is held until now, because a kernel may read its own packet. */
        __atomic_store_n(&in_ring->header, AMDHSA_PACKET_INVALID, __ATOMIC_RELEASE);
        queue->retired = queue->position;
        queue->packet = name;
        if (!engine_publish_position(queue, queue->position) || !complete(queue, &packet, start))
            return;
    }
}
