/* GEMM of few rows or columns, and of quantised weights. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/gemm_case.h"
#include "tests/seeded.h"

static int64_t few(void)
{
    return 1 + random_below(random_below(2) ? 4 : 40);
}

/* Either A or B is the weights. Half of the cases take the library's own choice. */
static gemm_case random_case(int64_t rows, int64_t depth, bool weights_are_a)
{
    int64_t columns = 1 + random_below(random_below(2) ? 40 : 200);
    gemm_case p = {.batch = {1 + !random_below(8), 1 + !random_below(8)},
                   .m = weights_are_a ? columns : rows,
                   .n = weights_are_a ? rows : columns,
                   .k = depth,
                   .output = KRM_F16 + random_below(3),
                   .layouts = {random_layout(), random_layout(), random_layout()},
                   .shared_b = random_below(2),
                   .fused = random_below(2),
                   .config = random_below(2) ? ANY_CONFIG : NULL};
    if (random_below(2))
        p.layouts[weights_are_a] = weights_are_a ? COLUMN_MAJOR : ROW_MAJOR;
    return p;
}

static void dense_weights_match_the_reference(void **state)
{
    (void)state;
    srand48(21);
    krm_dtype types[6];
    uint32_t type_count = (uint32_t)input_types(types);
    for (int round = 0; round < rounds(300); round++) {
        gemm_case p = random_case(few(), random_below(8u << random_below(8)), !random_below(3));
        p.input = types[random_below(random_below(3) ? type_count : 2)];
        if (p.input == KRM_I8 && !p.fused)
            p.output = KRM_I32;
        check_gemm(p);
    }
}

static void quantised_weights_match_the_reference(void **state)
{
    (void)state;
    srand48(22);
    for (int round = 0; round < rounds(240); round++) {
        krm_dtype format = KRM_Q4_0 + round % 4;
        int64_t depth = format >= KRM_Q4_K ? 256 * random_below(4) : 32 * random_below(20);
        bool weights_are_a = !random_below(3);
        gemm_case p = random_case(few(), depth, weights_are_a);
        p.input = KRM_F16 + random_below(3);
        p.quantised[!weights_are_a] = format;
        check_gemm(p);
    }
}

static void a_norm_of_a_matches_the_reference(void **state)
{
    (void)state;
    srand48(25);
    for (int round = 0; round < rounds(120); round++) {
        gemm_case p = random_case(few(), random_below(8u << random_below(8)), !random_below(6));
        p.input = KRM_F16 + random_below(3);
        p.normalised = true;
        if (!random_below(8))
            p.quantised[1] = KRM_Q4_0, p.k &= -32;
        check_gemm(p);
    }
}

