/* What every part of the driver model shares: one lock, sleeping, interrupts and user memory.
 *
 * Functions that can fail return a negative errno, as the kernel's do. Unless it says otherwise,
 * everything under vgpu/driver is called with the lock held. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <time.h>

#include "vgpu/driver/machine.h"
#include "vgpu/driver/table.h"

#define ENOTSUPP 524 /* meant to stay inside the kernel, but amdgpu returns it */
#define NEVER UINT64_MAX

/* The state of one process. A child of fork starts with a new one. */
typedef struct driver_process {
    struct arena *arena;
    struct kfd_process *kfd;
    table clients; /* drm_file */
    void *buffers; /* a tsearch tree, by mmap offset */
    table watches; /* descriptors to make readable when a fence signals */
    table imports; /* dma-bufs of other processes */
    struct driver_gpu {
        uint64_t heap_used[VGPU_HEAP_COUNT];
        uint32_t resets, vram_losses;
        struct buffer *fence_values; /* of its user queues */
        uint32_t fence_values_used;
    } gpus[VGPU_MAX_GPUS];
    struct vm *closed_vms;
    /* Kept only so that leak checkers can reach them. */
    struct driver_process *parent;
    void *parents_interrupts;
} driver_process;

extern driver_process driver;

static inline const vgpu_machine *driver_machine(void)
{
    return &vgpu_run_get()->machine;
}

static inline bool linux_at_least(uint32_t release)
{
    return driver_machine()->linux_release >= release;
}

static inline const vgpu_chip *gpu_chip(uint32_t gpu)
{
    return machine_chip(driver_machine(), gpu);
}

void driver_lock(void);
/* First lets jobs, sleepers and watched descriptors act on any change. */
void driver_unlock(void);
bool driver_is_locked_here(void);

/* Notes that a fence or an event has changed. */
void driver_changed(void);
/* Drops the lock until the next change. -ETIME at the deadline, -EINTR after a signal handler. */
int driver_sleep(uint64_t deadline_ns);
uint64_t driver_now_ns(void);
uint64_t driver_read_clock(clockid_t clock);
struct timespec driver_timespec(uint64_t ns);
uint64_t driver_gpu_clock(void);

/* Engines raise interrupts from their own threads without the lock. A thread of the driver's
 * takes it and calls the handler, and also times jobs out. */
typedef void interrupt_handler(void *source, uint64_t value, uint32_t detail);
int interrupts_start(void);
void interrupt_raise(interrupt_handler *handler, void *source, uint64_t value, uint32_t detail);
/* Drops those not yet handled. */
void interrupts_forget(const void *source);
/* Has that thread look at the jobs' deadlines again. */
void interrupts_wake(void);
void interrupts_after_fork(void);

int copy_from_user(void *to, uint64_t from, size_t size);
int copy_to_user(uint64_t to, const void *from, size_t size);
/* Stores a copy, which the caller frees, in the pointer at `out`; NULL on failure. */
int copy_array_from_user(void *out, uint64_t from, uint64_t count, size_t item_size);

/* The error that `krm sim --fail` asks of this call, or 0. */
int driver_injected_failure(const char *call);

/* As after a hang that only a whole reset clears: all work stops and VRAM is lost. */
void driver_reset_gpu(uint32_t gpu);
