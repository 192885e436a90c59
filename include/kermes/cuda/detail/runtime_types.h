/* The runtime's types and constants. This is included once for CUDA and once for HIP, with
 * KRM_(name) adding the prefix. Both have HIP's numbers and layouts, as of ROCm 6 and 7. */

// clang-format off
typedef enum KRM_ERROR_TAG KRM_OF_INT {
#define KRM_ERROR(name, number, text) KRM_(name) = (number),
    KRM_RUNTIME_ERRORS(KRM_ERROR)
#undef KRM_ERROR
    KRM_(ErrorMemoryAllocation) = 2, KRM_(ErrorInitializationError) = 3,
    KRM_(ErrorNoKernelImageForDevice) = 209, KRM_(ErrorInvalidResourceHandle) = 400,
    KRM_(ErrorSymbolNotFound) = 500, KRM_(ErrorLaunchTimeout) = 702,
} KRM_(Error_t);

#define KRM_ENUM(name, ...) typedef enum KRM_(name) { __VA_ARGS__ } KRM_(name);
KRM_ENUM(MemcpyKind, KRM_(MemcpyHostToHost), KRM_(MemcpyHostToDevice), KRM_(MemcpyDeviceToHost),
    KRM_(MemcpyDeviceToDevice), KRM_(MemcpyDefault), KRM_(MemcpyDeviceToDeviceNoCU) = 1024)
KRM_ENUM(MemoryType, KRM_(MemoryTypeUnregistered), KRM_(MemoryTypeHost), KRM_(MemoryTypeDevice),
    KRM_(MemoryTypeManaged))
KRM_ENUM(FuncCache, KRM_(FuncCachePreferNone), KRM_(FuncCachePreferShared), KRM_(FuncCachePreferL1),
    KRM_(FuncCachePreferEqual))
KRM_ENUM(FuncAttribute, KRM_(FuncAttributeMaxDynamicSharedMemorySize) = 8,
    KRM_(FuncAttributePreferredSharedMemoryCarveout))
KRM_ENUM(SharedMemConfig, KRM_(SharedMemBankSizeDefault), KRM_(SharedMemBankSizeFourByte),
    KRM_(SharedMemBankSizeEightByte))
KRM_ENUM(Limit, KRM_(LimitStackSize), KRM_(LimitPrintfFifoSize), KRM_(LimitMallocHeapSize))
KRM_ENUM(ComputeMode, KRM_(ComputeModeDefault), KRM_(ComputeModeExclusive),
    KRM_(ComputeModeProhibited), KRM_(ComputeModeExclusiveProcess))
KRM_ENUM(MemoryAdvise, KRM_(MemAdviseSetReadMostly) = 1, KRM_(MemAdviseUnsetReadMostly),
    KRM_(MemAdviseSetPreferredLocation), KRM_(MemAdviseUnsetPreferredLocation),
    KRM_(MemAdviseSetAccessedBy), KRM_(MemAdviseUnsetAccessedBy),
    KRM_(MemAdviseSetCoarseGrain) = 100, KRM_(MemAdviseUnsetCoarseGrain))
KRM_ENUM(MemPoolAttr, KRM_(MemPoolReuseFollowEventDependencies) = 1,
    KRM_(MemPoolReuseAllowOpportunistic), KRM_(MemPoolReuseAllowInternalDependencies),
    KRM_(MemPoolAttrReleaseThreshold))
KRM_ENUM(StreamCaptureMode, KRM_(StreamCaptureModeGlobal), KRM_(StreamCaptureModeThreadLocal),
    KRM_(StreamCaptureModeRelaxed))
KRM_ENUM(StreamCaptureStatus, KRM_(StreamCaptureStatusNone), KRM_(StreamCaptureStatusActive),
    KRM_(StreamCaptureStatusInvalidated))
KRM_ENUM(GraphNodeType, KRM_(GraphNodeTypeKernel), KRM_(GraphNodeTypeMemcpy),
    KRM_(GraphNodeTypeMemset), KRM_(GraphNodeTypeHost), KRM_(GraphNodeTypeGraph),
    KRM_(GraphNodeTypeEmpty), KRM_(GraphNodeTypeWaitEvent), KRM_(GraphNodeTypeEventRecord),
    KRM_(GraphNodeTypeMemAlloc) = 10, KRM_(GraphNodeTypeMemFree))
