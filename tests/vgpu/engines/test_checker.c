/* The checker's rules one by one, and above all the ordering that passes through the host. */
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

#define REPEATS 25

static uint64_t data;

static rig_queue *open_with_queue(void)
{
    rig_open(vgpu_chip_find("gfx1100"));
    data = rig_map(VRAM, 65536);
    return pm4_queue((rig_options){0});
}

static void assert_barriers(int64_t barriers, int64_t needless)
{
    assert_int_equal(rig.counters[VGPU_BARRIERS], barriers);
    assert_int_equal(rig.counters[VGPU_NEEDLESS_BARRIERS], needless);
    assert_no_findings();
}

static void a_race_names_both_parties_once(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    PM4(queue, 0x50, DMA_SYNC | 2 << 29 | 3 << 20, 0, 0, HALVES(data), 256);
    for (int i = 0; i < 10; i++)
        pm4_launch(queue, KERNEL(READS(data, 4), WRITES(data + 100, 8)));
    PM4(queue, 0x50, DMA_SYNC | 3 << 29 | 3 << 20, HALVES(data + 104), HALVES(data + 4096), 64);
    finish(queue);
    assert_int_equal(rig.finding_count, 2);
    assert_string_equal(rig.findings[0].kernel, "listed");
    assert_string_equal(rig.findings[0].instruction, "access 3");
    assert_int_equal(rig.findings[0].address, data + 100);
    assert_string_equal(rig.findings[1].instruction, "DMA_DATA");
    assert_int_equal(rig.findings[1].address, data + 104);
    assert_non_null(strstr(rig.findings[1].other, "kernel listed on PM4 queue"));
    assert_non_null(strstr(rig.findings[1].other, "access 3"));
}

static void neighbours_shared_reads_and_atomics_overlap(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    for (uint64_t i = 0; i < 100; i++)
        pm4_launch(queue,
                   KERNEL(READS(data, 1000), WRITES(data + 4090 + i, 1), UPDATES(data + 8192, 4)));
    finish(queue);
    assert_barriers(0, 0);
    pm4_launch(queue, KERNEL(UPDATES(data + 8192, 4)));
    pm4_launch(queue, KERNEL(READS(data + 8192, 4)));
    finish(queue);
    assert_found("race");
}

static void two_mappings_are_one_buffer(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    uint64_t alias = rig_alias(data);
    pm4_launch(queue, KERNEL(WRITES(data + 9000, 4)));
    pm4_launch(queue, KERNEL(READS(alias + 9000, 4)));
    finish(queue);
    assert_int_equal(assert_found("race")->address, alias + 9000);
}

static void a_wait_orders_only_the_value_that_it_asks_for(void **state)
{
    (void)state;
    for (uint32_t asked = 1; asked <= 2; asked++) {
        rig_queue *first = open_with_queue(), *second = pm4_queue((rig_options){0});
        uint64_t flag = rig_map(VRAM, 4);
        pm4_release(first, false, flag, 1);
        pm4_launch(first, KERNEL(WRITES(data, 4)));
        pm4_release(first, false, flag, 2);
        rig_ring(first);
        AWAIT(rig_u32(flag) == 2); /* a look at VRAM that no program could take */
        pm4_wait(second, flag, asked);
        pm4_launch(second, KERNEL(WRITES(data, 4)));
        finish(second);
        assert_int_equal(rig.finding_count, asked == 1);
    }
}

/* Takes far longer than a queue needs for a launch, but never looks like waiting. */
static void keep_submitting(rig_queue *copier)
{
    for (int i = 0; i < 100; i++) {
        for (volatile int work = 0; work < 3000; work++)
            ;
        EMIT(copier, 0);
        rig_ring(copier);
    }
}

static void a_forgotten_host_wait_is_always_found(void **state)
{
    (void)state;
    for (int repeat = 0; repeat < 2 * REPEATS; repeat++) {
        bool waits = repeat % 2;
        rig_queue *first = open_with_queue(), *second = pm4_queue((rig_options){0});
        rig_queue *busy = rig_queue_of(VGPU_SDMA);
        pm4_launch(first, KERNEL(WRITES(data, 4)));
        signal_host(first);
        pm4_launch(second, KERNEL(WRITES(data, 4)));
        signal_host(second);
        rig_ring(first);
        keep_submitting(busy);
        if (waits)
            await_signal(first);
        rig_ring(second);
        await_signal(first);
        await_signal(second);
        assert_int_equal(rig.finding_count, !waits);
    }
}

static void a_spinning_host_gets_its_signal(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    for (int i = 0; i < REPEATS; i++) {
        pm4_launch(queue, KERNEL(WRITES(data, 4)));
        signal_host(queue);
        rig_ring(queue);
        while (rig_u64(SIGNAL_VALUE(queue->fence)) != queue->fence_value)
            ;
    }
    assert_no_findings();
}

