#pragma once

/* Named by type and by the largest head size that each takes. */
#define KRM_ATTENTION_SIZES(X, with) \
    X(with, 32) X(with, 64) X(with, 80) X(with, 96) X(with, 128) X(with, 192) X(with, 256)
#define KRM_ATTENTION_TYPES(X, size) X(attention_f16_##size) X(attention_bf16_##size)
#define KRM_ATTENTION_VARIANTS(X) KRM_ATTENTION_SIZES(KRM_ATTENTION_TYPES, X)
