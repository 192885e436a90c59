/* chosen_config N K [ROUNDS] prints the configuration that krm_gemm takes for 1 x N x K with fp16
 * [N, K] weights, and its result on ones. With ROUNDS it also times the call on the host. */
#include <err.h>
#include <kermes/ops.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void must(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: chosen_config N K [ROUNDS]");
    int64_t n = strtol(argv[1], NULL, 10), k = strtol(argv[2], NULL, 10);
    krm_device *device;
    krm_stream *stream;
    void *ones, *sums;
    must(krm_device_open(0, NULL, &device));
    must(krm_stream_create(device, NULL, &stream));
    must(krm_malloc(device, (size_t)(2 * n * k), &ones));
    must(krm_malloc_host(device, (size_t)n * sizeof(float), &sums));
    must(krm_fill(stream, ones, 0x3C003C00, (size_t)(2 * n * k)));
    krm_tensor a = {ones, KRM_F16, 2, (int64_t[]){1, k}, NULL};
    krm_tensor b = {ones, KRM_F16, 2, (int64_t[]){k, n}, (int64_t[]){1, k}};
    krm_tensor c = {sums, KRM_F32, 2, (int64_t[]){1, n}, NULL};
    krm_gemm_config config;
    size_t count;
    must(krm_gemm_configs(device, &a, &b, &c, NULL, &config, 1, &count));
    must(krm_gemm(stream, &a, &b, &c, NULL));
    must(krm_stream_sync(stream));
    printf("%s %g\n", config.name, ((float *)sums)[n - 1]);

    enum { CALLS = 50 };
    double least = 0;
    for (long round = argc > 3 ? strtol(argv[3], NULL, 10) : 0; round > 0; round--) {
        double start = now_ns();
        for (int call = 0; call < CALLS; call++)
            must(krm_gemm(stream, &a, &b, &c, NULL));
        double each = (now_ns() - start) / CALLS;
        least = least && least < each ? least : each;
        must(krm_stream_sync(stream));
    }
    if (least)
        printf("%.0f ns a call in the best round (measured)\n", least);
    krm_device_close(device);
    return 0;
}
