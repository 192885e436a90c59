/* The barriers that programs get, as the virtual GPU counts them. Its checker finds missing ones.
 */
#include <poll.h>
#include <sys/mman.h>

#include "tests/runtime/ordering_fixture.h"

#define WORDS 64

static void readers_of_one_buffer_overlap(void **state)
{
    (void)state;
    uint32_t *shared = words(WORDS), *outputs[100];
    for (int i = 0; i < 100; i++)
        outputs[i] = device_memory(WORDS * sizeof(uint32_t));
    for (uint32_t i = 0; i < 100; i++)
        assert_ok(KRM_LAUNCH(stream, kernel("mix"), 1, MIX_THREADS, 0, outputs[i], shared, shared,
                             WORDS, i));
    assert_int_equal(new_barriers(), 0);
    for (uint32_t i = 0; i < 100; i += 33)
        assert_int_equal(word_at(outputs[i] + WORDS - 1), mixed(0, 0, i));
}

static void a_chain_has_one_barrier_a_link(void **state)
{
    (void)state;
    uint32_t *buffers[] = {words(WORDS), words(WORDS)}, expected = 0;
    for (uint32_t i = 0; i < 100; i++) {
        run_mix(stream, "mix_structure",
                (mix_operands){buffers[!(i % 2)], buffers[i % 2], buffers[i % 2], WORDS, i});
        expected = mixed(expected, expected, i);
    }
    assert_int_equal(new_barriers(), 99);
    assert_int_equal(word_at(buffers[0]), expected);
}

/* The wait that the overwrite needs must not pass for the invalidate that the last read needs. */
static void a_write_stays_pending_past_a_mere_wait(void **state)
{
    (void)state;
    uint32_t *a = words(WORDS), *b = words(WORDS), *c = words(WORDS);
    run_mix(stream, "mix", (mix_operands){b, a, a, WORDS, 1});
    run_on_word(stream, "put", a, 5);
    run_mix(stream, "mix", (mix_operands){c, b, b, WORDS, 2});
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(c), mixed(1, 1, 2));
}

static void unknown_effects_are_ordered_until_declared(void **state)
{
    (void)state;
    uint32_t *in = words(WORDS), *out[] = {words(WORDS), words(WORDS), words(WORDS)};
    krm_kernel_info info;
    for (int declared = 0; declared < 2; declared++) {
        assert_ok(krm_kernel_query(kernel("mix_unknown"), &info));
        assert_int_equal(info.effects_known, declared);
        for (int i = 0; i < 3; i++)
            run_mix(stream, i == 1 ? "mix_unknown" : "mix",
                    (mix_operands){out[i], in, in, WORDS, 0});
        assert_int_equal(new_barriers(), declared ? 0 : 2);
        krm_argument_use uses[] = {{0, 0, KRM_WRITE}, {1, 0, KRM_READ}, {2, 0, KRM_READ}};
        assert_ok(krm_kernel_declare(kernel("mix_unknown"), uses, 3));
    }
    run_mix(stream, "mix_unknown", (mix_operands){out[0], in, in, WORDS, 7});
    run_mix(stream, "mix_unknown", (mix_operands){out[1], in, out[0], WORDS, 0});
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(out[1]), mixed(0, 7, 0));
}

