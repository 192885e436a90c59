/* Times one runtime's calls on the calling thread: host_cost KERNELS.co [LIBAMDHIP64.so]
 * Prints a line for each batch: nanoseconds per call, a tab, and the operation. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/util.h"
#include "bench/host_cost.h"

#define BATCHES 15
#define LARGE_BYTES KRM_MIB(16)

static const runtime *gpu;
static _Alignas(8) char image[1 << 16];
static size_t image_bytes;
static void *three, *twelve, *buffers[3], *pinned, *ordinary;
static float scalar;
static void *args[] = {&buffers[0], &buffers[1], &buffers[2], &buffers[1], &buffers[2], &buffers[1],
                       &scalar,     &scalar,     &scalar,     &scalar,     &scalar,     &scalar};

static void launch_three(void)
{
    gpu->launch(three, args);
}

static void launch_twelve(void)
{
    gpu->launch(twelve, args);
}

static void launch_and_wait(void)
{
    gpu->launch(three, args);
    gpu->sync();
}

static void load_module(void)
{
    void *module = gpu->load(image, image_bytes);
    gpu->kernel(module, "three");
    gpu->unload(module);
}

static void allocate_small(void)
{
    gpu->release(gpu->allocate(KRM_KIB(4)));
}

static void allocate_large(void)
{
    gpu->release(gpu->allocate(KRM_MIB(64)));
}

static void copy_pinned(void)
{
    gpu->copy(buffers[0], pinned, 64);
}

static void copy_ordinary(void)
{
    gpu->copy(buffers[0], ordinary, 64);
}

static void copy_large(void)
{
    gpu->copy(buffers[0], ordinary, LARGE_BYTES);
    gpu->sync();
}

static void allocate_in_order(void)
{
    gpu->cycle_async(KRM_KIB(4));
}

static void launch_and_pass_event(void)
{
    gpu->launch(three, args);
    gpu->pass_event();
}

static void copy_large_when_full(void)
{
    static bool filled;
    for (int i = 0; !filled && i < 16000; i++)
        gpu->allocate(i % 100 ? KRM_KIB(4) : KRM_MIB(128));
    filled = true;
    copy_large();
}

static void queue_gemm(void)
{
    gpu->gemm(buffers[1], buffers[2], buffers[0]);
}

/* A batch is short enough for either runtime's ring to hold it. */
static const struct operation {
    const char *name;
    void (*run)(void);
    int calls;
} operations[] = {
    {"launch, 3 pointers", launch_three, 500},
    {"launch, 6 pointers, 6 scalars and hidden arguments", launch_twelve, 500},
    {"launch and wait", launch_and_wait, 50},
    {"launch, record an event, and make another stream wait", launch_and_pass_event, 200},
    {"load, look up and unload a module", load_module, 10},
    {"allocate and free 4 KiB", allocate_small, 500},
    {"the same in stream order", allocate_in_order, 500},
    {"allocate and free 64 MiB", allocate_large, 20},
    {"copy 64 bytes from pinned memory", copy_pinned, 200},
    {"copy 64 bytes from ordinary memory", copy_ordinary, 50},
    {"copy 16 MiB from ordinary memory, and wait", copy_large, 1},
    {"the same with 20 GiB in 16,000 allocations", copy_large_when_full, 1},
    {"queue a GEMM", queue_gemm, 500},
};

static void start(const char *library)
{
    uint64_t started = krm_now_ns();
    gpu->open(library);
    void *module = gpu->load(image, image_bytes);
    three = gpu->kernel(module, "three");
    for (int i = 0; i < 3; i++)
        buffers[i] = gpu->allocate(LARGE_BYTES);
    launch_and_wait();
    printf("%.0f\topen, to the first launch finished\n", (double)(krm_now_ns() - started));
    twelve = gpu->kernel(module, "twelve");
    pinned = gpu->allocate_host(64);
    if (!(ordinary = malloc(LARGE_BYTES)))
        err(1, NULL);
    memset(ordinary, 1, LARGE_BYTES);
    /* A ring's first lap takes a page fault for every few dozen launches. */
    for (int i = 0; i < 20000; i++)
        launch_three();
    gpu->sync();
}

int main(int argc, char **argv)
{
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        errx(2, "usage: host_cost KERNELS.co [LIBAMDHIP64.so]");
    image_bytes = fread(image, 1, sizeof image, file);
    fclose(file);
    gpu = argc > 2 ? &hip_runtime : &kermes_runtime;
    start(argv[2]);
    for (const struct operation *op = operations; op < operations + KRM_COUNT(operations); op++) {
        for (int batch = 0; batch < BATCHES && (op->run != queue_gemm || gpu->gemm); batch++) {
            uint64_t started = krm_now_ns();
            for (int i = 0; i < op->calls; i++)
                op->run();
            printf("%.1f\t%s\n", (double)(krm_now_ns() - started) / op->calls, op->name);
            gpu->sync();
        }
    }
    return 0;
}
