/* What reaches the GPU, as the virtual one counts it. */
#include <math.h>

#include "base/host.h"
#include "tools/bench/scene.h"
#include "tools/bench/simulator.h"

#define BARRIER_LAUNCHES 100
#define GRAPH_LAUNCHES 1000

static const vgpu_run *run;
static int64_t dispatches; /* what the counter will reach once all that was sent has run */

/* Queues report when they fall idle. A wait in the runtime would add packets of its own. */
static int64_t read_after(int launches, vgpu_counter counter)
{
    dispatches += launches;
    do
        krm_sleep_ns(KRM_MILLISECONDS(20));
    while (run->counters[VGPU_DISPATCHES] < dispatches);
    dispatches = run->counters[VGPU_DISPATCHES];
    return run->counters[counter];
}

static void start(void)
{
    if (!(run = bench_simulator()))
        bench_skip("only the virtual GPU counts packets; run this row under `krm sim --null`");
    dispatches = run->counters[VGPU_DISPATCHES];
    scene_open(false);
    launch_and_wait();
    read_after(1, VGPU_DISPATCHES);
}

static void launch_to_new_buffer(void)
{
    scene.out = gpu->allocate(BUFFER_BYTES);
    launch_plain();
}

static void launch_dependent(void)
{
    launch_in_chain(&scene.three);
}

static void count_barriers(const bench_row *row)
{
    start();
    int64_t before = run->counters[VGPU_BARRIERS];
    for (int i = 0; i < BARRIER_LAUNCHES; i++)
        row->call();
    gpu->sync(scene.stream);
    bench_sample((double)(read_after(BARRIER_LAUNCHES, VGPU_BARRIERS) - before));
}

/* In a graph's second replay, since the first may also send the graph. */
static int64_t count_in_replay(int launches, bool alternating, vgpu_counter counter)
{
    void *graph = capture_chain(launches, alternating);
    gpu->replay(scene.stream, graph);
    int64_t before = read_after(launches, counter);
    gpu->replay(scene.stream, graph);
    return read_after(launches, counter) - before;
}

/* What a longer graph adds, to a tenth of a dword, which leaves out its start and end. */
static void count_dwords(bool alternating)
{
    start();
    int64_t shorter = count_in_replay(GRAPH_LAUNCHES, alternating, VGPU_PM4_DWORDS);
    int64_t longer = count_in_replay(2 * GRAPH_LAUNCHES, alternating, VGPU_PM4_DWORDS);
    bench_sample(round(10.0 * (double)(longer - shorter) / GRAPH_LAUNCHES) / 10);
}

static void count_repeating(const bench_row *row)
{
    (void)row;
    count_dwords(false);
}

static void count_changing(const bench_row *row)
{
    (void)row;
    count_dwords(true);
}

static void count_buffers(const bench_row *row)
{
    (void)row;
    start();
    bench_sample((double)count_in_replay(GRAPH_LAUNCHES, false, VGPU_INDIRECT_BUFFERS));
}

#define COUNTED .unit = UNIT_COUNT, .once = true

const bench_row packet_rows[] = {
    {"barriers-independent", "barriers among 100 independent launches, with no annotation",
     count_barriers, .call = launch_to_new_buffer, COUNTED,
     .target = {.bound = EXACTLY, .limit = 0}},
    /* The end of a job orders launches too, and the report does not count that as a barrier. */
    {"barriers-chain", "barriers in a chain of 100 launches", count_barriers,
     .call = launch_dependent, COUNTED,
     .target = {.bound = EXACTLY, .limit = BARRIER_LAUNCHES - 1, .user_queues_only = true}},
    {"dwords-repeating", "PM4 dwords of a dependent launch in a graph, same kernel",
     count_repeating, COUNTED, .pm4_only = true,
     .target = {.bound = AT_MOST, .limit = 20, .user_queues_only = true, .chip = "gfx1100"}},
    {"dwords-changing", "the same when the kernel, grid and block change", count_changing, COUNTED,
     .pm4_only = true,
     .target = {.bound = AT_MOST, .limit = 36, .user_queues_only = true, .chip = "gfx1100"}},
    {"replay-buffers", "indirect buffers in a replay of 1,000 launches", count_buffers, COUNTED,
     .pm4_only = true, .target = {.bound = EXACTLY, .limit = 1, .user_queues_only = true}},
    {0},
};
