/* What PM4 packets do, and which ones stop the queue. */
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

static const vgpu_chip *gfx1100;

static void registers_reach_the_shader(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = pm4_queue((rig_options){0});
        PM4(queue, 0x76, 0x204, 1, 2, 0, 8 | 3 << 16, 4, 2);
        PM4(queue, 0x76, 0x212, 0xAB, 2 << 1 | 3 << 15);
        PM4(queue, 0x76, rig.gfx == 9 ? 0x22D : 0x228, 7);
        PM4(queue, 0x76, 0x20E, 0, 0);
        PM4(queue, 0x76, 0x243, 33, 44);
        PM4(queue, 0x15, 5, 6, 7, 3 | (rig.gfx == 9 ? 0 : 1 << 15));
        finish(queue);
        const vgpu_dispatch *seen = &rig.last_dispatch;
        assert_int_equal(seen->entry, rig.code + 256);
        assert_int_equal(seen->rsrc1, 0xAB);
        assert_int_equal(seen->rsrc2, 2 << 1 | 3 << 15);
        assert_int_equal(seen->rsrc3, 7);
        seen->interrupt(seen->interrupt_context, 12);
        assert_int_equal(queue->interrupt_id, 12);
        assert_int_equal(seen->wave32, rig.gfx != 9);
        assert_int_equal(seen->user_data_set, 0x18);
        assert_int_equal(seen->user_data[4], 44);
        assert_memory_equal(seen->first_group, ((uint32_t[]){1, 2, 0}), 12);
        assert_memory_equal(seen->groups, ((uint32_t[]){4, 4, 7}), 12);
        assert_memory_equal(seen->block, ((uint32_t[]){8, 4, 2}), 12);
        assert_memory_equal(seen->last_block, ((uint32_t[]){3, 4, 2}), 12);

        uint64_t size = rig_map(UNCACHED_SYSTEM, 12);
        memcpy(rig_host(size), (uint32_t[]){21, 4, 1}, 12);
        PM4(queue, 0x16, HALVES(size), 0x25); /* in work-items */
        finish(queue);
        assert_memory_equal(seen->groups, ((uint32_t[]){3, 1, 1}), 12);
        assert_memory_equal(seen->last_block, ((uint32_t[]){5, 4, 1}), 12);
        assert_int_equal(rig.counters[VGPU_DISPATCHES], 2);
        assert_no_findings();
    }
}

static void packets_wrap_round_the_ring(void **state)
{
    (void)state;
    for (vgpu_queue_owner owner = VGPU_KFD_QUEUE; owner <= VGPU_USER_QUEUE; owner++) {
        rig_open(gfx1100);
        rig_queue *queue =
            rig_queue_with(VGPU_PM4, (rig_options){.owner = owner, .ring_bytes = 4096});
        uint64_t out = rig_map(UNCACHED_SYSTEM, 4096);
        *(uint32_t *)rig_host(queue->config.rptr_va + 4) = 0xFEED;
        for (uint32_t i = 1; i <= 700; i++) {
            pm4_write(queue, out + i * 4, i, true);
            if (i % 100 == 0) {
                rig_ring(queue);
                AWAIT(rig_u32(queue->config.rptr_va) == queue->written % 1024);
            }
        }
        finish(queue);
        for (uint32_t i = 1; i <= 700; i++)
            assert_int_equal(rig_u32(out + i * 4), i);
        assert_int_equal(rig_u32(queue->config.rptr_va + 4), 0xFEED);
        assert_no_findings();
    }
}

static void a_packet_waits_for_its_second_half(void **state)
{
    (void)state;
    rig_open(gfx1100);
    rig_queue *queue = rig_queue_of(VGPU_PM4);
    uint64_t out = rig_map(UNCACHED_SYSTEM, 4);
    EMIT(queue, 0xFFFF1000, 0xC0033700, 0x100500);
    rig_ring(queue);
    AWAIT(rig_u32(queue->config.rptr_va) == 1);
    EMIT(queue, HALVES(out), 9);
    finish(queue);
    assert_int_equal(rig_u32(out), 9);
    assert_no_findings();
}

