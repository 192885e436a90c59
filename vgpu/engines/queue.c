/* A queue's life, its thread, and its ring pointers. */
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vgpu/engines/engine.h"
#include "vgpu/engines/pm4.h"
#include "vgpu/engines/poll.h"
#include "vgpu/report.h"
#include "vgpu/timeline.h"

static const struct {
    const char *name;
    uint32_t unit_bytes;
    void (*run_ring)(vgpu_queue *queue);
    bool (*run_job)(vgpu_queue *queue, const engine_job *job);
} engines[] = {
    [VGPU_PM4] = {"PM4", 4, pm4_run_ring, pm4_run_job},
    [VGPU_SDMA] = {"SDMA", 4, sdma_run_ring, sdma_run_job},
    [VGPU_AQL] = {"AQL", 64, aql_run_ring, NULL},
};

bool engine_fail(vgpu_queue *queue, const char *kind, const char *format, ...)
{
    char reason[400], message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    snprintf(message, sizeof message, "The %s queue on GPU %u stopped at %s: %s.",
             engines[queue->config.engine].name, queue->config.gpu, queue->packet, reason);
    vgpu_report(&(vgpu_violation){
        .kind = kind,
        .message = message,
        .instruction = queue->packet,
        .address = queue->packet_va,
    });
    engine_flush_counters(queue);
    queue->config.events->hang(queue->config.context);
    return false;
}

bool engine_known_bits(vgpu_queue *queue, const char *field, uint32_t value, uint32_t known)
{
    return !(value & ~known) ||
           engine_reject(queue,
                         "its %s is 0x%08x, of which bits 0x%08x are reserved or not modelled on "
                         "%s; clear them",
                         field, value, value & ~known, queue->config.chip->name);
}

static void flush_counter(vgpu_counter counter, int64_t *amount)
{
    if (*amount)
        vgpu_count(counter, *amount);
    *amount = 0;
}

/* Dispatches go last, so whoever sees them in the report also sees what came with them. */
void engine_flush_counters(vgpu_queue *queue)
{
    flush_counter(VGPU_BARRIERS, &queue->barriers);
    flush_counter(VGPU_PM4_DWORDS, &queue->pm4_dwords);
    flush_counter(VGPU_INDIRECT_BUFFERS, &queue->indirect_buffers);
    flush_counter(VGPU_DOORBELLS, &queue->doorbells);
    flush_counter(VGPU_DISPATCHES, &queue->dispatches);
}

/* SDMA's pointers count bytes. */
static unsigned pointer_shift(const vgpu_queue *queue)
{
    return queue->config.engine == VGPU_SDMA ? 2 : 0;
}

uint64_t engine_submitted(void *context)
{
    vgpu_queue *queue = context;
    if (queue->config.owner == VGPU_KERNEL_RING)
        return queue->submitted;
    if (queue->config.engine == VGPU_AQL)
        return aql_submitted(queue);
    return *queue->config.doorbell >> pointer_shift(queue);
}

bool engine_publish_position(vgpu_queue *queue, uint64_t position)
{
    if (position == queue->published_position || queue->config.owner == VGPU_KERNEL_RING)
        return true;
    queue->published_position = position;
    /* The command processor's read pointer is 32 bits wide and wraps with the ring, on KFD and
     * DRM queues alike (kfdtest PM4Queue::Rptr; Linux gfx_v11_0_ring_get_rptr_compute). */
    bool narrow = queue->config.engine == VGPU_PM4;
    vgpu_window part;
    if (!engine_translate_value(queue, queue->config.rptr_va, narrow ? 4 : 8, VGPU_WRITE, &part))
        return false;
    if (narrow)
        __atomic_store_n((uint32_t *)part.host, (uint32_t)(position % queue->ring_units),
                         __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)part.host, position << pointer_shift(queue), __ATOMIC_RELEASE);
    return true;
}

typedef struct submission_wait {
    vgpu_queue *queue;
    uint64_t seen;
} submission_wait;

static bool submission_moved(void *context)
{
    submission_wait *wait = context;
    return wait->queue->stop ||
           (!wait->queue->paused && engine_submitted(wait->queue) != wait->seen);
}

