/* The rungs about order and caches. Each passes words back and forth between two buffers, which
 * are small enough to stay in every cache, and follows along on the host. */
#include <kermes/graph.h>
#include <stdlib.h>
#include <string.h>

#include "tools/selftest/kernels.h"
#include "tools/selftest/rung.h"

enum { STEPS = 6, ENGINE_BLOCKS = 320 };

/* The first of each pair has the latest words. */
typedef struct chain {
    uint32_t *gpu[2], *host[2];
    uint32_t blocks, step;
    size_t bytes;
} chain;

static uint32_t every_cu(void)
{
    return krm_device_get_info(device)->compute_units + 1;
}

static chain start_chain(uint32_t blocks, void *allocate(size_t bytes))
{
    size_t count = (size_t)blocks * STIR_THREADS, bytes = 4 * count;
    chain it = {{allocate(bytes), allocate(bytes)},
                {random_words(count), ordinary(bytes)},
                blocks,
                0,
                bytes};
    must(krm_copy(stream, it.gpu[0], it.host[0], bytes));
    must(krm_stream_sync(stream));
    return it;
}

static void end_chain(chain *it)
{
    free(it->host[0]);
    free(it->host[1]);
}

static void swap(uint32_t *pair[2])
{
    uint32_t *first = pair[0];
    pair[0] = pair[1], pair[1] = first;
}

static void follow(chain *it, uint32_t step)
{
    for (uint32_t i = 0; i < it->blocks * STIR_THREADS; i++)
        it->host[1][i] = stirred(it->host[0], it->blocks, i / STIR_THREADS, i % STIR_THREADS, step);
    swap(it->host);
}

static void launch_step(chain *it, krm_stream *on)
{
    LAUNCH(on, "stir", it->blocks, STIR_THREADS, 0, it->gpu[0], it->gpu[1], it->blocks, ++it->step);
    swap(it->gpu);
}

static void launch_steps(chain *it, krm_stream *on, int count)
{
    while (count--)
        launch_step(it, on);
}

/* The host follows only afterwards, so that the launches come as fast as they can. */
static void check(chain *it, uint32_t steps, const char *what)
{
    for (uint32_t step = it->step - steps + 1; step <= it->step; step++)
        follow(it, step);
    expect_words(what, it->gpu[0], it->host[0], it->bytes / 4);
}

/* Other work can delay a write, but also evict the stale line that would show it. So every other
 * round has none. */
void climb_chain(void)
{
    chain it = start_chain(every_cu(), on_device), load = start_chain(4 * every_cu(), on_device);
    for (bool loaded = false; another_round(); loaded = !loaded) {
        for (int i = 0; i < STEPS; i++) {
            launch_step(&it, stream);
            launch_steps(&load, stream, loaded && i % 2);
        }
        check(&it, STEPS, loaded ? "a chain under load" : "a chain");
        check(&load, loaded * STEPS / 2, "a chain beside another");
    }
    end_chain(&it);
    end_chain(&load);
}

void climb_host_memory(void)
{
    chain it = start_chain(every_cu(), pinned);
    while (another_round()) {
        launch_steps(&it, stream, 2);
        must(krm_stream_sync(stream));
        follow(&it, it.step - 1);
        follow(&it, it.step);
        if (memcmp(it.gpu[0], it.host[0], it.bytes) != 0)
            rung_fail("the host reads wrong words from pinned memory after step %u", it.step);
        for (size_t i = 0; i < it.bytes / 4; i++)
            it.gpu[0][i] = it.host[0][i] = random_word();
    }
    end_chain(&it);
}

/* Each kernel reads what a copy wrote over the words that the last one read. */
static void chain_through_copies(uint32_t blocks)
{
    chain it = start_chain(blocks, on_device);
    while (another_round()) {
        for (int i = 0; i < STEPS; i++) {
            launch_step(&it, stream);
            must(krm_copy(stream, it.gpu[1], it.gpu[0], it.bytes));
            swap(it.gpu);
        }
        check(&it, STEPS, "a chain of kernels and copies");
    }
    end_chain(&it);
}

void climb_copy_chain(void)
{
    chain_through_copies(32);
}

void climb_engine_chain(void)
{
    chain_through_copies(ENGINE_BLOCKS);
}

static void hand_over(krm_stream *from, krm_stream *to)
{
    krm_event *event;
    must(krm_event_create(device, NULL, &event));
    must(krm_event_record(event, from));
    must(krm_stream_wait_event(to, event));
    krm_event_destroy(event);
}

/* A gate holds the first stream until all are queued, so that every wait is a real one. */
static void relay(krm_stream *const *streams, uint32_t count, uint32_t steps)
{
    chain it = start_chain(every_cu(), on_device);
    while (another_round()) {
        uint32_t *open = pinned(sizeof *open);
        for (uint32_t i = 0; i < count; i++)
            must(krm_stream_prepare(streams[i]));
        LAUNCH(stream, "gate", 1, 64, 0, open, on_device(4), GATE_TICKS);
        krm_stream *last = stream;
        for (uint32_t i = 0; i < steps; last = streams[i++ % count]) {
            hand_over(last, streams[i % count]);
            launch_step(&it, streams[i % count]);
        }
        hand_over(last, stream);
        __atomic_store_n(open, 1, __ATOMIC_RELEASE);
        check(&it, steps, "a chain across streams");
    }
    end_chain(&it);
}

