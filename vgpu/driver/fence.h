/* The kernel's dma_fence: something that completes once. */
#pragma once

#include "vgpu/driver/driver.h"

/* A plain fence, or a link that completes when its `inner` fence and all earlier links have.
 * Chains of links are timelines, and also sets of fences. NULL is a fence that has completed. */
typedef struct fence {
    uint32_t references;
    bool signalled;
    int error;
    struct vm *vm;      /* whose job, user queue or page-table update it stands for */
    uint64_t vm_update; /* the last of that address space's updates that it covers */
    uint64_t va, value; /* a user queue's: it is complete when `va` holds at least `value` */

    bool is_link;
    struct fence *inner, *previous;
    uint64_t point, previous_point;
} fence;

/* NULL without memory. */
fence *fence_new(void);
fence *fence_new_signalled(void);
fence *fence_retain(fence *shared);
void fence_release(fence *shared);

/* Adds `added` to the set or timeline at `*chain`. */
int fence_append(fence **chain, fence *added, uint64_t point);
void fence_signal(fence *plain, int error);
bool fence_is_signalled(fence *any);
/* Notes that the program has waited for it, and so for the page-table updates that it covers. */
void fence_observe(fence *any);
int fence_error(fence *any);
/* 0 once it has completed, whatever its error; else -ETIME or -EINTR. */
int fence_wait(fence *any, uint64_t deadline_ns);
/* dma_fence_chain_find_seqno: false if the timeline has not got that far. No new reference. */
bool fence_find_point(fence *timeline, uint64_t point, fence **out);
uint64_t fence_completed_point(fence *timeline);
/* Calls `visit` for each plain fence within, until one returns an error. */
int fence_for_each(fence *any, int (*visit)(fence *plain, void *context), void *context);
