/* What CUDA and HIP source has without any #include. `krm cc` puts it before each .cu and .hip
 * file, and defines __CUDACC__ for the first. For device code alone it includes no C++ library
 * header: <cmath> takes longer to parse than a small kernel takes to compile.
 *
 * Template parameters such as T_ end in an underscore, since sources often define T, N or Real. */
#pragma once
#pragma clang system_header

#include <kermes/device.h>

#include "detail/language.h"

#include "detail/vectors.h"

#include "detail/atomics.h"
#include "detail/integers.h"
#include "detail/libc.h"
#include "detail/math.h"
#include "detail/memory.h"
#include "detail/threads.h"
#include "detail/unsupported.h"
#include "detail/warp.h"

#ifdef __CUDACC__
#include "cuda_runtime_api.h"
#else
#include "detail/hip.h"
#endif

/* nvcc and hipcc include these unasked. Without them, the host's abs of a float would be an int. */
#ifdef KRM_PROGRAM
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "detail/host_math.h"
#endif
