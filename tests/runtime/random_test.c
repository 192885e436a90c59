/* Random programs against a serial reference on the host. Each is free of races by the rules of
 * streams, which vector clocks see to. $TEST_SEEDS runs more of them. */
#include <poll.h>

#include "tests/runtime/ordering_fixture.h"
#include "tests/seeded.h"

#define STREAMS 6 /* more than there are queues */
#define HOST STREAMS
#define BUFFERS 8
#define STEPS 150
#define GRAPHS 2
#define GRAPH_OPERATIONS 12
#define SMALL_WORDS 256
#define LARGE_WORDS 65536 /* enough for SDMA */

typedef enum buffer_kind { PLAIN, PINNED, ALIASED, DIVIDED, LARGE, BUFFER_KINDS } buffer_kind;

typedef struct buffer {
    buffer_kind kind;
    uint32_t count;
    uint32_t *views[2]; /* differ if it is aliased */
    uint32_t expected[LARGE_WORDS];
    uint32_t read_at[STREAMS], written_at[STREAMS];
} buffer;

typedef struct operand {
    buffer *of;
    uint32_t offset, view;
} operand;

typedef enum operation_kind { MIX, COPY, FILL, UPLOAD, SECTION, SECTION_END } operation_kind;

typedef struct operation {
    operation_kind kind;
    operand out, a, b;
    uint32_t count, salt, blocks;
    const char *kernel;
    bool spans, indirect;
    krm_node node;
} operation;

typedef struct graph {
    krm_graph *handle;
    operation operations[GRAPH_OPERATIONS + 1];
    uint32_t count;
} graph;

static struct {
    bool exact; /* one stream, the GPU's own memory, and spans on everything */
    uint32_t stream_count;
    krm_stream *streams[STREAMS];
    uint32_t knows[STREAMS + 1][STREAMS]; /* how many of each stream's commands have finished */
    buffer buffers[BUFFERS];
    graph graphs[GRAPHS];
    krm_event *event;
    _Atomic uint32_t *flags;
    uint32_t *grids;
} program;

static bool one_in(uint32_t count)
{
    return !random_below(count);
}

static uint32_t *address_of(operand it)
{
    return it.of->views[it.view] + it.offset;
}

static uint32_t *expected_at(operand it)
{
    return it.of->expected + it.offset;
}

/* Ordering between streams */

static void learn(uint32_t learner, uint32_t from)
{
    for (uint32_t i = 0; i < STREAMS; i++)
        if (program.knows[learner][i] < program.knows[from][i])
            program.knows[learner][i] = program.knows[from][i];
}

static void wait_on_host(uint32_t index)
{
    krm_stream *on = program.streams[index];
    uint32_t way = program.exact ? 0 : random_below(4);
    if (way == 0) {
        assert_ok(krm_stream_sync(on));
    } else if (way == 1) {
        _Atomic uint32_t *flag = program.flags + 64 * (size_t)index;
        uint32_t value = *flag + 1;
        if (one_in(2))
            run_on_word(on, "raise", (uint32_t *)flag, value);
        else
            assert_ok(krm_fill(on, (void *)flag, value, sizeof value));
        while (*flag != value)
            usleep(50);
    } else {
        assert_ok(krm_event_record(program.event, on));
        struct pollfd ready = {.events = POLLIN};
        assert_ok(way == 2 ? krm_event_wait(program.event, KRM_FOREVER)
                           : krm_event_fd(program.event, &ready.fd));
        if (way == 3) {
            assert_int_equal(poll(&ready, 1, -1), 1);
            close(ready.fd);
        }
    }
    learn(HOST, index);
}

static void pass_event(krm_stream *from, krm_stream *to)
{
    assert_ok(krm_event_record(program.event, from));
    assert_ok(krm_stream_wait_event(to, program.event));
}

/* Makes a stream, or the host, free to read or write a buffer. */
static void acquire(uint32_t user, buffer *it, bool writes)
{
    for (uint32_t other = 0; other < STREAMS; other++) {
        learn(user, HOST);
        uint32_t known = program.knows[user][other];
        if (known >= it->written_at[other] && (!writes || known >= it->read_at[other]))
            continue;
        if (user == HOST || one_in(3)) {
            wait_on_host(other);
        } else {
            pass_event(program.streams[other], program.streams[user]);
            learn(user, other);
        }
    }
}

