#include "tests/ops/decode_case.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/attention_reference.h"
#include "tests/seeded.h"

enum { Q, K, V, CACHE_K, CACHE_V, O, LOG_SUM_EXP, LENGTHS, TABLE, SCALES, FREQUENCIES, OPERANDS };

typedef struct step {
    const decode_case *c;
    operand t[OPERANDS];
    array before[OPERANDS]; /* the operands as they were uploaded */
    char *before_bytes[OPERANDS];
    krm_tensor lengths, table, k_scale, v_scale, frequencies, log_sum_exp;
    krm_kv_cache cache;
    krm_rope_options rope;
    int64_t pages, capacity;
} step;

#define AT(...) ((int64_t[4]){__VA_ARGS__})

static bool is_fp8(const decode_case *c)
{
    return element_bytes(c->cache_type) == 1;
}

static array head_of(const array *a, const int64_t at[4])
{
    return (array){array_element(a, at), a->dtype, {1, 1, 1, a->shape[3]}, {0, 0, 0, 1}};
}

/* Fills in the page and the token, if the cache has a place for that position. */
static bool find_token(const step *s, int64_t sequence, int64_t position, int64_t at[4])
{
    if (position < 0 || position >= s->capacity)
        return false;
    at[0] = s->c->table_pages ? (int64_t)array_get(&s->t[TABLE].host,
                                                   AT(0, 0, sequence, position / s->c->page_tokens))
                              : sequence;
    at[2] = position % s->c->page_tokens;
    return at[0] >= 0 && at[0] < s->pages;
}

static int64_t position_of(const step *s, int64_t sequence, int64_t token)
{
    return KRM_MAX(s->c->lengths[sequence], 0) - s->c->tokens + token;
}

static double scale_of(const step *s, int which, int64_t head)
{
    bool shared = which == CACHE_V && s->c->key_heads % 2;
    return s->c->scaled
               ? array_get(&s->t[SCALES].host, AT(0, 0, which == CACHE_V, shared ? 0 : head))
               : 1;
}

static krm_tensor last_axes(const operand *of, int rank)
{
    return (krm_tensor){of->gpu.data, of->gpu.dtype, rank, of->gpu.shape + 4 - rank,
                        of->gpu.strides + 4 - rank};
}

static void create_operands(step *s)
{
    const decode_case *c = s->c;
    operand *t = s->t;
    layout heads = {{3, c->tokens_outside ? 1 : 2, c->tokens_outside ? 2 : 1, 0}, 1, c->padding};
    int64_t query_heads = c->key_heads * c->group;
    operand_create(&t[Q], c->type, AT(c->batch, query_heads, c->tokens, c->size), heads);
    operand_create(&t[O], c->type, t[Q].host.shape, heads);
    operand_create(&t[LOG_SUM_EXP], KRM_F32, AT(c->batch, query_heads, c->tokens, 1), heads);
    for (int i = 0; i < 2; i++) {
        operand_create(&t[K + i], c->type, AT(c->batch, c->key_heads, c->tokens, c->size), heads);
        operand_create(&t[CACHE_K + i], c->cache_type,
                       AT(s->pages, c->key_heads, c->page_tokens, c->size), i ? ROW_MAJOR : heads);
    }
    operand_create(&t[LENGTHS], KRM_I32, AT(1, 1, 1, c->batch), ROW_MAJOR);
    operand_create(&t[TABLE], KRM_I32, AT(1, 1, c->batch, KRM_MAX(c->table_pages, 1)),
                   (layout){{3, 2, 1, 0}, 1, c->padding});
    operand_create(&t[SCALES], KRM_F32, AT(1, 1, 2, c->key_heads), ROW_MAJOR);
    operand_create(&t[FREQUENCIES], KRM_F32, AT(1, 1, 1, KRM_MAX(c->pairs, 1)), ROW_MAJOR);

    s->lengths = last_axes(&t[LENGTHS], 1);
    s->table = last_axes(&t[TABLE], 2);
    s->frequencies = last_axes(&t[FREQUENCIES], 1);
    s->k_scale = s->v_scale = last_axes(&t[SCALES], 1);
    s->v_scale.data = (float *)s->v_scale.data + c->key_heads;
    if (c->key_heads % 2)
        s->v_scale.shape = t[SCALES].gpu.shape;
    s->log_sum_exp = t[LOG_SUM_EXP].gpu;
    s->log_sum_exp.rank = 3;
    s->cache = (krm_kv_cache){sizeof s->cache,
                              &t[CACHE_K].gpu,
                              &t[CACHE_V].gpu,
                              &s->lengths,
                              c->table_pages ? &s->table : NULL,
                              c->scaled ? &s->k_scale : NULL,
                              c->scaled ? &s->v_scale : NULL};
    s->rope = (krm_rope_options){sizeof s->rope, c->pairs ? &s->frequencies : NULL, c->interleaved,
                                 c->rope_scale};
}

