/* Counts doorbells exactly, which the polling virtual GPU cannot: it looks at KFD's doorbell pages
 * after every instruction of a call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fixture.h"
#include "tools/bench/steps.h"

#define DOORBELL_BYTES 8192
#define LAUNCHES 1000

static const volatile uint64_t *doorbells;
static uint64_t seen[DOORBELL_BYTES / 8], rings;
static krm_kernel *increment;
static krm_graph *graph;
static void *counter;

/* The only device memory that is mapped at that size, though each queue maps it anew. */
static void find_doorbells(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        abort();
    uint64_t first_offset = 0;
    for (char line[1024], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (end - start != DOORBELL_BYTES || !strstr(line, "memfd:kermes-vgpu"))
            continue;
        uint64_t offset = strtoull(rest + strlen(" rw-s"), NULL, 16);
        if (!doorbells)
            first_offset = offset;
        assert_int_equal(offset, first_offset);
        doorbells = (const volatile uint64_t *)start;
    }
    fclose(maps);
    assert_non_null(doorbells);
}

static void look(uintptr_t address)
{
    (void)address;
    for (size_t i = 0; i < DOORBELL_BYTES / 8; i++) {
        rings += seen[i] != doorbells[i];
        seen[i] = doorbells[i];
    }
}

static uint64_t rings_in(void (*call)(void))
{
    look(0);
    rings = 0;
    if (!step_through(call, look))
        skip();
    return rings;
}

static void launch(void)
{
    assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, &(void *){(void *)&counter}));
}

static void launch_thrice(void)
{
    for (int i = 0; i < 3; i++)
        launch();
}

static void replay(void)
{
    assert_ok(krm_graph_launch(stream, graph));
}

static void a_replay_rings_once(void **state)
{
    (void)state;
    assert_ok(krm_stream_prepare(stream));
    find_doorbells();
    increment = kernel_from("v6", "increment");
    counter = device_memory(4);
    assert_ok(krm_graph_begin(stream));
    for (int i = 0; i < LAUNCHES; i++)
        launch();
    assert_ok(krm_graph_end(stream, &graph));
    replay();
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(rings_in(replay), 1);
    assert_int_equal(rings_in(launch_thrice), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {device_test(a_replay_rings_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
