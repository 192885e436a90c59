/* Chooses how to run a backward pass, and lays out its workspace. */
#pragma once

#include "kernels/backward/arguments.h"
#include "kernels/backward/problem.h"

/* Part of the workspace. */
typedef struct backward_region {
    size_t start, bytes;
} backward_region;

typedef struct backward_plan {
    uint32_t size_index; /* among the compiled head sizes */
    uint32_t threads, block_rows, tile_rows, halves;
    uint32_t compute_units, dies;
    uint32_t heads_per_unit; /* in the pass by keys; fewer than a key head's leave parts to add */
    uint32_t units_at_once;  /* whose dS the shelves hold, or 0 if dQ recomputes it */
    backward_shelves shelves;
    backward_region statistics, copies[BACKWARD_VIEWS], parts, stored;
    size_t workspace_bytes; /* over the problem's limit only if nothing fits */
} backward_plan;

void krm_plan_backward(const krm_device_info *info, const backward_problem *p, backward_plan *out);

/* The main kernel's blocks for one unit that has `rows` of its own. */
uint32_t krm_backward_tiles(const backward_problem *p, const backward_plan *plan, uint32_t rows);

/* `by_keys` says which side's rows the blocks hold. */
backward_order krm_backward_order(const backward_problem *p, const backward_plan *plan,
                                  bool by_keys, uint32_t first_unit, uint32_t units,
                                  uint32_t tiles);