/* The scheduler reloads the write pointer from memory whenever it maps the queue again, so work
 * that only the doorbell announced can be lost (Linux amdgpu_amdkfd_gfx_v11.c, hqd_load_v11). */
static bool check_pointers(vgpu_queue *queue, uint64_t submitted)
{
    queue->packet = "its doorbell";
    queue->packet_va = queue->config.wptr_va;
    if (submitted < queue->position)
        return engine_fail(queue, "bad-ring",
                           "it went back from dword %" PRIu64 " to %" PRIu64
                           "; the write pointer never wraps",
                           queue->position, submitted);
    if (submitted - queue->position > queue->ring_units)
        return engine_fail(queue, "bad-ring",
                           "%" PRIu64 " dwords are pending in a ring of %" PRIu64
                           "; wait for the read pointer before writing",
                           submitted - queue->position, queue->ring_units);
    uint64_t stored = __atomic_load_n((uint64_t *)queue->write_pointer, __ATOMIC_ACQUIRE);
    if (stored >> pointer_shift(queue) < submitted)
        return engine_fail(queue, "bad-ring",
                           "it is ahead of the write pointer, %" PRIu64
                           "; store the write pointer before ringing",
                           stored);
    return true;
}

bool engine_await_submission(vgpu_queue *queue, uint64_t position, uint64_t *out_submitted)
{
    bool dword_ring = queue->config.owner != VGPU_KERNEL_RING && queue->config.engine != VGPU_AQL;
    while (!queue->stop) {
        submission_wait wait = {queue, engine_submitted(queue)};
        if (queue->paused)
            wait.seen = queue->position;
        if (dword_ring && !check_pointers(queue, wait.seen))
            return false;
        if (wait.seen >= position) {
            queue->doorbells +=
                queue->config.owner != VGPU_KERNEL_RING && wait.seen != queue->doorbell_seen;
            queue->doorbell_seen = wait.seen;
            if (queue->checker)
                vgpu_check_submission(queue->checker);
            plants_resume(queue);
            *out_submitted = wait.seen;
            return !queue->stop;
        }
        engine_flush_counters(queue);
        if (queue->checker)
            vgpu_check_idle(queue->checker);
        if (!engine_publish_position(queue, queue->position))
            return false;
        poll_until(submission_moved, &wait);
    }
    return false;
}

static void run_jobs(vgpu_queue *queue)
{
    uint64_t submitted = 0;
    bool running = true;
    while (running && !queue->stop && engine_await_packet(queue, &submitted)) {
        pthread_mutex_lock(&queue->job_lock);
        engine_job *job = STAILQ_FIRST(&queue->jobs);
        STAILQ_REMOVE_HEAD(&queue->jobs, link);
        pthread_mutex_unlock(&queue->job_lock);
        queue->position++;
        running = engines[queue->config.engine].run_job(queue, job);
        free(job);
    }
}

/* Other threads look at the ring and the write pointer, so both are found once. */
static bool find_ring(vgpu_queue *queue)
{
    const vgpu_queue_config *config = &queue->config;
    uint32_t rights = VGPU_READ | (config->engine == VGPU_SDMA ? 0 : VGPU_EXECUTE);
    vgpu_window ring, part;
    if (!engine_translate(queue, config->ring_va, config->ring_bytes, rights, &ring))
        return false;
    for (; ring.size < config->ring_bytes; ring.size += part.size) {
        if (!engine_translate(queue, ring.va + ring.size, config->ring_bytes - ring.size, rights,
                              &part))
            return false;
        if (part.host != ring.host + ring.size)
            return engine_fail(queue, "bad-ring", "it spans several buffers; use one");
    }
    if (!engine_translate_value(queue, config->wptr_va, 8, VGPU_READ, &part))
        return false;
    queue->ring = ring;
    __atomic_store_n(&queue->write_pointer, part.host, __ATOMIC_RELEASE);
    return true;
}

