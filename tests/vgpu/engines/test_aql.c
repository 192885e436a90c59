/* What AQL packets do, and which ones stop the queue. */
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

static void store(uint64_t va, uint64_t value)
{
    __atomic_store_n((uint64_t *)rig_host(va), value, __ATOMIC_RELEASE);
}

static void a_dispatch_follows_the_abi(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_AQL);
        uint32_t *descriptor = rig_host(rig.code), *fields = rig_host(queue->state);
        descriptor[11] = 3, descriptor[12] = 1, descriptor[13] = 15 << 1;
        descriptor[14] = 0x7F | (rig.gfx == 9 ? 0 : 1 << 10);
        memcpy(fields + 36, (uint32_t[]){11, 12, 13, 14, 15, 16}, 24);
        fields[45] = 8; /* profiling */
        uint64_t signal = aql_signal(5), mailbox = rig_map(UNCACHED_SYSTEM, 8);
        store(signal + 16, mailbox);
        store(signal + 24, 21);
        aql_barrier(queue, 0, 0, 0);
        EMIT(queue, 2 | IN_ORDER | 3 << 16, 8 | 4 << 16, 2, 20, 8, 3, 0, 2561, HALVES(rig.code),
             0x1230, 4, 0, 0, HALVES(signal));
        rig_ring(queue);
        AWAIT(queue->interrupts);

        const vgpu_dispatch *seen = &rig.last_dispatch;
        uint32_t index_stride = rig.gfx >= 10 ? 2 << 21 : 0;
        const uint32_t user_data[] = {11,
                                      12,
                                      13,
                                      14 | index_stride,
                                      HALVES(queue->config.ring_va + 64),
                                      HALVES(queue->state),
                                      0x1230,
                                      4,
                                      1,
                                      0,
                                      15,
                                      16,
                                      0};
        assert_memory_equal(seen->user_data, user_data, sizeof user_data);
        assert_int_equal(seen->user_data_set, 0x7FFF);
        assert_int_equal(seen->entry, rig.code + 256);
        assert_int_equal(seen->rsrc1, 1);
        assert_int_equal(seen->rsrc2, 15 << 1 | (chip->family == VGPU_CDNA4 ? 3 : 6) << 15);
        assert_int_equal(seen->rsrc3, 3);
        assert_int_equal(seen->wave32, rig.gfx != 9);
        assert_memory_equal(seen->groups, ((uint32_t[]){3, 2, 2}), 12);
        assert_memory_equal(seen->last_block, ((uint32_t[]){4, 4, 1}), 12);

        assert_int_equal(rig_u64(SIGNAL_VALUE(signal)), 4);
        assert_int_equal(rig_u64(mailbox), 21);
        assert_int_equal(queue->interrupt_id, 21);
        assert_in_range(rig_u64(signal + 32), 1, rig_u64(signal + 40));
        assert_int_equal(rig_u64(queue->config.rptr_va), 2);
        assert_int_equal(rig_u32(queue->config.ring_va + 64) & 0xFFFF, 1);
        assert_no_findings();
    }
}

static void arguments_are_preloaded(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx942"));
    rig_queue *queue = rig_queue_of(VGPU_AQL);
    uint64_t arguments = rig_map(UNCACHED_SYSTEM, 32);
    memcpy(rig_host(arguments), (uint32_t[]){1, 2, 3, 4, 5, 6}, 24);
    ((uint16_t *)rig_host(rig.code))[29] = 3 | 2 << 7;
    aql_launch(queue, IN_ORDER, arguments, 0);
    finish(queue);
    assert_memory_equal(rig.last_dispatch.user_data, ((uint32_t[]){HALVES(arguments), 3, 4, 5}),
                        20);
    assert_int_equal(rig.last_dispatch.user_data_set, 0x1F);
    assert_int_equal(rig.last_dispatch.entry, rig.code + 512);
    assert_no_findings();
}

static void scratch_is_asked_for_and_handed_back(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_AQL);
        uint32_t *descriptor = rig_host(rig.code), *fields = rig_host(queue->state);
        bool wave32 = rig.gfx != 9;
        descriptor[1] = 32;
        descriptor[14] |= wave32 << 10;
        uint64_t inactive = aql_signal(0), scratch = rig_map(VRAM, KRM_MIB(1));
        store(queue->state + 192, inactive);
        aql_launch(queue, IN_ORDER, KERNEL({0}), 0);
        signal_host(queue);
        rig_ring(queue);
        AWAIT(rig_u64(SIGNAL_VALUE(inactive)) == (wave32 ? 0x400 : 1));
        assert_int_equal(rig_u64(queue->config.rptr_va), 0);
        assert_int_equal(rig.shader_runs, 0);

        fields[35] = 8 | 4 << 12;
        store(queue->state + 160, scratch);
        fields[44] = wave32 ? 16 : 32;
        fields[45] = 16; /* for one use */
        store(SIGNAL_VALUE(inactive), 0);
        AWAIT(rig_u64(SIGNAL_VALUE(inactive)) == 512);
        assert_int_equal(rig.last_dispatch.scratch_base, scratch);
        assert_int_equal(rig.last_dispatch.tmpring_size, 8 | 4 << 12);
        rig_unmap(scratch);
        assert_int_equal(rig_u64(SIGNAL_VALUE(queue->fence)), 0);
        __atomic_store_n(&fields[45], 0, __ATOMIC_RELEASE);
        await_signal(queue);
        assert_no_findings();
    }
}

