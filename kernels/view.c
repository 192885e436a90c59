#include "kernels/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/overlap.h"
#include "kernels/skinny/quantised.h"

const char *krm_dtype_name(krm_dtype dtype)
{
    static const char *const names[] = {
        "fp16",          "bf16",          "fp32", "int8", "int32", "fp8 E4M3", "fp8 E5M2",
        "fp8 E4M3 FNUZ", "fp8 E5M2 FNUZ", "Q4_0", "Q8_0", "Q4_K",  "Q6_K"};
    return names[dtype - KRM_F16];
}

krm_shape_text krm_shape_of(const krm_view *view)
{
    krm_shape_text out = {"["};
    size_t length = 1;
    for (int axis = KRM_MAX_RANK - view->rank; axis < KRM_MAX_RANK; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%" PRId64 "%s",
                                   view->shape[axis], axis + 1 < KRM_MAX_RANK ? ", " : "]");
    return out;
}

/* Finds the elements, counted from `data`, that the view spans. False if they are out of reach. */
static bool find_span(const krm_tensor *tensor, krm_view *view, int64_t *low, int64_t *high)
{
    const int64_t reach = (int64_t)1 << 48;
    int64_t count = 1;
    for (int axis = KRM_MAX_RANK - 1, given = view->rank - 1; given >= 0; axis--, given--) {
        int64_t length = view->shape[axis], extent;
        view->stride[axis] = length == 1 ? 0 : tensor->strides ? tensor->strides[given] : count;
        if (__builtin_mul_overflow(view->stride[axis], length - 1, &extent) || extent > reach ||
            extent < -reach)
            return false;
        *(extent < 0 ? low : high) += extent;
        if (__builtin_mul_overflow(count, length, &count))
            count = INT64_MAX;
    }
    view->dense = *high - *low + 1 == count;
    return true;
}

static krm_status check_memory(krm_device *device, const krm_tensor *tensor, krm_view *view)
{
    int64_t low = 0, high = 0;
    if ((uintptr_t)view->data &
        (krm_is_quantised(view->dtype) ? 1 : krm_dtype_bytes(view->dtype) - 1))
        return krm_fail(KRM_ERR_INVALID, "%s is at %p; align it to its %s elements", view->name,
                        view->data, krm_dtype_name(view->dtype));
    krm_pointer_info allocation;
    if (krm_pointer_query(device, view->data, &allocation))
        return krm_fail(KRM_ERR_INVALID, "%s: %s", view->name, krm_last_error());
    bool reachable = find_span(tensor, view, &low, &high);
    view->first = (uintptr_t)view->data + (uintptr_t)krm_bytes_in(view->dtype, low);
    view->end = (uintptr_t)view->data + (uintptr_t)krm_bytes_in(view->dtype, high + 1);
    uintptr_t base = (uintptr_t)allocation.base;
    if (!reachable || view->first - base >= allocation.size || view->end - base > allocation.size)
        return krm_fail(KRM_ERR_INVALID,
                        "%s, of shape %s, reaches outside its allocation of %zu bytes; check its "
                        "shape, strides and type",
                        view->name, krm_shape_of(view).text, allocation.size);
    return KRM_OK;
}

krm_status krm_view_of(krm_device *device, const char *name, const krm_tensor *tensor, int min_rank,
                       krm_view *out)
{
    if (!tensor || (tensor->rank > 0 && !tensor->shape))
        return krm_fail(KRM_ERR_INVALID, "%s or its shape is NULL; pass a tensor", name);
    if (min_rank == KRM_MAX_RANK && tensor->rank != min_rank)
        return krm_fail(KRM_ERR_INVALID,
                        "%s has %d axes; give it %d, of length 1 where it has none", name,
                        tensor->rank, min_rank);
    if (tensor->rank < min_rank || tensor->rank > KRM_MAX_RANK)
        return krm_fail(KRM_ERR_INVALID, "%s has %d axes; give it at least %d and at most %d", name,
                        tensor->rank, min_rank, KRM_MAX_RANK);
    if (tensor->dtype < KRM_F16 || tensor->dtype > KRM_Q6_K)
        return krm_fail(KRM_ERR_INVALID, "%s has type %d; use a krm_dtype value", name,
                        (int)tensor->dtype);
    *out = (krm_view){name, tensor->data, tensor->dtype, tensor->rank, .shape = {1, 1, 1, 1}};
    for (int given = 0; given < tensor->rank; given++) {
        int64_t length = out->shape[KRM_MAX_RANK - tensor->rank + given] = tensor->shape[given];
        if (length < 0 || length > INT32_MAX)
            return krm_fail(KRM_ERR_INVALID,
                            "axis %d of %s has %" PRId64 " elements; keep it from 0 to 2^31 - 1",
                            given, name, length);
        out->empty |= !length;
    }
    return out->empty ? KRM_OK : check_memory(device, tensor, out);
}

