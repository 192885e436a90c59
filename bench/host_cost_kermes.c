#include <err.h>
#include <kermes/ops.h>

#include "bench/host_cost.h"

static krm_device *device;
static krm_stream *stream, *second;
static krm_event *event;

static void check(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

static void open_stream(const char *library)
{
    (void)library;
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
}

static void *load(const void *image, size_t size)
{
    krm_module *module;
    check(krm_module_load(device, image, size, &module));
    return module;
}

static void *kernel(void *module, const char *name)
{
    krm_kernel *found;
    check(krm_module_kernel(module, name, &found));
    return found;
}

static void unload(void *module)
{
    krm_module_close(module);
}

static void *allocate(size_t size)
{
    void *memory;
    check(krm_malloc(device, size, &memory));
    return memory;
}

static void *allocate_host(size_t size)
{
    void *memory;
    check(krm_malloc_host(device, size, &memory));
    return memory;
}

static void release(void *memory)
{
    check(krm_free(device, memory));
}

static void launch(void *function, void **args)
{
    check(krm_launch(stream, function, (krm_dim3){1, 1, 1}, (krm_dim3){64, 1, 1}, 0, args));
}

static void copy(void *to, const void *from, size_t size)
{
    check(krm_copy(stream, to, from, size));
}

static void sync_stream(void)
{
    check(krm_stream_sync(stream));
}

static void pass_event(void)
{
    if (!event) {
        check(krm_stream_create(device, NULL, &second));
        check(krm_event_create(device, NULL, &event));
    }
    check(krm_event_record(event, stream));
    check(krm_stream_wait_event(second, event));
}

static void cycle_async(size_t size)
{
    void *memory;
    check(krm_malloc_async(stream, size, &memory));
    check(krm_free_async(stream, memory));
}

static void gemm(void *a, void *b, void *c)
{
    static const int64_t shape[] = {64, 64};
    check(krm_gemm(stream, &(krm_tensor){a, KRM_F16, 2, shape, NULL},
                   &(krm_tensor){b, KRM_F16, 2, shape, NULL},
                   &(krm_tensor){c, KRM_F16, 2, shape, NULL}, NULL));
}

const runtime kermes_runtime = {open_stream,   load,        kernel, unload, allocate,
                                allocate_host, release,     launch, copy,   sync_stream,
                                pass_event,    cycle_async, gemm};
