/* Norms, softmax, arithmetic, casts and embeddings. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "tests/ops/layers_case.h"
#include "tests/seeded.h"

/* What a short chain of fp32 operations, or a tree of sums, may lose. */
#define CHAIN_ROUNDING (16 * 0x1p-24)

enum { X, RESIDUAL, WEIGHT, BIAS, Y, SUM, NORM_TENSORS };

static double value_or(const operand *tensor, const int64_t at[4], double otherwise)
{
    return tensor->bytes ? array_get(&tensor->host, at) : otherwise;
}

static const krm_tensor *if_created(const operand *tensor)
{
    return tensor->gpu.rank ? &tensor->gpu : NULL;
}

/* Of all rows, before an op in place overwrites them. The caller frees it. */
static double *sums_of(const operand *x, const operand *other)
{
    const int64_t *shape = x->host.shape;
    double *sums =
        test_calloc((size_t)(shape[0] * shape[1] * shape[2] * shape[3]) + 1, sizeof *sums);
    size_t count = 0;
    EACH_INDEX(at, shape) sums[count++] = array_get(&x->host, at) + value_or(other, at, 0);
    return sums;
}

static deviation norm_deviation(const operand t[NORM_TENSORS], const double *x, const operand *y,
                                const operand *total, bool centred, double epsilon)
{
    deviation error = {0};
    int64_t columns = y->host.shape[3];
    double mean = 0, scale = 0, size = 0;
    EACH_INDEX(at, y->host.shape)
    {
        if (at[3] == 0) {
            double variance = mean = size = 0;
            for (int64_t i = 0; i < columns && centred; i++) {
                mean += x[i] / (double)columns;
                size = fmax(size, fabs(x[i]));
            }
            for (int64_t i = 0; i < columns; i++)
                variance += (x[i] - mean) * (x[i] - mean) / (double)columns;
            scale = 1 / sqrt(variance + epsilon);
        }
        double weight = value_or(&t[WEIGHT], at, 1), bias = value_or(&t[BIAS], at, 0);
        double normal = (*x - mean) * scale;
        /* Rounding x moves it, the mean and the deviation by a share of the largest x. */
        double slack = fabs(weight) * (fabs(normal) + size * scale * (1 + fabs(normal)));
        compare(&error, &y->host, at, normal * weight + bias,
                CHAIN_ROUNDING * (slack + fabs(bias)));
        if (total->bytes)
            compare(&error, &total->host, at, *x, 0x1p-24 * fabs(*x));
        x++;
    }
    return error;
}

static void check_norm(const int64_t shape[4], bool centred)
{
    operand t[NORM_TENSORS] = {0};
    bool sum_in_place = random_below(3) == 0;
    create_random(&t[X], random_float(), shape, random_below(2) ? 3 : 0.01, false);
    for (int i = RESIDUAL; i <= BIAS; i++)
        if (random_below(3))
            create_random(&t[i], random_float(), shape, 2, i != RESIDUAL || !sum_in_place);
    operand *y = &t[random_below(3) ? Y : X], *total = &t[sum_in_place ? RESIDUAL : SUM];
    if (y == &t[Y])
        create_blank(y, random_float(), shape);
    if (!sum_in_place && random_below(2))
        create_blank(total, random_float(), shape);
    double *x = sums_of(&t[X], &t[RESIDUAL]);
    float epsilon = random_below(2) ? 1e-5f : 0.1f;
    krm_norm_options options = {sizeof options, if_created(&t[BIAS]), if_created(&t[RESIDUAL]),
                                if_created(total)};
    assert_ok((centred ? krm_layer_norm : krm_rms_norm)(stream, &t[X].gpu, if_created(&t[WEIGHT]),
                                                        epsilon, &y->gpu, &options));
    fetch(y);
    fetch(total);
    assert_within_bound(norm_deviation(t, x, y, total, centred, epsilon),
                        centred ? "LayerNorm" : "RMSNorm", shape);
    test_free(x);
    release(t, NORM_TENSORS);
}

