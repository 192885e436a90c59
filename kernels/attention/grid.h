/* How an attention is shared among blocks, and the order in which they start. */
#pragma once

#include "kernels/attention/attention_kernel.h"
#include "kernels/attention/problem.h"

/* Sets the fields of `arguments` that describe the grid. */
krm_status krm_attention_grid(const attention_problem *problem, uint32_t compute_units,
                              uint32_t wave_size, attention_arguments *arguments, krm_dim3 *out);
