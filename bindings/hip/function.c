/* What a program can learn of a kernel. Each question comes by stub and by hipFunction_t. */
#include "bindings/hip/internal.h"

hipError_t hipGetFuncBySymbol(hipFunction_t *out, const void *stub)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out, hipErrorInvalidValue);
    return hip_done(hip_find_kernel(device, stub, (krm_kernel **)out));
}

static hipError_t query(hipFunction_t function, krm_kernel_info *info, const hipDeviceProp_t **chip)
{
    hip_device *device;
    HIP_TRY(hip_current_device(&device));
    *chip = &device->properties;
    return krm_kernel_query((krm_kernel *)function, info) ? hipErrorInvalidHandle : hipSuccess;
}

static hipError_t attributes_of(hipFunction_t function, hipFuncAttributes *out)
{
    krm_kernel_info info;
    const hipDeviceProp_t *chip;
    HIP_TRY(query(function, &info, &chip));
    *out = (hipFuncAttributes){
        .binaryVersion = chip->major * 10 + chip->minor,
        .ptxVersion = chip->major * 10 + chip->minor,
        .localSizeBytes = info.scratch_bytes,
        .sharedSizeBytes = info.shared_bytes,
        .maxDynamicSharedSizeBytes = (int)(chip->sharedMemPerBlock - info.shared_bytes),
        .maxThreadsPerBlock = (int)info.max_threads,
        .numRegs = (int)info.vgprs,
    };
    return hipSuccess;
}

hipError_t hipFuncGetAttributes(hipFuncAttributes *out, const void *stub)
{
    hipFunction_t function;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_TRY(hipGetFuncBySymbol(&function, stub));
    return hip_done(attributes_of(function, out));
}

hipError_t hipFuncGetAttribute(int *out, hipFunction_attribute which, hipFunction_t function)
{
    hipFuncAttributes it;
    HIP_CHECK(attributes_of(function, &it));
    const int values[] = {
        [HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = it.maxThreadsPerBlock,
        [HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)it.sharedSizeBytes,
        [HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)it.localSizeBytes,
        [HIP_FUNC_ATTRIBUTE_NUM_REGS] = it.numRegs,
        [HIP_FUNC_ATTRIBUTE_PTX_VERSION] = it.ptxVersion,
        [HIP_FUNC_ATTRIBUTE_BINARY_VERSION] = it.binaryVersion,
        [HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = it.maxDynamicSharedSizeBytes,
        [HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = 0,
    };
    HIP_NEED(out && (unsigned)which < KRM_COUNT(values), hipErrorInvalidValue);
    *out = values[which];
    return hip_done(hipSuccess);
}

/* A launch may always have all of the shared memory, so these are only checked. */
hipError_t hipFuncSetAttribute(const void *stub, hipFuncAttribute which, int value)
{
    hipFuncAttributes it;
    if (hip_serves_rocm_6()) /* it checks nothing */
        return hip_done(hipSuccess);
    HIP_CHECK(hip_is_registered(stub) ? hipFuncGetAttributes(&it, stub)
              : stub                  ? attributes_of((hipFunction_t)stub, &it)
                                      : hipErrorInvalidDeviceFunction);
    HIP_NEED(which == hipFuncAttributeMaxDynamicSharedMemorySize
                 ? value >= 0 && value <= it.maxDynamicSharedSizeBytes
                 : which == hipFuncAttributePreferredSharedMemoryCarveout && value >= -1 &&
                       value <= 100,
             hipErrorInvalidValue);
    return hip_done(hipSuccess);
}

hipError_t hipFuncSetCacheConfig(const void *stub, hipFuncCache wish)
{
    HIP_NEED(stub, hipErrorInvalidDeviceFunction);
    return hipDeviceSetCacheConfig(wish);
}

hipError_t hipFuncSetSharedMemConfig(const void *stub, hipSharedMemConfig wish)
{
    HIP_NEED(stub, hipErrorInvalidDeviceFunction);
    return hipDeviceSetSharedMemConfig(wish);
}

static uint32_t resident_blocks(hipFunction_t function, uint32_t threads, size_t shared_bytes)
{
    krm_occupancy room = {0};
    krm_kernel_occupancy((krm_kernel *)function, threads,
                         (uint32_t)KRM_MIN(shared_bytes, UINT32_MAX), &room);
    return room.blocks;
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *out, hipFunction_t function,
                                                              int threads, size_t shared_bytes)
{
    krm_kernel_info info;
    const hipDeviceProp_t *chip;
    HIP_NEED(out && threads > 0, hipErrorInvalidValue);
    HIP_CHECK(query(function, &info, &chip));
    *out =
        (int)resident_blocks(function, (uint32_t)threads, shared_bytes) / chip->multiProcessorCount;
    return hip_done(hipSuccess);
}

/* The largest block of those that keep the most threads resident. */
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *out_blocks, int *out_threads,
                                                   hipFunction_t function, size_t shared_bytes,
                                                   int most)
{
    krm_kernel_info info;
    const hipDeviceProp_t *chip;
    HIP_NEED(out_blocks && out_threads && most >= 0, hipErrorInvalidValue);
    HIP_CHECK(query(function, &info, &chip));
    *out_blocks = *out_threads = 0;
    uint32_t limit = most ? KRM_MIN((uint32_t)most, info.max_threads) : info.max_threads;
    for (uint32_t threads = limit; threads;
         threads = (threads - 1) / info.wave_size * info.wave_size) {
        uint32_t blocks = resident_blocks(function, threads, shared_bytes);
        if ((int)(blocks * threads) > *out_blocks * *out_threads) {
            *out_blocks = (int)blocks;
            *out_threads = (int)threads;
        }
    }
    return hip_done(hipSuccess);
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int *out, const void *stub, int threads,
                                                        size_t shared_bytes)
{
    hipFunction_t function;
    HIP_TRY(hipGetFuncBySymbol(&function, stub));
    return hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(out, function, threads, shared_bytes);
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *out, const void *stub,
                                                                 int threads, size_t shared_bytes,
                                                                 unsigned flags)
{
    HIP_NEED(flags <= 1, hipErrorInvalidValue);
    return hipOccupancyMaxActiveBlocksPerMultiprocessor(out, stub, threads, shared_bytes);
}

hipError_t hipOccupancyMaxPotentialBlockSize(int *out_blocks, int *out_threads, const void *stub,
                                             size_t shared_bytes, int most)
{
    hipFunction_t function;
    HIP_TRY(hipGetFuncBySymbol(&function, stub));
    return hipModuleOccupancyMaxPotentialBlockSize(out_blocks, out_threads, function, shared_bytes,
                                                   most);
}

HIP_EXPORT const char *hipKernelNameRef(hipFunction_t function)
{
    krm_kernel_info info;
    return krm_kernel_query((krm_kernel *)function, &info) ? NULL : info.name;
}

HIP_EXPORT const char *hipKernelNameRefByPtr(const void *stub)
{
    hipFunction_t function;
    return hipGetFuncBySymbol(&function, stub) ? NULL : hipKernelNameRef(function);
}
