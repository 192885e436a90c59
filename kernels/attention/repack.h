/* Dense copies of the tensors whose layouts a kernel does not take. */
#pragma once

#include "kernels/attention/problem.h"

/* The bytes of a copy with the head size rounded up to a multiple of 8, or 0 if none is needed.
 * `tiled` is for K and V, whose rows are loaded many at once. */
size_t krm_repacked_bytes(const krm_view *view, bool tiled);

/* The view of such a copy at `memory`. A batch or heads that broadcast still do. */
krm_view krm_repacked_view(const krm_view *view, void *memory);

/* Fills the copy, with zeros in any columns that it adds. */
krm_status krm_repack(krm_stream *stream, const krm_view *view, const krm_view *copy);

krm_status krm_unpack(krm_stream *stream, const krm_view *copy, const krm_view *view);
