/* Submits jobs in order. The caller does it when the GPU is idle, which is the quickest start.
 * Otherwise a thread does, so that a launch stays cheap and never blocks in the kernel.
 *
 * The kernel resets a job that outlasts its timeout, and nothing tells how long a kernel will run.
 * So a submission holds one at most, with the short commands around it. */
#include <stdlib.h>
#include <xf86drm.h>

#include "base/host.h"
#include "kmd-iface/gem.h"

/* With 32 unfinished, a submission blocks (Linux amdgpu_ctx_wait_prev_fence). */
#define MAX_IN_FLIGHT 16
#define MAX_MERGED 64
#define DIRECT_JOBS 2 /* after idle: enough for a launch and its signal */
#define PATIENCE_NS KRM_MILLISECONDS(100)
#define LEAST_TIMEOUT_NS KRM_MILLISECONDS(100) /* far under any usable amdgpu.lockup_timeout */

struct krm_job_queue {
    const krm_timeline *timeline;
    krm_gpu *gpu;
    gem_state *gem;
    amdgpu_context_handle context;
    pthread_t thread;
    bool has_thread;
    _Atomic bool stopping;
    LIST_ENTRY(krm_job_queue) link; /* once it has a thread */

    /* Whoever is submitting has these. */
    uint32_t progress; /* a sync object with a point for each submission */
    uint64_t submitted, finished;
    krm_engine last_engine;
    _Atomic uint64_t last_sequence[2]; /* the kernel's numbers, by engine */
    uint64_t sound_sequence[2];        /* under the device's lock: jobs up to here ended well */
    uint64_t sound_ns;                 /* likewise: so did all that were submitted by then */

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    uint64_t pushed, taken; /* a job counts as taken once it is in the kernel's hands */
    uint64_t last_signal;   /* of the last job pushed, or zero */
    uint32_t since_idle;
    uint32_t capacity;
    krm_job backlog[];
};

static int call_kernel(krm_job_queue *queue, const krm_job *job)
{
    gem_state *gem = queue->gem;
    struct drm_amdgpu_cs_chunk_ib ib = {
        .va_start = job->address,
        .ib_bytes = job->dwords * 4,
        .ip_type = krm_ip_type(job->engine),
    };
    struct drm_amdgpu_cs_chunk_syncobj waits[2],
        signals[2] = {
            {.handle = queue->progress, .point = queue->submitted + 1},
            {.handle = queue->timeline->sync_object, .point = job->signal},
        };
    size_t wait_count = 0;
    if (job->after.sync_object)
        waits[wait_count++] =
            (struct drm_amdgpu_cs_chunk_syncobj){job->after.sync_object, 0, job->after.value};
    /* A context orders jobs within each engine alone. */
    if (job->engine != queue->last_engine && queue->submitted)
        waits[wait_count++] =
            (struct drm_amdgpu_cs_chunk_syncobj){queue->progress, 0, queue->submitted};

    pthread_rwlock_rdlock(&gem->listed_lock);
    struct drm_amdgpu_bo_list_in list = {.bo_number = gem->listed_count,
                                         .bo_info_size = sizeof *gem->listed,
                                         .bo_info_ptr = (uintptr_t)gem->listed};
    struct drm_amdgpu_cs_chunk chunks[4] = {
        KRM_CS_CHUNK(IB, &ib, sizeof ib),
        KRM_CS_CHUNK(SYNCOBJ_TIMELINE_SIGNAL, signals, (job->signal ? 2 : 1) * sizeof *signals),
    };
    int count = 2;
    if (wait_count)
        chunks[count++] = KRM_CS_CHUNK(SYNCOBJ_TIMELINE_WAIT, waits, wait_count * sizeof *waits);
    if (list.bo_number)
        chunks[count++] = KRM_CS_CHUNK(BO_HANDLES, &list, sizeof list);
    uint64_t sequence;
    int error = -amdgpu_cs_submit_raw2(gem->device, queue->context, 0, count, chunks, &sequence);
    pthread_rwlock_unlock(&gem->listed_lock);
    if (!error)
        queue->last_sequence[job->engine] = sequence;
    return error;
}

static bool means_reset(int error)
{
    return error == ECANCELED || error == ENODEV || error == ETIME || error == ENODATA;
}

static bool has_failed_job(krm_job_queue *queue, krm_engine engine)
{
    /* The kernel remembers a context's last 32. */
    uint64_t last = queue->last_sequence[engine], *sound = &queue->sound_sequence[engine];
    *sound = KRM_MAX(*sound, last - KRM_MIN(last, 2 * MAX_IN_FLIGHT));
    for (uint32_t finished = 1; finished && *sound < last; *sound += finished) {
        struct amdgpu_cs_fence fence = {queue->context, krm_ip_type(engine), .fence = *sound + 1};
        int error = -amdgpu_cs_query_fence_status(&fence, 0, 0, &finished);
        if (error)
            return means_reset(error);
    }
    return false;
}

