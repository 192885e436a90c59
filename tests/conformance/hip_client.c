/* A HIP program, for hip.py to run on the virtual GPU:
 *     hip_client LIBAMDHIP64 CODE_OBJECT CASE...
 * It prints "ok CASE" for each case that gives right results. The runtime's package has no headers,
 * so the few prototypes are declared here. */
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

typedef void *handle;
enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3, NON_BLOCKING = 1, OUT_OF_MEMORY = 2 };
enum { COUNT = 4096, BYTES = COUNT * sizeof(uint32_t), BLOCK = 256 };

// clang-format off
#define HIP_FUNCTIONS(X) \
    X(GetDeviceCount, int *) \
    X(SetDevice, int) \
    X(DeviceSynchronize, void) \
    X(DeviceEnablePeerAccess, int, unsigned) \
    X(MemGetInfo, size_t *, size_t *) \
    X(Malloc, void *, size_t) \
    X(MallocAsync, void *, size_t, handle) \
    X(HostMalloc, void *, size_t, unsigned) \
    X(HostRegister, void *, size_t, unsigned) \
    X(HostGetDevicePointer, void *, void *, unsigned) \
    X(HostUnregister, void *) \
    X(Free, void *) \
    X(FreeAsync, void *, handle) \
    X(HostFree, void *) \
    X(Memcpy, void *, const void *, size_t, int) \
    X(MemcpyAsync, void *, const void *, size_t, int, handle) \
    X(Memcpy2D, void *, size_t, const void *, size_t, size_t, size_t, int) \
    X(MemcpyPeer, void *, int, const void *, int, size_t) \
    X(Memset, void *, int, size_t) \
    X(MemsetD32Async, void *, int, size_t, handle) \
    X(ModuleLoad, handle *, const char *) \
    X(ModuleGetFunction, handle *, handle, const char *) \
    X(ModuleGetGlobal, void *, size_t *, handle, const char *) \
    X(ModuleLaunchKernel, handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, handle, void **, void **) \
    X(StreamCreateWithFlags, handle *, unsigned) \
    X(StreamSynchronize, handle) \
    X(StreamWaitEvent, handle, handle, unsigned) \
    X(StreamDestroy, handle) \
    X(StreamBeginCapture, handle, int) \
    X(StreamEndCapture, handle, handle *) \
    X(EventCreate, handle *) \
    X(EventRecord, handle, handle) \
    X(EventSynchronize, handle) \
    X(EventElapsedTime, float *, handle, handle) \
    X(EventDestroy, handle) \
    X(GraphInstantiate, handle *, handle, handle *, char *, size_t) \
    X(GraphLaunch, handle, handle) \
    X(GraphExecDestroy, handle) \
    X(GraphDestroy, handle)
// clang-format on

#define POINTER(name, ...) static int (*hip##name)(__VA_ARGS__);
HIP_FUNCTIONS(POINTER)

static handle module;

static void check(int passed, const char *what, int line)
{
    if (!passed)
        errx(1, "line %d: %s", line, what);
}
#define CHECK(condition) check(condition, #condition, __LINE__)

static void succeed(int status, const char *call, int line)
{
    if (status)
        errx(1, "line %d: hip%s gave error %d", line, call, status);
}
#define HIP(call) succeed(hip##call, #call, __LINE__)

static handle kernel(const char *name)
{
    handle function;
    HIP(ModuleGetFunction(&function, module, name));
    return function;
}

/* One thread for each of COUNT elements. */
static void launch(const char *name, unsigned shared_bytes, handle stream, void **arguments)
{
    HIP(ModuleLaunchKernel(kernel(name), COUNT / BLOCK, 1, 1, BLOCK, 1, 1, shared_bytes, stream,
                           arguments, NULL));
}

static uint32_t pattern(size_t i)
{
    return (uint32_t)i * 2654435761u >> 8;
}

static uint32_t *fill_pattern(uint32_t *values, size_t count)
{
    CHECK(values != NULL);
    for (size_t i = 0; i < count; i++)
        values[i] = pattern(i);
    return values;
}

static void *upload(const void *values)
{
    void *device;
    HIP(Malloc(&device, BYTES));
    HIP(Memcpy(device, values, BYTES, TO_DEVICE));
    return device;
}

/* A buffer of the pattern, and its copy on the host. */
static void *upload_pattern(uint32_t expected[COUNT])
{
    return upload(fill_pattern(expected, COUNT));
}

