/* The host's API, declared so that host code parses. Only device code is compiled, so nothing here
 * is defined, and no value or layout is an ABI. It is included once for CUDA and once for HIP, with
 * KRM_(name) adding the prefix. */

#define KRM_HANDLE(name) typedef struct KRM_(name##_st) * KRM_(name##_t);

// clang-format off
typedef enum KRM_(Error) {
    KRM_(Success), KRM_(ErrorInvalidValue), KRM_(ErrorMemoryAllocation),
    KRM_(ErrorInitializationError), KRM_(ErrorInvalidConfiguration), KRM_(ErrorInvalidDevice),
    KRM_(ErrorInvalidDevicePointer), KRM_(ErrorNoDevice), KRM_(ErrorInsufficientDriver),
    KRM_(ErrorNotReady), KRM_(ErrorIllegalAddress), KRM_(ErrorLaunchFailure),
    KRM_(ErrorLaunchOutOfResources), KRM_(ErrorAssert), KRM_(ErrorNotSupported),
    KRM_(ErrorPeerAccessAlreadyEnabled), KRM_(ErrorOutOfMemory), KRM_(ErrorUnknown),
} KRM_(Error_t);

enum KRM_(MemcpyKind) {
    KRM_(MemcpyHostToHost), KRM_(MemcpyHostToDevice), KRM_(MemcpyDeviceToHost),
    KRM_(MemcpyDeviceToDevice), KRM_(MemcpyDefault),
};
enum KRM_(FuncCache) {
    KRM_(FuncCachePreferNone), KRM_(FuncCachePreferShared), KRM_(FuncCachePreferL1),
    KRM_(FuncCachePreferEqual),
};
enum KRM_(FuncAttribute) {
    KRM_(FuncAttributeMaxDynamicSharedMemorySize), KRM_(FuncAttributePreferredSharedMemoryCarveout),
};
enum KRM_(SharedMemConfig) {
    KRM_(SharedMemBankSizeDefault), KRM_(SharedMemBankSizeFourByte),
    KRM_(SharedMemBankSizeEightByte),
};
enum KRM_(Limit) { KRM_(LimitStackSize), KRM_(LimitPrintfFifoSize), KRM_(LimitMallocHeapSize) };
enum KRM_(ComputeMode) {
    KRM_(ComputeModeDefault), KRM_(ComputeModeExclusive), KRM_(ComputeModeProhibited),
    KRM_(ComputeModeExclusiveProcess),
};
enum KRM_(MemoryAdvise) {
    KRM_(MemAdviseSetReadMostly), KRM_(MemAdviseSetPreferredLocation), KRM_(MemAdviseSetAccessedBy),
};
enum KRM_(StreamCaptureMode) {
    KRM_(StreamCaptureModeGlobal), KRM_(StreamCaptureModeThreadLocal),
    KRM_(StreamCaptureModeRelaxed),
};
enum {
    KRM_(StreamNonBlocking) = 1, KRM_(EventDefault) = 0, KRM_(EventBlockingSync) = 1,
    KRM_(EventDisableTiming) = 2, KRM_(HostAllocDefault) = 0, KRM_(HostAllocPortable) = 1,
    KRM_(HostAllocMapped) = 2, KRM_(HostAllocWriteCombined) = 4, KRM_(HostRegisterDefault) = 0,
    KRM_(HostRegisterPortable) = 1, KRM_(HostRegisterMapped) = 2, KRM_(MemAttachGlobal) = 1,
    KRM_(MemAttachHost) = 2, KRM_(MemAttachSingle) = 4, KRM_(CpuDeviceId) = -1,
    KRM_(DeviceScheduleAuto) = 0, KRM_(DeviceScheduleSpin) = 1, KRM_(DeviceScheduleYield) = 2,
    KRM_(DeviceScheduleBlockingSync) = 4, KRM_(DeviceMapHost) = 8,
    KRM_(SharedmemCarveoutMaxShared) = 100,
};

KRM_HANDLE(Stream) KRM_HANDLE(Event) KRM_HANDLE(Graph) KRM_HANDLE(GraphExec) KRM_HANDLE(GraphNode)
extern const KRM_(Stream_t) KRM_(StreamPerThread), KRM_(StreamLegacy);
typedef void (*KRM_(HostFn_t))(void *);
typedef void (*KRM_(StreamCallback_t))(KRM_(Stream_t), KRM_(Error_t), void *);

