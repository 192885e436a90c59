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

/* Attention's, each tile of three types, and the kernel that adds up parts of an odd width. */
enum { VARIANTS = 4 + 3 * 3 + 1 };

/* Gives the number of ops that allocated. */
static unsigned run_every_variant(bool prepared)
{
#ifdef SANITIZED
    print_message("a sanitizer replaces malloc itself\n");
    skip();
#endif
    const size_t bytes = 2 << 20;
    void *in = host_memory(bytes), *out = host_memory(bytes);
    krm_gemm_options options = {sizeof options, .workspace = device_memory(bytes),
                                .workspace_bytes = bytes};
    assert_ok(krm_stream_prepare(stream));
    if (prepared)
        assert_ok(krm_ops_prepare(device));
    unsigned allocating = 0;
    for (int variant = 0; variant < VARIANTS; variant++) {
        allocations = 0;
        if (variant >= 4) {
            static const char *const configs[] = {"64x64", "128x128", "256x128", "64x64/64"};
            static const krm_dtype types[] = {KRM_F16, KRM_BF16, KRM_I8};
            krm_tensor a = {in, types[(variant - 4) % 3], 2, (int64_t[]){32, 8192}, NULL};
            krm_tensor b = {in, a.dtype, 2, (int64_t[]){8192, 33}, NULL};
            krm_tensor c = {out, KRM_F32, 2, (int64_t[]){32, 33}, NULL};
            options.config = configs[(variant - 4) / 3];
            assert_ok(krm_gemm(stream, &a, &b, &c, &options));
        } else {
            const int64_t shape[] = {1, 1, 1, variant & 2 ? 128 : 64};
            krm_dtype type = variant & 1 ? KRM_BF16 : KRM_F16;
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
    assert_int_equal(run_every_variant(false), VARIANTS);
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
