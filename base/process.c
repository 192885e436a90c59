#include "base/process.h"

#include <signal.h>
#include <string.h>

unsigned krm_generation = 1;
pthread_mutex_t krm_process_lock = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_mutex_lock(&krm_process_lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&krm_process_lock);
}

static void in_child(void)
{
    krm_generation += 2;
    pthread_mutex_unlock(&krm_process_lock);
}

static void install_handlers(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

void krm_watch_for_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
}

krm_status krm_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return krm_fail(KRM_ERR_SYSTEM,
                        "could not start a thread: %s; free memory, or raise `ulimit -u`",
                        strerror(error));
    pthread_setname_np(*thread, "kermes");
    return KRM_OK;
}