/* A job that times out may only have its waves killed, and then goes on to write the timeline with
 * no guilt recorded (Linux amdgpu_ring_soft_recovery). Someone else's reset may cancel ours, or
 * not. Either way the fences tell. */
static bool lost_work(krm_job_queue *queue)
{
    uint64_t resets = 0;
    amdgpu_cs_query_reset_state2(queue->context, &resets);
    if (resets & AMDGPU_CTX_QUERY2_FLAGS_GUILTY)
        return true;
    uint64_t now_ns = krm_now_ns(), point = *queue->timeline->value;
    if (!(resets & AMDGPU_CTX_QUERY2_FLAGS_RESET) && now_ns - queue->sound_ns < LEAST_TIMEOUT_NS)
        return false;
    /* The timeline is written before the kernel has signalled the fence or counted a reset. */
    uint32_t handle = queue->timeline->sync_object;
    if (point)
        drmSyncobjTimelineWait(queue->gem->fd, &handle, &point, 1,
                               (int64_t)krm_deadline(10 * PATIENCE_NS), 0, NULL);
    bool all_sound = true;
    for (krm_engine engine = KRM_ENGINE_COMPUTE; engine <= KRM_ENGINE_SDMA; engine++) {
        if (has_failed_job(queue, engine))
            return true;
        all_sound &= queue->sound_sequence[engine] == queue->last_sequence[engine];
    }
    if (all_sound)
        queue->sound_ns = now_ns;
    return false;
}

static void submit(krm_job_queue *queue, const krm_job *job)
{
    /* By the next wait, the kernel may have forgotten a failed job. */
    if (queue->submitted % (MAX_IN_FLIGHT / 2) == MAX_IN_FLIGHT / 2 - 1) {
        pthread_mutex_lock(&queue->gem->lock);
        if (lost_work(queue))
            queue->gem->cancelled = true;
        pthread_mutex_unlock(&queue->gem->lock);
    }
    if (queue->gpu->failure)
        return;
    int error = call_kernel(queue, job);
    /* Memory that others are using comes free as their jobs finish (Mesa amdgpu_cs_submit_ib). */
    for (int tries = 0; error == ENOMEM && tries < 100; tries++) {
        krm_sleep_ns(KRM_MILLISECONDS(1));
        error = call_kernel(queue, job);
    }
    if (means_reset(error)) {
        /* The next wait says why: it may have been a fault. */
        queue->gem->cancelled = true;
    } else if (error) {
        krm_explain_refusal(queue->gpu, error, "take a job, so queued work is lost");
        krm_gpu_failed(queue->gpu, KRM_ERR_LOST);
    } else {
        queue->submitted++;
        queue->last_engine = job->engine;
    }
}

static bool abandoned(const krm_job_queue *queue)
{
    return queue->stopping || queue->gpu->failure || queue->gem->cancelled;
}

static void await_point(krm_job_queue *queue, uint32_t handle, uint64_t point, uint32_t flags)
{
    while (!abandoned(queue) &&
           drmSyncobjTimelineWait(queue->gem->fd, &handle, &point, 1,
                                  (int64_t)krm_deadline(PATIENCE_NS),
                                  flags | DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT, NULL) == -ETIME)
        continue;
}

/* Waits on the host for what the kernel would block on, or cannot wait for at all. */
static void await_readiness(krm_job_queue *queue, const krm_condition *after)
{
    if (queue->submitted - queue->finished >= MAX_IN_FLIGHT) {
        queue->finished = queue->submitted - MAX_IN_FLIGHT / 2;
        await_point(queue, queue->progress, queue->finished, 0);
    }
    if (after->sync_object)
        await_point(queue, after->sync_object, after->value, DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE);
    const _Atomic uint64_t *flag = (const _Atomic uint64_t *)after->address;
    for (uint64_t start_ns = krm_now_ns(); flag && *flag < after->value && !abandoned(queue);)
        krm_sleep_ns(krm_poll_interval_ns(start_ns));
}

/* Extends the oldest job over those that may share its submission, and returns their number. */
static uint32_t merge(const krm_job_queue *queue, krm_job *merged)
{
    *merged = queue->backlog[queue->taken % queue->capacity];
    uint32_t count = 1;
    for (; count < MAX_MERGED && queue->taken + count < queue->pushed && !merged->signal; count++) {
        const krm_job *next = &queue->backlog[(queue->taken + count) % queue->capacity];
        if (next->engine != merged->engine || next->after.value ||
            (next->lengthy && merged->lengthy) ||
            next->address != merged->address + merged->dwords * 4)
            break;
        merged->dwords += next->dwords;
        merged->lengthy |= next->lengthy;
        merged->signal = next->signal;
    }
    return count;
}