void climb_two_streams(void)
{
    relay((krm_stream *[]){new_stream(0), stream}, 2, STEPS);
}

/* More queues than a pipe of the command processor has. A high priority takes a privilege. */
void climb_many_waits(void)
{
    krm_stream *streams[8];
    for (size_t i = 0; i < KRM_COUNT(streams); i++)
        streams[i] = new_stream(-(int)(i % 2));
    relay(streams, KRM_COUNT(streams), KRM_COUNT(streams));
}

void preempt_queues(void)
{
    krm_stream *other = new_stream(-1);
    must(krm_stream_prepare(other));
    krm_stream_destroy(other);
}

/* The queue is preempted while it waits for a kernel that has yet to write the chain's first word.
 * Then it is preempted between launches of one kernel, whose registers are written only before. */
void climb_preemption(void)
{
    chain it = start_chain(every_cu(), on_device);
    while (another_round()) {
        uint32_t *open = pinned(sizeof *open);
        LAUNCH(stream, "gate", 1, 64, 0, open, it.gpu[0], GATE_TICKS);
        it.host[0][0] = 1;
        launch_steps(&it, stream, STEPS);
        preempt_queues();
        __atomic_store_n(open, 1, __ATOMIC_RELEASE);
        check(&it, STEPS, "a chain whose wait was preempted");
        must(krm_device_trim(device));
        launch_steps(&it, stream, STEPS);
        must(krm_stream_sync(stream));
        preempt_queues();
        launch_steps(&it, stream, STEPS);
        check(&it, 2 * STEPS, "a chain whose queue was preempted");
        must(krm_device_trim(device));
    }
    end_chain(&it);
}

void climb_queue_churn(void)
{
    while (another_round()) {
        chain it = start_chain(8, on_device);
        for (int i = 0; i < 3; i++) {
            krm_stream *brief = new_stream(0);
            launch_steps(&it, brief, 2);
            hand_over(brief, stream);
            krm_stream_destroy(brief);
            check(&it, 2, "a chain on a new queue");
            must(krm_device_trim(device));
        }
        launch_steps(&it, stream, 2);
        end_chain(&it);
        reopen_device();
    }
}

/* Each update patches arguments in VRAM that the replay before it has just read. */
void climb_graph(void)
{
    chain it = start_chain(every_cu(), on_device);
    krm_graph *graph;
    must(krm_graph_begin(stream));
    launch_steps(&it, stream, 2);
    krm_node second = krm_graph_last_node(stream);
    must(krm_graph_end(stream, &graph));
    while (another_round()) {
        uint32_t steps[STEPS / 2];
        for (uint32_t *step = steps; step < steps + KRM_COUNT(steps); step++) {
            *step = random_word() >> 8;
            krm_launch_desc desc = {sizeof desc,
                                    kernel_named("stir"),
                                    {it.blocks, 1, 1},
                                    {STIR_THREADS, 1, 1},
                                    .args = (void *[]){&it.gpu[1], &it.gpu[0], &it.blocks, step}};
            must(krm_graph_set_launch(graph, second, &desc));
            must(krm_graph_launch(stream, graph));
        }
        for (size_t i = 0; i < KRM_COUNT(steps); i++) {
            follow(&it, 1);
            follow(&it, steps[i]);
        }
        check(&it, 0, "a graph's replays");
    }
    end_chain(&it);
}

void climb_sections(void)
{
    chain it = start_chain(every_cu(), on_device);
    uint32_t *left = on_device(sizeof *left), step = 7;
    krm_dim3 *grid = on_device(sizeof *grid);
    krm_launch_desc indirect = {
        sizeof indirect, kernel_named("stir"), .block = {STIR_THREADS, 1, 1},
        .args = (void *[]){&it.gpu[0], &it.gpu[1], &it.blocks, &step}, .indirect_grid = grid};
    krm_graph *graph;
    must(krm_graph_begin(stream));
    must(krm_section_begin(stream, left, 4));
    LAUNCH(stream, "set_grid", 1, 1, 0, grid, it.blocks);
    must(krm_launch_ex(stream, &indirect, NULL));
    LAUNCH(stream, "stir", it.blocks, STIR_THREADS, 0, it.gpu[1], it.gpu[0], it.blocks, step);
    LAUNCH(stream, "count_down", 1, 1, 0, left);
    must(krm_section_end(stream));
    must(krm_graph_end(stream, &graph));
    for (uint32_t runs = 2; another_round(); runs = (runs + 2) % 4) {
        must(krm_fill(stream, grid, 0, sizeof *grid));
        must(krm_fill(stream, left, runs, sizeof *left));
        must(krm_graph_launch(stream, graph));
        for (uint32_t i = 0; i < 2 * runs; i++)
            follow(&it, step);
        check(&it, 0, "a loop on the GPU");
    }
    end_chain(&it);
}
