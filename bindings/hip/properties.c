/* What a program can learn of a device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/hip/internal.h"

_Static_assert(sizeof(hipDeviceProp_t) == 1472 && offsetof(hipDeviceProp_t, gcnArchName) == 1160,
               "the layout of ROCm 6 and 7");

static bool read_pci_address(const char *text, int numbers[3])
{
    for (int i = 0; i < 3; i++) {
        char *end;
        numbers[i] = (int)strtol(text, &end, 16);
        if (end == text || (i < 2 && *end != ':'))
            return false;
        text = end + 1;
    }
    return true;
}

krm_status hip_describe(hip_device *device)
{
    krm_hardware hardware;
    krm_status status = krm_device_hardware(device->krm, &hardware);
    if (status)
        return status;
    const krm_device_info *info = krm_device_get_info(device->krm);
    /* On RDNA, HIP's multiprocessor is a pair of compute units. */
    const bool is_rdna = hardware.wave_size == 32;
    const int units = is_rdna ? 2 : 1, shared = (int)info->max_shared_bytes;
    const int threads = (int)(hardware.waves_per_cu * hardware.wave_size) * units;
    const int registers = (int)hardware.vgpr_bytes_per_cu / 4 * units;
    /* "gfx1100" is 11.0, and "gfx90a" is 9.0. */
    const int version = (int)(strtol(info->chip + strlen("gfx"), NULL, 16) >> 4);
    int pci[3] = {0};
    read_pci_address(info->pci_address, pci);
    hipDeviceProp_t *it = &device->properties;
    *it = (hipDeviceProp_t){
        .totalGlobalMem = info->memory_bytes,
        .totalConstMem = INT32_MAX,
        .memPitch = INT32_MAX,
        .sharedMemPerBlock = shared,
        .sharedMemPerBlockOptin = shared,
        .sharedMemPerMultiprocessor = shared,
        .maxSharedMemoryPerMultiProcessor = shared,
        .regsPerBlock = registers,
        .regsPerMultiprocessor = registers,
        .warpSize = (int)hardware.wave_size,
        .maxThreadsPerBlock = 1024,
        .maxThreadsDim = {1024, 1024, 1024},
        .maxGridSize = {INT32_MAX, 65536, 65536},
        .multiProcessorCount = KRM_MAX((int)info->compute_units / units, 1),
        .maxThreadsPerMultiProcessor = threads,
        .maxBlocksPerMultiProcessor = threads / 1024,
        .major = (version >> 8) * 10 + (version >> 4 & 15),
        .minor = version & 15,
        .clockRate = (int)hardware.engine_khz,
        .memoryClockRate = (int)hardware.memory_khz,
        .clockInstructionRate = (int)hardware.timestamp_khz,
        .memoryBusWidth = (int)hardware.memory_bus_bits,
        .l2CacheSize = (int)hardware.l2_bytes,
        .integrated = hardware.integrated,
        .pciDomainID = pci[0],
        .pciBusID = pci[1],
        .pciDeviceID = pci[2],
        .textureAlignment = 256,
        .texturePitchAlignment = 256,
        .kernelExecTimeoutEnabled = !strcmp(info->path, "cs"),
        .asyncEngineCount = 1,
        .deviceOverlap = true,
        .concurrentKernels = true,
        .canMapHostMemory = true,
        .canUseHostPointerForRegisteredMem = true,
        .hostRegisterSupported = true,
        .unifiedAddressing = true,
        .managedMemory = true,
        .concurrentManagedAccess = true,
        .directManagedMemAccessFromHost = true,
        .streamPrioritiesSupported = true,
        .globalL1CacheSupported = true,
        .localL1CacheSupported = true,
        .memoryPoolsSupported = true,
        /* All but funnel shifts, counting barriers, surfaces and launches in kernels, as in ROCm.
         */
        .arch = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 0, 0, 1, 0},
    };
    snprintf(it->name, sizeof it->name, "AMD %s", info->chip);
    snprintf(it->gcnArchName, sizeof it->gcnArchName, "%s%s", info->chip,
             is_rdna ? "" : ":sramecc+:xnack-");
    snprintf(it->uuid.bytes, sizeof it->uuid.bytes, "%s", info->pci_address);
    return KRM_OK;
}

static hipError_t properties_of(int ordinal, bool has_output, const hipDeviceProp_t **out)
{
    hip_device *device;
    HIP_TRY(has_output ? hip_device_at(ordinal, &device) : hipErrorInvalidValue);
    *out = &device->properties;
    return hipSuccess;
}

