/* The host's view of quantised types. */
#pragma once

#include "kernels/view.h"

static inline bool krm_is_quantised(krm_dtype dtype)
{
    return dtype >= KRM_Q4_0;
}

/* The elements in a block; 1 for the other types. */
static inline int64_t krm_block_length(krm_dtype dtype)
{
    return dtype >= KRM_Q4_K ? 256 : krm_is_quantised(dtype) ? 32 : 1;
}

/* Of any type. `elements` may be negative, and only whole blocks count. */
static inline int64_t krm_bytes_in(krm_dtype dtype, int64_t elements)
{
    static const uint8_t block_bytes[] = {18, 34, 144, 210};
    if (!krm_is_quantised(dtype))
        return elements * krm_dtype_bytes(dtype);
    return (dtype >= KRM_Q4_K ? elements / 256 : elements / 32) * block_bytes[dtype - KRM_Q4_0];
}

/* For a GEMM's inputs, of which at least one is quantised. */
krm_status krm_check_quantised(const krm_view *a, const krm_view *b);
