/* $BACKWARD_ROUNDS sets the number of random cases. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/backward_reference.h"
#include "tests/ops/operand.h"
#include "tests/ops/tensor.h"
#include "tests/seeded.h"

#define SEQUENCE_OUTSIDE_HEADS ((layout){{3, 1, 2, 0}, 1, 0})
#define MOST_SEQUENCES 5

enum { Q, K, V, D_O, O, DQ, DK, DV, LOG_SUM_EXP, MASK, TENSORS };

typedef struct problem {
    int64_t batch, heads, key_heads, queries, keys, size;
    krm_dtype type;
    bool causal;
    krm_backward_method method;
    int32_t window;
    float scale, soft_cap;
    double amplitude, outer_amplitude; /* of Q and K, and of dO; 0 for the usual */
    krm_dtype mask_type;
    unsigned mask_broadcasts; /* a bit for each axis */
    int64_t sequences;        /* if packed */
    int32_t starts[2][MOST_SEQUENCES + 1];
    bool any_layouts;
    double workspace_share; /* of what it would take; 0 for none of the caller's */
    bool twice;
} problem;

typedef struct call {
    operand t[TENSORS];
    krm_tensor log_sum_exp, starts[2];
    int64_t start_count;
    krm_attention_options options;
    krm_attention_gradients gradients;
} call;

static layout random_layout(void)
{
    layout how = random_below(2) ? ROW_MAJOR : SEQUENCE_OUTSIDE_HEADS;
    if (!random_below(8))
        how = (layout){{2, 3, 0, 1}, random_below(2) ? 1 : -1, 0};
    if (!random_below(12))
        how.step *= 2;
    how.padding = random_below(2) ? random_below(9) : 0;
    return how;
}

/* It hides some whole rows, and some keys in each of the ways that people do. */
static void fill_mask(const array *mask)
{
    array_randomize(mask, 3);
    double lowest = mask->dtype == KRM_F16 ? -65504 : -0x1.FEp127;
    int64_t at[4] = {0};
    for (bool more = !array_is_empty(mask); more; more = next_index(at, mask->shape))
        if (at[2] % 7 == 3 || !random_below(6))
            array_set(mask, at, -INFINITY);
        else if (at[3] % 5 == 4)
            array_set(mask, at, lowest);
}

static void create_operands(const problem *p, operand *t)
{
    for (int i = 0; i <= LOG_SUM_EXP; i++) {
        bool keyed = i == K || i == V || i == DK || i == DV;
        int64_t shape[] = {p->batch, keyed ? p->key_heads : p->heads, keyed ? p->keys : p->queries,
                           i == LOG_SUM_EXP ? 1 : p->size};
        operand_create(&t[i], i == LOG_SUM_EXP ? KRM_F32 : p->type, shape,
                       p->any_layouts ? random_layout() : ROW_MAJOR);
    }
    const double usual[] = {2, 2, 1, 1},
                 given[] = {p->amplitude, p->amplitude, 0, p->outer_amplitude};
    for (int i = Q; i <= D_O; i++) {
        array_randomize(&t[i].host, given[i] ? given[i] : usual[i]);
        operand_upload(&t[i]);
    }
    int64_t shape[] = {p->batch, p->heads, p->queries, p->keys};
    for (int axis = 0; axis < 4; axis++)
        if (!p->mask_type || p->mask_broadcasts >> axis & 1)
            shape[axis] = 1;
    operand_create(&t[MASK], p->mask_type ? p->mask_type : KRM_F32, shape,
                   p->any_layouts ? random_layout() : ROW_MAJOR);
    fill_mask(&t[MASK].host);
    operand_upload(&t[MASK]);
}

/* `c` must stay in place. */
static void prepare(const problem *p, call *c)
{
    operand *t = c->t;
    create_operands(p, t);
    c->log_sum_exp = t[LOG_SUM_EXP].gpu;
    c->log_sum_exp.rank = 3;
    c->options = (krm_attention_options){sizeof c->options,
                                         p->causal,
                                         p->scale,
                                         p->window,
                                         p->soft_cap,
                                         p->mask_type ? &t[MASK].gpu : NULL,
                                         .log_sum_exp = &c->log_sum_exp};
    c->start_count = p->sequences + 1;
    for (int i = 0; p->sequences && i < 2; i++) {
        c->starts[i] = (krm_tensor){upload(p->starts[i], sizeof p->starts[i]), KRM_I32, 1,
                                    &c->start_count, NULL};
        *(i ? &c->options.key_starts : &c->options.query_starts) = &c->starts[i];
    }
    c->gradients = (krm_attention_gradients){sizeof c->gradients, &t[D_O].gpu, &t[DQ].gpu,
                                             &t[DK].gpu,          &t[DV].gpu,  .method = p->method};
}

