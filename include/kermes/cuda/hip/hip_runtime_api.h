/* HIP's runtime API, so that host code parses. */
#pragma once

#include "../detail/hip.h"

#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 3
#define HIP_VERSION 60300000
#define hipStreamDefault 0 /* a flag, and also used as the null stream */
#define HIP_SYMBOL(name) name
#define HIP_KERNEL_NAME(...) __VA_ARGS__

#define KRM_(name) hip##name
#include "../detail/runtime_api.h"

KRM_LACKS_TEXTURES(hip)

typedef hipDeviceProp hipDeviceProp_t;
typedef hipFuncCache hipFuncCache_t;
typedef void *hipDeviceptr_t;

// clang-format off
enum hipDeviceAttribute_t {
    hipDeviceAttributeMaxThreadsPerBlock, hipDeviceAttributeMaxBlockDimX,
    hipDeviceAttributeMaxGridDimX, hipDeviceAttributeMaxSharedMemoryPerBlock,
    hipDeviceAttributeMaxSharedMemoryPerMultiprocessor,
    hipDeviceAttributeMaxThreadsPerMultiProcessor, hipDeviceAttributeWarpSize,
    hipDeviceAttributeClockRate, hipDeviceAttributeMemoryClockRate,
    hipDeviceAttributeMemoryBusWidth, hipDeviceAttributeL2CacheSize,
    hipDeviceAttributeMultiprocessorCount, hipDeviceAttributeIntegrated,
    hipDeviceAttributeComputeMode, hipDeviceAttributeComputeCapabilityMajor,
    hipDeviceAttributeComputeCapabilityMinor, hipDeviceAttributeCooperativeLaunch,
    hipDeviceAttributeManagedMemory, hipDeviceAttributeConcurrentManagedAccess,
    hipDeviceAttributeMemoryPoolsSupported,
};
enum {
    hipHostMallocDefault = 0, hipHostMallocPortable = 1, hipHostMallocMapped = 2,
    hipHostMallocWriteCombined = 4, hipHostMallocCoherent = 8, hipHostMallocNonCoherent = 16,
};
// clang-format on

hipError_t hipDeviceGetAttribute(int *, hipDeviceAttribute_t, int);
template <class T_> hipError_t hipHostMalloc(T_ **, size_t, unsigned = 0);
hipError_t hipHostFree(void *);
hipError_t hipMemcpyHtoD(void *, const void *, size_t);
hipError_t hipMemcpyDtoH(void *, const void *, size_t);
hipError_t hipMemcpyDtoD(void *, const void *, size_t);