static void release_writes_and_interrupts(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_PM4);
        uint64_t out = rig_map(UNCACHED_SYSTEM, 64);
        memset(rig_host(out), 0xFF, 8);
        PM4(queue, 0x49, 0x528, 3u << 29, HALVES(out + 16), 0, 0, 0);
        PM4(queue, 0x49, 0x528, 1u << 29, HALVES(out + 4), 1, 2, 0);
        PM4(queue, 0x49, 0x528, 3u << 29, HALVES(out + 24), 0, 0, 0);
        PM4(queue, 0x49, 0x528, 2u << 29 | 2 << 24, HALVES(out + 8), 3, 4, 77);
        rig_ring(queue);
        AWAIT(queue->interrupts);
        assert_int_equal(queue->interrupt_id, 77);
        assert_int_equal(queue->read_pointer_at_interrupt, queue->written);
        assert_int_equal(rig_u64(out), 0x1FFFFFFFF);
        assert_int_equal(rig_u64(out + 8), 0x400000003);
        assert_in_range(rig_u64(out + 16), 1, rig_u64(out + 24));
        assert_no_findings();
    }
}

static void a_waiting_queue_blocks_no_other(void **state)
{
    (void)state;
    rig_open(gfx1100);
    rig_queue *waiter = rig_queue_of(VGPU_PM4), *other = rig_queue_of(VGPU_PM4);
    uint64_t flag = rig_map(UNCACHED_SYSTEM, 16);
    PM4(waiter, 0x93, 0x15, HALVES(flag), 0, 1, ~0u, ~0u, 4);
    pm4_write(waiter, flag + 8, 1, true);
    signal_host(waiter);
    rig_ring(waiter);
    pm4_write(other, flag, ~0u, true);
    finish(other);
    usleep(20000);
    assert_int_equal(rig_u32(flag + 8), 0);
    pm4_write(other, flag + 4, 1, true);
    rig_ring(other);
    await_signal(waiter);
    assert_int_equal(rig_u32(flag + 8), 1);
    pm4_wait(waiter, flag + 12, 1); /* never passes, and must not keep the queue alive */
    rig_ring(waiter);
    rig_close();
    assert_no_findings();
}

static void a_paused_queue_fetches_nothing(void **state)
{
    (void)state;
    rig_open(gfx1100);
    rig_queue *queue = rig_queue_of(VGPU_PM4);
    finish(queue);
    vgpu_queue_pause(queue->queue, true);
    signal_host(queue);
    rig_ring(queue);
    usleep(20000);
    assert_int_equal(rig_u64(SIGNAL_VALUE(queue->fence)), 1);
    vgpu_queue_pause(queue->queue, false);
    await_signal(queue);
}

static void comparisons_choose_a_branch(void **state)
{
    (void)state;
    /* For each function, whether 4, 5 and 6 pass against 5. */
    static const char *const truth[] = {"111", "100", "110", "010", "101", "011", "001"};
    rig_open(gfx1100);
    rig_queue *queue = rig_queue_of(VGPU_PM4), *yes = rig_buffer(), *no = rig_buffer();
    uint64_t data = rig_map(UNCACHED_SYSTEM, 16);
    pm4_write(yes, data + 8, '1', true);
    pm4_write(no, data + 8, '0', true);
    for (uint32_t function = 0; function < KRM_COUNT(truth); function++) {
        for (uint32_t value = 4; value <= 6; value++) {
            pm4_write(queue, data, 0x100 | value, true);
            PM4(queue, 0x3F, 2 | function << 8, HALVES(data), 0xFF, 0, 5, 0,
                HALVES(yes->config.ring_va), 5, HALVES(no->config.ring_va), 5);
            finish(queue);
            assert_int_equal(rig_u32(data + 8), truth[function][value - 4]);
        }
    }
    assert_no_findings();
}

static void data_packets_move_data(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_PM4);
        uint64_t from = rig_map(UNCACHED_SYSTEM, 20000), to = rig_map(UNCACHED_SYSTEM, 40000);
        for (uint32_t i = 0; i < 20000; i++)
            ((uint8_t *)rig_host(from))[i] = (uint8_t)(i * 7 + 1);
        PM4(queue, 0x50, 3 << 29 | 3 << 20, HALVES(from + 3), HALVES(to + 101), 19001);
        PM4(queue, 0x50, DMA_SYNC | 2 << 29 | 3 << 20, 0xABCD0123, 0, HALVES(to + 20000), 9000);
        PM4(queue, 0x37, 0x100500, HALVES(to + 4), 1, 2, 3);
        PM4(queue, 0x40, 2 | 2 << 8 | 1 << 16 | 1 << 20, HALVES(to + 8), HALVES(to + 24));
        PM4(queue, 0x1E, 47, HALVES(to + 24), ~0u, 0, 0, 0, 0); /* add, 64 bits */
        PM4(queue, 0x1E, 8, HALVES(to + 4), 50, 0, 1, 0, 0);    /* compare and swap */
        PM4(queue, 0x1E, 17, HALVES(to + 8), -5u, 0, 0, 0, 0);  /* signed minimum */
        PM4(queue, 0x1E, 18, HALVES(to + 12), -5u, 0, 0, 0, 0); /* unsigned */
        finish(queue);
        assert_memory_equal(rig_host(to), ((uint32_t[]){0, 50, -5u, 3, 0, 0, 1, 4}), 32);
        assert_memory_equal(rig_host(to + 101), rig_host(from + 3), 19001);
        assert_int_equal(*(uint8_t *)rig_host(to + 19102), 0);
        assert_int_equal(rig_u32(to + 28996), 0xABCD0123);
        assert_int_equal(rig_u32(to + 29000), 0);
        assert_no_findings();
    }
}

