/* What it costs the calling thread to build, replay and change a graph. */
#include "tools/bench/scene.h"

#define LAUNCHES 1000
#define REPLAYS 4 /* in a batch, which either runtime's ring holds */

static void *graph;
static void *inputs[2];

static void capture(void)
{
    graph = capture_chain(LAUNCHES, false);
}

static void capture_large(void)
{
    graph = capture_chain(100 * LAUNCHES, false);
}

static void destroy(void)
{
    gpu->destroy_graph(graph);
}

static void replay(void)
{
    gpu->replay(scene.stream, graph);
}

/* The middle launch takes scalars. The chain ends with the scene's buffers as that one had them. */
static void capture_with_marked_node(void)
{
    inputs[0] = scene.b;
    inputs[1] = gpu->allocate(BUFFER_BYTES);
    gpu->begin_graph(scene.stream);
    for (int i = 1; i <= LAUNCHES; i++) {
        launch_in_chain(i == LAUNCHES / 2 ? &scene.twelve : &scene.three);
        if (i == LAUNCHES / 2)
            gpu->mark_node(scene.stream);
    }
    graph = gpu->end_graph(scene.stream);
}

static void update_and_replay(void)
{
    gpu->update_node(graph, &scene.twelve, scene.args);
    replay();
}

static void change_scalar(void)
{
    scene.scalar++;
    update_and_replay();
}

static void change_pointer(void)
{
    scene.b = inputs[scene.b == inputs[0]];
    update_and_replay();
}

const bench_row graph_rows[] = {
    {"graph-replay", "replay a graph of 1,000 dependent launches", time_calls, capture, replay,
     .calls = REPLAYS, .target = {.bound = TIMES_FASTER, .limit = 100, .aql_limit = 10}},
    {"graph-scalar", "change a scalar in it, and replay", time_calls, capture_with_marked_node,
     change_scalar, .calls = REPLAYS},
    {"graph-pointer", "change a pointer in it, and replay", time_calls, capture_with_marked_node,
     change_pointer, .calls = REPLAYS},
    {"graph-build", "capture and instantiate 1,000 launches", time_calls, NULL, capture, destroy,
     .calls = 1, .batches = 11},
    {"graph-build-large", "capture and instantiate 100,000 launches", time_calls, NULL,
     capture_large, destroy, .calls = 1, .batches = 3, .once = true},
    {0},
};
