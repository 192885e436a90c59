/* What modules, memory, copies and events cost the calling thread. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/bench/scene.h"

#define LARGE_BYTES KRM_MIB(16)

static void *source, *second_stream;

static void load_module(void)
{
    void *module = gpu->load(scene.code->image, scene.code->size);
    gpu->kernel(module, "three");
    gpu->unload(module);
}

static void allocate_small(void)
{
    gpu->release(gpu->allocate(KRM_KIB(4)));
}

static void allocate_in_order(void)
{
    gpu->cycle_async(scene.stream, KRM_KIB(4));
}

static void allocate_large(void)
{
    gpu->release(gpu->allocate(KRM_MIB(64)));
}

static void make_pinned(void)
{
    source = gpu->allocate_host(BUFFER_BYTES);
}

static void make_ordinary(void)
{
    if (!(source = malloc(LARGE_BYTES)))
        bench_fail("out of memory");
    memset(source, 1, LARGE_BYTES);
    scene.out = gpu->allocate(LARGE_BYTES);
}

static void make_ordinary_and_fill_memory(void)
{
    enum { ALLOCATIONS = 16000, LARGE_ONES = 160 };
    size_t each = KRM_MIN(gpu->memory_bytes() / 2 / LARGE_ONES, KRM_MIB(128));
    make_ordinary();
    for (int i = 0; i < ALLOCATIONS; i++)
        gpu->allocate(i % (ALLOCATIONS / LARGE_ONES) ? KRM_KIB(4) : each);
}

static void copy_small(void)
{
    gpu->upload(scene.stream, scene.out, source, 64);
}

static void copy_large(void)
{
    gpu->upload(scene.stream, scene.out, source, LARGE_BYTES);
    gpu->sync(scene.stream);
}

static void download(size_t size)
{
    gpu->download(scene.stream, source, scene.out, size);
    gpu->sync(scene.stream);
}

static void download_small(void)
{
    download(64);
}

static void download_large(void)
{
    download(LARGE_BYTES);
}

static void make_large_pair(void)
{
    scene.out = gpu->allocate(LARGE_BYTES);
    scene.a = gpu->allocate(LARGE_BYTES);
}

static void move_small(void)
{
    gpu->copy(scene.stream, scene.out, scene.a, 64);
}

static void move_large(void)
{
    gpu->copy(scene.stream, scene.out, scene.a, LARGE_BYTES);
}

static void fill_small(void)
{
    gpu->fill(scene.stream, scene.out, 64);
}

static void fill_large(void)
{
    gpu->fill(scene.stream, scene.out, LARGE_BYTES);
}

static void make_second_stream(void)
{
    second_stream = gpu->stream();
}

static void pass_event(void)
{
    gpu->pass_event(scene.stream, second_stream);
}

static void launch_and_pass_event(void)
{
    launch_plain();
    pass_event();
}

static void sync_second_stream(void)
{
    gpu->sync(second_stream);
}

static void make_matrices(void)
{
    if (!gpu->gemm)
        bench_skip("its runtime has no GEMM");
    scene.a = gpu->allocate(KRM_KIB(8));
    scene.b = gpu->allocate(KRM_KIB(8));
    scene.out = gpu->allocate(KRM_KIB(8));
}

static void queue_gemm(void)
{
    gpu->gemm(scene.stream, scene.a, scene.b, scene.out);
}

const bench_row call_rows[] = {
    {"module", "load, look up and unload a module", time_calls, .call = load_module, .calls = 10,
     FASTER(10)},
    {"allocate", "allocate and free 4 KiB", time_calls, .call = allocate_small, .calls = 500,
     FASTER(10)},
    {"allocate-async", "allocate and free 4 KiB in stream order", time_calls,
     .call = allocate_in_order, .calls = 500, FASTER(10)},
    {"allocate-large", "allocate and free 64 MiB", time_calls, .call = allocate_large, .calls = 20},
    {"copy", "copy 64 bytes from pinned memory", time_calls, make_pinned, copy_small, .calls = 200,
     FASTER(5)},
    {"copy-ordinary", "copy 64 bytes from ordinary memory", time_calls, make_ordinary, copy_small,
     .calls = 50, FASTER(5)},
    {"copy-large", "copy 16 MiB from ordinary memory, and wait", time_calls, make_ordinary,
     copy_large, .calls = 1},
    {"copy-large-full", "the same with half of VRAM in 16,000 allocations", time_calls,
     make_ordinary_and_fill_memory, copy_large, .calls = 1},
    {"download", "copy 64 bytes to ordinary memory, and wait", time_calls, make_ordinary,
     download_small, .calls = 5},
    {"download-large", "copy 16 MiB to ordinary memory, and wait", time_calls, make_ordinary,
     download_large, .calls = 1},
    {"move", "copy 64 bytes within the device", time_calls, .call = move_small, .calls = 200},
    {"move-large", "copy 16 MiB within the device", time_calls, make_large_pair, move_large,
     .calls = 2},
    {"fill", "fill 64 bytes", time_calls, .call = fill_small, .calls = 200},
    {"fill-large", "fill 16 MiB", time_calls, make_large_pair, fill_large, .calls = 2},
    {"event", "record an event, and make another stream wait", time_calls, make_second_stream,
     pass_event, sync_second_stream, .calls = 200, FASTER(5)},
    {"event-after-launch", "launch, record an event, and make another stream wait", time_calls,
     make_second_stream, launch_and_pass_event, sync_second_stream, .calls = 200, FASTER(5)},
    {"gemm", "queue a GEMM", time_calls, make_matrices, queue_gemm, .calls = 500},
    {0},
};