static void expect_and_free(void *device, const void *expected)
{
    static uint32_t actual[COUNT];
    HIP(Memcpy(actual, device, BYTES, TO_HOST));
    CHECK(memcmp(actual, expected, BYTES) == 0);
    HIP(Free(device));
}

static void step_on_host(uint32_t values[COUNT], uint32_t addend)
{
    for (size_t i = 0; i < COUNT; i++)
        values[i] = values[i] * 3 + addend;
}

static void step(void *device, uint32_t expected[COUNT], uint32_t addend, handle stream)
{
    launch("step", 0, stream, (void *[]){&device, &addend});
    step_on_host(expected, addend);
}

static handle new_stream(void)
{
    handle stream;
    HIP(StreamCreateWithFlags(&stream, NON_BLOCKING));
    return stream;
}

static void order(handle earlier, handle later)
{
    handle event;
    HIP(EventCreate(&event));
    HIP(EventRecord(event, earlier));
    HIP(StreamWaitEvent(later, event, 0));
}

static void test_kernel(void)
{
    static float a[COUNT], b[COUNT], expected[COUNT];
    uint32_t count = COUNT - 77;
    float scale = 0.5f;
    for (uint32_t i = 0; i < COUNT; i++) {
        a[i] = (float)i;
        b[i] = (float)(i % 19);
        expected[i] = i < count ? a[i] * scale + b[i] : a[i];
    }
    void *out = upload(a), *left = upload(a), *right = upload(b);
    launch("multiply_add", 0, NULL, (void *[]){&out, &left, &right, &scale, &count});
    expect_and_free(out, expected);
    expect_and_free(left, a);
    expect_and_free(right, b);
}

static void test_shared_memory(void)
{
    uint32_t values[COUNT], expected[COUNT], rows = 32, columns = COUNT / rows;
    void *in = upload_pattern(values), *out = upload(values);
    HIP(ModuleLaunchKernel(kernel("transpose"), columns / 16, rows / 16, 1, 16, 16, 1, 0, NULL,
                           (void *[]){&out, &in, &rows, &columns}, NULL));
    for (uint32_t i = 0; i < COUNT; i++)
        expected[i % columns * rows + i / columns] = values[i];
    launch("sum", BLOCK * sizeof(uint32_t), NULL, (void *[]){&out, &in});
    for (uint32_t i = 0; i < COUNT; i++)
        expected[0] += values[i];
    expect_and_free(out, expected);
    HIP(Free(in));
}

static void test_scratch(void)
{
    uint32_t expected[COUNT];
    void *values = upload_pattern(expected);
    launch("permute", 0, NULL, (void *[]){&values});
    for (uint32_t i = 0; i < COUNT; i++)
        expected[i] = i + (expected[i] % 301) * (expected[i] % 301);
    expect_and_free(values, expected);
}

static void test_globals(void)
{
    void *counter;
    size_t size;
    uint32_t amount = 3, total;
    HIP(ModuleGetGlobal(&counter, &size, module, "counter"));
    launch("count", 0, NULL, (void *[]){&amount});
    HIP(Memcpy(&total, counter, size, TO_HOST));
    CHECK(total == 5 + amount * COUNT);
}

/* The sizes take HIP through its staged, pinned, shader and SDMA copies. */
static void test_copies(void)
{
    static const size_t sizes[] = {1, 61, 4096, 70001, 1 << 20, (5 << 20) + 3};
    size_t most = 6 << 20;
    uint8_t *source = (uint8_t *)fill_pattern(malloc(most), most / 4), *back = malloc(most);
    uint8_t *pinned, *first, *second;
    HIP(HostMalloc(&pinned, most, 0));
    HIP(Malloc(&first, most));
    HIP(Malloc(&second, most));
    for (size_t i = 0; i < KRM_COUNT(sizes); i++) {
        size_t size = sizes[i];
        HIP(Memcpy(first + i, source + 3 * i, size, TO_DEVICE));
        HIP(Memcpy(second + 5, first + i, size, ON_DEVICE));
        HIP(Memcpy(pinned, second + 5, size, TO_HOST));
        CHECK(memcmp(pinned, source + 3 * i, size) == 0);
        HIP(Memcpy(first, pinned, size, TO_DEVICE));
        HIP(Memcpy(back, first, size, TO_HOST));
        CHECK(memcmp(back, source + 3 * i, size) == 0);
    }
    HIP(Free(first));
    HIP(Free(second));
    HIP(HostFree(pinned));
    free(source);
    free(back);
}

