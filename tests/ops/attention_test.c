#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/attention_reference.h"
#include "tests/ops/operand.h"
#include "tests/ops/tensor.h"
#include "tests/seeded.h"

#define SEQUENCE_OUTSIDE_HEADS ((layout){{3, 1, 2, 0}, 1, 0})
#define STARTS(data, count) TENSOR(data, KRM_I32, count)

enum { Q, K, V, O, LOG_SUM_EXP, MASK, QUERY_STARTS, KEY_STARTS, OPERANDS };
enum { MOST_SEQUENCES = 6, UNSPLIT = 16 };

typedef struct problem {
    int64_t batch, heads, key_heads, queries, keys, size;
    krm_dtype type;
    double amplitude; /* of Q and K */
    bool causal;
    float scale, soft_cap;
    int32_t window;
    layout layouts[MASK + 1]; /* row-major where the step is 0 */
    bool log_sum_exp;
    krm_dtype mask_type;  /* or 0 */
    unsigned mask_spread; /* a bit for each axis along which it broadcasts */
    double hidden;        /* what the mask has for some keys, and for all of some queries' */
    int64_t sequences;    /* if they are packed */
    int32_t starts[2][MOST_SEQUENCES + 1];
    bool bad_starts;
    int64_t workspace_bytes; /* or 0 for none; UNSPLIT keeps a small case in one block */
    void (*prepare)(const array *q, const array *k);
} problem;

static void fill_mask(const array *mask, double hidden)
{
    int64_t at[4] = {0}, first_shown = 0;
    for (bool more = !array_is_empty(mask); more; more = next_index(at, mask->shape)) {
        if (!at[3])
            first_shown = random_below(2) ? 0 : random_below(2 * (uint32_t)mask->shape[3]);
        array_set(mask, at, at[3] < first_shown || !random_below(5) ? hidden : 6 * drand48() - 3);
    }
}

static void create_operands(const problem *p, operand *t, bool *used)
{
    for (int i = 0; i < OPERANDS; i++) {
        bool keyed = i == K || i == V;
        int64_t shape[] = {p->batch, keyed ? p->key_heads : p->heads, keyed ? p->keys : p->queries,
                           i == MASK          ? p->keys
                           : i == LOG_SUM_EXP ? 1
                                              : p->size};
        for (int axis = 0; axis < 4; axis++)
            if (i > MASK || (i == MASK && p->mask_spread >> axis & 1))
                shape[axis] = i > MASK && axis == 3 ? p->sequences + 1 : 1;
        krm_dtype type = i <= O ? p->type : i > MASK ? KRM_I32 : i == MASK ? p->mask_type : KRM_F32;
        used[i] = i <= O || (i > MASK ? p->sequences : i == MASK ? p->mask_type : p->log_sum_exp);
        if (!used[i])
            continue;
        operand_create(&t[i], type, shape,
                       i <= MASK && p->layouts[i].step ? p->layouts[i] : ROW_MAJOR);
        if (i <= V)
            array_randomize(&t[i].host, i == V ? 1 : p->amplitude);
        if (i == K && p->prepare)
            p->prepare(&t[Q].host, &t[K].host);
        if (i == MASK)
            fill_mask(&t[i].host, p->hidden);
        if (i > MASK)
            memcpy(t[i].host.data, p->starts[i - QUERY_STARTS], t[i].bytes);
    }
    for (int i = 0; i < OPERANDS; i++)
        if (used[i])
            operand_upload(&t[i]);
}

/* Every element starts as NaN. */
static void assert_only_sequences_written(const problem *p, const array *result)
{
    int64_t at[4] = {0};
    for (bool more = !array_is_empty(result); more; more = next_index(at, result->shape))
        if (at[2] < p->starts[0][0] || at[2] >= p->starts[0][p->sequences])
            assert_true(isnan(array_get(result, at)));
}

