#pragma once

#define KRM_BACKWARD_HEAD_SIZES 32, 64, 96, 128, 256

/* Named by type, and by head size or the columns of a block. */
#define KRM_BACKWARD_OF(X, stem) X(stem##_32) X(stem##_64) X(stem##_96) X(stem##_128) X(stem##_256)
#define KRM_BACKWARD_MAIN_VARIANTS(X) \
    KRM_BACKWARD_OF(X, backward_f16) KRM_BACKWARD_OF(X, backward_bf16)
#define KRM_BACKWARD_DQ_VARIANTS(X) \
    X(backward_dq_f16_64) X(backward_dq_f16_128) X(backward_dq_bf16_64) X(backward_dq_bf16_128)
#define KRM_BACKWARD_VARIANTS(X)  \
    KRM_BACKWARD_MAIN_VARIANTS(X) \
    KRM_BACKWARD_DQ_VARIANTS(X) X(backward_delta) X(backward_sum)
