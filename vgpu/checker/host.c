/* The program polls and writes memory, which the simulator cannot see. So new work, and each signal
 * that would tell the program something, is held back until the program behaves as if it were
 * waiting: it rings no doorbell, and each of its threads either sleeps or has used up a stretch of
 * processor time. A program that forgot to wait runs on meanwhile, however it is scheduled.
 *
 * Files are read by system call, because libc's functions lead into the driver model. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vgpu/checker/clock.h"
#include "vgpu/checker/state.h"

#define QUIET_CPU_NS 500000
#define MOST_CPU_NS 20000000 /* one thread may wait while another submits for ever */
#define MOST_WALL_NS 1000000000
#define ROUND_NS 30000
#define MAX_THREADS 512
#define HOLDS_IN_FULL 32

typedef struct host_thread {
    pid_t id;
    uint64_t cpu_at_start, cpu_at_doorbell;
} host_thread;

/* One that is running a kernel is waited for as the program is, since the program may have seen
 * that kernel's flag, of which the checker learns only at its end. */
static bool is_engine(pid_t id)
{
    for (uint32_t i = 0; i < check.slot_count; i++)
        if (check.slots[i].checker && check.slots[i].checker->thread == id)
            return !check.slots[i].checker->running_since;
    return false;
}

/* Source: Linux include/linux/posix-timers.h, make_thread_cpuclock. */
static uint64_t cpu_time(pid_t id)
{
    return vgpu_clock_ns((clockid_t)(~(unsigned)id << 3 | 6));
}

static size_t list_threads(int tasks, host_thread *threads)
{
    _Alignas(struct dirent64) char entries[4096];
    size_t count = 0;
    ssize_t size;
    while ((size = getdents64(tasks, entries, sizeof entries)) > 0) {
        for (const char *at = entries; at < entries + size && count < MAX_THREADS;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;
            pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
            if (id && !is_engine(id)) {
                uint64_t cpu = cpu_time(id);
                threads[count++] = (host_thread){id, cpu, cpu};
            }
            at += entry->d_reclen;
        }
    }
    return count;
}

/* A thread that is waiting for a core, or for a page, is not asleep. One that has ended is. */
static bool is_asleep(int tasks, pid_t id)
{
    char text[64];
    snprintf(text, sizeof text, "%d/stat", id);
    int file = (int)syscall(SYS_openat, tasks, text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    long size = syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    text[KRM_MAX(size, 0)] = '\0';
    const char *name_end = strrchr(text, ')');
    return !name_end || !name_end[1] || (name_end[2] != 'R' && name_end[2] != 'D');
}

static uint64_t sum_submitted(void)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < check.slot_count; i++) {
        const vgpu_checker *checker = check.slots[i].checker;
        sum += checker ? checker->config.submitted(checker->config.context) : 0;
    }
    return sum;
}

static uint64_t all_submitted(void)
{
    pthread_mutex_lock(&check.lock);
    uint64_t sum = sum_submitted();
    check_leave();
    return sum;
}

typedef enum mood { BUSY, SEEMS_ASLEEP, WAITING, OUT_OF_PATIENCE } mood;

/* Asking whether a thread sleeps is costly, so it asks no further than the first that does not. */
static mood observe(int tasks, host_thread *threads, size_t count)
{
    mood all = WAITING;
    for (host_thread *thread = threads; thread < threads + count; thread++) {
        uint64_t cpu = cpu_time(thread->id);
        if (cpu >= thread->cpu_at_start + MOST_CPU_NS)
            return OUT_OF_PATIENCE;
        if (all == BUSY || cpu >= thread->cpu_at_doorbell + QUIET_CPU_NS)
            continue;
        all = is_asleep(tasks, thread->id) ? SEEMS_ASLEEP : BUSY;
        if (all == BUSY) { /* and so it is likely to be next time */
            host_thread busy = *thread;
            *thread = *threads;
            *threads = busy;
        }
    }
    return all;
}

/* Returns how much had been submitted when it stopped. */
static uint64_t watch(const vgpu_checker *checker, int tasks, host_thread *threads, size_t count)
{
    uint64_t submitted = all_submitted(), start = vgpu_now_ns(), waited = 0;
    for (mood before = BUSY; !*checker->config.stop && waited < MOST_WALL_NS;
         waited = vgpu_now_ns() - start) {
        mood now = observe(tasks, threads, count);
        uint64_t now_submitted = all_submitted();
        /* Twice, because a thread also sleeps for a moment on the simulator's own locks. */
        bool quiet = now == WAITING || (now == SEEMS_ASLEEP && before == SEEMS_ASLEEP);
        if (now == OUT_OF_PATIENCE || (quiet && now_submitted == submitted))
            break;
        for (size_t i = 0; now_submitted != submitted && i < count; i++)
            threads[i].cpu_at_doorbell = cpu_time(threads[i].id);
        before = now_submitted == submitted ? now : BUSY;
        submitted = now_submitted;
        /* The busy thread may be waiting for this core. */
        uint64_t pause = ROUND_NS + (now == BUSY ? waited / 4 : 0);
        nanosleep(&(struct timespec){.tv_nsec = (long)KRM_MIN(pause, QUIET_CPU_NS)}, NULL);
    }
    return submitted;
}

/* A queue that never runs dry holds ever more rarely, so that the cost stays bounded. */
static bool is_due(vgpu_checker *checker)
{
    unsigned round = checker->holds++ / HOLDS_IN_FULL;
    return checker->holds % (round * round + 1) == 0;
}

void check_hold(vgpu_checker *checker)
{
    uint64_t host_tick = check.host_tick;
    bool still_waiting =
        check.quiet.host_tick == host_tick && check.quiet.submitted == sum_submitted();
    if (still_waiting || !is_due(checker))
        return;
    int tasks =
        (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (tasks < 0)
        return;
    host_thread threads[MAX_THREADS];
    size_t count = list_threads(tasks, threads);
    check_leave();
    uint64_t submitted = watch(checker, tasks, threads, count);
    syscall(SYS_close, tasks);
    check_enter(checker);
    check.quiet.submitted = submitted;
    check.quiet.host_tick = host_tick;
}

void vgpu_check_submission(vgpu_checker *checker)
{
    check_enter(checker);
    check_hold(checker);
    if (check.host_tick != check.scanned_at)
        caches_scan_recent();
    check.scanned_at = check.host_tick;
    check_leave();
}
