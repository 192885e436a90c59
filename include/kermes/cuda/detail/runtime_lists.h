/* Lists that the declarations and the library both expand. The numbers are HIP's ABI.
 * Source: ROCm's hip_runtime_api.h, 6.3 and 7.1. */
#pragma once

// clang-format off
#define KRM_RUNTIME_ERRORS(X) \
    X(Success, 0, "no error") \
    X(ErrorInvalidValue, 1, "invalid argument") \
    X(ErrorOutOfMemory, 2, "out of memory") \
    X(ErrorNotInitialized, 3, "initialization error") \
    X(ErrorDeinitialized, 4, "the runtime is shutting down") \
    X(ErrorInvalidConfiguration, 9, "invalid configuration argument") \
    X(ErrorInvalidPitchValue, 12, "invalid pitch argument") \
    X(ErrorInvalidSymbol, 13, "invalid device symbol") \
    X(ErrorInvalidDevicePointer, 17, "invalid device pointer") \
    X(ErrorInvalidMemcpyDirection, 21, "invalid direction for a copy") \
    X(ErrorInsufficientDriver, 35, "the driver is too old") \
    X(ErrorMissingConfiguration, 52, "the launch has no configuration") \
    X(ErrorPriorLaunchFailure, 53, "an earlier launch failed") \
    X(ErrorInvalidDeviceFunction, 98, "invalid device function") \
    X(ErrorNoDevice, 100, "there is no usable AMD GPU; `krm info` says why") \
    X(ErrorInvalidDevice, 101, "invalid device ordinal") \
    X(ErrorInvalidImage, 200, "the code object is invalid") \
    X(ErrorInvalidContext, 201, "invalid device context") \
    X(ErrorMapFailed, 205, "the memory could not be mapped") \
    X(ErrorUnmapFailed, 206, "the memory could not be unmapped") \
    X(ErrorAlreadyMapped, 208, "the memory is already mapped") \
    X(ErrorNoBinaryForGpu, 209, "the program has no code for this GPU") \
    X(ErrorUnsupportedLimit, 215, "that limit is not supported") \
    X(ErrorPeerAccessUnsupported, 217, "these devices cannot reach each other") \
    X(ErrorInvalidKernelFile, 218, "invalid kernel file") \
    X(ErrorInvalidSource, 300, "invalid source") \
    X(ErrorFileNotFound, 301, "file not found") \
    X(ErrorSharedObjectSymbolNotFound, 302, "the code object lacks a symbol") \
    X(ErrorSharedObjectInitFailed, 303, "the code object could not be set up") \
    X(ErrorOperatingSystem, 304, "the operating system refused a call") \
    X(ErrorInvalidHandle, 400, "invalid resource handle") \
    X(ErrorIllegalState, 401, "that cannot be done in the present state") \
    X(ErrorNotFound, 500, "named symbol not found") \
    X(ErrorNotReady, 600, "device not ready") \
    X(ErrorIllegalAddress, 700, "a kernel made an illegal memory access") \
    X(ErrorLaunchOutOfResources, 701, "the launch needs too many resources") \
    X(ErrorLaunchTimeOut, 702, "the launch timed out") \
    X(ErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled") \
    X(ErrorPeerAccessNotEnabled, 705, "peer access is not enabled") \
    X(ErrorSetOnActiveProcess, 708, "that must be set before the device is used") \
    X(ErrorContextIsDestroyed, 709, "the stream has been destroyed") \
    X(ErrorAssert, 710, "an assertion failed in a kernel") \
    X(ErrorHostMemoryAlreadyRegistered, 712, "some of the range is already registered") \
    X(ErrorHostMemoryNotRegistered, 713, "the range is not registered") \
    X(ErrorLaunchFailure, 719, "unspecified launch failure") \
    X(ErrorCooperativeLaunchTooLarge, 720, "the blocks do not all fit on the device at once") \
    X(ErrorNotSupported, 801, "operation not supported") \
    X(ErrorStreamCaptureUnsupported, 900, "that cannot be done during a capture") \
    X(ErrorStreamCaptureInvalidated, 901, "an earlier error spoiled the capture") \
    X(ErrorStreamCaptureMerge, 902, "that would merge two captures") \
    X(ErrorStreamCaptureUnmatched, 903, "the capture began on another stream") \
    X(ErrorStreamCaptureUnjoined, 904, "a branch of the capture was not joined") \
    X(ErrorStreamCaptureIsolation, 905, "a capture cannot wait for work outside it") \
    X(ErrorStreamCaptureImplicit, 906, "the null stream would wait for a capture") \
    X(ErrorCapturedEvent, 907, "the event was last recorded in a capture") \
    X(ErrorStreamCaptureWrongThread, 908, "the capture began on another thread") \
    X(ErrorGraphExecUpdateFailure, 910, "the graphs differ too much for an update") \
    X(ErrorUnknown, 999, "unknown error")

/* HIP's name, CUDA's, the number, and the device property that holds it. */
#define KRM_DEVICE_ATTRIBUTES(X) \
    X(EccEnabled, EccEnabled, 0, ECCEnabled) \
    X(AsyncEngineCount, AsyncEngineCount, 2, asyncEngineCount) \
    X(CanMapHostMemory, CanMapHostMemory, 3, canMapHostMemory) \
    X(CanUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem, 4, \
      canUseHostPointerForRegisteredMem) \
    X(ClockRate, ClockRate, 5, clockRate) \
    X(ComputeMode, ComputeMode, 6, computeMode) \
    X(ComputePreemptionSupported, ComputePreemptionSupported, 7, computePreemptionSupported) \
    X(ConcurrentKernels, ConcurrentKernels, 8, concurrentKernels) \
    X(ConcurrentManagedAccess, ConcurrentManagedAccess, 9, concurrentManagedAccess) \
    X(CooperativeLaunch, CooperativeLaunch, 10, cooperativeLaunch) \
    X(CooperativeMultiDeviceLaunch, CooperativeMultiDeviceLaunch, 11, cooperativeMultiDeviceLaunch) \
    X(DeviceOverlap, GpuOverlap, 12, deviceOverlap) \
    X(DirectManagedMemAccessFromHost, DirectManagedMemAccessFromHost, 13, \
      directManagedMemAccessFromHost) \
    X(GlobalL1CacheSupported, GlobalL1CacheSupported, 14, globalL1CacheSupported) \
    X(HostNativeAtomicSupported, HostNativeAtomicSupported, 15, hostNativeAtomicSupported) \
    X(Integrated, Integrated, 16, integrated) \
    X(IsMultiGpuBoard, IsMultiGpuBoard, 17, isMultiGpuBoard) \
    X(KernelExecTimeout, KernelExecTimeout, 18, kernelExecTimeoutEnabled) \
    X(L2CacheSize, L2CacheSize, 19, l2CacheSize) \
    X(LocalL1CacheSupported, LocalL1CacheSupported, 20, localL1CacheSupported) \
    X(ComputeCapabilityMajor, ComputeCapabilityMajor, 23, major) \
    X(ManagedMemory, ManagedMemory, 24, managedMemory) \
    X(MaxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 25, maxBlocksPerMultiProcessor) \
    X(MaxBlockDimX, MaxBlockDimX, 26, maxThreadsDim[0]) \
    X(MaxBlockDimY, MaxBlockDimY, 27, maxThreadsDim[1]) \
    X(MaxBlockDimZ, MaxBlockDimZ, 28, maxThreadsDim[2]) \
    X(MaxGridDimX, MaxGridDimX, 29, maxGridSize[0]) \
    X(MaxGridDimY, MaxGridDimY, 30, maxGridSize[1]) \
    X(MaxGridDimZ, MaxGridDimZ, 31, maxGridSize[2]) \
    X(MaxThreadsPerBlock, MaxThreadsPerBlock, 56, maxThreadsPerBlock) \
    X(MaxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 57, maxThreadsPerMultiProcessor) \
    X(MaxPitch, MaxPitch, 58, memPitch) \
    X(MemoryBusWidth, GlobalMemoryBusWidth, 59, memoryBusWidth) \
    X(MemoryClockRate, MemoryClockRate, 60, memoryClockRate) \
    X(ComputeCapabilityMinor, ComputeCapabilityMinor, 61, minor) \
    X(MultiprocessorCount, MultiProcessorCount, 63, multiProcessorCount) \
    X(PageableMemoryAccess, PageableMemoryAccess, 65, pageableMemoryAccess) \
    X(PageableMemoryAccessUsesHostPageTables, PageableMemoryAccessUsesHostPageTables, 66, \
      pageableMemoryAccessUsesHostPageTables) \
    X(PciBusId, PciBusId, 67, pciBusID) \
    X(PciDeviceId, PciDeviceId, 68, pciDeviceID) \
    X(PciDomainID, PciDomainId, 69, pciDomainID) \
    X(PersistingL2CacheMaxSize, MaxPersistingL2CacheSize, 70, persistingL2CacheMaxSize) \
    X(MaxRegistersPerBlock, MaxRegistersPerBlock, 71, regsPerBlock) \
    X(MaxRegistersPerMultiprocessor, MaxRegistersPerMultiprocessor, 72, regsPerMultiprocessor) \
    X(ReservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 73, reservedSharedMemPerBlock) \
    X(MaxSharedMemoryPerBlock, MaxSharedMemoryPerBlock, 74, sharedMemPerBlock) \
    X(SharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 75, sharedMemPerBlockOptin) \
    X(SharedMemPerMultiprocessor, SharedMemPerMultiprocessor, 76, sharedMemPerMultiprocessor) \
    X(StreamPrioritiesSupported, StreamPrioritiesSupported, 78, streamPrioritiesSupported) \
    X(TccDriver, TccDriver, 80, tccDriver) \
    X(TextureAlignment, TextureAlignment, 81, textureAlignment) \
    X(TexturePitchAlignment, TexturePitchAlignment, 82, texturePitchAlignment) \
    X(TotalConstantMemory, TotalConstantMemory, 83, totalConstMem) \
    X(TotalGlobalMem, TotalGlobalMem, 84, totalGlobalMem) \
    X(UnifiedAddressing, UnifiedAddressing, 85, unifiedAddressing) \
    X(WarpSize, WarpSize, 87, warpSize) \
    X(MemoryPoolsSupported, MemoryPoolsSupported, 88, memoryPoolsSupported) \
    X(HostRegisterSupported, HostRegisterSupported, 90, hostRegisterSupported) \
    X(ClockInstructionRate, ClockInstructionRate, 10000, clockInstructionRate) \
    X(MaxSharedMemoryPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 10002, \
      maxSharedMemoryPerMultiProcessor) \
    X(IsLargeBar, IsLargeBar, 10011, isLargeBar) \
    X(AsicRevision, AsicRevision, 10012, asicRevision) \
    X(WallClockRate, WallClockRate, 10017, clockInstructionRate)
// clang-format on
