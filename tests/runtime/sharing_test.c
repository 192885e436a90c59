/* Memory and events that cross between the host, devices and GPUs. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fixture.h"

typedef struct side {
    krm_device *device;
    krm_stream *stream;
    krm_kernel *increment;
    krm_event *event;
} side;

/* The fixture's helpers then work on it. */
static side open_side(int index, krm_path path)
{
    side made;
    krm_device_options options = {sizeof options, .path = path};
    assert_ok(krm_device_open(index, &options, &device));
    assert_ok(krm_stream_create(device, NULL, &stream));
    assert_ok(krm_event_create(device, NULL, &made.event));
    made.device = device;
    made.stream = stream;
    made.increment = kernel_from("v6", "increment");
    return made;
}

static void increment(const side *on, void *counter)
{
    assert_ok(krm_launch(on->stream, on->increment, dim(1), dim(1), 0, (void *[]){&counter}));
}

static uint32_t read_word(const side *on, const void *address)
{
    uint32_t word;
    assert_ok(krm_copy(on->stream, &word, address, sizeof word));
    return word;
}

static void *shareable_zero(const side *on)
{
    void *memory;
    krm_malloc_options options = {sizeof options, .shareable = 1};
    assert_ok(krm_malloc_ex(on->device, 5000, &options, &memory));
    assert_ok(krm_fill(on->stream, memory, 0, 5000));
    return memory;
}

static void registered_memory_is_used_in_place(void **state)
{
    (void)state;
    side gpu = open_side(0, KRM_PATH_AUTO);
    uint32_t *pages = mmap(NULL, 16384, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint32_t *counter = pages + 100;
    assert_ok(krm_host_register(device, counter, 5000));
    for (uint32_t round = 0; round < 3; round++) {
        *counter = 10 * round;
        increment(&gpu, counter);
        assert_ok(krm_stream_sync(stream));
        assert_int_equal(*counter, 10 * round + 1);
    }
    assert_refused(krm_host_register(device, pages + 2000, 8), KRM_ERR_INVALID, "shares a page");
    assert_refused(krm_host_register(device, host_memory(8), 8), KRM_ERR_INVALID, "ordinary");
    assert_refused(krm_free(device, counter), KRM_ERR_INVALID, "krm_host_unregister");
    assert_refused(krm_host_unregister(device, pages), KRM_ERR_INVALID, "not the start");
    increment(&gpu, counter);
    assert_ok(krm_host_unregister(device, counter));
    assert_int_equal(*counter, 22);
    munmap(pages, 16384);
    assert_refused(krm_host_register(device, counter, 8), KRM_ERR_SYSTEM, "register memory");
    krm_device_close(device);
}

static void an_import_outlives_its_exporter(void **state)
{
    (void)state;
    side exporter = open_side(0, KRM_PATH_AUTO), importer = open_side(0, KRM_PATH_AUTO);
    void *original = shareable_zero(&exporter), *imported;
    increment(&exporter, original);
    int fd;
    assert_refused(krm_export(importer.device, device_memory(8), &fd), KRM_ERR_INVALID,
                   "shareable");
    assert_ok(krm_export(exporter.device, original, &fd));
    assert_ok(krm_stream_sync(exporter.stream));
    krm_device_close(exporter.device);

    size_t size;
    assert_ok(krm_import(importer.device, fd, &imported, &size));
    assert_int_equal(size, 8192);
    assert_ok(krm_stream_wait_fence(importer.stream, fd));
    close(fd);
    increment(&importer, imported);
    assert_int_equal(read_word(&importer, imported), 2);
    assert_ok(krm_free(importer.device, imported));
    assert_refused(krm_import(importer.device, fd, &imported, NULL), KRM_ERR_INVALID,
                   "not a dma-buf");
    assert_refused(krm_stream_wait_fence(importer.stream, fd), KRM_ERR_INVALID, "no fence");
    krm_device_close(importer.device);
}

/* A classic job leaves its fence on each shared buffer, as a graphics driver's would. */
static void a_stream_waits_for_a_dma_bufs_fence(void **state)
{
    (void)state;
    side consumer = open_side(0, KRM_PATH_AUTO), producer = open_side(0, KRM_PATH_CS);
    void *original = shareable_zero(&producer);
    int fd;
    assert_ok(krm_export(producer.device, original, &fd));
    assert_ok(krm_stream_sync(producer.stream));
    _Atomic uint32_t *gate = close_gate(producer.stream);
    assert_ok(krm_stream_wait_fence(consumer.stream, fd));
    close(fd);
    assert_refused(krm_stream_wait(consumer.stream, 20000000), KRM_ERR_TIMEOUT, "not finished");
    *gate = 1;
    assert_ok(krm_stream_sync(consumer.stream));
    krm_device_close(producer.device);
    krm_device_close(consumer.device);
}

/* Two GPUs add to one counter in turn, and the host waits only at the end. */
static void take_turns(krm_path second_path)
{
    side sides[] = {open_side(1, second_path), open_side(0, KRM_PATH_AUTO)};
    void *counters[2] = {NULL, shareable_zero(&sides[1])};
    assert_ok(krm_peer_map(sides[1].device, counters[1], sides[0].device, &counters[0]));
    _Atomic uint32_t *gate = close_gate(sides[1].stream);
    for (int turn = 0; turn < 10; turn++) {
        const side *next = &sides[turn % 2], *last = &sides[1 - turn % 2];
        assert_ok(krm_event_record(last->event, last->stream));
        assert_ok(krm_stream_wait_event(next->stream, last->event));
        increment(next, counters[turn % 2]);
    }
    assert_refused(krm_stream_wait(sides[0].stream, 20000000), KRM_ERR_TIMEOUT, "not finished");
    *gate = 1;
    assert_int_equal(read_word(&sides[1], counters[1]), 10);
    krm_device_close(sides[1].device);
    increment(&sides[0], counters[0]);
    assert_int_equal(read_word(&sides[0], counters[0]), 11);
    krm_device_close(sides[0].device);
}

static void a_copy_through_another_gpus_pinned_memory_keeps_its_order(void **state)
{
    (void)state;
    side second = open_side(1, KRM_PATH_AUTO);
    void *arrived = device_memory(4);
    side first = open_side(0, KRM_PATH_AUTO);
    void *bounce = host_memory(4);
    pthread_t opener = open_gate_soon(close_gate(first.stream));
    assert_ok(krm_fill(first.stream, bounce, 42, 4));
    assert_ok(krm_event_record(first.event, first.stream));
    assert_ok(krm_stream_wait_event(second.stream, first.event));
    assert_ok(krm_copy(second.stream, arrived, bounce, 4));
    assert_int_equal(read_word(&second, arrived), 42);
    pthread_join(opener, NULL);
    krm_device_close(first.device);
    krm_device_close(second.device);
}

static void gpus_wait_for_each_other(void **state)
{
    (void)state;
    take_turns(KRM_PATH_AUTO);
}

static void so_do_gpus_on_different_paths(void **state)
{
    (void)state;
    take_turns(KRM_PATH_CS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registered_memory_is_used_in_place),
        cmocka_unit_test(an_import_outlives_its_exporter),
        cmocka_unit_test(a_stream_waits_for_a_dma_bufs_fence),
        cmocka_unit_test(a_copy_through_another_gpus_pinned_memory_keeps_its_order),
        cmocka_unit_test(gpus_wait_for_each_other),
        cmocka_unit_test(so_do_gpus_on_different_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