static void buffers_chain_and_skip(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx942"));
    rig_queue *queue = rig_queue_with(VGPU_PM4, (rig_options){.die = 2});
    rig_queue *first = rig_buffer(), *second = rig_buffer();
    uint64_t out = rig_map(UNCACHED_SYSTEM, 32);
    for (uint32_t die = 1; die <= 2; die++) {
        PM4(second, 0x23, 1u << (24 + die) | 5);
        pm4_write(second, out + 8 + die * 4, 1, true);
    }
    pm4_write(first, out, 1, true);
    for (uint32_t i = 0; i < 2; i++) {
        PM4(first, 0x22, HALVES(out + (i ? 28 : 0)), 0, 5);
        pm4_write(first, out + 4 + i * 4, 1, true);
    }
    pm4_call(first, second, 1 << 20);
    pm4_call(queue, first, 0);
    PM4(queue, 0x22, HALVES(out + 28), 0, 5);
    pm4_write(queue, out + 20, 1, true);
    pm4_write(queue, out + 24, 1, true);
    finish(queue);
    assert_memory_equal(rig_host(out), ((uint32_t[]){1, 1, 0, 0, 1, 0, 1}), 28);
    assert_no_findings();
}

static void a_user_queue_reports_its_fence(void **state)
{
    (void)state;
    rig_open(gfx1100);
    rig_queue *queue = pm4_queue((rig_options){.owner = VGPU_USER_QUEUE}), *buffer = rig_buffer();
    uint64_t fences = rig_map(UNCACHED_SYSTEM, 16);
    pm4_launch(buffer, KERNEL({0}));
    PM4(queue, 0xD1, 0x40002, HALVES(fences), 0, 0, HALVES(fences + 8), 3, 0);
    PM4(queue, 0x95, 0);
    pm4_call(queue, buffer, 1 << 30);
    PM4(queue, 0xD0, 0);
    rig_ring(queue);
    usleep(5000);
    assert_int_equal(rig.shader_runs, 0);
    __atomic_store_n((uint64_t *)rig_host(fences + 8), 4, __ATOMIC_RELEASE);
    AWAIT(queue->kernel_fence);
    assert_int_equal(queue->kernel_fence, queue->written);
    assert_int_equal(rig.shader_runs, 1);
    assert_no_findings();
    pm4_call(queue, buffer, 0);
    assert_stops(queue, "bad-packet", "inherit");
}

static void submit(rig_queue *ring, const rig_queue *buffer, uint64_t tag)
{
    vgpu_ib ib = {buffer->config.ring_va, (uint32_t)buffer->written, true};
    assert_true(vgpu_queue_submit(ring->queue, &ib, 1, tag));
}

static void each_kernel_job_sets_its_own_registers(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *ring = rig_queue_with(VGPU_PM4, (rig_options){.owner = VGPU_KERNEL_RING});
        rig_queue *whole = rig_buffer(), *partial = rig_buffer();
        uint64_t data = rig_map(CACHED_SYSTEM, 64);
        PM4(whole, 0x76, 0x215, 0, ~0u, ~0u, 0, ~0u, ~0u);
        if (chip->family == VGPU_CDNA2)
            PM4(whole, 0x76, 0x225, ~0u, ~0u, ~0u, ~0u);
        if (rig.gfx >= 11)
            PM4(whole, 0x9B, 0x22B | 3u << 28, ~0u, ~0u, ~0u, ~0u);
        for (rig_queue *buffer = whole; buffer <= partial; buffer++) {
            pm4_program(buffer);
            pm4_launch(buffer, KERNEL(READS(data, 64), WRITES(data, 64)));
        }
        for (uint64_t tag = 1; tag <= 2; tag++) {
            submit(ring, whole, tag);
            AWAIT(ring->kernel_fence == tag);
        }
        assert_no_findings();
        submit(ring, partial, 3);
        assert_stops(ring, "unset-register", "COMPUTE_RESOURCE_LIMITS");
        assert_int_equal(ring->kernel_fence, 2);
    }
}

