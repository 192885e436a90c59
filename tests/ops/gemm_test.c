#include <stdio.h>

#include "base/util.h"
#include "tests/ops/gemm_case.h"
#include "tests/seeded.h"

/* Each type and tile, whole and split, with operands in each order. The sizes take the loop round
 * several times, and leave an edge on every axis. */
static void every_variant_matches_the_reference(void **state)
{
    (void)state;
    srand48(4);
    krm_dtype types[6];
    const char *const tiles[] = {"64x64", "128x128", on_cdna() ? "256x256" : "256x128", "128x64"};
    for (size_t i = 0, count = input_types(types); i < count; i++) {
        int sizes = on_chip("gfx1030")                                  ? 2
                    : on_chip("gfx942") && element_bytes(types[i]) == 2 ? 4
                                                                        : 3;
        for (int variant = 0; variant < 4 * sizes; variant++) {
            int64_t side = variant < 12 ? 64 << variant / 4 : 128;
            int64_t depth =
                (variant / 4 % 3 == 0 && on_cdna() ? 256 : 128) / (int64_t)element_bytes(types[i]);
            char name[32];
            snprintf(name, sizeof name, "%s%s", tiles[variant / 4],
                     variant % 4 == (int)i % 4 ? "/2" : "");
            check_gemm((gemm_case){{1, 1},
                                   side - (variant & 1 ? 4 : 21),
                                   KRM_MIN(side + 8, 252),
                                   3 * depth + 16,
                                   types[i],
                                   types[i] == KRM_I8 ? KRM_I32 : KRM_F16 + (variant + i) % 3,
                                   {variant & 2 ? COLUMN_MAJOR : ROW_MAJOR,
                                    variant & 1 ? COLUMN_MAJOR : ROW_MAJOR, ROW_MAJOR},
                                   .config = name});
        }
    }
}

/* The epilogues that models use, which have a path of their own. With an odd N, the last column of
 * tiles leaves it. Splits of few parts are added by their last block, and others by a kernel. */
static void usual_epilogues_match_the_reference(void **state)
{
    (void)state;
    srand48(11);
    krm_dtype types[6];
    uint32_t type_count = (uint32_t)input_types(types);
    for (int round = 0; round < rounds(60); round++) {
        gemm_case p = {{1, 1 + !random_below(4)},
                       65 + random_below(random_below(4) ? 30 : 230),
                       8 * (9 + random_below(10)) + !random_below(4),
                       random_below(3) ? 40 : 530,
                       types[random_below(type_count)],
                       KRM_F16 + random_below(3),
                       {ROW_MAJOR, random_below(2) ? ROW_MAJOR : COLUMN_MAJOR, ROW_MAJOR},
                       .fused = true,
                       .usual_terms = true,
                       .config = ANY_CONFIG};
        p.layouts[2].padding = random_below(3);
        check_gemm(p);
    }
}

/* With a stride of 2 KiB, RDNA2's and RDNA3's tiles start at different places along K. */
static void staggered_tiles_take_all_of_k(void **state)
{
    (void)state;
    srand48(12);
    for (int64_t k = 410; k < 1024; k += 600) {
        layout spread = ROW_MAJOR;
        spread.padding = 1024 - k;
        check_gemm((gemm_case){{1, 1},
                               2,
                               260,
                               k,
                               KRM_F16,
                               KRM_F32,
                               {spread, ROW_MAJOR, ROW_MAJOR},
                               .config = "64x64"});
        check_gemm((gemm_case){{1, 1},
                               260,
                               8,
                               k,
                               KRM_F16,
                               KRM_F32,
                               {spread, COLUMN_MAJOR, ROW_MAJOR},
                               .config = "64x64/2"});
    }
}

static int64_t random_length(void)
{
    return random_below(3) ? random_below(2u << random_below(8)) : 8 * (1 + random_below(20));
}

static void random_gemms_match_the_reference(void **state)
{
    (void)state;
    srand48(5);
    krm_dtype types[6];
    uint32_t type_count = (uint32_t)input_types(types);
    for (int round = 0; round < rounds(360); round++) {
        gemm_case p = {.input = types[random_below(type_count)], .config = ANY_CONFIG};
        p.fused = random_below(2);
        p.output = p.input == KRM_I8 && !p.fused ? KRM_I32 : KRM_F16 + random_below(3);
        p.m = random_length();
        p.n = random_length();
        p.k = random_length() * (random_below(4) ? 1 : 5);
        p.shared_b = random_below(2);
        for (int i = 0; i < 2; i++)
            p.batch[i] = random_below(5) ? 1 : 2;
        for (int i = 0; i < 3; i++)
            p.layouts[i] = random_layout();
        check_gemm(p);
    }
}

