#include <kermes/interop.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fixture.h"

static void describes_the_card(void **state)
{
    (void)state;
    int count;
    assert_ok(krm_device_count(&count));
    assert_int_equal(count, 2);
    const krm_device_info *info = krm_device_get_info(device);
    assert_string_equal(info->chip, setting("TEST_CHIP"));
    assert_string_equal(info->path, setting("KRM_PATH"));
    bool several_dies = on_chip("gfx942") || on_chip("gfx950");
    bool aql = on_path("kfd") && (several_dies || *setting("KRM_PACKETS"));
    assert_string_equal(info->packets, aql ? "aql" : "pm4");
    assert_int_equal(info->max_shared_bytes, on_chip("gfx950") ? 163840 : 65536);
    if (on_chip("gfx1100")) {
        assert_int_equal(info->compute_units, 96);
        assert_in_range(info->memory_bytes >> 30, 23, 24);
        krm_hardware before, after;
        assert_ok(krm_device_hardware(device, &before));
        assert_int_equal(before.memory_bus_bits, 384);
        assert_int_equal(before.timestamp_khz, 100000);
        device_memory(64 << 20);
        assert_ok(krm_device_hardware(device, &after));
        assert_in_range((before.free_bytes - after.free_bytes) >> 20, 64, 68);
    }
}

static void refuses_bad_requests(void **state)
{
    (void)state;
    krm_device *other = device;
    assert_refused(krm_device_open(2, NULL, &other), KRM_ERR_NO_DEVICE, "no GPU 2");
    assert_null(other);
    assert_refused(krm_device_open(-1, NULL, &other), KRM_ERR_NO_DEVICE, "no GPU -1");
    assert_refused(krm_device_open(0, NULL, NULL), KRM_ERR_INVALID, "NULL");
    krm_device_options options = {0};
    assert_refused(krm_device_open(0, &options, &other), KRM_ERR_INVALID, "size field");
    options = (krm_device_options){sizeof options, .path = 9};
    assert_refused(krm_device_open(0, &options, &other), KRM_ERR_INVALID, "not a path");
    krm_stream *refused;
    krm_stream_options urgent = {sizeof urgent, .priority = 2};
    assert_refused(krm_stream_create(device, &urgent, &refused), KRM_ERR_INVALID, "priority");
    krm_device_close(NULL);
    krm_stream_destroy(NULL);
    krm_module_close(NULL);
    assert_device_works();
}

static void options_may_be_older_or_newer(void **state)
{
    (void)state;
    krm_stream *made;
    krm_stream_options older = {sizeof(size_t), .priority = 99};
    assert_ok(krm_stream_create(device, &older, &made));
    struct {
        krm_stream_options known;
        uint64_t unknown;
    } newer = {{.size = sizeof newer}, 0};
    assert_ok(krm_stream_create(device, &newer.known, &made));
    newer.unknown = 1;
    assert_refused(krm_stream_create(device, &newer.known, &made), KRM_ERR_UNSUPPORTED, "upgrade");
}

static void opens_twice_at_once_on_any_path(void **state)
{
    (void)state;
    assert_device_works();
    krm_device *first = device;
    krm_stream *first_stream = stream;
    void *foreign = device_memory(4);
    krm_kernel *foreign_kernel = kernel_from("v6", "nothing");
    for (krm_path path = KRM_PATH_AUTO; path <= KRM_PATH_CS; path++) {
        if (path == KRM_PATH_USERQ)
            continue;
        krm_device_options options = {sizeof options, .path = path};
        assert_ok(krm_device_open(0, &options, &device));
        assert_string_equal(krm_device_get_info(device)->path, path == KRM_PATH_KFD ? "kfd"
                                                               : path ? "cs"
                                                                      : setting("KRM_PATH"));
        assert_ok(krm_stream_create(device, NULL, &stream));
        assert_device_works();
        uint32_t word;
        assert_refused(krm_copy(stream, &word, foreign, 4), KRM_ERR_INVALID, "of this device");
        assert_refused(krm_free(device, foreign), KRM_ERR_INVALID, "of this device");
        assert_refused(krm_launch(stream, foreign_kernel, dim(1), dim(1), 0, NULL), KRM_ERR_INVALID,
                       "another device");
        krm_device_close(device);
    }
    device = first;
    stream = first_stream;
    assert_device_works();
}

static void every_priority_and_way_to_wait_works(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++) {
        krm_device_options options = {sizeof options, .wait = (krm_wait_mode)i};
        krm_stream_options priority = {sizeof priority, .priority = i - 1};
        assert_ok(krm_device_open(0, &options, &device));
        assert_ok(krm_stream_create(device, &priority, &stream));
        assert_device_works();
        krm_device_close(device);
    }
}

static int in_child(krm_kernel *inherited_kernel, void *inherited_memory)
{
    void *memory;
    krm_module *module;
    assert_refused(krm_launch(stream, inherited_kernel, dim(1), dim(1), 0, NULL), KRM_ERR_LOST,
                   "fork");
    assert_refused(krm_stream_sync(stream), KRM_ERR_LOST, "fork");
    assert_refused(krm_malloc(device, 1, &memory), KRM_ERR_LOST, "fork");
    assert_refused(krm_free(device, inherited_memory), KRM_ERR_LOST, "fork");
    assert_refused(krm_fill(stream, inherited_memory, 0, 4), KRM_ERR_LOST, "fork");
    assert_refused(krm_module_open(device, code_path("v6"), &module), KRM_ERR_LOST, "fork");
    krm_stream_destroy(stream);
    krm_device_close(device);
    open_device(NULL);
    assert_device_works();
    return close_device(NULL);
}

static void a_child_of_fork_starts_afresh(void **state)
{
    (void)state;
#ifdef THREAD_SANITIZED
    print_message("the thread sanitizer allows no threads in a child of fork\n");
    skip();
#endif
    uint32_t word = 5, *memory = upload(&word, sizeof word);
    krm_kernel *nothing = kernel_from("v6", "nothing");
    assert_device_works();
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        _exit(in_child(nothing, memory));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    word = 0;
    assert_ok(krm_copy(stream, &word, memory, sizeof word));
    assert_int_equal(word, 5);
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_child_of_fork_starts_afresh),
        device_test(describes_the_card),
        device_test(refuses_bad_requests),
        device_test(options_may_be_older_or_newer),
        device_test(opens_twice_at_once_on_any_path),
        cmocka_unit_test(every_priority_and_way_to_wait_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
