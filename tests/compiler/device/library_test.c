/* Runs the kernels that check themselves, and checks fp8 against the formats' definitions. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/compiler/device/checks.h"
#include "tests/compiler/device/rig.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static void run_checks(krm_module *module, const char *const *kernels)
{
    check_results results, *on_device = device_memory(sizeof results);
    for (; *kernels; kernels++) {
        assert_ok(krm_fill(stream, on_device, 0, sizeof results));
        launch(module, *kernels, dim(BLOCKS), dim(THREADS), (void *[]){&on_device});
        assert_ok(krm_copy(stream, &results, on_device, sizeof results));
        if (results.failed_line)
            fail_msg("%s failed the check on line %u", *kernels, results.failed_line);
        assert_int_equal(results.finished, BLOCKS * THREADS);
    }
}

static double fp8_value(unsigned code, int format)
{
    int fraction_bits = format % 2 ? 2 : 3, bias = (format % 2 ? 15 : 7) + format / 2;
    int exponent = (int)(code & 0x7F) >> fraction_bits, fraction = (int)code % (1 << fraction_bits);
    double sign = code & 0x80 ? -1 : 1;
    if (format >= 2 ? code == 0x80 : format == 0 && (code & 0x7F) == 0x7F)
        return NAN;
    if (format == 1 && exponent == 31)
        return fraction ? NAN : sign * INFINITY;
    return sign * (exponent
                       ? ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits)
                       : ldexp(fraction, 1 - bias - fraction_bits));
}

static unsigned nearest_fp8(float value, int format)
{
    double magnitude = fmin(fabsf(value), 1e6);
    unsigned best = 0;
    for (unsigned code = 1; code < 128 && isfinite(fp8_value(code, format)); code++) {
        double gain =
            fabs(fp8_value(best, format) - magnitude) - fabs(fp8_value(code, format) - magnitude);
        if (gain > 0 || (gain == 0 && code % 2 == 0))
            best = code;
    }
    return signbit(value) && (best || format < 2) ? best | 0x80 : best;
}

/* Every code, and floats on and beside every value and midpoint of the four formats. */
static void check_fp8(krm_module *module)
{
    enum { COUNT = 4096 };
    float *in = host_memory(COUNT * sizeof *in), *values = host_memory(COUNT * sizeof(float[4]));
    uint8_t *codes = host_memory(COUNT * 4);
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t bits = ((107 << 4) + i / 6) * (1 << 19) + i % 3 - 1 + (i % 6 / 3 << 31);
        memcpy(&in[i], &bits, sizeof bits);
    }
    memcpy(in, (float[]){0.0f, -0.0f, INFINITY, -INFINITY, NAN, 1e-44f}, sizeof(float[6]));
    launch(module, "convert_fp8", dim(COUNT / 256), dim(256), (void *[]){&in, &codes, &values});
    assert_ok(krm_stream_sync(stream));
    for (unsigned i = 0; i < COUNT * 4; i++) {
        int format = (int)i % 4;
        float wanted = (float)fp8_value(i / 4 % 256, format);
        assert_true(isnan(wanted) ? isnan(values[i])
                                  : wanted == values[i] && !signbit(wanted) == !signbit(values[i]));
        if (isnan(in[i / 4]))
            assert_true(isnan(fp8_value(codes[i], format)));
        else
            assert_int_equal(codes[i], nearest_fp8(in[i / 4], format));
    }
}

static void check_c(const char *flag)
{
    krm_module *module = module_from_file("library.device.c", LIST("-Wall", "-Wextra", flag));
    run_checks(module, LIST("shuffles", "reductions", "atomics", "c_library", "backend_faults"));
    check_fp8(module);
}

static void c_kernels(void **state)
{
    (void)state;
    check_c(NULL);
}

static void cuda_warps(void **state)
{
    (void)state;
    run_checks(module_from_file("warps.cu", NULL), LIST("shuffles", "votes", "groups"));
}

static void hip_warps_in_a_cu_file(void **state)
{
    (void)state;
    run_checks(module_from_file("warps.cu", LIST("-DAS_HIP")), LIST("shuffles", "votes", "groups"));
}

static void cuda_language(void **state)
{
    (void)state;
    run_checks(module_from_file("language.cu", NULL),
               LIST("memory", "barrier_atop_loop", "atomics", "integers", "reals", "small_floats",
                    "_Z6scaledILi1E13check_resultsEvPT0_"));
}

static void hip_language(void **state)
{
    (void)state;
    run_checks(module_from_file("language.hip", NULL), LIST("extensions"));
}

static void other_flags(void **state)
{
    (void)state;
    check_c("-O0");
    check_c("-mwavefrontsize64");
    run_checks(module_from_file("warps.cu", LIST("-O0", "-g")), LIST("shuffles", "votes"));
}

/* The argument is a pattern for the tests to leave out. */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(c_kernels),     device_test(cuda_warps),   device_test(hip_warps_in_a_cu_file),
        device_test(cuda_language), device_test(hip_language), device_test(other_flags),
    };
    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
