/* Signals, waits and cache actions, which mean the same on every engine. */
#include "base/pm4.h"
#include "vgpu/checker/clock.h"
#include "vgpu/engines/engine.h"
#include "vgpu/engines/poll.h"

/* A value of 4 or 8 bytes is handled through the aligned 8 bytes that hold it. */
static uint64_t *qword_of(const uint8_t *host)
{
    return (uint64_t *)((uintptr_t)host & ~(uintptr_t)7);
}

static uint64_t load_qword(const uint8_t *host)
{
    return __atomic_load_n(qword_of(host), __ATOMIC_ACQUIRE);
}

static uint64_t value_in(uint64_t qword, uint64_t va, uint32_t size)
{
    return size == 8 ? qword : (uint32_t)(qword >> (va & 4) * 8);
}

static uint64_t updated(const engine_update *update, uint64_t old)
{
    uint64_t all = ~0ull >> (64 - update->size * 8), sign = all ^ all >> 1;
    uint64_t value = update->value & all;
    switch (update->operation) {
    case ENGINE_STORE:
    case ENGINE_SWAP:
        return value;
    case ENGINE_COMPARE_SWAP:
        return old == (update->compare & all) ? value : old;
    case ENGINE_ADD:
        return (old + value) & all;
    case ENGINE_SUBTRACT:
        return (old - value) & all;
    case ENGINE_SIGNED_MIN:
        return KRM_MIN(old ^ sign, value ^ sign) ^ sign;
    case ENGINE_MIN:
        return KRM_MIN(old, value);
    case ENGINE_SIGNED_MAX:
        return KRM_MAX(old ^ sign, value ^ sign) ^ sign;
    case ENGINE_MAX:
        return KRM_MAX(old, value);
    case ENGINE_AND:
        return old & value;
    case ENGINE_OR:
        return old | value;
    case ENGINE_XOR:
        break;
    }
    return old ^ value;
}

/* Returns the aligned 8 bytes as they were. */
static uint64_t apply(const engine_update *update, uint8_t *host)
{
    uint64_t old = load_qword(host), next;
    do {
        uint64_t value = value_in(old, update->va, update->size);
        next = old ^ (value ^ updated(update, value)) << (update->va & 4) * 8;
    } while (!__atomic_compare_exchange_n(qword_of(host), &old, next, true, __ATOMIC_SEQ_CST,
                                          __ATOMIC_RELAXED));
    return old;
}

bool engine_decode_atomic(vgpu_queue *queue, uint32_t opcode, engine_update *update)
{
    /* Bit 5 widens an operation, and bit 6 drops its result. */
    uint32_t operation = opcode & 0x1F;
    if (operation != ENGINE_SWAP && operation != ENGINE_COMPARE_SWAP &&
        (operation < ENGINE_ADD || operation > ENGINE_XOR))
        return engine_reject(queue, "atomic operation %u is not modelled", opcode);
    update->operation = operation;
    update->size = opcode & 0x20 ? 8 : 4;
    return true;
}

static void begin_signal(vgpu_queue *queue, const vgpu_check_signal *signal)
{
    engine_flush_counters(queue); /* the program may exit as soon as it sees the signal */
    if (queue->checker)
        vgpu_check_signal_begin(queue->checker, signal);
    bool reaches_host = !signal->part || signal->part->host_visible;
    bool tells_of_dispatch = !signal->is_data || queue->gap.waited;
    if (reaches_host && tells_of_dispatch && queue->gap.host_may_know_from == UINT64_MAX)
        queue->gap.host_may_know_from = engine_submitted(queue);
}

static void end_signal(vgpu_queue *queue, const vgpu_check_signal *signal)
{
    if (queue->checker)
        vgpu_check_signal_end(queue->checker, signal);
}

bool engine_signal(vgpu_queue *queue, const engine_update *update)
{
    vgpu_window part;
    if (!engine_translate_value(queue, update->va, update->size, VGPU_WRITE, &part))
        return false;
    vgpu_check_signal signal = {
        .part = &part,
        .route = engine_route(queue),
        .is_data = update->is_data,
        .accumulates = update->operation != ENGINE_STORE,
    };
    begin_signal(queue, &signal);
    uint64_t previous = apply(update, part.host);
    end_signal(queue, &signal);

    engine_gap *gap = &queue->gap;
    if (!update->is_data && gap->signal_count < KRM_COUNT(gap->signals)) {
        gap->signals[gap->signal_count].host = part.host;
        gap->signals[gap->signal_count++].previous = previous;
    }
    poll_nudge();
    return true;
}

bool engine_store(vgpu_queue *queue, uint64_t va, uint32_t size, uint64_t value)
{
    return engine_signal(
        queue, &(engine_update){.va = va, .size = size, .operation = ENGINE_STORE, .value = value});
}

bool engine_write_data(vgpu_queue *queue, uint64_t va, const uint32_t *data, uint32_t dwords)
{
    /* Whoever polls a longer write can only rely on its end. */
    uint32_t last = dwords >= 2 && (va + dwords * 4ull) % 8 == 0 ? 2 : 1, first = dwords - last;
    return engine_write(queue, va, data, first * 4ull, engine_route(queue)) &&
           engine_signal(queue, &(engine_update){
                                    .va = va + first * 4ull,
                                    .size = last * 4,
                                    .operation = ENGINE_STORE,
                                    .value = last == 2 ? engine_u64(data + first) : data[first],
                                    .is_data = true,
                                });
}

static void tell_kernel(vgpu_queue *queue, bool wakes_host)
{
    vgpu_check_signal signal = {.wakes_host = wakes_host};
    begin_signal(queue, &signal);
    end_signal(queue, &signal);
}

