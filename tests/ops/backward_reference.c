/* With weights P, dP = dO . V and delta = sum of P dP:
 *     dV = sum of P dO     dS = P slope (dP - delta)     dK = sum of dS Q     dQ = sum of dS K
 * Each slack follows the kernel's roundings through these, taking every error at its worst. */
#include "tests/ops/backward_reference.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

typedef struct work {
    const array *q, *k, *v, *d_o, *o, *log_sum_exp;
    const attention_variant *variant;
    exact_gradients out;
    double *queries, *keys, *values, *outer; /* the rows of this head; `outer` is dO */
    int64_t batch, head;
    double scale;
} work;

typedef struct bounded {
    double value, error;
} bounded;

static int64_t row_offset(const array *a, int64_t batch, int64_t head, int64_t row)
{
    return ((batch * a->shape[1] + head) * a->shape[2] + row) * a->shape[3];
}

static void forget_head(work *w)
{
    free(w->queries);
    free(w->keys);
    free(w->values);
    free(w->outer);
}

static void fetch_head(work *w, const attention_row *row)
{
    if (w->queries && w->batch == row->batch && w->head == row->head)
        return;
    forget_head(w);
    w->queries = lines_of(w->q, w->batch = row->batch, w->head = row->head, 3);
    w->outer = lines_of(w->d_o, row->batch, row->head, 3);
    w->keys = lines_of(w->k, row->batch, row->key_head, 3);
    w->values = lines_of(w->v, row->batch, row->key_head, 3);
}

/* Adds one of `terms` products to a row. */
static void add_row(exact_gradient to, int64_t offset, bounded factor, const double *row,
                    int64_t size, int64_t terms)
{
    double error = factor.error + (double)(terms + 8) * SUM_ROUNDING * fabs(factor.value);
    double *restrict values = to.values + offset, *restrict slacks = to.slacks + offset;
    for (int64_t d = 0; d < size; d++) {
        values[d] += factor.value * row[d];
        slacks[d] += error * fabs(row[d]);
    }
}

static bounded rounded(krm_dtype type, bounded x)
{
    double most = fabs(x.value) + x.error;
    return (bounded){x.value, x.error + (most ? rounding(type, most) : 0)};
}

static bounded product(bounded x, bounded y)
{
    return (bounded){x.value * y.value,
                     x.error * (fabs(y.value) + y.error) +
                         fabs(x.value) * (y.error + SUM_ROUNDING * fabs(y.value))};
}

/* Writes the forward pass's results. The kernel takes delta from the rounded O. */
static bounded find_delta(const work *w, const attention_row *row)
{
    int64_t size = w->q->shape[3];
    double o[256] = {0}, exact = 0, given = 0, magnitude = 0;
    for (int64_t j = row->first; j < row->end; j++)
        for (int64_t d = 0; d < size; d++)
            o[d] += row->weights[j] * w->values[j * size + d];
    for (int64_t d = 0; d < size; d++) {
        const int64_t at[4] = {row->batch, row->head, row->query, d};
        double outer = w->outer[row->query * size + d];
        /* Some tests take subnormals out of every operand. */
        array_set(w->o, at, fabs(o[d]) < 0x1p-14 ? 0 : o[d]);
        exact += outer * o[d];
        given += outer * array_get(w->o, at);
        magnitude += fabs(outer * o[d]);
    }
    array_set(w->log_sum_exp, (int64_t[]){row->batch, row->head, row->query, 0}, row->log_sum_exp);
    return (bounded){exact, fabs(given - exact) + (double)(size + 4) * SUM_ROUNDING * magnitude};
}

static void visit(void *context, const attention_row *row)
{
    work *w = context;
    fetch_head(w, row);
    krm_dtype type = w->q->dtype;
    int64_t size = w->q->shape[3], own = row_offset(w->q, row->batch, row->head, row->query);
    int64_t key_terms = w->q->shape[2] * (w->q->shape[1] / w->k->shape[1]);
    const double *query = w->queries + row->query * size, *outer = w->outer + row->query * size;
    bounded delta = find_delta(w, row);
    if (row->log_sum_exp == -INFINITY)
        return;
    double exponent_error = row->score_error + (4 * fabs(row->log_sum_exp) + 64) * SUM_ROUNDING;
    double cap = w->variant->soft_cap, slope_error = cap ? 2 * row->score_error / cap + 0x1p-17 : 0;
    for (int64_t j = row->first; j < row->end; j++) {
        double p = row->weights[j];
        bounded weight = {p, exponent_error > 1 ? 1 : p * expm1(exponent_error)};
        bounded slope = {row->slopes[j] / w->scale, slope_error};
        sum dp = dot(outer, w->values + j * size, size);
        bounded gap = {dp.value - delta.value,
                       delta.error + (double)(size + 4) * SUM_ROUNDING * dp.magnitude};
        bounded ds = rounded(type, product(rounded(type, product(weight, slope)), gap));
        ds = product(ds, (bounded){w->scale, SUM_ROUNDING * w->scale});
        int64_t key = row_offset(w->k, row->batch, row->key_head, j);
        add_row(w->out.dv, key, rounded(type, weight), outer, size, key_terms);
        add_row(w->out.dk, key, ds, query, size, key_terms);
        add_row(w->out.dq, own, ds, w->keys + j * size, size, row->end - row->first);
    }
}

static exact_gradient start_gradient(const array *like, const int32_t *starts, int64_t sequences)
{
    int64_t count = row_offset(like, like->shape[0], 0, 0);
    exact_gradient out = {calloc((size_t)count + 1, sizeof(double)),
                          calloc((size_t)count + 1, sizeof(double))};
    for (int64_t i = 0; starts && i < count; i++) {
        int64_t row = i / like->shape[3] % like->shape[2];
        if (row < starts[0] || row >= starts[sequences])
            out.slacks[i] = NAN;
    }
    return out;
}

exact_gradients find_gradients(const array *q, const array *k, const array *v, const array *d_o,
                               const attention_variant *variant, const array *o,
                               const array *log_sum_exp)
{
    work w = {q, k, v, d_o, o, log_sum_exp, variant, .scale = variant->scale};
    if (!w.scale)
        w.scale = 1 / sqrt((double)KRM_MAX(q->shape[3], 1));
    w.out.dq = start_gradient(q, variant->query_starts, variant->sequences);
    w.out.dk = start_gradient(k, variant->key_starts, variant->sequences);
    w.out.dv = start_gradient(v, variant->key_starts, variant->sequences);
    for_each_attention_row(q, k, variant, visit, &w);
    forget_head(&w);
    return w.out;
}

void free_gradients(exact_gradients *gradients)
{
    const exact_gradient all[] = {gradients->dq, gradients->dk, gradients->dv};
    for (size_t i = 0; i < KRM_COUNT(all); i++) {
        free(all[i].values);
        free(all[i].slacks);
    }
}

deviation gradient_deviation(const array *result, const exact_gradient *exact)
{
    deviation worst = {0};
    int64_t at[4] = {0}, i = 0;
    for (bool more = !array_is_empty(result); more; more = next_index(at, result->shape), i++) {
        double slack = exact->slacks[i];
        if (isnan(slack) ? !isnan(array_get(result, at)) : !slack && array_get(result, at) != 0)
            worst.of_bound = INFINITY;
        else if (slack > 0)
            compare(&worst, result, at, exact->values[i], slack);
    }
    return worst;
}
