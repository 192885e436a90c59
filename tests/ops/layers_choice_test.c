/* Argmax and sampling. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/layers_case.h"
#include "tests/seeded.h"

static int32_t argmax_of(const array *x, const int64_t row[4])
{
    int64_t at[4] = {row[0], row[1], row[2], 0}, best = 0;
    for (double largest = array_get(x, at); at[3] < x->shape[3] && !isnan(largest); at[3]++) {
        if (!(array_get(x, at) <= largest)) {
            largest = array_get(x, at);
            best = at[3];
        }
    }
    return (int32_t)best;
}

/* A few of each row's elements are one special value, and the rest have many equals. */
static void make_awkward(const operand *x)
{
    static const double special[] = {NAN, -NAN, INFINITY, 0.0, -0.0, -INFINITY, 7};
    double value = 0, ceiling = 0;
    EACH_INDEX(at, x->host.shape)
    {
        if (at[3] == 0) {
            value = special[random_below(KRM_COUNT(special))];
            ceiling = (double[]){-INFINITY, -0.0, 3, INFINITY}[random_below(4)];
        }
        double usual = fmin(random_below(99) ? round(array_get(&x->host, at)) : ceiling, ceiling);
        array_set(&x->host, at, random_below((uint32_t)x->host.shape[3]) < 2 ? value : usual);
    }
    operand_upload(x);
}

static void check_argmax(const int64_t shape[4], bool by_sampling)
{
    operand t[3] = {0};
    create_random(&t[0], random_float(), shape, 5, false);
    if (t[0].bytes && random_below(3))
        make_awkward(&t[0]);
    create_per_row(&t[1], shape);
    if (by_sampling) {
        create_per_row(&t[2], shape);
        assert_ok(krm_sample(stream, &t[0].gpu, 0, &t[2].gpu, &t[2].gpu, &t[1].gpu, NULL));
    } else {
        assert_ok(krm_argmax(stream, &t[0].gpu, &t[1].gpu, NULL));
    }
    fetch(&t[1]);
    fetch(&t[2]);
    const int64_t rows[] = {shape[0], shape[1], shape[2], 1};
    EACH_INDEX(at, rows)
    {
        assert_int_equal(*of_row(&t[1], at), argmax_of(&t[0].host, at));
        if (by_sampling)
            assert_int_equal(*of_row(&t[2], at), 0); /* it started at -1 */
    }
    release(t, 3);
}

/* gfx12 gives a block's Y and Z 16 bits each. These axes cannot merge, and the rows are too many to
 * change places with the batches. */
static void check_more_batches_than_a_grid_has(void)
{
    enum { BATCHES = 65536 + 5, ROWS = 8, ALL = BATCHES * ROWS };
    float *x = host_memory((BATCHES + ROWS) * sizeof *x);
    int32_t *indices = host_memory(ALL * sizeof *indices);
    for (int i = 0; i < BATCHES + ROWS; i++)
        x[i] = (float)drand48();
    krm_tensor pairs = {x, KRM_F32, 3, (int64_t[]){BATCHES, ROWS, 2}, (int64_t[]){1, 1, 1}};
    assert_ok(krm_argmax(stream, &pairs, TENSOR(indices, KRM_I32, BATCHES, ROWS), NULL));
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < ALL; i++)
        assert_int_equal(indices[i], x[i / ROWS + i % ROWS + 1] > x[i / ROWS + i % ROWS]);
}

static void argmax_gives_the_first_of_the_largest(void **state)
{
    (void)state;
    srand48(40);
    check_argmax((int64_t[]){1, 1, 1, 150001}, false);
    if (on_chip("gfx1201"))
        check_more_batches_than_a_grid_has();
    /* Only with a row for each CU does a block take a long row in several passes. */
    if (on_chip("gfx1103"))
        check_argmax((int64_t[]){1, 1, 13, 33000}, false);
    for (int round = 0; round < layer_rounds(60); round++) {
        int64_t shape[4];
        random_shape(shape);
        shape[3] += !shape[3];
        check_argmax(shape, round % 3 == 0);
    }
}

typedef struct lottery {
    int32_t tokens, draws;
    krm_dtype type;
    double amplitude;
    int32_t favourites; /* tokens that stand far above the rest */
    float temperature;
    uint32_t top_k;
    float top_p;
} lottery;

typedef struct candidate {
    double logit, chance;
    int32_t token;
} candidate;

static int by_falling_logit(const void *a, const void *b)
{
    double x = ((const candidate *)a)->logit, y = ((const candidate *)b)->logit;
    return (x < y) - (x > y);
}

/* The usual way: sort, cut twice, and normalise. Gives how many are kept. */
static int32_t find_chances(lottery l, candidate *sorted)
{
    qsort(sorted, (size_t)l.tokens, sizeof *sorted, by_falling_logit);
    int32_t kept = 0;
    double mass = 0, limit = INFINITY;
    for (int cut = 0; cut < 2; cut++) {
        for (mass = kept = 0; kept < l.tokens; kept++) {
            bool ties = kept && sorted[kept].logit == sorted[kept - 1].logit;
            if (!ties && ((l.top_k && (uint32_t)kept >= l.top_k) || mass >= limit))
                break;
            mass += sorted[kept].chance = exp((sorted[kept].logit - sorted->logit) / l.temperature);
        }
        limit = l.top_p != 0 ? l.top_p * mass : INFINITY;
    }
    for (int32_t i = 0; i < kept; i++)
        sorted[i].chance /= mass;
    return kept;
}

