/* How the tiled kernels may read a problem's operands and write its result. */
#pragma once

#include "kernels/gemm/gemm_kernel.h"
#include "kernels/gemm/problem.h"

/* Sets `orders` and `loaded_k`. */
void krm_plan_loads(const gemm_problem *p, gemm_arguments *out);

/* True if tiles that all start at the same K would keep to a few channels of memory. */
bool krm_crowds_channels(const gemm_problem *p);

gemm_output krm_plan_output(const gemm_problem *p, gemm_packed_terms *out_terms);
