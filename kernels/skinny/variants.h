/* The skinny kernels that the build embeds: for each skinny_form, a small one and a large one. */
#pragma once

#define KRM_SKINNY_FORMS(X, name)                                         \
    X(name##_depth_small)                                                 \
    X(name##_depth_large) X(name##_columns_small) X(name##_columns_large) \
        X(name##_quantised_small) X(name##_quantised_large)
#define KRM_SKINNY_VARIANTS(X) KRM_SKINNY_FORMS(X, gemv) KRM_SKINNY_FORMS(X, skinny)
