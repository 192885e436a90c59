#include "vgpu/shader/code_lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void code_lock(void)
{
    pthread_mutex_lock(&lock);
}

void code_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void unlock_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* First, so that a fork takes it after the driver's lock, as a report of a violation does. */
__attribute__((constructor(101))) static void watch_for_fork(void)
{
    pthread_atfork(code_lock, code_unlock, unlock_in_child);
}