static void norms_match_the_reference(void **state)
{
    (void)state;
    srand48(30);
    check_norm((int64_t[]){1, 1, 1, 70001}, true);
    check_norm((int64_t[]){1, 1, 2, 40000}, false);
    for (int round = 0; round < layer_rounds(60); round++) {
        int64_t shape[4];
        random_shape(shape);
        check_norm(shape, round % 2);
    }
}

/* The mean of the squares less the square of the mean would leave no digit of this variance. */
static void a_large_mean_costs_no_precision(void **state)
{
    (void)state;
    enum { COLUMNS = 1000 };
    float *x = host_memory(COLUMNS * sizeof *x);
    for (int i = 0; i < COLUMNS; i++)
        x[i] = i % 2 ? 10001 : 9999;
    const krm_tensor *row = TENSOR(x, KRM_F32, COLUMNS);
    assert_ok(krm_layer_norm(stream, row, NULL, 0, row, NULL));
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < COLUMNS; i++)
        assert_true(fabsf(x[i] - (i % 2 ? 1.0f : -1.0f)) < 3e-3f);
}

static deviation softmax_deviation(const double *x, const array *y, double scale, bool logarithm)
{
    deviation error = {0};
    double peak = 0, mass = 0;
    EACH_INDEX(at, y->shape)
    {
        if (at[3] == 0) {
            peak = -INFINITY;
            mass = 0;
            for (int64_t i = 0; i < y->shape[3]; i++)
                peak = fmax(peak, x[i]);
            for (int64_t i = 0; i < y->shape[3]; i++)
                mass += exp((x[i] - peak) * scale);
        }
        double logit = *x++, exact = (logit - peak) * scale - log(mass);
        double slack = CHAIN_ROUNDING * (2 + fabs(exact));
        if (logit == -INFINITY)
            assert_true(array_get(y, at) == (logarithm ? -INFINITY : 0));
        else if (logarithm)
            compare(&error, y, at, exact, slack);
        else
            compare(&error, y, at, exp(exact), exp(exact) * slack + 0x1p-126);
    }
    return error;
}

static void check_softmax(const int64_t shape[4], double amplitude, bool logarithm)
{
    operand t[2] = {0}, *y = &t[random_below(3) != 0];
    create_random(&t[0], amplitude > 1e4 ? KRM_BF16 : random_float(), shape, amplitude, false);
    if (t[0].bytes && random_below(2)) {
        /* A mask, which may leave nothing of a row. */
        int64_t kept = 0;
        EACH_INDEX(at, shape)
        {
            kept = at[3] ? kept : random_below(4) ? 1 + random_below((uint32_t)shape[3]) : 0;
            if (at[3] >= kept)
                array_set(&t[0].host, at, -INFINITY);
        }
        operand_upload(&t[0]);
    }
    if (y != t)
        create_blank(y, random_float(), shape);
    double *x = sums_of(&t[0], &(operand){0});
    krm_softmax_options options = {sizeof options, random_below(2) ? 0 : 0.3f, .log = logarithm};
    assert_ok(krm_softmax(stream, &t[0].gpu, &y->gpu, &options));
    fetch(y);
    assert_within_bound(
        softmax_deviation(x, &y->host, options.scale != 0 ? options.scale : 1, logarithm),
        "softmax", shape);
    test_free(x);
    release(t, 2);
}

static void softmax_matches_the_reference(void **state)
{
    (void)state;
    srand48(31);
    check_softmax((int64_t[]){1, 1, 1, 150001}, 10, false);
    check_softmax((int64_t[]){1, 2, 1, 33000}, 10, true);
    check_softmax((int64_t[]){1, 1, 5, 300}, 3e38, false);
    /* Only with a row for each CU does a block take a long row in several passes. */
    if (on_chip("gfx1103"))
        check_softmax((int64_t[]){1, 1, 13, 33000}, 10, false);
    for (int round = 0; round < layer_rounds(45); round++) {
        int64_t shape[4];
        random_shape(shape);
        check_softmax(shape, random_below(3) ? 4 : 200, round % 3 == 0);
    }
}

