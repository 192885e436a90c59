/* Prints the share of a core that the program's and Kermes's threads use while idle, in a wait, and
 * polling for an event's descriptor: idle KERNELS.co */
#include <dirent.h>
#include <err.h>
#include <kermes/kermes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"

#define SECONDS 2

static void check(krm_status status)
{
    if (status && status != KRM_ERR_TIMEOUT)
        errx(1, "%s", krm_last_error());
}

static void read_line(const char *thread, const char *name, char line[64])
{
    char path[300];
    snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, 64, file))
        *line = 0;
    if (file)
        fclose(file);
}

/* The virtual GPU's threads stand for the card, and do not count. */
static uint64_t cpu_ns(void)
{
    uint64_t total = 0;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        err(1, "/proc/self/task");
    for (const struct dirent *thread; (thread = readdir(threads));) {
        char name[64], times[64];
        read_line(thread->d_name, "comm", name);
        read_line(thread->d_name, "schedstat", times);
        if (strtol(thread->d_name, NULL, 10) == getpid() || !strcmp(name, "kermes\n"))
            total += strtoull(times, NULL, 10);
    }
    closedir(threads);
    return total;
}

static void print_share(uint64_t since_ns)
{
    printf("%.2f%%\n", (double)(cpu_ns() - since_ns) / (SECONDS * 1e7));
}

int main(int argc, char **argv)
{
    krm_device *device;
    krm_stream *stream;
    krm_module *module;
    krm_kernel *gate;
    krm_event *event;
    void *open;
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    check(krm_event_create(device, NULL, &event));
    check(krm_module_open(device, argc > 1 ? argv[1] : "", &module));
    check(krm_module_kernel(module, "gate", &gate));
    check(krm_malloc_host(device, 4, &open));
    check(krm_fill(stream, open, 0, 4));
    check(krm_stream_sync(stream));

    uint64_t since_ns = cpu_ns();
    sleep(SECONDS);
    print_share(since_ns);

    check(krm_launch(stream, gate, (krm_dim3){1, 1, 1}, (krm_dim3){1, 1, 1}, 0, &(void *){&open}));
    since_ns = cpu_ns();
    check(krm_stream_wait(stream, KRM_MILLISECONDS(1000 * SECONDS)));
    print_share(since_ns);

    struct pollfd ready = {.events = POLLIN};
    check(krm_event_record(event, stream));
    since_ns = cpu_ns();
    check(krm_event_fd(event, &ready.fd));
    poll(&ready, 1, 1000 * SECONDS);
    print_share(since_ns);

    *(_Atomic uint32_t *)open = 1;
    krm_device_close(device);
    return 0;
}
