/* A tensor with a copy on each side, laid out to catch stray accesses: its gaps hold NaN, and on
 * the GPU it lies between unmapped pages, and touches one side or the other. */
#pragma once

#include "tests/fixture.h"
#include "tests/ops/reference.h"

typedef struct operand {
    array host;
    krm_tensor gpu;
    char *host_start, *gpu_start, *reserved;
    size_t bytes;
} operand;

typedef struct layout {
    int order[4];    /* axes, from the fastest varying */
    int64_t step;    /* the stride of the fastest; negative runs it backwards */
    int64_t padding; /* elements after each run of it */
} layout;

#define ROW_MAJOR ((layout){{3, 2, 1, 0}, 1, 0})

/* Of a random test: all of them on gfx1100, and a third on the other chips. */
int rounds(int all);

/* Its matrix unit reads subnormal inputs as zero. operand_upload() makes them so on both sides. */
bool chip_flushes(void);

/* `out` must stay in place. Every element starts as NaN. */
void operand_create(operand *out, krm_dtype dtype, const int64_t shape[4], layout how);
void operand_upload(const operand *tensor);
void operand_download(const operand *tensor);

/* Checks that only the elements were written, and releases it. */
void operand_destroy(operand *tensor);
