#pragma once

/* Named by type and head size. */
#define KRM_ATTENTION_VARIANTS(X) \
    X(attention_f16_64) X(attention_f16_128) X(attention_bf16_64) X(attention_bf16_128)