/* More rows of tiles than one band holds, with a short last band, and not a multiple of the dies.
 */
static void a_tall_product_visits_every_tile(void **state)
{
    (void)state;
    check_gemm((gemm_case){{1, 1},
                           1200,
                           130,
                           16,
                           KRM_F16,
                           KRM_F16,
                           {ROW_MAJOR, ROW_MAJOR, ROW_MAJOR},
                           .config = "64x64"});
}

/* The tiles that fill the chip stay whole, in the same launch as the split ones that are left. */
static void only_the_last_round_is_split(void **state)
{
    (void)state;
    srand48(6);
    int64_t tiles = krm_device_get_info(device)->compute_units * 2 + 3;
    if (tiles > 220) {
        print_message("it takes too long to fill this chip\n");
        skip();
    }
    check_gemm((gemm_case){{1, 1},
                           3,
                           128 * tiles - 5,
                           200,
                           KRM_F16,
                           KRM_F32,
                           {ROW_MAJOR, COLUMN_MAJOR, ROW_MAJOR},
                           .fused = true,
                           .config = "128x128/2"});
}

/* RDNA4 has 16 bits for each of a block's Y and Z, which number the batches. */
static void an_axis_may_have_more_than_65536_batches(void **state)
{
    (void)state;
    if (!on_chip("gfx1201")) {
        print_message("other chips number blocks in 32 bits\n");
        skip();
    }
    srand48(13);
    for (int axis = 0; axis < 2; axis++) {
        gemm_case p = {{1, 1},
                       1,
                       1,
                       axis ? 32 : 2,
                       KRM_F16,
                       KRM_F32,
                       {ROW_MAJOR, ROW_MAJOR, ROW_MAJOR},
                       .fused = true,
                       .quantised = {0, axis ? KRM_Q4_0 : 0}};
        p.batch[axis] = 65536 + 3;
        check_gemm(p);
    }
}

enum { SIDE = 40, DEEP = 2048, RESULT_BYTES = SIDE * SIDE * sizeof(float) };

static krm_status multiply_deep(krm_stream *on, void *input, void *result, krm_gemm_options options)
{
    options.size = sizeof options;
    return krm_gemm(on, MATRIX(input, KRM_F16, SIDE, DEEP), MATRIX(input, KRM_F16, DEEP, SIDE),
                    MATRIX(result, KRM_F32, SIDE, SIDE), &options);
}

static void *deep_input(void)
{
    static _Float16 values[SIDE * DEEP];
    for (size_t i = 0; i < KRM_COUNT(values); i++)
        values[i] = (_Float16)(drand48() - 0.5);
    return upload(values, sizeof values);
}

/* Two streams take turns with different inputs, and a graph replays beside them. */
static void split_sums_have_the_same_bits_on_streams_and_in_graphs(void **state)
{
    (void)state;
    const krm_gemm_options split = {.config = "64x64/8"};
    void *inputs[2] = {deep_input(), deep_input()};
    char (*results)[RESULT_BYTES] = host_memory(10 * sizeof *results);
    krm_stream *streams[2] = {stream};
    krm_graph *graph;
    assert_ok(krm_stream_create(device, NULL, &streams[1]));
    assert_ok(krm_stream_sync(stream));
    assert_ok(krm_graph_begin(stream));
    for (int i = 0; i < 2; i++)
        assert_ok(multiply_deep(stream, inputs[i], results[8 + i], split));
    assert_ok(krm_graph_end(stream, &graph));
    for (int i = 0; i < 8; i++) {
        assert_ok(multiply_deep(streams[i / 2 % 2], inputs[i % 2], results[i], split));
        if (i % 4 == 0)
            assert_ok(krm_graph_launch(streams[1], graph));
    }
    for (int i = 0; i < 2; i++)
        assert_ok(krm_stream_sync(streams[i]));
    assert_memory_not_equal(results[0], results[1], RESULT_BYTES);
    for (int i = 2; i < 10; i++)
        assert_memory_equal(results[i], results[i % 2], RESULT_BYTES);
    krm_graph_destroy(graph);
}

