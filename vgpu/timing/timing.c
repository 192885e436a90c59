#include "vgpu/timing/timing.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "vgpu/run.h"
#include "vgpu/shader/locate.h"
#include "vgpu/timing/model.h"

typedef struct timed_queue {
    timing_model model;
    uint32_t kernels[TIMING_MAX_KERNELS], kernel_count; /* its own, by their index in the run */
} timed_queue;

static pthread_key_t queue_key;

static void queue_destroy(void *pointer)
{
    timed_queue *queue = pointer;
    memory_destroy(&queue->model.memory);
    free(queue);
}

static void create_queue_key(void)
{
    pthread_key_create(&queue_key, queue_destroy);
}

static timed_queue *this_queue(const vgpu_run *shared, uint32_t gpu)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_queue_key);
    timed_queue *queue = pthread_getspecific(queue_key);
    if (!queue && (queue = calloc(1, sizeof *queue))) {
        queue->model = (timing_model){.mode = shared->timing_mode, .k = &shared->constants[gpu]};
        pthread_setspecific(queue_key, queue);
    }
    return queue;
}

static bool is_alike(const timing_kernel *kernel, const char *name, const vgpu_dispatch *dispatch,
                     const timing_estimate *estimate)
{
    double work = (double)estimate->instructions;
    return !memcmp(kernel->grid, dispatch->groups, sizeof kernel->grid) &&
           !memcmp(kernel->block, dispatch->block, sizeof kernel->block) &&
           fabs((double)kernel->last.instructions - work) <= work / 100 &&
           !strcmp(kernel->name, name);
}

/* NULL once the run's table is full. */
static timing_kernel *find_kernel(timing_results *results, timed_queue *queue, uint32_t gpu,
                                  const vgpu_dispatch *dispatch, const timing_estimate *estimate)
{
    vgpu_code_location code;
    vgpu_shader_name(dispatch->memory, dispatch->entry, &code);
    for (uint32_t i = queue->kernel_count; i--;)
        if (is_alike(&results->kernels[queue->kernels[i]], code.kernel, dispatch, estimate))
            return &results->kernels[queue->kernels[i]];
    uint64_t index = results->kernel_count++;
    if (index >= TIMING_MAX_KERNELS)
        return NULL;
    queue->kernels[queue->kernel_count++] = (uint32_t)index;
    timing_kernel *kernel = &results->kernels[index];
    kernel->gpu = gpu;
    memcpy(kernel->name, code.kernel, sizeof kernel->name);
    memcpy(kernel->grid, dispatch->groups, sizeof kernel->grid);
    memcpy(kernel->block, dispatch->block, sizeof kernel->block);
    return kernel;
}

/* Finding a source line is slow, so those that the last launch had are kept. */
static void describe_sites(timing_kernel *kernel, const vgpu_dispatch *dispatch,
                           const timing_estimate *estimate)
{
    const timing_kernel old = *kernel;
    for (unsigned i = 0; i < TIMING_SITES && estimate->sites[i].share; i++) {
        uint64_t pc = estimate->sites[i].pc;
        unsigned known = 0;
        while (known < TIMING_SITES && old.last.sites[known].pc != pc)
            known++;
        if (known < TIMING_SITES) {
            kernel->places[i] = old.places[known];
            continue;
        }
        vgpu_code_location code;
        locate_code(dispatch->chip, dispatch->wave32, dispatch->memory, dispatch->entry, pc, &code);
        memcpy(kernel->places[i].instruction, code.instruction, sizeof code.instruction);
        memcpy(kernel->places[i].source, code.source, sizeof code.source);
    }
}

void vgpu_timing_run(uint32_t gpu, bool after_barrier, const vgpu_dispatch *dispatch,
                     vgpu_dispatch_result *out)
{
    vgpu_run *shared = vgpu_run_get();
    timing_results *results = &shared->timing;
    timed_queue *queue = this_queue(shared, gpu);
    if (!queue) {
        report_out_of_memory();
        *out = (vgpu_dispatch_result){.outcome = VGPU_HALTED};
        return;
    }
    timing_estimate estimate;
    model_run(&queue->model, dispatch, out, &estimate);
    results->cut_short += estimate.skipped_work;
    if (out->outcome != VGPU_FINISHED)
        return;

    /* Whole picoseconds add up the same in whatever order the queues get here. */
    long long before = llround(queue->model.end_ns * 1000);
    double start = model_schedule(&queue->model, &estimate, after_barrier);
    shared->modelled_ps[gpu] += (uint64_t)(llround(queue->model.end_ns * 1000) - before);

    timing_kernel *kernel = find_kernel(results, queue, gpu, dispatch, &estimate);
    uint64_t launch = results->launch_count++;
    if (!kernel)
        return;
    describe_sites(kernel, dispatch, &estimate);
    kernel->last = estimate;
    kernel->launches++;
    kernel->total_ns += estimate.ns;
    kernel->complete = true;
    if (launch < TIMING_MAX_LAUNCHES) {
        results->launches[launch].start_ns = start;
        results->launches[launch].ns = estimate.ns;
        results->launches[launch].kernel = (uint32_t)(kernel - results->kernels) + 1;
    }
}
