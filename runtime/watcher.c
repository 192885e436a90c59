#include "runtime/watcher.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/host.h"

#define LINGER_NS KRM_MILLISECONDS(100) /* so that a run of waits starts one thread */

/* Under the process's lock. */
static struct {
    unsigned generation;
    LIST_HEAD(, krm_watch) watches;
    pthread_cond_t changed;
    bool running;
    uint64_t newest_ns;
} watcher;

static void close_descriptors(const krm_watch *watch)
{
    if (!watch->timeline)
        close(watch->source_fd);
    if (watch->target_fd >= 0)
        close(watch->target_fd);
}

static void deliver(krm_watch *watch)
{
    krm_order_stores();
    if (watch->flag)
        *watch->flag = 1;
    if (watch->target_fd >= 0)
        eventfd_write(watch->target_fd, 1);
    else
        watch->device->watched_waits--;
    close_descriptors(watch);
    LIST_REMOVE(watch, link);
    free(watch);
}

/* The waiting queue is let go, so that its device can close, but that device has failed too. */
static void pass_on_failure(const krm_watch *watch, const char *cause)
{
    if (watch->target_fd >= 0)
        return;
    char error[KRM_ERROR_BYTES];
    snprintf(error, sizeof error, "%s", krm_last_error());
    krm_gpu *gpu = &watch->device->gpu;
    krm_gpu_failed(gpu,
                   krm_fail(KRM_ERR_LOST,
                            "GPU %s waited for work on GPU %s, which %s, so its own is lost; "
                            "close the device",
                            gpu->info.pci_address, watch->timeline->gpu->info.pci_address, cause));
    krm_set_error("%s", error);
    krm_timeline_force(watch->timeline, watch->value);
}

static bool has_news(krm_watch *watch, bool thorough)
{
    if (!watch->timeline)
        return poll(&(struct pollfd){.fd = watch->source_fd, .events = POLLIN}, 1, 0) > 0;
    krm_gpu *source = watch->timeline->gpu;
    bool reached = krm_timeline_reached(watch->timeline, watch->value);
    if (reached) {
        krm_gpu_check_finished(source);
    } else if (thorough || krm_now_ns() - watch->checked_ns >= KRM_CHECK_NS) {
        krm_gpu_check(source);
        watch->checked_ns = krm_now_ns();
    }
    if (source->failure)
        pass_on_failure(watch, "failed");
    return reached || source->failure;
}

/* With a device, only at that one's. */
static void look_at_watches(const krm_device *device)
{
    for (krm_watch *watch = LIST_FIRST(&watcher.watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if ((!device || watch->device == device) && has_news(watch, device))
            deliver(watch);
    }
}

static void *watch_all(void *unused)
{
    pthread_mutex_lock(&krm_process_lock);
    while (!LIST_EMPTY(&watcher.watches) || krm_now_ns() - watcher.newest_ns < LINGER_NS) {
        look_at_watches(NULL);
        struct timespec until = krm_timespec(krm_deadline(krm_poll_interval_ns(watcher.newest_ns)));
        pthread_cond_clockwait(&watcher.changed, &krm_process_lock, CLOCK_MONOTONIC, &until);
    }
    watcher.running = false;
    pthread_mutex_unlock(&krm_process_lock);
    return unused;
}

krm_status krm_watcher_settle(krm_device *device)
{
    pthread_mutex_lock(&krm_process_lock);
    look_at_watches(device);
    pthread_mutex_unlock(&krm_process_lock);
    return krm_gpu_status(&device->gpu);
}

/* A child of fork has the parent's list and not its thread. */
static void start_afresh_after_fork(void)
{
    if (watcher.generation == krm_generation)
        return;
    watcher.generation = krm_generation;
    watcher.running = false;
    LIST_INIT(&watcher.watches);
    pthread_cond_init(&watcher.changed, NULL);
}

static krm_status add_locked(krm_watch *watch)
{
    start_afresh_after_fork();
    if (!watcher.running) {
        pthread_t thread;
        KRM_TRY(krm_thread_start(&thread, watch_all, NULL));
        pthread_detach(thread);
        watcher.running = true;
    }
    watch->checked_ns = watcher.newest_ns = krm_now_ns();
    LIST_INSERT_HEAD(&watcher.watches, watch, link);
    watch->device->watched_waits += watch->target_fd < 0;
    pthread_cond_signal(&watcher.changed);
    return KRM_OK;
}

krm_status krm_watcher_add(krm_watch watch)
{
    krm_watch *kept = malloc(sizeof *kept);
    krm_status status = kept ? KRM_OK : krm_out_of_host_memory();
    if (kept) {
        *kept = watch;
        pthread_mutex_lock(&krm_process_lock);
        status = add_locked(kept);
        pthread_mutex_unlock(&krm_process_lock);
    }
    if (status) {
        close_descriptors(&watch);
        free(kept);
    }
    return status;
}

void krm_watcher_forget(const krm_device *device)
{
    pthread_mutex_lock(&krm_process_lock);
    start_afresh_after_fork();
    for (krm_watch *watch = LIST_FIRST(&watcher.watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        bool from_it = watch->timeline && watch->timeline->gpu == &device->gpu;
        if (from_it &&
            (device->gpu.failure || !krm_timeline_reached(watch->timeline, watch->value)))
            pass_on_failure(watch, "closed before it finished");
        if (from_it || watch->device == device)
            deliver(watch);
    }
    pthread_mutex_unlock(&krm_process_lock);
}