static void assert_right(const problem *p, const operand *t)
{
    attention_variant variant = {p->causal,
                                 p->scale,
                                 p->window,
                                 p->soft_cap,
                                 p->mask_type ? &t[MASK].host : NULL,
                                 p->sequences ? p->starts[0] : NULL,
                                 p->sequences ? p->starts[1] : NULL,
                                 p->sequences};
    deviation error = attention_deviation(&t[Q].host, &t[K].host, &t[V].host, &t[O].host,
                                          p->log_sum_exp ? &t[LOG_SUM_EXP].host : NULL, &variant);
    if (error.of_bound > 1 || error.largest > 0.02)
        fail_msg("%ld queries by %ld keys of %ld (causal %d, window %d, cap %g, mask %d, %ld "
                 "packed) is off by %g, %g times the bound",
                 p->queries, p->keys, p->size, p->causal, p->window, p->soft_cap, p->mask_type,
                 p->sequences, error.largest, error.of_bound);
    for (int i = O; p->sequences && i <= O + p->log_sum_exp; i++)
        assert_only_sequences_written(p, &t[i].host);
}

static void check(problem p)
{
    operand t[OPERANDS] = {0};
    bool used[OPERANDS];
    create_operands(&p, t, used);
    operand workspace;
    operand_create(&workspace, KRM_I8, (int64_t[]){1, 1, 1, p.workspace_bytes + !p.workspace_bytes},
                   ROW_MAJOR);
    operand_upload(&workspace);
    t[LOG_SUM_EXP].gpu.rank = 3;
    bool own_key_starts =
        p.queries != p.keys || memcmp(p.starts[0], p.starts[1], sizeof p.starts[0]) != 0;
    const krm_tensor *key_starts = STARTS(t[KEY_STARTS].gpu.data, p.sequences + 1);
    krm_attention_options options = {sizeof options,
                                     p.causal,
                                     p.scale,
                                     p.window,
                                     p.soft_cap,
                                     p.mask_type ? &t[MASK].gpu : NULL,
                                     p.sequences ? STARTS(t[QUERY_STARTS].gpu.data, p.sequences + 1)
                                                 : NULL,
                                     p.sequences && own_key_starts ? key_starts : NULL,
                                     p.log_sum_exp ? &t[LOG_SUM_EXP].gpu : NULL,
                                     p.workspace_bytes ? workspace.gpu.data : NULL,
                                     (size_t)p.workspace_bytes};
    assert_ok(krm_attention(stream, &t[Q].gpu, &t[K].gpu, &t[V].gpu, &t[O].gpu, &options));
    for (int i = O; i <= O + p.log_sum_exp; i++)
        operand_download(&t[i]);
    if (!p.bad_starts)
        assert_right(&p, t);
    for (int i = 0; i < OPERANDS; i++)
        if (used[i])
            operand_destroy(&t[i]);
    operand_destroy(&workspace);
}

static const int64_t sizes[] = {32, 64, 80, 96, 128, 192, 256};

static void every_kernel_matches_the_reference(void **state)
{
    (void)state;
    srand48(6);
    for (size_t i = 0; i < 2 * KRM_COUNT(sizes); i++) {
        problem p = {1,
                     1,
                     1,
                     150,
                     270,
                     sizes[i / 2],
                     i % 2 ? KRM_BF16 : KRM_F16,
                     3,
                     .causal = i % 4 % 3,
                     .log_sum_exp = true,
                     .workspace_bytes = UNSPLIT};
        check(p);
        /* So few queries have their keys split. This is the least head size that it takes. */
        p.queries = 20;
        p.keys = 900;
        p.size = i < 2 ? 8 : sizes[i / 2 - 1] + 8;
        p.workspace_bytes = 0;
        check(p);
    }
}

static int64_t random_length(void)
{
    return random_below(3) ? random_below(4u << random_below(7))
                           : 63 + 64 * random_below(4) + random_below(3);
}

static layout random_layout(void)
{
    layout how = random_below(2) ? ROW_MAJOR : SEQUENCE_OUTSIDE_HEADS;
    if (!random_below(12))
        how = (layout){{2, 3, 0, 1}, random_below(2) ? 1 : -1, 0};
    if (!random_below(12))
        how.step = random_below(2) ? 2 : -1;
    how.padding = random_below(2) ? random_below(9) : 0;
    return how;
}

