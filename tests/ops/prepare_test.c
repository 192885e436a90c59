/* After krm_ops_prepare no variant has anything left to load. */
#include <kermes/ops.h>

#include "tests/fixture.h"

/* Loading a kernel starts with malloc. The virtual GPU's threads have counts of their own. */
static _Thread_local volatile unsigned allocations;

#ifndef SANITIZED
void *__libc_malloc(size_t size); // NOLINT(bugprone-reserved-identifier)
void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}
#endif

/* Gives the number of ops that allocated. */
static unsigned run_every_variant(bool prepared)
{
#ifdef SANITIZED
    print_message("a sanitizer replaces malloc itself\n");
    skip();
#endif
    enum { SIDE = 72, MATRIX = SIDE * SIDE };
    const int64_t cus = krm_device_get_info(device)->compute_units;
    const size_t bytes = sizeof(uint16_t) * MATRIX * (size_t)cus;
    void *in = host_memory(bytes), *out = host_memory(bytes);
    assert_ok(krm_stream_prepare(stream));
    if (prepared)
        assert_ok(krm_ops_prepare(device));
    unsigned allocating = 0;
    for (int variant = 0; variant < 20; variant++) {
        krm_dtype type = variant & 1 ? KRM_BF16 : KRM_F16;
        allocations = 0;
        if (variant < 16) {
            const int64_t shape[] = {variant & 2 ? cus : 1, SIDE, SIDE};
            const int64_t by_column[] = {MATRIX, 1, SIDE};
            krm_tensor a = {in, type, 3, shape, variant & 4 ? by_column : NULL};
            krm_tensor b = {in, type, 3, shape, variant & 8 ? by_column : NULL};
            assert_ok(krm_gemm(stream, &a, &b, &(krm_tensor){out, type, 3, shape, NULL}, NULL));
        } else {
            const int64_t shape[] = {1, 1, 1, variant & 2 ? 128 : 64};
            krm_tensor x = {in, type, 4, shape, NULL}, o = {out, type, 4, shape, NULL};
            assert_ok(krm_attention(stream, &x, &x, &x, &o, NULL));
        }
        allocating += allocations != 0;
    }
    assert_ok(krm_stream_sync(stream));
    return allocating;
}

static void each_variant_loads_on_first_use(void **state)
{
    (void)state;
    assert_int_equal(run_every_variant(false), 20);
}

static void prepared_ops_allocate_nothing(void **state)
{
    (void)state;
    assert_int_equal(run_every_variant(true), 0);
    assert_refused(krm_ops_prepare(NULL), KRM_ERR_INVALID, "NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(each_variant_loads_on_first_use),
        device_test(prepared_ops_allocate_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