/* Pearson's test, over bins that each expect 20 draws. A sound sampler fails it once in 10^6. */
static void assert_distributed(lottery l, candidate *candidates, const int32_t *counts)
{
    int32_t kept = find_chances(l, candidates), total = 0;
    double statistic = 0, bins = 0, expected = 0, seen = 0, left = l.draws;
    for (int32_t i = 0; i < kept; i++) {
        int32_t count = counts[candidates[i].token];
        assert_true(candidates[i].chance > 0 || !count);
        assert_true(candidates[i].chance * l.draws < 15 || count);
        total += count;
        seen += count;
        expected += candidates[i].chance * l.draws;
        if (i + 1 == kept || (expected >= 20 && left - expected >= 20)) {
            statistic += (seen - expected) * (seen - expected) / expected;
            bins++;
            left -= expected;
            seen = expected = 0;
        }
    }
    /* The bound is from Laurent and Massart (2000), lemma 1. */
    if (total != l.draws || statistic > bins + 2 * sqrt(14 * bins) + 28)
        fail_msg(
            "of %d tokens with top_k %u and top_p %g, %d draws were not kept, and %g bins give "
            "%g",
            l.tokens, l.top_k, l.top_p, l.draws - total, bins, statistic);
}

static void check_lottery(lottery l)
{
    operand logits;
    create_random(&logits, l.type, (int64_t[]){1, 1, 1, l.tokens}, l.amplitude, false);
    for (int32_t i = 0; i < l.favourites; i++) {
        int64_t at[4] = {0, 0, 0, i ? (int32_t)random_below((uint32_t)l.tokens) : l.tokens - 1};
        array_set(&logits.host, at, i % 8 == 7 ? -INFINITY : 12 + random_below(24) / 8.0);
    }
    operand_upload(&logits);
    candidate *candidates = test_calloc((size_t)l.tokens, sizeof *candidates);
    EACH_INDEX(at, logits.host.shape)
    candidates[at[3]] = (candidate){array_get(&logits.host, at), 0, (int32_t)at[3]};
    /* The draws differ in one of their seed, counter and place. */
    size_t draws = (size_t)l.draws;
    int32_t *seeds = host_memory(3 * draws * sizeof *seeds), *counters = seeds + draws;
    int32_t *tokens = counters + draws, base = (int32_t)random_below(1000);
    uint32_t varied = random_below(3);
    for (int32_t i = 0; i < l.draws; i++) {
        seeds[i] = base + (varied == 0) * i;
        counters[i] = (varied == 1) * i;
    }
    krm_tensor rows = {logits.gpu.data, l.type, 2, (int64_t[]){l.draws, l.tokens},
                       (int64_t[]){0, logits.host.strides[3]}};
    krm_sample_options options = {sizeof options, .top_k = l.top_k, .top_p = l.top_p};
    assert_ok(
        krm_sample(stream, &rows, l.temperature, TENSOR(seeds, KRM_I32, varied == 2 ? 1 : l.draws),
                   TENSOR(counters, KRM_I32, l.draws), TENSOR(tokens, KRM_I32, l.draws), &options));
    assert_ok(krm_stream_sync(stream));
    int32_t *counts = test_calloc((size_t)l.tokens, sizeof *counts);
    for (int32_t i = 0; i < l.draws; i++) {
        assert_in_range(tokens[i], 0, l.tokens - 1);
        counts[tokens[i]]++;
    }
    assert_distributed(l, candidates, counts);
    test_free(counts);
    test_free(candidates);
    operand_destroy(&logits);
}

static void draws_follow_the_distribution(void **state)
{
    (void)state;
    srand48(41);
    const lottery lotteries[] = {
        {9, 1200, KRM_F16, 2, 0, 1, 0, 0},           {40, 900, KRM_F32, 3, 0, 0.7f, 12, 0.8f},
        {700, 450, KRM_BF16, 4, 30, 1.5f, 0, 0.7f},  {1100, 300, KRM_F16, 1, 0, 1, 6, 0},
        {300001, 3, KRM_BF16, 2, 4, 0.5f, 3, 0.99f},
    };
    for (size_t i = 0; i < KRM_COUNT(lotteries); i++) {
        lottery l = lotteries[i];
        l.draws = layer_rounds(l.draws);
        check_lottery(l);
    }
    for (int round = 0; round < layer_rounds(9); round++)
        check_lottery((lottery){
            1 + (int32_t)random_below(8u << random_below(7)), 150, random_float(), 4,
            (int32_t)random_below(3) * 6, 0.3f + (float)drand48() * 3,
            random_below(3) ? 1 + random_below(20) : 0, random_below(3) ? (float)drand48() : 0});
}