static void every_needed_register_is_missed(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        bool gfx9 = chip->gfx_target_version < 100000;
        bool has_base = chip->family != VGPU_CDNA2 && chip->family != VGPU_RDNA2;
        uint32_t needed[11] = {0x207, 0x208, 0x209, 0x20C, 0x20D, 0x212, 0x213, 0x218};
        size_t count = 8;
        if (gfx9)
            needed[count++] = 0x22D;
        for (uint32_t half = 0; has_base && half < 2; half++)
            needed[count++] = 0x210 + half;
        for (size_t missing = 0; missing <= count; missing++) {
            rig_open(chip);
            rig_queue *queue = rig_queue_with(VGPU_PM4, (rig_options){.null = true});
            for (size_t i = 0; i < count; i++)
                if (i != missing)
                    PM4(queue, 0x76, needed[i], 1);
            PM4(queue, 0x15, 1, 1, 1, 5);
            if (missing < count)
                assert_stops(queue, "unset-register", "never set");
            else
                finish(queue);
        }
    }
}

static void bad_packets_stop_the_queue(void **state)
{
    (void)state;
    static const struct {
        const char *chip, *text;
        uint32_t count, dwords[9];
    } cases[] = {
        {"gfx1100", "no type-3 header", 1, {0x80000000}},
        {"gfx1100", "opcode 0x2d", 2, {0xC0002D00, 0}},
        {"gfx90a", "opcode 0xd0", 2, {0xC000D000, 0}},
        {"gfx1100", "DRM user queue", 2, {0xC000D000, 0}},
        {"gfx1100", "header is", 2, {0xC0004601, 0x407}},
        {"gfx1100", "event 0x410", 2, {0xC0004600, 0x410}},
        {"gfx1100", "takes 4 to 4", 4, {0xC0021500, 1, 1, 1}},
        {"gfx1100", "initiator", 5, {0xC0031500, 1, 1, 1, 0x4005}},
        {"gfx942", "initiator", 5, {0xC0031500, 1, 1, 1, 0x8005}},
        {"gfx1100", "COMPUTE_SHADER_EN", 5, {0xC0031500, 1, 1, 1, 4}},
        {"gfx1100", "1 to 1024", 8, {0xC0017600, 0x208, 17, 0xC0031500, 1, 1, 1, 5}},
        {"gfx1100", "bytes of LDS", 8, {0xC0017600, 0x213, 129 << 15, 0xC0031500, 1, 1, 1, 5}},
        {"gfx1201", "register 0x223", 3, {0xC0017600, 0x223, 0}},
        {"gfx942", "register 0x228", 3, {0xC0017600, 0x228, 0}},
        {"gfx1100", "register 0x250", 4, {0xC0027600, 0x24F, 0, 0}},
        {"gfx1100", "takes 7 dwords", 7, {0xC0055800, 0, ~0u, 0xFF, 0, 0, 10}},
        {"gfx1100", "GCR_CNTL", 8, {0xC0065800, 0, ~0u, 0xFF, 0, 0, 10, 1 << 13}},
        {"gfx90a", "range", 7, {0xC0055800, 1 << 22, 16, 0, 0, 0, 10}},
        {"gfx90a", "event dword", 8, {0xC0064900, 0x06603514}},
        {"gfx1100", "no end-of-pipe", 8, {0xC0064900, 0x407}},
        {"gfx1100", "multiple of 8", 8, {0xC0064900, 0x514, 2u << 29, 4}},
        {"gfx1100", "HDP flush", 7, {0xC0053C00, 3, 0x2000}},
        {"gfx1100", "comparison 7", 7, {0xC0053C00, 0x17}},
        {"gfx1100", "destination 0", 5, {0xC0033700}},
        {"gfx1100", "GDS", 7, {0xC0055000, 1 << 20}},
        {"gfx1100", "valid bit", 4, {0xC0023F00, 0, 1, 4}},
        {"gfx1100", "empty", 4, {0xC0023F00, 0, 1, 1 << 23}},
        {"gfx1100", "can chain", 4, {0xC0023F00, 0, 1, 4 | 9 << 20}},
        {"gfx942", "only in an indirect buffer", 2, {0xC0002300, 1 << 24}},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        rig_open(vgpu_chip_find(cases[i].chip));
        rig_queue *queue = pm4_queue((rig_options){0});
        rig_emit(queue, cases[i].dwords, cases[i].count);
        signal_host(queue);
        assert_stops(queue, "bad-packet", cases[i].text);
        assert_int_equal(rig_u64(SIGNAL_VALUE(queue->fence)), 0);
    }
}

