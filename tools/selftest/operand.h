/* Tensors for the rungs that run ops, each with its values on the host. Those reach the GPU as
 * fp32 and are converted there, so the host needs no other format. */
#pragma once

#include <kermes/ops.h>

#include "tools/selftest/rung.h"

typedef struct operand {
    krm_tensor gpu;
    int64_t shape[KRM_MAX_RANK];
    size_t count;
    float values[];
} operand;

#define SHAPE(...)                                          \
    (int)KRM_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]) \
    {                                                       \
        __VA_ARGS__                                         \
    }

/* The host's values start as zeros, and the GPU's undefined. */
operand *output(krm_dtype dtype, int rank, const int64_t *shape);
void upload(operand *it);

/* Quarters from -1 to 1, which every float format holds exactly; as integers, -4 to 4. */
operand *input(krm_dtype dtype, int rank, const int64_t *shape);

/* Fails unless each of the GPU's values is within `tolerance` of the host's. */
void expect(const char *what, const operand *it, double tolerance);
