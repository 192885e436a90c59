/* WMMA and MFMA. Inputs are unpacked to items, each a float for every lane. In all of the layouts
 * consecutive rows of A, and columns of B and of the result, are in consecutive lanes. */
#pragma once

#include "vgpu/shader/decode.h"

enum { ITEM_LANES = 2 * LANES, MOST_ITEMS = 32 };

handler *matrix_handler(const decoder *d);

/* Stands in for the arithmetic with a product of zero. What the result's registers held before
 * would send a kernel that tests its results down paths that no input does. */
void matrix_skip(wave *w, const matrix_op *op);