static void barriers_wait_for_their_signals(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx1100"));
    rig_queue *queue = rig_queue_of(VGPU_AQL);
    uint64_t a = aql_signal(1), b = aql_signal(1), c = aql_signal(1), left = aql_signal(3);
    EMIT(queue, 5, 0, HALVES(a), HALVES(b), 0, 0, 0, 0, 0, 0, 0, 0, HALVES(left));
    EMIT(queue, 3, 0, HALVES(a), HALVES(b), 0, 0, 0, 0, 0, 0, 0, 0, HALVES(left));
    EMIT(queue, 2 << 16, 0, HALVES(c), 0, 0, ~0u, ~0u, 2, 0, 0, 0, 0, 0,
         HALVES(left)); /* less than 0 */
    rig_ring(queue);
    const uint64_t steps[][2] = {{b, 0}, {a, 0}, {c, -1ull}};
    for (uint64_t i = 0; i < 3; i++) {
        usleep(5000);
        assert_int_equal(rig_u64(SIGNAL_VALUE(left)), 3 - i);
        store(SIGNAL_VALUE(steps[i][0]), steps[i][1]);
        AWAIT(rig_u64(SIGNAL_VALUE(left)) <= 2 - i);
    }
    assert_no_findings();
}

static void every_die_runs_a_vendor_packet(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_AQL), *buffer = rig_buffer();
        uint64_t counts = rig_map(UNCACHED_SYSTEM, 8);
        if (chip->dies > 1)
            PM4(buffer, 0x23, 1 << 24 | 9);
        PM4(buffer, 0x1E, 15, HALVES(counts), 1, 0, 0, 0, 0);
        PM4(buffer, 0x1E, 15, HALVES(counts + 4), 1, 0, 0, 0, 0);
        aql_pm4(queue, 0, buffer, 0);
        finish(queue);
        assert_int_equal(rig_u32(counts), 1);
        assert_int_equal(rig_u32(counts + 4), chip->dies);
        assert_no_findings();
    }
}

static void producers_may_ring_out_of_order(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx1100"));
    rig_queue *queue = rig_queue_with(VGPU_AQL, (rig_options){.ring_bytes = 4096});
    uint64_t left = aql_signal(200);
    for (uint64_t first = 0; first < 200; first += 2) {
        queue->written += 16;
        aql_barrier(queue, 0, 0, left);
        rig_ring(queue);
        if (first == 0)
            usleep(5000);
        assert_int_equal(rig_u64(SIGNAL_VALUE(left)), 200 - first);
        queue->written -= 32;
        aql_barrier(queue, 0, 0, left);
        queue->written += 16;
        queue->doorbell = first;
        AWAIT(rig_u64(SIGNAL_VALUE(left)) == 198 - first);
    }
    assert_no_findings();
}

static void bad_packets_stop_the_queue(void **state)
{
    (void)state;
    /* Each case changes one dword of a good dispatch, or of the kernel's descriptor. */
    static const struct {
        const char *text;
        bool in_descriptor;
        uint32_t index, value;
    } cases[] = {
        {"type 4", false, 0, 4},
        {"format 9", false, 0, 9 << 16},
        {"scope 3", false, 0, 2 | 3 << 9 | 1 << 16},
        {"header is", false, 0, 2 | 1 << 13 | 1 << 16},
        {"0 dimensions", false, 0, 2},
        {"must be 10", false, 0, 1 << 16},
        {"1 to 1024", false, 1, 2048 | 1 << 16},
        {"inactive signal", false, 6, 16},
        {"bytes of LDS", false, 7, 65537},
        {"kernel object", false, 8, 4},
        {"bytes of LDS", true, 0, 4},
        {"fewer than the kernel's", true, 1, 4},
        {"cannot preload", true, 14, 8 | 1 << 16},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        rig_open(vgpu_chip_find("gfx1100"));
        rig_queue *queue = rig_queue_of(VGPU_AQL);
        aql_launch(queue, 0, 0, 0);
        ((uint32_t *)rig_host(cases[i].in_descriptor ? rig.code
                                                     : queue->config.ring_va))[cases[i].index] =
            cases[i].value;
        assert_stops(queue, "bad-packet", cases[i].text);
        assert_int_equal(rig.shader_runs, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dispatch_follows_the_abi),
        cmocka_unit_test(arguments_are_preloaded),
        cmocka_unit_test(scratch_is_asked_for_and_handed_back),
        cmocka_unit_test(barriers_wait_for_their_signals),
        cmocka_unit_test(every_die_runs_a_vendor_packet),
        cmocka_unit_test(producers_may_ring_out_of_order),
        cmocka_unit_test(bad_packets_stop_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
