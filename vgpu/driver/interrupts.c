/* The interrupt thread. Engines never wait for the driver's lock, so it may be held while an
 * engine is stopped. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

enum { RING_ENTRIES = 256 };

typedef struct interrupt {
    interrupt_handler *handler;
    void *source;
    uint64_t value;
    uint32_t detail;
} interrupt;

typedef struct interrupt_state {
    pthread_mutex_t lock;
    pthread_cond_t raised;
    bool started, woken;
    interrupt *pending; /* oldest at `first` */
    size_t first, end, capacity;
} interrupt_state;

#define INITIAL_STATE {.lock = PTHREAD_MUTEX_INITIALIZER, .raised = PTHREAD_COND_INITIALIZER}
static interrupt_state state = INITIAL_STATE;

static bool take(interrupt *out)
{
    pthread_mutex_lock(&state.lock);
    bool found = state.first < state.end;
    if (found)
        *out = state.pending[state.first++];
    if (state.first == state.end)
        state.first = state.end = 0;
    pthread_mutex_unlock(&state.lock);
    return found;
}

static void wait_for_work(uint64_t deadline_ns)
{
    struct timespec deadline = driver_timespec(deadline_ns);
    pthread_mutex_lock(&state.lock);
    if (!state.woken && deadline_ns == NEVER)
        pthread_cond_wait(&state.raised, &state.lock);
    else if (!state.woken)
        pthread_cond_clockwait(&state.raised, &state.lock, CLOCK_MONOTONIC, &deadline);
    state.woken = false;
    pthread_mutex_unlock(&state.lock);
}

static void *serve(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "vgpu-interrupts");
    for (;;) {
        uint64_t deadline = NEVER;
        interrupt next;
        driver_lock();
        for (int handled = 0; handled < RING_ENTRIES && take(&next); handled++) {
            if (next.handler)
                next.handler(next.source, next.value, next.detail);
            if (handled == RING_ENTRIES - 1)
                deadline = 0; /* let callers in, then go on */
        }
        TABLE_FOR_EACH (drm_file, client, &driver.clients) {
            uint64_t queues = userqs_time_out(client), jobs = jobs_time_out(client);
            deadline = KRM_MIN(deadline, KRM_MIN(jobs, queues));
        }
        driver_unlock();
        wait_for_work(deadline);
    }
    return NULL;
}

int interrupts_start(void)
{
    if (state.started)
        return 0;
    /* The program's signals go to the program's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    state.started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!state.started)
        return -ENOMEM;
    pthread_detach(thread);
    return 0;
}

void interrupts_wake(void)
{
    pthread_mutex_lock(&state.lock);
    state.woken = true;
    pthread_cond_signal(&state.raised);
    pthread_mutex_unlock(&state.lock);
}

void interrupt_raise(interrupt_handler *handler, void *source, uint64_t value, uint32_t detail)
{
    pthread_mutex_lock(&state.lock);
    if (state.end == state.capacity) {
        size_t capacity = 2 * state.capacity + RING_ENTRIES;
        interrupt *pending = reallocarray(state.pending, capacity, sizeof *pending);
        if (pending) {
            state.pending = pending;
            state.capacity = capacity;
        }
    }
    bool kept = state.end < state.capacity;
    if (kept)
        state.pending[state.end++] = (interrupt){handler, source, value, detail};
    pthread_mutex_unlock(&state.lock);
    if (!kept)
        vgpu_report(&(vgpu_violation){
            .kind = "out-of-memory",
            .message = "The simulator lost an interrupt because the host is out of memory.",
        });
    interrupts_wake();
}

void interrupts_forget(const void *source)
{
    pthread_mutex_lock(&state.lock);
    for (size_t i = state.first; i < state.end; i++)
        if (state.pending[i].source == source)
            state.pending[i].handler = NULL;
    pthread_mutex_unlock(&state.lock);
}

void interrupts_after_fork(void)
{
    driver.parents_interrupts = state.pending; /* not freed: an engine may have been growing it */
    state = (interrupt_state)INITIAL_STATE;
}
