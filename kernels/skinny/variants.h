/* The skinny kernels that the build embeds, in the order of skinny_form and then of krm_dtype. */
#pragma once

// clang-format off
#define KRM_SKINNY_SIZES(X, name) X(name##_small) X(name##_large)
#define KRM_SKINNY_FORMS(X, name)                                         \
    KRM_SKINNY_SIZES(X, name##_depth) KRM_SKINNY_SIZES(X, name##_columns) \
    KRM_SKINNY_SIZES(X, name##_q4_0) KRM_SKINNY_SIZES(X, name##_q8_0)     \
    KRM_SKINNY_SIZES(X, name##_q4_k) KRM_SKINNY_SIZES(X, name##_q6_k)
// clang-format on
#define KRM_SKINNY_VARIANTS(X) KRM_SKINNY_FORMS(X, gemv) KRM_SKINNY_FORMS(X, skinny)
