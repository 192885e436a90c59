/* The winners that `krm tune` stored. A process reads them once. */
#pragma once

#include "kernels/gemm/problem.h"

void krm_load_tuning(void);

/* The name of a configuration, or NULL. It may be one that this release or this call lacks. */
const char *krm_tuned_config(const gemm_problem *problem);
