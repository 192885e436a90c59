/* The process's workers: started on demand, lent to one thread at a time, and kept for reuse. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "base/error.h"

/* A descriptor, or -1. A program that closes all its own, as a daemon does, may reuse the number.
 */
typedef struct krm_held {
    int fd;
    ino_t inode;
} krm_held;

typedef struct krm_worker {
    LIST_ENTRY(krm_worker) link;
    krm_held socket, log, process; /* the log is its standard error */
    bool busy, fresh;
} krm_worker;

/* The worker's executable, or "" if it was not found. */
const char *krm_worker_path(void);

/* Fills in the descriptors. */
krm_status krm_worker_spawn(krm_worker *worker);

/* Waits while there is already a busy worker for each CPU. */
krm_status krm_pool_take(krm_worker **out);

/* A worker that is not kept is ended. */
void krm_pool_return(krm_worker *worker, bool keep);

unsigned krm_cpu_count(void);
