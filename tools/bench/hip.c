/* AMD's HIP, opened at run time, with the fastest way that it documents for each job. Its runtime
 * package has no headers; the declarations follow hip_runtime_api.h and hip_ext.h. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/util.h"
#include "tools/bench/worker.h"

typedef struct hip_node_parameters {
    krm_dim3 block;
    void **extra;
    void *function;
    krm_dim3 grid;
    void **args;
    unsigned shared_bytes;
} hip_node_parameters;

#define HIP_CALLS(X)                                                                             \
    X(hipRuntimeGetVersion, int *)                                                               \
    X(hipDeviceGetByPCIBusId, int *, const char *)                                               \
    X(hipSetDevice, int)                                                                         \
    X(hipSetDeviceFlags, unsigned)                                                               \
    X(hipDeviceTotalMem, size_t *, int)                                                          \
    X(hipDeviceGetDefaultMemPool, void **, int)                                                  \
    X(hipMemPoolSetAttribute, void *, int, void *)                                               \
    X(hipStreamCreateWithFlags, void **, unsigned)                                               \
    X(hipStreamSynchronize, void *)                                                              \
    X(hipModuleLoadData, void **, const void *)                                                  \
    X(hipModuleGetFunction, void **, void *, const char *)                                       \
    X(hipModuleUnload, void *)                                                                   \
    X(hipMalloc, void **, size_t)                                                                \
    X(hipHostMalloc, void **, size_t, unsigned)                                                  \
    X(hipEventCreateWithFlags, void **, unsigned)                                                \
    X(hipEventRecord, void *, void *)                                                            \
    X(hipStreamWaitEvent, void *, void *, unsigned)                                              \
    X(hipMallocAsync, void **, size_t, void *)                                                   \
    X(hipFreeAsync, void *, void *)                                                              \
    X(hipFree, void *)                                                                           \
    X(hipMemcpyHtoDAsync, void *, const void *, size_t, void *)                                  \
    X(hipMemcpyDtoHAsync, void *, const void *, size_t, void *)                                  \
    X(hipMemcpyDtoDAsync, void *, const void *, size_t, void *)                                  \
    X(hipMemsetD32Async, void *, int, size_t, void *)                                            \
    X(hipStreamBeginCapture, void *, int)                                                        \
    X(hipStreamGetCaptureInfo_v2, void *, int *, unsigned long long *, void **, void ***,        \
      size_t *)                                                                                  \
    X(hipStreamEndCapture, void *, void **)                                                      \
    X(hipGraphInstantiateWithFlags, void **, void *, unsigned long long)                         \
    X(hipGraphExecKernelNodeSetParams, void *, void *, const hip_node_parameters *)              \
    X(hipGraphLaunch, void *, void *)                                                            \
    X(hipGraphExecDestroy, void *)                                                               \
    X(hipGraphDestroy, void *)                                                                   \
    X(hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **)                                                        \
    X(hipExtModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned,        \
      unsigned, size_t, void *, void **, void **, void *, void *, unsigned)
#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
HIP_CALLS(DECLARE)
static const char *(*hipGetErrorName)(int);

enum {
    HIP_SCHEDULE_SPIN = 1,
    HIP_SCHEDULE_BLOCKING = 4,
    HIP_STREAM_NON_BLOCKING = 1,
    HIP_EVENT_DISABLE_TIMING = 2,
    HIP_HOST_COHERENT = 0x40000000,
    HIP_POOL_RELEASE_THRESHOLD = 4,
    HIP_CAPTURE_RELAXED = 2,
    HIP_ANY_ORDER_LAUNCH = 1,
};

static void *library, *marked, *captured;
static int device;

static void check(const char *call, int error)
{
    if (error)
        bench_fail("%s returned %s", call, hipGetErrorName(error));
}

#define HIP(call, ...) check(#call, call(__VA_ARGS__))

static void *open_system_library(void)
{
    static const char *const versions[] = {"", ".7", ".6", ".5"};
    const char *const roots[] = {getenv("ROCM_PATH"), "", "/opt/rocm"};
    for (size_t i = 0; i < KRM_COUNT(roots); i++) {
        for (size_t j = 0; roots[i] && j < KRM_COUNT(versions); j++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s%slibamdhip64.so%s", roots[i], *roots[i] ? "/lib/" : "",
                     versions[j]);
            void *found = dlopen(path, RTLD_NOW);
            if (found)
                return found;
        }
    }
    bench_fail("no libamdhip64.so loads from $ROCM_PATH, the library path or /opt/rocm; name one "
               "with --hip");
}

static void *symbol(const char *name)
{
    void *found = library ? dlsym(library, name) : NULL;
    if (!found)
        bench_fail("%s", dlerror());
    return found;
}

static void load_library(const bench_setting *wanted)
{
    /* It walks a graph by recursion, and 100,000 launches overflow the usual stack. */
    struct rlimit stack;
    if (!getrlimit(RLIMIT_STACK, &stack))
        setrlimit(RLIMIT_STACK, &(struct rlimit){stack.rlim_max, stack.rlim_max});
    library = *wanted->library ? dlopen(wanted->library, RTLD_NOW) : open_system_library();
#define LOOK_UP(name, ...) *(void **)&(name) = symbol(#name);
    HIP_CALLS(LOOK_UP)
    LOOK_UP(hipGetErrorName, )
}

static void open_device(const bench_setting *wanted, bool frugal)
{
    if (*wanted->pci_address)
        HIP(hipDeviceGetByPCIBusId, &device, wanted->pci_address);
    HIP(hipSetDevice, device);
    HIP(hipSetDeviceFlags, frugal ? HIP_SCHEDULE_BLOCKING : HIP_SCHEDULE_SPIN);
}