static void a_nan_spoils_only_its_own_row(void **state)
{
    (void)state;
    static const float logits[] = {1, NAN, 2, 3, 1, 1, 1, 1, 1, INFINITY, 2, 3};
    float *y = host_memory(sizeof logits);
    assert_ok(krm_softmax(stream, TENSOR(upload(logits, sizeof logits), KRM_F32, 3, 4),
                          TENSOR(y, KRM_F32, 3, 4), NULL));
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < 12; i++)
        assert_true(i / 4 == 1 ? y[i] == 0.25f : isnan(y[i]));
}

static void activations_match_the_reference(void **state)
{
    (void)state;
    srand48(32);
    for (int round = 0; round < layer_rounds(30); round++) {
        int64_t shape[4];
        random_shape(shape);
        operand t[3] = {0};
        create_random(&t[0], random_float(), shape, random_below(3) ? 6 : 200, true);
        if (random_below(4))
            create_random(&t[1], random_float(), shape, 3, true);
        create_blank(&t[2], random_float(), shape);
        krm_activation activation = (krm_activation)(round % (KRM_SILU + 1));
        assert_ok(krm_activate(stream, activation, &t[0].gpu, if_created(&t[1]), &t[2].gpu));
        fetch(&t[2]);
        assert_within_bound(activation_deviation(activation, &t[0].host,
                                                 t[1].bytes ? &t[1].host : NULL, &t[2].host),
                            "an activation", shape);
        release(t, 3);
    }
}

static double apply(krm_operator operation, double a, double b)
{
    double results[] = {a + b, a - b, a * b, a / b, fmin(a, b), fmax(a, b)};
    return isnan(a) || isnan(b) ? NAN : results[operation - KRM_ADD];
}

static double apply_to_integers(krm_operator operation, int64_t a, int64_t b)
{
    int64_t results[] = {a + b, a - b, a * b, 0, KRM_MIN(a, b), KRM_MAX(a, b)};
    return (int32_t)results[operation - KRM_ADD];
}

static void check_arithmetic(krm_operator operation, const int64_t shape[4], bool integers)
{
    operand t[3] = {0}, *c = &t[random_below(3) ? 2 : 0];
    create_random(&t[0], integers ? KRM_I32 : random_float(), shape, 5, c != t);
    create_random(&t[1], integers ? KRM_I32 : random_float(), shape, 5, true);
    for (int i = 0; i < 2 && t[i].bytes && !integers; i++) {
        EACH_INDEX(at, t[i].host.shape)
        if (!random_below(50) || fabs(array_get(&t[i].host, at)) < 0.01)
            array_set(&t[i].host, at, NAN);
        operand_upload(&t[i]);
    }
    if (c != t)
        create_blank(c, integers ? KRM_I32 : random_float(), shape);
    double *exact = calloc((size_t)(shape[0] * shape[1] * shape[2] * shape[3]) + 1, sizeof *exact);
    size_t count = 0;
    EACH_INDEX(at, shape)
    {
        double a = array_get(&t[0].host, at), b = array_get(&t[1].host, at);
        exact[count++] = integers ? apply_to_integers(operation, (int64_t)a, (int64_t)b)
                                  : apply(operation, a, b);
    }
    assert_ok(krm_elementwise(stream, operation, &t[0].gpu, &t[1].gpu, &c->gpu));
    fetch(c);
    deviation error = {0};
    int64_t at[4] = {0};
    for (size_t i = 0; i < count; i++, next_index(at, shape)) {
        if (isnan(exact[i]))
            assert_true(isnan(array_get(&c->host, at)));
        else
            compare(&error, &c->host, at, exact[i], integers ? 0 : 0x1p-24 * fabs(exact[i]));
    }
    assert_within_bound(error, "arithmetic", shape);
    free(exact);
    release(t, 3);
}

static void arithmetic_matches_the_reference(void **state)
{
    (void)state;
    srand48(33);
    for (int round = 0; round < layer_rounds(54); round++) {
        int64_t shape[4];
        random_shape(shape);
        krm_operator operation = KRM_ADD + round % KRM_MAXIMUM;
        check_arithmetic(operation, shape, round / KRM_MAXIMUM % 3 == 1 && operation != KRM_DIVIDE);
    }
}

static double value_of_code(krm_dtype type, uint32_t code)
{
    return array_get(&(array){.data = &code, .dtype = type}, (int64_t[4]){0});
}