static int32_t draw_from(const float logits[4], float temperature, uint32_t top_k, float top_p)
{
    int32_t *state = memset(host_memory(3 * sizeof *state), 0, 3 * sizeof *state);
    krm_sample_options options = {sizeof options, .top_k = top_k, .top_p = top_p};
    assert_ok(krm_sample(stream, TENSOR(upload(logits, 4 * sizeof *logits), KRM_F32, 4),
                         temperature, TENSOR(state, KRM_I32, 1), TENSOR(state + 1, KRM_I32, 1),
                         TENSOR(state + 2, KRM_I32, 1), &options));
    assert_ok(krm_stream_sync(stream));
    return state[2];
}

static void extreme_rows_give_the_argmax(void **state)
{
    (void)state;
    assert_int_equal(draw_from((float[]){1, INFINITY, NAN, NAN}, 1, 2, 0.5f), 2);
    assert_int_equal(draw_from((float[]){1, INFINITY, 2, INFINITY}, 1, 0, 0), 1);
    assert_int_equal(draw_from((float[]){-INFINITY, -INFINITY, -INFINITY, -INFINITY}, 1, 2, 0), 0);
    assert_int_equal(draw_from((float[]){-3e38f, 3e38f, 0, -INFINITY}, 1, 3, 0.9f), 1);
    assert_int_equal(draw_from((float[]){0, 0, 1e-3f, 0}, 1e-44f, 2, 0.9f), 2);
    assert_int_equal(draw_from((float[]){0, -INFINITY, 1, 2}, 3e38f, 3, 1e-40f), 3);
}

static void one_graph_serves_every_step(void **state)
{
    (void)state;
    enum { TOKENS = 1000, STEPS = 4, SEED = 0, COUNTER, TOKEN };
    static const float level[TOKENS];
    const krm_tensor *logits = TENSOR(upload(level, sizeof level), KRM_F32, TOKENS);
    int32_t *words = host_memory(3 * sizeof *words), drawn[3][STEPS];
    krm_graph *graph;
    assert_ok(krm_graph_begin(stream));
    assert_ok(krm_sample(stream, logits, 1, TENSOR(words + SEED, KRM_I32, 1),
                         TENSOR(words + COUNTER, KRM_I32, 1), TENSOR(words + TOKEN, KRM_I32, 1),
                         NULL));
    assert_ok(krm_graph_end(stream, &graph));
    for (int run = 0; run < 3; run++) {
        words[SEED] = run / 2;
        words[COUNTER] = 0;
        for (int step = 0; step < STEPS; step++) {
            assert_ok(krm_graph_launch(stream, graph));
            assert_ok(krm_stream_sync(stream));
            assert_int_equal(words[COUNTER], step + 1);
            drawn[run][step] = words[TOKEN];
            assert_true(!step || drawn[run][step] != drawn[run][step - 1]);
        }
    }
    assert_memory_equal(drawn[0], drawn[1], sizeof *drawn);
    assert_memory_not_equal(drawn[0], drawn[2], sizeof *drawn);
    krm_graph_destroy(graph);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    char *a = device_memory(8192), *b = device_memory(4096);
    const krm_tensor *x = TENSOR(a, KRM_F16, 4, 1000), *seeds = TENSOR(b, KRM_I32, 1);
    const krm_tensor *counters = TENSOR(b + 16, KRM_I32, 4), *out = TENSOR(b + 32, KRM_I32, 4);
    const krm_status invalid = KRM_ERR_INVALID;
    assert_refused(krm_argmax(stream, TENSOR(a, KRM_F16, 4, 0), out, NULL), invalid, "empty");
    assert_refused(krm_argmax(stream, x, seeds, NULL), invalid, "give it [4]");
    assert_refused(krm_argmax(stream, x, TENSOR(a, KRM_I32, 4), NULL), invalid, "overlaps X");
    assert_refused(krm_sample(stream, x, -1, seeds, counters, out, NULL), invalid, "temperature");
    assert_refused(krm_sample(stream, x, 1, seeds, out, out, NULL), invalid, "overlaps");
    assert_refused(krm_sample(stream, x, 1, seeds, NULL, out, NULL), invalid, "counter");
    const struct {
        krm_sample_options options;
        const char *words;
    } cases[] = {
        {{sizeof(krm_sample_options), .top_p = 1.5f}, "top_p"},
        {{sizeof(krm_sample_options), .workspace = b + 256, 255}, "give it 256"},
        {{sizeof(krm_sample_options), .workspace = b + 260, 256}, "align"},
        {{sizeof(krm_sample_options), .workspace = b, 256}, "overlaps"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_sample(stream, x, 1, seeds, counters, out, &cases[i].options), invalid,
                       cases[i].words);
    krm_sample_options enough = {sizeof enough, .workspace = b + 256, 256};
    assert_ok(krm_sample(stream, x, 1, seeds, counters, out, &enough));
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(argmax_gives_the_first_of_the_largest),
        device_test(draws_follow_the_distribution),
        device_test(extreme_rows_give_the_argmax),
        device_test(one_graph_serves_every_step),
        device_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