static void *drain(void *argument)
{
    krm_job_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (queue->taken < queue->pushed || !queue->stopping) {
        if (queue->taken == queue->pushed) {
            pthread_cond_wait(&queue->has_work, &queue->lock);
            continue;
        }
        krm_job job;
        uint32_t count = merge(queue, &job);
        pthread_mutex_unlock(&queue->lock);
        await_readiness(queue, &job.after);
        if (!abandoned(queue))
            submit(queue, &job);
        krm_condition_release(queue->gpu, &job.after);
        pthread_mutex_lock(&queue->lock);
        queue->taken += count;
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

void krm_job_queue_push(krm_job_queue *queue, const krm_job *job)
{
    pthread_mutex_lock(&queue->lock);
    bool drained = queue->taken == queue->pushed;
    if (drained && queue->last_signal &&
        krm_timeline_reached(queue->timeline, queue->last_signal)) {
        queue->since_idle = 0;
        queue->finished = queue->submitted;
    }
    queue->last_signal = job->signal;
    if (drained && queue->since_idle < DIRECT_JOBS && !job->after.value) {
        queue->since_idle++;
        submit(queue, job);
    } else {
        queue->since_idle = DIRECT_JOBS;
        queue->backlog[queue->pushed++ % queue->capacity] = *job;
        pthread_cond_signal(&queue->has_work);
    }
    pthread_mutex_unlock(&queue->lock);
}

bool krm_cs_jobs_were_lost(gem_state *state)
{
    bool lost = state->cancelled;
    krm_job_queue *queue;
    pthread_mutex_lock(&state->lock);
    LIST_FOREACH (queue, &state->job_queues, link)
        lost = lost || lost_work(queue);
    pthread_mutex_unlock(&state->lock);
    return lost;
}

static krm_status start(krm_job_queue *queue, int priority)
{
    int32_t level = priority < 0 ? AMDGPU_CTX_PRIORITY_LOW
                    : priority   ? AMDGPU_CTX_PRIORITY_HIGH
                                 : AMDGPU_CTX_PRIORITY_NORMAL;
    int error = -amdgpu_cs_ctx_create2(queue->gem->device, (uint32_t)level, &queue->context);
    /* A high one takes CAP_SYS_NICE (Linux amdgpu_ctx_priority_permit). */
    if (error == EACCES)
        error = -amdgpu_cs_ctx_create(queue->gem->device, &queue->context);
    KRM_TRY(krm_kernel_status(queue->gpu, error, "create a context"));
    KRM_TRY(krm_gem_sync_object(queue->gpu, &queue->progress));
    KRM_TRY(krm_thread_start(&queue->thread, drain, queue));
    queue->has_thread = true;
    pthread_mutex_lock(&queue->gem->lock);
    LIST_INSERT_HEAD(&queue->gem->job_queues, queue, link);
    pthread_mutex_unlock(&queue->gem->lock);
    return KRM_OK;
}

krm_status krm_job_queue_create(const krm_timeline *timeline, int priority, uint32_t capacity,
                                krm_job_queue **out)
{
    krm_job_queue *queue = malloc(sizeof *queue + capacity * sizeof *queue->backlog);
    if (!queue)
        return krm_out_of_host_memory();
    *queue =
        (krm_job_queue){timeline, timeline->gpu, timeline->gpu->path_state, .capacity = capacity};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_work, NULL);
    krm_status status = start(queue, priority);
    if (status)
        krm_job_queue_destroy(queue);
    else
        *out = queue;
    return status;
}

void krm_job_queue_destroy(krm_job_queue *queue)
{
    if (!queue)
        return;
    if (queue->has_thread) {
        pthread_mutex_lock(&queue->lock);
        queue->stopping = true;
        pthread_cond_signal(&queue->has_work);
        pthread_mutex_unlock(&queue->lock);
        pthread_join(queue->thread, NULL);
        pthread_mutex_lock(&queue->gem->lock);
        LIST_REMOVE(queue, link);
        pthread_mutex_unlock(&queue->gem->lock);
    }
    /* A job cannot be withdrawn, and must not outlive its memory's addresses. The kernel's timeout
     * bounds this wait. */
    if (queue->submitted)
        drmSyncobjTimelineWait(queue->gem->fd, &queue->progress, &queue->submitted, 1, INT64_MAX, 0,
                               NULL);
    if (queue->progress)
        drmSyncobjDestroy(queue->gem->fd, queue->progress);
    if (queue->context)
        amdgpu_cs_ctx_free(queue->context);
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}
