/* CUDA's runtime API, so that host code parses. */
#pragma once

/* NVIDIA's include guards, which helper headers test for. */
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#define CUDART_VERSION 12000
#define CUDART_CB
#define cudaStreamDefault 0 /* a flag, and also used as the null stream */

#define KRM_(name) cuda##name
#include "detail/runtime_api.h"

KRM_LACKS_TEXTURES(cuda)

// clang-format off
enum cudaDeviceAttr {
    cudaDevAttrMaxThreadsPerBlock, cudaDevAttrMaxBlockDimX, cudaDevAttrMaxGridDimX,
    cudaDevAttrMaxSharedMemoryPerBlock, cudaDevAttrMaxSharedMemoryPerBlockOptin,
    cudaDevAttrMaxSharedMemoryPerMultiprocessor, cudaDevAttrMaxThreadsPerMultiProcessor,
    cudaDevAttrWarpSize, cudaDevAttrClockRate, cudaDevAttrMemoryClockRate,
    cudaDevAttrGlobalMemoryBusWidth, cudaDevAttrL2CacheSize, cudaDevAttrMultiProcessorCount,
    cudaDevAttrIntegrated, cudaDevAttrComputeMode, cudaDevAttrComputeCapabilityMajor,
    cudaDevAttrComputeCapabilityMinor, cudaDevAttrCooperativeLaunch, cudaDevAttrManagedMemory,
    cudaDevAttrConcurrentManagedAccess, cudaDevAttrMemoryPoolsSupported,
};
typedef enum cudaDataType_t {
    CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F, CUDA_R_8I, CUDA_R_32I, CUDA_R_8F_E4M3,
    CUDA_R_8F_E5M2,
} cudaDataType;
// clang-format on

cudaError_t cudaDeviceGetAttribute(int *, cudaDeviceAttr, int);
