/* Passes on news that has no other way to travel: from a timeline or a descriptor, to a flag that a
 * queue waits on or an eventfd; and of a failure, to each device that waits for the failed work.
 * One thread does it for the process, and exists only meanwhile. */
#pragma once

#include "runtime/runtime.h"

typedef struct krm_watch {
    /* The news: this timeline reaches the value, or with no timeline `source_fd` is readable. */
    const krm_timeline *timeline;
    uint64_t value;
    int source_fd;
    /* Who waits. Its host does if `target_fd` is not -1; otherwise a queue does, on the flag if
     * there is one and else on the timeline itself. */
    krm_device *device;
    _Atomic uint64_t *flag;
    int target_fd;

    uint64_t checked_ns;
    LIST_ENTRY(krm_watch) link;
} krm_watch;

/* Takes over the descriptors that it uses, whatever the result. */
krm_status krm_watcher_add(krm_watch watch);

/* Looks now at all that `device` waits for, and returns its status. */
krm_status krm_watcher_settle(krm_device *device);

/* Delivers at once whatever comes from or goes to a device that is closing. */
void krm_watcher_forget(const krm_device *device);
