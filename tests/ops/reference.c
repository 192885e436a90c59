#include "tests/ops/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

void *array_element(const array *a, const int64_t at[4])
{
    int64_t offset = 0;
    for (int axis = 0; axis < 4; axis++)
        offset += at[axis] * a->strides[axis];
    return (char *)a->data + offset * (int64_t)element_bytes(a->dtype);
}

/* Source: the Open Compute Project's 8-bit floating point specification, and the CDNA3 ISA manual.
 */
static double fp8_value(krm_dtype dtype, int code)
{
    bool fnuz = dtype >= KRM_F8_E4M3_FNUZ, wide = dtype == KRM_F8_E5M2 || dtype == KRM_F8_E5M2_FNUZ;
    int bits = wide ? 2 : 3, bias = (wide ? 15 : 7) + fnuz, magnitude = code & 0x7F;
    if (fnuz ? code == 0x80 : magnitude >= (wide ? 0x7C : 0x7F))
        return NAN; /* or infinity */
    int exponent = magnitude >> bits, fraction = magnitude % (1 << bits);
    double value = ldexp(fraction + (exponent ? 1 << bits : 0), KRM_MAX(exponent, 1) - bias - bits);
    return code & 0x80 ? -value : value;
}

double array_get(const array *a, const int64_t at[4])
{
    if (a->dtype == KRM_I8)
        return *(int8_t *)array_element(a, at);
    if (a->dtype == KRM_I32)
        return *(int32_t *)array_element(a, at);
    if (element_bytes(a->dtype) == 1)
        return fp8_value(a->dtype, *(uint8_t *)array_element(a, at));
    if (a->dtype == KRM_F16)
        return *(_Float16 *)array_element(a, at);
    float value = 0;
    size_t bytes = element_bytes(a->dtype);
    memcpy((char *)&value + 4 - bytes, array_element(a, at),
           bytes); /* bf16 is the top of an fp32 */
    return value;
}

void array_set(const array *a, const int64_t at[4], double value)
{
    float single = (float)value;
    size_t bytes = element_bytes(a->dtype);
    if (a->dtype == KRM_F16)
        *(_Float16 *)array_element(a, at) = (_Float16)single;
    else
        memcpy(array_element(a, at), (char *)&single + 4 - bytes, bytes);
}

