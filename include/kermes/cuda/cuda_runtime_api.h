/* CUDA's runtime API, for CUDA source and for plain C and C++. */
#pragma once

#include "detail/runtime_base.h"

/* NVIDIA's include guards, which helper headers test for. */
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#define CUDART_VERSION 12000
#define CUDART_CB
#define cudaStreamDefault 0 /* a flag, and also used as the null stream */
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)

#undef KRM_
#undef KRM_MAKE
#undef KRM_ERROR_TAG
#undef KRM_PROPERTIES
#undef KRM_POINTER_ATTRIBUTES
#define KRM_(name) cuda##name
#define KRM_MAKE(name) make_cuda##name
#define KRM_ERROR_TAG cudaError
#define KRM_PROPERTIES cudaDeviceProp
#define KRM_POINTER_ATTRIBUTES cudaPointerAttributes
#include "detail/runtime_api.h"

KRM_LACKS_TEXTURES(cuda)

// clang-format off
typedef enum cudaDeviceAttr {
#define KRM_ATTRIBUTE(hip_name, name, number, property) cudaDevAttr##name = (number),
    KRM_DEVICE_ATTRIBUTES(KRM_ATTRIBUTE)
#undef KRM_ATTRIBUTE
} cudaDeviceAttr;
typedef enum cudaDataType_t {
    CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F, CUDA_R_8I, CUDA_R_32I, CUDA_R_8F_E4M3,
    CUDA_R_8F_E5M2,
} cudaDataType;
typedef struct cudaGraphExecUpdateResultInfo {
    cudaGraphExecUpdateResult result;
    cudaGraphNode_t errorNode, errorFromNode;
} cudaGraphExecUpdateResultInfo;

KRM_CALL_AS(DeviceSynchronize, ThreadSynchronize, void) KRM_CALL_AS(DeviceReset, ThreadExit, void)
KRM_CALL_AS(GetDevicePropertiesR0600, GetChipProperties_, cudaDeviceProp *, int)
KRM_CALL_AS(DeviceGetAttribute, GetChipAttribute_, int *, cudaDeviceAttr, int)
    // clang-format on

    /* The host is told what kernels are: warps of 32, and __CUDA_ARCH__'s default. */
    static inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *out_, int device_)
{
    cudaError_t error_ = cudaGetChipProperties_(out_, device_);
    if (!error_)
        out_->warpSize = 32, out_->major = 8, out_->minor = 0;
    return error_;
}

static inline cudaError_t cudaDeviceGetAttribute(int *out_, cudaDeviceAttr which_, int device_)
{
    cudaError_t error_ = cudaGetChipAttribute_(out_, which_, device_);
    if (!error_)
        *out_ = which_ == cudaDevAttrWarpSize                 ? 32
                : which_ == cudaDevAttrComputeCapabilityMajor ? 8
                : which_ == cudaDevAttrComputeCapabilityMinor ? 0
                                                              : *out_;
    return error_;
}

static inline cudaError_t cudaRuntimeGetVersion(int *out_)
{
    return out_ ? (*out_ = CUDART_VERSION, cudaSuccess) : cudaErrorInvalidValue;
}

static inline cudaError_t cudaDriverGetVersion(int *out_)
{
    return cudaRuntimeGetVersion(out_);
}

static inline const char *cudaGetErrorName(cudaError_t error_)
{
#define KRM_ERROR(name, number, text) error_ == (number) ? "cuda" #name:
    return error_ == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation"
           : error_ == cudaErrorInvalidResourceHandle
               ? "cudaErrorInvalidResourceHandle"
               : KRM_RUNTIME_ERRORS(KRM_ERROR) "cudaErrorUnknown";
#undef KRM_ERROR
}

#ifdef __cplusplus
extern "C++" inline cudaError_t cudaGraphExecUpdate(cudaGraphExec_t exec_, cudaGraph_t graph_,
                                                    cudaGraphExecUpdateResultInfo *out_)
{
    out_->errorFromNode = nullptr;
    return cudaGraphExecUpdate(exec_, graph_, &out_->errorNode, &out_->result);
}
#endif
