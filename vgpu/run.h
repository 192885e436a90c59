/* One `krm sim` run: the machine that it describes and what has happened on it.
 *
 * `krm sim` makes a directory that holds the machine's /dev and /sys and one file with this
 * structure. Every process under it maps that file, so what one records outlives it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vgpu/plants.h"
#include "vgpu/report.h"
#include "vgpu/timing/constants.h"
#include "vgpu/timing/results.h"

#define VGPU_RUN_VARIABLE "KRM_SIM_DIRECTORY"
#define VGPU_RUN_FILE "run"

enum { VGPU_MAX_GPUS = 8, VGPU_MAX_FAILURES = 16, VGPU_MAX_VIOLATIONS = 1000 };

typedef enum vgpu_heap { VGPU_VRAM, VGPU_VISIBLE_VRAM, VGPU_GTT, VGPU_HEAP_COUNT } vgpu_heap;

typedef struct vgpu_card {
    uint32_t chip; /* index in vgpu_chips */
    uint64_t heap_bytes[VGPU_HEAP_COUNT];
    uint64_t primary_inode, render_inode, recover_inode; /* of the files that stand for its own */
} vgpu_card;

typedef struct vgpu_machine {
    uint32_t gpu_count;
    vgpu_card cards[VGPU_MAX_GPUS];
    uint32_t linux_release; /* VGPU_LINUX */
    bool unpatched;         /* 6.12 as first released, before its stable updates */
    uint32_t job_timeout_ms, plants;
    bool kfd, user_queues, null, check;
    uint64_t filesystem, kfd_inode; /* the run's directory's, and its /dev/kfd's */
} vgpu_machine;

/* Makes the calls of one name fail, from the `first` to the `last` of the run, counting from 1. */
typedef struct vgpu_failure {
    char call[48];
    uint64_t first, last;
    int error;
    _Atomic uint64_t seen;
} vgpu_failure;

typedef struct vgpu_violation_record {
    _Atomic bool complete;
    char kind[64], message[1024], kernel[1024], instruction[256], source[512], other[1024];
    uint64_t address;
} vgpu_violation_record;

typedef struct vgpu_run {
    uint64_t size; /* of this structure, which tells a mismatched library */
    vgpu_machine machine;
    uint32_t failure_count;
    vgpu_failure failures[VGPU_MAX_FAILURES];
    timing_mode timing_mode;
    bool modelled_timestamps;
    timing_constants constants[VGPU_MAX_GPUS];
    _Atomic uint64_t modelled_ps[VGPU_MAX_GPUS];
    _Atomic uint64_t driver_calls, failures_injected;
    _Atomic int64_t counters[VGPU_COUNTER_COUNT];
    _Atomic uint64_t violation_count; /* may pass the number kept */
    vgpu_violation_record violations[VGPU_MAX_VIOLATIONS];
    timing_results timing;
} vgpu_run;

/* Outside `krm sim`, a private run on a machine with no GPU. */
vgpu_run *vgpu_run_get(void);
/* NULL outside `krm sim`. */
const char *vgpu_run_directory(void);
