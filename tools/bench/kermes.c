#include <kermes/graph.h>
#include <kermes/ops.h>

#include "tools/bench/worker.h"

static krm_device *device;
static krm_node marked;

static void check(krm_status status)
{
    if (status)
        bench_fail("%s", krm_last_error());
}

static void open_device(const bench_setting *wanted, bool frugal)
{
    (void)frugal; /* the default serves for both */
    check(krm_device_open(wanted->device, NULL, &device));
}

static void describe(void)
{
    const krm_device_info *info = krm_device_get_info(device);
    bench_tell("chip", info->chip);
    bench_tell("pci_address", info->pci_address);
    bench_tell("packets", info->packets);
}

static size_t memory_bytes(void)
{
    return krm_device_get_info(device)->vram_bytes;
}

static void *load(const void *image, size_t size)
{
    krm_module *module;
    check(krm_module_load(device, image, size, &module));
    return module;
}

static void *find_kernel(void *module, const char *name)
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

static void cycle_async(void *stream, size_t size)
{
    void *memory;
    check(krm_malloc_async(stream, size, &memory));
    check(krm_free_async(stream, memory));
}

static void declare_part(void *start, size_t size)
{
    check(krm_declare_part(device, start, size));
}

static void *create_stream(void)
{
    krm_stream *stream;
    check(krm_stream_create(device, NULL, &stream));
    return stream;
}

static void prepare(void *stream)
{
    check(krm_stream_prepare(stream));
}

static void sync_stream(void *stream)
{
    check(krm_stream_sync(stream));
}

static void copy(void *stream, void *to, const void *from, size_t size)
{
    check(krm_copy(stream, to, from, size));
}

static void fill(void *stream, void *to, size_t size)
{
    check(krm_fill(stream, to, 0, size));
}

static krm_event *record(void *stream)
{
    static krm_event *event;
    if (!event)
        check(krm_event_create(device, NULL, &event));
    check(krm_event_record(event, stream));
    return event;
}

static void pass_event(void *from, void *to)
{
    check(krm_stream_wait_event(to, record(from)));
}

static int descriptor(void *stream)
{
    int fd;
    check(krm_event_fd(record(stream), &fd));
    return fd;
}

static void launch(void *stream, const bench_kernel *kernel, void **args)
{
    check(krm_launch(stream, kernel->handle, (krm_dim3){kernel->blocks, 1, 1},
                     (krm_dim3){kernel->threads, 1, 1}, 0, args));
}

static krm_launch_desc describe_launch(const bench_kernel *kernel, void **args)
{
    return (krm_launch_desc){.size = sizeof(krm_launch_desc),
                             .kernel = kernel->handle,
                             .grid = {kernel->blocks, 1, 1},
                             .block = {kernel->threads, 1, 1},
                             .args = args};
}

static void launch_spans(void *stream, const bench_kernel *kernel, void **args, size_t size)
{
    const krm_span spans[] = {{*(void **)args[0], size, KRM_WRITE},
                              {*(void **)args[1], size, KRM_READ},
                              {*(void **)args[2], size, KRM_READ}};
    krm_launch_desc desc = describe_launch(kernel, args);
    desc.spans = spans;
    desc.span_count = 3;
    check(krm_launch_ex(stream, &desc, NULL));
}

static void gemm(void *stream, void *a, void *b, void *c)
{
    static const int64_t shape[] = {64, 64};
    check(krm_gemm(stream, &(krm_tensor){a, KRM_F16, 2, shape, NULL},
                   &(krm_tensor){b, KRM_F16, 2, shape, NULL},
                   &(krm_tensor){c, KRM_F16, 2, shape, NULL}, NULL));
}

static void begin_graph(void *stream)
{
    check(krm_graph_begin(stream));
}

static void mark_node(void *stream)
{
    marked = krm_graph_last_node(stream);
}

static void *end_graph(void *stream)
{
    krm_graph *graph;
    check(krm_graph_end(stream, &graph));
    return graph;
}

static void update_node(void *graph, const bench_kernel *kernel, void **args)
{
    krm_launch_desc desc = describe_launch(kernel, args);
    check(krm_graph_set_launch(graph, marked, &desc));
}

static void replay(void *stream, void *graph)
{
    check(krm_graph_launch(stream, graph));
}

static void destroy_graph(void *graph)
{
    krm_graph_destroy(graph);
}

const bench_runtime kermes_runtime = {
    .open = open_device,
    .describe = describe,
    .memory_bytes = memory_bytes,
    .load = load,
    .kernel = find_kernel,
    .unload = unload,
    .allocate = allocate,
    .allocate_host = allocate_host,
    .release = release,
    .cycle_async = cycle_async,
    .declare_part = declare_part,
    .stream = create_stream,
    .prepare = prepare,
    .sync = sync_stream,
    .upload = copy,
    .download = copy,
    .copy = copy,
    .fill = fill,
    .pass_event = pass_event,
    .descriptor = descriptor,
    .launch = launch,
    .launch_independent = launch,
    .launch_spans = launch_spans,
    .gemm = gemm,
    .begin_graph = begin_graph,
    .mark_node = mark_node,
    .end_graph = end_graph,
    .update_node = update_node,
    .replay = replay,
    .destroy_graph = destroy_graph,
};
