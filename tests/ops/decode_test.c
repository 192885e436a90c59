/* $DECODE_ROUNDS sets the number of random cases. */
#include <kermes/graph.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/decode_case.h"
#include "tests/ops/tensor.h"
#include "tests/seeded.h"

#define LENGTHS(...)       \
    .lengths = (int32_t[]) \
    {                      \
        __VA_ARGS__        \
    }
#define PICK(...) ((int64_t[]){__VA_ARGS__})[random_below(sizeof((int64_t[]){__VA_ARGS__}) / 8)]

static void every_variant_matches_the_reference(void **state)
{
    (void)state;
    srand48(1);
    assert_ok(krm_ops_prepare(device));
    const krm_dtype caches[] = {KRM_F16, KRM_BF16, KRM_F8_E4M3, KRM_F8_E4M3_FNUZ};
    for (int cache = 0; cache < 3 + on_chip("gfx942"); cache++)
        for (int64_t size = 64; size <= 256; size *= 2)
            check_decode(&(decode_case){
                1, 1, 4, 1, size, cache == 1 || (cache > 1 && size == 128) ? KRM_BF16 : KRM_F16,
                caches[cache], 16, 20, LENGTHS(300), .scaled = cache > 1, .log_sum_exp = true,
                .pairs = size / 2, .amplitude = 2, .workspace_use = 1});
}

static decode_case random_case(int32_t *lengths)
{
    decode_case c = {.lengths = lengths, .amplitude = 2};
    c.batch = 1 + random_below(3);
    c.key_heads = random_below(6) ? 1 + random_below(2) : 3;
    c.group = random_below(8) ? 1 + random_below(5) : PICK(8, 17, 40);
    c.tokens = random_below(2) ? 1 : 2 + random_below(c.group < 3 ? 20 : 3);
    c.type = random_below(2) ? KRM_F16 : KRM_BF16;
    bool fp8 = random_below(2);
    c.cache_type = !fp8                                   ? c.type
                   : on_chip("gfx942") && random_below(2) ? KRM_F8_E4M3_FNUZ
                                                          : KRM_F8_E4M3;
    c.scaled = fp8 && random_below(4);
    c.size = random_below(4) ? PICK(32, 64, 80, 96, 128)
             : fp8           ? 16 + 16 * random_below(16)
                             : 8 + 8 * random_below(32);
    int64_t wanted =
        1 + random_below(c.group * c.tokens * c.size > 2000 ? 320 : 20u << random_below(6));
    c.page_tokens = random_below(3) ? PICK(16, 16, 32, 64, 3, 24) : wanted;
    c.table_pages = c.page_tokens == wanted ? 0 : (wanted - 1) / c.page_tokens + 1;
    int32_t capacity = (int32_t)(c.page_tokens * KRM_MAX(c.table_pages, 1));
    for (int b = 0; b < c.batch; b++)
        lengths[b] = (int32_t)(random_below(5) ? capacity - random_below((uint32_t)capacity / 2 + 1)
                                               : PICK(0, 1, -1, INT32_MIN, INT32_MAX, capacity + 1,
                                                      capacity + 40));
    c.bad_pages = !random_below(4);
    c.log_sum_exp = random_below(2);
    c.pairs = random_below(2) ? c.size / 2 : 2 * random_below((uint32_t)c.size / 4);
    c.interleaved = random_below(2);
    c.rope_scale = random_below(4) ? 0 : 1.25f;
    c.scale = random_below(3) ? 0 : 0.2f;
    c.soft_cap = random_below(4) ? 0 : 3;
    c.window = random_below(3) ? 0 : 1 + (int32_t)random_below((uint32_t)capacity);
    c.tokens_outside = random_below(2);
    c.padding = random_below(2) ? random_below(9) : 0;
    c.workspace_use = (double)PICK(0, 100, 100, 40, 1) / 100;
    return c;
}

static void random_steps_match_the_reference(void **state)
{
    (void)state;
    srand48(2);
    long count =
        *setting("DECODE_ROUNDS") ? strtol(setting("DECODE_ROUNDS"), NULL, 10) : rounds(90);
    for (long round = 0; round < count; round++) {
        decode_case c = random_case((int32_t[3]){0});
        check_decode(&c);
    }
}

