/* A HIP program for hip_trace.py to record:
 *     hip_stalls LIBAMDHIP64 CODE_OBJECT stalls|clean|pairs dlsym|proc-address
 * The first two do the same work. Each line that stalls on purpose says so, for the test to find.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"

typedef void *handle;
enum { TO_DEVICE = 1, TO_HOST = 2, NON_BLOCKING = 1, HIP_6 = 600 };
enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(uint32_t), BLOCK = 256, ROUNDS = 3 };

// clang-format off
#define HIP_FUNCTIONS(X) \
    X(Malloc, void *, size_t) \
    X(HostMalloc, void *, size_t, unsigned) \
    X(Free, void *) \
    X(Memcpy, void *, const void *, size_t, int) \
    X(MemcpyAsync, void *, const void *, size_t, int, handle) \
    X(ModuleLoad, handle *, const char *) \
    X(ModuleGetFunction, handle *, handle, const char *) \
    X(ModuleLaunchKernel, handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, handle, void **, void **) \
    X(StreamCreateWithFlags, handle *, unsigned) \
    X(EventCreate, handle *) \
    X(EventRecord, handle, handle) \
    X(EventSynchronize, handle) \
    X(StreamQuery, handle) \
    X(StreamSynchronize, handle) \
    X(DeviceSynchronize, void)
// clang-format on

#ifdef LINKED
#define DECLARE(name, ...) int hip##name(__VA_ARGS__);
#else
#define DECLARE(name, ...) static int (*hip##name)(__VA_ARGS__);
#endif
HIP_FUNCTIONS(DECLARE)

#define HIP(call) (hip##call ? errx(1, "line %d: hip%s failed", __LINE__, #call) : (void)0)

static handle kernel, stream, side_stream, event;
static void *values, *side_values, *spare[ROUNDS];
static uint32_t *pinned, pageable[COUNT], steps, side_steps;

static void find_functions(const char *path, bool by_proc_address)
{
#ifdef LINKED
    (void)path, (void)by_proc_address;
#else
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        errx(1, "%s", dlerror());
    int (*hipGetProcAddress)(const char *, void *, int, uint64_t, void *);
    *(void **)&hipGetProcAddress = dlsym(library, "hipGetProcAddress");
#define FIND(name, ...)                                               \
    if (by_proc_address)                                              \
        HIP(GetProcAddress("hip" #name, &hip##name, HIP_6, 0, NULL)); \
    else                                                              \
        *(void **)&hip##name = dlsym(library, "hip" #name);
    HIP_FUNCTIONS(FIND)
#endif
}

static void step(void *buffer, handle on, int times)
{
    for (uint32_t addend = 1; times > 0; times--) {
        HIP(ModuleLaunchKernel(kernel, COUNT / BLOCK, 1, 1, BLOCK, 1, 1, 0, on,
                               (void *[]){&buffer, &addend}, NULL));
        ++*(buffer == values ? &steps : &side_steps);
    }
}

static void work(void)
{
    step(values, stream, 8);
}

static void with_stalls(int round)
{
    uint64_t start = krm_now_ns();
    work();
    HIP(StreamSynchronize(stream)); /* stall: wait */
    uint64_t work_ns = krm_now_ns() - start;
    work();
    HIP(Free(spare[round])); /* stall: free */
    work();
    HIP(MemcpyAsync(pageable, values, BYTES, TO_HOST, stream)); /* stall: pageable-copy */
    work();
    step(side_values, NULL, 1); /* stall: null-stream */
    /* The host is busy until the GPU has long been idle. */
    while (hipStreamQuery(NULL))
        krm_sleep_ns(work_ns / 8);
    krm_sleep_ns(work_ns);
    work(); /* stall: host-work */
}

/* It waits too, but for an event that has work queued behind it. */
static void without_stalls(void)
{
    work();
    HIP(EventRecord(event, stream));
    work();
    work();
    HIP(MemcpyAsync(pinned, values, BYTES, TO_HOST, stream));
    work();
    step(side_values, side_stream, 1);
    work();
    HIP(EventSynchronize(event));
}

static void independent_pair(void)
{
    step(values, stream, 1);
    step(side_values, stream, 1);
}

static void check(void *buffer, uint32_t count)
{
    uint32_t expected = 0;
    while (count--)
        expected = expected * 3 + 1;
    HIP(Memcpy(pageable, buffer, BYTES, TO_HOST));
    if (pageable[0] != expected || pageable[COUNT - 1] != expected)
        errx(1, "the result is wrong");
    HIP(Free(buffer));
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: hip_stalls LIBAMDHIP64 CODE_OBJECT stalls|clean|pairs dlsym|proc-address");
    find_functions(argv[1], !strcmp(argv[4], "proc-address"));
    handle module;
    HIP(ModuleLoad(&module, argv[2]));
    HIP(ModuleGetFunction(&kernel, module, "step"));
    HIP(StreamCreateWithFlags(&stream, 0));
    HIP(StreamCreateWithFlags(&side_stream, NON_BLOCKING));
    HIP(EventCreate(&event));
    HIP(HostMalloc(&pinned, BYTES, 0));
    HIP(Malloc(&values, BYTES));
    HIP(Malloc(&side_values, BYTES));
    for (int round = 0; round < ROUNDS; round++)
        HIP(Malloc(&spare[round], BYTES));
    HIP(Memcpy(values, pageable, BYTES, TO_DEVICE));
    HIP(Memcpy(side_values, pageable, BYTES, TO_DEVICE));

    for (int round = 0; round < ROUNDS; round++) {
        if (!strcmp(argv[3], "stalls"))
            with_stalls(round);
        else if (!strcmp(argv[3], "clean"))
            without_stalls();
        else
            independent_pair();
    }
    HIP(DeviceSynchronize());
    check(values, steps);
    check(side_values, side_steps);
    return 0;
}