static int64_t barriers_in_arena(uint32_t *arena, bool spans)
{
    for (uint32_t i = 1; i <= 10; i++) {
        mix_operands operands = {arena + (size_t)(i * 7 % 11) * WORDS, arena, arena, WORDS, i};
        krm_span exact[] = {{operands.out, WORDS * sizeof *arena, KRM_WRITE},
                            {arena, WORDS * sizeof *arena, KRM_READ}};
        krm_launch_desc desc = mix_launch(spans ? "mix_unknown" : "mix", &operands);
        desc.spans = spans ? exact : NULL;
        desc.span_count = 2;
        assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    return new_barriers();
}

static void spans_and_parts_divide_an_arena(void **state)
{
    (void)state;
    const size_t part_bytes = WORDS * sizeof(uint32_t);
    uint32_t *arena = words(11 * (size_t)WORDS);
    assert_int_equal(barriers_in_arena(arena, false), 9);
    assert_int_equal(barriers_in_arena(arena, true), 0);
    for (size_t i = 0; i < 11; i++)
        assert_ok(krm_declare_part(device, arena + i * WORDS, part_bytes));
    assert_int_equal(barriers_in_arena(arena, false), 0);
    /* The second and third parts become one, which the 5th and 8th launches write. */
    assert_ok(krm_declare_part(device, arena + WORDS, 2 * part_bytes));
    assert_int_equal(barriers_in_arena(arena, false), 1);
    assert_ok(krm_forget_parts(device, arena, SIZE_MAX));
    assert_int_equal(barriers_in_arena(arena, false), 9);

    assert_ok(krm_declare_part(device, arena, part_bytes));
    assert_ok(krm_declare_part(device, arena + WORDS, 10 * part_bytes));
    assert_ok(krm_free_async(stream, arena));
    void *again;
    assert_ok(krm_malloc_async(stream, 11 * part_bytes, &again));
    assert_ptr_equal(again, arena);
    run_on_word(stream, "put_before", arena + WORDS, 1);
    run_on_word(stream, "step", arena, 1);
    assert_int_equal(new_barriers(), 1);
}

static void many_scattered_spans_cost_few_barriers(void **state)
{
    (void)state;
    enum { COUNT = 1200 };
    uint32_t *arena = words(2 * (size_t)COUNT);
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t *word = arena + 2 * (size_t)(i * 7 % COUNT);
        krm_launch_desc desc = {sizeof desc,
                                kernel("put"),
                                dim(1),
                                dim(1),
                                .args = (void *[]){&word, &i},
                                .spans = &(krm_span){word, sizeof *word, KRM_WRITE},
                                .span_count = 1};
        assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    assert_in_range(new_barriers(), 0, COUNT / 512);
    assert_int_equal(word_at(arena + 14), 1);
}

static void an_end_pointer_belongs_to_its_own_allocation(void **state)
{
    (void)state;
    const size_t sizes[] = {256, 4096, 1 << 18, 1 << 21};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        uint32_t *buffers[3], count = (uint32_t)(sizes[i] / sizeof(uint32_t));
        for (int j = 0; j < 3; j++)
            buffers[j] = device_memory(sizes[i]);
        for (int j = 0; j < 3; j++) {
            if (j == 1)
                run_on_word(stream, "put_before", buffers[j] + count, 5);
            else
                run_on_word(stream, "put", buffers[j], 5);
        }
        assert_int_equal(new_barriers(), 0);
        run_on_word(stream, "put_before", buffers[1] + count, 6);
        run_on_word(stream, "step", buffers[1] + count - 1, 1);
        assert_int_equal(new_barriers(), 1);
        assert_int_equal(word_at(buffers[1] + count - 1), 7);
    }
}

