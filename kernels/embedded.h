/* The kernels that the build compiles and embeds. Each is an offload bundle with a code object for
 * each of its targets, and takes one structure as its argument. */
#pragma once

#include <kermes/ops.h>

#include "base/error.h"
#include "kernels/skinny/variants.h"

/* Named by type and the rows of a tile. */
#define KRM_GEMM_SIZES(X, type) X(gemm_##type##_64) X(gemm_##type##_128) X(gemm_##type##_256)
#define KRM_GEMM_VARIANTS(X) \
    KRM_GEMM_SIZES(X, f16)   \
    KRM_GEMM_SIZES(X, bf16)  \
    KRM_GEMM_SIZES(X, f32) KRM_GEMM_SIZES(X, i8) KRM_GEMM_SIZES(X, e4m3) KRM_GEMM_SIZES(X, e5m2)

/* Named by type and head size. */
#define KRM_ATTENTION_VARIANTS(X) \
    X(attention_f16_64) X(attention_f16_128) X(attention_bf16_64) X(attention_bf16_128)

#define KRM_DECLARE_VARIANT(variant) \
    extern const krm_kernel_source krm_code_##variant __attribute__((visibility("hidden")));
KRM_DECLARE_VARIANT(gemm_reduce)
KRM_GEMM_VARIANTS(KRM_DECLARE_VARIANT)
KRM_SKINNY_VARIANTS(KRM_DECLARE_VARIANT)
KRM_ATTENTION_VARIANTS(KRM_DECLARE_VARIANT)

#define KRM_LIST_VARIANT(variant) &krm_code_##variant,