static size_t workspace_of(const call *c)
{
    size_t bytes;
    assert_ok(krm_attention_backward_workspace(device, &c->t[Q].gpu, &c->t[K].gpu, &c->t[V].gpu,
                                               &c->t[O].gpu, &c->options, &c->gradients, &bytes));
    return bytes;
}

static krm_status queue(const call *c)
{
    return krm_attention_backward(stream, &c->t[Q].gpu, &c->t[K].gpu, &c->t[V].gpu, &c->t[O].gpu,
                                  &c->options, &c->gradients);
}

static void run(const call *c)
{
    assert_ok(queue(c));
    for (int i = DQ; i <= DV; i++)
        operand_download(&c->t[i]);
}

/* The second run is a graph's, over what the first left in the workspace. */
static void assert_same_bits_again(const call *c)
{
    char *first[DV + 1];
    for (int i = DQ; i <= DV; i++) {
        const operand *t = &c->t[i];
        first[i] = memcpy(test_malloc(t->bytes), t->host_start, t->bytes);
        memset(t->host_start, 0xFF, t->bytes);
        assert_ok(krm_copy(stream, t->gpu_start, t->host_start, t->bytes));
    }
    krm_graph *graph;
    assert_ok(krm_graph_begin(stream));
    assert_ok(queue(c));
    assert_ok(krm_graph_end(stream, &graph));
    assert_ok(krm_graph_launch(stream, graph));
    for (int i = DQ; i <= DV; i++) {
        operand_download(&c->t[i]);
        assert_memory_equal(c->t[i].host_start, first[i], c->t[i].bytes);
        test_free(first[i]);
    }
    krm_graph_destroy(graph);
}

static void finish(call *c)
{
    for (int i = 0; i < TENSORS; i++)
        operand_destroy(&c->t[i]);
}

/* Gives the largest error, as a share of its gradient's largest element. */
static double check(problem p)
{
    call c;
    prepare(&p, &c);
    operand *t = c.t, workspace;
    attention_variant variant = {p.causal,
                                 p.scale,
                                 p.window,
                                 p.soft_cap,
                                 p.mask_type ? &t[MASK].host : NULL,
                                 p.sequences ? p.starts[0] : NULL,
                                 p.sequences ? p.starts[1] : NULL,
                                 p.sequences};
    exact_gradients exact = find_gradients(&t[Q].host, &t[K].host, &t[V].host, &t[D_O].host,
                                           &variant, &t[O].host, &t[LOG_SUM_EXP].host);
    for (int i = O; i <= LOG_SUM_EXP; i++)
        operand_upload(&t[i]);
    int64_t bytes =
        (int64_t)krm_align_up((uint64_t)(p.workspace_share * (double)workspace_of(&c)), 16);
    if (bytes) {
        operand_create(&workspace, KRM_F32, (int64_t[]){1, 1, 1, bytes / 4}, ROW_MAJOR);
        operand_upload(&workspace);
        c.gradients.workspace = workspace.gpu.data;
        c.gradients.workspace_bytes = (size_t)bytes;
    }
    run(&c);
    const exact_gradient *each[] = {&exact.dq, &exact.dk, &exact.dv};
    double worst = 0;
    for (int i = 0; i < 3; i++) {
        const int64_t *shape = t[DQ + i].host.shape;
        deviation error = gradient_deviation(&t[DQ + i].host, each[i]);
        if (error.of_bound > 1)
            fail_msg(
                "d%c of [%ld, %ld/%ld, %ld by %ld, %ld], type %d, causal %d, method %d, window "
                "%d, cap %g, mask %d, %ld packed, is off by %g, %g times the bound",
                "QKV"[i], p.batch, p.heads, p.key_heads, p.queries, p.keys, p.size, p.type,
                p.causal, p.method, p.window, p.soft_cap, p.mask_type, p.sequences, error.largest,
                error.of_bound);
        double largest = 0;
        for (int64_t e = 0; e < shape[0] * shape[1] * shape[2] * shape[3]; e++)
            largest = fmax(largest, fabs(each[i]->values[e]));
        worst = fmax(worst, error.largest / largest);
    }
    if (p.twice)
        assert_same_bits_again(&c);
    if (bytes)
        assert_ok(krm_free(device, workspace.reserved)), test_free(workspace.host_start);
    free_gradients(&exact);
    finish(&c);
    return worst;
}