static void deal_pages(const step *s)
{
    const int32_t bad[] = {-1, (int32_t)s->pages, INT32_MAX, INT32_MIN, 1 << 20};
    int32_t *order = test_malloc((size_t)s->pages * sizeof *order);
    for (uint32_t i = 0; i < s->pages; i++) {
        uint32_t other = random_below(i + 1);
        order[i] = order[other];
        order[other] = (int32_t)i;
    }
    for (int64_t i = 0, pages = s->c->table_pages; i < s->c->batch * pages; i++)
        *(int32_t *)array_element(&s->t[TABLE].host, AT(0, 0, i / pages, i % pages)) =
            s->c->bad_pages && !random_below(4) ? bad[random_below(KRM_COUNT(bad))] : order[i];
    test_free(order);
}

/* Only tokens that some query sees. All the others stay NaN. */
static void fill_cache(const step *s, int which, double amplitude)
{
    const array *cache = &s->t[which].host;
    for (int64_t b = 0; b < s->c->batch; b++) {
        int64_t end = position_of(s, b, 0), at[4] = {0};
        int64_t first = s->c->window ? KRM_MAX(end - s->c->window + 1, 0) : 0;
        for (int64_t position = first; position < KRM_MIN(end, s->capacity); position++)
            for (at[1] = 0; at[1] < s->c->key_heads && find_token(s, b, position, at); at[1]++) {
                array head = head_of(cache, at);
                array_randomize(&head, amplitude / scale_of(s, which, at[1]));
            }
    }
}

static void fill_operands(step *s)
{
    const decode_case *c = s->c;
    operand *t = s->t;
    memcpy(t[LENGTHS].host.data, c->lengths, (size_t)c->batch * sizeof *c->lengths);
    deal_pages(s);
    for (int64_t i = 0; i < 2 * c->key_heads; i++)
        array_set(&t[SCALES].host, AT(0, 0, i % 2, i / 2), exp2(-9 * drand48()));
    for (int64_t i = 0; i < c->pairs; i++)
        array_set(&t[FREQUENCIES].host, AT(0, 0, 0, i), pow(5e5, (double)-i / (double)c->pairs));
    for (int i = Q; i <= V; i++)
        array_randomize(&t[i].host, i == V ? 1 : c->amplitude);
    fill_cache(s, CACHE_K, c->amplitude);
    fill_cache(s, CACHE_V, 1);
    for (int i = 0; i < OPERANDS; i++) {
        operand_upload(&t[i]);
        s->before_bytes[i] = memcpy(test_malloc(t[i].bytes), t[i].host_start, t[i].bytes);
        s->before[i] = t[i].host;
        s->before[i].data = s->before_bytes[i];
    }
}

