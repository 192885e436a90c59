/* A GEMM, checked and described once for every kernel that might run it. */
#pragma once

#include "kernels/gemm/norm.h"
#include "kernels/gemm/operands.h"
#include "kernels/view.h"

#define GEMM_MAX_SPANS (4 + GEMM_TERMS)

typedef struct gemm_problem {
    krm_device *device;
    const krm_device_info *info;
    krm_dtype type;      /* of A and B, or of the one that is not quantised */
    krm_dtype quantised; /* the other's, or 0 */
    bool a_is_quantised;
    gemm_matrix a, b;
    uint32_t k, batch[2];
    gemm_epilogue epilogue; /* with C, M and N */
    bool transposed;        /* A and B have changed places, so that C's rows are contiguous */
    bool empty;             /* C is */
    gemm_norm norm;

    krm_span spans[GEMM_MAX_SPANS]; /* A's and B's, and then the epilogue's */
    uint32_t span_count, input_span_count;

    void *workspace; /* the caller's, or NULL */
    size_t workspace_limit;
    const char *forced; /* the name of a configuration, or NULL */
} gemm_problem;

krm_status krm_describe_gemm(krm_device *device, const krm_tensor *a, const krm_tensor *b,
                             const krm_tensor *c, const krm_gemm_options *options,
                             gemm_problem *out);

/* The part of a problem that starts at batch `first`, with at most `most` along each axis. */
gemm_problem krm_gemm_batches(const gemm_problem *whole, const uint32_t first[2], uint32_t most);

static inline krm_dtype krm_type_of_a(const gemm_problem *p)
{
    return p->a_is_quantised ? p->quantised : p->type;
}

static inline krm_dtype krm_type_of_b(const gemm_problem *p)
{
    return p->quantised && !p->a_is_quantised ? p->quantised : p->type;
}
