/* How an attention is shared among blocks, and the order in which they start. */
#pragma once

#include "kernels/attention/attention_kernel.h"
#include "kernels/attention/problem.h"

typedef struct attention_machine {
    uint32_t compute_units, wave_size;
    uint32_t threads, head_size; /* the kernel's */
} attention_machine;

typedef struct attention_grid {
    krm_dim3 blocks;
    size_t workspace_bytes;
} attention_grid;

/* Also sets the fields of `arguments` that describe the grid. */
krm_status krm_attention_grid(const attention_problem *problem, attention_machine machine,
                              attention_arguments *arguments, attention_grid *out);
