/* Fails each ioctl, allocation, mapping, descriptor and thread in turn. Each trial is a process of
 * its own, since KFD's first open differs from later ones. */
#include <kermes/graph.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/kernel_memory.h"
#include "tests/runtime/system_calls.h"
#include "tests/test.h"

static _Atomic long countdown;
static const char *_Atomic failed_call;

bool should_fail(const char *call, unsigned long request)
{
    /* libdrm itself crashes if the first fails, and the second is how a leak is avoided. */
    if (request == DRM_IOCTL_VERSION || request == DRM_IOCTL_GEM_CLOSE ||
        atomic_fetch_sub(&countdown, 1) != 1)
        return false;
    failed_call = call;
    return true;
}

#define TRY(call)                   \
    do {                            \
        krm_status status = (call); \
        if (status)                 \
            return status;          \
    } while (0)

static krm_status use_memory(krm_device *device, krm_stream *stream)
{
    static _Alignas(4096) char ordinary[1 << 19];
    void *memory, *range, *imported;
    TRY(krm_malloc_async(stream, sizeof ordinary, &memory));
    TRY(krm_copy(stream, memory, ordinary, sizeof ordinary));
    TRY(krm_host_register(device, ordinary, 4096));
    TRY(krm_malloc_ex(device, KRM_GRANULE,
                      &(krm_malloc_options){sizeof(krm_malloc_options), .reserve = 1}, &range));
    TRY(krm_map(device, range, KRM_GRANULE));
    TRY(krm_malloc_ex(device, 4096,
                      &(krm_malloc_options){sizeof(krm_malloc_options), .shareable = 1}, &memory));
    return krm_peer_map(device, memory, device, &imported);
}

static krm_status use_graph(krm_device *device, krm_stream *stream, krm_kernel *kernel)
{
    void *memory;
    krm_graph *graph;
    krm_node node;
    TRY(krm_malloc(device, 1024, &memory));
    TRY(krm_declare_part(device, memory, 512));
    TRY(krm_kernel_declare(kernel, &(krm_argument_use){0, 0, KRM_WRITE}, 1));
    krm_launch_desc desc = {
        sizeof desc, kernel, {1, 1, 1}, {64, 1, 1}, .args = (void *[]){&memory}};
    TRY(krm_graph_begin(stream));
    TRY(krm_launch_ex(stream, &desc, &node));
    TRY(krm_section_begin(stream, memory, 1));
    TRY(krm_copy(stream, memory, &node, sizeof node));
    TRY(krm_section_end(stream));
    TRY(krm_graph_end(stream, &graph));
    desc.block.x = 32;
    TRY(krm_graph_set_launch(graph, node, &desc));
    return krm_graph_launch(stream, graph);
}

static krm_status use_gpu(krm_device **device)
{
    krm_stream *stream;
    krm_module *module;
    krm_kernel *kernel;
    krm_event *event;
    void *memory;
    char path[4096];
    TRY(krm_device_open(0, NULL, device));
    TRY(krm_stream_create(*device, NULL, &stream));
    snprintf(path, sizeof path, "%s/v6.%s.co", TEST_CODE_DIRECTORY,
             krm_device_get_info(*device)->chip);
    TRY(krm_module_open(*device, path, &module));
    TRY(krm_module_kernel(module, "private_20", &kernel));
    TRY(krm_malloc_host(*device, 256, &memory));
    TRY(krm_launch(stream, kernel, (krm_dim3){1, 1, 1}, (krm_dim3){64, 1, 1}, 0,
                   (void *[]){&memory}));
    TRY(use_memory(*device, stream));
    TRY(use_graph(*device, stream, kernel));
    TRY(krm_event_create(*device, &(krm_event_options){sizeof(krm_event_options), .timed = 1},
                         &event));
    TRY(krm_event_record(event, stream));
    int fd;
    TRY(krm_event_fd(event, &fd));
    close(fd);
    return krm_stream_sync(stream);
}

typedef struct outcome {
    char failed_call[32], error[1024];
    krm_status status, status_afterwards;
    long allocations, mapped_bytes, descriptors;
    uint64_t gpu_bytes;
} outcome;

static krm_status run_and_close(long failing_call, char error[1024])
{
    krm_device *device = NULL;
    krm_set_error("%s", "");
    countdown = failing_call;
    krm_status status = use_gpu(&device);
    countdown = 0;
    snprintf(error, 1024, "%s", krm_last_error());
    krm_device_close(device);
    return status;
}

/* A second run, with no failure, shows that the first did no lasting harm. */
static void run_trial(long failing_call, outcome *out)
{
    char second_error[1024];
    out->status = run_and_close(failing_call, out->error);
    snprintf(out->failed_call, sizeof out->failed_call, "%s", failed_call ? failed_call : "");
    if ((out->status_afterwards = run_and_close(0, second_error)))
        puts(second_error);
    out->allocations = live_allocations;
    out->mapped_bytes = mapped_bytes;
    out->gpu_bytes = kernel_memory_in_use();
    out->descriptors = count_entries("/proc/self/fd");
}

static outcome trial(long failing_call)
{
    outcome *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        live_allocations = mapped_bytes = 0;
        run_trial(failing_call, shared);
        exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    outcome result = *shared;
    munmap(shared, sizeof *shared);
    if (status)
        fail_msg("failing call %ld ended the process with status 0x%x", failing_call, status);
    return result;
}

static void each_failure_is_explained_and_leaks_nothing(void **state)
{
    (void)state;
    outcome clean = trial(0);
    assert_int_equal(clean.status, KRM_OK);
    assert_int_not_equal(clean.gpu_bytes, UINT64_MAX);
    long call = 1, reported = 0;
    for (outcome got; *(got = trial(call)).failed_call; call++) {
        /* An explanation is a cause, a semicolon and a remedy. */
        if ((got.status && !strstr(got.error, "; ")) || got.status_afterwards ||
            got.allocations != clean.allocations || got.mapped_bytes != clean.mapped_bytes ||
            got.descriptors != clean.descriptors || got.gpu_bytes != clean.gpu_bytes)
            fail_msg("call %ld, to %s, gave %d \"%s\" and then %d, and left %ld allocations, %ld "
                     "mapped bytes, %ld descriptors and %ld bytes on the GPU",
                     call, got.failed_call, got.status, got.error, got.status_afterwards,
                     got.allocations - clean.allocations, got.mapped_bytes - clean.mapped_bytes,
                     got.descriptors - clean.descriptors, (long)(got.gpu_bytes - clean.gpu_bytes));
        reported += got.status != KRM_OK;
    }
    /* The rest were retried, or done without. */
    print_message("%ld calls failed in turn, and %ld of them were reported\n", call - 1, reported);
    assert_true(reported > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_failure_is_explained_and_leaks_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
