/* Random operands for the tests of the layer ops. $KRM_LAYER_ROUNDS multiplies the random cases. */
#pragma once

#include "tests/ops/operand.h"
#include "tests/ops/tensor.h"

/* Visits each index of a shape. */
#define EACH_INDEX(at, shape)                                                                 \
    for (int64_t at[4] = {0}, more = (shape)[0] * (shape)[1] * (shape)[2] * (shape)[3]; more; \
         more = next_index(at, shape))

int layer_rounds(int all);
krm_dtype random_float(void);

/* Mostly small. Now and then an axis is empty, or the rows need several passes. */
void random_shape(int64_t out[4]);

/* With any layout, and every element NaN. */
void create_blank(operand *out, krm_dtype type, const int64_t shape[4]);

/* The same, with random elements, and uploaded. With `broadcasts`, some axes have one element. */
void create_random(operand *out, krm_dtype type, const int64_t shape[4], double amplitude,
                   bool broadcasts);

/* Of int32, with an element for each row of `shape`. */
void create_per_row(operand *out, const int64_t shape[4]);
int32_t *of_row(const operand *per_row, const int64_t at[4]);

/* Both take tensors that are empty, or all zero because they were never created. */
void fetch(const operand *tensor);
void release(operand *tensors, size_t count);

void assert_within_bound(deviation error, const char *op, const int64_t shape[4]);
