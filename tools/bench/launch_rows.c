/* What a launch costs the calling thread, and how long it takes to finish. */
#include "base/host.h"
#include "tools/bench/scene.h"

#define CALLS 500 /* few enough for either runtime's ring to hold them */
#define BATCHES 201
#define OUTPUTS 512 /* so no batch writes one twice */
#define STREAMS 256
#define MANY_ALLOCATIONS 100000

static void **buffers, *streams[STREAMS];
static char *arena;
static size_t turn;

static void launch_twelve(void)
{
    gpu->launch(scene.stream, &scene.twelve, scene.args);
}

static void launch_dependent(void)
{
    launch_in_chain(&scene.three);
}

static void launch_alternating(void)
{
    gpu->launch(scene.stream, next_kernel(), scene.args);
}

static void make_outputs(void)
{
    buffers = allocate_buffers(OUTPUTS);
}

static void launch_independent(void)
{
    scene.out = buffers[turn++ % OUTPUTS];
    gpu->launch_independent(scene.stream, &scene.three, scene.args);
}

static char *arena_part(size_t index)
{
    return arena + index * BUFFER_BYTES;
}

static void make_arena(void)
{
    arena = gpu->allocate((OUTPUTS + 2) * (size_t)BUFFER_BYTES);
    scene.a = arena_part(OUTPUTS);
    scene.b = arena_part(OUTPUTS + 1);
}

static void launch_with_spans(void)
{
    scene.out = arena_part(turn++ % OUTPUTS);
    gpu->launch_spans(scene.stream, &scene.three, scene.args, BUFFER_BYTES);
}

static void make_parts(void)
{
    make_arena();
    for (size_t i = 0; gpu->declare_part && i < OUTPUTS + 2; i++)
        gpu->declare_part(arena_part(i), BUFFER_BYTES);
}

static void launch_on_parts(void)
{
    scene.out = arena_part(turn++ % OUTPUTS);
    gpu->launch_independent(scene.stream, &scene.three, scene.args);
}

static void make_many_allocations(void)
{
    buffers = allocate_buffers(MANY_ALLOCATIONS);
}

static void launch_walking(void)
{
    turn = turn + 6 > MANY_ALLOCATIONS ? 0 : turn + 3;
    scene.out = buffers[turn];
    scene.a = buffers[turn + 1];
    scene.b = buffers[turn + 2];
    launch_plain();
}

static void make_streams(void)
{
    make_outputs();
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = gpu->stream();
}

static void launch_on_next_stream(void)
{
    size_t index = turn++ % STREAMS;
    scene.out = buffers[index];
    gpu->launch(streams[index], &scene.three, scene.args);
}

static void sync_streams(void)
{
    for (size_t i = 0; i < STREAMS; i++)
        gpu->sync(streams[i]);
}

static void prepare_stream(void)
{
    if (gpu->prepare)
        gpu->prepare(scene.stream);
}

static void time_first_call(const bench_row *row)
{
    scene_open(false);
    if (row->prepare)
        row->prepare();
    uint64_t started = krm_now_ns();
    launch_and_wait();
    bench_sample((double)(krm_now_ns() - started));
}

#define VARIANT(...) \
    time_calls, __VA_ARGS__, .calls = CALLS, .batches = BATCHES, .beside_plain = true

const bench_row launch_rows[] = {
    {PLAIN_LAUNCH, "launch, 3 pointers", time_calls, .call = launch_plain, .calls = CALLS,
     .batches = BATCHES, FASTER(10)},
    {"launch-twelve", "launch, 6 pointers, 6 scalars and hidden arguments",
     VARIANT(.call = launch_twelve), FASTER(10)},
    {"instructions", "instructions in a launch, 3 pointers", count_instructions,
     .call = launch_plain, .calls = CALLS, .unit = UNIT_COUNT,
     .target = {.bound = AT_MOST, .limit = 350}, .once = true},
    {"instructions-twelve", "instructions in a launch, 6 pointers and 6 scalars",
     count_instructions, .call = launch_twelve, .calls = CALLS, .unit = UNIT_COUNT,
     .target = {.bound = AT_MOST, .limit = 500}, .once = true},
    {"launch-chain", "launch in a dependent chain", VARIANT(.call = launch_dependent), FASTER(10)},
    {"launch-independent", "independent launches", VARIANT(make_outputs, launch_independent),
     FASTER(10)},
    {"launch-spans", "launch with spans, on distinct parts of an arena",
     VARIANT(make_arena, launch_with_spans), NEAR_PLAIN(1.5)},
    {"launch-parts", "launch on declared parts of an arena", VARIANT(make_parts, launch_on_parts),
     NEAR_PLAIN(1.5)},
    {"launch-allocations", "launch beside 100,000 live allocations",
     VARIANT(make_many_allocations, launch_plain), NEAR_PLAIN(1.5)},
    {"launch-walking", "launch, walking through 100,000 allocations",
     VARIANT(make_many_allocations, launch_walking), NEAR_PLAIN(1.5)},
    {"launch-alternating", "launch, alternating two kernels", VARIANT(.call = launch_alternating),
     NEAR_PLAIN(1.5)},
    {"launch-streams", "launch on each of 256 streams in turn",
     VARIANT(make_streams, launch_on_next_stream, sync_streams), NEAR_PLAIN(2)},
    {"completion", "launch to completion", time_calls, .call = launch_and_wait, .calls = 1,
     .batches = 4000, .tail = true},
    {"completion-first", "launch to completion, the first call", time_first_call, .calls = 1},
    {"completion-prepared", "the first call after krm_stream_prepare", time_first_call,
     prepare_stream, .calls = 1},
    {0},
};