static void late_work_keeps_the_ignorance_it_was_submitted_with(void **state)
{
    (void)state;
    rig_queue *first = open_with_queue(), *second = pm4_queue((rig_options){0});
    vgpu_queue_pause(second->queue, true);
    pm4_launch(second, KERNEL(WRITES(data, 4)));
    signal_host(second);
    rig_ring(second);
    pm4_launch(first, KERNEL(WRITES(data, 4)));
    finish(first);
    vgpu_queue_pause(second->queue, false);
    await_signal(second);
    assert_found("race");
}

static void the_host_can_pass_order_through_a_flag(void **state)
{
    (void)state;
    rig_queue *first = open_with_queue(), *second = pm4_queue((rig_options){0});
    uint64_t gate = rig_map(UNCACHED_SYSTEM, 4);
    pm4_wait(second, gate, 1);
    pm4_launch(second, KERNEL(WRITES(data, 4)));
    signal_host(second);
    rig_ring(second);
    pm4_launch(first, KERNEL(WRITES(data, 4)));
    finish(first);
    __atomic_store_n((uint32_t *)rig_host(gate), 1, __ATOMIC_RELEASE);
    await_signal(second);
    assert_no_findings();
}

static void the_read_pointer_is_not_completion(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    pm4_launch(queue, KERNEL(WRITES(data + 64, 4)));
    pm4_wait_idle(queue);
    rig_ring(queue);
    AWAIT(rig_u32(queue->config.rptr_va) == queue->written);
    rig_unmap(data);
    const rig_finding *finding = assert_found("unmapped-in-use");
    assert_string_equal(finding->kernel, "listed");
    assert_int_equal(finding->address, data + 64);
}

static void unmapping_without_a_wait_is_always_found(void **state)
{
    (void)state;
    for (int repeat = 0; repeat < 2 * REPEATS; repeat++) {
        bool waits = repeat % 2;
        rig_queue *queue = open_with_queue();
        pm4_launch(queue, KERNEL(WRITES(data, 4)));
        signal_host(queue);
        rig_ring(queue);
        for (volatile int work = 0; work < repeat * 200; work++)
            ;
        if (waits)
            await_signal(queue);
        rig_unmap(data);
        if (waits)
            assert_no_findings();
        else
            AWAIT(rig_found("unmapped-in-use") || queue->fault_va);
    }
}

static void a_kernel_can_release_a_flag(void **state)
{
    (void)state;
    for (unsigned scope = VGPU_SCOPE_CU; scope <= VGPU_SCOPE_SYSTEM; scope += 2) {
        for (int host_polls = 0; host_polls < 2; host_polls++) {
            rig_queue *first = open_with_queue(), *second = pm4_queue((rig_options){0});
            uint64_t flag = rig_map(UNCACHED_SYSTEM, 4);
            pm4_launch(first, KERNEL(WRITES(data, 64), {flag, 4, VGPU_ACCESS_WRITE, scope}));
            rig_ring(first);
            if (host_polls)
                AWAIT(rig_u32(flag));
            else
                pm4_wait(second, flag, 1);
            pm4_launch(second, KERNEL(WRITES(data, 64)));
            finish(second);
            finish(first);
            assert_int_equal(rig.finding_count, scope == VGPU_SCOPE_CU);
        }
    }
}

static void a_flag_orders_only_what_is_submitted_after_it(void **state)
{
    (void)state;
    for (int host_polls = 0; host_polls < 2; host_polls++) {
        rig_queue *queue = open_with_queue();
        uint64_t flag = rig_map(UNCACHED_SYSTEM, 4);
        pm4_launch(queue, KERNEL(WRITES(data, 64), UPDATES(flag, 4)));
        if (host_polls) {
            rig_ring(queue);
            AWAIT(rig_u32(flag));
        }
        pm4_launch(queue, KERNEL(WRITES(data, 64)));
        finish(queue);
        assert_int_equal(rig_found("race"), !host_polls);
    }
}