struct KRM_(DeviceProp) {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
        sharedMemPerMultiprocessor, maxSharedMemoryPerMultiProcessor, memPitch, textureAlignment;
    int major, minor, warpSize, multiProcessorCount, regsPerBlock, regsPerMultiprocessor,
        maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor,
        maxThreadsDim[3], maxGridSize[3], clockRate, memoryClockRate, memoryBusWidth, l2CacheSize,
        computeMode, integrated, canMapHostMemory, concurrentKernels, asyncEngineCount,
        deviceOverlap, unifiedAddressing, managedMemory, concurrentManagedAccess,
        pageableMemoryAccess, cooperativeLaunch, streamPrioritiesSupported, ECCEnabled,
        kernelExecTimeoutEnabled, pciBusID, pciDeviceID, pciDomainID, clockInstructionRate;
};
struct KRM_(FuncAttributes) {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};

#define KRM_CALL(name, ...) KRM_(Error_t) KRM_(name)(__VA_ARGS__);
#define KRM_GENERIC_CALL template <class T_> KRM_CALL
#define KRM_STREAM KRM_(Stream_t) = nullptr

const char *KRM_(GetErrorString)(KRM_(Error_t));
const char *KRM_(GetErrorName)(KRM_(Error_t));
KRM_CALL(GetLastError) KRM_CALL(PeekAtLastError)
KRM_CALL(DriverGetVersion, int *) KRM_CALL(RuntimeGetVersion, int *)
KRM_CALL(ProfilerStart) KRM_CALL(ProfilerStop)

KRM_CALL(GetDeviceCount, int *) KRM_CALL(GetDevice, int *) KRM_CALL(SetDevice, int)
KRM_CALL(SetDeviceFlags, unsigned) KRM_CALL(GetDeviceProperties, KRM_(DeviceProp) *, int)
KRM_CALL(DeviceSynchronize) KRM_CALL(ThreadSynchronize) KRM_CALL(DeviceReset)
KRM_CALL(DeviceSetLimit, KRM_(Limit), size_t) KRM_CALL(DeviceGetLimit, size_t *, KRM_(Limit))
KRM_CALL(DeviceSetCacheConfig, KRM_(FuncCache))
KRM_CALL(DeviceSetSharedMemConfig, KRM_(SharedMemConfig))
KRM_CALL(DeviceGetStreamPriorityRange, int *, int *) KRM_CALL(DeviceCanAccessPeer, int *, int, int)
KRM_CALL(DeviceEnablePeerAccess, int, unsigned) KRM_CALL(DeviceDisablePeerAccess, int)

KRM_GENERIC_CALL(Malloc, T_ **, size_t)
KRM_GENERIC_CALL(MallocAsync, T_ **, size_t, KRM_(Stream_t))
KRM_GENERIC_CALL(MallocPitch, T_ **, size_t *, size_t, size_t)
KRM_GENERIC_CALL(MallocManaged, T_ **, size_t, unsigned = KRM_(MemAttachGlobal))
KRM_GENERIC_CALL(MallocHost, T_ **, size_t, unsigned = 0)
KRM_GENERIC_CALL(HostAlloc, T_ **, size_t, unsigned)
KRM_GENERIC_CALL(HostGetDevicePointer, T_ **, void *, unsigned)
KRM_CALL(Free, void *) KRM_CALL(FreeHost, void *) KRM_CALL(FreeAsync, void *, KRM_(Stream_t))
KRM_CALL(HostRegister, void *, size_t, unsigned) KRM_CALL(HostUnregister, void *)
KRM_CALL(MemGetInfo, size_t *, size_t *)
KRM_CALL(MemPrefetchAsync, const void *, size_t, int, KRM_STREAM)
KRM_CALL(MemAdvise, const void *, size_t, KRM_(MemoryAdvise), int)

KRM_CALL(Memcpy, void *, const void *, size_t, KRM_(MemcpyKind))
KRM_CALL(MemcpyAsync, void *, const void *, size_t, KRM_(MemcpyKind), KRM_STREAM)
KRM_CALL(Memcpy2D, void *, size_t, const void *, size_t, size_t, size_t, KRM_(MemcpyKind))
KRM_CALL(Memcpy2DAsync, void *, size_t, const void *, size_t, size_t, size_t, KRM_(MemcpyKind),
         KRM_STREAM)
