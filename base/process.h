/* State that belongs to the whole process, and what fork does to it. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/util.h"

/* Changes in each child of fork: state from another generation is the parent's. It is odd, so that
 * it never matches state that is still zero. */
extern KRM_INTERNAL unsigned krm_generation;

/* Guards process-wide state. A fork waits for it, so a child never finds it taken. */
extern pthread_mutex_t krm_process_lock;

/* Call before relying on either. */
void krm_watch_for_fork(void);

/* The thread takes none of the program's signals. */
krm_status krm_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
