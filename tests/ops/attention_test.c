#include <math.h>

#include "base/util.h"
#include "tests/ops/attention_reference.h"
#include "tests/ops/operand.h"
#include "tests/seeded.h"

#define SEQUENCE_OUTSIDE_HEADS ((layout){{3, 1, 2, 0}, 1, 0})

typedef struct problem {
    int64_t batch, heads, key_heads, queries, keys, size;
    krm_dtype type;
    bool causal;
    float scale;
    double amplitude; /* of Q and K */
    layout layout;
} problem;

static void check(problem p)
{
    operand t[4];
    for (int i = 0; i < 4; i++) {
        bool keyed = i == 1 || i == 2;
        int64_t shape[] = {p.batch, keyed ? p.key_heads : p.heads, keyed ? p.keys : p.queries,
                           p.size};
        operand_create(&t[i], p.type, shape, p.layout);
        if (i < 3)
            array_randomize(&t[i].host, i < 2 ? p.amplitude : 1);
        operand_upload(&t[i]);
    }
    krm_attention_options options = {sizeof options, .causal = p.causal, .scale = p.scale};
    assert_ok(krm_attention(stream, &t[0].gpu, &t[1].gpu, &t[2].gpu, &t[3].gpu, &options));
    operand_download(&t[3]);
    deviation error =
        attention_deviation(&t[0].host, &t[1].host, &t[2].host, &t[3].host, NULL,
                            &(attention_variant){.causal = p.causal, .scale = p.scale});
    if (error.of_bound > 1 || error.largest > 0.02)
        fail_msg("%ld queries by %ld keys of %ld, causal %d, is off by %g, %g times the bound",
                 p.queries, p.keys, p.size, p.causal, error.largest, error.of_bound);
    for (int i = 0; i < 4; i++)
        operand_destroy(&t[i]);
}

static void every_variant_matches_the_reference(void **state)
{
    (void)state;
    srand48(6);
    for (int variant = 0; variant < 8; variant++)
        check((problem){1, 2, 1, 300, 300, variant & 1 ? 128 : 64, variant & 2 ? KRM_BF16 : KRM_F16,
                        variant & 4, 0, 3, ROW_MAJOR});
}

static int64_t random_length(void)
{
    return random_below(3) ? random_below(4u << random_below(7))
                           : 63 + 64 * random_below(4) + random_below(3);
}

static void random_shapes_match_the_reference(void **state)
{
    (void)state;
    srand48(7);
    for (int round = 0; round < rounds(100); round++) {
        problem p = {.amplitude = 2};
        p.batch = 1 + random_below(2);
        p.key_heads = 1 + random_below(2);
        p.heads = p.key_heads * (1 + random_below(3));
        p.queries = random_length();
        p.keys = random_below(2) ? p.queries : random_length();
        p.size = 64 << random_below(2);
        p.type = random_below(2) ? KRM_F16 : KRM_BF16;
        p.causal = random_below(2);
        p.scale = random_below(3) ? 0 : 0.3f;
        p.layout = random_below(2) ? ROW_MAJOR : SEQUENCE_OUTSIDE_HEADS;
        p.layout.padding = random_below(2) ? random_below(9) : 0;
        check(p);
    }
}

/* Scores of about 10^10, where the softmax picks one key. */
static void huge_scores_do_not_overflow(void **state)
{
    (void)state;
    srand48(8);
    check((problem){1, 1, 1, 40, 200, 128, KRM_F16, false, 0, 60000, ROW_MAJOR});
    check((problem){1, 1, 1, 150, 150, 64, KRM_BF16, true, 0, 1e12, ROW_MAJOR});
}

#define TENSOR(data, ...) (&(krm_tensor){data, KRM_F16, 4, (int64_t[]){__VA_ARGS__}, NULL})

/* One key takes nearly all the weight. Each other has e^-10 of it, which is subnormal in fp16. */
static void many_small_weights_add_up(void **state)
{
    (void)state;
    enum { KEYS = 2001, SIZE = 64 };
    static _Float16 q[SIZE] = {10}, k[KEYS][SIZE] = {{1}}, v[KEYS][SIZE];
    for (int key = 1; key < KEYS; key++)
        v[key][0] = 1;
    _Float16 *o = host_memory(sizeof q);
    krm_attention_options options = {sizeof options, .scale = 1};
    assert_ok(krm_attention(stream, TENSOR(upload(q, sizeof q), 1, 1, 1, SIZE),
                            TENSOR(upload(k, sizeof k), 1, 1, KEYS, SIZE),
                            TENSOR(upload(v, sizeof v), 1, 1, KEYS, SIZE), TENSOR(o, 1, 1, 1, SIZE),
                            &options));
    assert_ok(krm_stream_sync(stream));
    double small = (KEYS - 1) * exp(-10);
    assert_float_equal((float)*o, small / (1 + small), 2e-4);
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    void *x = device_memory(8192), *y = device_memory(8192);
    const krm_tensor *q = TENSOR(x, 1, 4, 4, 64), *o = TENSOR(y, 1, 4, 4, 64);
    const krm_tensor *three = TENSOR(x, 1, 3, 4, 64), *wide = TENSOR(x, 1, 4, 4, 96);
    const krm_tensor transposed = {x, KRM_F16, 4, q->shape, (int64_t[]){0, 256, 1, 4}};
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
        {q, q, q, TENSOR(y, 1, 4, 5, 64), KRM_ERR_INVALID, "O has shape"},
        {q, q, &brain, o, KRM_ERR_INVALID, "V is bf16"},
        {&flat, q, q, o, KRM_ERR_INVALID, "Q has 3 axes; give it 4,"},
        {q, q, q, q, KRM_ERR_INVALID, "O overlaps Q"},
        {wide, wide, wide, TENSOR(y, 1, 4, 4, 96), KRM_ERR_UNSUPPORTED, "head size is 96"},
        {q, &transposed, q, o, KRM_ERR_UNSUPPORTED, "contiguous"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_attention(stream, cases[i].q, cases[i].k, cases[i].v, cases[i].o, NULL),
                       cases[i].status, cases[i].words);
    krm_attention_options negative = {sizeof negative, .scale = -1};
    assert_refused(krm_attention(stream, q, q, q, o, &negative), KRM_ERR_INVALID, "scale");
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_variant_matches_the_reference),
        device_test(random_shapes_match_the_reference),
        device_test(huge_scores_do_not_overflow),
        device_test(many_small_weights_add_up),
        device_test(bad_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