KRM_ENUM(GraphExecUpdateResult, KRM_(GraphExecUpdateSuccess), KRM_(GraphExecUpdateError),
    KRM_(GraphExecUpdateErrorTopologyChanged), KRM_(GraphExecUpdateErrorNodeTypeChanged),
    KRM_(GraphExecUpdateErrorFunctionChanged), KRM_(GraphExecUpdateErrorParametersChanged),
    KRM_(GraphExecUpdateErrorNotSupported))
#undef KRM_ENUM

enum {
    KRM_(StreamNonBlocking) = 1,
    KRM_(EventDefault) = 0, KRM_(EventBlockingSync) = 1, KRM_(EventDisableTiming) = 2,
    KRM_(EventInterprocess) = 4,
    KRM_(HostAllocDefault) = 0, KRM_(HostAllocPortable) = 1, KRM_(HostAllocMapped) = 2,
    KRM_(HostAllocWriteCombined) = 4,
    KRM_(HostRegisterDefault) = 0, KRM_(HostRegisterPortable) = 1, KRM_(HostRegisterMapped) = 2,
    KRM_(HostRegisterIoMemory) = 4, KRM_(HostRegisterReadOnly) = 8,
    KRM_(MemAttachGlobal) = 1, KRM_(MemAttachHost) = 2, KRM_(MemAttachSingle) = 4,
    KRM_(CpuDeviceId) = -1, KRM_(InvalidDeviceId) = -2,
    KRM_(DeviceScheduleAuto) = 0, KRM_(DeviceScheduleSpin) = 1, KRM_(DeviceScheduleYield) = 2,
    KRM_(DeviceScheduleBlockingSync) = 4, KRM_(DeviceBlockingSync) = 4,
    KRM_(DeviceScheduleMask) = 7, KRM_(DeviceMapHost) = 8, KRM_(DeviceLmemResizeToMax) = 16,
    KRM_(SharedmemCarveoutMaxShared) = 100, KRM_(OccupancyDefault) = 0,
    KRM_(GraphInstantiateFlagAutoFreeOnLaunch) = 1,
};

typedef struct ihipStream_t *KRM_(Stream_t);
typedef struct ihipEvent_t *KRM_(Event_t);
typedef struct ihipGraph *KRM_(Graph_t);
typedef struct hipGraphExec *KRM_(GraphExec_t);
typedef struct hipGraphNode *KRM_(GraphNode_t);
typedef struct ihipMemPoolHandle_t *KRM_(MemPool_t);
typedef void (*KRM_(HostFn_t))(void *);
typedef void (*KRM_(StreamCallback_t))(KRM_(Stream_t), KRM_(Error_t), void *);

typedef struct KRM_(UUID_t) { char bytes[16]; } KRM_(UUID_t);
typedef struct {
    unsigned hasGlobalInt32Atomics : 1, hasGlobalFloatAtomicExch : 1, hasSharedInt32Atomics : 1,
        hasSharedFloatAtomicExch : 1, hasFloatAtomicAdd : 1, hasGlobalInt64Atomics : 1,
        hasSharedInt64Atomics : 1, hasDoubles : 1, hasWarpVote : 1, hasWarpBallot : 1,
        hasWarpShuffle : 1, hasFunnelShift : 1, hasThreadFenceSystem : 1, hasSyncThreadsExt : 1,
        hasSurfaceFuncs : 1, has3dGrid : 1, hasDynamicParallelism : 1;
} KRM_(DeviceArch_t);

