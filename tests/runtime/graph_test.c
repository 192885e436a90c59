/* Graphs, and control on the GPU. */
#include "tests/runtime/ordering_fixture.h"

#define WORDS 64

static krm_graph *end_capture(void)
{
    krm_graph *graph;
    assert_ok(krm_graph_end(stream, &graph));
    return graph;
}

static void replay_capture(void)
{
    krm_graph *graph = end_capture();
    assert_ok(krm_graph_launch(stream, graph));
    krm_graph_destroy(graph);
}

static void pass_event(krm_stream *from, krm_stream *to)
{
    krm_event *event;
    assert_ok(krm_event_create(device, NULL, &event));
    assert_ok(krm_event_record(event, from));
    assert_ok(krm_stream_wait_event(to, event));
    krm_event_destroy(event);
}

static void set_word_launch(krm_graph *graph, krm_node node, const char *name, uint32_t *word,
                            uint32_t value)
{
    krm_launch_desc desc = {sizeof desc, kernel(name), dim(1), dim(1),
                            .args = (void *[]){&word, &value}};
    assert_ok(krm_graph_set_launch(graph, node, &desc));
}

static void a_capture_runs_nothing_until_it_is_replayed(void **state)
{
    (void)state;
    uint32_t *counter = words(2), *pinned = host_memory(4), seven = 7;
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", counter, 1);
    assert_ok(krm_copy(stream, counter + 1, &seven, 4));
    assert_ok(krm_copy(stream, pinned, counter, 4));
    krm_graph *graph = end_capture();
    seven = 8;
    krm_module_close(module);
    assert_int_equal(word_at(counter), 0);
    for (int i = 0; i < 10; i++)
        assert_ok(krm_graph_launch(i % 3 ? stream : new_stream(), graph));
    assert_ok(krm_graph_launch(stream, graph));
    krm_graph_destroy(graph);
    assert_int_equal(word_at(counter + 1), 7);
    assert_int_equal(*pinned, 11);

    assert_ok(krm_graph_begin(stream));
    replay_capture();
}

static void levels_merge_the_barriers_of_chains(void **state)
{
    (void)state;
    uint32_t *counters[8];
    for (int chain = 0; chain < 8; chain++)
        counters[chain] = words(1);
    assert_ok(krm_graph_begin(stream));
    for (int i = 0; i < 40; i++)
        run_on_word(stream, "step", counters[i / 5], (uint32_t)i);
    replay_capture();
    assert_int_equal(new_barriers(), 4);
    assert_int_equal(word_at(counters[7]), 35 + 36 + 37 + 38 + 39);
}

static void forks_let_unknown_kernels_overlap(void **state)
{
    (void)state;
    uint32_t *in = words(WORDS), *out[] = {words(WORDS), words(WORDS), words(WORDS)};
    krm_stream *forks[] = {new_stream(), new_stream()};
    assert_ok(krm_graph_begin(stream));
    run_mix(stream, "mix_unknown", (mix_operands){in, in, in, WORDS, 1});
    for (int i = 0; i < 2; i++) {
        pass_event(stream, forks[i]);
        run_mix(forks[i], "mix_unknown", (mix_operands){out[i], in, in, WORDS, (uint32_t)i});
    }
    for (int i = 0; i < 2; i++)
        pass_event(forks[i], stream);
    run_mix(stream, "mix", (mix_operands){out[2], out[0], out[1], WORDS, 0});
    replay_capture();
    assert_int_equal(new_barriers(), on_path("cs") ? 3 : 2);
    assert_int_equal(word_at(out[2]), mixed(mixed(1, 1, 0), mixed(1, 1, 1), 0));
    assert_ok(krm_stream_sync(forks[0]));
}

static void a_replay_is_one_command_to_its_neighbours(void **state)
{
    (void)state;
    uint32_t *inside = words(1), *outside = words(1);
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", inside, 1);
    krm_graph *graph = end_capture();
    run_on_word(stream, "step", outside, 1);
    assert_ok(krm_graph_launch(stream, graph));
    assert_int_equal(new_barriers(), 0);
    run_on_word(stream, "put", inside, 10);
    assert_ok(krm_graph_launch(stream, graph));
    run_on_word(stream, "step", inside, 100);
    assert_int_equal(new_barriers(), 2);
    assert_int_equal(word_at(inside), 111);

    set_word_launch(graph, 1, "step", outside, 1);
    assert_ok(krm_graph_launch(stream, graph));
    run_on_word(stream, "step", outside, 1);
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(outside), 3);
}

