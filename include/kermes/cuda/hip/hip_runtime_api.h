/* HIP's runtime API, for HIP source and for plain C and C++. */
#pragma once

#include "../detail/runtime_base.h"

#ifdef KRM_HAS_KERNELS
#include "../detail/hip.h"
#elif !defined(__HIP_PLATFORM_AMD__)
#define __HIP_PLATFORM_AMD__ 1
#endif

#define HIP_VERSION_MAJOR 7
#define HIP_VERSION_MINOR 0
#define HIP_VERSION_PATCH 0
#define HIP_VERSION 70000000
#define hipStreamDefault 0 /* a flag, and also used as the null stream */
#define hipStreamLegacy ((hipStream_t)1)
#define hipStreamPerThread ((hipStream_t)2)
#define HIP_SYMBOL(name) name
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_LAUNCH_PARAM_BUFFER_POINTER ((void *)1)
#define HIP_LAUNCH_PARAM_BUFFER_SIZE ((void *)2)
#define HIP_LAUNCH_PARAM_END ((void *)3)

#define hipHostMallocDefault 0u
#define hipHostMallocPortable 1u
#define hipHostMallocMapped 2u
#define hipHostMallocWriteCombined 4u
#define hipHostMallocCoherent 0x40000000u
#define hipHostMallocNonCoherent 0x80000000u
#define hipEventDisableSystemFence 0x20000000u
#define hipEventReleaseToDevice 0x40000000u
#define hipEventReleaseToSystem 0x80000000u
#define hipDeviceMallocDefault 0u
#define hipDeviceMallocFinegrained 1u
#define hipExtAnyOrderLaunch 1u

#undef KRM_
#undef KRM_MAKE
#undef KRM_ERROR_TAG
#undef KRM_PROPERTIES
#undef KRM_POINTER_ATTRIBUTES
#define KRM_(name) hip##name
#define KRM_MAKE(name) make_hip##name
#define KRM_ERROR_TAG hipError_t
#define KRM_PROPERTIES hipDeviceProp_tR0600
#define KRM_POINTER_ATTRIBUTES hipPointerAttribute_t
#include "../detail/runtime_api.h"

KRM_LACKS_TEXTURES(hip)

#define hipDeviceProp_t hipDeviceProp_tR0600
#define hipGetDeviceProperties hipGetDevicePropertiesR0600
typedef hipFuncCache hipFuncCache_t;
typedef hipLimit hipLimit_t;
typedef hipUUID_t hipUUID;
typedef void *hipDeviceptr_t;
typedef int hipDevice_t, hipJitOption;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
typedef struct ihipMemGenericAllocationHandle *hipMemGenericAllocationHandle_t;

// clang-format off
typedef enum hipDeviceAttribute_t {
#define KRM_ATTRIBUTE(name, cuda_name, number, property) hipDeviceAttribute##name = (number),
    KRM_DEVICE_ATTRIBUTES(KRM_ATTRIBUTE)
#undef KRM_ATTRIBUTE
    hipDeviceAttributePciDomainId = 69, hipDeviceAttributeVirtualMemoryManagementSupported = 89,
    hipDeviceAttributeMemoryPoolSupportedHandleTypes = 91,
    hipDeviceAttributeCanUseStreamWaitValue = 10013, hipDeviceAttributeImageSupport,
    hipDeviceAttributePhysicalMultiProcessorCount, hipDeviceAttributeFineGrainSupport,
} hipDeviceAttribute_t;
typedef enum hipFunction_attribute {
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_NUM_REGS, HIP_FUNC_ATTRIBUTE_PTX_VERSION, HIP_FUNC_ATTRIBUTE_BINARY_VERSION,
    HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
} hipFunction_attribute;
typedef enum hipPointer_attribute {
    HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER,
    HIP_POINTER_ATTRIBUTE_HOST_POINTER, HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    HIP_POINTER_ATTRIBUTE_RANGE_SIZE, HIP_POINTER_ATTRIBUTE_MAPPED,
} hipPointer_attribute;
typedef enum hipDriverProcAddressQueryResult {
    HIP_GET_PROC_ADDRESS_SUCCESS, HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
} hipDriverProcAddressQueryResult;

typedef enum hipLaunchAttributeID { hipLaunchAttributeCooperative = 2 } hipLaunchAttributeID;
typedef struct hipLaunchAttribute { // NOLINT(bugprone-tagged-union-member-count)
    hipLaunchAttributeID id;
    union { char pad[64]; int cooperative; uint64_t alignment; } val;
} hipLaunchAttribute;
typedef struct hipLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    hipStream_t stream;
    hipLaunchAttribute *attrs;
    unsigned numAttrs;
} hipLaunchConfig_t;
typedef struct HIP_LAUNCH_CONFIG {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    hipStream_t hStream;
    hipLaunchAttribute *attrs;
    unsigned numAttrs;
} HIP_LAUNCH_CONFIG;

enum {
    hipMemAllocationTypePinned = 1, hipMemLocationTypeDevice = 1, hipMemHandleTypeNone = 0,
    hipMemAccessFlagsProtReadWrite = 3, hipMemAllocationGranularityMinimum = 0,
    hipMemAllocationGranularityRecommended = 1,
};
typedef struct hipMemLocation { int type, id; } hipMemLocation;
typedef struct hipMemAccessDesc { hipMemLocation location; int flags; } hipMemAccessDesc;
typedef struct hipMemAllocationProp {
    int type, requestedHandleType;
    hipMemLocation location;
    void *win32HandleMetaData;
    struct { uint8_t compressionType, gpuDirectRDMACapable; uint16_t usage; } allocFlags;
} hipMemAllocationProp;

