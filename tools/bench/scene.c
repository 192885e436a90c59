#include "tools/bench/scene.h"

#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "tools/bench/steps.h"

#define DEFAULT_BATCHES 31
/* A ring's first lap takes a page fault for every few dozen launches. */
#define WARM_UP_CALLS 40000
#define WARM_UP_NS KRM_MILLISECONDS(100)
/* On a busy machine, a row that waits can take a thousand times as long. */
#define SAMPLING_NS KRM_MILLISECONDS(1000)

/* The build names the chips. Each has a code object of its own, which any HIP can load. */
#define DECLARE(chip) extern const krm_kernel_source bench_code_##chip;
#define LIST(chip) &bench_code_##chip,
BENCH_CHIPS(DECLARE)

bench_scene scene;

static const krm_kernel_source *find_code(void)
{
    static const krm_kernel_source *const sources[] = {BENCH_CHIPS(LIST)};
    for (size_t i = 0; i < KRM_COUNT(sources); i++)
        if (!strcmp(sources[i]->name, setting.chip))
            return sources[i];
    bench_fail("this build has no benchmark kernels for %s", setting.chip);
}

void scene_open(bool frugal)
{
    scene.code = find_code();
    gpu->open(&setting, frugal);
    scene.stream = gpu->stream();
    scene.module = gpu->load(scene.code->image, scene.code->size);
    scene.three = (bench_kernel){gpu->kernel(scene.module, "three"), 1, 64};
    scene.other = (bench_kernel){gpu->kernel(scene.module, "other"), 2, 128};
    scene.twelve = (bench_kernel){gpu->kernel(scene.module, "twelve"), 1, 64};
    scene.out = gpu->allocate(BUFFER_BYTES);
    scene.a = gpu->allocate(BUFFER_BYTES);
    scene.b = gpu->allocate(BUFFER_BYTES);
    scene.args[0] = (void *)&scene.out;
    scene.args[1] = (void *)&scene.a;
    for (size_t i = 2; i < KRM_COUNT(scene.args); i++)
        scene.args[i] = i < 6 ? (void *)&scene.b : &scene.scalar;
}

void launch_plain(void)
{
    gpu->launch(scene.stream, &scene.three, scene.args);
}

void launch_and_wait(void)
{
    launch_plain();
    gpu->sync(scene.stream);
}

void launch_in_chain(const bench_kernel *kernel)
{
    void *written = scene.out;
    scene.out = scene.a;
    scene.a = written;
    gpu->launch(scene.stream, kernel, scene.args);
}

const bench_kernel *next_kernel(void)
{
    static unsigned turn;
    return turn++ % 2 ? &scene.other : &scene.three;
}

void *capture_chain(int length, bool alternating)
{
    gpu->begin_graph(scene.stream);
    for (int i = 0; i < length; i++)
        launch_in_chain(alternating ? next_kernel() : &scene.three);
    return gpu->end_graph(scene.stream);
}

void **allocate_buffers(size_t count)
{
    void **buffers = (void **)calloc(count, sizeof *buffers);
    if (!buffers)
        bench_fail("out of memory");
    for (size_t i = 0; i < count; i++)
        buffers[i] = gpu->allocate(BUFFER_BYTES);
    return buffers;
}

/* Returns the time of one call. */
static double run_batch(const bench_row *row)
{
    uint64_t started = krm_now_ns();
    for (int i = 0; i < row->calls; i++)
        row->call();
    uint64_t elapsed = krm_now_ns() - started;
    gpu->sync(scene.stream);
    if (row->tidy)
        row->tidy();
    return (double)elapsed / row->calls;
}

static void warm_up(const bench_row *row)
{
    scene_open(false);
    launch_and_wait();
    if (row->prepare)
        row->prepare();
    uint64_t end = krm_now_ns() + WARM_UP_NS;
    for (int calls = 0; calls < WARM_UP_CALLS && krm_now_ns() < end; calls += row->calls)
        run_batch(row);
}

void time_calls(const bench_row *row)
{
    warm_up(row);
    int batches = row->batches ? row->batches : DEFAULT_BATCHES;
    uint64_t end = krm_now_ns() + SAMPLING_NS;
    for (int batch = 0; batch < batches && krm_now_ns() < end; batch++)
        bench_sample(run_batch(row));
}

static uint64_t instructions;

/* The linker's bounds of this program's own code, which is no runtime's. */
extern const char program_start[] __asm__("__executable_start"), program_end[] __asm__("etext");

static void count_instruction(uintptr_t address)
{
    instructions += address < (uintptr_t)program_start || address >= (uintptr_t)program_end;
}

void count_instructions(const bench_row *row)
{
    warm_up(row);
    for (int i = 0; i < DEFAULT_BATCHES; i++) {
        instructions = 0;
        if (!step_through(row->call, count_instruction))
            bench_skip("single-stepping is written for x86-64 alone");
        bench_sample((double)instructions);
    }
}
