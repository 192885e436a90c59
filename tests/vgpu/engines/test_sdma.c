/* What SDMA packets do, and which ones stop the queue. */
#include <string.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

static uint64_t patterned(uint32_t size)
{
    uint64_t va = rig_map(UNCACHED_SYSTEM, size);
    for (uint32_t i = 0; i < size; i++)
        ((uint8_t *)rig_host(va))[i] = (uint8_t)(i * 13 + i / 256 + 1);
    return va;
}

static void packets_move_data_and_signal(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_SDMA);
        uint64_t from = patterned(30000), to = rig_map(VRAM, 50000);
        sdma_copy(queue, to + 1001, from + 7, 29001);
        EMIT(queue, 1 | 1 << 27, 99, 0, HALVES(from), HALVES(to + 45000), HALVES(to + 46000));
        sdma_fill(queue, to + 32000, 0x01020304, 10000);
        EMIT(queue, 11, HALVES(to + 17), 0xEE, 1); /* two bytes */
        EMIT(queue, 2, HALVES(to), 2, 5, 6, 7);
        EMIT(queue, 10 | 47u << 25, HALVES(to), ~0u, ~0u, 0, 0, 0);
        EMIT(queue, 13 | 2 << 8, HALVES(to + 32));
        EMIT(queue, 2 << 16, 0xBAD, 0xBAD);     /* a NOP with a body */
        EMIT(queue, 8, 0, 0x80000000, 0, 0, 0); /* the HDP flush */
        EMIT(queue, 6, 42);
        rig_ring(queue);
        AWAIT(queue->interrupts && rig_u64(queue->config.rptr_va) == queue->written * 4);
        assert_int_equal(queue->interrupt_id, 42);
        assert_memory_equal(rig_host(to), ((uint32_t[]){4, 6, 7, 0, 0xEEEE00}), 20);
        assert_int_not_equal(rig_u64(to + 32), 0);
        assert_memory_equal(rig_host(to + 1001), rig_host(from + 7), 29001);
        assert_int_equal(*(uint8_t *)rig_host(to + 30002), 0);
        assert_int_equal(rig_u32(to + 41996), 0x01020304);
        assert_int_equal(rig_u32(to + 42000), 0);
        assert_memory_equal(rig_host(to + 45000), rig_host(from), 100);
        assert_memory_equal(rig_host(to + 46000), rig_host(from), 100);
        assert_no_findings();
    }
}

static void a_sub_window_copies_a_box(void **state)
{
    (void)state;
    FOR_EACH_CHIP(chip)
    {
        rig_open(chip);
        rig_queue *queue = rig_queue_of(VGPU_SDMA);
        uint16_t source[4][8][16], expected[3][6][10] = {0};
        uint64_t from = patterned(sizeof source), to = rig_map(VRAM, sizeof expected);
        memcpy(source, rig_host(from), sizeof source);
        for (int z = 0; z < 2; z++)
            for (int y = 0; y < 3; y++)
                memcpy(&expected[z + 1][y + 2][4], &source[z + 2][y + 1][3], 5 * sizeof(uint16_t));
        unsigned shift = rig.gfx >= 12 ? 16 : 13;
        EMIT(queue, 1 | 4 << 8 | 1 << 29, HALVES(from), 3 | 1 << 16, 2 | 15 << shift, 127,
             HALVES(to), 4 | 2 << 16, 1 | 9 << shift, 59, 4 | 2 << 16, 1);
        finish(queue);
        assert_memory_equal(rig_host(to), expected, sizeof expected);
        assert_no_findings();
    }
}

static void the_read_pointer_counts_bytes_and_never_wraps(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx1100"));
    rig_queue *queue = rig_queue_with(VGPU_SDMA, (rig_options){.ring_bytes = 4096});
    for (int lap = 1; lap <= 3; lap++) {
        while (queue->written % 1024 != 1020)
            EMIT(queue, 0);
        finish(queue);
        AWAIT(rig_u64(queue->config.rptr_va) == lap * 4096ull);
    }
    assert_no_findings();
    while (queue->written % 1024 != 1022)
        EMIT(queue, 0);
    rig_ring(queue);
    AWAIT(rig_u64(queue->config.rptr_va) == queue->written * 4);
    signal_host(queue);
    assert_stops(queue, "bad-packet", "pad the ring's end");
}