/* Sequences may be empty, and rows at either end may be in none. */
static void pack(problem *p)
{
    p->batch = 1;
    p->sequences = 1 + random_below(MOST_SEQUENCES);
    for (int side = 0; side < 2; side++) {
        int32_t rows = (int32_t)(side ? p->keys : p->queries), *starts = p->starts[side];
        starts[0] = random_below(4) ? 0 : rows / 9;
        for (int64_t s = 1; s <= p->sequences; s++)
            starts[s] = starts[s - 1] + (int32_t)random_below((uint32_t)(rows - starts[s - 1] + 1));
        starts[p->sequences] = random_below(4) ? rows : starts[p->sequences];
    }
    if (p->queries == p->keys && random_below(2))
        memcpy(p->starts[1], p->starts[0], sizeof p->starts[0]);
}

static problem random_problem(void)
{
    problem p = {.amplitude = 2, .hidden = -INFINITY};
    p.queries = random_length();
    p.keys = random_below(2) ? p.queries : random_length();
    bool small = p.queries < 40;
    p.batch = random_below(30) ? 1 + random_below(small ? 5 : 1) : 0;
    p.key_heads = 1 + random_below(small ? 3 : 2);
    p.heads = p.key_heads * (1 + random_below(small ? 9 : 3));
    p.size = random_below(2)   ? sizes[random_below(KRM_COUNT(sizes) - 2)]
             : random_below(3) ? 8 + 8 * random_below(32)
                               : 1 + random_below(256);
    p.type = random_below(2) ? KRM_F16 : KRM_BF16;
    p.causal = random_below(2);
    p.scale = random_below(3) ? 0 : 0.3f;
    p.window = random_below(3) ? 0 : 1 + (int32_t)random_length();
    p.soft_cap = random_below(4) ? 0 : (float)(2 << random_below(16));
    p.log_sum_exp = random_below(2);
    p.mask_type = random_below(3) ? 0 : KRM_F16 + random_below(3);
    p.mask_spread = random_below(random_below(2) ? 4 : 16);
    for (int i = 0; i <= MASK; i++)
        p.layouts[i] = random_layout();
    if (!random_below(4))
        pack(&p);
    if (small && !random_below(3))
        p.keys += p.sequences ? 0 : random_below(1200);
    p.workspace_bytes = random_below(3) ? UNSPLIT << random_below(2) * 15 : 0;
    return p;
}

static void random_cases_match_the_reference(void **state)
{
    (void)state;
    srand48(7);
    int count = rounds(150) * KRM_MAX((int)strtol(setting("KRM_ATTENTION_ROUNDS"), NULL, 10), 1);
    for (int round = 0; round < count; round++)
        check(random_problem());
}

/* Blocks that fill all of their waves: there are too many for half as many rows each. */
static void a_full_chip_matches_the_reference(void **state)
{
    (void)state;
    srand48(13);
    int64_t units = krm_device_get_info(device)->compute_units,
            rows = strncmp(krm_device_get_info(device)->chip, "gfx9", 4) ? 128 : 256;
    check((problem){1, 7 * (units / 12), units / 12, rows - 6, 140, 8, KRM_F16, 2, .causal = true,
                    .workspace_bytes = UNSPLIT});
}

/* More pairs of a batch entry and a key head than start together, and not a multiple of that. */
static void every_head_of_a_large_batch_is_done(void **state)
{
    (void)state;
    srand48(11);
    check((problem){7, 3, 3, 5, 9, 32, KRM_F16, 2, .log_sum_exp = true});
    check((problem){1, 300, 1, 2, 9, 32, KRM_BF16, 2, .causal = true});
}

/* Scores of about 10^10, where the softmax picks one key; then one just short of needing care. */
static void huge_scores_do_not_overflow(void **state)
{
    (void)state;
    srand48(8);
    check((problem){1, 1, 1, 40, 200, 128, KRM_F16, 60000, .log_sum_exp = true,
                    .workspace_bytes = UNSPLIT});
    check((problem){1, 1, 1, 4, 900, 128, KRM_F16, 60000, .log_sum_exp = true});
    check((problem){1, 1, 1, 150, 150, 64, KRM_BF16, 1e12, .causal = true});
    check((problem){1, 1, 1, 40, 200, 64, KRM_F16, 200, .log_sum_exp = true,
                    .workspace_bytes = UNSPLIT});
    check((problem){1, 1, 1, 40, 200, 64, KRM_BF16, 1e12, .soft_cap = 30, .log_sum_exp = true});
}

