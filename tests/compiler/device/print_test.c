/* printf and assert in kernels, on whichever path $KRM_PATH names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/print_buffer.h"
#include "tests/compiler/device/print_cases.h"
#include "tests/compiler/device/rig.h"
#include "tests/seeded.h"

static krm_module *module;
static char *output, *errors;

static char *read_back(int file)
{
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    char *text = calloc(size + 1, 1);
    assert_int_equal(pread(file, text, size, 0), size);
    close(file);
    return text;
}

/* Waits, and keeps what reached the two descriptors by the time that it returned. */
static krm_status wait_and_capture(uint64_t timeout_ns)
{
    fflush(NULL);
    int saved[3], files[3];
    for (int fd = 1; fd <= 2; fd++) {
        saved[fd] = dup(fd);
        files[fd] = memfd_create("captured", 0);
        if (saved[fd] < 0 || files[fd] < 0 || dup2(files[fd], fd) < 0)
            abort();
    }
    krm_status status = krm_stream_wait(stream, timeout_ns);
    for (int fd = 1; fd <= 2; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    free(output);
    free(errors);
    output = read_back(files[1]);
    errors = read_back(files[2]);
    return status;
}

static void assert_prints(const char *wanted)
{
    assert_ok(wait_and_capture(KRM_FOREVER));
    assert_string_equal(output, wanted);
    assert_string_equal(errors, "");
}

static int open_module(void **state)
{
    open_device(state);
    module = module_from_file("print.device.c", NULL);
    return 0;
}

static char *host_text(const char *text)
{
    return strcpy(host_memory(strlen(text) + 1), text);
}

static krm_print_ring *find_ring(void)
{
    void *symbol;
    krm_print_counters *pointer, counters;
    assert_ok(krm_module_global(module, KRM_PRINT_SYMBOL, &symbol, NULL));
    assert_ok(krm_copy(stream, &pointer, symbol, sizeof(void *)));
    assert_ok(krm_copy(stream, &counters, pointer, sizeof counters));
    return counters.ring;
}

static void formats_match_the_hosts(void **state)
{
    (void)state;
    char wanted[1000], *end = wanted;
    int n = 5;
#define APPEND(...) end += sprintf(end, __VA_ARGS__)
    PRINT_CASES(APPEND, n);
    launch(module, "formats", dim(1), dim(1), (void *[]){&n});
    assert_prints(wanted);
    assert_prints("");
}

static void output_outlives_its_module_in_any_language(void **state)
{
    (void)state;
    krm_module *cuda = module_from_text("hello.cu",
                                        "#include <cstdio>\n"
                                        "extern \"C\" __global__ void hello() {"
                                        "  std::printf(\"%s %d\\n\", \"block\", gridDim.x); }",
                                        NULL);
    launch(cuda, "hello", dim(2), dim(1), NULL);
    krm_module_close(cuda);
    assert_prints("block 2\nblock 2\n");
}

static void bad_formats_are_harmless(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a%nb", "ab"}, {"%1$s %m %y %", "%1$s %m %y %"}, {"%---------------------3s|", "ok |"}};
    char *text = host_text("ok");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *format = host_text(cases[i][0]);
        launch(module, "format_from", dim(1), dim(1), (void *[]){&format, &text});
        assert_prints(cases[i][1]);
    }
    char *format = host_text("%99999999999999999999s");
    launch(module, "format_from", dim(1), dim(1), (void *[]){&format, &text});
    assert_ok(wait_and_capture(KRM_FOREVER));
    assert_int_equal(strlen(output), KRM_WIDEST_FIELD);
}

/* As a kernel with a stray pointer might leave it. */
static void a_damaged_buffer_is_harmless(void **state)
{
    (void)state;
    static const char alphabet[] = "%%%%%snfdc*.l9$";
    krm_print_ring *ring = find_ring();
    srand48(1);
    for (size_t i = 0; i < (size_t)KRM_PRINT_WORDS * 8; i++)
        ((char *)ring->words)[i] = alphabet[random_below(sizeof alphabet - 1)];
    for (uint32_t cell = 0; cell < KRM_PRINT_CELLS; cell += 4099) {
        ring->complete[cell] = 1;
        if (cell % 2)
            ring->words[cell * KRM_PRINT_CELL_WORDS] = cell % 7;
    }
    ring->complete[KRM_PRINT_CELLS - 1] = ring->written = 1;
    assert_ok(wait_and_capture(KRM_FOREVER));
    assert_string_not_equal(output, "");
    assert_int_not_equal(ring->released, 0);
}

/* Returns how many lines came, having checked that each is whole and in its thread's order. */
static uint32_t check_lines(size_t padding)
{
    int next[512] = {0};
    uint32_t lines = 0;
    for (char *at = output; *at; at += padding + 1, lines++) {
        unsigned long thread = strtoul(at, &at, 10);
        long turn = strtol(at, &at, 10);
        assert_true(thread < 512 && turn >= next[thread % 512]);
        next[thread % 512] = (int)turn + 1;
        assert_int_equal(strspn(at, "x"), padding);
    }
    return lines;
}

static uint32_t print_lines(uint32_t threads, int count, size_t padding, uint32_t *dropped)
{
    char *text = memset(host_memory(padding + 1), 'x', padding);
    uint32_t *counter = upload(&(uint32_t){0}, sizeof *counter);
    launch(module, "lines", dim(2), dim(threads / 2), (void *[]){&count, &text, &counter});
    assert_ok(wait_and_capture(KRM_FOREVER));
    assert_ok(krm_copy(stream, dropped, counter, sizeof *dropped));
    assert_int_equal(strstr(errors, "output was dropped") != NULL, *dropped != 0);
    return check_lines(padding);
}