static void test_strided_copies(void)
{
    enum { WIDTH = 100, HEIGHT = 30, WIDE = 512, NARROW = 128 };
    uint32_t values[COUNT], expected[COUNT];
    void *source = upload_pattern(values), *target = upload_pattern(expected);
    HIP(Memcpy2D(target, WIDE, source, NARROW, WIDTH, HEIGHT, ON_DEVICE));
    HIP(Memcpy2D((char *)target + 256, WIDE, values, WIDTH, WIDTH, HEIGHT, TO_DEVICE));
    for (size_t row = 0; row < HEIGHT; row++) {
        memcpy((char *)expected + row * WIDE, (char *)values + row * NARROW, WIDTH);
        memcpy((char *)expected + row * WIDE + 256, (char *)values + row * WIDTH, WIDTH);
    }
    expect_and_free(target, expected);
    HIP(Free(source));
}

static void test_fills(void)
{
    uint32_t expected[COUNT];
    char *device = upload_pattern(expected);
    HIP(Memset(device + 3, 0xa7, 5001));
    memset((char *)expected + 3, 0xa7, 5001);
    HIP(MemsetD32Async(device + 8000, 0x12345678, 999, NULL));
    for (size_t i = 0; i < 999; i++)
        expected[2000 + i] = 0x12345678;
    expect_and_free(device, expected);
}

static void test_host_memory(void)
{
    uint32_t expected[COUNT], *pinned, *registered = aligned_alloc(4096, BYTES);
    void *view;
    HIP(HostMalloc(&pinned, BYTES, 0));
    HIP(HostRegister(fill_pattern(registered, COUNT), BYTES, 0));
    HIP(HostGetDevicePointer(&view, registered, 0));
    fill_pattern(pinned, COUNT);
    fill_pattern(expected, COUNT);
    for (uint32_t round = 1; round <= 3; round++) {
        launch("step", 0, NULL, (void *[]){&view, &round});
        step(pinned, expected, round, NULL);
        HIP(DeviceSynchronize());
        CHECK(memcmp(pinned, expected, BYTES) == 0 && memcmp(registered, expected, BYTES) == 0);
        pinned[round] = registered[round] = expected[round] = round;
    }
    HIP(HostUnregister(registered));
    HIP(HostFree(pinned));
    free(registered);
}

/* More streams than HIP has hardware queues, each with a buffer of its own. */
static void test_streams(void)
{
    enum { STREAMS = 6 };
    static uint32_t expected[STREAMS][COUNT];
    handle streams[STREAMS];
    uint32_t *pinned, *device[STREAMS];
    HIP(HostMalloc(&pinned, STREAMS * BYTES, 0));
    for (uint32_t i = 0; i < STREAMS; i++) {
        streams[i] = new_stream();
        fill_pattern(expected[i], COUNT);
        HIP(MallocAsync(&device[i], BYTES, streams[i]));
        HIP(MemcpyAsync(device[i], fill_pattern(pinned + i * COUNT, COUNT), BYTES, TO_DEVICE,
                        streams[i]));
    }
    for (uint32_t i = 0; i < 4 * STREAMS; i++)
        step(device[i % STREAMS], expected[i % STREAMS], i, streams[i % STREAMS]);
    for (uint32_t i = 0; i < STREAMS; i++) {
        HIP(MemcpyAsync(pinned + i * COUNT, device[i], BYTES, TO_HOST, streams[i]));
        HIP(FreeAsync(device[i], streams[i]));
    }
    for (uint32_t i = 0; i < STREAMS; i++) {
        HIP(StreamSynchronize(streams[i]));
        HIP(StreamDestroy(streams[i]));
    }
    CHECK(memcmp(pinned, expected, sizeof expected) == 0);
    HIP(HostFree(pinned));
}

static void test_events(void)
{
    uint32_t expected[COUNT];
    void *device = upload_pattern(expected);
    handle streams[2] = {new_stream(), new_stream()}, start, end;
    HIP(EventCreate(&start));
    HIP(EventCreate(&end));
    HIP(EventRecord(start, streams[0]));
    for (uint32_t i = 0; i < 10; i++) {
        step(device, expected, i, streams[i % 2]);
        order(streams[i % 2], streams[(i + 1) % 2]);
    }
    HIP(EventRecord(end, streams[0]));
    HIP(EventSynchronize(end));
    float milliseconds;
    HIP(EventElapsedTime(&milliseconds, start, end));
    CHECK(milliseconds > 0 && milliseconds < 600000);
    HIP(EventDestroy(start));
    HIP(EventDestroy(end));
    expect_and_free(device, expected);
}

