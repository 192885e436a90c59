/* What random C kernels do not reach: float modes, the small formats, and transposing loads. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/vgpu/shader/cases.h"

static bool same(float a, float b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static float flush_unless(bool keep, float value)
{
    return keep || fabsf(value) >= FLT_MIN ? value : copysignf(0, value);
}

static float random_float(unsigned short seed[3], int least_power, int powers)
{
    return (float)ldexp(erand48(seed) * 2 - 1, least_power + (int)(nrand48(seed) % powers));
}

static void rounding_and_denormal_modes(void **state)
{
    (void)state;
    static const int host_modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    unsigned short seed[3] = {0};
    EACH_VARIANT (v) {
        for (uint32_t mode = 0; mode < 16; mode++) {
            uint32_t denormals = mode / 4;
            launch l = prepare_from(v, "formats", "modes", 1, mode % 4 | denormals << 4);
            float *rows = (float *)l.data;
            for (uint32_t i = 0; i < 2 * BLOCK; i++)
                rows[i] = i % 3 ? random_float(seed, -130, 8) : random_float(seed, -4, 8);
            assert_on(v, rig_clean(rig_run(&l.dispatch)));
            for (uint32_t i = 0; i < BLOCK; i++) {
                volatile float a = flush_unless(denormals & 1, rows[i]),
                               b = flush_unless(denormals & 1, rows[BLOCK + i]);
                fesetround(host_modes[mode % 4]);
                volatile float sum = a + b, product = a * b;
                fesetround(FE_TONEAREST);
                assert_on(v, same(rows[2 * BLOCK + i], flush_unless(denormals & 2, sum)));
                assert_on(v, same(rows[3 * BLOCK + i], flush_unless(denormals & 2, product)));
            }
        }
    }
}

/* From the tables in CDNA4 ISA 7.3 and RDNA4 ISA 7.5: the largest value fixes the rest. */
typedef struct small_format {
    unsigned sign, mantissa_bits, largest_code;
    float largest;
} small_format;

static const small_format ocp_bytes[] = {{0x80, 3, 0x7E, 448}, {0x80, 2, 0x7B, 57344}};
static const small_format cdna3_bytes[] = {{0x80, 3, 0x7F, 240}, {0x80, 2, 0x7F, 57344}};
static const small_format nibble = {0x8, 1, 0x7, 6};

static float steps_in(const small_format *f, unsigned code)
{
    unsigned unit = 1u << f->mantissa_bits, exponent = code >> f->mantissa_bits;
    return exponent ? ldexpf((float)(unit + (code & (unit - 1))), (int)exponent - 1) : (float)code;
}

static float value_of(const small_format *f, unsigned code)
{
    float magnitude = steps_in(f, code % f->sign) * (f->largest / steps_in(f, f->largest_code));
    return code & f->sign ? -magnitude : magnitude;
}

/* By search, with ties to the even code. */
static float nearest(const small_format *f, float value)
{
    unsigned best = 0;
    for (unsigned code = 1; code <= f->largest_code; code++) {
        float gain =
            fabsf(value_of(f, best) - fabsf(value)) - fabsf(value_of(f, code) - fabsf(value));
        if (gain > 0 || (gain == 0 && code % 2 == 0))
            best = code;
    }
    return copysignf(value_of(f, best), value);
}

static void check_bytes(const variant *v, const small_format formats[2], uint32_t first)
{
    launch l = prepare_from(v, "formats", "bytes", 1, 0);
    float *rows = (float *)l.data;
    unsigned short seed[3] = {(unsigned short)first};
    for (uint32_t i = 0; i < BLOCK; i++) {
        l.data[i] = (first + i) * 0x010100 | 0x55000055;
        rows[BLOCK + i] = i % 4 ? random_float(seed, -12, 19) : (float)i / 32;
    }
    assert_on(v, rig_clean(rig_run(&l.dispatch)));
    for (uint32_t i = 0; i < 2 * BLOCK; i++) {
        const small_format *f = &formats[i / BLOCK];
        uint32_t code = first + i % BLOCK,
                 narrowed = l.data[4 * BLOCK + i % BLOCK] >> i / BLOCK * 16;
        bool special =
            code % f->sign > f->largest_code || (formats == cdna3_bytes && code == f->sign);
        float widened = rows[2 * BLOCK + i], expected = nearest(f, rows[BLOCK + i % BLOCK]);
        assert_on(v, special ? !isfinite(widened) : same(widened, value_of(f, code)));
        assert_on(v, value_of(f, narrowed & 0xFF) == expected &&
                         value_of(f, narrowed >> 8 & 0xFF) == -expected);
    }
}