void engine_interrupt(vgpu_queue *queue, uint32_t id, bool wakes_host)
{
    tell_kernel(queue, wakes_host);
    if (!engine_has(queue, PLANT_LOST_INTERRUPTS))
        queue->config.events->interrupt(queue->config.context, id);
}

void engine_kernel_fence(vgpu_queue *queue, uint64_t value)
{
    tell_kernel(queue, false);
    plants_refresh(queue, PLANT_EARLY_FLUSH);
    queue->config.events->fence(queue->config.context, value);
    poll_nudge();
}

bool engine_holds(const engine_condition *condition, uint64_t value)
{
    uint64_t sign = condition->is_signed ? 1ull << 63 : 0;
    uint64_t left = (value & condition->mask) ^ sign, right = condition->reference ^ sign;
    switch (condition->test) {
    case ENGINE_LESS:
        return left < right;
    case ENGINE_AT_MOST:
        return left <= right;
    case ENGINE_EQUAL:
        return left == right;
    case ENGINE_NOT_EQUAL:
        return left != right;
    case ENGINE_AT_LEAST:
        return left >= right;
    case ENGINE_GREATER:
        return left > right;
    default:
        return true;
    }
}

static bool qword_passes(const void *context, uint64_t qword)
{
    const engine_condition *condition = context;
    return engine_holds(condition, value_in(qword, condition->va, condition->size));
}

typedef struct memory_wait {
    vgpu_queue *queue;
    const engine_condition *conditions;
    vgpu_window parts[ENGINE_MAX_CONDITIONS];
    size_t count, passed;
    uint64_t generation;
} memory_wait;

static bool wait_is_over(void *context)
{
    memory_wait *wait = context;
    for (wait->passed = 0; wait->passed < wait->count; wait->passed++)
        if (qword_passes(&wait->conditions[wait->passed],
                         load_qword(wait->parts[wait->passed].host)))
            return true;
    return wait->queue->stop || wait->queue->config.memory->generation != wait->generation;
}

bool engine_wait(vgpu_queue *queue, const engine_condition *conditions, size_t count)
{
    memory_wait wait = {.queue = queue, .conditions = conditions, .count = count};
    do {
        wait.generation = queue->config.memory->generation;
        for (size_t i = 0; i < count; i++) {
            if (conditions[i].test >= ENGINE_TEST_COUNT)
                return engine_reject(queue, "comparison %u is reserved", conditions[i].test);
            if (!engine_translate_value(queue, conditions[i].va, conditions[i].size, VGPU_READ,
                                        &wait.parts[i]))
                return false;
        }
        if (!wait_is_over(&wait)) {
            engine_flush_counters(queue);
            poll_until(wait_is_over, &wait);
        }
        if (queue->stop)
            return false;
    } while (wait.passed == count);

    const engine_condition *condition = &conditions[wait.passed];
    const vgpu_window *part = &wait.parts[wait.passed];
    /* Waiting for the queue's own signal is a barrier by other means. */
    for (unsigned i = 0; i < queue->gap.signal_count; i++)
        if (queue->gap.signals[i].host == part->host &&
            !qword_passes(condition, queue->gap.signals[i].previous))
            queue->gap.waited = true;
    if (queue->checker)
        vgpu_check_wait(queue->checker, part, qword_passes, condition);
    return true;
}

void engine_drain(vgpu_queue *queue, vgpu_lane lane)
{
    queue->gap.waited |= lane == VGPU_LANE_PIPE;
    if (queue->checker)
        vgpu_check_drain(queue->checker, lane);
}

void engine_caches(vgpu_queue *queue, vgpu_lane lane, uint32_t actions)
{
    if (actions & VGPU_WRITE_BACK)
        plants_refresh(queue, PLANT_STALE_L2);
    if (queue->checker && actions)
        vgpu_check_caches(queue->checker, lane, actions, queue->dies);
}

bool engine_decode_gcr(vgpu_queue *queue, uint32_t gcr, uint32_t *out_actions)
{
    /* Left out: actions on a range of addresses, and discarding. */
    const uint32_t sequence = 3u << 16;
    const uint32_t known = PM4_GCR_GLI_INV | PM4_GCR_GLM_WB | PM4_GCR_GLM_INV | PM4_GCR_GLK_WB |
                           PM4_GCR_GLK_INV | PM4_GCR_GLV_INV | PM4_GCR_GL1_INV | PM4_GCR_GL2_INV |
                           PM4_GCR_GL2_WB | sequence;
    *out_actions = (gcr & PM4_GCR_GLI_INV ? VGPU_INVALIDATE(INSTRUCTION) : 0) |
                   (gcr & PM4_GCR_GLK_INV ? VGPU_INVALIDATE(SCALAR) : 0) |
                   (gcr & PM4_GCR_GLV_INV ? VGPU_INVALIDATE(VECTOR) : 0) |
                   (gcr & PM4_GCR_GL1_INV ? VGPU_INVALIDATE(GL1) : 0) |
                   (gcr & PM4_GCR_GL2_INV ? VGPU_INVALIDATE(L2) : 0) |
                   (gcr & PM4_GCR_GL2_WB ? VGPU_WRITE_BACK : 0);
    return engine_known_bits(queue, "GCR_CNTL", gcr, known);
}

uint64_t engine_clock(const vgpu_queue *queue)
{
    /* Runtimes take a timestamp of zero for none. */
    return queue->config.modelled_ps ? 1 + *queue->config.modelled_ps / 10000 : vgpu_now_ns() / 10;
}