static void rise_with_the_key(const array *q, const array *k)
{
    for (int64_t i = 0; i < q->shape[2]; i++)
        array_set(q, (int64_t[]){0, 0, i, 0}, (double)(i - 8) / 16);
    for (int64_t j = 0; j < k->shape[2]; j++)
        array_set(k, (int64_t[]){0, 0, j, 0}, (double)j / 8);
}

/* The kernel's origin lags behind the maximum. Here each query's rises, or falls, at its own rate.
 */
static void a_rising_maximum_is_followed(void **state)
{
    (void)state;
    srand48(9);
    for (int i = 0; i < 4; i++)
        check((problem){1, 1, 1, i / 2 ? 64 : 16, 500, 32, KRM_F16 + i % 2, 0.25, .scale = 1,
                        .log_sum_exp = true, .workspace_bytes = UNSPLIT,
                        .prepare = rise_with_the_key});
}

/* Frameworks hide keys with the lowest finite number too. It must not turn into minus infinity. */
static void masks_may_hide_whole_rows(void **state)
{
    (void)state;
    srand48(10);
    const struct {
        krm_dtype type;
        double hidden;
    } masks[] = {{KRM_F16, -INFINITY}, {KRM_BF16, -INFINITY},   {KRM_F32, -INFINITY},
                 {KRM_F16, -65504},    {KRM_BF16, -0x1.FEp127}, {KRM_F32, -0x1.FFFFFEp127}};
    for (size_t i = 0; i < KRM_COUNT(masks); i++)
        check((problem){1, 2, 1, 30, i % 2 ? 200 : 700, 64, KRM_F16 + i % 2, 2, .log_sum_exp = true,
                        .mask_type = masks[i].type, .hidden = masks[i].hidden});
}

/* Each operand lies between unmapped pages, and its gaps are checked. */
static void bad_starts_stay_inside_the_tensors(void **state)
{
    (void)state;
    srand48(12);
    const int32_t wild[] = {INT32_MIN, -1, 0, 1, 69, 70, 71, 99, 100, 101, 1 << 24, INT32_MAX};
    for (int round = 0; round < rounds(24); round++) {
        problem p = {1,
                     2,
                     1,
                     70,
                     100,
                     32,
                     KRM_F16,
                     1,
                     .causal = round % 2,
                     .log_sum_exp = true,
                     .mask_type = round % 3 ? 0 : KRM_F32,
                     .sequences = MOST_SEQUENCES,
                     .bad_starts = true};
        for (int i = 0; i < 2 * (MOST_SEQUENCES + 1); i++)
            p.starts[i % 2][i / 2] = wild[random_below(KRM_COUNT(wild))];
        check(p);
    }
    assert_device_works();
}

/* One key takes nearly all the weight. Each other has e^-14 of it, which is subnormal in fp16. */
static void many_small_weights_add_up(void **state)
{
    (void)state;
    enum { KEYS = 2001, SIZE = 64 };
    static _Float16 q[SIZE] = {14}, k[KEYS][SIZE] = {{1}}, v[KEYS][SIZE];
    for (int key = 1; key < KEYS; key++)
        v[key][0] = 1;
    _Float16 *o = host_memory(sizeof q);
    krm_attention_options options = {sizeof options, .scale = 1,
                                     .workspace = device_memory(UNSPLIT),
                                     .workspace_bytes = UNSPLIT};
    assert_ok(krm_attention(stream, HALVES(upload(q, sizeof q), 1, 1, 1, SIZE),
                            HALVES(upload(k, sizeof k), 1, 1, KEYS, SIZE),
                            HALVES(upload(v, sizeof v), 1, 1, KEYS, SIZE), HALVES(o, 1, 1, 1, SIZE),
                            &options));
    assert_ok(krm_stream_sync(stream));
    double small = (KEYS - 1) * exp(-14);
    assert_near(*o, small / (1 + small), 1.5e-3 * small);
}

