/* Quantised weights for tests, and their reading on the CPU. */
#pragma once

#include "tests/ops/operand.h"

/* Makes `blocks`, random bytes laid out as `how` says, but that K is always their fastest axis.
 * Then gives `weights`, which is fp32, their values on the host and their tensor on the GPU, until
 * the next call. */
void operand_quantise(operand *weights, int k_axis, krm_dtype format, layout how, operand *blocks);
