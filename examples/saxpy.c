/* Loads a compiled kernel and launches it: saxpy KERNEL.co */
#include <kermes/kermes.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000, BLOCK = 256 };

static void check(krm_status status)
{
    if (status != KRM_OK) {
        fprintf(stderr, "saxpy: %s\n", krm_last_error());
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
    check(krm_module_open(device, argc > 1 ? argv[1] : "saxpy.co", &module));
    check(krm_module_kernel(module, "saxpy", &kernel));

    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    void *x, *y;
    check(krm_malloc(device, sizeof values, &x));
    check(krm_malloc(device, sizeof values, &y));
    check(krm_copy(stream, x, values, sizeof values));
    check(krm_copy(stream, y, x, sizeof values));

    float a = 2;
    uint32_t count = COUNT;
    krm_dim3 grid = {(COUNT + BLOCK - 1) / BLOCK, 1, 1}, block = {BLOCK, 1, 1};
    check(krm_launch(stream, kernel, grid, block, 0, (void *[]){&a, &x, &y, &count}));

    /* A copy to ordinary memory waits for the kernel. */
    check(krm_copy(stream, values, y, sizeof values));
    printf("2 * 999 + 999 = %g\n", values[999]);
    krm_device_close(device);
    return 0;
}
