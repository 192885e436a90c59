/* The kernel's scheduler: starts classic submissions when what they wait for is done, and ends
 * those that hang. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

#define SOFT_RECOVERY_NS 200000000 /* the kernel gives a real GPU 10 ms */
#define LATE_FENCE_NS 10000000

void job_free(job *unused)
{
    fence_release(unused->dependencies);
    fence_release(unused->finished);
    buffer_list_free(unused->buffers);
    buffer_release(unused->user_fence);
    free(unused);
}

/* The caller holds the client and the job's context. */
static void finish(job *ended, int error)
{
    ring *on = ended->ring;
    drm_file *client = on->context->client;
    if (ended->user_fence && !error)
        memcpy(ended->user_fence->block.host + ended->user_fence_offset, &ended->sequence,
               sizeof ended->sequence);
    for (uint32_t i = 0; i < ended->buffers->count; i++)
        ended->buffers->buffers[i]->listed--;
    if (on->recovering && !error) {
        driver.gpus[client->vm->gpu].resets++;
        error = -ENODATA;
    }
    on->recovering = false;
    fence_signal(ended->finished, error);
    if (ended->started && --on->running)
        on->deadline = drm_job_deadline();
    TAILQ_REMOVE(&client->jobs, ended, link);
    const job *oldest = TAILQ_FIRST(&client->jobs);
    vm_jobs_finished(client->vm, oldest ? oldest->serial - 1 : client->vm->last_job);
    job_free(ended);
    on->context->references--;
    client->references--;
}

/* Ends a ring's jobs up to a sequence number: the first with `error`, and if that is not 0, the
 * rest as cancelled. The ring, and its client, may be gone afterwards. */
static void finish_jobs(ring *on, uint64_t last, int error)
{
    context *owner = on->context;
    drm_file *client = drm_file_retain(owner->client);
    owner->references++;
    if (error)
        ring_stop(on);
    for (job *each = TAILQ_FIRST(&client->jobs), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->ring != on)
            continue;
        if (each->sequence > last)
            break;
        finish(each, error);
        error = error ? -ECANCELED : 0;
    }
    context_release(owner);
    drm_file_release(client);
}

static void handle_fence(void *source, uint64_t sequence, uint32_t unused)
{
    (void)unused;
    ring *on = source;
    if (!on->recovering) {
        finish_jobs(on, sequence, 0);
        return;
    }
    /* The job's own writes land before the kernel hears of its end. Make that gap easy to hit. */
    if (!on->recovered)
        on->deadline = driver_now_ns() + LATE_FENCE_NS;
    on->recovered = sequence;
    vgpu_queue_kill_waves(on->queue.engine, false);
}

/* amdgpu_job_timedout, where resetting the one queue is enough. A stopped engine is known at once
 * here, so nobody has to sit out the timeout. */
static void handle_hang(void *source, uint64_t fault_va, uint32_t fault_rights)
{
    ring *hung = source;
    vm *space = hung->context->client->vm;
    if (fault_rights)
        vm_note_fault(space, fault_va, fault_rights);
    hung->context->guilty = true;
    driver.gpus[space->gpu].resets++;
    finish_jobs(hung, UINT64_MAX, -ETIME);
}

int ring_start(ring *idle)
{
    if (idle->queue.engine)
        return 0;
    idle->queue =
        (hardware_queue){.source = idle, .on_fence = handle_fence, .on_stop = handle_hang};
    vgpu_queue_config config = {.engine = idle->ip_type == AMDGPU_HW_IP_DMA ? VGPU_SDMA : VGPU_PM4,
                                .owner = VGPU_KERNEL_RING};
    return hardware_queue_start(&idle->queue, idle->context->client->vm, config);
}

void ring_stop(ring *any)
{
    hardware_queue_stop(&any->queue);
    interrupts_forget(any);
}

void job_enqueue(job *submitted)
{
    ring *on = submitted->ring;
    drm_file *client = drm_file_retain(on->context->client);
    vm *space = client->vm;
    on->context->references++;
    submitted->serial = ++space->last_job;
    submitted->sequence = ++on->submitted;
    submitted->after = space->last_job_before_unmap;
    /* amdgpu_cs_vm_handling: a job waits for the page-table updates before it. */
    submitted->finished->vm = space;
    submitted->finished->vm_update = space->updates;
    if (!space->has_user_queues)
        space->updates_awaited = space->updates;
    fence **slot = &on->recent[submitted->sequence % RING_JOBS];
    fence_release(*slot);
    *slot = fence_retain(submitted->finished);
    for (uint32_t i = 0; i < submitted->buffers->count; i++) {
        submitted->buffers->buffers[i]->listed++;
        submitted->buffers->buffers[i]->validated |= 1u << space->gpu;
    }
    TAILQ_INSERT_TAIL(&client->jobs, submitted, link);
    driver_changed();
}

void jobs_schedule(drm_file *client)
{
    job *each;
    TAILQ_FOREACH (each, &client->jobs, link)
        each->ring->held = false;
    TAILQ_FOREACH (each, &client->jobs, link) {
        ring *on = each->ring;
        if (each->started || on->held)
            continue;
        on->held =
            each->after > client->vm->finished_jobs || !fence_is_signalled(each->dependencies);
        if (on->held)
            continue;
        client->vm->memory.generation++; /* so that each job's buffer list is checked afresh */
        if (!vgpu_queue_submit(on->queue.engine, each->ibs, each->ib_count, each->sequence)) {
            finish_jobs(on, UINT64_MAX, -ENOMEM);
            return;
        }
        each->started = true;
        if (!on->running++)
            on->deadline = drm_job_deadline();
    }
}

/* amdgpu_ring_soft_recovery, which every compute ring has in Linux 6.12. If killing the waves does
 * not end the job soon, the ring is reset after all. */
static void time_out(ring *late)
{
    bool has_soft_recovery = linux_at_least(LINUX_6_12) && !linux_at_least(LINUX_7_0) &&
                             late->ip_type == AMDGPU_HW_IP_COMPUTE;
    uint64_t recovered = late->recovered;
    late->recovered = 0;
    if (late->recovering && recovered) {
        finish_jobs(late, recovered, 0);
        return;
    }
    if (!late->recovering)
        drm_report_timeout("A submitted job");
    if (late->recovering || !has_soft_recovery) {
        handle_hang(late, 0, 0);
        return;
    }
    late->recovering = true;
    late->deadline = driver_now_ns() + SOFT_RECOVERY_NS;
    vgpu_queue_kill_waves(late->queue.engine, true);
}

uint64_t jobs_time_out(drm_file *client)
{
    uint64_t deadline = NEVER;
    job *each;
    if (!driver_machine()->job_timeout_ms)
        return NEVER;
    TAILQ_FOREACH (each, &client->jobs, link) {
        if (!each->started)
            continue;
        if (each->ring->deadline <= driver_now_ns()) {
            time_out(each->ring);
            return 0;
        }
        deadline = KRM_MIN(deadline, each->ring->deadline);
    }
    return deadline;
}

void jobs_cancel(drm_file *client)
{
    drm_file_retain(client);
    while (!TAILQ_EMPTY(&client->jobs))
        finish_jobs(TAILQ_FIRST(&client->jobs)->ring, UINT64_MAX, -ECANCELED);
    drm_file_release(client);
}
