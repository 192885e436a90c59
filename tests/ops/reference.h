/* Arrays and GEMM on the CPU, in double precision, with the error that rounding may add. */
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
    return dtype == KRM_F32 || dtype == KRM_I32 ? 4 : dtype <= KRM_BF16 ? 2 : 1;
}

void *array_element(const array *a, const int64_t at[4]);
double array_get(const array *a, const int64_t at[4]);
/* For fp16, bf16 and fp32. */
void array_set(const array *a, const int64_t at[4], double value);

/* Steps through a shape that is not empty; false after the last index. */
bool next_index(int64_t at[4], const int64_t shape[4]);
bool array_is_empty(const array *a);

/* Fills it with seeded values from -amplitude to amplitude, or of int8 with any. */
void array_randomize(const array *a, double amplitude);

typedef struct deviation {
    double largest;  /* absolute */
    double of_bound; /* the largest, as a share of what rounding allows; NaN counts as infinite */
} deviation;

/* One step of fp32 accumulation, allowing for matrix units that truncate. */
#define SUM_ROUNDING 0x1p-23

/* Half a unit in the last place, subnormals included. */
double rounding(krm_dtype dtype, double value);

/* `slack` bounds the error before the result is rounded to its type. */
void compare(deviation *worst, const array *result, const int64_t at[4], double exact,
             double slack);

/* Copies the lines of one matrix, each along `axis`, so that the sums run over plain doubles. */
double *lines_of(const array *a, int64_t batch, int64_t head, int axis);

typedef struct sum {
    double value, magnitude;
} sum;

sum dot(const double *x, const double *y, int64_t length);

deviation gemm_deviation(const array *a, const array *b, const array *c);

/* `multiplier` may be NULL. */
deviation activation_deviation(krm_activation activation, const array *x, const array *multiplier,
                               const array *y);

/* As krm_gemm_options has it, but that alpha has no default. `old_c` is NULL if beta is 0. */
typedef struct epilogue {
    double alpha, beta;
    const array *a_scale, *b_scale, *bias, *old_c, *multiplier, *residual;
    krm_activation activation;
    bool gated;
    const array *norm_weight;
    double norm_epsilon;
    bool norm_rounds; /* to A's type */
} epilogue;

deviation fused_deviation(const array *a, const array *b, const array *c, const epilogue *then);