/* The bound takes every rounding at its worst, so this also asks for a typical accuracy. */
static void every_variant_matches_the_reference(void **state)
{
    (void)state;
    srand48(1);
    static const int64_t sizes[] = {32, 64, 96, 128, 256};
    for (size_t i = 0; i < 2 * KRM_COUNT(sizes); i++) {
        krm_dtype type = i % 2 ? KRM_BF16 : KRM_F16;
        for (krm_backward_method m = KRM_BACKWARD_RECOMPUTE; m <= KRM_BACKWARD_STORE; m++) {
            double error =
                check((problem){1, 1, 1, 70, 75, sizes[i / 2], type, (i / 2 + m) % 2, .method = m});
            assert_true(error < 4 * rounding(type, 1));
        }
    }
}

/* Several blocks each way, several fillings of the shelves, and key heads in parts. */
static void long_grouped_sequences_match_the_reference(void **state)
{
    (void)state;
    srand48(2);
    check((problem){1, 2, 1, 550, 560, 16, KRM_BF16, true, KRM_BACKWARD_STORE,
                    .workspace_share = 0.7, .twice = true});
    check((problem){1, 1, 1, 400, 420, 72, KRM_BF16, true, KRM_BACKWARD_STORE, .window = 40});
    check((problem){1, 2, 1, 300, 280, 8, KRM_F16, true, KRM_BACKWARD_RECOMPUTE, .twice = true});
}

static int64_t random_length(void)
{
    return random_below(4) ? random_below(8u << random_below(6))
                           : 63 + 64 * random_below(4) + random_below(3);
}

static void pack(problem *p)
{
    p->batch = 1;
    p->sequences = 1 + random_below(MOST_SEQUENCES);
    const int64_t rows[] = {p->queries, p->keys};
    for (int i = 0; i < 2; i++) {
        int32_t *starts = p->starts[i];
        starts[0] = random_below(2) ? 0 : (int32_t)random_below((uint32_t)rows[i] / 8 + 1);
        for (int64_t s = 1; s <= p->sequences; s++)
            starts[s] =
                starts[s - 1] + (int32_t)random_below((uint32_t)(rows[i] - starts[s - 1] + 1));
        if (random_below(2))
            starts[p->sequences] = (int32_t)rows[i];
    }
}

static problem random_problem(void)
{
    static const int64_t sizes[] = {32, 32, 64, 64, 80, 96, 128, 256};
    static const krm_dtype mask_types[] = {KRM_F16, KRM_BF16, KRM_F32};
    problem p = {.any_layouts = true};
    p.batch = 1 + !random_below(3);
    p.key_heads = 1 + !random_below(3);
    p.heads = p.key_heads * (1 + random_below(4));
    p.queries = random_length();
    p.keys = random_below(2) ? p.queries : random_length();
    p.size = random_below(4) ? sizes[random_below(KRM_COUNT(sizes))] : 1 + random_below(256);
    p.type = random_below(2) ? KRM_F16 : KRM_BF16;
    p.causal = random_below(2);
    p.method = (krm_backward_method)random_below(3);
    p.window = random_below(3) ? 0 : 1 + (int32_t)random_below(4u << random_below(6));
    p.scale = random_below(3) ? 0 : 0.15f;
    p.soft_cap = random_below(4) ? 0 : random_below(2) ? 1.5f : 30;
    p.mask_type = random_below(4) ? 0 : mask_types[random_below(3)];
    p.mask_broadcasts = random_below(16);
    p.workspace_share = random_below(2) ? 0 : random_below(3) ? drand48() : 1;
    p.twice = !random_below(6);
    if (!random_below(4))
        pack(&p);
    return p;
}