/* For a command that is about to be queued. Waits come first, since none of them covers it. */
static void acquire_operands(uint32_t user, const operation *ops, uint32_t count)
{
    for (int noting = 0; noting < 2; noting++) {
        program.knows[user][user] += noting;
        for (uint32_t i = 0; i < 3 * count; i++) {
            const operation *op = &ops[i / 3];
            buffer *it = (operand[]){op->out, op->a, op->b}[i % 3].of;
            if (it && noting)
                (i % 3 ? it->read_at : it->written_at)[user] = program.knows[user][user];
            else if (it)
                acquire(user, it, i % 3 == 0);
        }
    }
}

/* Operations */

static operand random_operand(uint32_t count)
{
    buffer *it = &program.buffers[count > SMALL_WORDS ? random_below(2) : random_below(BUFFERS)];
    uint32_t room = it->kind == DIVIDED   ? it->count / 2
                    : count > SMALL_WORDS ? it->count
                                          : SMALL_WORDS;
    uint32_t part = it->kind == DIVIDED ? random_below(2) * room : 0;
    return (operand){it, part + random_below(room - count + 1), random_below(2)};
}

static bool overlap(operand a, operand b, uint32_t count)
{
    return a.of == b.of && a.offset < b.offset + count && b.offset < a.offset + count;
}

static void choose_operands(operation *op)
{
    bool large = op->kind != MIX && program.buffers[0].kind == LARGE && one_in(6);
    op->count = large ? LARGE_WORDS : 1 + random_below(SMALL_WORDS / 4);
    op->salt = (uint32_t)lrand48() * !(op->kind == FILL && one_in(3));
    op->blocks = 1 + random_below(2);
    op->out = random_operand(op->count);
    operand *sources[] = {&op->a, &op->b};
    for (int i = 0; i < (op->kind == MIX ? 2 : op->kind == COPY); i++)
        do
            *sources[i] = random_operand(op->count);
        while (overlap(*sources[i], op->out, op->count));
}

static operation random_operation(void)
{
    static const char *const kernels[] = {"mix", "mix_structure", "mix_first", "mix_unknown"};
    operation op = {.kind = one_in(3) ? COPY + random_below(3) : MIX,
                    .kernel = kernels[random_below(one_in(2) ? 4 : 3)],
                    .spans = program.exact || one_in(3),
                    .indirect = !program.exact && one_in(12)};
    choose_operands(&op);
    return op;
}

static bool reads_only_first(const operation *op)
{
    return !strcmp(op->kernel, "mix_first");
}

static uint32_t result_of(const operation *op, uint32_t i)
{
    if (op->kind == MIX)
        return mixed(expected_at(op->a)[i], expected_at(op->b)[reads_only_first(op) ? 0 : i],
                     op->salt);
    return op->kind == COPY ? expected_at(op->a)[i] : op->salt + (op->kind == UPLOAD ? i : 0);
}

/* Returns the operation after those that it ran: the end, or that of their section. */
static const operation *run_reference(const operation *op, const operation *end)
{
    for (; op < end && op->kind != SECTION_END; op++) {
        for (uint32_t i = 0; op->kind != SECTION && i < op->count; i++)
            expected_at(op->out)[i] = result_of(op, i);
        if (op->kind != SECTION)
            continue;
        for (uint32_t run = 0; run < op->count && *expected_at(op->a); run++)
            run_reference(op + 1, end);
        while (op + 1 < end && op->kind != SECTION_END)
            op++;
    }
    return op;
}

/* With a graph it changes the operation's node there, and otherwise it queues or records it. */
static void issue(operation *op, krm_stream *on, krm_graph *changed)
{
    static uint32_t ordinary[LARGE_WORDS];
    size_t bytes = op->count * sizeof(uint32_t);
    uint32_t *out = address_of(op->out);
    if (op->kind == MIX) {
        mix_operands operands = {out, address_of(op->a), address_of(op->b), op->count, op->salt};
        krm_span spans[] = {{out, bytes, KRM_WRITE},
                            {operands.a, bytes, KRM_READ},
                            {operands.b, reads_only_first(op) ? sizeof *out : bytes, KRM_READ}};
        krm_launch_desc desc = mix_launch(op->kernel, &operands);
        desc.grid.x = op->blocks;
        desc.spans = op->spans ? spans : NULL;
        desc.span_count = 3;
        desc.indirect_grid = op->indirect ? (const krm_dim3 *)program.grids + op->blocks - 1 : NULL;
        assert_ok(changed ? krm_graph_set_launch(changed, op->node, &desc)
                          : krm_launch_ex(on, &desc, NULL));
    } else if (op->kind == FILL) {
        assert_ok(changed ? krm_graph_set_fill(changed, op->node, out, op->salt, bytes)
                          : krm_fill(on, out, op->salt, bytes));
    } else {
        for (uint32_t i = 0; op->kind == UPLOAD && i < op->count; i++)
            ordinary[i] = result_of(op, i);
        const void *from = op->kind == UPLOAD ? ordinary : address_of(op->a);
        assert_ok(changed ? krm_graph_set_copy(changed, op->node, out, from, bytes)
                          : krm_copy(on, out, from, bytes));
    }
    if (!changed)
        op->node = krm_graph_last_node(on);
}