static void bad_buffers_and_pointers_stop_the_queue(void **state)
{
    (void)state;
    static const char *const texts[] = {"cannot nest", "past the end", "went back", "are pending",
                                        "ahead of the write pointer"};
    for (size_t i = 0; i < KRM_COUNT(texts); i++) {
        rig_open(gfx1100);
        rig_queue *queue = rig_queue_of(VGPU_PM4), *buffer = rig_buffer();
        finish(queue);
        PM4(buffer, 0x3F, HALVES(buffer->config.ring_va), 4 | 1 << 23);
        buffer->written -= i;
        if (i < 2)
            pm4_call(queue, buffer, 0);
        if (i == 2 || i == 3)
            queue->written = i == 2 ? 1 : KRM_MIB(1);
        if (i == 4) {
            EMIT(queue, 0xFFFF1000);
            queue->doorbell = queue->written;
            AWAIT(queue->hangs);
        }
        assert_stops(queue, i < 2 ? "bad-packet" : "bad-ring", texts[i]);
    }
}

static void accesses_obey_the_page_tables(void **state)
{
    (void)state;
    static const char *const texts[] = {"not mapped", "not writable", "not executable",
                                        "not mapped", "not mapped"};
    for (size_t i = 0; i < KRM_COUNT(texts); i++) {
        rig_open(gfx1100);
        rig_queue *queue = pm4_queue((rig_options){0});
        uint64_t page = rig_map_with(VRAM, 4096, i == 4 ? ALL_RIGHTS : VGPU_READ), bad = page;
        if (i == 0) {
            PM4(queue, 0x50, 0, HALVES(page + 4000), HALVES(rig_map(VRAM, 4096)), 100);
            bad += 4096;
        } else if (i == 1) {
            pm4_release(queue, false, page, 1);
        } else if (i == 2) {
            PM4(queue, 0x3F, HALVES(page), 4 | 1 << 23);
        } else if (i == 3) {
            pm4_wait(queue, page, 1);
            rig_ring(queue);
            rig_unmap(page);
        } else { /* scratch for three waves of 256 bytes on each of six engines */
            PM4(queue, 0x76, 0x210, HALVES(page >> 8), 0, 1);
            PM4(queue, 0x76, 0x218, 3 | 1 << 12);
            PM4(queue, 0x15, 1, 1, 1, 5);
            bad += 3 * 6 * 256 - 1;
        }
        assert_stops(queue, "page-fault", texts[i]);
        assert_int_equal(queue->fault_va, bad);
    }
}

static void null_retires_without_shaders(void **state)
{
    (void)state;
    rig_open(gfx1100);
    rig_queue *queue = pm4_queue((rig_options){.null = true});
    for (int i = 0; i < 100; i++) {
        if (i % 2)
            pm4_barrier(queue);
        pm4_launch(queue, 0);
    }
    finish(queue);
    assert_int_equal(rig.shader_runs, 0);
    assert_int_equal(rig.counters[VGPU_DISPATCHES], 100);
    assert_int_equal(rig.counters[VGPU_BARRIERS], 50);
    assert_no_findings();
}

int main(void)
{
    gfx1100 = vgpu_chip_find("gfx1100");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_reach_the_shader),
        cmocka_unit_test(packets_wrap_round_the_ring),
        cmocka_unit_test(a_packet_waits_for_its_second_half),
        cmocka_unit_test(release_writes_and_interrupts),
        cmocka_unit_test(a_waiting_queue_blocks_no_other),
        cmocka_unit_test(a_paused_queue_fetches_nothing),
        cmocka_unit_test(comparisons_choose_a_branch),
        cmocka_unit_test(data_packets_move_data),
        cmocka_unit_test(buffers_chain_and_skip),
        cmocka_unit_test(a_user_queue_reports_its_fence),
        cmocka_unit_test(each_kernel_job_sets_its_own_registers),
        cmocka_unit_test(every_needed_register_is_missed),
        cmocka_unit_test(bad_packets_stop_the_queue),
        cmocka_unit_test(bad_buffers_and_pointers_stop_the_queue),
        cmocka_unit_test(accesses_obey_the_page_tables),
        cmocka_unit_test(null_retires_without_shaders),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