typedef struct KRM_PROPERTIES {
    char name[256];
    KRM_(UUID_t) uuid;
    char luid[8];
    unsigned luidDeviceNodeMask;
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize;
    size_t memPitch;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
    size_t totalConstMem;
    int major, minor;
    size_t textureAlignment, texturePitchAlignment;
    int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory,
        computeMode, maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear, maxTexture2D[2],
        maxTexture2DMipmap[2], maxTexture2DLinear[3], maxTexture2DGather[2], maxTexture3D[3],
        maxTexture3DAlt[3], maxTextureCubemap, maxTexture1DLayered[2], maxTexture2DLayered[3],
        maxTextureCubemapLayered[2], maxSurface1D, maxSurface2D[2], maxSurface3D[3],
        maxSurface1DLayered[2], maxSurface2DLayered[3], maxSurfaceCubemap,
        maxSurfaceCubemapLayered[2];
    size_t surfaceAlignment;
    int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
        asyncEngineCount, unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize,
        persistingL2CacheMaxSize, maxThreadsPerMultiProcessor, streamPrioritiesSupported,
        globalL1CacheSupported, localL1CacheSupported;
    size_t sharedMemPerMultiprocessor;
    int regsPerMultiprocessor, managedMemory, isMultiGpuBoard, multiGpuBoardGroupID,
        hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio, pageableMemoryAccess,
        concurrentManagedAccess, computePreemptionSupported, canUseHostPointerForRegisteredMem,
        cooperativeLaunch, cooperativeMultiDeviceLaunch;
    size_t sharedMemPerBlockOptin;
    int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost,
        maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize;
    size_t reservedSharedMemPerBlock;
    int hostRegisterSupported, sparseHipArraySupported, hostRegisterReadOnlySupported,
        timelineSemaphoreInteropSupported, memoryPoolsSupported, gpuDirectRDMASupported;
    unsigned gpuDirectRDMAFlushWritesOptions;
    int gpuDirectRDMAWritesOrdering;
    unsigned memoryPoolSupportedHandleTypes;
    int deferredMappingHipArraySupported, ipcEventSupported, clusterLaunch, unifiedFunctionPointers,
        reserved[95];
    char gcnArchName[256];
    size_t maxSharedMemoryPerMultiProcessor;
    int clockInstructionRate;
    KRM_(DeviceArch_t) arch;
    unsigned *hdpMemFlushCntl, *hdpRegFlushCntl;
    int cooperativeMultiDeviceUnmatchedFunc, cooperativeMultiDeviceUnmatchedGridDim,
        cooperativeMultiDeviceUnmatchedBlockDim, cooperativeMultiDeviceUnmatchedSharedMem,
        isLargeBar, asicRevision;
} KRM_PROPERTIES;

typedef struct KRM_(FuncAttributes) {
    int binaryVersion, cacheModeCA;
    size_t constSizeBytes, localSizeBytes;
    int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout, ptxVersion;
    size_t sharedSizeBytes;
} KRM_(FuncAttributes);

typedef struct KRM_POINTER_ATTRIBUTES {
    KRM_(MemoryType) type;
    int device;
    void *devicePointer, *hostPointer;
    int isManaged;
    unsigned allocationFlags;
} KRM_POINTER_ATTRIBUTES;

typedef struct KRM_(Pos) { size_t x, y, z; } KRM_(Pos);
typedef struct KRM_(Extent) { size_t width, height, depth; } KRM_(Extent);
typedef struct KRM_(PitchedPtr) { void *ptr; size_t pitch, xsize, ysize; } KRM_(PitchedPtr);
typedef struct KRM_(Memcpy3DParms) {
    void *srcArray;
    KRM_(Pos) srcPos;
    KRM_(PitchedPtr) srcPtr;
    void *dstArray;
    KRM_(Pos) dstPos;
    KRM_(PitchedPtr) dstPtr;
    KRM_(Extent) extent;
    KRM_(MemcpyKind) kind;
} KRM_(Memcpy3DParms);

typedef struct KRM_(KernelNodeParams) {
    dim3 blockDim;
    void **extra, *func;
    dim3 gridDim;
    void **kernelParams;
    unsigned sharedMemBytes;
} KRM_(KernelNodeParams);
typedef struct KRM_(MemsetParams) {
    void *dst;
    unsigned elementSize;
    size_t height, pitch;
    unsigned value;
    size_t width;
} KRM_(MemsetParams);
typedef struct KRM_(HostNodeParams) { KRM_(HostFn_t) fn; void *userData; } KRM_(HostNodeParams);

static inline KRM_(Pos) KRM_MAKE(Pos)(size_t x, size_t y, size_t z)
{ KRM_(Pos) made_ = {x, y, z}; return made_; }
static inline KRM_(Extent) KRM_MAKE(Extent)(size_t width, size_t height, size_t depth)
{ KRM_(Extent) made_ = {width, height, depth}; return made_; }
static inline KRM_(PitchedPtr) KRM_MAKE(PitchedPtr)(void *ptr, size_t pitch, size_t x, size_t y)
{ KRM_(PitchedPtr) made_ = {ptr, pitch, x, y}; return made_; }
// clang-format on