static void every_thread_is_heard(void **state)
{
    (void)state;
    uint32_t dropped;
    assert_int_equal(print_lines(512, 3, 5, &dropped), 512 * 3);
}

static void overflow_is_reported_and_the_ring_is_reused(void **state)
{
    (void)state;
    uint32_t dropped;
    assert_int_equal(print_lines(2, 1, 70000, &dropped), 0);
    /* All of a block's lanes claim their room before the host can have made any. */
    uint32_t heard = print_lines(192, 1, 30000, &dropped);
    assert_true(heard >= 128 && heard + dropped == 192);
    heard = print_lines(256, 1, 60000, &dropped);
    assert_true(heard >= 64 && dropped && heard + dropped == 256);
    assert_int_equal(print_lines(512, 2, 3, &dropped), 1024);
}

static krm_print_ring *set_cells_claimed(uint32_t cells)
{
    void *symbol;
    krm_print_counters *pointer, counters = {.ring = find_ring(), .claimed = cells, .next = cells};
    assert_ok(krm_module_global(module, KRM_PRINT_SYMBOL, &symbol, NULL));
    assert_ok(krm_copy(stream, &pointer, symbol, sizeof(void *)));
    assert_ok(krm_copy(stream, pointer, &counters, sizeof counters));
    return counters.ring;
}

static void the_counts_of_cells_wrap(void **state)
{
    (void)state;
    const uint32_t nearly = UINT32_MAX - 300;
    krm_print_ring *ring = set_cells_claimed(nearly);
    ring->released = nearly;
    uint32_t dropped;
    for (int round = 0; round < 3; round++)
        assert_int_equal(print_lines(64, 2, 5, &dropped), 128);
    assert_in_range(ring->released, 1, KRM_PRINT_CELLS);
}

/* Another stream's kernel has reserved the first cell, and not yet filled it. */
static void an_unfinished_record_holds_up_no_other(void **state)
{
    (void)state;
    const krm_print_ring *ring = set_cells_claimed(1);
    char *format = host_text("later");
    launch(module, "format_from", dim(1), dim(1), (void *[]){&format, &format});
    assert_prints("later");
    assert_int_equal(ring->released, 0);
}

static void a_running_kernel_is_heard(void **state)
{
    (void)state;
    _Atomic uint32_t *gate = host_memory(sizeof *gate);
    launch(module, "print_then_wait", dim(1), dim(1), (void *[]){&gate});
    do
        assert_int_equal(wait_and_capture(10000000), KRM_ERR_TIMEOUT);
    while (!strcmp(output, ""));
    assert_string_equal(output, "waiting\n");
    *gate = 1;
    assert_prints("");
}

static void a_null_buffer_prints_nothing(void **state)
{
    (void)state;
    void *symbol;
    assert_ok(krm_module_global(module, KRM_PRINT_SYMBOL, &symbol, NULL));
    assert_ok(krm_fill(stream, symbol, 0, sizeof(void *)));
    launch(module, "formats", dim(1), dim(1), (void *[]){&(int){5}});
    assert_prints("");
}

static void a_failed_assertion_fails_the_device(void **state)
{
    (void)state;
    uint32_t *reached = host_memory(sizeof(uint32_t[512]));
    launch(module, "fails", dim(1), dim(256), (void *[]){&(uint32_t){511}, &reached});
    assert_prints("");
    launch(module, "fails", dim(2), dim(256), (void *[]){&(uint32_t){511}, &reached});
    assert_refused(
        wait_and_capture(KRM_FOREVER), KRM_ERR_FAULT,
        "a folder/kernel.c:1000: assertion `i % 1000 < limit` failed in block (1, 0, 0), "
        "thread (255, 0, 0)");
    assert_string_equal(output, "about to fail\n");
    assert_true(reached[255] && !reached[511]);
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT, "kernel.c:1000");
}

static void a_failed_assertion_ends_the_wait_for_a_stranded_kernel(void **state)
{
    (void)state;
    _Atomic uint32_t *gate = host_memory(sizeof *gate);
    launch(module, "strands", dim(1), dim(128), (void *[]){&gate});
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT, "krm_thread_index(0) != 0");
    *gate = 1;
}

static void cuda_asserts_too(void **state)
{
    (void)state;
    krm_module *cuda = module_from_text(
        "check.cu",
        "#include <assert.h>\nextern \"C\" __global__ void check() { assert(threadIdx.x > 99); }",
        NULL);
    launch(cuda, "check", dim(4), dim(128), NULL);
    assert_refused(krm_stream_sync(stream), KRM_ERR_FAULT,
                   "check.cu:2: assertion `threadIdx.x > 99`");
}

#define print_test(test) cmocka_unit_test_setup_teardown(test, open_module, close_device)

/* The argument is a pattern for the tests to leave out. */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        print_test(formats_match_the_hosts),
        device_test(output_outlives_its_module_in_any_language),
        print_test(bad_formats_are_harmless),
        print_test(a_damaged_buffer_is_harmless),
        print_test(every_thread_is_heard),
        print_test(overflow_is_reported_and_the_ring_is_reused),
        print_test(the_counts_of_cells_wrap),
        print_test(an_unfinished_record_holds_up_no_other),
        print_test(a_running_kernel_is_heard),
        print_test(a_null_buffer_prints_nothing),
        print_test(a_failed_assertion_fails_the_device),
        print_test(a_failed_assertion_ends_the_wait_for_a_stranded_kernel),
        device_test(cuda_asserts_too),
    };
    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
