/* What the rows share in a worker: an open device, the kernels, some memory, and ways to measure.
 */
#pragma once

#include "tools/bench/rows.h"
#include "tools/bench/worker.h"

#define BUFFER_BYTES 4096

typedef struct bench_scene {
    const krm_kernel_source *code;
    void *module, *stream;
    bench_kernel three, other, twelve;
    void *out, *a, *b; /* of BUFFER_BYTES */
    float scalar;
    /* For any of the kernels: `out`, `a` and `b`, then more of `b`, and the scalar six times. */
    void *args[12];
} bench_scene;

extern bench_scene scene;

/* Launches nothing. */
void scene_open(bool frugal);

void launch_plain(void);
void launch_and_wait(void);
/* Each reads what the one before wrote. */
void launch_in_chain(const bench_kernel *kernel);
/* The kernel for each turn when they alternate. */
const bench_kernel *next_kernel(void);

/* Records a chain of launches. */
void *capture_chain(int length, bool alternating);

/* An array of that many new buffers. */
void **allocate_buffers(size_t count);

/* A row's `measure`. Each opens the scene, prepares, and warms up first. */
void time_calls(const bench_row *row);
void count_instructions(const bench_row *row);
