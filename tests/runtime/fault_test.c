/* Goes wrong on purpose, so the virtual GPU reports violations: test_device.py runs it, with the
 * name of one test. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/fixture.h"

/* The process lives, closing takes a bounded time, and the GPU opens again by some path. */
static void close_and_reopen(void)
{
    uint64_t start_ns = krm_now_ns();
    close_device(NULL);
    assert_in_range(krm_now_ns() - start_ns, 0, KRM_MILLISECONDS(20000));
    unsetenv("KRM_PATH");
    open_device(NULL);
    assert_device_works();
}

static void fault(void **state)
{
    (void)state;
    krm_kernel *increment = kernel_from("v6", "increment"), *record = kernel_from("v6", "record");
    krm_event *event;
    assert_ok(krm_event_create(device, NULL, &event));
    uint32_t size = KRM_MIB(1), *memory = device_memory(size), index = (size + 8192) / 4;
    assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&memory}));
    assert_ok(krm_stream_sync(stream));
    void *args[] = {&memory, &index, &index};
    assert_ok(krm_launch(stream, record, dim(1), dim(1), 0, args));
    assert_ok(krm_event_record(event, stream));

    struct pollfd ready = {.events = POLLIN};
    assert_ok(krm_event_fd(event, &ready.fd));
    assert_int_equal(poll(&ready, 1, 20000), 1);
    close(ready.fd);
    char words[256];
    snprintf(words, sizeof words,
             "page at %p, 8192 bytes after the allocation of %u bytes at %p, with these kernels "
             "in flight: \"record\";",
             (void *)(memory + index), size, (void *)memory);
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT, words);
    assert_refused(krm_launch(stream, record, dim(1), dim(1), 0, args), KRM_ERR_FAULT, words);
    close_and_reopen();
}

static void peer_fault(void **state)
{
    (void)state;
    krm_device *peer;
    krm_stream *waiting;
    krm_event *event;
    assert_ok(krm_device_open(1, NULL, &peer));
    assert_ok(krm_stream_create(peer, NULL, &waiting));
    assert_ok(krm_event_create(device, NULL, &event));
    krm_kernel *increment = kernel_from("v6", "increment");
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(
        krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&(uint64_t){0x12345000}}));
    assert_ok(krm_event_record(event, stream));
    assert_ok(krm_stream_wait_event(waiting, event));
    *gate = 1;
    assert_refused(krm_stream_sync(waiting), KRM_ERR_LOST, "which failed");
    krm_device_close(peer);
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT, "0x12345000, far from any allocation");
}

static void hang(void **state)
{
    (void)state;
    close_gate(stream);
    assert_refused(krm_stream_wait(stream, KRM_MILLISECONDS(50)), KRM_ERR_TIMEOUT, "hung");
    close_and_reopen();
}

static void reset(void **state)
{
    (void)state;
    close_gate(stream);
    assert_refused(krm_stream_wait(stream, KRM_MILLISECONDS(50)), KRM_ERR_TIMEOUT, "hung");
    /* Only the virtual GPU ever runs this test. */
    assert_non_null(strstr(setting("LD_PRELOAD"), "kermes-vgpu"));
    int recover = open("/sys/kernel/debug/dri/0/amdgpu_gpu_recover", O_RDONLY);
    if (recover >= 0)
        close(recover);
    assert_refused(krm_stream_sync(stream), KRM_ERR_LOST, "reset");
    assert_refused(krm_fill(stream, device_memory(4), 0, 4), KRM_ERR_LOST, "reset");
    close_and_reopen();
}

/* With a job timeout of one second. */
static void long_kernel(void **state)
{
    (void)state;
    close_gate(stream);
    /* A thread that only asks has no fence to tell it, and sees a killed job's signal first. */
    krm_status status;
    while ((status = krm_stream_wait(stream, 0)) == KRM_ERR_TIMEOUT)
        continue;
    assert_int_equal(status, KRM_ERR_LOST);
    assert_refused(krm_stream_sync(stream), KRM_ERR_LOST, "lockup_timeout");
    close_and_reopen();
}

/* The kernel has forgotten the killed job's fence by the time of the wait. */
static void long_kernel_then_many(void **state)
{
    (void)state;
    krm_kernel *increment = kernel_from("v6", "increment");
    uint32_t *memory = device_memory(4);
    assert_ok(krm_fill(stream, memory, 0, 4));
    close_gate(stream);
    for (int i = 0; i < 200; i++)
        assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&memory}));
    sleep(2);
    assert_refused(krm_stream_sync(stream), KRM_ERR_LOST, "lockup_timeout");
    close_and_reopen();
}

/* With the same timeout, which these exceed together. */
static void long_batch(void **state)
{
    (void)state;
    enum { KERNELS = 12 };
    krm_kernel *gate = kernel_from("v6", "gate");
    _Atomic uint32_t *open = host_memory(KERNELS * 256);
    for (int i = 0; i < KERNELS; i++)
        assert_ok(
            krm_launch(stream, gate, dim(1), dim(1), 0, (void *[]){&(void *){open + 64 * i}}));
    for (int i = 0; i < KERNELS; i++) {
        usleep(150000);
        open[64 * i] = 1;
    }
    assert_ok(krm_stream_sync(stream));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(fault),
        device_test(peer_fault),
        device_test(hang),
        device_test(reset),
        device_test(long_kernel),
        device_test(long_batch),
        device_test(long_kernel_then_many),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
