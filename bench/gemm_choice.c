/* Times how long the host takes to check a GEMM and choose its kernel: `krm sim --null -- THIS`. */
#include <err.h>
#include <kermes/ops.h>
#include <stdio.h>
#include <time.h>

#include "base/util.h"

enum { CALLS = 20, SAMPLES = 200 };

static void must(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    static const int64_t shapes[][3] = {
        {1, 4096, 4096}, {48, 2048, 8192}, {64, 64, 65536}, {333, 2304, 768}, {4096, 4096, 4096}};
    const size_t bytes = KRM_MIB(64);
    krm_device *device;
    krm_stream *stream;
    void *memory[4];
    must(krm_device_open(0, NULL, &device));
    must(krm_stream_create(device, NULL, &stream));
    for (size_t i = 0; i < KRM_COUNT(memory); i++)
        must(krm_malloc(device, bytes, &memory[i]));
    krm_gemm_options options = {sizeof options, .workspace = memory[3], .workspace_bytes = bytes};
    puts("The whole of krm_gemm, with its launches (measured, minimum)");
    for (size_t i = 0; i < KRM_COUNT(shapes); i++) {
        int64_t m = shapes[i][0], n = shapes[i][1], k = shapes[i][2];
        krm_tensor a = {memory[0], KRM_F16, 2, (int64_t[]){m, k}, NULL};
        krm_tensor b = {memory[1], KRM_F16, 2, (int64_t[]){k, n}, (int64_t[]){1, k}};
        krm_tensor c = {memory[2], KRM_F16, 2, (int64_t[]){m, n}, NULL};
        double least = 1e9;
        for (int sample = 0; sample < SAMPLES; sample++) {
            double start = now_ns();
            for (int call = 0; call < CALLS; call++)
                must(krm_gemm(stream, &a, &b, &c, &options));
            double each = (now_ns() - start) / CALLS;
            least = KRM_MIN(least, each);
        }
        printf("%5ld x %5ld x %5ld  %5.0f ns\n", m, n, k, least);
    }
    krm_device_close(device);
    return 0;
}