/* Searches the codes, whose values rise with them. */
static double nearest(krm_dtype type, double value)
{
    uint32_t low = 0, high = type == KRM_F16       ? 0x7BFF
                             : type == KRM_BF16    ? 0x7F7F
                             : type == KRM_F8_E4M3 ? 0x7E
                             : type == KRM_F8_E5M2 ? 0x7B
                                                   : 0x7F;
    double size = fabs(value), top = value_of_code(type, high);
    if (type <= KRM_BF16 && size >= top + (top - value_of_code(type, high - 1)) / 2)
        return copysign(INFINITY, value);
    while (high - low > 1)
        *(value_of_code(type, (low + high) / 2) <= size ? &low : &high) = (low + high) / 2;
    double below = value_of_code(type, low), above = value_of_code(type, high);
    double middle = (below + above) / 2;
    return copysign(size < middle || (size == middle && low % 2 == 0) ? below : above, value);
}

static double converted(krm_dtype type, float value)
{
    double limit = type == KRM_I8 ? 0x1p7 : 0x1p31;
    if (type == KRM_I8 || type == KRM_I32)
        return isnan(value) ? 0 : fmin(fmax(truncf(value), -limit), limit - 1);
    return type == KRM_F32 || isnan(value) ? value : nearest(type, value);
}

static void assert_converted(const array *x, const int64_t from[4], const operand *scale,
                             const array *y, const int64_t to[4])
{
    if (x->dtype == y->dtype && !scale->bytes) {
        assert_memory_equal(array_element(x, from), array_element(y, to), element_bytes(x->dtype));
        return;
    }
    float value = (float)array_get(x, from);
    uint8_t code = *(uint8_t *)array_element(x, from);
    if (x->dtype == KRM_F8_E5M2 && code % 0x80 == 0x7C)
        value = code > 0x80 ? -INFINITY : INFINITY;
    double wanted = converted(y->dtype, value * (float)value_or(scale, to, 1));
    double got = array_get(y, to);
    if (got != wanted && !(isnan(got) && isnan(wanted)))
        fail_msg("%a of type %d became %a of type %d, and not %a", value, x->dtype, got, y->dtype,
                 wanted);
}

/* Half of the elements are any bits at all, and the others are in every type's range. */
static void create_varied(operand *out, krm_dtype type, const int64_t shape[4], bool broadcasts)
{
    create_random(out, type, shape, 20, broadcasts);
    EACH_INDEX(at, out->host.shape)
    if (random_below(2))
        random_bytes(array_element(&out->host, at), element_bytes(type));
    if (out->bytes)
        operand_upload(out);
}

static void check_conversion(krm_dtype from, krm_dtype to, const int64_t shape[4], bool scaled)
{
    operand t[3] = {0};
    create_varied(&t[0], from, shape, true);
    if (scaled)
        create_random(&t[1], random_float(), shape, 4, true);
    create_blank(&t[2], to, shape);
    assert_ok(krm_convert(stream, &t[0].gpu, if_created(&t[1]), &t[2].gpu));
    fetch(&t[2]);
    EACH_INDEX(at, shape) assert_converted(&t[0].host, at, &t[1], &t[2].host, at);
    release(t, 3);
}

static krm_dtype random_type(void)
{
    return KRM_F16 + random_below(KRM_F8_E5M2_FNUZ);
}

static void conversions_are_exact(void **state)
{
    (void)state;
    srand48(34);
    const int64_t row[] = {1, 1, 1, 2000};
    for (krm_dtype type = KRM_F16; type <= KRM_F8_E5M2_FNUZ; type++) {
        check_conversion(type, KRM_F32, row, false);
        check_conversion(KRM_BF16, type, row, false);
    }
    for (int round = 0; round < layer_rounds(60); round++) {
        int64_t shape[4];
        random_shape(shape);
        krm_dtype from = random_type();
        check_conversion(from, round % 3 ? random_type() : from, shape, round % 4 == 3);
    }
}

