/* The calls that CUDA and HIP share. This is included once for each, with KRM_(name) adding the
 * prefix. A call of CUDA's is HIP's under another name, so both link to libamdhip64. */

#include "runtime_types.h"

#define KRM_STREAM KRM_(Stream_t) KRM_DEFAULT(nullptr)
#define KRM_KIND KRM_(MemcpyKind)
#define KRM_NEW_NODE KRM_(GraphNode_t) *, KRM_(Graph_t), const KRM_(GraphNode_t) *, size_t
#define KRM_EXEC_NODE KRM_(GraphExec_t), KRM_(GraphNode_t)
#define KRM_CALL_AS(symbol, name, ...) \
    KRM_C_LINKAGE KRM_(Error_t) KRM_(name)(__VA_ARGS__) __asm__("hip" #symbol);
#define KRM_CALL(name, ...) KRM_CALL_AS(name, name, __VA_ARGS__)
/* One in which the null stream may mean the thread's own. */
#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM) || defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define KRM_STREAM_CALL(name, ...) KRM_CALL_AS(name##_spt, name, __VA_ARGS__)
#else
#define KRM_STREAM_CALL KRM_CALL
#endif

// clang-format off
KRM_C_LINKAGE const char *KRM_(GetErrorString)(KRM_(Error_t)) __asm__("hipGetErrorString");
KRM_CALL(GetLastError, void) KRM_CALL(PeekAtLastError, void)
KRM_CALL(ProfilerStart, void) KRM_CALL(ProfilerStop, void)

KRM_CALL(GetDeviceCount, int *) KRM_CALL(GetDevice, int *) KRM_CALL(SetDevice, int)
KRM_CALL(SetDeviceFlags, unsigned) KRM_CALL(GetDeviceFlags, unsigned *)
KRM_CALL(DeviceSynchronize, void) KRM_CALL(DeviceReset, void)
KRM_CALL(DeviceSetLimit, KRM_(Limit), size_t) KRM_CALL(DeviceGetLimit, size_t *, KRM_(Limit))
KRM_CALL(DeviceSetCacheConfig, KRM_(FuncCache)) KRM_CALL(DeviceGetCacheConfig, KRM_(FuncCache) *)
KRM_CALL(DeviceSetSharedMemConfig, KRM_(SharedMemConfig))
KRM_CALL(DeviceGetSharedMemConfig, KRM_(SharedMemConfig) *)
KRM_CALL(DeviceGetPCIBusId, char *, int, int) KRM_CALL(DeviceGetByPCIBusId, int *, const char *)
KRM_CALL(DeviceGetStreamPriorityRange, int *, int *) KRM_CALL(DeviceCanAccessPeer, int *, int, int)
KRM_CALL(DeviceEnablePeerAccess, int, unsigned) KRM_CALL(DeviceDisablePeerAccess, int)

KRM_CALL(Malloc, void **, size_t) KRM_CALL(MallocPitch, void **, size_t *, size_t, size_t)
KRM_CALL(Malloc3D, KRM_(PitchedPtr) *, KRM_(Extent))
KRM_CALL(MallocManaged, void **, size_t, unsigned KRM_DEFAULT(KRM_(MemAttachGlobal)))
KRM_CALL(MallocHost, void **, size_t) KRM_CALL(HostAlloc, void **, size_t, unsigned)
KRM_CALL(Free, void *) KRM_CALL(FreeHost, void *)
KRM_STREAM_CALL(MallocAsync, void **, size_t, KRM_(Stream_t))
KRM_STREAM_CALL(FreeAsync, void *, KRM_(Stream_t))
KRM_STREAM_CALL(MallocFromPoolAsync, void **, size_t, KRM_(MemPool_t), KRM_(Stream_t))
KRM_CALL(DeviceGetDefaultMemPool, KRM_(MemPool_t) *, int)
KRM_CALL(DeviceGetMemPool, KRM_(MemPool_t) *, int) KRM_CALL(MemPoolTrimTo, KRM_(MemPool_t), size_t)
KRM_CALL(MemPoolSetAttribute, KRM_(MemPool_t), KRM_(MemPoolAttr), void *)
KRM_CALL(MemPoolGetAttribute, KRM_(MemPool_t), KRM_(MemPoolAttr), void *)
KRM_CALL(HostRegister, void *, size_t, unsigned) KRM_CALL(HostUnregister, void *)
KRM_CALL(HostGetDevicePointer, void **, void *, unsigned) KRM_CALL(HostGetFlags, unsigned *, void *)
KRM_CALL(PointerGetAttributes, KRM_POINTER_ATTRIBUTES *, const void *)
KRM_CALL(MemGetInfo, size_t *, size_t *)
KRM_CALL(MemPrefetchAsync, const void *, size_t, int, KRM_STREAM)
KRM_CALL(MemAdvise, const void *, size_t, KRM_(MemoryAdvise), int)
KRM_CALL(StreamAttachMemAsync, KRM_(Stream_t), void *, size_t KRM_DEFAULT(0),
         unsigned KRM_DEFAULT(KRM_(MemAttachSingle)))

KRM_STREAM_CALL(Memcpy, void *, const void *, size_t, KRM_KIND)
KRM_STREAM_CALL(MemcpyAsync, void *, const void *, size_t, KRM_KIND, KRM_STREAM)
KRM_STREAM_CALL(Memcpy2D, void *, size_t, const void *, size_t, size_t, size_t, KRM_KIND)
KRM_STREAM_CALL(Memcpy2DAsync, void *, size_t, const void *, size_t, size_t, size_t, KRM_KIND,
                KRM_STREAM)
KRM_STREAM_CALL(Memcpy3D, const KRM_(Memcpy3DParms) *)
KRM_STREAM_CALL(Memcpy3DAsync, const KRM_(Memcpy3DParms) *, KRM_STREAM)
KRM_STREAM_CALL(MemcpyPeer, void *, int, const void *, int, size_t)
KRM_STREAM_CALL(MemcpyPeerAsync, void *, int, const void *, int, size_t, KRM_STREAM)
KRM_STREAM_CALL(Memset, void *, int, size_t)
KRM_STREAM_CALL(MemsetAsync, void *, int, size_t, KRM_STREAM)
KRM_STREAM_CALL(Memset2D, void *, size_t, int, size_t, size_t)
KRM_STREAM_CALL(Memset2DAsync, void *, size_t, int, size_t, size_t, KRM_STREAM)
#define KRM_SYMBOL_RANGE(way) size_t, size_t KRM_DEFAULT(0), KRM_KIND KRM_DEFAULT(KRM_(Memcpy##way))
KRM_STREAM_CALL(MemcpyToSymbol, const void *, const void *, KRM_SYMBOL_RANGE(HostToDevice))
KRM_STREAM_CALL(MemcpyFromSymbol, void *, const void *, KRM_SYMBOL_RANGE(DeviceToHost))
KRM_STREAM_CALL(MemcpyToSymbolAsync, const void *, const void *, KRM_SYMBOL_RANGE(HostToDevice),
                KRM_STREAM)
KRM_STREAM_CALL(MemcpyFromSymbolAsync, void *, const void *, KRM_SYMBOL_RANGE(DeviceToHost),
                KRM_STREAM)
KRM_CALL(GetSymbolAddress, void **, const void *) KRM_CALL(GetSymbolSize, size_t *, const void *)

KRM_CALL(StreamCreate, KRM_(Stream_t) *) KRM_CALL(StreamCreateWithFlags, KRM_(Stream_t) *, unsigned)
KRM_CALL(StreamCreateWithPriority, KRM_(Stream_t) *, unsigned, int)
KRM_CALL(StreamDestroy, KRM_(Stream_t))
KRM_STREAM_CALL(StreamGetFlags, KRM_(Stream_t), unsigned *)
KRM_STREAM_CALL(StreamGetPriority, KRM_(Stream_t), int *)
KRM_STREAM_CALL(StreamSynchronize, KRM_(Stream_t)) KRM_STREAM_CALL(StreamQuery, KRM_(Stream_t))
KRM_STREAM_CALL(StreamWaitEvent, KRM_(Stream_t), KRM_(Event_t), unsigned KRM_DEFAULT(0))
KRM_STREAM_CALL(StreamAddCallback, KRM_(Stream_t), KRM_(StreamCallback_t), void *, unsigned)
KRM_STREAM_CALL(LaunchHostFunc, KRM_(Stream_t), KRM_(HostFn_t), void *)

KRM_CALL(EventCreate, KRM_(Event_t) *) KRM_CALL(EventCreateWithFlags, KRM_(Event_t) *, unsigned)
KRM_CALL(EventDestroy, KRM_(Event_t)) KRM_STREAM_CALL(EventRecord, KRM_(Event_t), KRM_STREAM)
KRM_CALL(EventSynchronize, KRM_(Event_t)) KRM_CALL(EventQuery, KRM_(Event_t))
KRM_CALL(EventElapsedTime, float *, KRM_(Event_t), KRM_(Event_t))

KRM_STREAM_CALL(StreamBeginCapture, KRM_(Stream_t), KRM_(StreamCaptureMode))
KRM_STREAM_CALL(StreamEndCapture, KRM_(Stream_t), KRM_(Graph_t) *)
KRM_STREAM_CALL(StreamIsCapturing, KRM_(Stream_t), KRM_(StreamCaptureStatus) *)
KRM_STREAM_CALL(StreamGetCaptureInfo, KRM_(Stream_t), KRM_(StreamCaptureStatus) *,
                unsigned long long *KRM_DEFAULT(nullptr))
KRM_STREAM_CALL(StreamGetCaptureInfo_v2, KRM_(Stream_t), KRM_(StreamCaptureStatus) *,
                unsigned long long *KRM_DEFAULT(nullptr), KRM_(Graph_t) *KRM_DEFAULT(nullptr),
                const KRM_(GraphNode_t) **KRM_DEFAULT(nullptr), size_t *KRM_DEFAULT(nullptr))
KRM_CALL(ThreadExchangeStreamCaptureMode, KRM_(StreamCaptureMode) *)

KRM_CALL(GraphCreate, KRM_(Graph_t) *, unsigned) KRM_CALL(GraphDestroy, KRM_(Graph_t))
KRM_CALL(GraphClone, KRM_(Graph_t) *, KRM_(Graph_t))
KRM_CALL(GraphAddKernelNode, KRM_NEW_NODE, const KRM_(KernelNodeParams) *)
KRM_CALL(GraphAddMemcpyNode, KRM_NEW_NODE, const KRM_(Memcpy3DParms) *)
KRM_CALL(GraphAddMemcpyNode1D, KRM_NEW_NODE, void *, const void *, size_t, KRM_KIND)
KRM_CALL(GraphAddMemsetNode, KRM_NEW_NODE, const KRM_(MemsetParams) *)
KRM_CALL(GraphAddHostNode, KRM_NEW_NODE, const KRM_(HostNodeParams) *)
KRM_CALL(GraphAddEmptyNode, KRM_NEW_NODE)
KRM_CALL(GraphAddDependencies, KRM_(Graph_t), const KRM_(GraphNode_t) *, const KRM_(GraphNode_t) *,
         size_t)
KRM_CALL(GraphGetNodes, KRM_(Graph_t), KRM_(GraphNode_t) *, size_t *)
KRM_CALL(GraphGetRootNodes, KRM_(Graph_t), KRM_(GraphNode_t) *, size_t *)
KRM_CALL(GraphNodeGetDependencies, KRM_(GraphNode_t), KRM_(GraphNode_t) *, size_t *)
KRM_CALL(GraphNodeGetType, KRM_(GraphNode_t), KRM_(GraphNodeType) *)
KRM_CALL(GraphKernelNodeGetParams, KRM_(GraphNode_t), KRM_(KernelNodeParams) *)
KRM_CALL(GraphKernelNodeSetParams, KRM_(GraphNode_t), const KRM_(KernelNodeParams) *)
KRM_CALL(GraphInstantiate, KRM_(GraphExec_t) *, KRM_(Graph_t), KRM_(GraphNode_t) *, char *, size_t)
KRM_CALL(GraphInstantiateWithFlags, KRM_(GraphExec_t) *, KRM_(Graph_t),
         unsigned long long KRM_DEFAULT(0))
KRM_CALL(GraphUpload, KRM_(GraphExec_t), KRM_(Stream_t))
KRM_STREAM_CALL(GraphLaunch, KRM_(GraphExec_t), KRM_(Stream_t))
KRM_CALL(GraphExecUpdate, KRM_(GraphExec_t), KRM_(Graph_t), KRM_(GraphNode_t) *,
         KRM_(GraphExecUpdateResult) *)
KRM_CALL(GraphExecKernelNodeSetParams, KRM_EXEC_NODE, const KRM_(KernelNodeParams) *)
KRM_CALL(GraphExecMemcpyNodeSetParams1D, KRM_EXEC_NODE, void *, const void *, size_t, KRM_KIND)
KRM_CALL(GraphExecMemsetNodeSetParams, KRM_EXEC_NODE, const KRM_(MemsetParams) *)
KRM_CALL(GraphExecDestroy, KRM_(GraphExec_t))

KRM_STREAM_CALL(LaunchKernel, const void *, dim3, dim3, void **, size_t KRM_DEFAULT(0), KRM_STREAM)
KRM_STREAM_CALL(LaunchCooperativeKernel, const void *, dim3, dim3, void **, unsigned KRM_DEFAULT(0),
                KRM_STREAM)
KRM_CALL(FuncGetAttributes, KRM_(FuncAttributes) *, const void *)
KRM_CALL(FuncSetAttribute, const void *, KRM_(FuncAttribute), int)
KRM_CALL(FuncSetCacheConfig, const void *, KRM_(FuncCache))
KRM_CALL(FuncSetSharedMemConfig, const void *, KRM_(SharedMemConfig))
KRM_CALL(OccupancyMaxActiveBlocksPerMultiprocessor, int *, const void *, int, size_t)
KRM_CALL(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int *, const void *, int, size_t,
         unsigned)
KRM_CALL(OccupancyMaxPotentialBlockSize, int *, int *, const void *, size_t KRM_DEFAULT(0),
         int KRM_DEFAULT(0))

#ifdef __cplusplus
/* C++'s overloads take a typed pointer, a variable or a kernel where C's take void. */
#define KRM_TYPED(name, parameters, ...) \
    extern "C++" template <class T_> static inline KRM_(Error_t) KRM_(name) parameters \
    { return KRM_(name)(__VA_ARGS__); }
#define KRM_RANGE(way) size_t size_, size_t offset_ = 0, KRM_KIND kind_ = KRM_(Memcpy##way)
#define KRM_ON KRM_(Stream_t) stream_ = nullptr
#define KRM_SYMBOL (const void *)__builtin_addressof(symbol_)

KRM_TYPED(Malloc, (T_ **out_, size_t size_), (void **)out_, size_)
KRM_TYPED(MallocAsync, (T_ **out_, size_t size_, KRM_ON), (void **)out_, size_, stream_)
KRM_TYPED(MallocPitch, (T_ **out_, size_t *pitch_, size_t width_, size_t rows_),
          (void **)out_, pitch_, width_, rows_)
KRM_TYPED(MallocManaged, (T_ **out_, size_t size_, unsigned flags_ = KRM_(MemAttachGlobal)),
          (void **)out_, size_, flags_)
KRM_TYPED(HostAlloc, (T_ **out_, size_t size_, unsigned flags_ = 0), (void **)out_, size_, flags_)
KRM_TYPED(HostGetDevicePointer, (T_ **out_, void *host_, unsigned flags_),
          (void **)out_, host_, flags_)
extern "C++" template <class T_>
static inline KRM_(Error_t) KRM_(MallocHost)(T_ **out_, size_t size_, unsigned flags_ = 0)
{ return KRM_(HostAlloc)((void **)out_, size_, flags_); }

KRM_TYPED(MemcpyToSymbol, (const T_ &symbol_, const void *from_, KRM_RANGE(HostToDevice)),
          KRM_SYMBOL, from_, size_, offset_, kind_)
KRM_TYPED(MemcpyFromSymbol, (void *to_, const T_ &symbol_, KRM_RANGE(DeviceToHost)),
          to_, KRM_SYMBOL, size_, offset_, kind_)
KRM_TYPED(MemcpyToSymbolAsync,
          (const T_ &symbol_, const void *from_, KRM_RANGE(HostToDevice), KRM_ON),
          KRM_SYMBOL, from_, size_, offset_, kind_, stream_)
KRM_TYPED(MemcpyFromSymbolAsync, (void *to_, const T_ &symbol_, KRM_RANGE(DeviceToHost), KRM_ON),
          to_, KRM_SYMBOL, size_, offset_, kind_, stream_)
KRM_TYPED(GetSymbolAddress, (void **out_, const T_ &symbol_), out_, KRM_SYMBOL)
KRM_TYPED(GetSymbolSize, (size_t *out_, const T_ &symbol_), out_, KRM_SYMBOL)

KRM_TYPED(LaunchKernel,
          (T_ *kernel_, dim3 grid_, dim3 block_, void **args_, size_t shared_ = 0, KRM_ON),
          (const void *)kernel_, grid_, block_, args_, shared_, stream_)
KRM_TYPED(LaunchCooperativeKernel,
          (T_ *kernel_, dim3 grid_, dim3 block_, void **args_, unsigned shared_ = 0, KRM_ON),
          (const void *)kernel_, grid_, block_, args_, shared_, stream_)
KRM_TYPED(FuncGetAttributes, (KRM_(FuncAttributes) *out_, T_ *kernel_), out_, (const void *)kernel_)
KRM_TYPED(FuncSetAttribute, (T_ *kernel_, KRM_(FuncAttribute) which_, int value_),
          (const void *)kernel_, which_, value_)
KRM_TYPED(FuncSetCacheConfig, (T_ *kernel_, KRM_(FuncCache) wish_), (const void *)kernel_, wish_)
KRM_TYPED(OccupancyMaxActiveBlocksPerMultiprocessor,
          (int *out_, T_ *kernel_, int threads_, size_t shared_),
          out_, (const void *)kernel_, threads_, shared_)
KRM_TYPED(OccupancyMaxPotentialBlockSize,
          (int *blocks_, int *threads_, T_ *kernel_, size_t shared_ = 0, int most_ = 0),
          blocks_, threads_, (const void *)kernel_, shared_, most_)

extern "C++" {
static inline KRM_(Error_t) KRM_(EventCreate)(KRM_(Event_t) *out_, unsigned flags_)
{ return KRM_(EventCreateWithFlags)(out_, flags_); }
static inline KRM_(Error_t) KRM_(GraphInstantiate)(KRM_(GraphExec_t) *out_, KRM_(Graph_t) graph_,
                                                   unsigned long long flags_ = 0)
{ return KRM_(GraphInstantiateWithFlags)(out_, graph_, flags_); }
}
#endif
// clang-format on