static void fp8_and_bf8(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        vgpu_family family = vgpu_chip_find(v->chip)->family;
        for (uint32_t first = 0; first < 256; first += BLOCK)
            if (family == VGPU_CDNA3 || family == VGPU_CDNA4 || family == VGPU_RDNA4)
                check_bytes(v, family == VGPU_CDNA3 ? cdna3_bytes : ocp_bytes, first);
    }
}

static const variant cdna4 = {"gfx950", 64}, rdna4 = {"gfx1201", 32};

static void scaled_fp4(void **state)
{
    (void)state;
    launch l = prepare_from(&cdna4, "formats", "scaled_nibbles", 1, 0);
    float *rows = (float *)l.data;
    for (uint32_t i = 0; i < BLOCK; i++)
        rows[BLOCK + i] = (float)i / 2 - 32;
    assert_true(rig_clean(rig_run(&l.dispatch)));
    for (uint32_t i = 0; i < BLOCK; i++) {
        assert_int_equal(l.data[2 * BLOCK + i] & 0xFFF0FFFF, 0xAA10AAAA);
        assert_true(rows[3 * BLOCK + i] == 4 * nearest(&nibble, rows[BLOCK + i] / 4));
    }
}

static void scaled_matrix(void **state)
{
    (void)state;
    launch l = prepare_from(&cdna4, "formats", "scaled_matrix", 1, 0);
    for (uint32_t lane = 0; lane < BLOCK; lane++)
        l.data[lane] = (127 + lane % 5) << 8 | (127 - lane % 3) << 16;
    assert_true(rig_clean(rig_run(&l.dispatch)));
    for (int at = 0; at < 256; at++) {
        int row = at / 64 * 4 + at % 4, column = at / 4 % 16;
        float expected = 0;
        for (int block = 0; block < 4; block++)
            expected += ldexpf(32, (16 * block + row) % 5 - (16 * block + column) % 3);
        assert_true(((float *)l.data)[2 * BLOCK + at] == expected);
    }
}

/* Each group of lanes loads a row-major matrix of 8 rows, and each lane must get one column. */
static void check_transpose(const variant *v, uint32_t columns)
{
    launch l = prepare_from(v, "formats", "transpose_bytes", 1, 0);
    uint8_t *in = (uint8_t *)l.data, *out = in + 8 * BLOCK;
    for (uint32_t i = 0; i < 8 * BLOCK; i++)
        in[i] = (uint8_t)(i % 251);
    assert_on(v, rig_clean(rig_run(&l.dispatch)));
    for (uint32_t lane = 0; lane < BLOCK; lane++)
        for (uint32_t row = 0; row < 8; row++)
            assert_on(v, out[8 * lane + row] ==
                             in[(lane / columns * 8 + row) * columns + lane % columns]);
}

static void transposing_loads(void **state)
{
    (void)state;
    check_transpose(&cdna4, 16);
    check_transpose(&rdna4, 8);
}

static void dot_products_flush_denormals_on_cdna(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_from(v, "formats", "dot", 1, 0);
        l.data[0] = 0x04000200; /* the least normal value, and half of it */
        l.data[1] = 0x02000400;
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        const float *sums = (float *)l.data + BLOCK, expected = is_cdna(v) ? 0x1p-14f : 0x1.8p-14f;
        assert_on(v, sums[0] == expected && sums[1] == expected);
    }
}

static void an_fp16_constant_of_255_is_a_value(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        /* 2^-7 squared is the least normal value, 0x400. */
        launch l = prepare_from(v, "formats", "constant_255", 1, 0x2000);
        assert_on(v, rig_clean(rig_run(&l.dispatch)) && l.data[0] == 0x4FF);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_and_denormal_modes),
        cmocka_unit_test(dot_products_flush_denormals_on_cdna),
        cmocka_unit_test(an_fp16_constant_of_255_is_a_value),
        cmocka_unit_test(fp8_and_bf8),
        cmocka_unit_test(scaled_fp4),
        cmocka_unit_test(scaled_matrix),
        cmocka_unit_test(transposing_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
