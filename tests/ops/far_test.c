/* No offset is kept in 32 bits. Each op runs on compact tensors, which other tests check, and then
 * with the two halves of every tensor over 8 GiB apart. The bits must be the same. */
#include <kermes/ops.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/fixture.h"

enum { Q, K, V, D_O, MASK, CACHE_K, CACHE_V, O, DQ, DK, DV, DECODED, NORMAL, LOG_SUM_EXP, TENSORS };
enum { ROWS = 16, SIZE = 16, HALF = 2 * ROWS * SIZE, HALF_BYTES = HALF * sizeof(float) };

/* In bytes, from a tensor's first half to its second. */
#define NEAR ((int64_t)TENSORS * HALF_BYTES)
#define FAR ((2ll << 32) + NEAR / 2)

typedef struct spread {
    int64_t strides[TENSORS][KRM_MAX_RANK];
    krm_tensor t[TENSORS];
    char *memory;
} spread;

static void lay_out(spread *s, int axis, int64_t apart)
{
    static const int64_t shape[] = {2, 2, ROWS, SIZE};
    s->memory = device_memory((size_t)(apart + NEAR));
    for (int i = 0; i < TENSORS; i++) {
        bool wide = i == LOG_SUM_EXP;
        memcpy(s->strides[i], (int64_t[]){ROWS * SIZE, ROWS * SIZE, SIZE, 1}, sizeof *s->strides);
        s->strides[i][axis] = apart / (wide ? 4 : 2);
        s->t[i] = (krm_tensor){s->memory + i * HALF_BYTES, wide ? KRM_F32 : KRM_BF16, wide ? 3 : 4,
                               shape, s->strides[i]};
    }
    srand48(1);
    for (int half = 0; half < 2; half++) {
        uint16_t bits[NEAR / 2];
        for (size_t e = 0; e < KRM_COUNT(bits); e++)
            bits[e] = 0x3F00 | (mrand48() & 0x80FF); /* from 0.5 to 2, of either sign */
        assert_ok(krm_copy(stream, s->memory + half * apart, bits, sizeof bits));
    }
}

static void run_ops(const krm_tensor *t, krm_backward_method method)
{
    krm_attention_options options = {sizeof options, .mask = &t[MASK],
                                     .log_sum_exp = &t[LOG_SUM_EXP]};
    assert_ok(krm_attention(stream, &t[Q], &t[K], &t[V], &t[O], &options));
    krm_attention_gradients gradients = {sizeof gradients, &t[D_O], &t[DQ],
                                         &t[DK],           &t[DV],  .method = method};
    assert_ok(krm_attention_backward(stream, &t[Q], &t[K], &t[V], &t[O], &options, &gradients));
    assert_ok(krm_rms_norm(stream, &t[O], &t[D_O], 0, &t[NORMAL], NULL));

    int32_t *numbers = upload((int32_t[]){ROWS, ROWS - 3, 1, 0}, 4 * sizeof *numbers);
    krm_kv_cache cache = {sizeof cache, &t[CACHE_K], &t[CACHE_V],
                          &(krm_tensor){numbers, KRM_I32, 1, (int64_t[]){2}, NULL},
                          .page_table =
                              &(krm_tensor){numbers + 2, KRM_I32, 2, (int64_t[]){2, 1}, NULL}};
    krm_decode_options step = {sizeof step, .new_k = &t[K], .new_v = &t[V]};
    assert_ok(krm_decode_attention(stream, &t[Q], &cache, &t[DECODED], &step));
    assert_ok(krm_rope_append(stream, NULL, &t[DK], &t[DV], &cache, NULL));
}

static void check_axis(int axis, krm_backward_method method)
{
    static char results[2][2][NEAR];
    for (int far = 0; far < 2; far++) {
        spread s;
        int64_t apart = far ? FAR : NEAR;
        lay_out(&s, axis, apart);
        run_ops(s.t, method);
        for (int half = 0; half < 2; half++)
            assert_ok(krm_copy(stream, results[far][half], s.memory + half * apart, NEAR));
    }
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

static void batch_entries_and_pages_may_lie_far_apart(void **state)
{
    (void)state;
    check_axis(0, KRM_BACKWARD_STORE);
}

static void heads_may_lie_far_apart(void **state)
{
    (void)state;
    check_axis(1, KRM_BACKWARD_RECOMPUTE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(batch_entries_and_pages_may_lie_far_apart),
        device_test(heads_may_lie_far_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