/* Taken from the smallest stride up, each axis must step over all that the ones before it span. */
static bool aliases_itself(const krm_view *view)
{
    for (int axis = 0; axis < KRM_MAX_RANK; axis++) {
        int64_t step = llabs(view->stride[axis]), below = 0;
        for (int other = 0; other < KRM_MAX_RANK; other++)
            if (other != axis && llabs(view->stride[other]) <= step)
                below += llabs(view->stride[other]) * (view->shape[other] - 1);
        if (view->shape[axis] > 1 && step <= below)
            return true;
    }
    return false;
}

krm_status krm_check_output(const krm_view *output, const krm_view *inputs, int input_count)
{
    if (output->empty)
        return KRM_OK;
    if (aliases_itself(output))
        return krm_fail(KRM_ERR_INVALID,
                        "the axes of %s overlap in memory; give it the strides of a dense tensor, "
                        "or of a slice or transpose of one",
                        output->name);
    for (const krm_view *input = inputs; input < inputs + input_count; input++)
        if (krm_views_overlap(input, output))
            return krm_fail(KRM_ERR_INVALID, "%s overlaps %s; give the result its own memory",
                            output->name, input->name);
    return KRM_OK;
}

krm_status krm_check_half_inputs(const krm_view *inputs, int input_count)
{
    for (const krm_view *input = inputs; input < inputs + input_count; input++) {
        if (krm_dtype_bytes(input->dtype) != 2)
            return krm_fail(KRM_ERR_UNSUPPORTED, "%s is %s; convert it to fp16 or bf16",
                            input->name, krm_dtype_name(input->dtype));
        if (input->dtype != inputs->dtype)
            return krm_fail(KRM_ERR_INVALID,
                            "%s is %s and %s is %s; convert one to the other's type", inputs->name,
                            krm_dtype_name(inputs->dtype), input->name,
                            krm_dtype_name(input->dtype));
    }
    return KRM_OK;
}

krm_status krm_check_float(const krm_view *view)
{
    if (view->dtype > KRM_F32)
        return krm_fail(KRM_ERR_INVALID, "%s is %s; make it fp16, bf16 or fp32", view->name,
                        krm_dtype_name(view->dtype));
    return KRM_OK;
}

krm_status krm_check_broadcast(const krm_view *view, const krm_view *model)
{
    for (int axis = 0; axis < KRM_MAX_RANK; axis++)
        if (view->shape[axis] != 1 && view->shape[axis] != model->shape[axis])
            return krm_fail(KRM_ERR_INVALID, "%s has shape %s; make it broadcast to %s", view->name,
                            krm_shape_of(view).text, krm_shape_of(model).text);
    return KRM_OK;
}

krm_status krm_check_workspace(krm_device *device, const void *workspace, size_t bytes,
                               const krm_span *spans, size_t span_count)
{
    if (!workspace || !bytes)
        return KRM_OK;
    uintptr_t start = (uintptr_t)workspace;
    krm_pointer_info allocation;
    if (krm_pointer_query(device, workspace, &allocation))
        return krm_fail(KRM_ERR_INVALID, "the workspace: %s", krm_last_error());
    /* Blocks count their arrivals there, with atomics that PCIe may not carry. */
    if (allocation.host)
        return krm_fail(KRM_ERR_INVALID, "the workspace is host memory; take it from krm_malloc");
    if (start % 16 || bytes > (uintptr_t)allocation.base + allocation.size - start)
        return krm_fail(KRM_ERR_INVALID,
                        "the workspace is %zu bytes at %p; align it to 16, and keep it within its "
                        "allocation of %zu bytes",
                        bytes, workspace, allocation.size);
    for (const krm_span *span = spans; span < spans + span_count; span++)
        if ((uintptr_t)span->start < start + bytes && start < (uintptr_t)span->start + span->size)
            return krm_fail(KRM_ERR_INVALID,
                            "the workspace overlaps a tensor; give it its own memory");
    return KRM_OK;
}