static void random_cases_match_the_reference(void **state)
{
    (void)state;
    const char *asked = setting("BACKWARD_ROUNDS");
    long count = *asked ? strtol(asked, NULL, 10) : rounds(60);
    /* Each chip takes cases of its own. */
    srand48(strtol(krm_device_get_info(device)->chip + strlen("gfx"), NULL, 16));
    while (count > 0) {
        problem p = random_problem();
        if (p.batch * p.heads * (p.queries + 32) * (p.keys + 32) * (p.size + 32) > 12000000)
            continue;
        check(p);
        count--;
    }
}

/* The reference demands exact zeros of a row to which nothing is added. */
static void what_is_never_seen_gets_zeros(void **state)
{
    (void)state;
    srand48(3);
    for (krm_backward_method m = KRM_BACKWARD_RECOMPUTE; m <= KRM_BACKWARD_STORE; m++) {
        check((problem){1, 1, 1, 300, 20, 32, KRM_BF16, true, .method = m});
        check((problem){1, 1, 1, 20, 300, 32, KRM_BF16, true, m, .window = 5});
        check((problem){1, 1, 1, 40, 40, 32, KRM_F16, false, m, .mask_type = KRM_F16});
    }
    check((problem){1, 2, 1, 0, 40, 32, .type = KRM_F16});
    check((problem){1, 2, 1, 40, 0, 32, .type = KRM_F16});
    check((problem){1, 0, 2, 40, 40, 32, .type = KRM_F16});
    check((problem){0, 2, 2, 40, 40, 32, .type = KRM_F16});
}

/* At scores of some hundreds the bound is still tight. At 10^24 it says only that all is finite. */
static void huge_scores_do_not_overflow(void **state)
{
    (void)state;
    srand48(4);
    assert_true(check((problem){1, 1, 1, 60, 90, 64, KRM_F16, .amplitude = 16}) < 0.01);
    check((problem){1, 1, 1, 60, 90, 64, KRM_F16, .amplitude = 16, .soft_cap = 50});
    check((problem){1, 1, 1, 70, 70, 32, KRM_BF16, true, .amplitude = 1e12});
}

/* Most of dS is then subnormal in fp16, which gfx90a's matrix unit would read as zero. */
static void small_gradients_are_kept(void **state)
{
    (void)state;
    srand48(5);
    assert_true(check((problem){1, 1, 1, 100, 300, 32, KRM_F16, .outer_amplitude = 0.004}) < 0.005);
}

static void bad_starts_stay_inside_the_tensors(void **state)
{
    (void)state;
    srand48(6);
    static const int32_t starts[][3] = {{-5, 20, INT32_MAX}, {INT32_MIN, 1000, 7}, {40, 9, 3}};
    for (size_t i = 0; i < KRM_COUNT(starts); i++) {
        problem p = {1, 2, 1, 50, 45, 32, KRM_F16, true, .sequences = 2};
        memcpy(p.starts[0], starts[i], sizeof starts[i]);
        memcpy(p.starts[1], starts[(i + 1) % KRM_COUNT(starts)], sizeof starts[i]);
        call c;
        prepare(&p, &c);
        for (int t = O; t <= LOG_SUM_EXP; t++)
            operand_upload(&c.t[t]);
        run(&c);
        finish(&c);
    }
}

static size_t workspace_at(int64_t length, krm_backward_method method)
{
    enum { HEADS = 4, KEY_HEADS = 1, SIZE = 128 };
    size_t each = (size_t)length * HEADS * SIZE * 2, bytes;
    char *x = device_memory(4 * each);
    const krm_tensor *q = HALVES(x, 1, HEADS, length, SIZE),
                     *k = HALVES(x, 1, KEY_HEADS, length, SIZE);
    krm_attention_options options = {
        sizeof options, .causal = 1,
        .log_sum_exp = &(krm_tensor){x, KRM_F32, 3, (int64_t[]){1, HEADS, length}, NULL}};
    krm_attention_gradients gradients = {sizeof gradients,
                                         q,
                                         HALVES(x + each, 1, HEADS, length, SIZE),
                                         HALVES(x + 2 * each, 1, KEY_HEADS, length, SIZE),
                                         HALVES(x + 3 * each, 1, KEY_HEADS, length, SIZE),
                                         .method = method};
    assert_ok(krm_attention_backward_workspace(device, q, k, k, q, &options, &gradients, &bytes));
    assert_ok(krm_free(device, x));
    assert_in_range(bytes, 8 * HEADS * (size_t)length, 29 * each);
    return bytes;
}

