#pragma once

/* Named by the cache's type and the largest head size. */
#define KRM_DECODE_SIZES(X, name) X(name##_64) X(name##_128) X(name##_256)
#define KRM_DECODE_VARIANTS(X)      \
    KRM_DECODE_SIZES(X, decode_f16) \
    KRM_DECODE_SIZES(X, decode_bf16) KRM_DECODE_SIZES(X, decode_e4m3)
/* These follow them, for the one chip that has that type. */
#define KRM_DECODE_FNUZ_VARIANTS(X) KRM_DECODE_SIZES(X, decode_e4m3_fnuz)
