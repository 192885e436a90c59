/* The `krm sim` command. */
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/vgpu/driver/rig.h"

#define SIM "\"$KRM\" sim "
#define assert_said(text) assert_non_null(strstr(shell_output, text))

static char scratch[] = "sim tést XXXXXX";

/* Everything runs in a directory with an awkward name, which is TMPDIR too. */
static int enter_scratch(void **state)
{
    (void)state;
    char *path = mkdtemp(scratch) && !chdir(scratch) ? getcwd(NULL, 0) : NULL;
    int failed = !path || setenv("TMPDIR", path, 1);
    free(path);
    return failed;
}

static int leave_scratch(void **state)
{
    (void)state;
    return chdir("..") || shell("rm -r '%s'", scratch);
}

static int check_nothing_is_left(void **state)
{
    (void)state;
    unlink("r.json");
    return count_entries(".") != 0;
}

static json_t *load_report(void)
{
    json_t *report = json_load_file("r.json", 0, NULL);
    assert_non_null(report);
    return report;
}

static json_int_t number_in(const json_t *report, const char *key)
{
    assert_true(json_is_integer(json_object_get(report, key)));
    return json_integer_value(json_object_get(report, key));
}

static void the_programs_ending_is_passed_on(void **state)
{
    (void)state;
    assert_int_equal(shell("echo in | " SIM "-- sh -c 'cat; exit 3'"), 3);
    assert_string_equal(shell_output, "in\n");
    assert_int_equal(shell(SIM "sh -c 'exit 4'"), 4);
    assert_int_equal(shell("exec " SIM "--report r.json -- sh -c 'kill -KILL $$'"), 128 + SIGKILL);
    json_decref(load_report());
    assert_int_equal(shell(SIM "-- ./absent"), 127);
    assert_said("cannot run ./absent");
    assert_int_equal(shell(SIM "-- /"), 126);
}

static void signals_reach_the_program(void **state)
{
    (void)state;
    assert_int_equal(
        shell(SIM "-- sh -c 'trap \"exit 9\" TERM; kill $PPID; while :; do sleep 0.01; done'"), 9);
}

static void children_add_to_one_report(void **state)
{
    (void)state;
    assert_int_equal(
        shell(SIM
              "--report r.json -- sh -c '\"$OFFENDER\" 1 \"$0\"; \"$OFFENDER\" 1 \"$1\"; exit 3' "
              "'a\"\\ é%%s' \"$(printf 'b\\377')\""),
        70);
    assert_said("krm sim: made-up: It happened.\n    kernel: a\"\\ é%s\n");
    assert_said("krm sim: 2 violations\n");
    json_t *report = load_report(), *violations = json_object_get(report, "violations");
    const char *first, *second, *address;
    assert_int_equal(json_unpack(violations, "[{s:s, s:s, s:n}, {s:s}!]", "kernel", &first,
                                 "address", &address, "source", "kernel", &second),
                     0);
    assert_string_equal(first, "a\"\\ é%s");
    assert_string_equal(second, "b?");
    assert_string_equal(address, "0xffff800000001000");
    assert_int_equal(number_in(report, "dispatches"), 10);
    assert_int_equal(number_in(report, "needless_barriers"), 0);
    json_decref(report);
}

static void a_flood_of_violations_is_counted(void **state)
{
    (void)state;
    assert_int_equal(shell(SIM "--report r.json -- \"$OFFENDER\" 5000 k"), 70);
    json_t *report = load_report();
    assert_int_equal(number_in(report, "violation_count"), 5000);
    assert_int_equal(json_array_size(json_object_get(report, "violations")), 1000);
    json_decref(report);
}

static void injected_failures_are_counted(void **state)
{
    (void)state;
    for (int call = 1; call <= 3; call++) { /* it makes two */
        assert_int_equal(shell(SIM "--fail any:%d --report r.json -- \"$OFFENDER\"", call),
                         call < 3);
        json_t *report = load_report();
        assert_int_equal(number_in(report, "failures_injected"), call < 3);
        assert_int_equal(number_in(report, "driver_calls"), KRM_MIN(call, 2));
        json_decref(report);
    }
}