KRM_CALL(MemcpyPeer, void *, int, const void *, int, size_t)
KRM_CALL(MemcpyPeerAsync, void *, int, const void *, int, size_t, KRM_STREAM)
KRM_CALL(Memset, void *, int, size_t) KRM_CALL(MemsetAsync, void *, int, size_t, KRM_STREAM)
KRM_CALL(Memset2D, void *, size_t, int, size_t, size_t)
KRM_GENERIC_CALL(MemcpyToSymbol, const T_ &, const void *, size_t, size_t = 0,
                 KRM_(MemcpyKind) = {})
KRM_GENERIC_CALL(MemcpyFromSymbol, void *, const T_ &, size_t, size_t = 0, KRM_(MemcpyKind) = {})
KRM_GENERIC_CALL(MemcpyToSymbolAsync, const T_ &, const void *, size_t, size_t = 0,
                 KRM_(MemcpyKind) = {}, KRM_STREAM)
KRM_GENERIC_CALL(MemcpyFromSymbolAsync, void *, const T_ &, size_t, size_t = 0,
                 KRM_(MemcpyKind) = {}, KRM_STREAM)
KRM_GENERIC_CALL(GetSymbolAddress, void **, const T_ &)

KRM_CALL(StreamCreate, KRM_(Stream_t) *) KRM_CALL(StreamCreateWithFlags, KRM_(Stream_t) *, unsigned)
KRM_CALL(StreamCreateWithPriority, KRM_(Stream_t) *, unsigned, int)
KRM_CALL(StreamDestroy, KRM_(Stream_t)) KRM_CALL(StreamSynchronize, KRM_(Stream_t))
KRM_CALL(StreamQuery, KRM_(Stream_t))
KRM_CALL(StreamWaitEvent, KRM_(Stream_t), KRM_(Event_t), unsigned = 0)
KRM_CALL(StreamAddCallback, KRM_(Stream_t), KRM_(StreamCallback_t), void *, unsigned)
KRM_CALL(StreamAttachMemAsync, KRM_(Stream_t), void *, size_t = 0, unsigned = KRM_(MemAttachSingle))
KRM_CALL(LaunchHostFunc, KRM_(Stream_t), KRM_(HostFn_t), void *)

KRM_CALL(EventCreate, KRM_(Event_t) *, unsigned = 0)
KRM_CALL(EventCreateWithFlags, KRM_(Event_t) *, unsigned) KRM_CALL(EventDestroy, KRM_(Event_t))
KRM_CALL(EventRecord, KRM_(Event_t), KRM_STREAM) KRM_CALL(EventSynchronize, KRM_(Event_t))
KRM_CALL(EventQuery, KRM_(Event_t))
KRM_CALL(EventElapsedTime, float *, KRM_(Event_t), KRM_(Event_t))

KRM_CALL(StreamBeginCapture, KRM_(Stream_t), KRM_(StreamCaptureMode))
KRM_CALL(StreamEndCapture, KRM_(Stream_t), KRM_(Graph_t) *)
KRM_CALL(GraphInstantiate, KRM_(GraphExec_t) *, KRM_(Graph_t), unsigned long long = 0)
KRM_CALL(GraphInstantiate, KRM_(GraphExec_t) *, KRM_(Graph_t), KRM_(GraphNode_t) *, char *, size_t)
KRM_CALL(GraphLaunch, KRM_(GraphExec_t), KRM_(Stream_t))
KRM_CALL(GraphDestroy, KRM_(Graph_t)) KRM_CALL(GraphExecDestroy, KRM_(GraphExec_t))

KRM_GENERIC_CALL(LaunchKernel, T_, dim3, dim3, void **, size_t = 0, KRM_STREAM)
KRM_GENERIC_CALL(LaunchCooperativeKernel, T_, dim3, dim3, void **, size_t = 0, KRM_STREAM)
KRM_GENERIC_CALL(FuncGetAttributes, KRM_(FuncAttributes) *, T_)
KRM_GENERIC_CALL(FuncSetAttribute, T_, KRM_(FuncAttribute), int)
KRM_GENERIC_CALL(FuncSetCacheConfig, T_, KRM_(FuncCache))
KRM_GENERIC_CALL(OccupancyMaxActiveBlocksPerMultiprocessor, int *, T_, int, size_t)
KRM_GENERIC_CALL(OccupancyMaxPotentialBlockSize, int *, int *, T_, size_t = 0, int = 0)
// clang-format on

#undef KRM_