static void run_operation(uint32_t user, operation op)
{
    acquire_operands(user, &op, 1);
    issue(&op, program.streams[user], NULL);
    run_reference(&op, &op + 1);
    /* Staging and frees signal the timeline, which by design waits for all earlier work. */
    if (program.exact && op.kind == UPLOAD && op.count >= SMALL_WORDS)
        wait_on_host(user);
}

/* Graphs */

static void capture(graph *it, uint32_t user)
{
    krm_graph_destroy(it->handle);
    krm_stream *origin = program.streams[user], *on = origin;
    assert_ok(krm_graph_begin(origin));
    bool in_section = false;
    uint32_t length = 1 + random_below(GRAPH_OPERATIONS);
    for (it->count = 0; it->count < length || in_section; it->count++) {
        operation *op = &it->operations[it->count];
        krm_stream *next = one_in(4) ? program.streams[random_below(program.stream_count)] : on;
        if (next != on)
            pass_event(on, next);
        on = next;
        if (in_section && (it->count == length || one_in(3))) {
            *op = (operation){.kind = SECTION_END};
            assert_ok(krm_section_end(on));
        } else if (!in_section && one_in(8)) {
            *op = (operation){SECTION, .a = random_operand(1), .count = 1 + random_below(3)};
            assert_ok(krm_section_begin(on, address_of(op->a), op->count));
        } else {
            *op = random_operation();
            issue(op, on, NULL);
        }
        in_section ^= op->kind >= SECTION;
    }
    assert_ok(krm_graph_end(origin, &it->handle));
}

static void update(graph *it)
{
    operation *op = &it->operations[random_below(it->count)];
    if (op->kind >= SECTION)
        return;
    if (one_in(2))
        choose_operands(op);
    op->salt++;
    op->blocks = 1 + random_below(2);
    issue(op, NULL, it->handle);
}

static void replay(graph *it, uint32_t user)
{
    acquire_operands(user, it->operations, it->count);
    assert_ok(krm_graph_launch(program.streams[user], it->handle));
    run_reference(it->operations, it->operations + it->count);
}

/* Buffers */

static void allocate(buffer *it, uint32_t user)
{
    size_t bytes = it->count * sizeof(uint32_t);
    void *memory, *alias = NULL;
    if (it->kind == PINNED) {
        assert_ok(krm_malloc_host(device, bytes, &memory));
    } else if (it->kind == ALIASED) {
        krm_malloc_options options = {sizeof options, .shareable = 1};
        assert_ok(krm_malloc_ex(device, bytes, &options, &memory));
        assert_ok(krm_peer_map(device, memory, device, &alias));
    } else {
        assert_ok(krm_malloc_async(program.streams[user], bytes, &memory));
    }
    for (size_t part = 0; it->kind == DIVIDED && part < 2; part++)
        assert_ok(krm_declare_part(device, (char *)memory + part * bytes / 2, bytes / 2));
    it->views[0] = memory;
    it->views[1] = alias ? alias : memory;
    run_operation(user,
                  (operation){UPLOAD, {it, 0, 0}, .count = it->count, .salt = random_below(2)});
}

static void check(buffer *it, uint32_t user)
{
    static uint32_t found[LARGE_WORDS];
    size_t bytes = it->count * sizeof *found;
    if (it->kind == PINNED) {
        acquire(HOST, it, false);
        memcpy(found, it->views[0], bytes);
    } else {
        acquire(user, it, false);
        assert_ok(krm_copy(program.streams[user], found, it->views[random_below(2)], bytes));
    }
    assert_memory_equal(found, it->expected, bytes);
}

