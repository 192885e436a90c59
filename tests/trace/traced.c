/* Two streams, an event, spans and a graph, for test_trace.py to record: traced BATCHES.co */
#include <err.h>
#include <kermes/graph.h>

enum { COUNT = 1024, BYTES = COUNT * sizeof(float), BLOCK = 256, REPLAYS = 2 };

#define CHECK(call) ((call) ? errx(1, "line %d: %s", __LINE__, krm_last_error()) : (void)0)

static void run(krm_stream *stream, const krm_kernel *kernel, char *out, char *in)
{
    uint32_t count = COUNT;
    const krm_span spans[] = {{out, BYTES, KRM_WRITE}, {in, BYTES, KRM_READ}};
    const krm_launch_desc launch = {.size = sizeof launch,
                                    .kernel = kernel,
                                    .grid = {COUNT / BLOCK, 1, 1},
                                    .block = {BLOCK, 1, 1},
                                    .args = (void *[]){&out, &in, &count},
                                    .spans = spans,
                                    .span_count = 2};
    CHECK(krm_launch_ex(stream, &launch, NULL));
}

int main(int argc, char **argv)
{
    krm_device *device;
    krm_stream *first, *second;
    krm_module *module;
    krm_kernel *square, *smooth;
    krm_event *event;
    krm_graph *graph;
    char *arena;
    CHECK(krm_device_open(0, NULL, &device));
    CHECK(krm_module_open(device, argv[argc - 1], &module));
    CHECK(krm_module_kernel(module, "square", &square));
    CHECK(krm_module_kernel(module, "smooth", &smooth));
    CHECK(krm_stream_create(device, NULL, &first));
    CHECK(krm_stream_create(device, &(krm_stream_options){sizeof(krm_stream_options), 1}, &second));
    CHECK(krm_event_create(device, NULL, &event));
    CHECK(krm_malloc(device, 3 * BYTES, (void **)&arena));
    char *a = arena, *b = a + BYTES, *c = b + BYTES;
    CHECK(krm_stream_prepare(second));

    CHECK(krm_graph_begin(second));
    run(second, square, a, c);
    run(second, smooth, b, a);
    CHECK(krm_graph_end(second, &graph));

    CHECK(krm_fill(first, a, 0, BYTES));
    run(first, square, b, a);
    run(first, square, c, a);
    CHECK(krm_event_record(event, first));
    CHECK(krm_stream_wait_event(second, event));
    for (int i = 0; i < REPLAYS; i++)
        CHECK(krm_graph_launch(second, graph));
    CHECK(krm_stream_sync(second));
    krm_device_close(device);
    return 0;
}