bool next_index(int64_t at[4], const int64_t shape[4])
{
    for (int axis = 3; axis >= 0; axis--) {
        if (++at[axis] < shape[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

bool array_is_empty(const array *a)
{
    return !a->shape[0] || !a->shape[1] || !a->shape[2] || !a->shape[3];
}

void array_randomize(const array *a, double amplitude)
{
    int64_t at[4] = {0};
    for (bool more = !array_is_empty(a); more; more = next_index(at, a->shape)) {
        if (element_bytes(a->dtype) > 1) {
            array_set(a, at, amplitude * (2 * drand48() - 1));
            continue;
        }
        do
            *(uint8_t *)array_element(a, at) = (uint8_t)(lrand48() >> 8);
        while (a->dtype != KRM_I8 && !(fabs(array_get(a, at)) <= amplitude));
    }
}

double rounding(krm_dtype dtype, double value)
{
    if (dtype == KRM_I32)
        return 0;
    return dtype == KRM_F16 ? fmax(fabs(value) * 0x1p-11, 0x1p-25)
                            : fabs(value) * (dtype == KRM_BF16 ? 0x1p-8 : 0x1p-24);
}

void compare(deviation *worst, const array *result, const int64_t at[4], double exact, double slack)
{
    double error = fabs(array_get(result, at) - exact);
    error = isnan(error) ? INFINITY : error;
    worst->largest = fmax(worst->largest, error);
    double share = error / (slack + rounding(result->dtype, fabs(exact) + slack));
    if (error > 0)
        worst->of_bound = isnan(share) ? INFINITY : fmax(worst->of_bound, share);
}

double *lines_of(const array *a, int64_t batch, int64_t head, int axis)
{
    int64_t length = a->shape[axis], count = a->shape[5 - axis], at[4] = {batch, head};
    double *lines = calloc((size_t)(length * count) + 1, sizeof *lines);
    for (int64_t i = 0; i < count * length; i++) {
        at[5 - axis] = i / length;
        at[axis] = i % length;
        lines[i] = array_get(a, at);
    }
    return lines;
}

sum dot(const double *x, const double *y, int64_t length)
{
    sum total = {0};
    for (int64_t i = 0; i < length; i++) {
        total.value += x[i] * y[i];
        total.magnitude += fabs(x[i] * y[i]);
    }
    return total;
}

/* An exact value, and how far from it fp32 arithmetic may have come. */
typedef struct bounded {
    double value, slack;
} bounded;

static bounded rounded(double value, double slack)
{
    return (bounded){value, slack + SUM_ROUNDING * (fabs(value) + slack) + 0x1p-126};
}

static bounded times(bounded x, bounded y)
{
    return rounded(x.value * y.value,
                   fabs(x.value) * y.slack + (fabs(y.value) + y.slack) * x.slack);
}

static bounded scaled(bounded x, const array *by, const int64_t at[4])
{
    return by ? times(x, (bounded){array_get(by, at), 0}) : x;
}

static bounded plus(bounded x, double factor, const array *term, const int64_t at[4])
{
    bounded y = term ? rounded(factor * array_get(term, at), 0) : (bounded){0};
    return term ? rounded(x.value + y.value, x.slack + y.slack) : x;
}

/* No activation's slope passes 1.13, and the smooth ones are approximated within 2^-20 |x|. */
static bounded activated(krm_activation activation, bounded in)
{
    double x = in.value, slack = 1.13 * in.slack + 0x1p-20 * fabs(x);
    if (activation == KRM_GELU)
        return (bounded){x * erfc(-x / M_SQRT2) / 2, slack};
    if (activation == KRM_GELU_TANH)
        return (bounded){x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2, slack};
    if (activation == KRM_SILU)
        return (bounded){x / (1 + exp(-x)), slack};
    return (bounded){activation == KRM_RELU ? fmax(x, 0) : x, in.slack};
}

deviation activation_deviation(krm_activation activation, const array *x, const array *multiplier,
                               const array *y)
{
    deviation worst = {0};
    int64_t at[4] = {0};
    for (bool more = !array_is_empty(y); more; more = next_index(at, y->shape)) {
        bounded exact =
            scaled(activated(activation, (bounded){array_get(x, at), 0}), multiplier, at);
        compare(&worst, y, at, exact.value, exact.slack);
    }
    return worst;
}

static bounded before_activation(const epilogue *then, const int64_t at[4], bounded x)
{
    x = then->alpha == 1 ? x : times(x, (bounded){then->alpha, 0});
    x = scaled(scaled(x, then->a_scale, at), then->b_scale, at);
    return plus(plus(x, 1, then->bias, at), then->beta, then->old_c, at);
}

/* Gives the error that each element may then have. */
static double *normalise(double *rows, const array *a, const epilogue *then)
{
    int64_t k = a->shape[3], count = then->norm_weight ? a->shape[2] * k : 0;
    double *errors = calloc((size_t)count + 1, sizeof *errors), scale = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i % k == 0)
            scale = 1 / sqrt(dot(rows + i, rows + i, k).value / (double)k + then->norm_epsilon);
        rows[i] *= scale * array_get(then->norm_weight, (int64_t[]){0, 0, 0, i % k});
        errors[i] = (double)(k + 8) * SUM_ROUNDING * fabs(rows[i]);
        bool may_flush = a->dtype == KRM_F16 && fabs(rows[i]) < 0x1p-14;
        if (then->norm_rounds)
            errors[i] += may_flush ? 0x1p-14 : rounding(a->dtype, rows[i]);
    }
    return errors;
}

deviation fused_deviation(const array *a, const array *b, const array *c, const epilogue *then)
{
    deviation worst = {0};
    int64_t k = a->shape[3], matrices[4] = {c->shape[0], c->shape[1], 1, 1}, in[4] = {0};
    double error = SUM_ROUNDING * (double)(a->dtype == KRM_I8 ? c->dtype != KRM_I32 : k);
    for (bool more = !array_is_empty(c); more; more = next_index(in, matrices)) {
        double *rows = lines_of(a, in[0], in[1], 3), *columns = lines_of(b, in[0], in[1], 2);
        double *errors = normalise(rows, a, then);
        for (int64_t i = 0; i < c->shape[2] * c->shape[3]; i++) {
            int64_t m = i / c->shape[3], at[4] = {in[0], in[1], m, i % c->shape[3]};
            bounded x[2] = {0};
            for (int half = 0; half <= then->gated; half++) {
                int64_t n = (at[3] << then->gated) + half;
                sum product = dot(rows + m * k, columns + n * k, k);
                x[half] = (bounded){product.value, error * product.magnitude};
                if (then->norm_weight)
                    x[half].slack += dot(errors + m * k, columns + n * k, k).magnitude;
                x[half] = before_activation(then, (int64_t[]){in[0], in[1], m, n}, x[half]);
            }
            bounded y = activated(then->activation, x[0]);
            y = scaled(then->gated ? times(y, x[1]) : y, then->multiplier, at);
            y = plus(y, 1, then->residual, at);
            compare(&worst, c, at, y.value, y.slack);
        }
        free(rows);
        free(errors);
        free(columns);
    }
    return worst;
}

deviation gemm_deviation(const array *a, const array *b, const array *c)
{
    return fused_deviation(a, b, c, &(epilogue){.alpha = 1});
}
