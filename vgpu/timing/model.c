#include "vgpu/timing/model.h"

#include "vgpu/timing/replay.h"

typedef struct attempt {
    sampler sampler;
    replay replay;
    timing_estimate *estimate;
} attempt;

static void finish(vgpu_observer *o, run *r)
{
    attempt *a = (attempt *)o;
    sampler_finish(&a->sampler, r);
    replay_run(&a->replay, r, &a->sampler, a->estimate);
}

void model_run(timing_model *model, const vgpu_dispatch *dispatch, vgpu_dispatch_result *result,
               timing_estimate *estimate)
{
    attempt a = {.estimate = estimate};
    *estimate = (timing_estimate){0};
    sampler_start(&a.sampler, model->mode, model->k, &model->memory, finish);
    vgpu_dispatch observed = *dispatch;
    observed.observer = &a.sampler.observer;
    vgpu_shader_run(&observed, result);
    estimate->skipped_work = a.sampler.skipped_work;
    replay_destroy(&a.replay);
    sampler_destroy(&a.sampler);
}

/* With no barrier, a dispatch holds up the next only for the share of its time in which it needs
 * the whole of something: the workgroup slots, or its busiest pipe. */
double model_schedule(timing_model *model, const timing_estimate *estimate, bool after_barrier)
{
    double share = estimate->filled;
    for (timing_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        share = KRM_MAX(share, estimate->busy[pipe]);
    double start = after_barrier || !model->end_ns ? model->end_ns + model->k->barrier_ns
                                                   : model->next_start_ns;
    model->next_start_ns = start + KRM_MAX(KRM_MIN(share, 1) * estimate->ns, model->k->dispatch_ns);
    model->end_ns = KRM_MAX(model->end_ns, start + estimate->ns);
    return start;
}