static void describe(void)
{
    int version;
    char text[32];
    struct link_map *loaded;
    HIP(hipRuntimeGetVersion, &version);
    snprintf(text, sizeof text, "%d.%d.%d", version / 10000000, version / 100000 % 100,
             version % 100000);
    bench_tell("version", text);
    bench_tell("packets", "aql");
    if (!dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded))
        bench_tell("library", loaded->l_name);
}

static size_t memory_bytes(void)
{
    size_t bytes;
    HIP(hipDeviceTotalMem, &bytes, device);
    return bytes;
}

static void *load(const void *image, size_t size)
{
    (void)size;
    void *module;
    HIP(hipModuleLoadData, &module, image);
    return module;
}

static void *find_kernel(void *module, const char *name)
{
    void *found;
    HIP(hipModuleGetFunction, &found, module, name);
    return found;
}

static void unload(void *module)
{
    HIP(hipModuleUnload, module);
}

static void *allocate(size_t size)
{
    void *memory;
    HIP(hipMalloc, &memory, size);
    return memory;
}

static void *allocate_host(size_t size)
{
    void *memory;
    HIP(hipHostMalloc, &memory, size, HIP_HOST_COHERENT);
    return memory;
}

static void release(void *memory)
{
    HIP(hipFree, memory);
}

static void cycle_async(void *stream, size_t size)
{
    static void *pool;
    if (!pool) { /* or it would give its memory back at each wait */
        HIP(hipDeviceGetDefaultMemPool, &pool, device);
        HIP(hipMemPoolSetAttribute, pool, HIP_POOL_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
    }
    void *memory;
    HIP(hipMallocAsync, &memory, size, stream);
    HIP(hipFreeAsync, memory, stream);
}

/* Such a stream need not look at the null stream. */
static void *create_stream(void)
{
    void *stream;
    HIP(hipStreamCreateWithFlags, &stream, HIP_STREAM_NON_BLOCKING);
    return stream;
}

static void sync_stream(void *stream)
{
    HIP(hipStreamSynchronize, stream);
}

static void upload(void *stream, void *to, const void *from, size_t size)
{
    HIP(hipMemcpyHtoDAsync, to, from, size, stream);
}

static void download(void *stream, void *to, const void *from, size_t size)
{
    HIP(hipMemcpyDtoHAsync, to, from, size, stream);
}

static void copy(void *stream, void *to, const void *from, size_t size)
{
    HIP(hipMemcpyDtoDAsync, to, from, size, stream);
}

static void fill(void *stream, void *to, size_t size)
{
    HIP(hipMemsetD32Async, to, 0, size / 4, stream);
}

static void pass_event(void *from, void *to)
{
    static void *event;
    if (!event)
        HIP(hipEventCreateWithFlags, &event, HIP_EVENT_DISABLE_TIMING);
    HIP(hipEventRecord, event, from);
    HIP(hipStreamWaitEvent, to, event, 0);
}

static void launch(void *stream, const bench_kernel *kernel, void **args)
{
    HIP(hipModuleLaunchKernel, kernel->handle, kernel->blocks, 1, 1, kernel->threads, 1, 1, 0,
        stream, args, NULL);
}

static void launch_independent(void *stream, const bench_kernel *kernel, void **args)
{
    HIP(hipExtModuleLaunchKernel, kernel->handle, kernel->blocks * kernel->threads, 1, 1,
        kernel->threads, 1, 1, 0, stream, args, NULL, NULL, NULL, HIP_ANY_ORDER_LAUNCH);
}

static void launch_spans(void *stream, const bench_kernel *kernel, void **args, size_t size)
{
    (void)size;
    launch_independent(stream, kernel, args);
}

static void begin_graph(void *stream)
{
    HIP(hipStreamBeginCapture, stream, HIP_CAPTURE_RELAXED);
}

static void mark_node(void *stream)
{
    int status;
    unsigned long long id;
    void *graph, **last;
    size_t count;
    HIP(hipStreamGetCaptureInfo_v2, stream, &status, &id, &graph, &last, &count);
    marked = count ? last[0] : NULL;
}

/* The captured graph stays, because it names the nodes. */
static void *end_graph(void *stream)
{
    void *graph;
    HIP(hipStreamEndCapture, stream, &captured);
    HIP(hipGraphInstantiateWithFlags, &graph, captured, 0);
    return graph;
}

static void update_node(void *graph, const bench_kernel *kernel, void **args)
{
    const hip_node_parameters parameters = {.block = {kernel->threads, 1, 1},
                                            .function = kernel->handle,
                                            .grid = {kernel->blocks, 1, 1},
                                            .args = args};
    HIP(hipGraphExecKernelNodeSetParams, graph, marked, &parameters);
}

static void replay(void *stream, void *graph)
{
    HIP(hipGraphLaunch, graph, stream);
}

static void destroy_graph(void *graph)
{
    HIP(hipGraphExecDestroy, graph);
    HIP(hipGraphDestroy, captured);
}

const bench_runtime hip_runtime = {
    .load_library = load_library,
    .open = open_device,
    .describe = describe,
    .memory_bytes = memory_bytes,
    .load = load,
    .kernel = find_kernel,
    .unload = unload,
    .allocate = allocate,
    .allocate_host = allocate_host,
    .release = release,
    .cycle_async = cycle_async,
    .stream = create_stream,
    .sync = sync_stream,
    .upload = upload,
    .download = download,
    .copy = copy,
    .fill = fill,
    .pass_event = pass_event,
    .launch = launch,
    .launch_independent = launch_independent,
    .launch_spans = launch_spans,
    .begin_graph = begin_graph,
    .mark_node = mark_node,
    .end_graph = end_graph,
    .update_node = update_node,
    .replay = replay,
    .destroy_graph = destroy_graph,
};