static void check_rotation(const step *s, int which)
{
    const decode_case *c = s->c;
    const array *in = &s->before[which], *out = &s->t[which].host;
    deviation worst = {0};
    int64_t at[4] = {0};
    do {
        int64_t d = at[3], pair = c->interleaved ? d / 2 : d % KRM_MAX(c->pairs, 1);
        double own = array_get(in, at);
        if (d >= 2 * c->pairs) {
            assert_true(array_get(out, at) == own);
            continue;
        }
        bool second = c->interleaved ? d % 2 : d >= c->pairs;
        int64_t distance = c->interleaved ? 1 : c->pairs;
        double other = array_get(in, AT(at[0], at[1], at[2], second ? d - distance : d + distance));
        double angle = (double)position_of(s, at[0], at[2]) *
                       array_get(&s->t[FREQUENCIES].host, AT(0, 0, 0, pair));
        double scale = c->rope_scale ? c->rope_scale : 1;
        compare(&worst, out, at,
                scale * (own * cos(angle) + (second ? other : -other) * sin(angle)),
                scale * (fabs(own) + fabs(other)) * (0x1p-19 + 0x1p-45 * fabs(angle)));
    } while (next_index(at, in->shape));
    if (worst.of_bound > 1)
        fail_msg("a rotation is off by %g, %g times the bound", worst.largest, worst.of_bound);
}

static void check_stored(const step *s, double stored, double value, double scale)
{
    if (!is_fp8(s->c)) {
        assert_true(stored == value);
        return;
    }
    bool fnuz = s->c->cache_type == KRM_F8_E4M3_FNUZ;
    double largest = fnuz ? 240 : 448, exact = fmax(fmin(value / scale, largest), -largest);
    double half_unit = ldexp(1, KRM_MAX(ilogb(exact), -6 - fnuz) - 4);
    assert_true(fabs(stored - exact) <= half_unit + 0x1p-22 * fabs(exact));
}

/* The new tokens are in their places, and no other byte has changed. */
static void check_appended(const step *s, int from, int which)
{
    const operand *cache = &s->t[which];
    char *expected = memcpy(test_malloc(cache->bytes), s->before_bytes[which], cache->bytes);
    int64_t at[4] = {0};
    do {
        int64_t to[4] = {0, at[1], 0, at[3]};
        if (!find_token(s, at[0], position_of(s, at[0], at[2]), to))
            continue;
        check_stored(s, array_get(&cache->host, to), array_get(&s->t[from].host, at),
                     scale_of(s, which, at[1]));
        const char *element = array_element(&cache->host, to);
        memcpy(expected + (element - cache->host_start), element, element_bytes(s->c->cache_type));
    } while (next_index(at, s->t[from].host.shape));
    assert_true(memcmp(expected, cache->host_start, cache->bytes) == 0);
    test_free(expected);
}

static array dense_floats(int64_t heads, int64_t rows, int64_t size)
{
    return (array){test_calloc((size_t)(heads * rows * size) + 1, sizeof(float)),
                   KRM_F32,
                   {1, heads, rows, size},
                   {0, heads > 1 ? rows * size : 0, rows > 1 ? size : 0, 1}};
}

static array sequence_of(const operand *whole, int64_t sequence)
{
    array one = whole->host;
    one.data = array_element(&one, AT(sequence));
    one.shape[0] = 1;
    return one;
}

/* Lays the sequence out for the reference, with a mask over the tokens that have no place. */
static void check_attention(const step *s, int64_t b)
{
    const decode_case *c = s->c;
    /* Any longer, and the queries see the same. */
    int64_t end = KRM_MIN(KRM_MAX(c->lengths[b], 0), s->capacity + c->tokens + c->window);
    int64_t first = c->window ? KRM_MAX(end - c->tokens - c->window + 1, 0) : 0;
    array k = dense_floats(c->key_heads, end - first, c->size),
          mask = dense_floats(1, 1, end - first);
    array v = dense_floats(c->key_heads, end - first, c->size);
    int64_t at[4] = {0};
    for (bool more = end > first; more; more = next_index(at, k.shape)) {
        int64_t from[4] = {0, at[1], 0, at[3]};
        if (!find_token(s, b, first + at[2], from)) {
            array_set(&mask, AT(0, 0, 0, at[2]), -INFINITY);
            continue;
        }
        array_set(&k, at, array_get(&s->t[CACHE_K].host, from) * scale_of(s, CACHE_K, at[1]));
        array_set(&v, at, array_get(&s->t[CACHE_V].host, from) * scale_of(s, CACHE_V, at[1]));
    }
    array q = sequence_of(&s->t[Q], b), o = sequence_of(&s->t[O], b);
    array log_sum_exp = sequence_of(&s->t[LOG_SUM_EXP], b);
    deviation error = attention_deviation(
        &q, &k, &v, &o, c->log_sum_exp ? &log_sum_exp : NULL,
        &(attention_variant){true, c->scale, c->window, c->soft_cap, .mask = &mask});
    if (error.of_bound > 1 || error.largest > 0.02)
        fail_msg(
            "sequence %ld, of length %d, with %ld by %ld queries of %ld and a cache of type %d, "
            "is off by %g, %g times the bound",
            b, c->lengths[b], c->group, c->tokens, c->size, c->cache_type, error.largest,
            error.of_bound);
    test_free(k.data);
    test_free(v.data);
    test_free(mask.data);
}