static void transposed_copies_are_exact(void **state)
{
    (void)state;
    srand48(36);
    for (int round = 0; round < layer_rounds(9); round++) {
        int64_t shape[] = {1 + random_below(2), 8 + 8 * random_below(24), 1 + random_below(2),
                           8 + 8 * random_below(40)};
        krm_dtype type = (krm_dtype[]){KRM_I8, KRM_BF16, KRM_F32}[round % 3];
        operand t[2];
        operand_create(&t[0], type, shape, (layout){{1, 3, 2, 0}, 1, random_below(3)});
        operand_create(&t[1], type, shape, (layout){{3, 2, 1, 0}, 1, random_below(3)});
        array_randomize(&t[0].host, 1);
        for (int i = 0; i < 2; i++)
            operand_upload(&t[i]);
        assert_ok(krm_convert(stream, &t[0].gpu, NULL, &t[1].gpu));
        fetch(&t[1]);
        EACH_INDEX(at, shape) assert_converted(&t[0].host, at, &(operand){0}, &t[1].host, at);
        release(t, 2);
    }
}

static void embeddings_stay_inside_the_table(void **state)
{
    (void)state;
    srand48(35);
    for (int round = 0; round < layer_rounds(24); round++) {
        int64_t shape[4];
        random_shape(shape);
        int32_t rows = (int32_t)random_below(shape[3] > 1000 ? 3 : 30);
        const int32_t outside[] = {-1, rows, INT32_MIN, INT32_MAX, 1 << 30};
        operand t[3];
        create_varied(&t[0], random_type(), (int64_t[]){1, 1, rows, shape[3]}, false);
        create_per_row(&t[1], shape);
        EACH_INDEX(at, t[1].host.shape)
        *(int32_t *)array_element(&t[1].host, at) =
            random_below(4) ? (int32_t)random_below((uint32_t)rows) : outside[random_below(5)];
        if (t[1].bytes)
            operand_upload(&t[1]);
        create_blank(&t[2], round % 2 ? t[0].host.dtype : random_type(), shape);
        assert_ok(krm_embedding(stream, &t[0].gpu, &t[1].gpu, &t[2].gpu));
        fetch(&t[2]);
        EACH_INDEX(at, shape)
        {
            int32_t index = *of_row(&t[1], at);
            if (index < 0 || index >= rows)
                assert_true(array_get(&t[2].host, at) == 0);
            else
                assert_converted(&t[0].host, (int64_t[]){0, 0, index, at[3]}, &(operand){0},
                                 &t[2].host, at);
        }
        release(t, 3);
    }
}

