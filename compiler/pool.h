/* The process's workers: started on demand, lent to one thread at a time, and kept for reuse. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "base/error.h"

typedef struct krm_worker {
    LIST_ENTRY(krm_worker) link;
    pid_t pid;
    int socket, log; /* the second is its standard error */
    ino_t socket_inode, log_inode;
    bool busy, fresh;
} krm_worker;

/* The worker's executable, or "" if it was not found. */
const char *krm_worker_path(void);

/* Fills in the process and its descriptors. */
krm_status krm_worker_spawn(krm_worker *worker);

/* Waits while there is already a busy worker for each CPU. */
krm_status krm_pool_take(krm_worker **out);

/* A worker that is not kept sees its socket close, and ends. */
void krm_pool_return(krm_worker *worker, bool keep);

unsigned krm_cpu_count(void);
