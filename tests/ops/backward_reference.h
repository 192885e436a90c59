/* Attention's gradients on the CPU, in double precision, with the error that rounding may add. */
#pragma once

#include "tests/ops/attention_reference.h"

/* One gradient, dense. Rows that are in no sequence have a slack of NaN. */
typedef struct exact_gradient {
    double *values, *slacks;
} exact_gradient;

typedef struct exact_gradients {
    exact_gradient dq, dk, dv;
} exact_gradients;

/* Also writes `o` and `log_sum_exp`, which is [batch, heads, queries, 1], as a forward pass would.
 */
exact_gradients find_gradients(const array *q, const array *k, const array *v, const array *d_o,
                               const attention_variant *variant, const array *o,
                               const array *log_sum_exp);
void free_gradients(exact_gradients *gradients);

/* Rows in no sequence must still be NaN. */
deviation gradient_deviation(const array *result, const exact_gradient *exact);
