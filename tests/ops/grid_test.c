/* More sequences or heads than RDNA4 can number along a grid's Y or Z. Each query sees one key, and
 * so gives its value exactly.
 *
 * With `--launch-only`, for `krm sim --null`, it checks only that the launches are accepted. */
#include <kermes/ops.h>
#include <string.h>

#include "tests/fixture.h"
#include "tests/ops/tensor.h"

enum { MANY = (1 << 16) + 5, SIZE = 8, ROW_BYTES = 2 * SIZE };

#define ROWS(data, ...) HALVES(data, __VA_ARGS__, SIZE)

static bool launch_only;

static void *zeros(size_t bytes)
{
    return memset(host_memory(bytes), 0, bytes);
}

static void *distinct_rows(size_t count)
{
    _Float16 (*rows)[SIZE] = host_memory(count * ROW_BYTES);
    for (size_t i = 0; i < count * SIZE; i++)
        rows[i / SIZE][i % SIZE] = (_Float16)(1 + (i / SIZE >> 3 * (i % SIZE) & 7));
    return rows;
}

static void assert_same_rows(const void *got, const void *wanted, size_t count)
{
    assert_ok(krm_stream_sync(stream));
    assert_true(launch_only || !memcmp(got, wanted, count * ROW_BYTES));
}

static void attention_and_its_gradients_take_a_large_batch(void **state)
{
    (void)state;
    const krm_tensor *q = ROWS(zeros(MANY * ROW_BYTES), MANY, 1, 1);
    const krm_tensor *v = ROWS(distinct_rows(MANY), MANY, 1, 1);
    krm_tensor results[4];
    for (int i = 0; i < 4; i++)
        results[i] = (krm_tensor){zeros(MANY * ROW_BYTES), KRM_F16, 4, q->shape, NULL};
    krm_attention_options options = {sizeof options,
                                     .log_sum_exp = TENSOR(zeros(4 * MANY), KRM_F32, MANY, 1, 1)};
    assert_ok(krm_attention(stream, q, q, v, &results[0], &options));
    assert_same_rows(results[0].data, v->data, MANY);
    krm_attention_gradients gradients = {sizeof gradients, v, &results[1], &results[2],
                                         .dv = &results[3]};
    assert_ok(krm_attention_backward(stream, q, q, v, &results[0], &options, &gradients));
    assert_same_rows(results[3].data, v->data, MANY);
}

/* Most are empty. The last tiles go first, so the first few fall to a second launch. */
static void attention_takes_many_packed_sequences(void **state)
{
    (void)state;
    enum { AT_EACH_END = 9, COUNT = 2 * AT_EACH_END };
    int32_t *starts = zeros((MANY + 1) * sizeof *starts);
    for (int s = 0; s < MANY; s++)
        starts[s + 1] = starts[s] + (s < AT_EACH_END || s >= MANY - AT_EACH_END);
    void *v = distinct_rows(COUNT), *o = zeros(COUNT * ROW_BYTES);
    const krm_tensor *q = ROWS(zeros(COUNT * ROW_BYTES), 1, 1, COUNT);
    krm_attention_options options = {sizeof options,
                                     .query_starts = TENSOR(starts, KRM_I32, MANY + 1)};
    assert_ok(krm_attention(stream, q, q, ROWS(v, 1, 1, COUNT), ROWS(o, 1, 1, COUNT), &options));
    assert_same_rows(o, v, COUNT);
}

static krm_kv_cache *first_tokens(krm_kv_cache *cache, int64_t batch)
{
    for (int64_t i = 0; i < batch; i++)
        ((int32_t *)cache->lengths->data)[i] = 1;
    return cache;
}

#define CACHE(batch, heads)                                                                   \
    first_tokens(&(krm_kv_cache){sizeof(krm_kv_cache),                                        \
                                 ROWS(zeros((batch) * (heads) * ROW_BYTES), batch, heads, 1), \
                                 ROWS(zeros((batch) * (heads) * ROW_BYTES), batch, heads, 1), \
                                 .lengths = TENSOR(zeros(4 * (batch)), KRM_I32, batch)},      \
                 batch)

static void decoding_takes_a_large_batch(void **state)
{
    (void)state;
    enum { HEADS = 3, BATCH = MANY / HEADS };
    const krm_tensor *q = ROWS(zeros(MANY * ROW_BYTES), BATCH, HEADS, 1);
    const krm_tensor *o = ROWS(zeros(MANY * ROW_BYTES), BATCH, HEADS, 1);
    krm_decode_options options = {sizeof options, .new_k = q,
                                  .new_v = ROWS(distinct_rows(MANY), BATCH, HEADS, 1)};
    assert_ok(krm_decode_attention(stream, q, CACHE(BATCH, HEADS), o, &options));
    assert_same_rows(o->data, options.new_v->data, BATCH * HEADS);
}

/* A thread usually takes up to eight, of K's and V's together. */
static void appending_takes_many_heads(void **state)
{
    (void)state;
    enum { HEADS = 4 * MANY };
    const krm_tensor *v = ROWS(distinct_rows(HEADS), 1, HEADS, 1);
    const krm_kv_cache *cache = CACHE(1, HEADS);
    assert_ok(krm_rope_append(stream, NULL, v, v, cache, NULL));
    assert_same_rows(cache->k->data, v->data, HEADS);
    assert_same_rows(cache->v->data, v->data, HEADS);
}

static void decoding_refuses_too_long_a_prompt(void **state)
{
    (void)state;
    enum { MOST = 1 << 19 };
    void *q = device_memory((MOST + 1) * ROW_BYTES), *o = device_memory((MOST + 1) * ROW_BYTES);
    size_t bytes;
    assert_ok(krm_decode_workspace(device, ROWS(q, 1, 2, MOST / 2), CACHE(1, 1),
                                   ROWS(o, 1, 2, MOST / 2), NULL, &bytes));
    assert_refused(krm_decode_attention(stream, ROWS(q, 1, 1, MOST + 1), CACHE(1, 1),
                                        ROWS(o, 1, 1, MOST + 1), NULL),
                   KRM_ERR_UNSUPPORTED, "use krm_attention");
}

int main(int argc, char **argv)
{
    launch_only = argc > 1 && !strcmp(argv[1], "--launch-only");
    const struct CMUnitTest tests[] = {
        device_test(attention_and_its_gradients_take_a_large_batch),
        device_test(attention_takes_many_packed_sequences),
        device_test(decoding_takes_a_large_batch),
        device_test(appending_takes_many_heads),
        device_test(decoding_refuses_too_long_a_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
