/* The exact bytes that a dispatch touched, kept as a bitmap for each page, kind and scope. */
#pragma once

#include "vgpu/shader/shader.h"

typedef struct run run;
typedef struct touched_page touched_page;

typedef struct footprint {
    touched_page **pages; /* the first `count` are in use, and the rest are spare */
    size_t count, allocated;
    touched_page **table; /* open addressing, twice `capacity` */
    size_t capacity;
} footprint;

typedef struct touch {
    vgpu_access access;
    uint64_t mapping; /* where its window starts */
} touch;

void footprint_add(run *r, const touch *what);
/* Moves the runs to the dispatch's result. */
void footprint_finish(run *r);
void footprint_clear(footprint *touched);
void footprint_destroy(footprint *touched);

/* A workgroup's writes, held back because a later write-back instruction would widen their scope.
 */
typedef struct write_log {
    touch *entries;
    size_t count, capacity;
} write_log;

void write_log_add(run *r, write_log *log, const touch *what);
void write_log_flush(run *r, write_log *log, vgpu_scope at_least);
