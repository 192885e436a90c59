#include "base/util.h"
#include "tests/ops/operand.h"
#include "tests/seeded.h"

#define COLUMN_MAJOR ((layout){{2, 3, 1, 0}, 1, 0})

typedef struct problem {
    int64_t batch[2], m, n, k;
    bool shared_b; /* broadcast over the batches */
    krm_dtype input, output;
    layout layouts[3];
} problem;

static void check(problem p)
{
    operand a, b, c;
    int64_t b0 = p.batch[0], b1 = p.batch[1];
    operand_create(&a, p.input, (int64_t[]){b0, b1, p.m, p.k}, p.layouts[0]);
    operand_create(&b, p.input, (int64_t[]){p.shared_b ? 1 : b0, p.shared_b ? 1 : b1, p.k, p.n},
                   p.layouts[1]);
    operand_create(&c, p.output, (int64_t[]){b0, b1, p.m, p.n}, p.layouts[2]);
    array_randomize(&a.host, 1);
    array_randomize(&b.host, 1);
    operand_upload(&a);
    operand_upload(&b);
    operand_upload(&c);
    assert_ok(krm_gemm(stream, &a.gpu, &b.gpu, &c.gpu, NULL));
    operand_download(&c);
    deviation error = gemm_deviation(&a.host, &b.host, &c.host);
    if (error.of_bound > 1)
        fail_msg("%ld x %ld x %ld is off by %g, %g times the bound", p.m, p.n, p.k, error.largest,
                 error.of_bound);
    operand_destroy(&a);
    operand_destroy(&b);
    operand_destroy(&c);
}

/* Enough batches to fill the chip select the large tiles. */
static void every_variant_matches_the_reference(void **state)
{
    (void)state;
    srand48(4);
    int64_t filling = (krm_device_get_info(device)->compute_units + 3) / 4;
    for (int variant = 0; variant < 16; variant++) {
        krm_dtype type = variant & 8 ? KRM_BF16 : KRM_F16;
        check((problem){{variant & 4 ? filling : 1, 1},
                        131,
                        141,
                        107,
                        false,
                        type,
                        type,
                        {variant & 2 ? COLUMN_MAJOR : ROW_MAJOR,
                         variant & 1 ? COLUMN_MAJOR : ROW_MAJOR, ROW_MAJOR}});
    }
}

static layout random_layout(void)
{
    layout how = random_below(2) ? ROW_MAJOR : COLUMN_MAJOR;
    how.padding = random_below(2) ? random_below(9) : 0;
    how.step = (int64_t[]){2, -1, 1, 1, 1, 1, 1, 1}[random_below(8)];
    return how;
}

static int64_t random_length(void)
{
    return random_below(3) ? random_below(2u << random_below(8)) : 8 * (1 + random_below(20));
}

static void random_shapes_and_strides_match_the_reference(void **state)
{
    (void)state;
    srand48(5);
    for (int round = 0; round < rounds(300); round++) {
        problem p = {.input = random_below(2) ? KRM_F16 : KRM_BF16};
        p.output = random_below(3) ? p.input : KRM_F32;
        p.m = random_length();
        p.n = random_length();
        p.k = random_length();
        p.shared_b = random_below(2);
        for (int i = 0; i < 2; i++)
            p.batch[i] = random_below(4) ? 1 : 2;
        for (int i = 0; i < 3; i++)
            p.layouts[i] = random_layout();
        check(p);
    }
}

/* More rows of tiles than one group holds, with a short last group. */
static void a_tall_product_visits_every_tile(void **state)
{
    (void)state;
    check((problem){
        {1, 1}, 1400, 1100, 16, false, KRM_F16, KRM_F16, {ROW_MAJOR, ROW_MAJOR, ROW_MAJOR}});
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
    assert_ok(krm_gemm(stream, &a, &b, &c, NULL));
    assert_ok(krm_stream_sync(stream));
    assert_true(*result == (chip_flushes() ? 1 : 1 + 0x1p-10f));
}

/* Each operand ends where its mapping does, and half of its dwords are misaligned. */
static void odd_strides_read_nothing_past_the_end(void **state)
{
    (void)state;
    srand48(10);
    for (int64_t rows = 1; rows <= 10; rows++) {
        for (int64_t padding = 0; padding < 4; padding++) {
            layout by_column = {{2, 3, 1, 0}, 1, padding}, by_row = {{3, 2, 1, 0}, 1, padding};
            check((problem){
                {1, 1}, rows, rows, 16, false, KRM_F16, KRM_F32, {by_column, by_row, ROW_MAJOR}});
        }
    }
}

/* Rows too far apart for 32-bit offsets, in a tensor larger than 4 GiB. */
static void huge_strides_work(void **state)
{
    (void)state;
    enum { ROWS = 70, K = 8 };
    const int64_t stride = (int64_t)1 << 25;
    _Float16 *data = device_memory(ROWS * (size_t)stride * 2), row[K];
    for (int i = 0; i < ROWS; i++) {
        for (int k = 0; k < K; k++)
            row[k] = (_Float16)(i + k);
        assert_ok(krm_copy(stream, data + i * stride, row, sizeof row));
    }
    float *result = host_memory(sizeof(float) * ROWS);
    krm_tensor a = {data, KRM_F16, 2, (int64_t[]){ROWS, K}, (int64_t[]){stride, 1}};
    krm_tensor b = {data, KRM_F16, 2, (int64_t[]){K, 1}, NULL};
    krm_tensor c = {result, KRM_F32, 2, (int64_t[]){ROWS, 1}, NULL};
    assert_ok(krm_gemm(stream, &a, &b, &c, NULL));
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < ROWS; i++)
        assert_int_equal((int)result[i], 28 * i + 140);
}

#define MATRIX(data, type, rows, columns) \
    (&(krm_tensor){data, type, 2, (int64_t[]){rows, columns}, NULL})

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
        device_test(random_shapes_and_strides_match_the_reference),
        device_test(a_tall_product_visits_every_tile),
        device_test(sums_are_fp32),
        device_test(subnormal_inputs_count_except_on_gfx90a),
        device_test(odd_strides_read_nothing_past_the_end),
        device_test(huge_strides_work),
        device_test(bad_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
