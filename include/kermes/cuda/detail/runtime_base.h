/* What the runtime's declarations need, in CUDA or HIP source and in plain C or C++ alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime_lists.h"

#ifndef KRM_HAS_KERNELS
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#ifdef __cplusplus
#define KRM_ANYWHERE inline
#include "vectors.h"
#else
typedef struct dim3 {
    uint32_t x, y, z;
} dim3;
#endif
#define KRM_LACKS_TEXTURES(prefix)
#endif

#ifdef __cplusplus
#define KRM_DEFAULT(...) = __VA_ARGS__
#define KRM_OF_INT : int
#define KRM_C_LINKAGE extern "C" __attribute__((visibility("default")))
#else
#define KRM_DEFAULT(...)
#define KRM_OF_INT
#define KRM_C_LINKAGE __attribute__((visibility("default")))
#endif

/* The tags are in the mangled names of C++ functions that take a handle. */
struct ihipStream_t;
struct ihipEvent_t;
struct ihipGraph;
struct hipGraphExec;
struct hipGraphNode;
struct ihipMemPoolHandle_t;
