#include "compiler/worker/guard.h"

#include <fcntl.h>
#include <llvm-c/ErrorHandling.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/worker/job.h"

#define CHECK_EVERY_MS 50

static atomic_bool working;
static _Atomic uint64_t limit;
static const char *source_name;
static int statm;

_Noreturn void krm_abandon_job(krm_verdict verdict)
{
    krm_reply reply = {.verdict = verdict, .last = true};
    _exit(atomic_exchange(&working, false) && write(KRM_WORKER_SOCKET, &reply, sizeof reply) > 0
              ? 0
              : 1);
}

static void on_fatal_error(const char *reason)
{
    dprintf(STDERR_FILENO, "%s: error: LLVM could not compile this: %s\n", source_name, reason);
    krm_abandon_job(KRM_CRASHED);
}

static void on_crash(int number)
{
    const char *parts[] = {source_name, ": error: LLVM crashed on this source (SIG",
                           sigabbrev_np(number),
                           "); it may be damaged or nested too deeply, or else need rewording\n"};
    for (size_t i = 0; working && i < KRM_COUNT(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    krm_abandon_job(KRM_CRASHED);
}

static void on_failed_allocation(void)
{
    krm_abandon_job(KRM_OVER_MEMORY);
}

/* LLVM exits by itself on some -mllvm options. */
static void on_exit_call(void)
{
    krm_abandon_job(KRM_BAD_OPTION);
}

/* Leaves out mapped files, and counts the diagnostics, which are memory too. */
uint64_t krm_resident_bytes(void)
{
    char text[128] = "", *at = text;
    struct stat log;
    if (pread(statm, text, sizeof text - 1, 0) <= 0 || fstat(STDERR_FILENO, &log))
        return 0;
    uint64_t pages[3]; /* mapped, resident, shared */
    for (size_t i = 0; i < KRM_COUNT(pages); i++)
        pages[i] = strtoull(at, &at, 10);
    return (pages[1] - pages[2]) * (uint64_t)getpagesize() + (uint64_t)log.st_size;
}

static void *watch(void *unused)
{
    while (poll(&(struct pollfd){KRM_WORKER_SOCKET, POLLRDHUP, 0}, 1, CHECK_EVERY_MS) <= 0)
        if (working && krm_resident_bytes() > limit)
            krm_abandon_job(KRM_OVER_MEMORY);
    _exit(0);
    return unused;
}

void krm_guard_install(void)
{
    static char stack[KRM_KIB(64)]; /* for when the usual one has overflowed */
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < KRM_COUNT(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK},
                  NULL);
    LLVMInstallFatalErrorHandler(on_fatal_error);
    krm_on_failed_allocation(on_failed_allocation);
    atexit(on_exit_call);
    /* If the machine runs out of memory first, the kernel should choose us and not the caller. */
    FILE *badness = fopen("/proc/self/oom_score_adj", "w");
    if (badness) {
        fputs("1000", badness);
        fclose(badness);
    }

    pthread_t watcher;
    statm = open("/proc/self/statm", O_RDONLY);
    if (pthread_create(&watcher, NULL, watch, NULL)) {
        fputs("error: it could not start a thread\n", stderr);
        _exit(1);
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

void krm_guard_begin(const char *name, uint64_t memory_limit)
{
    source_name = name;
    /* What earlier jobs left is not this one's. */
    limit = krm_resident_bytes() + KRM_MIN(memory_limit, UINT64_MAX / 2);
    working = true;
}

void krm_guard_end(void)
{
    /* Otherwise the watcher is replying, and about to exit. */
    while (!atomic_exchange(&working, false))
        pause();
}
