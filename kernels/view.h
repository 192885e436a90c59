/* A caller's tensor, checked and widened to four axes. */
#pragma once

#include <kermes/ops.h>
#include <stdbool.h>

#include "base/error.h"

/* The largest stride that the tile layer's 128-bit loads take. */
#define KRM_MAX_TILE_STRIDE ((int64_t)1 << 23)

/* The most blocks along a grid's Y or Z. RDNA4 gives a wave 16 bits of each of those indices.
 * Source: its ISA manual, "CS SGPR Load". */
#define KRM_MAX_GRID_YZ 65536u

typedef struct krm_view {
    const char *name; /* for messages */
    void *data;
    krm_dtype dtype;
    int rank;
    int64_t shape[KRM_MAX_RANK];  /* with leading ones */
    int64_t stride[KRM_MAX_RANK]; /* zero on an axis of one element, so that it broadcasts */
    bool empty, dense;
    uintptr_t first, end; /* the bytes that it spans */
} krm_view;

/* Also checks that the tensor lies within one of the device's allocations. */
krm_status krm_view_of(krm_device *device, const char *name, const krm_tensor *tensor, int min_rank,
                       krm_view *out);

/* Refuses an output whose elements are known to alias each other, or an input's. */
krm_status krm_check_output(const krm_view *output, const krm_view *inputs, int input_count);

/* Refuses inputs unless they are all fp16 or all bf16. */
krm_status krm_check_half_inputs(const krm_view *inputs, int input_count);

/* Refuses any type but fp16, bf16 and fp32. */
krm_status krm_check_float(const krm_view *view);

krm_status krm_check_broadcast(const krm_view *view, const krm_view *model);

/* Refuses a caller's workspace unless it is aligned to 16, in an allocation and apart from `spans`.
 */
krm_status krm_check_workspace(krm_device *device, const void *workspace, size_t bytes,
                               const krm_span *spans, size_t span_count);

const char *krm_dtype_name(krm_dtype dtype);

static inline uint32_t krm_dtype_bytes(krm_dtype dtype)
{
    return dtype == KRM_F32 || dtype == KRM_I32 ? 4 : dtype <= KRM_BF16 ? 2 : 1;
}

/* "[2, 3]", which lives until the end of the expression. */
typedef struct krm_shape_text {
    char text[64];
} krm_shape_text;
krm_shape_text krm_shape_of(const krm_view *view);

/* The bytes from its first element to its last. */
static inline krm_span krm_span_of(const krm_view *view, uint32_t access)
{
    return (krm_span){(const void *)view->first, view->end - view->first, access};
}