static void a_small_workspace_limits_the_choice(void **state)
{
    (void)state;
    void *input = deep_input(), *result = device_memory(RESULT_BYTES);
    krm_gemm_options options = {sizeof options, .workspace = device_memory(40000),
                                .workspace_bytes = 40000};
    krm_gemm_config configs[KRM_MAX_GEMM_CONFIGS];
    size_t count, most = 0;
    assert_ok(krm_gemm_configs(
        device, MATRIX(input, KRM_F16, SIDE, DEEP), MATRIX(input, KRM_F16, DEEP, SIDE),
        MATRIX(result, KRM_F32, SIDE, SIDE), &options, configs, KRM_COUNT(configs), &count));
    for (size_t i = 0; i < count; i++)
        most = KRM_MAX(most, configs[i].workspace_bytes);
    assert_in_range(most, 1, options.workspace_bytes);
    options.config = "64x64/8";
    assert_refused(multiply_deep(stream, input, result, options), KRM_ERR_INVALID,
                   "no configuration \"64x64/8\"");
    options.config = NULL;
    options.workspace_bytes = 0;
    assert_ok(multiply_deep(stream, input, result, options));
}

/* An fp16 sum would stop growing at 2,048. */
static void sums_are_fp32(void **state)
{
    (void)state;
    enum { K = 5000 };
    static _Float16 ones[K];
    for (int i = 0; i < K; i++)
        ones[i] = 1;
    void *data = upload(ones, sizeof ones);
    _Float16 *result = host_memory(sizeof *result);
    krm_tensor a = {data, KRM_F16, 2, (int64_t[]){1, K}, NULL};
    krm_tensor b = {data, KRM_F16, 2, (int64_t[]){K, 1}, NULL};
    krm_tensor c = {result, KRM_F16, 2, (int64_t[]){1, 1}, NULL};
    assert_ok(krm_gemm(stream, &a, &b, &c, NULL));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal((int)*result, K);
}

static void subnormal_inputs_count_except_on_gfx90a(void **state)
{
    (void)state;
    _Float16 *data = upload((_Float16[]){(_Float16)0x1p-20f, 1, 1024, 1}, 4 * sizeof *data);
    float *result = host_memory(sizeof *result);
    krm_tensor a = {data, KRM_F16, 2, (int64_t[]){1, 2}, NULL};
    krm_tensor b = {data + 2, KRM_F16, 2, (int64_t[]){2, 1}, NULL};
    krm_tensor c = {result, KRM_F32, 2, (int64_t[]){1, 1}, NULL};
    krm_gemm_options tiled = {sizeof tiled, .config = "64x64"};
    assert_ok(krm_gemm(stream, &a, &b, &c, &tiled));
    assert_ok(krm_stream_sync(stream));
    assert_true(*result == (chip_flushes() ? 1 : 1 + 0x1p-10f));
}

/* Most operands end where their mapping does, and many of their dwords are misaligned. */
static void odd_strides_read_nothing_past_the_end(void **state)
{
    (void)state;
    srand48(10);
    for (int64_t rows = 1; rows <= 10; rows++) {
        for (int64_t padding = 0; padding < 4; padding++) {
            layout by_column = {{2, 3, 1, 0}, 1, padding}, by_row = {{3, 2, 1, 0}, 1, padding};
            check_gemm((gemm_case){{1, 1},
                                   rows,
                                   rows,
                                   65,
                                   KRM_F16,
                                   KRM_F32,
                                   {by_column, by_row, ROW_MAJOR},
                                   .config = "64x64"});
            check_gemm((gemm_case){{1, 1},
                                   rows,
                                   rows + 4,
                                   129,
                                   KRM_I8,
                                   KRM_I32,
                                   {by_column, by_row, ROW_MAJOR},
                                   .config = "64x64"});
        }
    }
}

