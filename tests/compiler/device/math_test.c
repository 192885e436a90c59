/* Measures each math function against the C library's long double. With a count of inputs as its
 * argument, it prints the errors as a table. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/compiler/device/math_functions.h"
#include "tests/compiler/device/rig.h"
#include "tests/seeded.h"

static uint32_t count = 2048;
static bool print_table;

/* Newer C libraries have these three. */
#define rsqrtl our_rsqrt
#define sinpil our_sinpi
#define cospil our_cospi

static long double rsqrtl(long double x)
{
    return 1 / sqrtl(x);
}

static long double sinpil(long double x)
{
    long double turn = remainderl(x, 2);
    return sinl(M_PIl * (fabsl(turn) > 0.5L ? copysignl(1, turn) - turn : turn));
}

static long double cospil(long double x)
{
    return sinpil(0.5L - fabsl(remainderl(x, 2)));
}

#define REFERENCE(name, operands, ...)                            \
    static long double exact_##name(long double x, long double y) \
    {                                                             \
        (void)y;                                                  \
        return name##l OPERANDS_##operands(x, y);                 \
    }
MEASURED_FUNCTIONS(REFERENCE)

static const struct function {
    const char *name;
    long double (*exact)(long double, long double);
    double bounds[2];
} functions[] = {
#define ROW(name, operands, ...) {#name, exact_##name, {__VA_ARGS__}},
    MEASURED_FUNCTIONS(ROW)};

static const double special[] = {
    0,  -0.0,     1,         -1,  2,       -2,           0.5,     3,
    -3, INFINITY, -INFINITY, NAN, FLT_MAX, FLT_TRUE_MIN, DBL_MAX, DBL_TRUE_MIN};

/* Every pair of special values; then in turn any exponent, and sizes up to 1, 8, 128 and 1,024. */
static double choose_input(uint32_t i, bool second, bool wide)
{
    if (i < KRM_COUNT(special) * KRM_COUNT(special))
        return special[second ? i / KRM_COUNT(special) : i % KRM_COUNT(special)];
    double unit = drand48() * 2 - 1 + ldexp(drand48(), -47);
    int range = wide ? 2100 : 280, exponent = (int)random_below((uint32_t)range);
    double value = ldexp(unit, (int[]){exponent - range / 2 - 12, 0, 3, 7, 10}[i % 5]);
    return second && i % 3 == 0 ? round(value) : value; /* for powers of negative numbers */
}

static double ulps(double got, long double exact, bool wide)
{
    double rounded = wide ? (double)exact : (float)exact;
    if (isnan(rounded) || isnan(got))
        return isnan(rounded) && isnan(got) ? 0 : INFINITY;
    if (got == rounded && (isinf(got) || exact == 0))
        return 0;
    int exponent = KRM_MAX(ilogbl(exact), (wide ? DBL_MIN_EXP : FLT_MIN_EXP) - 1);
    return (double)ldexpl(fabsl(got - exact), (wide ? DBL_MANT_DIG : FLT_MANT_DIG) - 1 - exponent);
}

static double element(const void *array, uint32_t i, bool wide)
{
    return wide ? ((const double *)array)[i] : ((const float *)array)[i];
}

static double worst_error(krm_module *module, const struct function *function, bool wide,
                          void *const arrays[3])
{
    char name[32];
    snprintf(name, sizeof name, "apply_%s%s", function->name, wide ? "" : "f");
    launch(module, name, dim(count / 256), dim(256),
           (void *[]){(void *)&arrays[0], (void *)&arrays[1], (void *)&arrays[2]});
    assert_ok(krm_stream_sync(stream));
    double worst = 0, worst_x = 0, worst_y = 0, worst_got = 0;
    for (uint32_t i = 0; i < count; i++) {
        double x = element(arrays[0], i, wide), y = element(arrays[1], i, wide);
        double got = element(arrays[2], i, wide), error = ulps(got, function->exact(x, y), wide);
        /* Its zeros lie there, and only its absolute error is small. */
        if (function->exact == exact_lgamma && x < 0 && isfinite(got) && fabs(got) < 8)
            error = (double)fabsl(got - lgammal(x)) / (8 * (wide ? DBL_EPSILON : FLT_EPSILON));
        if (error > worst)
            worst = error, worst_x = x, worst_y = y, worst_got = got;
    }
    if (worst > function->bounds[wide])
        print_error("%s(%a, %a) gave %a, which is %g ulps out\n", name, worst_x, worst_y, worst_got,
                    worst);
    return worst;
}

static void errors_are_within_bounds(void **state)
{
    (void)state;
    krm_module *module = module_from_file("math.device.c", NULL);
    void *arrays[2][3];
    srand48(1);
    for (int wide = 0; wide < 2; wide++)
        for (int operand = 0; operand < 3; operand++) {
            void *array = arrays[wide][operand] = host_memory(count * sizeof(double));
            for (uint32_t i = 0; i < count; i++)
                if (wide)
                    ((double *)array)[i] = choose_input(i, operand, wide);
                else
                    ((float *)array)[i] = (float)choose_input(i, operand, wide);
        }
    int beyond = 0;
    for (const struct function *f = functions; f < functions + KRM_COUNT(functions); f++) {
        double narrow = worst_error(module, f, false, arrays[0]);
        double wide = worst_error(module, f, true, arrays[1]);
        beyond += narrow > f->bounds[0] || wide > f->bounds[1];
        if (print_table)
            printf("| `%s` | %.1f | %.1f |\n", f->name, ceil(narrow * 10) / 10,
                   ceil(wide * 10) / 10);
    }
    assert_int_equal(beyond, 0);
}

/* The hardware's sine has no right digit at 1e9, and its power is NaN for a negative base. */
static void intrinsics_in_ir_are_accurate(void **state)
{
    (void)state;
    krm_module *module = module_from_file("intrinsics.ll", NULL);
    float *values = host_memory(sizeof(float[8]));
    memcpy(values, (float[]){1e9f, -2, 3}, sizeof(float[3]));
    launch(module, "intrinsics", dim(1), dim(1), (void *[]){&values});
    assert_ok(krm_stream_sync(stream));
    const double wanted[] = {sin(1e9), sin(-2), -8, -8, sin(1e9), cos(1e9)};
    for (size_t i = 0; i < KRM_COUNT(wanted); i++)
        assert_true(fabs(values[i] - wanted[i]) < 2e-7);
}

int main(int argc, char **argv)
{
    if ((print_table = argc > 1))
        count = (uint32_t)krm_align_up(strtoul(argv[1], NULL, 0), 256);
    const struct CMUnitTest tests[] = {
        device_test(errors_are_within_bounds),
        device_test(intrinsics_in_ir_are_accurate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