static void updates_leave_running_replays_alone(void **state)
{
    (void)state;
    uint32_t *sums[] = {words(1), words(1)}, *total = words(1), *log = words(20);
    krm_launch_desc count = {sizeof count, kernel("count_blocks"), dim(1), dim(2),
                             .args = (void *[]){&total}};
    krm_node stepping, counting, logging;
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", sums[0], 0);
    stepping = krm_graph_last_node(stream);
    assert_ok(krm_launch_ex(stream, &count, &counting));
    assert_ok(krm_fill(stream, log, 0, 4));
    logging = krm_graph_last_node(stream);
    krm_graph *graph = end_capture();

    _Atomic uint32_t *gate = close_gate(stream);
    uint32_t expected_total = 0;
    for (uint32_t i = 0; i < 20; i++) {
        set_word_launch(graph, stepping, "step", sums[i % 2], i);
        count.grid.x = i % 5;
        expected_total += 2 * count.grid.x * (count.grid.x | 0x110);
        assert_ok(krm_graph_set_launch(graph, counting, &count));
        if (i % 7 == 0)
            assert_ok(krm_graph_set_fill(graph, logging, log + i, i + 1, 4));
        assert_ok(krm_graph_launch(stream, graph));
    }
    *gate = 1;
    assert_int_equal(word_at(sums[0]), 90);
    assert_int_equal(word_at(sums[1]), 100);
    assert_int_equal(word_at(total), expected_total);
    assert_int_equal(word_at(log + 14), 15);
}

static void an_update_that_makes_a_hazard_gets_its_barrier(void **state)
{
    (void)state;
    uint32_t *a = words(1), *b = words(1);
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "put", a, 1);
    run_on_word(stream, "step", b, 1);
    krm_node second = krm_graph_last_node(stream);
    krm_graph *graph = end_capture();
    for (int i = 0; i < 3; i++) {
        set_word_launch(graph, second, "step", i == 1 ? a : b, 5);
        assert_ok(krm_graph_launch(stream, graph));
        assert_int_equal(new_barriers(), i == 1);
        assert_int_equal(word_at(a), i == 1 ? 6 : 1);
    }
}

static void a_graph_outlives_changes_around_it(void **state)
{
    (void)state;
    uint32_t *arena = words(2 * (size_t)WORDS), *in = words(WORDS), *big = words(WORDS);
    assert_ok(krm_declare_part(device, arena, 4));
    assert_ok(krm_declare_part(device, arena + 1, 4));
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", arena, 1);
    run_on_word(stream, "step", arena + 1, 1);
    run_mix(stream, "mix_first", (mix_operands){in, in, big, WORDS, 3});
    krm_graph *graph = end_capture();
    assert_ok(krm_graph_launch(stream, graph));
    assert_int_equal(new_barriers(), 0);

    assert_ok(krm_forget_parts(device, arena, 8));
    assert_ok(
        krm_launch(stream, kernel_from("v6", "private_300"), dim(1), dim(1), 0, (void *[]){&big}));
    new_barriers();
    assert_ok(krm_device_trim(device));
    assert_ok(krm_graph_launch(stream, graph));
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(arena + 1), 2);
    assert_int_equal(word_at(in), mixed(3, 0, 3));
}

static void memory_freed_in_a_capture_lives_with_the_graph(void **state)
{
    (void)state;
    uint32_t *result = words(1);
    void *temporary;
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_malloc_async(stream, 4, &temporary));
    run_on_word(stream, "put", temporary, 9);
    assert_ok(krm_copy(stream, result, temporary, 4));
    assert_ok(krm_free_async(stream, temporary));
    krm_graph *graph = end_capture();
    assert_refused(krm_free(device, temporary), KRM_ERR_INVALID, "once");
    assert_ptr_not_equal(device_memory(4), temporary);
    assert_ok(krm_graph_launch(stream, graph));
    krm_graph_destroy(graph);
    assert_int_equal(word_at(result), 9);
    assert_refused(krm_pointer_query(device, temporary, &(krm_pointer_info){0}), KRM_ERR_NOT_FOUND,
                   "");
}

