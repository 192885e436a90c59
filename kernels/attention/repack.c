#include "kernels/attention/repack.h"

#include "base/util.h"

enum { CHUNK_ELEMENTS = 8, ELEMENT_BYTES = 2 };

static int64_t stored_length(const krm_view *view, int axis)
{
    return axis < ATTENTION_SEQUENCE && !view->stride[axis] ? 1 : view->shape[axis];
}

krm_view krm_repacked_view(const krm_view *view, void *memory)
{
    krm_view copy = *view;
    copy.shape[ATTENTION_HEAD_SIZE] =
        (int64_t)krm_align_up((uint64_t)view->shape[ATTENTION_HEAD_SIZE], CHUNK_ELEMENTS);
    /* No allocation comes near this, so one that would pass it is refused as too large. */
    const int64_t too_many = (int64_t)1 << 56;
    int64_t count = 1;
    for (int axis = ATTENTION_HEAD_SIZE; axis >= 0; axis--) {
        int64_t length = stored_length(&copy, axis);
        copy.stride[axis] = length > 1 ? count : 0;
        count = length < too_many / count ? count * length : too_many;
    }
    copy.data = memory;
    copy.first = (uintptr_t)memory;
    copy.end = copy.first + (size_t)count * ELEMENT_BYTES;
    return copy;
}

size_t krm_repacked_bytes(const krm_view *view, bool tiled)
{
    int64_t size = view->shape[ATTENTION_HEAD_SIZE], stride = view->stride[ATTENTION_SEQUENCE];
    bool rows_fit = !tiled || view->shape[ATTENTION_SEQUENCE] == 1 ||
                    (stride >= size && stride <= KRM_MAX_TILE_STRIDE);
    if (view->empty ||
        (size % CHUNK_ELEMENTS == 0 && view->stride[ATTENTION_HEAD_SIZE] == 1 && rows_fit))
        return 0;
    return krm_repacked_view(view, NULL).end;
}

static krm_status copy_elements(krm_stream *stream, const krm_view *from, const krm_view *to,
                                const krm_view *original)
{
    int64_t shape[KRM_MAX_RANK];
    for (int axis = 0; axis < KRM_MAX_RANK; axis++)
        shape[axis] = stored_length(original, axis);
    return krm_convert(stream,
                       &(krm_tensor){from->data, from->dtype, KRM_MAX_RANK, shape, from->stride},
                       NULL, &(krm_tensor){to->data, to->dtype, KRM_MAX_RANK, shape, to->stride});
}

krm_status krm_repack(krm_stream *stream, const krm_view *view, const krm_view *copy)
{
    if (view->shape[ATTENTION_HEAD_SIZE] % CHUNK_ELEMENTS)
        KRM_TRY(krm_fill(stream, copy->data, 0, copy->end - copy->first));
    return copy_elements(stream, view, copy, view);
}

krm_status krm_unpack(krm_stream *stream, const krm_view *copy, const krm_view *view)
{
    return copy_elements(stream, copy, view, view);
}
