/* A problem, cut into tiles of one size, and how long that would take. */
#pragma once

#include "kernels/gemm/chips.h"
#include "kernels/gemm/problem.h"

typedef struct gemm_cut {
    const gemm_chip *chip;
    const gemm_tile *tile;
    uint64_t rows, columns;
    uint64_t whole; /* of one batch's tiles, those that a split leaves with a block each */
    uint64_t rest;  /* the others, of all batches */
    uint32_t units, dies;
    uint32_t depth, passes; /* of the loop: its elements of K, and their number */
    bool may_join;

    /* For the estimates. */
    float tiles, work_cycles; /* of all batches; of one pass at the peak rate */
    float least_ns, cache_ns; /* to move each operand once; to fill L2 if tiles shared nothing */
    float part_bytes;         /* of one part of every split tile */
} gemm_cut;

gemm_cut krm_cut(const gemm_problem *p, const gemm_chip *chip, uint32_t variant);

/* How many tiles share an L2 at one time. */
float krm_cut_together(const gemm_cut *c, uint32_t parts);

/* Whether each split tile's last block should add its parts, and not a second kernel. */
bool krm_cut_joins(const gemm_cut *c, uint32_t parts);

/* A rough estimate. */
float krm_cut_ns(const gemm_cut *c, uint32_t parts);

/* No split's estimate is less. */
float krm_cut_balanced_ns(const gemm_cut *c);
