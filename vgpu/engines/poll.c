/* A waiter spins briefly and then sleeps. One sleeper polls for all, ever more slowly, so that
 * the idle cost does not grow with the number of queues. */
#include "vgpu/engines/poll.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/util.h"
#include "vgpu/checker/clock.h"

#define IDLE_TIME_PER_SLEEP 8 /* so a pause adds at most an eighth of itself as latency */

typedef struct sleeper {
    LIST_ENTRY(sleeper) link;
    bool (*ready)(void *context);
    void *context;
    pthread_cond_t wake;
    bool woken;
} sleeper;

static struct sleepers {
    pthread_mutex_t lock;
    LIST_HEAD(, sleeper) list; /* the first one polls */
    _Atomic unsigned count;
    uint64_t last_activity;
} sleepers = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_parent(void)
{
    sleepers = (struct sleepers){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static void wake_those_ready(void)
{
    sleeper *each;
    LIST_FOREACH (each, &sleepers.list, link) {
        if (!each->woken && each->ready(each->context)) {
            each->woken = true;
            pthread_cond_signal(&each->wake);
        }
    }
}

static void sleep_until_ready(sleeper *self)
{
    pthread_mutex_lock(&sleepers.lock);
    LIST_INSERT_HEAD(&sleepers.list, self, link);
    sleepers.count++;
    sleepers.last_activity = vgpu_now_ns();
    while (!self->woken) {
        if (self != LIST_FIRST(&sleepers.list)) {
            pthread_cond_wait(&self->wake, &sleepers.lock);
            continue;
        }
        wake_those_ready();
        if (self->woken)
            break;
        uint64_t now = vgpu_now_ns();
        uint64_t pause = (now - sleepers.last_activity) / IDLE_TIME_PER_SLEEP;
        struct timespec until = vgpu_timespec(
            now + KRM_MIN(KRM_MAX(pause, POLL_SHORTEST_SLEEP_NS), POLL_LONGEST_SLEEP_NS));
        pthread_cond_clockwait(&self->wake, &sleepers.lock, CLOCK_MONOTONIC, &until);
    }
    bool was_polling = self == LIST_FIRST(&sleepers.list);
    LIST_REMOVE(self, link);
    sleepers.count--;
    sleepers.last_activity = vgpu_now_ns();
    if (was_polling && !LIST_EMPTY(&sleepers.list))
        pthread_cond_signal(&LIST_FIRST(&sleepers.list)->wake);
    pthread_mutex_unlock(&sleepers.lock);
}

void poll_until(bool (*ready)(void *context), void *context)
{
    if (ready(context))
        return;
    for (uint64_t end = vgpu_now_ns() + POLL_SPIN_NS; vgpu_now_ns() < end;) {
        sched_yield(); /* the thread that it waits for may need this core */
        if (ready(context))
            return;
    }
    sleeper self = {.ready = ready, .context = context, .wake = PTHREAD_COND_INITIALIZER};
    sleep_until_ready(&self);
    pthread_cond_destroy(&self.wake);
}

void poll_nudge(void)
{
    if (!sleepers.count)
        return;
    pthread_mutex_lock(&sleepers.lock);
    wake_those_ready();
    pthread_mutex_unlock(&sleepers.lock);
}
