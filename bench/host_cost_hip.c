/* AMD's HIP, opened at run time. Its runtime package has no headers. */
#include <dlfcn.h>
#include <err.h>

#include "bench/host_cost.h"

#define HIP_CALLS(X)                                                                             \
    X(hipStreamCreate, void **)                                                                  \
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
    X(hipMemcpyAsync, void *, const void *, size_t, int, void *)                                 \
    X(hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **)
#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
HIP_CALLS(DECLARE)

enum { HIP_MEMCPY_DEFAULT = 4, HIP_EVENT_DISABLE_TIMING = 2 };

static void *stream, *second, *event;

static void check(int error)
{
    if (error)
        errx(1, "HIP returned error %d", error);
}

static void *symbol(void *library, const char *name)
{
    void *found = library ? dlsym(library, name) : NULL;
    if (!found)
        errx(1, "%s", dlerror());
    return found;
}

static void open_stream(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
#define LOOK_UP(name, ...) *(void **)&(name) = symbol(library, #name);
    HIP_CALLS(LOOK_UP)
    check(hipStreamCreate(&stream));
}

static void *load(const void *image, size_t size)
{
    (void)size;
    void *module;
    check(hipModuleLoadData(&module, image));
    return module;
}

static void *kernel(void *module, const char *name)
{
    void *found;
    check(hipModuleGetFunction(&found, module, name));
    return found;
}

static void unload(void *module)
{
    check(hipModuleUnload(module));
}

static void *allocate(size_t size)
{
    void *memory;
    check(hipMalloc(&memory, size));
    return memory;
}

static void *allocate_host(size_t size)
{
    void *memory;
    check(hipHostMalloc(&memory, size, 0));
    return memory;
}

static void release(void *memory)
{
    check(hipFree(memory));
}

static void launch(void *function, void **args)
{
    check(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, args, NULL));
}

static void copy(void *to, const void *from, size_t size)
{
    check(hipMemcpyAsync(to, from, size, HIP_MEMCPY_DEFAULT, stream));
}

static void sync_stream(void)
{
    check(hipStreamSynchronize(stream));
}

static void pass_event(void)
{
    if (!event) {
        check(hipStreamCreate(&second));
        check(hipEventCreateWithFlags(&event, HIP_EVENT_DISABLE_TIMING));
    }
    check(hipEventRecord(event, stream));
    check(hipStreamWaitEvent(second, event, 0));
}

static void cycle_async(size_t size)
{
    void *memory;
    check(hipMallocAsync(&memory, size, stream));
    check(hipFreeAsync(memory, stream));
}

const runtime hip_runtime = {open_stream,   load,        kernel, unload, allocate,
                             allocate_host, release,     launch, copy,   sync_stream,
                             pass_event,    cycle_async, NULL};
