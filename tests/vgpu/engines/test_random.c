/* Seeded random programs, judged again by brute force. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/vgpu/engines/packets.h"

#define LAUNCHES 10
#define QUEUES 3

typedef struct launch {
    unsigned queue;
    kernel_access read, write;
    bool barrier_before;
    uint32_t after; /* a bit for each launch that is ordered before it */
} launch;

static unsigned short seed[3];

static uint32_t below(uint32_t limit)
{
    return (uint32_t)nrand48(seed) % limit;
}

/* Around a page boundary, and short enough that many pairs miss each other. */
static kernel_access random_access(uint64_t data, uint16_t kind, uint32_t spread)
{
    return (kernel_access){data + 4096 - spread / 2 + below(spread), 1 + below(24), kind,
                           VGPU_SCOPE_CU};
}

static bool overlap(kernel_access a, kernel_access b)
{
    return a.va < b.va + b.size && b.va < a.va + a.size;
}

static bool conflict(const launch *a, const launch *b)
{
    return overlap(a->write, b->write) || overlap(a->write, b->read) || overlap(a->read, b->write);
}

static void emit(rig_queue *queue, const launch *each)
{
    if (each->barrier_before)
        pm4_wait_idle(queue);
    pm4_acquire(queue, INV_FIRST_LEVELS);
    pm4_launch(queue, KERNEL(each->read, each->write));
}

static void races_match_reachability(void **state)
{
    (void)state;
    unsigned racy = 0, rounds = 400;
    for (unsigned round = 0; round < rounds; round++) {
        memcpy(seed, (unsigned short[]){1, (unsigned short)round, 7}, sizeof seed);
        rig_open(vgpu_chip_find("gfx1100"));
        uint64_t data = rig_map(VRAM, 8192), timelines = rig_map(UNCACHED_SYSTEM, 8 * QUEUES);
        rig_queue *queues[QUEUES];
        uint32_t launched[QUEUES] = {0}, known[QUEUES] = {0}, signalled[LAUNCHES];
        for (unsigned q = 0; q < QUEUES; q++)
            queues[q] = pm4_queue((rig_options){0});
        launch all[LAUNCHES];
        bool race = false;
        for (uint32_t i = 0; i < LAUNCHES; i++) {
            unsigned q = below(QUEUES);
            all[i] = (launch){.queue = q, .barrier_before = below(2)};
            all[i].read = random_access(data, VGPU_ACCESS_VECTOR_READ, 2000);
            all[i].write = random_access(data, VGPU_ACCESS_WRITE, 2000);
            if (i && below(4)) {
                uint32_t awaited = i - 1 - below(KRM_MIN(i, 3));
                pm4_wait(queues[q], timelines + all[awaited].queue * 8ull, awaited + 1);
                known[q] |= signalled[awaited];
            }
            known[q] |= all[i].barrier_before ? launched[q] : 0;
            all[i].after = known[q];
            emit(queues[q], &all[i]);
            pm4_release(queues[q], false, timelines + q * 8ull, i + 1);
            launched[q] |= 1u << i;
            signalled[i] = known[q] | launched[q];
            for (uint32_t j = 0; j < i; j++)
                race |= !(all[i].after >> j & 1) && conflict(&all[i], &all[j]);
        }
        /* Nothing runs until all is submitted, so the host orders nothing. */
        for (unsigned q = 0; q < QUEUES; q++) {
            vgpu_queue_pause(queues[q]->queue, true);
            signal_host(queues[q]);
            rig_ring(queues[q]);
        }
        for (unsigned q = 0; q < QUEUES; q++)
            vgpu_queue_pause(queues[(q + round) % QUEUES]->queue, false);
        for (unsigned q = 0; q < QUEUES; q++)
            await_signal(queues[q]);
        if (race)
            assert_found("race");
        else
            assert_no_findings();
        racy += race;
    }
    assert_in_range(racy, rounds / 8, rounds * 7 / 8);
}

static bool is_safe(const launch *all, uint32_t barriers)
{
    for (uint32_t i = 0; i < LAUNCHES; i++)
        for (uint32_t j = 0; j < i; j++)
            if (conflict(&all[i], &all[j]) && !(barriers & ((2u << i) - (2u << j))))
                return false;
    return true;
}

static void needless_barriers_are_the_most_that_can_go_together(void **state)
{
    (void)state;
    uint32_t counts_seen = 0;
    for (unsigned round = 0; round < 300; round++) {
        memcpy(seed, (unsigned short[]){2, (unsigned short)round, 7}, sizeof seed);
        rig_open(vgpu_chip_find("gfx1100"));
        uint64_t data = rig_map(VRAM, 8192);
        rig_queue *queue = pm4_queue((rig_options){0});
        launch all[LAUNCHES];
        for (uint32_t i = 0; i < LAUNCHES; i++) {
            all[i].read = random_access(data, VGPU_ACCESS_VECTOR_READ, 20 + round * 2);
            all[i].write = random_access(data, VGPU_ACCESS_WRITE, 20 + round * 2);
        }
        uint32_t present = (1u << LAUNCHES) - 2;
        for (int attempt = 0; attempt < 3; attempt++) {
            uint32_t fewer = present & ~(1u << below(LAUNCHES));
            present = is_safe(all, fewer) ? fewer : present;
        }
        int fewest = LAUNCHES;
        for (uint32_t kept = 0; kept < 1u << LAUNCHES; kept++)
            if (!(kept & ~present) && is_safe(all, kept))
                fewest = KRM_MIN(fewest, __builtin_popcount(kept));
        for (uint32_t i = 0; i < LAUNCHES; i++) {
            all[i].barrier_before = present >> i & 1;
            emit(queue, &all[i]);
        }
        finish(queue);
        assert_no_findings();
        assert_int_equal(rig.counters[VGPU_BARRIERS], __builtin_popcount(present));
        assert_int_equal(rig.counters[VGPU_NEEDLESS_BARRIERS],
                         __builtin_popcount(present) - fewest);
        counts_seen |= 1u << rig.counters[VGPU_NEEDLESS_BARRIERS];
    }
    assert_true(__builtin_popcount(counts_seen) >= 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_match_reachability),
        cmocka_unit_test(needless_barriers_are_the_most_that_can_go_together),
    };
    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