static void allocations_that_touch_share_their_boundary(void **state)
{
    (void)state;
    char *space = mmap(NULL, 4 * KRM_GRANULE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(krm_stream_prepare(stream));
    munmap(space, 4 * KRM_GRANULE);
    space += -(uintptr_t)space % KRM_GRANULE;
    void *halves[2];
    for (size_t i = 0; i < 2; i++) {
        krm_malloc_options options = {sizeof options, .address = space + i * KRM_GRANULE};
        assert_ok(krm_malloc_ex(device, KRM_GRANULE, &options, &halves[i]));
    }
    run_on_word(stream, "put_before", halves[1], 6);
    run_on_word(stream, "step", (uint32_t *)halves[1] - 1, 1);
    assert_int_equal(word_at((uint32_t *)halves[1] - 1), 7);
}

static void a_pointer_to_nowhere_means_unknown_and_null_means_nothing(void **state)
{
    (void)state;
    uint32_t *a = words(1), *b = words(1), stray;
    for (int null = 0; null < 2; null++) {
        run_on_word(stream, "put", a, 1);
        run_mix(stream, "mix", (mix_operands){null ? NULL : &stray, NULL, NULL, 0, 0});
        run_on_word(stream, "put", b, 1);
        assert_int_equal(new_barriers(), null ? 0 : 2);
    }
}

static void two_mappings_are_one_buffer(void **state)
{
    (void)state;
    void *first, *second, *third;
    assert_ok(krm_malloc_ex(
        device, 4096, &(krm_malloc_options){sizeof(krm_malloc_options), .shareable = 1}, &first));
    assert_ok(krm_peer_map(device, first, device, &second));
    assert_ok(krm_peer_map(device, second, device, &third));
    assert_ok(krm_free(device, first));
    uint32_t *words_of[] = {second, third, (uint32_t *)third + 64}, value = 3;
    for (int i = 0; i < 3; i++) {
        krm_launch_desc desc = {sizeof desc,
                                kernel(i == 1 ? "step" : "put"),
                                dim(1),
                                dim(1),
                                .args = (void *[]){&words_of[i], &value},
                                .spans = &(krm_span){words_of[i], 4, KRM_READ | KRM_WRITE},
                                .span_count = 1};
        assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(second), 6);
}

static void variables_are_tracked_one_by_one(void **state)
{
    (void)state;
    void *left;
    assert_ok(krm_module_global(module, "left", &left, NULL));
    for (int i = 0; i < 4; i++)
        assert_ok(krm_launch(stream, kernel(i % 2 ? "step_right" : "step_left"), dim(1), dim(1), 0,
                             NULL));
    assert_int_equal(new_barriers(), 1);
    run_on_word(stream, "step", left, 10);
    assert_ok(krm_launch(stream, kernel("step_left"), dim(1), dim(1), 0, NULL));
    assert_int_equal(word_at(left), 13);
}

static void what_the_host_can_watch_is_ordered(void **state)
{
    (void)state;
    uint32_t *pinned = host_memory(WORDS * sizeof *pinned), *a = words(WORDS), *b = words(WORDS);
    run_mix(stream, "mix", (mix_operands){a, pinned, pinned, WORDS, 0});
    run_mix(stream, "mix", (mix_operands){b, pinned, pinned, WORDS, 0});
    assert_int_equal(new_barriers(), 0);
    run_on_word(stream, "put", a, 1);
    run_on_word(stream, "put", pinned, 1);
    run_on_word(stream, "put", b, 1);
    assert_int_equal(new_barriers(), 2);
    uint32_t *flag = words(1);
    run_on_word(stream, "put", a, 1);
    run_on_word(stream, "raise", flag, 1);
    run_on_word(stream, "put", b, 1);
    assert_int_equal(new_barriers(), 2);
}

static void an_unwatched_launch_is_ordered_by_its_spans(void **state)
{
    (void)state;
    uint32_t *a = words(1), *b = words(1), *flag = words(1), one = 1;
    krm_span span = {flag, sizeof *flag, KRM_WRITE};
    krm_launch_desc raise = {
        sizeof raise, kernel("raise"), {1, 1, 1}, {1, 1, 1}, .args = (void *[]){&flag, &one}};
    for (int promises = 0; promises < 4; promises++) {
        raise.unwatched = promises & 1;
        raise.spans = promises & 2 ? &span : NULL;
        raise.span_count = promises >> 1;
        run_on_word(stream, "put", a, 1);
        assert_ok(krm_launch_ex(stream, &raise, NULL));
        run_on_word(stream, "put", b, 1);
        assert_int_equal(new_barriers(), promises == 3 ? 0 : 2);
    }
    assert_ok(krm_launch_ex(stream, &raise, NULL));
    run_on_word(stream, "step", flag, 10);
    assert_int_equal(new_barriers(), 1);
    assert_int_equal(word_at(flag), 11);
}

static void unrelated_transfers_add_no_barrier(void **state)
{
    (void)state;
    const size_t sizes[] = {64, 1 << 20};
    uint32_t *a = words(1), *b = words(1), *from = words(1 << 18), *to = words(1 << 18);
    for (uint32_t i = 0; i < 2; i++) {
        run_on_word(stream, "put", a, 1);
        assert_ok(krm_fill(stream, from, i + 1, sizes[i]));
        assert_ok(krm_copy(stream, to, from, sizes[i]));
        run_on_word(stream, "put", b, 1);
        run_on_word(stream, "step", to, 10);
        assert_int_equal(new_barriers(), 0);
        assert_int_equal(word_at(to), i + 11);
    }
}

static void what_the_host_has_seen_finish_needs_no_barrier(void **state)
{
    (void)state;
    uint32_t *a = words(1), *b = words(1);
    krm_event *event;
    assert_ok(krm_event_create(device, NULL, &event));
    run_on_word(stream, "put", a, 1);
    assert_ok(krm_event_record(event, stream));
    assert_ok(krm_event_wait(event, KRM_FOREVER));
    run_on_word(stream, "put", b, 1);
    run_on_word(stream, "step", a, 1);
    assert_int_equal(new_barriers(), 0);
    assert_int_equal(word_at(a), 2);
}

/* In each of these only the rule in question stands between a read and a stale line. */

static void another_streams_write_is_seen_however_it_is_awaited(void **state)
{
    (void)state;
    krm_stream *other = new_stream();
    krm_event *event;
    assert_ok(krm_event_create(device, NULL, &event));
    uint32_t *shared = words(1), *unrelated = words(1), *flag = host_memory(sizeof *flag);
    enum { BY_SYNC, BY_EVENT, BY_DESCRIPTOR, BY_FLAG };
    for (uint32_t way = BY_SYNC; way <= BY_FLAG; way++) {
        run_on_word(stream, "put", unrelated, 0);
        if (way == BY_FLAG)
            assert_ok(KRM_LAUNCH(other, kernel("put_and_raise"), 1, 1, 0, shared, way, flag));
        else
            run_on_word(other, "put", shared, way);
        if (way == BY_EVENT || way == BY_DESCRIPTOR)
            assert_ok(krm_event_record(event, other));
        struct pollfd ready = {.events = POLLIN};
        assert_ok(way == BY_SYNC         ? krm_stream_sync(other)
                  : way == BY_EVENT      ? krm_stream_wait_event(stream, event)
                  : way == BY_DESCRIPTOR ? krm_event_fd(event, &ready.fd)
                                         : KRM_OK);
        if (way == BY_DESCRIPTOR) {
            assert_int_equal(poll(&ready, 1, -1), 1);
            close(ready.fd);
        }
        while (way == BY_FLAG && !*(_Atomic uint32_t *)flag)
            usleep(100);
        run_on_word(stream, "step", shared, 10);
        assert_int_equal(word_at(shared), way + 10);
    }
}

static void a_kernel_sees_a_fill_of_what_was_read_before(void **state)
{
    (void)state;
    uint32_t *in = words(WORDS), *out = words(WORDS), *chained = words(1);
    /* The fill writes other bytes of the line that this loads, so nothing waits. */
    krm_span spans[] = {{in, 4, KRM_READ}, {chained, 4, KRM_WRITE}};
    mix_operands first_word = {chained, in, in, 1, 0};
    krm_launch_desc desc = mix_launch("mix", &first_word);
    desc.spans = spans;
    desc.span_count = 2;
    assert_ok(krm_launch_ex(stream, &desc, NULL));
    assert_ok(krm_fill(stream, in + 1, 5, 4));
    run_mix(stream, "mix", (mix_operands){out, in + 1, in + 1, 1, 0});
    assert_int_equal(word_at(out), mixed(5, 5, 0));
}

static void a_span_does_not_hide_a_whole_allocation(void **state)
{
    (void)state;
    uint32_t *in = words(WORDS), *out[] = {words(WORDS), words(WORDS)}, value = 1,
             *last = in + WORDS - 1;
    assert_ok(krm_launch(stream, kernel("step_left"), dim(1), dim(1), 0, NULL)); /* new code */
    run_mix(stream, "mix", (mix_operands){out[0], in, in, WORDS, 0});
    mix_operands first_word = {out[1], in, in, 1, 0};
    krm_launch_desc desc = mix_launch("mix", &first_word);
    desc.spans = (krm_span[]){{in, 4, KRM_READ}, {out[1], 4, KRM_WRITE}};
    desc.span_count = 2;
    assert_ok(krm_launch_ex(stream, &desc, NULL));
    desc = (krm_launch_desc){sizeof desc,
                             kernel("put"),
                             dim(1),
                             dim(1),
                             .args = (void *[]){&last, &value},
                             .spans = &(krm_span){last, 4, KRM_WRITE},
                             .span_count = 1};
    assert_ok(krm_launch_ex(stream, &desc, NULL));
    assert_int_equal(new_barriers(), 1);
}

static void arguments_with_no_invalidate_have_their_lines_to_themselves(void **state)
{
    (void)state;
    skip_unless(!on_path("cs"), "every job invalidates");
    uint64_t *places = device_memory(4 * sizeof *places), found[4];
    for (int i = 0; i < 4; i++) {
        uint64_t *place = places + i;
        krm_launch_desc desc = {sizeof desc,
                                kernel("locate_arguments"),
                                dim(1),
                                dim(1),
                                .args = (void *[]){&place},
                                .spans = &(krm_span){place, sizeof *place, KRM_WRITE},
                                .span_count = 1};
        assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    assert_ok(krm_copy(stream, found, places, sizeof found));
    for (int i = 1; i < 4; i++)
        assert_true(found[i] / 128 > found[i - 1] / 128);
}

/* The ring is never full, so no wait on the host brings an invalidate with it. */
static void each_lap_of_the_ring_sees_its_own_arguments(void **state)
{
    (void)state;
    skip_unless(on_chip("gfx1100") && on_path("userq"), "one machine is enough for this long run");
    int64_t dispatches = sim_count(VGPU_DISPATCHES);
    for (uint32_t i = 1; i <= 4000; i++) {
        run_mix(stream, "mix", (mix_operands){NULL, NULL, NULL, 0, i});
        while (i % 500 == 0 && sim_count(VGPU_DISPATCHES) < dispatches + i)
            usleep(1000);
    }
    assert_int_equal(new_barriers(), 0);
}

static void full_sync_orders_everything(void **state)
{
    close_device(state);
    setenv("KRM_SYNC", "some", 1);
    assert_refused(krm_device_open(0, NULL, &device), KRM_ERR_INVALID, "KRM_SYNC");
    setenv("KRM_SYNC", "full", 1);
    open_with_kernels(state);
    unsetenv("KRM_SYNC");
    uint32_t *in = words(WORDS), *arena = words(11 * (size_t)WORDS);
    /* A false promise is then harmless, which is how one is found. */
    krm_graph *graph;
    for (int captured = 0; captured < 2; captured++) {
        if (captured)
            assert_ok(krm_graph_begin(stream));
        mix_operands operands = {arena, arena, in, WORDS, 1};
        krm_launch_desc desc = mix_launch("mix", &operands);
        desc.spans = &(krm_span){0};
        for (int i = 0; i < 2; i++)
            assert_ok(krm_launch_ex(stream, &desc, NULL));
    }
    assert_ok(krm_graph_end(stream, &graph));
    assert_ok(krm_graph_launch(stream, graph));
    assert_int_equal(word_at(arena), mixed(mixed(mixed(1, 0, 1), 0, 1), 0, 1));
}

static void bad_promises_are_refused(void **state)
{
    (void)state;
    uint32_t *a = words(WORDS);
    mix_operands operands = {a, a, a, WORDS, 0};
    krm_launch_desc desc = mix_launch("mix", &operands);
    const krm_span spans[] = {{a, WORDS * 4 + 1, KRM_READ},
                              {&operands, 4, KRM_READ},
                              {a + WORDS, 1, KRM_WRITE},
                              {a + 1, SIZE_MAX, KRM_WRITE}};
    desc.span_count = 1;
    for (desc.spans = spans; desc.spans < spans + 4; desc.spans++)
        assert_refused(krm_launch_ex(stream, &desc, NULL), KRM_ERR_INVALID, "not within one");
    desc.spans = &(krm_span){a, 4, 0};
    assert_refused(krm_launch_ex(stream, &desc, NULL), KRM_ERR_INVALID, "KRM_READ");
    assert_refused(krm_declare_part(device, a + 1, WORDS * sizeof *a), KRM_ERR_INVALID,
                   "not within one");
    const krm_argument_use uses[] = {
        {5, 0, KRM_READ}, {3, 0, KRM_READ}, {0, 1, KRM_READ}, {0, 0, 4}};
    for (int i = 0; i < 4; i++)
        assert_refused(krm_kernel_declare(kernel("mix"), &uses[i], 1), KRM_ERR_INVALID,
                       "cannot have");
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ordering_test(readers_of_one_buffer_overlap),
        ordering_test(a_chain_has_one_barrier_a_link),
        ordering_test(a_write_stays_pending_past_a_mere_wait),
        ordering_test(unknown_effects_are_ordered_until_declared),
        ordering_test(spans_and_parts_divide_an_arena),
        ordering_test(many_scattered_spans_cost_few_barriers),
        ordering_test(an_end_pointer_belongs_to_its_own_allocation),
        ordering_test(allocations_that_touch_share_their_boundary),
        ordering_test(a_pointer_to_nowhere_means_unknown_and_null_means_nothing),
        ordering_test(two_mappings_are_one_buffer),
        ordering_test(variables_are_tracked_one_by_one),
        ordering_test(what_the_host_can_watch_is_ordered),
        ordering_test(an_unwatched_launch_is_ordered_by_its_spans),
        ordering_test(unrelated_transfers_add_no_barrier),
        ordering_test(what_the_host_has_seen_finish_needs_no_barrier),
        ordering_test(another_streams_write_is_seen_however_it_is_awaited),
        ordering_test(a_kernel_sees_a_fill_of_what_was_read_before),
        ordering_test(a_span_does_not_hide_a_whole_allocation),
        ordering_test(arguments_with_no_invalidate_have_their_lines_to_themselves),
        ordering_test(each_lap_of_the_ring_sees_its_own_arguments),
        ordering_test(full_sync_orders_everything),
        ordering_test(bad_promises_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
