/* Faults on purpose, so the virtual GPU reports a violation: test_device.py runs this one. */
#include "tests/fixture.h"

static void a_bad_address_fails_the_wait_and_persists(void **state)
{
    (void)state;
    krm_kernel *increment = kernel_from("v6", "increment");
    void *bad = (void *)0x12345000, *args[] = {&bad};
    assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, args));
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT, "0x12345000");
    assert_refused(krm_launch(stream, increment, dim(1), dim(1), 0, args), KRM_ERR_FAULT,
                   "0x12345000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {device_test(a_bad_address_fails_the_wait_and_persists)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