/* A fork and a join, with a fill and a copy among the kernels, replayed three times. */
static void test_graphs(void)
{
    uint32_t left[COUNT], right[COUNT], unused[COUNT] = {0};
    void *a = upload_pattern(left), *b = upload_pattern(right);
    handle origin = new_stream(), branch = new_stream(), graph, replay;
    HIP(StreamBeginCapture(origin, 0));
    HIP(MemcpyAsync(b, a, BYTES, ON_DEVICE, origin));
    order(origin, branch);
    step(a, unused, 1, origin);
    step(a, unused, 2, origin);
    HIP(MemsetD32Async(b, 9, 100, branch));
    step(b, unused, 3, branch);
    order(branch, origin);
    launch("sum", BLOCK * sizeof(uint32_t), origin, (void *[]){&a, &b});
    HIP(StreamEndCapture(origin, &graph));
    HIP(GraphInstantiate(&replay, graph, NULL, NULL, 0));
    for (int round = 0; round < 3; round++) {
        HIP(GraphLaunch(replay, origin));
        for (size_t i = 0; i < COUNT; i++)
            right[i] = i < 100 ? 9 : left[i];
        step_on_host(left, 1);
        step_on_host(left, 2);
        step_on_host(right, 3);
        for (size_t i = 0; i < COUNT; i++)
            left[0] += right[i];
    }
    HIP(StreamSynchronize(origin));
    HIP(GraphExecDestroy(replay));
    HIP(GraphDestroy(graph));
    expect_and_free(a, left);
    expect_and_free(b, right);
}

static void test_out_of_memory(void)
{
    size_t available, total;
    void *most, *more;
    HIP(MemGetInfo(&available, &total));
    HIP(Malloc(&most, available / 4 * 3));
    CHECK(hipMalloc(&more, available / 2) == OUT_OF_MEMORY);
    HIP(Free(most));
    HIP(Malloc(&more, available / 2));
    HIP(Free(more));
}

static void test_peers(void)
{
    int devices;
    uint32_t expected[COUNT];
    void *near = upload_pattern(expected), *far;
    HIP(GetDeviceCount(&devices));
    CHECK(devices == 2);
    HIP(SetDevice(1));
    HIP(Malloc(&far, BYTES));
    HIP(MemcpyPeer(far, 1, near, 0, BYTES));
    HIP(DeviceSynchronize());
    HIP(SetDevice(0));
    HIP(DeviceSynchronize());
    HIP(DeviceEnablePeerAccess(1, 0));
    step(far, expected, 7, NULL);
    HIP(DeviceSynchronize());
    expect_and_free(far, expected);
    HIP(Free(near));
}

/* These two are wrong on purpose: the virtual GPU must say so. */

static void test_race(void)
{
    uint32_t expected[COUNT];
    void *device = upload_pattern(expected);
    handle first = new_stream(), second = new_stream();
    step(device, expected, 1, first);
    step(device, expected, 2, second);
    HIP(DeviceSynchronize());
}

static void test_fault(void)
{
    uint32_t expected[COUNT] = {0};
    step((void *)0x1234000, expected, 1, NULL);
    hipDeviceSynchronize();
}

int main(int argc, char **argv)
{
#define CASE(name)         \
    {                      \
        #name, test_##name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(kernel),  CASE(shared_memory),  CASE(scratch), CASE(globals),
                 CASE(copies),  CASE(strided_copies), CASE(fills),   CASE(host_memory),
                 CASE(streams), CASE(events),         CASE(graphs),  CASE(out_of_memory),
                 CASE(peers),   CASE(race),           CASE(fault)};
    if (argc < 4)
        errx(2, "usage: hip_client LIBAMDHIP64 CODE_OBJECT CASE...");
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
#define LOAD(name, ...) \
    CHECK((hip##name = (int (*)(__VA_ARGS__))dlsym(library, "hip" #name)) != NULL);
    HIP_FUNCTIONS(LOAD)
    HIP(ModuleLoad(&module, argv[2]));
    for (int i = 3; i < argc; i++) {
        size_t found = 0;
        while (found < KRM_COUNT(cases) && strcmp(cases[found].name, argv[i]) != 0)
            found++;
        if (found == KRM_COUNT(cases))
            errx(2, "there is no case %s", argv[i]);
        cases[found].run();
        printf("ok %s\n", argv[i]);
        fflush(stdout);
    }
    return 0;
}