static void replace(buffer *it, uint32_t user)
{
    for (graph *each = program.graphs; each < program.graphs + GRAPHS; each++) {
        krm_graph_destroy(each->handle);
        each->handle = NULL;
    }
    if (it->views[1] != it->views[0])
        assert_ok(krm_free(device, it->views[1]));
    if (one_in(2)) {
        acquire(user, it, true);
        assert_ok(krm_free_async(program.streams[user], it->views[0]));
    } else {
        assert_ok(krm_free(device, it->views[0]));
    }
    memset(it->read_at, 0, sizeof it->read_at);
    memset(it->written_at, 0, sizeof it->written_at);
    allocate(it, one_in(2) ? user : random_below(program.stream_count));
}

static void write_on_host(buffer *it)
{
    acquire(HOST, it, true);
    for (uint32_t i = 0; i < it->count; i++)
        it->views[0][i] = it->expected[i] += i + 1;
}

/* Programs */

static void start(bool exact)
{
    memset(&program, 0, sizeof program);
    program.exact = exact;
    program.stream_count = exact ? 1 : 1 + random_below(STREAMS);
    for (uint32_t i = 0; i < program.stream_count; i++)
        program.streams[i] = i ? new_stream() : stream;
    assert_ok(krm_event_create(device, NULL, &program.event));
    program.flags = host_memory((size_t)STREAMS * 256);
    program.grids = upload((const uint32_t[]){1, 1, 1, 2, 1, 1}, 2 * sizeof(krm_dim3));
    assert_ok(krm_stream_sync(stream));
    bool large = one_in(2), aliases = one_in(3);
    for (int i = 0; i < BUFFERS; i++) {
        buffer *it = &program.buffers[i];
        it->kind = large && i < 2 ? LARGE : exact || one_in(2) ? PLAIN : random_below(LARGE);
        it->kind = it->kind == ALIASED && !aliases ? PLAIN : it->kind;
        it->count = it->kind == LARGE ? LARGE_WORDS : SMALL_WORDS;
        allocate(it, random_below(program.stream_count));
    }
}

static void take_step(uint32_t user)
{
    buffer *it = &program.buffers[random_below(BUFFERS)];
    graph *chosen = &program.graphs[random_below(GRAPHS)];
    uint32_t roll = random_below(100);
    if (roll < 2)
        replace(it, user);
    else if (roll < 4)
        check(it, user);
    else if (roll < 10 && it->kind == PINNED)
        write_on_host(it);
    else if (program.exact || roll < 70)
        run_operation(user, random_operation());
    else if (roll < 73 || !chosen->handle)
        capture(chosen, user);
    else if (roll < 85)
        update(chosen);
    else
        replay(chosen, user);
}

static void run_programs(void **state, bool exact)
{
    /* Each machine gets programs of its own. */
    long first = 0, count = *setting("TEST_SEEDS") ? strtol(setting("TEST_SEEDS"), NULL, 10) : 2;
    const char *names[] = {"TEST_CHIP", "KRM_PATH", "KRM_PACKETS"};
    for (int i = 0; i < 3; i++)
        for (const char *letter = setting(names[i]); *letter; letter++)
            first = (first * 31 + *letter) % 1000003;
    for (long seed = first; seed < first + count; seed++) {
        srand48(seed);
        open_with_kernels(state);
        int64_t needless = sim_count(VGPU_NEEDLESS_BARRIERS), violations = sim_violations();
        print_message("seed %ld\n", seed);
        start(exact);
        for (uint32_t user = 0, step = 0; step < STEPS; step++) {
            user = one_in(4) ? random_below(program.stream_count) : user;
            take_step(user);
        }
        for (int i = 0; i < BUFFERS; i++)
            check(&program.buffers[i], 0);
        if (exact) {
            assert_true(new_barriers() > 0);
            assert_int_equal(sim_count(VGPU_NEEDLESS_BARRIERS), needless);
        }
        close_device(state);
        assert_int_equal(sim_violations(), violations);
    }
}

static void results_equal_a_serial_reference(void **state)
{
    run_programs(state, false);
}

static void exact_spans_leave_no_needless_barrier(void **state)
{
    skip_unless(strcmp(setting("KRM_PATH"), "cs") != 0,
                "the thread that submits jobs waits for some, after their barriers were chosen");
    run_programs(state, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(results_equal_a_serial_reference, close_device),
        cmocka_unit_test_teardown(exact_spans_leave_no_needless_barrier, close_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