/* In a tensor past 4 GiB: the largest stride that 128-bit loads take, and one that they cannot. */
static void huge_strides_work(void **state)
{
    (void)state;
    enum { K = 8 };
    const int64_t span = (int64_t)9 << 28;
    _Float16 *data = device_memory((size_t)span * 2), row[K];
    for (int64_t stride = (1 << 22) - 8; stride < 1 << 26; stride *= 8) {
        int64_t rows = span / stride;
        for (int i = 0; i < rows; i++) {
            for (int k = 0; k < K; k++)
                row[k] = (_Float16)(i + k);
            assert_ok(krm_copy(stream, data + i * stride, row, sizeof row));
        }
        krm_tensor a = {data, KRM_F16, 2, (int64_t[]){rows, K}, (int64_t[]){stride, 1}};
        krm_tensor c = {data + K, KRM_F32, 2, (int64_t[]){rows, 1}, (int64_t[]){stride / 2, 1}};
        krm_gemm_options tiled = {sizeof tiled, .config = "128x128"};
        assert_ok(krm_gemm(stream, &a, MATRIX(data, KRM_F16, K, 1), &c, &tiled));
        for (int i = 0; i < rows; i += 7) {
            float total;
            assert_ok(krm_copy(stream, &total, data + K + i * stride, sizeof total));
            assert_int_equal((int)total, 28 * i + 140);
        }
    }
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    char *x = device_memory(256), *y = device_memory(256);
    const krm_tensor *a = MATRIX(x, KRM_F16, 8, 8), *c = MATRIX(y, KRM_F16, 8, 8);
    struct {
        krm_gemm_options options;
        const char *words;
    } cases[] = {
        {{.activation = 9}, "krm_activation"},
        {{.gated = 1}, "the product needs [8, 4]"},
        {{.gated = 1, .beta = 1}, "no use for beta"},
        {{.bias = MATRIX(x, KRM_F16, 1, 7)}, "the bias has shape [1, 7]"},
        {{.a_scale = MATRIX(x, KRM_I8, 1, 1)}, "A's scale is int8"},
        {{.residual = MATRIX(y + 2, KRM_F16, 8, 8)}, "C overlaps the residual"},
        {{.workspace = y + 132, .workspace_bytes = 16}, "align it to 16"},
        {{.workspace = y + 128, .workspace_bytes = 129}, "within its allocation"},
        {{.workspace = y + 112, .workspace_bytes = 32}, "overlaps a tensor"},
        {{.config = "7x7"}, "krm_gemm_configs"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        cases[i].options.size = sizeof cases[i].options;
        assert_refused(krm_gemm(stream, a, a, c, &cases[i].options), KRM_ERR_INVALID,
                       cases[i].words);
    }
    a = MATRIX(x, KRM_I8, 8, 8);
    krm_gemm_options halved = {sizeof halved, .alpha = 0.5f};
    assert_refused(krm_gemm(stream, a, a, MATRIX(y, KRM_I32, 8, 8), &halved), KRM_ERR_INVALID,
                   "takes no epilogue");
    a = MATRIX(x, on_chip("gfx942") ? KRM_F8_E4M3 : KRM_F8_E4M3_FNUZ, 8, 8);
    assert_refused(krm_gemm(stream, a, a, c, NULL), KRM_ERR_UNSUPPORTED,
                   "cannot multiply fp8 E4M3");
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    char *x = device_memory(128), *y = device_memory(128), ordinary[128];
    const krm_tensor *a = MATRIX(x, KRM_F16, 8, 8), *c = MATRIX(y, KRM_F16, 8, 8);
    const struct {
        const krm_tensor *b, *c;
        const char *words;
    } cases[] = {
        {MATRIX(x, KRM_F16, 4, 8), c, "A has shape [8, 8] and B has shape [4, 8]"},
        {a, MATRIX(y, KRM_F16, 8, 4), "the product needs [8, 8]"},
        {MATRIX(x, KRM_BF16, 8, 8), c, "A is fp16 and B is bf16"},
        {a, MATRIX(y, KRM_I8, 8, 8), "C is int8"},
        {MATRIX(x, 99, 8, 8), c, "krm_dtype"},
        {MATRIX(x, KRM_F16, 8, 9), c, "outside its allocation"},
        {MATRIX(x, KRM_F16, 8, -1), c, "axis 1 of B"},
        {MATRIX(x + 1, KRM_F16, 1, 1), c, "align"},
        {MATRIX(ordinary, KRM_F16, 8, 8), c, "krm_malloc"},
        {&(krm_tensor){x, KRM_F16, 2, a->shape, (int64_t[]){INT64_MAX, 1}}, c, "outside"},
        {&(krm_tensor){x, KRM_F16, 2, a->shape, (int64_t[]){-8, 1}}, c, "outside"},
        {&(krm_tensor){x, KRM_F16, 1, a->shape, NULL}, c, "B has 1 axes"},
        {a, &(krm_tensor){y, KRM_F16, 2, a->shape, (int64_t[]){4, 1}}, "axes of C overlap"},
        {a, a, "C overlaps A"},
        {NULL, c, "NULL"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_gemm(stream, a, cases[i].b, cases[i].c, NULL), KRM_ERR_INVALID,
                       cases[i].words);
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_variant_matches_the_reference),
        device_test(random_gemms_match_the_reference),
        device_test(usual_epilogues_match_the_reference),
        device_test(staggered_tiles_take_all_of_k),
        device_test(only_the_last_round_is_split),
        device_test(split_sums_have_the_same_bits_on_streams_and_in_graphs),
        device_test(a_small_workspace_limits_the_choice),
        device_test(bad_options_are_refused),
        device_test(a_tall_product_visits_every_tile),
        device_test(an_axis_may_have_more_than_65536_batches),
        device_test(sums_are_fp32),
        device_test(subnormal_inputs_count_except_on_gfx90a),
        device_test(odd_strides_read_nothing_past_the_end),
        device_test(huge_strides_work),
        device_test(bad_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
