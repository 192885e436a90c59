/* The kernels that the build compiles and embeds. Each is an offload bundle with a code object for
 * every target, and takes one structure as its argument. */
#pragma once

#include <kermes/ops.h>

#include "base/error.h"
#include "kernels/skinny/variants.h"

/* Named by type, tile side, and the contiguous axis of A and of B. */
#define KRM_GEMM_ORDERS(X, name) \
    X(name##_depth_depth) X(name##_depth_rows) X(name##_rows_depth) X(name##_rows_rows)
#define KRM_GEMM_SIDES(X, name) KRM_GEMM_ORDERS(X, name##_64) KRM_GEMM_ORDERS(X, name##_128)
#define KRM_GEMM_VARIANTS(X) KRM_GEMM_SIDES(X, gemm_f16) KRM_GEMM_SIDES(X, gemm_bf16)

/* Named by type and head size. */
#define KRM_ATTENTION_VARIANTS(X) \
    X(attention_f16_64) X(attention_f16_128) X(attention_bf16_64) X(attention_bf16_128)

#define KRM_DECLARE_VARIANT(variant) \
    extern const krm_kernel_source krm_code_##variant __attribute__((visibility("hidden")));
KRM_GEMM_VARIANTS(KRM_DECLARE_VARIANT)
KRM_SKINNY_VARIANTS(KRM_DECLARE_VARIANT)
KRM_ATTENTION_VARIANTS(KRM_DECLARE_VARIANT)

#define KRM_LIST_VARIANT(variant) &krm_code_##variant,
