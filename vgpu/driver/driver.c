#include "vgpu/driver/driver.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "vgpu/driver/drm.h"
#include "vgpu/driver/files.h"
#include "vgpu/driver/kfd.h"

driver_process driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool locked_here __attribute__((tls_model("initial-exec")));
static _Thread_local pid_t thread_id __attribute__((tls_model("initial-exec")));
static bool changed;
static uint32_t sleepers;
static _Atomic uint32_t changes; /* a futex, since a condition variable would hide signals */

void driver_lock(void)
{
    pthread_mutex_lock(&lock);
    locked_here = true;
}

void driver_unlock(void)
{
    bool wake = changed && sleepers;
    while (changed) {
        changed = false;
        atomic_fetch_add(&changes, 1);
        TABLE_FOR_EACH (drm_file, client, &driver.clients)
            jobs_schedule(client);
        watches_notify();
    }
    locked_here = false;
    pthread_mutex_unlock(&lock);
    if (wake)
        syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool driver_is_locked_here(void)
{
    return locked_here;
}

void driver_changed(void)
{
    changed = true;
}

struct timespec driver_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

uint64_t driver_now_ns(void)
{
    return driver_read_clock(CLOCK_MONOTONIC);
}

uint64_t driver_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t driver_gpu_clock(void)
{
    return driver_now_ns() / 10;
}

int driver_sleep(uint64_t deadline_ns)
{
    if (deadline_ns <= driver_now_ns())
        return -ETIME;
    struct timespec deadline = driver_timespec(deadline_ns);
    uint32_t seen = atomic_load(&changes);
    sleepers++;
    driver_unlock();
    bool interrupted =
        syscall(SYS_futex, &changes, FUTEX_WAIT_BITSET_PRIVATE, seen,
                deadline_ns == NEVER ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY) &&
        errno == EINTR;
    driver_lock();
    sleepers--;
    return interrupted ? -EINTR : 0;
}

/* Through the kernel, so that a bad pointer is an error and not a crash. */
static int copy_checked(long call, void *ours, uint64_t theirs, size_t size)
{
    struct iovec local = {ours, size}, remote = {(void *)(uintptr_t)theirs, size};
    if (!thread_id)
        thread_id = gettid();
    long copied = size ? syscall(call, thread_id, &local, 1L, &remote, 1L, 0L) : 0;
    if (copied >= 0 || errno != ENOSYS)
        return copied == (long)size ? 0 : -EFAULT;
    /* QEMU has neither call. */
    bool reads = call == SYS_process_vm_readv;
    memcpy(reads ? ours : remote.iov_base, reads ? remote.iov_base : ours, size);
    return 0;
}

int copy_from_user(void *to, uint64_t from, size_t size)
{
    return copy_checked(SYS_process_vm_readv, to, from, size);
}

int copy_to_user(uint64_t to, const void *from, size_t size)
{
    return copy_checked(SYS_process_vm_writev, (void *)from, to, size);
}

int copy_array_from_user(void *out, uint64_t from, uint64_t count, size_t item_size)
{
    void *items = count <= INT_MAX / item_size ? calloc(count + 1, item_size) : NULL;
    int error = items ? copy_from_user(items, from, count * item_size) : -ENOMEM;
    if (error) {
        free(items);
        items = NULL;
    }
    memcpy(out, &items, sizeof items);
    return error;
}

int driver_injected_failure(const char *call)
{
    vgpu_run *run = vgpu_run_get();
    int error = 0;
    atomic_fetch_add(&run->driver_calls, 1);
    for (uint32_t i = 0; i < run->failure_count; i++) {
        vgpu_failure *failure = &run->failures[i];
        if (strcmp(failure->call, "any") != 0 && strcmp(failure->call, call) != 0)
            continue;
        uint64_t number = atomic_fetch_add(&failure->seen, 1) + 1;
        if (number >= failure->first && number <= failure->last && !error)
            error = -failure->error;
    }
    if (error)
        atomic_fetch_add(&run->failures_injected, 1);
    return error;
}

void driver_reset_gpu(uint32_t gpu)
{
    driver.gpus[gpu].resets++;
    kfd_gpu_was_reset(gpu);
    TABLE_FOR_EACH (drm_file, client, &driver.clients) {
        if (client->vm->gpu == gpu) {
            userqs_cancel(client);
            jobs_cancel(client);
        }
    }
    /* An APU's carve-out is system memory, which keeps its contents. */
    if (!gpu_chip(gpu)->integrated) {
        driver.gpus[gpu].vram_losses++;
        buffers_lose_vram(gpu);
    }
}

/* The child has none of the GPU's threads, and must leave its parent's memory alone. */
static void start_afresh_in_child(void)
{
    driver_process *parent = malloc(sizeof *parent);
    if (parent)
        *parent = driver;
    driver = (driver_process){.parent = parent};
    sleepers = 0;
    thread_id = 0;
    files_after_fork();
    interrupts_after_fork();
    driver_unlock();
}

__attribute__((constructor)) static void start(void)
{
    vgpu_run_get(); /* before the program can change its environment */
    pthread_atfork(driver_lock, driver_unlock, start_afresh_in_child);
}
