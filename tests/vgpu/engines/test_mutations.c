/* Each scenario is a stream with nothing to spare. It must be silent as it stands, and be reported
 * for the right reason with any one barrier, wait or cache bit deleted, on every chip, every time.
 */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

static unsigned deleted, seen;
static const char *expected;

/* The mutants' copies race on purpose. */
const char *__tsan_default_suppressions(void)
{
    return "race:engine_copy\n";
}

/* False for the one element that this run leaves out. */
static bool keep(const char *kind_without_it)
{
    if (++seen != deleted)
        return true;
    expected = kind_without_it;
    return false;
}

static unsigned bit(unsigned value, const char *kind_without_it)
{
    return keep(kind_without_it) ? value : 0;
}

static unsigned gl1(void)
{
    return rig.gfx == 10 || rig.gfx == 11 ? bit(INV_GL1, "stale-gl1") : 0;
}

static unsigned first_levels(void)
{
    unsigned scalar = bit(INV_K, "stale-scalar"), vector = bit(INV_V, "stale-vector");
    return scalar | vector | gl1();
}

static uint64_t producer(uint64_t data)
{
    return KERNEL(WRITES(data, 512));
}

static uint64_t consumer(uint64_t data)
{
    return KERNEL(READS(data, 256), READS_SCALAR(data + 256, 4));
}

static void wait_idle(rig_queue *queue)
{
    if (keep("race"))
        pm4_wait_idle(queue);
}

static void finish_both(rig_queue *first, rig_queue *second)
{
    signal_host(first);
    signal_host(second);
    rig_ring(second);
    rig_ring(first);
    await_signal(first);
    await_signal(second);
}

static void pm4_chain(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096);
    pm4_launch(queue, producer(data));
    wait_idle(queue);
    pm4_acquire(queue, first_levels());
    pm4_launch(queue, consumer(data));
    wait_idle(queue); /* write after read */
    pm4_launch(queue, KERNEL(WRITES(data + 255, 1)));
    wait_idle(queue); /* write after write */
    pm4_launch(queue, KERNEL(WRITES(data + 255, 1)));
    finish(queue);
}

static void pm4_invalidate_follows_its_wait(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096);
    pm4_launch(queue, producer(data));
    pm4_acquire(queue, INV_FIRST_LEVELS);
    pm4_wait_idle(queue);
    pm4_launch(queue, KERNEL(WRITES(data + 1024, 4)));
    pm4_acquire(queue, first_levels());
    pm4_launch(queue, consumer(data));
    finish(queue);
}

static void pm4_end_of_pipe_barrier(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096), flag = rig_map(VRAM, 4);
    pm4_launch(queue, producer(data));
    pm4_release(queue, false, flag, 1);
    if (keep("race"))
        pm4_wait(queue, flag, 1);
    pm4_acquire(queue, first_levels());
    pm4_launch(queue, consumer(data));
    finish(queue);
}

static void pm4_transfers(void)
{
    const uint32_t fill = 2 << 29 | 3 << 20, copy = 3 << 29 | 3 << 20, read_waits = 1 << 30;
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096), flag = rig_map(VRAM, 4);
    PM4(queue, 0x50, fill, 7, 0, HALVES(data + 1024), 512);
    PM4(queue, 0x50, copy, HALVES(data + 1024), HALVES(data), 512 | bit(read_waits, "race"));
    PM4(queue, 0x50, 2 << 20 | bit(DMA_SYNC, "race"), 0, 0, 0, 0, 0);
    pm4_release(queue, false, flag, 1); /* no substitute for the sync bit */
    pm4_wait(queue, flag, 1);
    pm4_launch(queue, consumer(data));
    finish(queue);
}

static void pm4_reuses_an_argument_slot(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096), slot = producer(data);
    pm4_launch(queue, slot);
    finish(queue);
    ((kernel_access *)rig_host(slot))->va += 512;
    unsigned scalar = bit(INV_K, "stale-scalar");
    pm4_acquire(queue, scalar | gl1());
    pm4_launch(queue, slot);
    finish(queue);
}

static void pm4_loads_code_over_code(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    for (int load = 0; load < 3; load++) {
        if (load == 2)
            rig_replace(rig.code);
        memset(rig_host(rig.code + 256), load, 64);
        if (load)
            pm4_acquire(queue, INV_GL1 | bit(INV_I, "stale-instruction"));
        pm4_launch(queue, KERNEL({0}));
        finish(queue);
    }
}