/* Each op in turn changes the same few elements, which lie up to 5 GiB apart along one axis. */
static void strides_past_4_gib_work(void **state)
{
    (void)state;
    enum { LENGTH = 3 };
    const int64_t far = (int64_t)5 << 27;
    float *data = device_memory((size_t)(2 * far + LENGTH) * sizeof *data), row[LENGTH];
    int32_t *indices = host_memory(LENGTH * sizeof *indices);
    for (int i = 0; i < LENGTH; i++) {
        for (int j = 0; j < LENGTH; j++)
            row[j] = j == (i + 1) % LENGTH ? 2 : 0;
        assert_ok(krm_copy(stream, data + i * far, row, sizeof row));
    }
    const int64_t shape[] = {LENGTH, LENGTH};
    krm_tensor x = {data, KRM_F32, 2, shape, (int64_t[]){far, 1}};
    krm_tensor transposed = {data, KRM_F32, 2, shape, (int64_t[]){1, far}};
    float *out = host_memory(sizeof row * LENGTH);
    assert_ok(krm_rms_norm(stream, &x, NULL, 0, &x, NULL));
    assert_ok(krm_elementwise(stream, KRM_MULTIPLY, &x, &x, &x));
    assert_ok(krm_softmax(stream, &transposed, &transposed, NULL));
    assert_ok(krm_argmax(stream, &transposed, TENSOR(indices, KRM_I32, LENGTH), NULL));
    assert_ok(krm_embedding(stream, &x, TENSOR(indices, KRM_I32, LENGTH),
                            TENSOR(out, KRM_F32, LENGTH, LENGTH)));
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < LENGTH * LENGTH; i++)
        assert_true(fabs(out[i] - (i % (LENGTH + 1) ? 1 : exp(3)) / (2 + exp(3))) < 1e-5);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    char *a = device_memory(4096), *b = device_memory(4096), *c = device_memory(4096);
    const krm_tensor *x = TENSOR(a, KRM_F16, 4, 32), *y = TENSOR(b, KRM_F16, 4, 32);
    const krm_tensor *narrow = TENSOR(c, KRM_F16, 4, 8), *words = TENSOR(c, KRM_I32, 4, 32);
    const krm_tensor *indices = TENSOR(c, KRM_I32, 4);
    const krm_tensor transposed = {a, KRM_F16, 2, x->shape, (int64_t[]){1, 4}};
    const krm_tensor repeated = {a, KRM_F16, 2, x->shape, (int64_t[]){0, 1}};
    const krm_status invalid = KRM_ERR_INVALID;
    assert_refused(krm_rms_norm(NULL, x, NULL, 0, y, NULL), invalid, "krm_rms_norm was given NULL");
    assert_refused(krm_rms_norm(stream, x, NULL, 0, NULL, NULL), invalid, "Y or its shape is NULL");
    assert_refused(krm_rms_norm(stream, x, NULL, NAN, y, NULL), invalid, "epsilon");
    assert_refused(krm_rms_norm(stream, x, narrow, 0, y, NULL), invalid, "broadcast to [4, 32]");
    assert_refused(krm_layer_norm(stream, x, NULL, 0, narrow, NULL), invalid, "give it [4, 32]");
    assert_refused(krm_layer_norm(stream, words, NULL, 0, y, NULL), invalid, "X is int32");
    krm_norm_options twice = {sizeof twice, .sum = y};
    assert_refused(krm_rms_norm(stream, x, NULL, 0, y, &twice), invalid, "the sum overlaps Y");
    assert_refused(krm_rms_norm(stream, x, y, 0, x, &twice), invalid, "sum overlaps the weight");
    assert_refused(krm_softmax(stream, x, TENSOR(a + 2, KRM_F16, 4, 32), NULL), invalid,
                   "overlaps");
    assert_refused(krm_softmax(stream, &repeated, &repeated, NULL), invalid, "axes of Y overlap");
    krm_softmax_options negative = {sizeof negative, .scale = -1};
    assert_refused(krm_softmax(stream, x, y, &negative), invalid, "scale");
    assert_refused(krm_activate(stream, KRM_SILU + 1, x, NULL, y), invalid, "krm_activation");
    assert_refused(krm_elementwise(stream, 0, x, x, y), invalid, "krm_operator");
    assert_refused(krm_elementwise(stream, KRM_ADD, x, words, y), invalid, "B is int32");
    assert_refused(krm_elementwise(stream, KRM_DIVIDE, words, words, words), KRM_ERR_UNSUPPORTED,
                   "does not divide");
    assert_refused(krm_convert(stream, x, NULL, &transposed), invalid, "Y overlaps X");
    assert_refused(krm_convert(stream, x, NULL, TENSOR(a, KRM_F32, 4, 32)), invalid, "overlaps");
    assert_refused(krm_convert(stream, TENSOR(a, KRM_Q4_0, 4, 32), NULL, y), KRM_ERR_UNSUPPORTED,
                   "X is Q4_0");
    assert_refused(krm_embedding(stream, x, indices, x), invalid, "Y overlaps the table");
    assert_refused(krm_embedding(stream, narrow, indices, y), invalid, "table has shape [4, 8]");
    assert_refused(krm_embedding(stream, x, TENSOR(c, KRM_I32, 5), y), invalid, "give it [4]");
    assert_refused(krm_embedding(stream, x, TENSOR(c, KRM_F32, 4), y), invalid, "make it int32");
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(norms_match_the_reference),
        device_test(a_large_mean_costs_no_precision),
        device_test(softmax_matches_the_reference),
        device_test(a_nan_spoils_only_its_own_row),
        device_test(activations_match_the_reference),
        device_test(arithmetic_matches_the_reference),
        device_test(conversions_are_exact),
        device_test(transposed_copies_are_exact),
        device_test(embeddings_stay_inside_the_table),
        device_test(strides_past_4_gib_work),
        device_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