#define GIVE_PROPERTY(out, ordinal, value)       \
    const hipDeviceProp_t *it;                   \
    HIP_CHECK(properties_of(ordinal, out, &it)); \
    *(out) = (value);                            \
    return hip_done(hipSuccess)

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t *out, int ordinal)
{
    GIVE_PROPERTY(out, ordinal, *it);
}

hipError_t hipDeviceTotalMem(size_t *out, hipDevice_t ordinal)
{
    GIVE_PROPERTY(out, ordinal, it->totalGlobalMem);
}

hipError_t hipDeviceGetUuid(hipUUID *out, hipDevice_t ordinal)
{
    GIVE_PROPERTY(out, ordinal, it->uuid);
}

hipError_t hipDeviceComputeCapability(int *major, int *minor, hipDevice_t ordinal)
{
    HIP_CHECK(hipDeviceGetAttribute(major, hipDeviceAttributeComputeCapabilityMajor, ordinal));
    return hipDeviceGetAttribute(minor, hipDeviceAttributeComputeCapabilityMinor, ordinal);
}

hipError_t hipDeviceGetAttribute(int *out, hipDeviceAttribute_t attribute, int ordinal)
{
    const hipDeviceProp_t *it;
    HIP_CHECK(properties_of(ordinal, out, &it));
    size_t value;
    // NOLINTBEGIN(bugprone-branch-clone): two attributes may name one property
    switch (attribute) {
#define READ(name, cuda_name, number, property) \
    case number:                                \
        value = (size_t)it->property;           \
        break;
        KRM_DEVICE_ATTRIBUTES(READ)
    case hipDeviceAttributePhysicalMultiProcessorCount:
        value = krm_device_get_info(hip_devices[ordinal].krm)->compute_units;
        break;
    case hipDeviceAttributeVirtualMemoryManagementSupported:
        value = true;
        break;
    case hipDeviceAttributeCanUseStreamWaitValue:
    case hipDeviceAttributeImageSupport:
    case hipDeviceAttributeFineGrainSupport:
        value = false;
        break;
    default: /* CUDA's others are for what Kermes lacks, such as textures */
        HIP_NEED((unsigned)attribute <= hipDeviceAttributeMemoryPoolSupportedHandleTypes,
                 hipErrorInvalidValue);
        value = 0;
    }
    // NOLINTEND(bugprone-branch-clone)
    *out = (int)KRM_MIN(value, INT32_MAX);
    return hip_done(hipSuccess);
}

static hipError_t give_text(char *out, int room, const char *text)
{
    return snprintf(out, (size_t)room, "%s", text) < room ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipDeviceGetName(char *out, int room, hipDevice_t ordinal)
{
    const hipDeviceProp_t *it;
    HIP_CHECK(properties_of(ordinal, out && room > 0, &it));
    return hip_done(give_text(out, room, it->name));
}

hipError_t hipDeviceGetPCIBusId(char *out, int room, int ordinal)
{
    const hipDeviceProp_t *it;
    HIP_CHECK(properties_of(ordinal, out && room > 0, &it));
    return hip_done(
        give_text(out, room, krm_device_get_info(hip_devices[ordinal].krm)->pci_address));
}

hipError_t hipDeviceGetByPCIBusId(int *out, const char *address)
{
    int pci[3];
    HIP_NEED(out && address && read_pci_address(address, pci), hipErrorInvalidValue);
    HIP_CHECK(hip_open_devices());
    for (int i = 0; i < hip_device_count; i++) {
        const hipDeviceProp_t *it = &hip_devices[i].properties;
        if (it->pciDomainID == pci[0] && it->pciBusID == pci[1] && it->pciDeviceID == pci[2])
            return hipDeviceGet(out, i);
    }
    return hip_done(hipErrorInvalidValue);
}

hipError_t hipMemGetInfo(size_t *out_free, size_t *out_total)
{
    hip_device *device;
    krm_hardware hardware;
    HIP_CHECK(hip_current_device(&device));
    /* What Kermes keeps for reuse would count as taken. */
    if (atomic_exchange(&device->has_freed, false))
        HIP_CHECK(hip_from(krm_device_trim(device->krm)));
    HIP_CHECK(hip_from(krm_device_hardware(device->krm, &hardware)));
    if (out_free)
        *out_free = hardware.free_bytes;
    if (out_total)
        *out_total = device->properties.totalGlobalMem;
    return hip_done(hipSuccess);
}