static bool first_doorbell(void *context)
{
    const vgpu_queue *queue = context;
    return queue->stop || *queue->config.doorbell != (queue->config.engine == VGPU_AQL ? ~0ull : 0);
}

static void *run_queue(void *context)
{
    vgpu_queue *queue = context;
    vgpu_timeline_adopt_thread(&queue->config);
    if (queue->checker)
        vgpu_check_adopt_thread(queue->checker);
    if (queue->config.owner == VGPU_KERNEL_RING) {
        run_jobs(queue);
    } else {
        poll_until(first_doorbell, queue);
        if (!queue->stop && find_ring(queue))
            engines[queue->config.engine].run_ring(queue);
    }
    engine_flush_counters(queue);
    return NULL;
}

static bool start_thread(vgpu_queue *queue)
{
    /* The program's signal handlers belong on the program's threads. */
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(&queue->thread, NULL, run_queue, queue) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        pthread_setname_np(queue->thread, "vgpu-queue");
    return started;
}

static void release(vgpu_queue *queue)
{
    if (queue->checker)
        vgpu_check_close(queue->checker);
    for (engine_job *job = STAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        next = STAILQ_NEXT(job, link);
        free(job);
    }
    plants_forget(queue);
    pthread_mutex_destroy(&queue->job_lock);
    free(queue);
}

vgpu_queue *vgpu_queue_create(const vgpu_queue_config *config)
{
    vgpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    queue->config = *config;
    queue->family = engine_family_of(config->chip);
    queue->ring_units = config->ring_bytes / engines[config->engine].unit_bytes;
    queue->packet = "its ring";
    queue->packet_va = config->ring_va;
    /* Only AQL spreads work over the dies (Linux kfd_mqd_manager_v9.c, init_mqd_v9_4_3). */
    queue->all_dies = queue->dies =
        config->engine == VGPU_PM4 ? 1u << config->die : (1u << config->chip->dies) - 1;
    pthread_mutex_init(&queue->job_lock, NULL);
    STAILQ_INIT(&queue->jobs);
    pm4_reset_registers(queue);
    plants_preempt_others(queue);
    if (config->owner != VGPU_KERNEL_RING) /* AQL rings the index of its last packet */
        *config->doorbell = config->engine == VGPU_AQL ? ~0ull : 0;

    bool checked = config->check && !config->null;
    if (checked)
        queue->checker = vgpu_check_open(&(vgpu_check_config){
            .chip = config->chip,
            .memory = config->memory,
            .gpu = config->gpu,
            .dies = queue->all_dies,
            .engine = engines[config->engine].name,
            .submitted = engine_submitted,
            .context = queue,
            .position = &queue->position,
            .stop = &queue->stop,
        });
    if ((checked && !queue->checker) || !start_thread(queue)) {
        release(queue);
        return NULL;
    }
    return queue;
}

void vgpu_queue_destroy(vgpu_queue *queue)
{
    if (!queue)
        return;
    queue->stop = true;
    queue->kill_waves = true;
    poll_nudge();
    pthread_join(queue->thread, NULL);
    release(queue);
}

void vgpu_queue_pause(vgpu_queue *queue, bool paused)
{
    queue->paused = paused;
    poll_nudge();
}

void vgpu_queue_kill_waves(vgpu_queue *queue, bool killing)
{
    queue->kill_waves = killing;
}

bool vgpu_queue_submit(vgpu_queue *queue, const vgpu_ib *ibs, size_t count, uint64_t tag)
{
    engine_job *job = malloc(sizeof *job + count * sizeof *ibs);
    if (!job)
        return false;
    job->tag = tag;
    job->count = count;
    if (count)
        memcpy(job->ibs, ibs, count * sizeof *ibs);
    pthread_mutex_lock(&queue->job_lock);
    STAILQ_INSERT_TAIL(&queue->jobs, job, link);
    queue->submitted++;
    pthread_mutex_unlock(&queue->job_lock);
    poll_nudge();
    return true;
}

void vgpu_engines_unmapping(vgpu_memory *memory, uint64_t va, uint64_t size)
{
    vgpu_check_unmap(memory, va, size);
}
