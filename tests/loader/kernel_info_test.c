/* Attributes, occupancy, and launches that are checked against a kernel's metadata. */
#include <kermes/interop.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/loader/files.h"
#include "tests/loader/launch_caller.h"

static krm_kernel_info info_of(const krm_kernel *kernel)
{
    krm_kernel_info info;
    assert_ok(krm_kernel_query(kernel, &info));
    return info;
}

static krm_occupancy occupancy_of(const krm_kernel *kernel, uint32_t threads, uint32_t shared)
{
    krm_occupancy occupancy;
    assert_ok(krm_kernel_occupancy(kernel, threads, shared, &occupancy));
    return occupancy;
}

static void attributes_are_those_of_the_source(void **state)
{
    (void)state;
    krm_kernel_info reverse = info_of(kernel_from("v6", "reverse"));
    assert_string_equal(reverse.name, "reverse");
    assert_int_equal(reverse.max_threads, 128);
    assert_int_equal(reverse.wave_size, chip_is_cdna() ? 64 : 32);
    assert_int_equal(reverse.shared_bytes, 4 * STATIC_SHARED_WORDS);
    assert_int_equal(reverse.scratch_bytes, 0);
    assert_int_equal(reverse.arg_count, 2);
    assert_int_equal(reverse.packed_size, 12);
    uint32_t offset, size;
    assert_ok(krm_kernel_argument(kernel_from("v6", "reverse"), 1, &offset, &size));
    assert_true(offset == 8 && size == 4);
    assert_refused(krm_kernel_argument(kernel_from("v6", "reverse"), 2, &offset, &size),
                   KRM_ERR_INVALID, "no argument 2");
    assert_in_range(info_of(kernel_from("v6", "private_300")).scratch_bytes, 1200, 1232);
    assert_in_range(info_of(kernel_from("unoptimised", "recursive")).scratch_bytes, 4096, 4400);
    krm_device_set_stack(device, 8192);
    assert_in_range(info_of(kernel_from("unoptimised", "recursive")).scratch_bytes, 8192, 8500);
    assert_refused(krm_kernel_query(NULL, &reverse), KRM_ERR_INVALID, "NULL");
}

static uint32_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    assert_non_null(at);
    return (uint32_t)strtoul(at + strlen(label), NULL, 10);
}

static krm_module *load_built(const char *name)
{
    static file code;
    krm_module *module;
    read_built(&code, "%s.%s.co", name, chip_name());
    assert_ok(krm_module_load(device, code.bytes, code.size, &module));
    return module;
}

static void compare_with_llvm(const char *build)
{
    static file assembly;
    read_built(&assembly, "%s.%s.s", build, chip_name());
    krm_module *module = load_built(build);
    int kernels = 0;
    for (const char *at = assembly.bytes; (at = strstr(at + 1, ".amdhsa_kernel ")); kernels++) {
        char name[64];
        krm_kernel *kernel;
        assert_int_equal(sscanf(at, "%*s %63s", name), 1);
        assert_ok(krm_module_kernel(module, name, &kernel));
        krm_kernel_info info = info_of(kernel);
        uint32_t wanted = number_after(at, "; Occupancy: ");
        uint32_t waves = occupancy_of(kernel, info.max_threads, 0).waves_per_simd;
        if (waves != wanted)
            fail_msg("%s in %s has %u waves on a SIMD, and LLVM says %u", name, build, waves,
                     wanted);
        assert_in_range(info.vgprs - number_after(at, "; NumVGPRsForWavesPerEU: "), 0, 7);
    }
    assert_in_range(kernels, 20, 21);
}

static void occupancy_is_what_llvm_reports(void **state)
{
    (void)state;
    compare_with_llvm("occupancy");
    if (!chip_is_cdna())
        compare_with_llvm("occupancy_wave64_cu");
}

static void dynamic_shared_memory_counts_too(void **state)
{
    (void)state;
    const krm_device_info *info = krm_device_get_info(device);
    krm_kernel *reverse = kernel_from("v6", "reverse");
    uint32_t most = info->max_shared_bytes - 4 * STATIC_SHARED_WORDS;
    uint32_t half = most - info->max_shared_bytes / 2;
    assert_int_equal(occupancy_of(reverse, 128, most).blocks, info->compute_units);
    assert_int_equal(occupancy_of(reverse, 128, half).blocks, 2 * info->compute_units);
    assert_true(occupancy_of(reverse, 128, half + 1).blocks < 2 * info->compute_units);
    assert_int_equal(occupancy_of(reverse, 128, most + 1).blocks, 0);
    assert_int_equal(occupancy_of(reverse, 128, UINT32_MAX).blocks, 0);
    assert_int_equal(occupancy_of(reverse, 129, 0).waves_per_simd, 0);
    krm_occupancy occupancy;
    assert_refused(krm_kernel_occupancy(reverse, 0, 0, &occupancy), KRM_ERR_INVALID, "0 threads");
}

static void check_caller(const launch_caller *caller)
{
    krm_kernel *echo = kernel_from("v6", "echo"), *nothing = kernel_from("v6", "nothing");
    echoed *out = host_memory(sizeof *out), values = {out, 7, .bundle = {{1, [24] = 25}}};
    uint32_t evaluations = 40;
    assert_ok(caller->echo(stream, echo, &values, &evaluations));
    assert_ok(caller->pass_nothing(stream, nothing));
    geometry(*places)[60] = host_memory(sizeof *places);
    assert_ok(
        caller->pass_an_array(stream, kernel_from("v6", "where"), (krm_dim3){1, 2, 3}, places));
    assert_ok(krm_stream_sync(stream));
    assert_true(out->byte == 7 && out->half == 0xBEEF && out->real == 2.5);
    assert_memory_equal(&out->bundle, &values.bundle, sizeof values.bundle);
    assert_int_equal(out->last, 41);
    assert_int_equal(evaluations, 41);
    assert_memory_equal((*places)[59].packet_threads, ((uint32_t[]){10, 2, 3}), 12);

    assert_refused(caller->echo_a_float(stream, echo, &values), KRM_ERR_INVALID,
                   "\"echo\" was given 4 bytes as argument 4, `2.5f`; it takes 8");
    assert_refused(caller->pass_nothing(stream, echo), KRM_ERR_INVALID, "0 arguments; it takes 6");
    assert_refused(caller->pass_the_most(stream, echo), KRM_ERR_INVALID, "32 arguments");
    assert_refused(caller->pass_nothing(stream, NULL), KRM_ERR_INVALID, "NULL");
}

static void the_launch_macro_checks_its_values(void **state)
{
    (void)state;
    check_caller(&c_caller);
    check_caller(&cxx_caller);
    uint32_t *log = host_memory(sizeof *log);
    assert_refused(KRM_LAUNCH(stream, kernel_from("v6", "record"), 1, 1, 0, log, sizeof *log, 1),
                   KRM_ERR_INVALID, "8 bytes as argument 2, `sizeof *log`; it takes 4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(attributes_are_those_of_the_source),
        device_test(occupancy_is_what_llvm_reports),
        device_test(dynamic_shared_memory_counts_too),
        device_test(the_launch_macro_checks_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