static void the_gpu_chooses_a_grid(void **state)
{
    (void)state;
    uint32_t *grid = words(3), *total = words(1);
    krm_launch_desc desc = {sizeof desc, kernel("count_blocks"), .block = dim(2),
                            .args = (void *[]){&total}, .indirect_grid = (const krm_dim3 *)grid};
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_launch_ex(stream, &desc, NULL));
    krm_graph *graph = end_capture();
    const uint32_t grids[][3] = {{3, 1, 1}, {0, 1, 1}, {2, 3, 4}, {1, 1, 0}, {1, 5, 1}};
    uint32_t expected = 0;
    for (int i = 0; i < 10; i++) {
        const uint32_t *next = grids[i % 5];
        for (int axis = 0; axis < 3; axis++)
            run_on_word(stream, "put", grid + axis, next[axis]);
        assert_ok(i < 5 ? krm_launch_ex(stream, &desc, NULL) : krm_graph_launch(stream, graph));
        expected += 2 * next[0] * next[1] * next[2] * (next[0] | next[1] << 4 | next[2] << 8);
    }
    assert_int_equal(word_at(total), expected);

    desc.indirect_grid = (const krm_dim3 *)(grid + 1);
    assert_refused(krm_launch_ex(stream, &desc, NULL), KRM_ERR_INVALID, "indirect grid");
    desc.kernel = kernel_from("v6", "where");
    assert_refused(krm_launch_ex(stream, &desc, NULL), KRM_ERR_UNSUPPORTED, "dispatch packet");
}

static void indirect_launches_overlap_in_a_graph(void **state)
{
    (void)state;
    skip_unless(!on_aql(), "AQL has no indirect packet, so each is ordered");
    uint32_t *grid = upload((const uint32_t[]){2, 1, 1}, sizeof(krm_dim3)), *totals[4];
    for (int i = 0; i < 4; i++)
        totals[i] = words(1);
    assert_ok(krm_graph_begin(stream));
    for (int i = 0; i < 4; i++) {
        krm_launch_desc desc = {sizeof desc, kernel("count_blocks"), .block = dim(1),
                                .args = (void *[]){&totals[i]},
                                .indirect_grid = (const krm_dim3 *)grid};
        assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    replay_capture();
    assert_int_equal(new_barriers(), 0);
    assert_int_equal(word_at(totals[3]), 2 * 0x112);
}

static void a_copy_takes_another_source_in_place(void **state)
{
    (void)state;
    uint32_t *sources[] = {upload(&(uint32_t){1}, 4), upload(&(uint32_t){20}, 4)};
    uint32_t *input = words(1), *sum = words(1);
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_copy(stream, input, sources[0], 4));
    run_mix(stream, "mix", (mix_operands){sum, input, sum, 1, 0});
    krm_graph *graph = end_capture();
    _Atomic uint32_t *gate = close_gate(stream);
    uint32_t expected = 0;
    for (int i = 0; i < 4; i++) {
        assert_ok(krm_graph_set_copy(graph, 1, input, sources[i % 2], 4));
        assert_ok(krm_graph_launch(stream, graph));
        expected = mixed(i % 2 ? 20 : 1, expected, 0);
    }
    *gate = 1;
    assert_int_equal(word_at(sum), expected);
}