static void long_contexts_match_the_reference(void **state)
{
    (void)state;
    srand48(3);
    /* On a large chip these merge in two levels, and the last piece is alone in its group. */
    for (int32_t group = 8; group <= 16; group *= 2) {
        int32_t length = (640 / group + 1) * 256 + 100;
        check_decode(&(decode_case){1, 1, group, 1, 8, KRM_F16, KRM_F16, length, LENGTHS(length),
                                    .pairs = 4, .amplitude = 4, .log_sum_exp = true,
                                    .workspace_use = 1});
    }
    /* One block, whose waves go back to the page table for more. */
    for (int64_t size = 16; size <= 80; size += 64)
        check_decode(&(decode_case){1, 1, 2, 3, size, KRM_BF16, KRM_BF16, 1, 300, LENGTHS(290),
                                    .pairs = 8, .amplitude = 2, .workspace_use = 1e-9});
}

static void a_long_sequence_among_many_is_split(void **state)
{
    (void)state;
    srand48(4);
    int32_t lengths[70];
    for (size_t b = 0; b < KRM_COUNT(lengths); b++)
        lengths[b] = b == 5 || b == 67 ? 600 : (int32_t)random_below(4);
    check_decode(&(decode_case){KRM_COUNT(lengths), 1, 1, 1, 8, KRM_F16, KRM_F16, 600,
                                .lengths = lengths, .amplitude = 2, .workspace_use = 1});
}

static void a_prompt_is_rotated_and_stored(void **state)
{
    (void)state;
    srand48(5);
    check_decode(&(decode_case){2, 1, 1, 270, 16, KRM_BF16, KRM_F8_E4M3, 16, 18, LENGTHS(280, 90),
                                .scaled = true, .pairs = 8, .amplitude = 2});
}

static void far_positions_are_accurate(void **state)
{
    (void)state;
    srand48(6);
    check_decode(&(decode_case){1, 1, 2, 4, 16, KRM_F16, KRM_F8_E4M3, 1 << 17, LENGTHS(1 << 17),
                                .pairs = 8, .window = 50, .amplitude = 2});
}

/* Scores of 10^10 and more, where the softmax picks one key. */
static void huge_scores_do_not_overflow(void **state)
{
    (void)state;
    srand48(7);
    check_decode(&(decode_case){1, 1, 3, 1, 64, KRM_F16, KRM_F16, 300, LENGTHS(300),
                                .amplitude = 60000, .log_sum_exp = true});
    check_decode(
        &(decode_case){1, 1, 3, 2, 64, KRM_BF16, KRM_BF16, 300, LENGTHS(300), .amplitude = 1e12});
    check_decode(&(decode_case){1, 1, 3, 1, 64, KRM_BF16, KRM_F8_E4M3, 300, LENGTHS(300),
                                .amplitude = 1e12});
}

#define CACHE(...) (&(krm_kv_cache){sizeof(krm_kv_cache), .k = __VA_ARGS__})
#define OPTIONS(...) (&(krm_decode_options){sizeof(krm_decode_options), __VA_ARGS__})

/* With keys of zero, the result is the mean of the values. Step t appends `CHUNK` that are all t.
 */
static void replay_growing(bool own_workspace)
{
    enum { CHUNK = 16, STEPS = 24, SIZE = 8, ELEMENTS = CHUNK * SIZE };
    size_t cache_bytes = 2ul * STEPS * ELEMENTS;
    _Float16 *zeros = memset(host_memory(2 * ELEMENTS), 0, 2 * ELEMENTS);
    _Float16 *v = host_memory(2 * ELEMENTS), *o = host_memory(2 * ELEMENTS);
    int32_t *length = device_memory(4);
    krm_graph *graph;
    const krm_kv_cache *cache = CACHE(HALVES(device_memory(cache_bytes), 1, 1, STEPS * CHUNK, SIZE),
                                      HALVES(device_memory(cache_bytes), 1, 1, STEPS * CHUNK, SIZE),
                                      TENSOR(length, KRM_I32, 1));
    const krm_decode_options *options =
        OPTIONS(.new_k = HALVES(zeros, 1, 1, CHUNK, SIZE), .new_v = HALVES(v, 1, 1, CHUNK, SIZE),
                .workspace = own_workspace ? device_memory(KRM_MIB(1)) : NULL,
                .workspace_bytes = KRM_MIB(1));
    assert_ok(krm_graph_begin(stream));
    assert_ok(
        krm_decode_attention(stream, options->new_k, cache, HALVES(o, 1, 1, CHUNK, SIZE), options));
    assert_ok(krm_graph_end(stream, &graph));
    for (int32_t step = 1; step <= STEPS; step++) {
        for (int i = 0; i < ELEMENTS; i++)
            v[i] = (_Float16)step;
        assert_ok(krm_copy(stream, length, &(int32_t){step * CHUNK}, 4));
        assert_ok(krm_graph_launch(stream, graph));
        assert_ok(krm_stream_sync(stream));
        for (int i = 0; i < ELEMENTS; i++) {
            int old = (step - 1) * CHUNK, seen = i / SIZE + 1;
            double mean = step * (old / 2.0 + seen) / (old + seen);
            assert_near(o[i], mean, mean * 0x1p-10);
        }
    }
    krm_graph_destroy(graph);
}