/* On some chips every store is coherent, which must not make it a flag for other data. */
static void coherent_accesses_race_unless_they_share_a_flag(void **state)
{
    (void)state;
    enum { NO_FLAG, FLAG, PLAIN_READ, ZEROING };
    for (int how = NO_FLAG; how <= ZEROING; how++) {
        rig_queue *queue = open_with_queue();
        const uint16_t device = VGPU_SCOPE_DEVICE;
        pm4_launch(queue, KERNEL({data, 256, VGPU_ACCESS_WRITE, device},
                                 {data + 512, 4, VGPU_ACCESS_WRITE, device}));
        if (how == ZEROING)
            pm4_launch(queue, KERNEL(UPDATES(data + 512, 4)));
        else
            pm4_launch(queue, KERNEL({data, 256, VGPU_ACCESS_VECTOR_READ,
                                      how == PLAIN_READ ? VGPU_SCOPE_CU : device},
                                     {data + (how == NO_FLAG ? 1024 : 512), 4,
                                      VGPU_ACCESS_VECTOR_READ, device}));
        finish(queue);
        assert_int_equal(rig_found("race"), how != FLAG);
    }
}

static void only_bytes_that_changed_under_a_loaded_line_are_stale(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    uint8_t *bytes = rig_host(data = rig_map(UNCACHED_SYSTEM, 4096));
    pm4_launch(queue, KERNEL(READS(data, 4)));
    finish(queue);
    bytes[100] = bytes[128] = 1;
    pm4_launch(queue, KERNEL(READS(data, 100), READS(data + 128, 4), READS_SCALAR(data + 512, 4)));
    finish(queue);
    assert_no_findings();
    pm4_launch(queue, KERNEL(READS(data + 96, 8)));
    finish(queue);
    assert_int_equal(assert_found("stale-vector")->address, data + 100);
    assert_string_equal(assert_found("stale-vector")->other, "the host");
}

static void an_update_in_place_does_not_hide_a_host_write(void **state)
{
    (void)state;
    for (int rewrites = 0; rewrites < 2; rewrites++) {
        rig_queue *queue = open_with_queue();
        data = rig_map(CACHED_SYSTEM, 4096);
        for (int round = 0; round < 2; round++) {
            if (rewrites)
                memset(rig_host(data), 0, 64);
            pm4_acquire(queue, INV_FIRST_LEVELS);
            pm4_launch(queue, KERNEL(READS(data, 64), WRITES(data, 64)));
            finish(queue);
        }
        assert_int_equal(rig_found("stale-l2"), rewrites);
    }
}

/* So a program that reads a result too early, or reuses its arguments, always sees it go wrong. */
static void work_starts_only_once_the_host_waits(void **state)
{
    (void)state;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        rig_queue *queue = open_with_queue(), *busy = rig_queue_of(VGPU_SDMA);
        pm4_launch(queue, KERNEL(WRITES(data, 4)));
        signal_host(queue);
        rig_ring(queue);
        keep_submitting(busy);
        assert_int_equal(rig.shader_runs, 0);
        await_signal(queue);
    }
}

static void an_invalidate_that_overtakes_the_last_reader_is_no_use(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        rig_queue *queue = open_with_queue();
        uint64_t slot = KERNEL(READS(data, 4));
        pm4_launch(queue, slot);
        if (waits)
            pm4_wait_idle(queue);
        pm4_acquire(queue, INV_FIRST_LEVELS);
        finish(queue);
        ((kernel_access *)rig_host(slot))->size = 8;
        pm4_launch(queue, slot);
        finish(queue);
        assert_int_equal(rig_found("stale-scalar"), !waits);
    }
}

static void a_copy_must_not_overtake_a_dirty_line(void **state)
{
    (void)state;
    rig_queue *compute = open_with_queue(), *copier = rig_queue_of(VGPU_SDMA);
    pm4_launch(compute, KERNEL(WRITES(data, 64)));
    pm4_release(compute, false, data + 4096, 1);
    rig_ring(compute);
    sdma_poll(copier, data + 4096, 1);
    sdma_fill(copier, data, 0, 64);
    finish(copier);
    assert_string_equal(assert_found("missing-write-back")->instruction, "SDMA FILL");
}

static void scratch_keeps_its_size_while_in_use(void **state)
{
    (void)state;
    enum { SAME_SIZE, NEW_BUFFER, AFTER_A_WAIT, IN_PLACE };
    for (int how = SAME_SIZE; how <= IN_PLACE; how++) {
        rig_queue *queue = open_with_queue();
        for (uint32_t launch = 0; launch < 2; launch++) {
            PM4(queue, 0x76, 0x210,
                HALVES((launch && how == NEW_BUFFER ? rig_map(VRAM, 65536) : data) >> 8), 0, 5);
            PM4(queue, 0x76, 0x218, 4 | (how == SAME_SIZE ? 1 : 1 + launch) << 12);
            if (how == AFTER_A_WAIT)
                pm4_wait_idle(queue);
            pm4_launch(queue, KERNEL({0}));
        }
        finish(queue);
        if (how == IN_PLACE)
            assert_found("scratch-resized");
        else
            assert_barriers(how == AFTER_A_WAIT, 0);
    }
}

