#include "runtime/watcher.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/host.h"

#define CHECK_NS KRM_MILLISECONDS(100)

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
    if (!watch->flag)
        close(watch->target_fd);
}

static void deliver(krm_watch *watch)
{
    if (watch->flag)
        *watch->flag = 1;
    else
        eventfd_write(watch->target_fd, 1);
    close_descriptors(watch);
    LIST_REMOVE(watch, link);
    free(watch);
}

static bool has_news(krm_watch *watch)
{
    if (!watch->timeline)
        return poll(&(struct pollfd){.fd = watch->source_fd, .events = POLLIN}, 1, 0) > 0;
    if (krm_now_ns() - watch->checked_ns >= CHECK_NS) {
        krm_gpu_check(watch->timeline->gpu);
        watch->checked_ns = krm_now_ns();
    }
    /* A failure is news for the host, but another GPU must not go on as if the work were done. */
    return krm_timeline_reached(watch->timeline, watch->value) ||
           (!watch->flag && watch->timeline->gpu->failure);
}

static void *watch_all(void *unused)
{
    pthread_mutex_lock(&krm_process_lock);
    for (;;) {
        for (krm_watch *watch = LIST_FIRST(&watcher.watches), *next; watch; watch = next) {
            next = LIST_NEXT(watch, link);
            if (has_news(watch))
                deliver(watch);
        }
        if (LIST_EMPTY(&watcher.watches))
            break;
        struct timespec until = krm_timespec(krm_deadline(krm_poll_interval_ns(watcher.newest_ns)));
        pthread_cond_clockwait(&watcher.changed, &krm_process_lock, CLOCK_MONOTONIC, &until);
    }
    watcher.running = false;
    pthread_mutex_unlock(&krm_process_lock);
    return unused;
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
        if (watch->device == device || (watch->timeline && watch->timeline->gpu == &device->gpu))
            deliver(watch);
    }
    pthread_mutex_unlock(&krm_process_lock);
}