static void bad_norms_are_refused(void **state)
{
    (void)state;
    char *x = device_memory(4096), *y = device_memory(4096), *workspace = device_memory(64);
    const krm_tensor *good = &(krm_tensor){x, KRM_F16, 1, (int64_t[]){16}, NULL};
    const struct {
        krm_gemm_options options;
        const char *words;
    } cases[] = {
        {{.norm_weight = &(krm_tensor){x, KRM_F16, 1, (int64_t[]){8}, NULL}}, "it needs [16]"},
        {{.norm_weight = &(krm_tensor){x, KRM_I8, 1, (int64_t[]){16}, NULL}}, "weight is int8"},
        {{.norm_weight = &(krm_tensor){y, KRM_F16, 1, (int64_t[]){16}, NULL}}, "overlaps"},
        {{.norm_weight = good, .norm_epsilon = -1}, "epsilon"},
        {{.norm_weight = good, .workspace = workspace, .workspace_bytes = 64}, "needs 512"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        krm_gemm_options options = cases[i].options;
        options.size = sizeof options;
        assert_refused(krm_gemm(stream, MATRIX(x, KRM_F16, 16, 16), MATRIX(x, KRM_F16, 16, 16),
                                MATRIX(y, KRM_F16, 16, 16), &options),
                       KRM_ERR_INVALID, cases[i].words);
    }
}

/* More blocks of rows than share their weights, and a K that every thread has a part of. */
static void quantised_weights_take_any_number_of_rows(void **state)
{
    (void)state;
    srand48(23);
    for (krm_dtype type = KRM_F16; type <= KRM_F32; type++) {
        gemm_case p = {{1, 1},
                       301,
                       70,
                       64,
                       type,
                       KRM_F32,
                       {ROW_MAJOR, ROW_MAJOR, ROW_MAJOR},
                       .quantised = {0, KRM_Q4_0}};
        check_gemm(p);
        p.m = 1, p.n = 9, p.k = 9216;
        check_gemm(p);
    }
}

/* Each row of weights is ones, 1.5 GiB from the next. */
static void weights_may_span_more_than_4_gib(void **state)
{
    (void)state;
    enum { M = 5, N = 4, K = 32 };
    const size_t pitch = (size_t)34 * 45 << 20;
    char *weights = device_memory((N - 1) * pitch + sizeof(_Float16[K]));
    _Float16 x[M * K], dense[K];
    struct {
        _Float16 scale;
        int8_t q[K];
    } block;
    for (int m = 0; m < M; m++)
        for (int k = 0; k < K; k++)
            x[m * K + k] = (_Float16)(m + 1);
    void *activations = upload(x, sizeof x);
    float *result = host_memory(sizeof(float[M * N]));
    for (int variant = 0; variant < 4; variant++) {
        bool quantised = variant & 1;
        int64_t rows = variant & 2 ? M : 1;
        for (int n = 0; n < N; n++) {
            for (int k = 0; k < K; k++)
                block.q[k] = 1, block.scale = dense[k] = (_Float16)(n + 1);
            assert_ok(krm_copy(stream, weights + (size_t)n * pitch,
                               quantised ? (void *)&block : dense,
                               quantised ? sizeof block : sizeof dense));
        }
        krm_tensor b = {weights, quantised ? KRM_Q8_0 : KRM_F16, 2, (int64_t[]){K, N},
                        (int64_t[]){1, (int64_t)(quantised ? pitch / 34 * 32 : pitch / 2)}};
        assert_ok(krm_gemm(stream, MATRIX(activations, KRM_F16, rows, K), &b,
                           MATRIX(result, KRM_F32, rows, N), NULL));
        assert_ok(krm_stream_sync(stream));
        for (int i = 0; i < rows * N; i++)
            assert_int_equal((int)result[i], K * (i / N + 1) * (i % N + 1));
    }
}

/* The second layer reads what the first wrote, so wrong spans would show as a race. */
static void a_graph_gives_the_same_bits_as_plain_launches(void **state)
{
    (void)state;
    srand48(24);
    enum { SIDE = 256, MOST_ROWS = 8 };
    static _Float16 data[SIDE * SIDE], first[MOST_ROWS * SIDE];
    for (size_t i = 0; i < KRM_COUNT(data); i++)
        data[i] = (_Float16)(float)((drand48() - 0.5) / 16);
    void *inputs = upload(data, sizeof data), *hidden = device_memory(sizeof first);
    _Float16 *out = host_memory(sizeof first);
    krm_tensor weights = {inputs, KRM_Q4_0, 2, (int64_t[]){SIDE, SIDE}, (int64_t[]){1, SIDE}};
    for (int64_t rows = 1; rows <= MOST_ROWS; rows *= MOST_ROWS) {
        const krm_tensor *between = MATRIX(hidden, KRM_F16, rows, SIDE);
        krm_graph *graph = NULL;
        for (int pass = 0; pass < 2; pass++) {
            if (pass)
                assert_ok(krm_graph_begin(stream));
            assert_ok(krm_fill(stream, hidden, UINT32_MAX, sizeof first));
            assert_ok(krm_gemm(stream, MATRIX(inputs, KRM_F16, rows, SIDE),
                               MATRIX(inputs, KRM_F16, SIDE, SIDE), between, NULL));
            assert_ok(krm_gemm(stream, between, &weights, MATRIX(out, KRM_F16, rows, SIDE), NULL));
        }
        assert_ok(krm_graph_end(stream, &graph));
        assert_ok(krm_stream_sync(stream));
        size_t bytes = (size_t)rows * SIDE * sizeof *out;
        memcpy(first, out, bytes);
        assert_true(isfinite((float)first[0]) && first[0] != 0);
        for (int replay = 0; replay < 2; replay++) {
            memset(out, 0, bytes);
            assert_ok(krm_graph_launch(stream, graph));
            assert_ok(krm_stream_sync(stream));
            assert_memory_equal(out, first, bytes);
        }
        krm_graph_destroy(graph);
    }
}

static void bad_quantised_tensors_are_refused(void **state)
{
    (void)state;
    char *x = device_memory(512), *w = device_memory(4 * 36), *y = device_memory(512);
    const int64_t *shape = (int64_t[]){64, 4}, *strides = (int64_t[]){1, 64};
    const krm_tensor *a = MATRIX(x, KRM_F16, 1, 64), *c = MATRIX(y, KRM_F16, 1, 4);
    const krm_tensor *good = &(krm_tensor){w, KRM_Q4_0, 2, shape, strides};
    const struct {
        const krm_tensor *a, *b, *c;
        const char *words;
    } cases[] = {
        {a, MATRIX(w, KRM_Q4_0, 64, 4), c, "stride of 1"},
        {a, &(krm_tensor){w, KRM_Q4_0, 2, shape, (int64_t[]){1, 48}}, c, "multiples of 32"},
        {a, &(krm_tensor){w, KRM_Q4_K, 2, shape, strides}, c, "multiple of its block of 256"},
        {a, &(krm_tensor){w, KRM_Q8_0, 2, shape, strides}, c, "outside its allocation"},
        {a, &(krm_tensor){w + 2, KRM_Q4_0, 2, shape, strides}, c, "outside its allocation"},
        {a, &(krm_tensor){x + 1, KRM_Q4_0, 2, shape, strides}, c, "align"},
        {MATRIX(x, KRM_I8, 1, 64), good, c, "make A fp16, bf16 or fp32"},
        {MATRIX(x, KRM_Q4_0, 1, 64), good, c, "make B fp16, bf16 or fp32"},
        {a, good, MATRIX(y, KRM_Q8_0, 1, 4), "C is Q8_0"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_gemm(stream, cases[i].a, cases[i].b, cases[i].c, NULL), KRM_ERR_INVALID,
                       cases[i].words);
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(dense_weights_match_the_reference),
        device_test(quantised_weights_match_the_reference),
        device_test(a_norm_of_a_matches_the_reference),
        device_test(bad_norms_are_refused),
        device_test(quantised_weights_take_any_number_of_rows),
        device_test(weights_may_span_more_than_4_gib),
        device_test(a_graph_gives_the_same_bits_as_plain_launches),
        device_test(bad_quantised_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
