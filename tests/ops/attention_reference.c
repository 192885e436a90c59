#include "tests/ops/attention_reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* One head's operands, and room for one query's results. */
typedef struct head {
    const attention_variant *variant;
    const double *queries, *keys;
    int64_t size;
    double *weights, *slopes, *errors;
} head;

static void score(const head *h, const attention_row *row, int64_t key)
{
    const attention_variant *variant = h->variant;
    double scale = variant->scale ? variant->scale : 1 / sqrt((double)KRM_MAX(h->size, 1));
    sum product = dot(h->queries + row->query * h->size, h->keys + key * h->size, h->size);
    double x = scale * product.value, slope = scale;
    double error = scale * (double)(h->size + 4) * SUM_ROUNDING * product.magnitude;
    if (variant->soft_cap) {
        double capped = tanh(x / variant->soft_cap);
        x = variant->soft_cap * capped;
        slope *= 1 - capped * capped;
        error = fmin(error, 2 * variant->soft_cap) + 0x1p-19 * fabs(x) +
                0x1p-21 * fmin(variant->soft_cap, 64);
    }
    if (variant->mask) {
        x += array_get(variant->mask, (int64_t[]){row->batch, row->head, row->query, key});
        error += 2 * SUM_ROUNDING * fabs(x);
    }
    h->weights[key] = x;
    h->slopes[key] = slope;
    h->errors[key] = error;
}

static void softmax(const head *h, attention_row *row)
{
    double max = -INFINITY, surely = -INFINITY, total = 0;
    for (int64_t j = row->first; j < row->end; j++) {
        score(h, row, j);
        max = fmax(max, h->weights[j]);
        surely = fmax(surely, h->weights[j] - h->errors[j]);
    }
    row->score_error = 0;
    for (int64_t j = row->first; j < row->end; j++) {
        /* A key that far below another has no weight in fp32, however its score is rounded. */
        if (h->weights[j] + h->errors[j] >= surely - 110)
            row->score_error = fmax(row->score_error, h->errors[j]);
        total += h->weights[j] = max == -INFINITY ? 0 : exp(h->weights[j] - max);
    }
    for (int64_t j = row->first; total && j < row->end; j++)
        h->weights[j] /= total;
    row->log_sum_exp = max + log(total);
    row->weight_error = expm1(fmin(2 * row->score_error, 100)) +
                        (double)(2 * (row->end - row->first) + 40) * SUM_ROUNDING;
}

/* The sequence has the queries before `query_end`, and the keys from `first_key` to `key_end`. */
static void find_keys(const attention_variant *variant, int64_t query_end, int64_t first_key,
                      int64_t key_end, attention_row *row)
{
    int64_t position = key_end - (query_end - row->query);
    row->first = first_key;
    row->end = variant->causal ? position + 1 : key_end;
    if (variant->window) {
        row->first = KRM_MAX(row->first, position - variant->window + 1);
        row->end = KRM_MIN(row->end, position + variant->window);
    }
    row->end = KRM_MAX(row->end, row->first);
}

void for_each_attention_row(const array *q, const array *k, const attention_variant *variant,
                            void (*visit)(void *context, const attention_row *row), void *context)
{
    size_t keys = (size_t)k->shape[2];
    double *lists = calloc(3 * keys + 1, sizeof *lists);
    const int32_t whole_q[] = {0, (int32_t)q->shape[2]}, whole_k[] = {0, (int32_t)keys};
    const int32_t *query_starts = variant->query_starts ? variant->query_starts : whole_q;
    const int32_t *key_starts = variant->query_starts ? variant->key_starts : whole_k;
    int64_t sequences = variant->query_starts ? variant->sequences : 1;
    for (int64_t i = 0; i < q->shape[0] * q->shape[1]; i++) {
        attention_row row = {.batch = i / q->shape[1], .head = i % q->shape[1]};
        row.key_head = row.head / (q->shape[1] / k->shape[1]);
        double *q_rows = lines_of(q, row.batch, row.head, 3);
        double *k_rows = lines_of(k, row.batch, row.key_head, 3);
        head h = {variant, q_rows, k_rows, q->shape[3], lists, lists + keys, lists + 2 * keys};
        row.weights = h.weights;
        row.slopes = h.slopes;
        for (int64_t s = 0; s < sequences; s++)
            for (row.query = query_starts[s]; row.query < query_starts[s + 1]; row.query++) {
                find_keys(variant, query_starts[s + 1], key_starts[s], key_starts[s + 1], &row);
                softmax(&h, &row);
                visit(context, &row);
                memset(h.weights + row.first, 0, (size_t)(row.end - row.first) * sizeof *lists);
            }
        free(q_rows);
        free(k_rows);
    }
    free(lists);
}

typedef struct comparison {
    const array *v, *o, *log_sum_exp;
    double *columns; /* of V, for this batch and head */
    int64_t batch, key_head;
    double *errors; /* of each weight */
    deviation worst;
} comparison;

static void compare_log_sum_exp(comparison *c, const attention_row *row)
{
    const int64_t at[4] = {row->batch, row->head, row->query};
    if (row->log_sum_exp == -INFINITY && array_get(c->log_sum_exp, at) == -INFINITY)
        return;
    deviation error = {0};
    double steps = (double)(2 * (row->end - row->first) + 40) + 4 * fabs(row->log_sum_exp);
    compare(&error, c->log_sum_exp, at, row->log_sum_exp,
            row->log_sum_exp == -INFINITY ? 0 : row->score_error + steps * SUM_ROUNDING);
    c->worst.of_bound = isinf(error.largest) ? INFINITY : fmax(c->worst.of_bound, error.of_bound);
}

static void compare_row(void *context, const attention_row *row)
{
    comparison *c = context;
    if (!c->columns || row->batch != c->batch || row->key_head != c->key_head) {
        free(c->columns);
        c->columns = lines_of(c->v, c->batch = row->batch, c->key_head = row->key_head, 2);
    }
    /* The weights are narrowed to the input type for the second product, within 0.65 of a unit. */
    int64_t seen = row->end - row->first;
    const double *weights = row->weights + row->first;
    for (int64_t j = 0; j < seen; j++)
        c->errors[j] = row->weight_error * (row->score_error > 1 ? 1 : weights[j]) +
                       (weights[j] ? 1.3 * rounding(c->o->dtype, weights[j]) : 0);
    for (int64_t d = 0; d < c->o->shape[3]; d++) {
        const double *values = c->columns + d * c->v->shape[2] + row->first;
        compare(&c->worst, c->o, (int64_t[]){row->batch, row->head, row->query, d},
                dot(weights, values, seen).value, dot(c->errors, values, seen).magnitude);
    }
    if (c->log_sum_exp)
        compare_log_sum_exp(c, row);
}

deviation attention_deviation(const array *q, const array *k, const array *v, const array *o,
                              const array *log_sum_exp, const attention_variant *variant)
{
    comparison c = {v, o, log_sum_exp, .errors = calloc((size_t)k->shape[2] + 1, sizeof(double))};
    for_each_attention_row(q, k, variant, compare_row, &c);
    free(c.columns);
    free(c.errors);
    return c.worst;
}
