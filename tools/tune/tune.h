/* The parts of `krm tune`. Each says why when it fails. */
#pragma once

#include "kernels/gemm/tuning_file.h"
#include "vgpu/run.h"

typedef struct tune_times {
    size_t count;
    krm_gemm_config configs[KRM_MAX_GEMM_CONFIGS]; /* the library's own choice is first */
    double ns[KRM_MAX_GEMM_CONFIGS];
    double bytes; /* of the operands */
} tune_times;

/* With a `model`, the times are those that it adds up. The library's choice is always timed, and
 * the others if their names match `pattern`. */
bool tune_time(krm_device *device, const vgpu_run *model, const tuning_key *gemm,
               const char *pattern, tune_times *out);

/* Makes the file's folder, and finds out before a long run whether a winner can be stored. */
bool tune_can_store(const char *path);

/* Replaces the line for that GEMM, and keeps all others. */
bool tune_store(const char *path, const tuning_entry *winner, double ns);