static void attend(step *s, bool fused)
{
    const decode_case *c = s->c;
    krm_decode_options options = {sizeof options,
                                  c->scale,
                                  c->window,
                                  c->soft_cap,
                                  c->log_sum_exp ? &s->log_sum_exp : NULL,
                                  fused ? &s->t[K].gpu : NULL,
                                  fused ? &s->t[V].gpu : NULL,
                                  .rope = fused ? &s->rope : NULL};
    operand workspace = {0};
    size_t most;
    assert_ok(krm_decode_workspace(device, &s->t[Q].gpu, &s->cache, &s->t[O].gpu, &options, &most));
    if (c->workspace_use) {
        options.workspace_bytes = (size_t)((double)most * c->workspace_use) / 16 * 16;
        operand_create(&workspace, KRM_I8, AT(1, 1, 1, KRM_MAX(options.workspace_bytes, 16)),
                       ROW_MAJOR);
        operand_upload(&workspace);
        options.workspace = workspace.gpu.data;
    }
    assert_ok(krm_decode_attention(stream, &s->t[Q].gpu, &s->cache, &s->t[O].gpu, &options));
    assert_ok(krm_stream_sync(stream));
    if (c->workspace_use) {
        test_free(workspace.host_start);
        assert_ok(krm_free(device, workspace.reserved));
    }
}

/* From the same start, one launch gives the same bits, and leaves the new tokens alone. */
static void check_fused(step *s)
{
    for (int i = Q; i <= LOG_SUM_EXP; i++)
        assert_ok(krm_copy(stream, s->t[i].gpu_start, s->before_bytes[i], s->t[i].bytes));
    attend(s, true);
    for (int i = Q; i <= LOG_SUM_EXP; i++) {
        char *got = test_malloc(s->t[i].bytes);
        assert_ok(krm_copy(stream, got, s->t[i].gpu_start, s->t[i].bytes));
        if (memcmp(got, i <= V ? s->before_bytes[i] : s->t[i].host_start, s->t[i].bytes) != 0)
            fail_msg("one launch leaves other bits than two in operand %d", i);
        test_free(got);
    }
}

void check_decode(const decode_case *c)
{
    step s = {c, .pages = c->batch * KRM_MAX(c->table_pages, 1),
              .capacity = c->page_tokens * KRM_MAX(c->table_pages, 1)};
    create_operands(&s);
    fill_operands(&s);
    assert_ok(krm_rope_append(stream, &s.t[Q].gpu, &s.t[K].gpu, &s.t[V].gpu, &s.cache, &s.rope));
    attend(&s, false);
    for (int i = Q; i <= LOG_SUM_EXP; i++)
        operand_download(&s.t[i]);
    check_rotation(&s, Q);
    check_rotation(&s, K);
    check_appended(&s, K, CACHE_K);
    check_appended(&s, V, CACHE_V);
    for (int64_t b = 0; b < c->batch; b++)
        check_attention(&s, b);
    check_fused(&s);
    for (int i = 0; i < OPERANDS; i++) {
        test_free(s.before_bytes[i]);
        operand_destroy(&s.t[i]);
    }
}
