/* The shader cores alone, with the least that stands in for a driver and a command processor. */
#pragma once

#include "base/amdhsa.h"
#include "vgpu/shader/shader.h"

/* Fresh pages with a gap on each side, at the same address for the host and the GPU. */
void *rig_allocate(size_t bytes, uint32_t rights);
void *rig_buffer(size_t bytes);
/* Unmaps everything. */
void rig_reset(void);

typedef struct rig_kernel {
    const amdhsa_descriptor *descriptor;
    uint8_t *code;
    size_t code_bytes;
} rig_kernel;

typedef struct rig_module rig_module;

/* These exit if the file or the kernel is missing. The module lives until rig_reset. */
rig_module *rig_load(const char *path);
rig_kernel rig_find(rig_module *module, const char *name);

/* A dispatch of `groups` by 1 by 1 with the checker on. The caller may change it before running. */
vgpu_dispatch rig_prepare(const char *chip, rig_kernel kernel, uint32_t groups, uint32_t block,
                          const void *arguments, size_t argument_bytes);

typedef struct rig_violation {
    char kind[64], message[1024], kernel[256], instruction[256], source[256], other[512];
    uint64_t address;
} rig_violation;

typedef struct rig_result {
    vgpu_dispatch_result dispatch;
    uint64_t instructions, matrix_instructions;
    unsigned violation_count;
    rig_violation violations[64];
} rig_result;

/* The result is valid until the next run. */
const rig_result *rig_run(const vgpu_dispatch *dispatch);
/* Whether it finished with no violation. Prints any. */
bool rig_clean(const rig_result *result);
const rig_violation *rig_reported(const rig_result *result, const char *kind);

/* Runs bare machine code as one workgroup, with `argument` in s[0:1], every register, 64 KiB of
 * LDS, and scratch. `mode` is the float mode's bits of COMPUTE_PGM_RSRC1. For the Python scripts.
 */
const rig_result *rig_run_code(const char *chip, bool wave32, const void *code, size_t bytes,
                               uint32_t threads, uint64_t argument, uint32_t mode, bool check);
