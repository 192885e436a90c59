/* What a runtime costs a process: its start, memory, threads and idle time. The virtual GPU stands
 * for the card, so what is plainly its own does not count. */
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "tools/bench/scene.h"
#include "vgpu/run.h"

/* Well within any job timeout, since a kernel runs for this long. */
#define IDLE_NS KRM_MILLISECONDS(500)

static FILE *open_file(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        bench_fail("cannot read %s: %m", path);
    return file;
}

static void time_opening(const bench_row *row)
{
    (void)row;
    uint64_t started = krm_now_ns();
    scene_open(false);
    launch_and_wait();
    bench_sample((double)(krm_now_ns() - started));
}

/* Its library, its report, and its own view of the GPU's memory, which reserves no swap. */
static bool is_simulators(const char *mapping, const char *flags)
{
    const char *directory = getenv(VGPU_RUN_VARIABLE);
    return directory && (strstr(mapping, "/libkermes-vgpu.so") || strstr(mapping, directory) ||
                         (strstr(mapping, "memfd:kermes-vgpu") && strstr(flags, " nr")));
}

/* Enough launches to touch the whole of each ring. */
static void launch_many(void)
{
    scene_open(false);
    for (int i = 0; i < 50000; i++)
        launch_plain();
    gpu->sync(scene.stream);
}

static void launch_once(void)
{
    scene_open(false);
    launch_and_wait();
}

static void measure_resident(const bench_row *row)
{
    row->prepare();
    FILE *file = open_file("/proc/self/smaps");
    char line[1024], mapping[sizeof line] = "";
    uint64_t total = 0, bytes = 0;
    while (fgets(line, sizeof line, file)) {
        if (!strncmp(line, "Rss:", 4))
            bytes = KRM_KIB(strtoull(line + 4, NULL, 10));
        else if (!strncmp(line, "VmFlags:", 8))
            total += is_simulators(mapping, line) ? 0 : bytes;
        else if (line[strspn(line, "0123456789abcdef")] == '-')
            memcpy(mapping, line, sizeof line);
    }
    fclose(file);
    bench_sample((double)total);
}

static void read_line(const char *thread, const char *name, char line[64])
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", thread, name);
    FILE *file = open_file(path);
    if (!fgets(line, 64, file))
        *line = 0;
    fclose(file);
}

/* Adds up a file's first number, or else ones, over the program's and the runtime's threads. */
static uint64_t sum_over_threads(const char *name)
{
    glob_t threads;
    if (glob("/proc/self/task/*", 0, NULL, &threads))
        bench_fail("cannot list /proc/self/task; mount /proc");
    uint64_t total = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[64];
        read_line(threads.gl_pathv[i], "comm", line);
        if (!strncmp(line, "vgpu-", 5))
            continue;
        if (name)
            read_line(threads.gl_pathv[i], name, line);
        total += name ? strtoull(line, NULL, 10) : 1;
    }
    globfree(&threads);
    return total;
}

static void count_threads(const bench_row *row)
{
    row->prepare();
    bench_sample((double)(sum_over_threads(NULL) - 1));
}

static _Atomic uint32_t *gate;

static void open_gate(int number)
{
    (void)number;
    *gate = 1;
}

/* Holds the stream behind a kernel that a timer lets go. */
static void close_gate(void)
{
    gate = gpu->allocate_host(BUFFER_BYTES);
    *gate = 0;
    timer_t timer;
    signal(SIGUSR1, open_gate);
    if (timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1}, &timer))
        bench_fail("cannot make a timer: %m");
    const bench_kernel kernel = {gpu->kernel(scene.module, "gate"), 1, 1};
    gpu->launch(scene.stream, &kernel, &(void *){(void *)&gate});
    timer_settime(timer, 0, &(struct itimerspec){.it_value = krm_timespec(IDLE_NS)}, NULL);
}

static void do_nothing(void)
{
    krm_sleep_ns(IDLE_NS);
}

static void wait_for_stream(void)
{
    gpu->sync(scene.stream);
}

static void poll_for_stream(void)
{
    if (!gpu->descriptor)
        bench_skip("it has no descriptors to poll");
    struct pollfd done = {.fd = gpu->descriptor(scene.stream), .events = POLLIN};
    while (poll(&done, 1, -1) < 1) {
    }
}

static void measure_share(const bench_row *row)
{
    scene_open(true);
    launch_and_wait();
    if (row->prepare)
        row->prepare();
    krm_sleep_ns(1); /* a running thread's time is brought up to date when it sleeps */
    uint64_t used = sum_over_threads("schedstat"), started = krm_now_ns();
    row->call();
    krm_sleep_ns(1);
    used = sum_over_threads("schedstat") - used;
    bench_sample(100 * (double)used / (double)(krm_now_ns() - started));
}

#define SHARE(...) measure_share, __VA_ARGS__, .unit = UNIT_PERCENT, .once = true

const bench_row process_rows[] = {
    {"open", "open, to the first launch finished", time_opening, FASTER(50)},
    {"resident", "resident memory after a launch", measure_resident, launch_once,
     .unit = UNIT_BYTES, .target = {.bound = AT_MOST, .limit = 5 << 20}, .once = true},
    {"resident-busy", "resident memory after 50,000 launches", measure_resident, launch_many,
     .unit = UNIT_BYTES, .target = {.bound = AT_MOST, .limit = 5 << 20}, .once = true},
    {"threads", "threads besides the caller's", count_threads, launch_many, .unit = UNIT_COUNT,
     .target = {.bound = AT_MOST, .limit = 0, .user_queues_only = true}, .once = true},
    {"idle", "share of a core, idle", SHARE(NULL, do_nothing)},
    {"idle-waiting", "share of a core, in a wait", SHARE(close_gate, wait_for_stream),
     .runs_shaders = true},
    {"idle-polling", "share of a core, polling for an event's descriptor",
     SHARE(close_gate, poll_for_stream), .runs_shaders = true},
    {0},
};
