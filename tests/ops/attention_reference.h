/* Attention on the CPU, in double precision, with the error that rounding may add. */
#pragma once

#include "tests/ops/reference.h"

/* As krm_attention_options has it. */
typedef struct attention_variant {
    bool causal;
    double scale; /* 0 for the default */
    int64_t window;
    double soft_cap;
    const array *mask;
    const int32_t *query_starts, *key_starts; /* both or neither */
    int64_t sequences;                        /* if there are starts */
} attention_variant;

/* One query's softmax. Each list has an entry for every row of K, in its sequence or not. */
typedef struct attention_row {
    int64_t batch, head, key_head, query;
    int64_t first, end;    /* outside these keys, every weight is 0 */
    const double *weights; /* add up to 1, or are all 0 */
    const double *slopes;  /* of each score, against q . k */
    double log_sum_exp;
    double score_error;  /* how far off, in fp32, any score that matters may be */
    double weight_error; /* and so any weight, relatively, before it is rounded to 16 bits */
} attention_row;

/* Visits each query that is in a sequence, by batch, then head, then query. */
void for_each_attention_row(const array *q, const array *k, const attention_variant *variant,
                            void (*visit)(void *context, const attention_row *row), void *context);

/* `log_sum_exp` is [batch, heads, queries, 1], or NULL. `largest` is of `o` alone. */
deviation attention_deviation(const array *q, const array *k, const array *v, const array *o,
                              const array *log_sum_exp, const attention_variant *variant);
