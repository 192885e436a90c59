/* Runs a kernel written on the tile layer, and checks it: gram KERNEL.co */
#include <kermes/kermes.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 100, DEPTH = 88, SIDE = 64, THREADS = 128 };

static void check(krm_status status)
{
    if (status != KRM_OK) {
        fprintf(stderr, "gram: %s\n", krm_last_error());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    krm_device *device;
    krm_stream *stream;
    krm_module *module;
    krm_kernel *kernel;
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    check(krm_module_open(device, argc > 1 ? argv[1] : "gram.co", &module));
    check(krm_module_kernel(module, "gram", &kernel));

    _Float16 *x;
    float *out;
    check(krm_malloc_host(device, sizeof *x * COUNT * DEPTH, (void **)&x));
    check(krm_malloc_host(device, sizeof *out * COUNT * COUNT, (void **)&out));
    for (int i = 0; i < COUNT * DEPTH; i++)
        x[i] = (_Float16)(i * i % 101 % 7 - 3);

    uint32_t count = COUNT, depth = DEPTH, tiles = (COUNT + SIDE - 1) / SIDE;
    check(krm_launch(stream, kernel, (krm_dim3){tiles, tiles, 1}, (krm_dim3){THREADS, 1, 1}, 0,
                     (void *[]){&x, &out, &count, &depth}));
    check(krm_stream_sync(stream));

    /* Small whole numbers make every result exact. */
    int wrong = 0;
    for (int i = 0; i < COUNT * COUNT; i++) {
        float sum = 1;
        for (int k = 0; k < DEPTH; k++)
            sum += (float)x[i / COUNT * DEPTH + k] * (float)x[i % COUNT * DEPTH + k];
        wrong += out[i] != sum * sum;
    }
    printf("%d of %d results are wrong\n", wrong, COUNT * COUNT);
    krm_device_close(device);
    return wrong != 0;
}