static void an_inner_run_replaces_the_outer_machine(void **state)
{
    (void)state;
    assert_int_equal(shell(SIM
                           "--gpus 3 -- sh -c '\"$KRM\" sim -- ls /dev/dri "
                           "/sys/bus/pci/devices/00fe:02:00.0 2>/dev/null; ls /dev/dri | wc -l'"),
                     0);
    assert_string_equal(shell_output, "/dev/dri:\ncard0\nrenderD128\n6\n");
    assert_int_equal(shell(SIM "-- sh -c '\"$KRM\" sim -- \"$OFFENDER\" 1 k; [ $? = 70 ]'"), 0);
}

static void the_library_is_found_wherever_it_is_installed(void **state)
{
    (void)state;
    assert_int_equal(
        shell("mkdir -p \"a: b/$BINDIR\" \"a: b/$LIBDIR\" && cp \"$KRM\" \"a: b/$BINDIR\""), 0);
    const char *run =
        "LD_LIBRARY_PATH=\"$LIBRARIES\" \"a: b/$BINDIR/krm\" sim -- sh -c '\"$OFFENDER\"'";
    assert_int_equal(shell("%s", run), 125);
    assert_said("libkermes-vgpu.so");
    assert_int_equal(shell("cp \"$VGPU\" \"a: b/$LIBDIR\" && %s && rm -r 'a: b'", run), 0);
    assert_string_equal(shell_output, "");
}

static void a_sanitized_program_runs(void **state)
{
    (void)state;
    if (shell("[ -n \"$SANITIZED\" ]")) {
        print_message("the compiler's address sanitizer is not installed\n");
        skip();
    }
    assert_int_equal(shell(SIM "-- \"$SANITIZED\""), 0);
    assert_string_equal(shell_output, "");
}

static void bad_options_are_explained(void **state)
{
    (void)state;
    static const struct {
        const char *options, *says;
        int status;
    } cases[] = {
        {"--chip gfx900", "gfx1201", 2},
        {"--chip gfx1100,", "no chip \"\"", 2},
        {"--gpus 9", "1 to 8", 2},
        {"--gpus -1", "1 to 8", 2},
        {"--chip gfx90a,gfx942 --gpus 1", "lists 2 GPUs", 2},
        {"--vram 12", "such as 512M", 2},
        {"--vram 99999999999999999T", "such as 512M", 2},
        {"--gtt 1Gx", "--gtt takes", 2},
        {"--kernel 5.4", "6.1,", 2},
        {"--kernel 6.1 --chip gfx1201", "--kernel 6.12", 2},
        {"--job-timeout nan", "takes seconds", 2},
        {"--fail CREATE", "--fail list", 2},
        {"--fail open:0", "from 1", 2},
        {"--fail open=EWHAT", "=ERRNO", 2},
        {"--frobnicate", "--frobnicate is not an option", 2},
        {"--report absent/r.json", "absent/r.json: No such file", 125},
        {"--report .", "Is a directory", 125},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        assert_int_equal(shell(SIM "%s -- touch ran", cases[i].options), cases[i].status);
        assert_said(cases[i].says);
    }
    assert_int_equal(shell(SIM "--chip"), 2);
    assert_said("--chip needs a value");
    assert_int_equal(shell(SIM), 2);
    assert_int_equal(shell("TMPDIR=absent " SIM "-- touch ran"), 125);
    assert_said("TMPDIR");
}

static void the_library_exports_only_libc_names(void **state)
{
    (void)state;
    assert_int_equal(
        shell("names() { nm -D --defined-only \"$1\" | sed 's/.* //; s/@.*//'; };"
              "libc=$(ldd \"$VGPU\" | sed -n 's/.*libc.so.6 => \\(.*\\) (.*/\\1/p');"
              "names \"$VGPU\" | grep -qx ioctl &&"
              "! names \"$VGPU\" | grep -vxF \"$(names \"$libc\")\" | grep -v '^__.*san'"),
        0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, check_nothing_is_left)
    const struct CMUnitTest tests[] = {
        TEST(the_programs_ending_is_passed_on),
        TEST(signals_reach_the_program),
        TEST(children_add_to_one_report),
        TEST(a_flood_of_violations_is_counted),
        TEST(injected_failures_are_counted),
        TEST(an_inner_run_replaces_the_outer_machine),
        TEST(the_library_is_found_wherever_it_is_installed),
        TEST(a_sanitized_program_runs),
        TEST(bad_options_are_explained),
        TEST(the_library_exports_only_libc_names),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