static void one_graph_serves_every_step(void **state)
{
    (void)state;
    replay_growing(true);
    replay_growing(false);
}

static void nan_in_an_fp8_cache_shows(void **state)
{
    (void)state;
    uint8_t codes[16] = {0x7E, 0x7F, 0xFF, 0x01, 0x80};
    _Float16 zeros[16] = {0}, *o = host_memory(sizeof zeros);
    const krm_tensor *q = HALVES(upload(zeros, sizeof zeros), 1, 1, 1, 16);
    assert_ok(krm_decode_attention(stream, q,
                                   CACHE(TENSOR(q->data, KRM_F8_E4M3, 1, 1, 1, 16),
                                         TENSOR(upload(codes, 16), KRM_F8_E4M3, 1, 1, 1, 16),
                                         TENSOR(upload(&(int32_t){1}, 4), KRM_I32, 1)),
                                   HALVES(o, 1, 1, 1, 16), NULL));
    assert_ok(krm_stream_sync(stream));
    assert_true(o[0] == 448 && o[3] == 0x1p-9 && o[4] == 0);
    assert_false(isfinite((float)o[1]) || isfinite((float)o[2]));
}

static void bad_steps_are_refused(void **state)
{
    (void)state;
    char *x = device_memory(8192), *y = device_memory(8192), *z = device_memory(65536);
    const krm_tensor *q = HALVES(x, 2, 4, 1, 64), *o = HALVES(y, 2, 4, 1, 64);
    const krm_tensor *k = HALVES(z, 2, 2, 16, 64), *v = HALVES(z + 32768, 2, 2, 16, 64);
    const krm_tensor *new = HALVES(x + 2048, 2, 2, 1, 64), *lengths = TENSOR(x + 4096, KRM_I32, 2);
    const krm_tensor *bytes = TENSOR(z, KRM_F8_E4M3, 2, 2, 16, 64);
    const krm_tensor *three = HALVES(z, 2, 3, 16, 64), *single = HALVES(z, 1, 2, 16, 64);
    const krm_tensor *narrow = HALVES(z, 2, 2, 16, 20), *brain = TENSOR(z, KRM_BF16, 2, 2, 16, 64);
    const krm_tensor transposed = {z, KRM_F16, 4, k->shape, (int64_t[]){2048, 1024, 1, 16}};
    const krm_tensor repeated = {z, KRM_F16, 4, k->shape, (int64_t[]){128, 64, 0, 1}};
    const krm_kv_cache *good = CACHE(k, v, lengths);
    const krm_rope_options odd = {sizeof odd, .frequencies = TENSOR(x + 4096, KRM_F32, 3)};
    const krm_rope_options many = {sizeof many, .frequencies = TENSOR(x + 4096, KRM_F32, 34)};
    const struct {
        const krm_kv_cache *cache;
        const krm_decode_options *options;
        krm_status status;
        const char *words;
    } cases[] = {
        {NULL, NULL, KRM_ERR_INVALID, "the cache is NULL"},
        {CACHE(k, v), NULL, KRM_ERR_INVALID, "lengths or its shape is NULL"},
        {CACHE(k, v, TENSOR(x, KRM_F32, 2)), NULL, KRM_ERR_INVALID, "make it int32 [batch]"},
        {CACHE(k, v, TENSOR(x, KRM_I32, 3)), NULL, KRM_ERR_INVALID, "each of 2 sequences"},
        {CACHE(k, v, lengths, TENSOR(x, KRM_I32, 1, 4)), NULL, KRM_ERR_INVALID, "a row for each"},
        {CACHE(single, single, lengths), NULL, KRM_ERR_INVALID, "1 pages for 2 sequences"},
        {CACHE(three, three, lengths), NULL, KRM_ERR_INVALID, "4 heads and the cache has 3"},
        {CACHE(k, three, lengths), NULL, KRM_ERR_INVALID, "the cache's V has shape"},
        {CACHE(narrow, narrow, lengths), NULL, KRM_ERR_INVALID, "does not suit Q"},
        {CACHE(k, bytes, lengths), NULL, KRM_ERR_INVALID, "give them one type"},
        {CACHE(brain, brain, lengths), NULL, KRM_ERR_UNSUPPORTED, "make it fp16 like Q"},
        {CACHE(&transposed, v, lengths), NULL, KRM_ERR_UNSUPPORTED, "contiguous"},
        {CACHE(&repeated, v, lengths), NULL, KRM_ERR_UNSUPPORTED, "have stride 0"},
        {CACHE(k, v, lengths, .k_scale = TENSOR(x, KRM_F32, 1)), NULL, KRM_ERR_INVALID,
         "leave it NULL"},
        {CACHE(bytes, bytes, lengths, .v_scale = TENSOR(x, KRM_F32, 3)), NULL, KRM_ERR_INVALID,
         "each of 2 heads"},
        {CACHE(k, k, lengths), OPTIONS(.new_k = new, .new_v = new), KRM_ERR_INVALID, "overlaps"},
        {good, OPTIONS(.new_k = new), KRM_ERR_INVALID, "the new V or its shape is NULL"},
        {good, OPTIONS(.new_k = q, .new_v = q), KRM_ERR_INVALID, "does not suit the new K"},
        {good, OPTIONS(.new_k = k, .new_v = k), KRM_ERR_INVALID, "only their heads may differ"},
        {good, OPTIONS(.rope = &odd), KRM_ERR_INVALID, "3 frequencies"},
        {good, OPTIONS(.rope = &many), KRM_ERR_INVALID, "34 frequencies"},
        {good, OPTIONS(.window = -1), KRM_ERR_INVALID, "window"},
        {good, OPTIONS(.log_sum_exp = lengths), KRM_ERR_INVALID, "log_sum_exp"},
        {good, OPTIONS(.workspace = y + 4100, .workspace_bytes = 64), KRM_ERR_INVALID, "align"},
        {good, OPTIONS(.workspace = y, .workspace_bytes = 64), KRM_ERR_INVALID, "overlaps"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(krm_decode_attention(stream, q, cases[i].cache, o, cases[i].options),
                       cases[i].status, cases[i].words);
    assert_refused(krm_decode_attention(stream, q, good, q, NULL), KRM_ERR_INVALID, "O overlaps Q");
    assert_refused(krm_rope_append(stream, NULL, HALVES(x, 2, 2, 1, 20), HALVES(y, 2, 2, 1, 20),
                                   CACHE(narrow, narrow, lengths), NULL),
                   KRM_ERR_UNSUPPORTED, "head size is 20");
    const krm_tensor *fnuz = TENSOR(z, KRM_F8_E4M3_FNUZ, 2, 2, 16, 64);
    if (!on_chip("gfx942"))
        assert_refused(krm_decode_attention(stream, q, CACHE(fnuz, fnuz, lengths), o, NULL),
                       KRM_ERR_UNSUPPORTED, "FNUZ");
    assert_ok(krm_decode_attention(stream, HALVES(NULL, 2, 4, 0, 64), good,
                                   HALVES(NULL, 2, 4, 0, 64), NULL));
    assert_ok(krm_rope_append(stream, NULL, HALVES(NULL, 2, 2, 0, 64), HALVES(NULL, 2, 2, 0, 64),
                              good, NULL));
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_variant_matches_the_reference),
        device_test(random_steps_match_the_reference),
        device_test(long_contexts_match_the_reference),
        device_test(a_long_sequence_among_many_is_split),
        device_test(a_prompt_is_rotated_and_stored),
        device_test(far_positions_are_accurate),
        device_test(huge_scores_do_not_overflow),
        device_test(one_graph_serves_every_step),
        device_test(nan_in_an_fp8_cache_shows),
        device_test(bad_steps_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