static void sections_run_as_their_conditions_say(void **state)
{
    (void)state;
    uint32_t *outer = words(1), *inner = words(2) + 1, *runs = words(3), *bytes = words(2);
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_section_begin(stream, outer, 4));
    run_on_word(stream, "step", outer, UINT32_MAX);
    assert_ok(krm_copy(stream, inner, outer, 4));
    assert_ok(krm_section_begin(stream, inner, 2));
    run_on_word(stream, "step", inner, UINT32_MAX);
    run_on_word(stream, "step", runs, 1);
    assert_ok(krm_section_end(stream));
    assert_ok(krm_section_end(stream));
    assert_ok(krm_section_begin(stream, outer, 1));
    run_on_word(stream, "step", runs + 1, 1);
    assert_ok(krm_fill(stream, (char *)bytes + 1, 0x04030201, 6));
    assert_ok(krm_section_end(stream));
    run_on_word(stream, "step", runs + 2, 1);
    krm_graph *graph = end_capture();

    uint32_t inner_runs = 0, overruns = 0, starts[] = {0, 1, 3, 6, 0};
    for (uint32_t i = 0; i < 5; i++) {
        run_on_word(stream, "put", outer, starts[i]);
        assert_ok(krm_graph_launch(stream, graph));
        for (uint32_t left = starts[i], run = 0; left && run < 4; run++)
            inner_runs += --left < 2 ? left : 2;
        overruns += starts[i] > 4;
        assert_int_equal(word_at(runs), inner_runs);
        assert_int_equal(word_at(runs + 1), overruns);
        assert_int_equal(word_at(runs + 2), i + 1);
        assert_int_equal(word_at(bytes + 1), overruns ? 0x020104 : 0);
    }
}

static void a_loop_costs_only_the_runs_that_it_makes(void **state)
{
    (void)state;
    uint32_t *left = words(1);
    run_on_word(stream, "put", left, 30);
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_section_begin(stream, left, UINT32_MAX));
    run_on_word(stream, "step", left, UINT32_MAX);
    assert_ok(krm_section_end(stream));
    if (on_aql() && (on_chip("gfx942") || on_chip("gfx950"))) {
        krm_graph *graph;
        assert_refused(krm_graph_end(stream, &graph), KRM_ERR_UNSUPPORTED, "max_runs");
        return;
    }
    replay_capture();
    assert_int_equal(word_at(left), 0);
}

/* Past one AQL batch, or the 2^20 dwords of one indirect buffer. */
static void long_graphs_run_whole(void **state)
{
    (void)state;
    skip_unless(on_path("userq") ? on_chip("gfx1100") : on_chip("gfx942") && on_aql(),
                "one machine of each transport is enough for this long run");
    uint32_t *counter = words(1), count = on_aql() ? 2100 : 32000;
    assert_ok(krm_graph_begin(stream));
    for (uint32_t i = 0; i < count; i++)
        if (i % 2)
            run_on_word(stream, "step", counter, 1);
        else
            run_mix(stream, "mix_first", (mix_operands){counter, counter, counter, 0, 0});
    replay_capture();
    assert_int_equal(word_at(counter), count / 2);
}

typedef struct replayer {
    krm_graph *graph;
    krm_node node;
    uint32_t *counter;
    krm_kernel *step;
    krm_stream *on;
    krm_status status;
} replayer;

static void *replay_and_update(void *context)
{
    replayer *it = context;
    uint32_t one = 1;
    krm_launch_desc desc = {sizeof desc, it->step, dim(1), dim(1),
                            .args = (void *[]){&it->counter, &one}};
    for (int i = 0; i < 20 && !it->status; i++) {
        it->status = krm_graph_set_launch(it->graph, it->node, &desc);
        it->status = it->status ? it->status : krm_graph_launch(it->on, it->graph);
    }
    it->status = it->status ? it->status : krm_stream_sync(it->on);
    return NULL;
}