KRM_C_LINKAGE const char *hipGetErrorName(hipError_t);
KRM_CALL(DrvGetErrorName, hipError_t, const char **)
KRM_CALL(DrvGetErrorString, hipError_t, const char **)
KRM_CALL(Init, unsigned) KRM_CALL(DriverGetVersion, int *) KRM_CALL(RuntimeGetVersion, int *)
KRM_CALL(ExtGetLastError, void)
KRM_CALL(GetProcAddress, const char *, void **, int, uint64_t, hipDriverProcAddressQueryResult *)

KRM_CALL(GetDevicePropertiesR0600, hipDeviceProp_t *, int)
KRM_CALL(DeviceGetAttribute, int *, hipDeviceAttribute_t, int)
KRM_CALL(DeviceGet, hipDevice_t *, int) KRM_CALL(DeviceGetName, char *, int, hipDevice_t)
KRM_CALL(DeviceTotalMem, size_t *, hipDevice_t) KRM_CALL(DeviceGetUuid, hipUUID *, hipDevice_t)
KRM_CALL(DeviceComputeCapability, int *, int *, hipDevice_t)
KRM_CALL(StreamGetDevice, hipStream_t, hipDevice_t *)
KRM_CALL(EventRecordWithFlags, hipEvent_t, hipStream_t, unsigned)

KRM_CALL(HostMalloc, void **, size_t, unsigned KRM_DEFAULT(0)) KRM_CALL(HostFree, void *)
KRM_CALL(ExtMallocWithFlags, void **, size_t, unsigned)
KRM_CALL(MemGetAddressRange, void **, size_t *, void *) KRM_CALL(MemPtrGetInfo, void *, size_t *)
KRM_CALL(PointerGetAttribute, void *, hipPointer_attribute, void *)
KRM_CALL(MemcpyWithStream, void *, const void *, size_t, hipMemcpyKind, hipStream_t)
KRM_CALL(MemcpyHtoD, void *, const void *, size_t) KRM_CALL(MemcpyDtoH, void *, void *, size_t)
KRM_CALL(MemcpyDtoD, void *, void *, size_t)
KRM_CALL(MemcpyHtoDAsync, void *, const void *, size_t, hipStream_t)
KRM_CALL(MemcpyDtoHAsync, void *, void *, size_t, hipStream_t)
KRM_CALL(MemcpyDtoDAsync, void *, void *, size_t, hipStream_t)
KRM_CALL(MemsetD8, void *, unsigned char, size_t)
KRM_CALL(MemsetD8Async, void *, unsigned char, size_t, KRM_STREAM)
KRM_CALL(MemsetD16, void *, unsigned short, size_t)
KRM_CALL(MemsetD16Async, void *, unsigned short, size_t, KRM_STREAM)
KRM_CALL(MemsetD32, void *, int, size_t) KRM_CALL(MemsetD32Async, void *, int, size_t, KRM_STREAM)

KRM_CALL(MemGetAllocationGranularity, size_t *, const hipMemAllocationProp *, int)
KRM_CALL(MemAddressReserve, void **, size_t, size_t, void *, unsigned long long)
KRM_CALL(MemAddressFree, void *, size_t)
KRM_CALL(MemCreate, hipMemGenericAllocationHandle_t *, size_t, const hipMemAllocationProp *,
         unsigned long long)
KRM_CALL(MemRelease, hipMemGenericAllocationHandle_t)
KRM_CALL(MemMap, void *, size_t, size_t, hipMemGenericAllocationHandle_t, unsigned long long)
KRM_CALL(MemUnmap, void *, size_t)
KRM_CALL(MemSetAccess, void *, size_t, const hipMemAccessDesc *, size_t)

#define KRM_SHAPE hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
KRM_CALL(ModuleLoad, hipModule_t *, const char *) KRM_CALL(ModuleUnload, hipModule_t)
KRM_CALL(ModuleLoadData, hipModule_t *, const void *)
KRM_CALL(ModuleLoadDataEx, hipModule_t *, const void *, unsigned, hipJitOption *, void **)
KRM_CALL(ModuleGetFunction, hipFunction_t *, hipModule_t, const char *)
KRM_CALL(ModuleGetGlobal, void **, size_t *, hipModule_t, const char *)
KRM_CALL(GetFuncBySymbol, hipFunction_t *, const void *)
KRM_CALL(FuncGetAttribute, int *, hipFunction_attribute, hipFunction_t)
KRM_CALL(ModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *, hipFunction_t, int, size_t)
KRM_CALL(ModuleOccupancyMaxPotentialBlockSize, int *, int *, hipFunction_t, size_t, int)
KRM_CALL(ModuleLaunchKernel, KRM_SHAPE, unsigned, hipStream_t, void **, void **)
KRM_CALL(ModuleLaunchCooperativeKernel, KRM_SHAPE, unsigned, hipStream_t, void **)
KRM_CALL(ExtModuleLaunchKernel, KRM_SHAPE, size_t, hipStream_t, void **, void **,
         hipEvent_t KRM_DEFAULT(nullptr), hipEvent_t KRM_DEFAULT(nullptr), unsigned KRM_DEFAULT(0))
KRM_CALL(ExtLaunchKernel, const void *, dim3, dim3, void **, size_t, hipStream_t, hipEvent_t,
         hipEvent_t, int)
KRM_CALL(DrvLaunchKernelEx, const HIP_LAUNCH_CONFIG *, hipFunction_t, void **, void **)
KRM_CALL(LaunchKernelExC, const hipLaunchConfig_t *, const void *, void **)

#ifdef __cplusplus
KRM_TYPED(HostMalloc, (T_ **out_, size_t size_, unsigned flags_ = 0), (void **)out_, size_, flags_)
#endif
    // clang-format on
