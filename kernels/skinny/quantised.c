#include "kernels/skinny/quantised.h"

#include <inttypes.h>

krm_status krm_check_quantised(const krm_view *a, const krm_view *b)
{
    bool is_a = krm_is_quantised(a->dtype);
    const krm_view *weights = is_a ? a : b, *other = is_a ? b : a;
    const char *format = krm_dtype_name(weights->dtype);
    if (other->dtype > KRM_F32)
        return krm_fail(KRM_ERR_INVALID, "%s is %s and %s is %s; make %s fp16, bf16 or fp32",
                        weights->name, format, other->name, krm_dtype_name(other->dtype),
                        other->name);
    int depth = KRM_MAX_RANK - (is_a ? 1 : 2);
    int64_t block = krm_block_length(weights->dtype);
    if (weights->shape[depth] & (block - 1))
        return krm_fail(KRM_ERR_INVALID,
                        "%s is %s, of shape %s; make K a multiple of its block of %" PRId64,
                        weights->name, format, krm_shape_of(weights).text, block);
    for (int axis = 0; axis < KRM_MAX_RANK && !weights->empty; axis++)
        if (axis == depth ? weights->stride[axis] != 1 : weights->stride[axis] & (block - 1))
            return krm_fail(KRM_ERR_INVALID,
                            "%s is %s, whose blocks run along K; give that axis a stride of 1, and "
                            "the others multiples of %" PRId64,
                            weights->name, format, block);
    return KRM_OK;
}
