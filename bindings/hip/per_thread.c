/* The calls whose null stream is the thread's own. Those for copies and fills are in copy.c. */
#include "bindings/hip/internal.h"

#define PER_THREAD(name, parameters, arguments) \
    HIP_EXPORT hipError_t name##_spt parameters \
    {                                           \
        stream = hip_per_thread(stream);        \
        return name arguments;                  \
    }
#define STREAM hipStream_t stream

// clang-format off
PER_THREAD(hipStreamSynchronize, (STREAM), (stream))
PER_THREAD(hipStreamQuery, (STREAM), (stream))
PER_THREAD(hipStreamGetFlags, (STREAM, unsigned *out), (stream, out))
PER_THREAD(hipStreamGetPriority, (STREAM, int *out), (stream, out))
PER_THREAD(hipStreamWaitEvent, (STREAM, hipEvent_t event, unsigned flags), (stream, event, flags))
PER_THREAD(hipEventRecord, (hipEvent_t event, STREAM), (event, stream))
PER_THREAD(hipLaunchHostFunc, (STREAM, hipHostFn_t function, void *data), (stream, function, data))
PER_THREAD(hipStreamAddCallback, (STREAM, hipStreamCallback_t function, void *data, unsigned flags),
           (stream, function, data, flags))
PER_THREAD(hipLaunchKernel,
           (const void *stub, dim3 grid, dim3 block, void **args, size_t shared, STREAM),
           (stub, grid, block, args, shared, stream))
PER_THREAD(hipLaunchCooperativeKernel,
           (const void *stub, dim3 grid, dim3 block, void **args, unsigned shared, STREAM),
           (stub, grid, block, args, shared, stream))
PER_THREAD(hipMallocAsync, (void **out, size_t size, STREAM), (out, size, stream))
PER_THREAD(hipMallocFromPoolAsync, (void **out, size_t size, hipMemPool_t pool, STREAM),
           (out, size, pool, stream))
PER_THREAD(hipFreeAsync, (void *ptr, STREAM), (ptr, stream))
PER_THREAD(hipStreamBeginCapture, (STREAM, hipStreamCaptureMode mode), (stream, mode))
PER_THREAD(hipStreamEndCapture, (STREAM, hipGraph_t *out), (stream, out))
PER_THREAD(hipStreamIsCapturing, (STREAM, hipStreamCaptureStatus *out), (stream, out))
PER_THREAD(hipStreamGetCaptureInfo, (STREAM, hipStreamCaptureStatus *out, unsigned long long *id),
           (stream, out, id))
PER_THREAD(hipStreamGetCaptureInfo_v2,
           (STREAM, hipStreamCaptureStatus *out, unsigned long long *id, hipGraph_t *graph,
            const hipGraphNode_t **frontier, size_t *count),
           (stream, out, id, graph, frontier, count))
PER_THREAD(hipGraphLaunch, (hipGraphExec_t exec, STREAM), (exec, stream))
// clang-format on