static void threads_share_a_graph(void **state)
{
    (void)state;
    uint32_t *counter = words(1);
    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", counter, 1);
    krm_node node = krm_graph_last_node(stream);
    krm_graph *graph = end_capture();
    replayer replayers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        replayers[i] =
            (replayer){graph, node, counter, kernel("step"), i ? new_stream() : stream, KRM_OK};
        assert_int_equal(pthread_create(&threads[i], NULL, replay_and_update, &replayers[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        assert_ok(replayers[i].status);
    }
    assert_int_equal(word_at(counter), 60);
}

static void misuse_is_refused_and_loses_nothing(void **state)
{
    (void)state;
    uint32_t *counter = words(1), ordinary = 0;
    krm_stream *other = new_stream();
    krm_graph *graph, *empty;
    krm_event *event, *timed;
    assert_ok(krm_event_create(device, NULL, &event));
    assert_ok(krm_event_create(device, &(krm_event_options){sizeof(krm_event_options), 1}, &timed));
    assert_refused(krm_graph_end(stream, &graph), KRM_ERR_INVALID, "krm_graph_begin");
    assert_refused(krm_section_begin(stream, counter, 1), KRM_ERR_INVALID, "krm_graph_begin");
    assert_ok(krm_graph_begin(stream));
    empty = end_capture();

    assert_ok(krm_graph_begin(stream));
    run_on_word(stream, "step", counter, 1);
    assert_refused(krm_graph_begin(stream), KRM_ERR_INVALID, "captured");
    assert_refused(krm_stream_sync(stream), KRM_ERR_INVALID, "captured");
    assert_refused(krm_graph_launch(stream, empty), KRM_ERR_INVALID, "captured");
    assert_refused(krm_event_record(timed, stream), KRM_ERR_INVALID, "captured");
    assert_refused(krm_copy(stream, &ordinary, counter, 4), KRM_ERR_INVALID, "krm_malloc_host");
    assert_refused(krm_section_end(stream), KRM_ERR_INVALID, "no section");
    assert_refused(krm_section_begin(stream, &ordinary, 1), KRM_ERR_INVALID, "condition");
    assert_refused(krm_section_begin(stream, counter, 0), KRM_ERR_INVALID, "max_runs");
    _Atomic uint32_t *gate = close_gate(other);
    assert_ok(krm_event_record(event, other));
    assert_refused(krm_stream_wait_event(stream, event), KRM_ERR_INVALID, "outside the graph");
    *gate = 1;
    assert_ok(krm_event_record(event, stream));
    assert_refused(krm_event_wait(event, 0), KRM_ERR_INVALID, "captured");
    assert_ok(krm_stream_wait_event(other, event));
    assert_refused(krm_graph_end(other, &graph), KRM_ERR_INVALID, "only joined");
    graph = end_capture();
    assert_refused(krm_graph_set_fill(graph, 1, counter, 0, 4), KRM_ERR_INVALID, "names no copy");
    assert_refused(krm_graph_set_copy(graph, 9, counter, &ordinary, 4), KRM_ERR_INVALID,
                   "names no");
    assert_refused(krm_graph_set_launch(graph, 1, NULL), KRM_ERR_INVALID, "NULL");
    assert_ok(krm_graph_launch(stream, graph));
    assert_int_equal(word_at(counter), 1);

    assert_ok(krm_graph_begin(stream));
    for (int depth = 0; depth < KRM_MAX_SECTION_DEPTH; depth++)
        assert_ok(krm_section_begin(stream, counter, 1));
    assert_refused(krm_section_begin(stream, counter, 1), KRM_ERR_UNSUPPORTED, "nest");
    assert_refused(krm_graph_end(stream, &graph), KRM_ERR_INVALID, "still open");
    assert_ok(krm_graph_begin(other));
    pass_event(other, stream);
    krm_stream_destroy(other);
    assert_device_works();
    assert_ok(krm_graph_begin(stream)); /* which closing the device ends */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ordering_test(a_capture_runs_nothing_until_it_is_replayed),
        ordering_test(levels_merge_the_barriers_of_chains),
        ordering_test(forks_let_unknown_kernels_overlap),
        ordering_test(a_replay_is_one_command_to_its_neighbours),
        ordering_test(updates_leave_running_replays_alone),
        ordering_test(an_update_that_makes_a_hazard_gets_its_barrier),
        ordering_test(a_graph_outlives_changes_around_it),
        ordering_test(memory_freed_in_a_capture_lives_with_the_graph),
        ordering_test(the_gpu_chooses_a_grid),
        ordering_test(indirect_launches_overlap_in_a_graph),
        ordering_test(a_copy_takes_another_source_in_place),
        ordering_test(sections_run_as_their_conditions_say),
        ordering_test(a_loop_costs_only_the_runs_that_it_makes),
        ordering_test(long_graphs_run_whole),
        ordering_test(threads_share_a_graph),
        ordering_test(misuse_is_refused_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