static void pm4_shares_cached_memory_with_the_host(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(CACHED_SYSTEM, 4096);
    pm4_launch(queue, consumer(data));
    finish(queue);
    memset(rig_host(data), 1, 512);
    unsigned actions = first_levels();
    pm4_acquire(queue, actions | bit(INV_L2, "stale-l2"));
    pm4_launch(queue, consumer(data));
    pm4_launch(queue, producer(data + 1024));
    PM4(queue, 0x49, 0x514 | bit(rig.gfx == 9 ? 1 << 15 : 1 << 21, "stale-host"), 2 << 24, 0, 0, 0,
        0, 0);
    rig_ring(queue);
    AWAIT(queue->interrupts);
}

static void pm4_processor_reads_and_writes(void)
{
    rig_queue *queue = pm4_queue((rig_options){0});
    uint64_t data = rig_map(VRAM, 4096);
    pm4_launch(queue,
               KERNEL(WRITES(data + 1024, 12), READS(data, 256), READS_SCALAR(data + 256, 4)));
    wait_idle(queue);
    if (rig.gfx == 12)
        pm4_acquire(queue, bit(WB_L2, "missing-write-back"));
    PM4(queue, 0x76, 0x240, 0, 0);
    PM4(queue, 0x16, HALVES(data + 1024), 5);
    pm4_write(queue, data + 256, 1, true);
    pm4_write(queue, data, 1, keep("race"));
    unsigned actions = first_levels();
    pm4_acquire(queue, actions | (rig.gfx == 12 ? bit(INV_L2, "stale-l2") : 0));
    pm4_launch(queue, consumer(data));
    finish(queue);
}

/* Between the L2s of two dies, or else of two GPUs. */
static void pm4_crosses_l2s(void)
{
    bool dies = rig.chip->dies > 1;
    rig_queue *first = pm4_queue((rig_options){0}),
              *second = pm4_queue((rig_options){.die = dies, .gpu = !dies});
    uint64_t data = rig_map(VRAM, 4096), flags = rig_map(UNCACHED_SYSTEM, 16);
    pm4_launch(second, consumer(data));
    pm4_release(second, false, flags, 1);
    if (keep("race"))
        pm4_wait(first, flags, 1);
    pm4_launch(first, producer(data));
    pm4_release(first, keep("missing-write-back"), flags + 8, 1);
    if (keep("race"))
        pm4_wait(second, flags + 8, 1);
    unsigned actions = first_levels();
    pm4_acquire(second, actions | bit(INV_L2, "stale-l2"));
    pm4_launch(second, consumer(data));
    finish_both(first, second);
}

static void round_trip_through_sdma(bool sdma_does_caches)
{
    rig_queue *compute = pm4_queue((rig_options){0}), *copier = rig_queue_of(VGPU_SDMA);
    uint64_t data = rig_map(VRAM, 4096), flags = rig_map(UNCACHED_SYSTEM, 16);
    pm4_launch(compute,
               KERNEL(WRITES(data, 512), READS(data + 2048, 512), READS_SCALAR(data + 2304, 4)));
    pm4_release(compute, !sdma_does_caches && keep("missing-write-back"), flags, 1);
    if (keep("race"))
        sdma_poll(copier, flags, 1);
    unsigned actions = first_levels();
    actions |= bit(INV_L2, "stale-l2");
    if (sdma_does_caches)
        sdma_caches(copier, actions | bit(WB_L2, "missing-write-back"));
    sdma_copy(copier, data + 1024, data, 512);
    if (keep("race"))
        EMIT(copier, 0);
    sdma_copy(copier, data + 2048, data + 1024, 512);
    sdma_fence(copier, flags + 8, 1);
    if (keep("race"))
        pm4_wait(compute, flags + 8, 1);
    if (!sdma_does_caches)
        pm4_acquire(compute, actions);
    pm4_launch(compute, consumer(data + 2048));
    finish_both(compute, copier);
}

static void sdma_between_dispatches(void)
{
    round_trip_through_sdma(false);
}

static void sdma_with_its_own_cache_packet(void)
{
    round_trip_through_sdma(rig.gfx >= 10);
}

static void aql_chain(void)
{
    rig_queue *queue = rig_queue_of(VGPU_AQL);
    uint64_t data = rig_map(VRAM, 4096);
    aql_launch(queue, rig.chip->dies > 1 ? bit(RELEASE_AGENT, "missing-write-back") : 0,
               producer(data), 0);
    unsigned barrier = bit(BARRIER, "race");
    aql_launch(queue, barrier | bit(ACQUIRE_AGENT, "stale-vector"), consumer(data), 0);
    aql_launch(queue, bit(BARRIER, "race"), producer(data), 0);
    finish(queue);
}

static void aql_across_queues(void)
{
    rig_queue *first = rig_queue_of(VGPU_AQL), *second = rig_queue_of(VGPU_AQL);
    uint64_t data = rig_map(VRAM, 4096), done = aql_signal(1);
    aql_launch(first, RELEASE_AGENT, producer(data), 0);
    aql_barrier(first, bit(BARRIER, "race"), 0, done);
    aql_barrier(second, 0, keep("race") ? done : 0, 0);
    aql_launch(second, bit(ACQUIRE_AGENT, "stale-scalar"), consumer(data), 0);
    finish_both(first, second);
}

