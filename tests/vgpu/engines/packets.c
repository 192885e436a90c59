#include "tests/vgpu/engines/packets.h"

static uint32_t bit_if(unsigned condition, unsigned bit)
{
    return condition ? 1u << bit : 0;
}

static uint32_t gcr(unsigned actions)
{
    return bit_if(actions & INV_I, 0) | bit_if(actions & INV_K, 7) | bit_if(actions & INV_V, 8) |
           bit_if(actions & INV_GL1, 9) | bit_if(actions & INV_L2, 14) |
           bit_if(actions & WB_L2, 15);
}

void pm4_program(rig_queue *queue)
{
    PM4(queue, 0x76, 0x207, 64, 1, 1);
    PM4(queue, 0x76, 0x20C, HALVES((rig.code + 256) >> 8));
    PM4(queue, 0x76, 0x212, 0, 2 << 1);
    PM4(queue, 0x76, rig.gfx == 9 ? 0x22D : 0x228, 0);
}

rig_queue *pm4_queue(rig_options options)
{
    rig_queue *queue = rig_queue_with(VGPU_PM4, options);
    pm4_program(queue);
    return queue;
}

void pm4_launch(rig_queue *queue, uint64_t arguments)
{
    PM4(queue, 0x76, 0x240, HALVES(arguments));
    PM4(queue, 0x15, 1, 1, 1, 5);
}

void pm4_wait_idle(rig_queue *queue)
{
    PM4(queue, 0x46, 0x407);
}

void pm4_acquire(rig_queue *queue, unsigned actions)
{
    uint32_t control = bit_if(actions & INV_I, 29) | bit_if(actions & INV_K, 27) |
                       bit_if(actions & INV_V, 22) | bit_if(actions & INV_L2, 23) |
                       bit_if(actions & WB_L2, 18);
    if (rig.gfx == 9)
        PM4(queue, 0x58, control, ~0u, 0xFF, 0, 0, 10);
    else
        PM4(queue, 0x58, 0, ~0u, 0xFF, 0, 0, 10, gcr(actions));
}

void pm4_barrier(rig_queue *queue)
{
    pm4_wait_idle(queue);
    pm4_acquire(queue, INV_FIRST_LEVELS);
}

void pm4_release(rig_queue *queue, bool write_back, uint64_t va, uint32_t value)
{
    PM4(queue, 0x49, 0x514 | bit_if(write_back, rig.gfx == 9 ? 15 : 21), 1u << 29, HALVES(va),
        value, 0, 0);
}

void pm4_wait(rig_queue *queue, uint64_t va, uint32_t at_least)
{
    PM4(queue, 0x3C, 0x15, HALVES(va), at_least, ~0u, 4);
}

void pm4_write(rig_queue *queue, uint64_t va, uint32_t value, bool confirm)
{
    PM4(queue, 0x37, 5 << 8 | bit_if(confirm, 20), HALVES(va), value);
}

void pm4_call(rig_queue *queue, const rig_queue *buffer, uint32_t flags)
{
    PM4(queue, 0x3F, HALVES(buffer->config.ring_va), (uint32_t)buffer->written | 1 << 23 | flags);
}

void sdma_copy(rig_queue *queue, uint64_t to, uint64_t from, uint32_t size)
{
    EMIT(queue, 1, size - 1, 0, HALVES(from), HALVES(to));
}

void sdma_fill(rig_queue *queue, uint64_t to, uint32_t pattern, uint32_t size)
{
    EMIT(queue, 11 | 2u << 30, HALVES(to), pattern, size - 4);
}

void sdma_fence(rig_queue *queue, uint64_t va, uint32_t value)
{
    EMIT(queue, 5 | (rig.gfx == 9 ? 0 : 3 << 16), HALVES(va), value);
}

void sdma_poll(rig_queue *queue, uint64_t va, uint32_t equal_to)
{
    EMIT(queue, 8 | 3 << 28 | 1u << 31, HALVES(va), equal_to, ~0u, 0x0FFF0004);
}

void sdma_caches(rig_queue *queue, unsigned actions)
{
    EMIT(queue, 17 | 1 << 8, 0, gcr(actions) << 16, 0, 0);
}

uint64_t aql_signal(int64_t value)
{
    uint64_t signal = rig_map(UNCACHED_SYSTEM, 64);
    *(int64_t *)rig_host(SIGNAL_VALUE(signal)) = value;
    return signal;
}

void aql_launch(rig_queue *queue, unsigned header, uint64_t arguments, uint64_t completion)
{
    const uint32_t *descriptor = rig_host(rig.code);
    EMIT(queue, 2 | header | 1 << 16, 64 | 1 << 16, 1, 64, 1, 1, descriptor[1], descriptor[0],
         HALVES(rig.code), HALVES(arguments), 0, 0, HALVES(completion));
}

void aql_barrier(rig_queue *queue, unsigned header, uint64_t dependency, uint64_t completion)
{
    EMIT(queue, 3 | header, 0, 0, 0, HALVES(dependency), 0, 0, 0, 0, 0, 0, 0, 0,
         HALVES(completion));
}

void aql_pm4(rig_queue *queue, unsigned header, const rig_queue *buffer, uint64_t completion)
{
    EMIT(queue, header | 1 << 16, 0xC0023F00, HALVES(buffer->config.ring_va),
         (uint32_t)buffer->written | 1 << 23, 10, 0, 0, 0, 0, 0, 0, 0, 0, HALVES(completion));
}

void signal_host(rig_queue *queue)
{
    uint64_t va = SIGNAL_VALUE(queue->fence);
    if (queue->config.engine == VGPU_AQL) {
        queue->fence_value--;
        aql_barrier(queue, BARRIER | RELEASE_SYSTEM, 0, queue->fence);
    } else if (queue->config.engine == VGPU_PM4) {
        pm4_release(queue, true, va, (uint32_t)++queue->fence_value);
    } else {
        sdma_fence(queue, va, (uint32_t)++queue->fence_value);
    }
}

void await_signal(rig_queue *queue)
{
    AWAIT(rig_u64(SIGNAL_VALUE(queue->fence)) == queue->fence_value);
}

void finish(rig_queue *queue)
{
    signal_host(queue);
    rig_ring(queue);
    await_signal(queue);
}
