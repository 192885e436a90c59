/* The driver API is not declared: most source includes this only for what nvcc adds anyway. */
#pragma once

#include "cuda_runtime_api.h"

#define CUDA_VERSION CUDART_VERSION