static void buffers_run_from_user_queues_and_kernel_rings(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx1201"));
    rig_queue *user = rig_queue_with(VGPU_SDMA, (rig_options){.owner = VGPU_USER_QUEUE});
    rig_queue *ring = rig_queue_with(VGPU_SDMA, (rig_options){.owner = VGPU_KERNEL_RING});
    rig_queue *buffer = rig_buffer();
    uint64_t count = rig_map(VRAM, 8);
    EMIT(buffer, 10 | 47u << 25, HALVES(count), 1, 0, 0, 0, 0);
    EMIT(user, 0, 0, 4, HALVES(buffer->config.ring_va), 8, 0, 0, 5 | 3 << 8);
    rig_ring(user);
    AWAIT(user->kernel_fence == 36);
    assert_true(vgpu_queue_submit(ring->queue, &(vgpu_ib){buffer->config.ring_va, 8, true}, 1, 9));
    AWAIT(ring->kernel_fence == 9);
    assert_int_equal(rig_u64(count), 2);
    assert_no_findings();
}

static void bad_packets_stop_the_queue(void **state)
{
    (void)state;
    static const struct {
        const char *chip, *text;
        uint32_t count, dwords[13];
    } cases[] = {
        {"gfx1100", "opcode 14", 3, {14}},
        {"gfx1100", "sub-opcode 1", 7, {1 | 1 << 8}},
        {"gfx1100", "header is", 7, {1 | 1 << 18}},
        {"gfx942", "at most 4194304", 7, {1, 1 << 22}},
        {"gfx1100", "at most 1073741824", 7, {1, 1 << 30}},
        {"gfx1030", "at most 4194304", 5, {11, 0, 0, 0, 1 << 22}},
        {"gfx1100", "overlap", 7, {1, 99, 0, 0x1000, 0, 0x1010, 0}},
        {"gfx1100", "multiples of 4", 13, {1 | 4 << 8}},
        {"gfx1100", "multiple of 4", 4, {5, 2}},
        {"gfx1100", "retry count", 6, {8 | 1u << 31, 0, 0, 0, 0, 0x10004}},
        {"gfx1100", "registers", 6, {8, 0x1234}},
        {"gfx1100", "multiple of 8 dwords", 6, {4}},
        {"gfx1100", "atomic operation", 8, {10 | 3 << 25}},
        {"gfx90a", "no such packet", 5, {17 | 1 << 8}},
        {"gfx1100", "past the end", 3, {1}},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        rig_open(vgpu_chip_find(cases[i].chip));
        rig_queue *queue = rig_queue_of(VGPU_SDMA);
        rig_emit(queue, cases[i].dwords, cases[i].count);
        assert_stops(queue, "bad-packet", cases[i].text);
    }
}

static void a_copy_faults_where_its_mapping_ends(void **state)
{
    (void)state;
    rig_open(vgpu_chip_find("gfx1100"));
    rig_queue *queue = rig_queue_of(VGPU_SDMA);
    uint64_t to = rig_map(VRAM, 4096);
    sdma_copy(queue, to, patterned(8192), 4097);
    assert_stops(queue, "page-fault", "writes");
    assert_int_equal(queue->fault_va, to + 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_move_data_and_signal),
        cmocka_unit_test(a_sub_window_copies_a_box),
        cmocka_unit_test(the_read_pointer_counts_bytes_and_never_wraps),
        cmocka_unit_test(buffers_run_from_user_queues_and_kernel_rings),
        cmocka_unit_test(bad_packets_stop_the_queue),
        cmocka_unit_test(a_copy_faults_where_its_mapping_ends),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
