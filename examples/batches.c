/* The same work three ways, for the guide in docs/tracing.md:
 *     batches KERNELS.co slow|better|best */
#include <kermes/kermes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 4, COUNT = 1 << 18, BYTES = COUNT * sizeof(float), BLOCK = 256 };

static const krm_dim3 grid = {COUNT / BLOCK, 1, 1}, block = {BLOCK, 1, 1};
static krm_stream *stream;
static krm_kernel *square, *smooth;
static void *input[BATCHES], *scratch[BATCHES], *output[BATCHES];
static float results[BATCHES][COUNT];
static uint32_t count = COUNT;

static void check(krm_status status)
{
    if (status != KRM_OK) {
        fprintf(stderr, "batches: %s\n", krm_last_error());
        exit(1);
    }
}

static void run(const krm_kernel *kernel, void *out, void *in)
{
    check(krm_launch(stream, kernel, grid, block, 0, (void *[]){&out, &in, &count}));
}

static void slow(void)
{
    for (int i = 0; i < BATCHES; i++) {
        run(square, scratch[0], input[i]);
        run(smooth, output[i], scratch[0]);
        check(krm_copy(stream, results[i], output[i], BYTES));
    }
}

static void fetch_results(void)
{
    for (int i = 0; i < BATCHES; i++)
        check(krm_copy(stream, results[i], output[i], BYTES));
}

static void better(void)
{
    for (int i = 0; i < BATCHES; i++) {
        run(square, scratch[0], input[i]);
        run(smooth, output[i], scratch[0]);
    }
    fetch_results();
}

static void best(void)
{
    for (int i = 0; i < BATCHES; i++)
        run(square, scratch[i], input[i]);
    for (int i = 0; i < BATCHES; i++)
        run(smooth, output[i], scratch[i]);
    fetch_results();
}

static float value(int batch, int index)
{
    return (float)(batch + index % 100);
}

static int count_wrong(void)
{
    int wrong = 0;
    for (int i = 0; i < BATCHES; i++) {
        for (int j = 0; j < COUNT; j++) {
            float a = value(i, j), b = value(i, COUNT - 1 - j);
            wrong += results[i][j] != (a * a + b * b) / 2;
        }
    }
    return wrong;
}

int main(int argc, char **argv)
{
    const char *way = argc == 3 ? argv[2] : "";
    void (*work)(void) = !strcmp(way, "slow")     ? slow
                         : !strcmp(way, "better") ? better
                         : !strcmp(way, "best")   ? best
                                                  : NULL;
    if (!work) {
        fputs("usage: batches KERNELS.co slow|better|best\n", stderr);
        return 2;
    }
    krm_device *device;
    krm_module *module;
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    check(krm_module_open(device, argv[1], &module));
    check(krm_module_kernel(module, "square", &square));
    check(krm_module_kernel(module, "smooth", &smooth));
    for (int i = 0; i < BATCHES; i++) {
        check(krm_malloc(device, BYTES, &input[i]));
        check(krm_malloc(device, BYTES, &scratch[i]));
        check(krm_malloc(device, BYTES, &output[i]));
        for (int j = 0; j < COUNT; j++)
            results[i][j] = value(i, j);
        check(krm_copy(stream, input[i], results[i], BYTES));
    }
    check(krm_stream_sync(stream));

    work();
    int wrong = count_wrong();
    printf("%d of %d results are wrong\n", wrong, BATCHES * COUNT);
    krm_device_close(device);
    return wrong != 0;
}
