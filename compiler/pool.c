#include "compiler/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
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

static bool is_ours(krm_held held)
{
    struct stat file;
    return held.fd >= 0 && !fstat(held.fd, &file) && file.st_ino == held.inode;
}

/* Before Linux 6.9 every pidfd has the same inode, so the socket speaks for that too. */
static void forget(krm_worker *worker)
{
    LIST_REMOVE(worker, link);
    if (is_ours(worker->log))
        close(worker->log.fd);
    if (is_ours(worker->socket) && is_ours(worker->process))
        close(worker->process.fd);
    if (is_ours(worker->socket))
        close(worker->socket.fd);
    free(worker);
}

/* Closing its socket would end it, unless it is stopped. An orphan goes to a caller that is a
 * container's first process, or a subreaper; for any other the wait returns at once. */
static void dismiss(krm_worker *worker)
{
    siginfo_t ending;
    if (is_ours(worker->socket) && is_ours(worker->process) &&
        !pidfd_send_signal(worker->process.fd, SIGKILL, NULL, 0))
        while (waitid(P_PIDFD, (id_t)worker->process.fd, &ending, WEXITED) && errno == EINTR)
            continue;
    forget(worker);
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
    for (krm_worker *worker = LIST_FIRST(&workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        forget(worker);
    }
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
    for (krm_worker *worker = LIST_FIRST(&workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (!worker->busy)
            dismiss(worker);
    }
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
            else if (is_ours(worker->socket) && is_ours(worker->log))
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
    *worker = (krm_worker){.socket.fd = -1, .log.fd = -1, .process.fd = -1, .fresh = true};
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
