#pragma once

#include "kernels/view.h"

/* Whether they are known to share a byte. Views of one buffer may interleave without touching. */
bool krm_views_overlap(const krm_view *a, const krm_view *b);
