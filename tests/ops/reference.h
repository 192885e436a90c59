/* GEMM and attention on the CPU, in double precision, with the error that rounding may add. */
#pragma once

#include <kermes/ops.h>
#include <stdbool.h>

/* Four axes in ordinary memory. A stride of zero broadcasts. */
typedef struct array {
    void *data;
    krm_dtype dtype;
    int64_t shape[4], strides[4];
} array;

static inline size_t element_bytes(krm_dtype dtype)
{
    return dtype == KRM_F32 ? 4 : 2;
}

void *array_element(const array *a, const int64_t at[4]);
double array_get(const array *a, const int64_t at[4]);
void array_set(const array *a, const int64_t at[4], double value);

/* Steps through a shape that is not empty; false after the last index. */
bool next_index(int64_t at[4], const int64_t shape[4]);
bool array_is_empty(const array *a);

/* Fills it with seeded values from -amplitude to amplitude. */
void array_randomize(const array *a, double amplitude);

typedef struct deviation {
    double largest;  /* absolute */
    double of_bound; /* the largest, as a share of what rounding allows; NaN counts as infinite */
} deviation;

deviation gemm_deviation(const array *a, const array *b, const array *c);
deviation attention_deviation(const array *q, const array *k, const array *v, const array *o,
                              bool causal, double scale);