static void aql_signal_covers_only_its_own_dispatch(void)
{
    rig_queue *first = rig_queue_of(VGPU_AQL), *second = rig_queue_of(VGPU_AQL);
    uint64_t data = rig_map(VRAM, 4096), done = aql_signal(1);
    aql_launch(first, RELEASE_AGENT, producer(data), 0);
    aql_launch(first, bit(BARRIER, "race") | RELEASE_AGENT, producer(data + 1024), done);
    aql_barrier(second, ACQUIRE_AGENT, done, 0);
    aql_launch(second, 0, consumer(data), 0);
    aql_launch(second, 0, consumer(data + 1024), 0);
    finish_both(first, second);
}

/* With several dies, agent scope already reaches memory. */
static unsigned system_scope(unsigned system, unsigned agent, const char *kind_without_it)
{
    if (keep(kind_without_it))
        return system;
    return rig.chip->dies > 1 ? 0 : agent;
}

static void aql_with_sdma(void)
{
    rig_queue *compute = rig_queue_of(VGPU_AQL), *copier = rig_queue_of(VGPU_SDMA);
    uint64_t data = rig_map(VRAM, 4096), produced = aql_signal(1), copied = aql_signal(1);
    aql_launch(compute, system_scope(RELEASE_SYSTEM, RELEASE_AGENT, "missing-write-back"),
               KERNEL(WRITES(data, 512), READS(data + 2048, 512)), produced);
    if (keep("race"))
        sdma_poll(copier, SIGNAL_VALUE(produced), 0);
    sdma_copy(copier, data + 2048, data, 512);
    EMIT(copier, 10 | 47u << 25, HALVES(SIGNAL_VALUE(copied)), ~0u, ~0u, 0, 0, 0);
    aql_barrier(compute, 0, keep("race") ? copied : 0, 0);
    aql_launch(compute, system_scope(ACQUIRE_SYSTEM, ACQUIRE_AGENT, "stale-l2"),
               consumer(data + 2048), 0);
    finish_both(compute, copier);
}

static void aql_invalidates_code_on_another_queue(void)
{
    rig_queue *queue = rig_queue_of(VGPU_AQL), *utility = rig_queue_of(VGPU_AQL),
              *buffer = rig_buffer();
    aql_launch(queue, IN_ORDER, KERNEL({0}), 0);
    finish(queue);
    memset(rig_host(rig.code + 256), 1, 64);
    pm4_acquire(buffer, bit(INV_I, "stale-instruction"));
    aql_pm4(utility, 0, buffer, 0);
    finish(utility);
    aql_launch(queue, IN_ORDER, KERNEL({0}), 0);
    finish(queue);
}

static void run_mutations(void **state)
{
    void (*scenario)(void) = *(void (**)(void))*state;
    const char *repeats = getenv("MUTATION_REPEATS");
    unsigned mutants = 0;
    for (long repeat = repeats ? strtol(repeats, NULL, 10) : 2; repeat > 0; repeat--) {
        FOR_EACH_CHIP(chip)
        {
            deleted = 0;
            do {
                rig_open(chip);
                seen = 0;
                scenario();
                rig_close();
                if (deleted)
                    assert_found(expected);
                else
                    assert_no_findings();
                mutants += deleted != 0;
            } while (++deleted <= seen);
        }
    }
    assert_true(mutants >= VGPU_CHIP_COUNT);
    print_message("%u mutants reported\n", mutants);
}

#define SCENARIO(function)                                       \
    {                                                            \
        #function, run_mutations, NULL, NULL, (void (*[])(void)) \
        {                                                        \
            function                                             \
        }                                                        \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(pm4_chain),
        SCENARIO(pm4_invalidate_follows_its_wait),
        SCENARIO(pm4_end_of_pipe_barrier),
        SCENARIO(pm4_transfers),
        SCENARIO(pm4_reuses_an_argument_slot),
        SCENARIO(pm4_loads_code_over_code),
        SCENARIO(pm4_shares_cached_memory_with_the_host),
        SCENARIO(pm4_processor_reads_and_writes),
        SCENARIO(pm4_crosses_l2s),
        SCENARIO(sdma_between_dispatches),
        SCENARIO(sdma_with_its_own_cache_packet),
        SCENARIO(aql_chain),
        SCENARIO(aql_across_queues),
        SCENARIO(aql_signal_covers_only_its_own_dispatch),
        SCENARIO(aql_with_sdma),
        SCENARIO(aql_invalidates_code_on_another_queue),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