/* Q, K, V and O interleave in a buffer of 4.5 GiB, with the largest stride that the kernel takes,
 * and with one that needs a copy. Each query sees only its own key, and so gives its value. */
static void tensors_may_pass_4_gib(void **state)
{
    (void)state;
    enum { SIZE = 8 };
    const int64_t span = (int64_t)9 << 28;
    _Float16 *data = device_memory((size_t)span * 2);
    for (int64_t stride = 1 << 23; stride < 1 << 27; stride *= 8) {
        const int64_t rows = span / stride, shape[] = {1, 1, rows, SIZE};
        const int64_t strides[] = {0, 0, stride, 1};
        krm_tensor t[4];
        for (int i = 0; i < 4; i++)
            t[i] = (krm_tensor){data + i * SIZE, KRM_F16, 4, shape, strides};
        for (int i = 0; i < rows; i++) {
            _Float16 row[4][SIZE] = {[V] = {(_Float16)i}};
            assert_ok(krm_copy(stream, data + i * stride, row, sizeof row));
        }
        krm_attention_options own_key = {sizeof own_key, .window = 1};
        assert_ok(krm_attention(stream, &t[Q], &t[K], &t[V], &t[O], &own_key));
        for (int i = 0; i < rows; i += 7) {
            _Float16 value;
            assert_ok(krm_copy(stream, &value, data + O * SIZE + i * stride, sizeof value));
            assert_int_equal((int)value, i);
        }
    }
}

