#include "compiler/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/protocol.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, krm_worker) workers = LIST_HEAD_INITIALIZER(workers);

unsigned krm_cpu_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? CPU_SETSIZE
                                                          : (unsigned)CPU_COUNT(&allowed);
}

/* A program that closes all its descriptors, as a daemon does, may since have reused ours. */
static bool is_ours(int fd, ino_t inode)
{
    struct stat file;
    return !fstat(fd, &file) && file.st_ino == inode;
}

static void dismiss(krm_worker *worker)
{
    LIST_REMOVE(worker, link);
    if (is_ours(worker->socket, worker->socket_inode))
        close(worker->socket);
    if (is_ours(worker->log, worker->log_inode))
        close(worker->log);
    free(worker);
}

static void dismiss_all(bool even_busy)
{
    for (krm_worker *worker = LIST_FIRST(&workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (even_busy || !worker->busy)
            dismiss(worker);
    }
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* The workers stay the parent's, and must see their sockets close when it ends. */
static void in_child(void)
{
    dismiss_all(true);
    pthread_cond_init(&returned, NULL);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

__attribute__((destructor)) static void at_unload(void)
{
    krm_compiler_trim();
}

void krm_compiler_trim(void)
{
    pthread_mutex_lock(&lock);
    dismiss_all(false);
    pthread_mutex_unlock(&lock);
}

/* Returns NULL once there is room for a new one. */
static krm_worker *wait_for_idle(void)
{
    for (;; pthread_cond_wait(&returned, &lock)) {
        unsigned busy = 0;
        for (krm_worker *worker = LIST_FIRST(&workers), *next; worker; worker = next) {
            next = LIST_NEXT(worker, link);
            if (worker->busy)
                busy++;
            else if (is_ours(worker->socket, worker->socket_inode) &&
                     is_ours(worker->log, worker->log_inode))
                return worker;
            else
                dismiss(worker);
        }
        if (busy < krm_cpu_count())
            return NULL;
    }
}

static krm_status add_worker(krm_worker **out)
{
    krm_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return krm_out_of_host_memory();
    *worker = (krm_worker){.socket = -1, .log = -1, .fresh = true};
    LIST_INSERT_HEAD(&workers, worker, link);
    krm_status status = krm_worker_spawn(worker);
    if (status)
        dismiss(worker);
    else
        *out = worker;
    return status;
}

/* Spawning holds the lock, so that no child of fork gets a copy of the worker's end. */
krm_status krm_pool_take(krm_worker **out)
{
    pthread_mutex_lock(&lock);
    krm_status status = (*out = wait_for_idle()) ? KRM_OK : add_worker(out);
    if (!status)
        (*out)->busy = true;
    else
        pthread_cond_signal(&returned); /* the room is still there for another waiter */
    pthread_mutex_unlock(&lock);
    return status;
}

void krm_pool_return(krm_worker *worker, bool keep)
{
    pthread_mutex_lock(&lock);
    worker->busy = worker->fresh = false;
    if (!keep)
        dismiss(worker);
    pthread_cond_signal(&returned);
    pthread_mutex_unlock(&lock);
}