static void barriers_are_counted_on_both_engines(void **state)
{
    (void)state;
    for (int chained = 0; chained < 2; chained++) {
        for (int aql = 0; aql < 2; aql++) {
            rig_queue *queue = open_with_queue();
            if (aql)
                queue = rig_queue_of(VGPU_AQL);
            for (uint64_t i = 0; i < 100; i++) {
                uint64_t kernel =
                    KERNEL(READS(data + (chained ? i * 4 : 0), 4), WRITES(data + 4 + i * 4, 4));
                if (aql) {
                    aql_launch(queue, IN_ORDER, kernel, i == 50 ? queue->fence + 64 : 0);
                } else {
                    pm4_barrier(queue);
                    pm4_launch(queue, kernel);
                }
            }
            finish(queue);
            assert_barriers(99, chained ? 0 : 99 - aql); /* the one signal needs its barrier */
        }
    }
}

static void a_host_wait_is_no_barrier_and_a_signal_alone_is_no_host_wait(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        rig_queue *queue = open_with_queue();
        for (uint64_t i = 0; i < 10; i++) {
            pm4_wait(queue, SIGNAL_VALUE(queue->fence), (uint32_t)queue->fence_value);
            pm4_launch(queue, KERNEL(WRITES(data + i / 2 * 4, 4)));
            if (waits)
                finish(queue);
            else
                signal_host(queue);
        }
        finish(queue);
        assert_barriers(waits ? 0 : 9, waits ? 0 : 4);
    }
}

static void a_barrier_that_a_packet_needs_is_needed(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    pm4_launch(queue, KERNEL(WRITES(data, 64)));
    pm4_barrier(queue);
    PM4(queue, 0x50, DMA_SYNC | 3 << 29 | 3 << 20, HALVES(data), HALVES(data + 4096), 64);
    pm4_launch(queue, KERNEL({0}));
    pm4_barrier(queue);
    pm4_write(queue, SIGNAL_VALUE(queue->fence) + 8, 1, true);
    pm4_launch(queue, KERNEL({0}));
    pm4_barrier(queue);
    pm4_launch(queue, KERNEL({0}));
    finish(queue);
    assert_barriers(3, 1);
}

static void memory_does_not_grow_with_launches(void **state)
{
    (void)state;
    rig_queue *queue = open_with_queue();
    uint64_t kernel = KERNEL(READS(data, 64), WRITES(data, 64));
    size_t used[2];
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 1000; i++) {
            pm4_barrier(queue);
            pm4_launch(queue, kernel);
            if (i % 100 == 0)
                signal_host(queue);
            if (i % 4 == 0)
                pm4_write(queue, data + 4096 + i % 64 * 8, (uint32_t)i, true);
        }
        finish(queue);
        used[round > 1] = mallinfo2().uordblks;
    }
    assert_true(used[1] < used[0] + KRM_KIB(200));
    assert_barriers(20 * 999, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_race_names_both_parties_once),
        cmocka_unit_test(neighbours_shared_reads_and_atomics_overlap),
        cmocka_unit_test(two_mappings_are_one_buffer),
        cmocka_unit_test(a_wait_orders_only_the_value_that_it_asks_for),
        cmocka_unit_test(a_forgotten_host_wait_is_always_found),
        cmocka_unit_test(a_spinning_host_gets_its_signal),
        cmocka_unit_test(late_work_keeps_the_ignorance_it_was_submitted_with),
        cmocka_unit_test(the_host_can_pass_order_through_a_flag),
        cmocka_unit_test(the_read_pointer_is_not_completion),
        cmocka_unit_test(unmapping_without_a_wait_is_always_found),
        cmocka_unit_test(a_kernel_can_release_a_flag),
        cmocka_unit_test(a_flag_orders_only_what_is_submitted_after_it),
        cmocka_unit_test(coherent_accesses_race_unless_they_share_a_flag),
        cmocka_unit_test(only_bytes_that_changed_under_a_loaded_line_are_stale),
        cmocka_unit_test(an_update_in_place_does_not_hide_a_host_write),
        cmocka_unit_test(work_starts_only_once_the_host_waits),
        cmocka_unit_test(an_invalidate_that_overtakes_the_last_reader_is_no_use),
        cmocka_unit_test(a_copy_must_not_overtake_a_dirty_line),
        cmocka_unit_test(scratch_keeps_its_size_while_in_use),
        cmocka_unit_test(barriers_are_counted_on_both_engines),
        cmocka_unit_test(a_host_wait_is_no_barrier_and_a_signal_alone_is_no_host_wait),
        cmocka_unit_test(a_barrier_that_a_packet_needs_is_needed),
        cmocka_unit_test(memory_does_not_grow_with_launches),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