/* The head size needs copies, and K is one row, broadcast. So each query gives its values' mean. */
static void a_graph_reads_the_starts_on_each_launch(void **state)
{
    (void)state;
    enum { ROWS = 8, SIZE = 3 };
    _Float16 (*v)[SIZE] = host_memory(ROWS * sizeof *v), (*o)[SIZE] = host_memory(ROWS * sizeof *o);
    int32_t *starts = host_memory(3 * sizeof *starts);
    for (int i = 0; i < ROWS * SIZE; i++)
        v[i / SIZE][i % SIZE] = (_Float16)i;
    const krm_tensor *values = HALVES(v, 1, 1, ROWS, SIZE);
    const krm_tensor same = {v, KRM_F16, 4, values->shape, (int64_t[]){0, 0, 0, 1}};
    krm_attention_options options = {sizeof options, .query_starts = STARTS(starts, 3)};
    krm_graph *graph;
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_attention(stream, values, &same, values, HALVES(o, 1, 1, ROWS, SIZE), &options));
    assert_ok(krm_graph_end(stream, &graph));
    for (int32_t split = 1; split < ROWS; split += 3) {
        memcpy(starts, (int32_t[]){0, split, ROWS}, 3 * sizeof *starts);
        assert_ok(krm_graph_launch(stream, graph));
        assert_ok(krm_stream_sync(stream));
        assert_near(o[0][0], SIZE * (split - 1) / 2.0, 0.02);
        assert_near(o[ROWS - 1][0], SIZE * (split + ROWS - 1) / 2.0, 0.02);
    }
    krm_graph_destroy(graph);
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    void *x = device_memory(16384), *y = device_memory(16384);
    const krm_tensor *q = HALVES(x, 1, 4, 4, 64), *o = HALVES(y, 1, 4, 4, 64);
    const krm_tensor *three = HALVES(x, 1, 3, 4, 64), *wide = HALVES(x, 1, 4, 4, 264);
    const krm_tensor brain = {x, KRM_BF16, 4, q->shape, NULL},
                     flat = {x, KRM_F16, 3, q->shape, NULL};
    const struct {
        const krm_tensor *q, *k, *v, *o;
        krm_status status;
        const char *words;
    } cases[] = {
        {q, three, three, o, KRM_ERR_INVALID, "Q has 4 heads and K has 3"},
        {q, wide, wide, o, KRM_ERR_INVALID, "must agree"},
        {q, q, three, o, KRM_ERR_INVALID, "V has shape [1, 3, 4, 64]"},
        {q, q, q, HALVES(y, 1, 4, 5, 64), KRM_ERR_INVALID, "O has shape"},
        {q, q, &brain, o, KRM_ERR_INVALID, "V is bf16"},
        {&flat, q, q, o, KRM_ERR_INVALID, "Q has 3 axes; give it 4,"},
        {q, q, q, q, KRM_ERR_INVALID, "O overlaps Q"},
        {wide, wide, wide, HALVES(y, 1, 4, 4, 264), KRM_ERR_UNSUPPORTED, "head size is 264"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_attention(stream, cases[i].q, cases[i].k, cases[i].v, cases[i].o, NULL),
                       cases[i].status, cases[i].words);
    assert_device_works();
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    void *x = device_memory(8192), *y = device_memory(8192), *z = device_memory(8192);
    const krm_tensor *q = HALVES(x, 1, 4, 4, 64), *o = HALVES(y, 1, 4, 4, 64);
    const krm_tensor *starts = STARTS(z, 3), *longer = HALVES(x, 1, 4, 5, 64);
    const int64_t rows[] = {1, 4, 4};
    const struct {
        krm_attention_options options;
        const char *words;
    } cases[] = {
        {{.scale = -1}, "the scale is -1"},
        {{.scale = NAN}, "the scale is"},
        {{.window = -1}, "the window is -1"},
        {{.soft_cap = -1}, "the soft cap is -1"},
        {{.soft_cap = INFINITY}, "the soft cap is inf"},
        {{.mask = HALVES(z, 1, 2, 4, 4)}, "broadcast"},
        {{.mask = HALVES(y, 1, 1, 4, 4)}, "O overlaps the mask"},
        {{.workspace = y, .workspace_bytes = 64}, "the workspace overlaps"},
        {{.key_starts = starts}, "set query_starts"},
        {{.query_starts = STARTS(z, 0)}, "[sequences + 1]"},
        {{.query_starts = HALVES(z, 1, 1, 1, 3)}, "int32"},
        {{.query_starts = starts, .key_starts = STARTS(z, 4)}, "key_starts has shape [4]"},
        {{.log_sum_exp = &(krm_tensor){z, KRM_F16, 3, rows, NULL}}, "make it fp32"},
        {{.log_sum_exp = &(krm_tensor){z, KRM_F32, 2, rows, NULL}}, "[1, 4, 4]"},
        {{.log_sum_exp = &(krm_tensor){y, KRM_F32, 3, rows, NULL}}, "log_sum_exp overlaps O"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        krm_attention_options options = cases[i].options;
        options.size = sizeof options;
        assert_refused(krm_attention(stream, q, q, q, o, &options), KRM_ERR_INVALID,
                       cases[i].words);
    }
    krm_attention_options whole_numbers = {sizeof whole_numbers, .mask = STARTS(z, 4)};
    assert_refused(krm_attention(stream, q, q, q, o, &whole_numbers), KRM_ERR_UNSUPPORTED,
                   "the mask is int32");
    krm_attention_options packed = {sizeof packed, .query_starts = starts};
    assert_refused(krm_attention(stream, q, longer, longer, o, &packed), KRM_ERR_INVALID,
                   "set key_starts");
    const krm_tensor *two = HALVES(x, 2, 1, 4, 64);
    assert_refused(krm_attention(stream, two, two, two, HALVES(y, 2, 1, 4, 64), &packed),
                   KRM_ERR_INVALID, "a batch of 1");
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_kernel_matches_the_reference),
        device_test(random_cases_match_the_reference),
        device_test(a_full_chip_matches_the_reference),
        device_test(every_head_of_a_large_batch_is_done),
        device_test(huge_scores_do_not_overflow),
        device_test(a_rising_maximum_is_followed),
        device_test(masks_may_hide_whole_rows),
        device_test(bad_starts_stay_inside_the_tensors),
        device_test(many_small_weights_add_up),
        device_test(tensors_may_pass_4_gib),
        device_test(a_graph_reads_the_starts_on_each_launch),
        device_test(bad_tensors_are_refused),
        device_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
