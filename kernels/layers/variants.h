/* The layer kernels that the build embeds. */
#pragma once

#define KRM_LAYER_VARIANTS(X) \
    X(arithmetic) X(convert) X(norm) X(sample) X(softmax) X(summary) X(transpose)
