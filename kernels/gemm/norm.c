#include "kernels/gemm/norm.h"

#include <inttypes.h>

#include "base/util.h"
#include "kernels/skinny/arguments.h"

enum { ROWS = 2, DEPTH = 3 };

static krm_status check(const krm_view *a, const krm_view *weight, float epsilon)
{
    if (a->dtype > KRM_F32 || weight->dtype > KRM_F32)
        return krm_fail(KRM_ERR_INVALID,
                        "A is %s and the norm's weight is %s; make each fp16, bf16 or fp32",
                        krm_dtype_name(a->dtype), krm_dtype_name(weight->dtype));
    if (weight->rank != 1 || weight->shape[DEPTH] != a->shape[DEPTH])
        return krm_fail(KRM_ERR_INVALID,
                        "the norm's weight has shape %s; it needs [%" PRId64 "], as a row of A",
                        krm_shape_of(weight).text, a->shape[DEPTH]);
    if (!(epsilon >= 0 && epsilon < 1e38f))
        return krm_fail(KRM_ERR_INVALID, "the norm's epsilon is %g; make it finite, not negative",
                        epsilon);
    return KRM_OK;
}

/* Gives its size, which saturates. */
static size_t make_dense(krm_view *view)
{
    const int64_t most = (int64_t)1 << 48;
    int64_t count = 1;
    for (int axis = KRM_MAX_RANK - 1; axis >= 0; axis--) {
        view->stride[axis] = view->shape[axis] == 1 ? 0 : count;
        if (__builtin_mul_overflow(count, view->shape[axis], &count) || count > most)
            count = most;
    }
    view->data = NULL;
    return krm_align_up((size_t)count * krm_dtype_bytes(view->dtype), 256);
}

krm_status krm_describe_norm(krm_device *device, const krm_tensor *input,
                             const krm_gemm_options *options, krm_view *a, const krm_view *b,
                             const krm_view *c, gemm_norm *out)
{
    krm_view weight;
    KRM_TRY(krm_view_of(device, "the norm's weight", options->norm_weight, 1, &weight));
    KRM_TRY(check(a, &weight, options->norm_epsilon));
    KRM_TRY(krm_check_output(c, &weight, 1));
    if (a->empty)
        return KRM_OK;
    *out = (gemm_norm){
        .input = input,
        .weight = options->norm_weight,
        .epsilon = options->norm_epsilon,
        .in_gemv = a->shape[ROWS] <= GEMV_ROWS(true) && b->dtype == a->dtype &&
                   weight.dtype == a->dtype && weight.stride[DEPTH] == 1,
        .weight_span = krm_span_of(&weight, KRM_READ),
    };
    if (!out->in_gemv)
        out->copy_bytes = make_dense(a);
    return KRM_OK;
}

krm_status krm_make_normalised_copy(krm_stream *stream, const gemm_norm *norm, void *copy)
{
    const krm_tensor *a = norm->input;
    return krm_rms_norm(stream, a, norm->weight, norm->epsilon,
                        &(krm_tensor){copy, a->dtype, a->rank, a->shape, NULL}, NULL);
}