static void the_workspace_is_linear_in_the_length(void **state)
{
    (void)state;
    for (int64_t length = 512; length <= 131072; length *= 2)
        for (krm_backward_method m = KRM_BACKWARD_FASTEST; m <= KRM_BACKWARD_STORE; m++)
            workspace_at(length, m);
    if (!chip_flushes())
        assert_true(workspace_at(2048, KRM_BACKWARD_STORE) !=
                    workspace_at(2048, KRM_BACKWARD_RECOMPUTE));
}

static void a_full_device_needs_a_smaller_workspace(void **state)
{
    enum { QUERIES = 10000 };
    close_device(state);
    krm_device_options limited = {sizeof limited, .memory_limit = KRM_MIB(256)};
    assert_ok(krm_device_open(0, &limited, &device));
    assert_ok(krm_stream_create(device, NULL, &stream));
    call c;
    prepare(&(problem){1, 1, 1, QUERIES, 1, 8, KRM_BF16, false, .method = KRM_BACKWARD_STORE}, &c);
    for (int t = O; t <= LOG_SUM_EXP; t++)
        operand_upload(&c.t[t]);
    void *filler = NULL, *spare = device_memory(8 * (size_t)QUERIES);
    c.gradients.workspace = spare;
    c.gradients.workspace_bytes = 8 * (size_t)QUERIES;
    run(&c);
    while (!krm_malloc(device, KRM_MIB(1), &filler)) {
    }
    run(&c);
    c.gradients.workspace = NULL;
    assert_refused(queue(&c), KRM_ERR_NO_MEMORY, "pass a smaller workspace");
    finish(&c);
}

static void bad_calls_are_refused(void **state)
{
    (void)state;
    call c;
    prepare(&(problem){1, 2, 1, 8, 4, 32, .type = KRM_F16}, &c);
    const krm_attention_gradients good = c.gradients;
    krm_tensor brain = *good.dk;
    brain.dtype = KRM_BF16;
    char *spare = device_memory(4096);
#define REFUSES(change, status, words)      \
    c.gradients = good, c.gradients.change; \
    assert_refused(queue(&c), status, words)
    REFUSES(d_o = NULL, KRM_ERR_INVALID, "dO or its shape is NULL");
    REFUSES(d_o = &c.t[K].gpu, KRM_ERR_INVALID, "dO has shape [1, 1, 4, 32]");
    REFUSES(dk = good.dq, KRM_ERR_INVALID, "dK has shape");
    REFUSES(dk = &brain, KRM_ERR_INVALID, "dK is bf16");
    REFUSES(dv = good.dk, KRM_ERR_INVALID, "dV overlaps dK");
    REFUSES(dq = good.d_o, KRM_ERR_INVALID, "dQ overlaps dO");
    REFUSES(dq = &c.t[O].gpu, KRM_ERR_INVALID, "dQ overlaps O");
    REFUSES(method = (krm_backward_method)7, KRM_ERR_INVALID, "the method is 7");
    REFUSES(size = 0, KRM_ERR_INVALID, "set its size field");
    c.gradients = good;
    c.gradients.workspace_bytes = 64;
    c.gradients.workspace = spare + 4;
    assert_refused(queue(&c), KRM_ERR_INVALID, "align it to 16");
    c.gradients.workspace = good.dv->data;
    assert_refused(queue(&c), KRM_ERR_INVALID, "the workspace overlaps");
    c.gradients = good;
    c.options.log_sum_exp = NULL;
    assert_refused(queue(&c), KRM_ERR_INVALID, "no log_sum_exp");
    const krm_tensor *q = &c.t[Q].gpu;
    assert_refused(krm_attention_backward(stream, q, q, q, q, NULL, NULL), KRM_ERR_INVALID, "NULL");
    finish(&c);
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_variant_matches_the_reference),
        device_test(long_grouped_sequences_match_the_reference),
        device_test(random_cases_match_the_reference),
        device_test(what_is_never_seen_gets_zeros),
        device_test(huge_scores_do_not_overflow),
        device_test(small_gradients_are_kept),
        device_test(bad_starts_stay_inside_the_tensors),
        device_test(the_workspace_is_linear_in_the_length),
        device_test(a_full_device_needs_a_smaller_workspace),
        device_test(bad_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
