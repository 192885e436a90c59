/* Runs one op on random data and checks it against the CPU: demo gemm|attention */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ops/attention_reference.h"

typedef struct tensor {
    array host;
    krm_tensor gpu;
    size_t bytes;
} tensor;

static krm_device *device;
static krm_stream *stream;

static void check(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

static void make(tensor *t, int64_t heads, int64_t rows, int64_t columns)
{
    t->bytes = (size_t)(heads * rows * columns) * 2;
    t->host = (array){
        malloc(t->bytes), KRM_F16, {1, heads, rows, columns}, {0, rows * columns, columns, 1}};
    if (!t->host.data)
        err(1, NULL);
    array_randomize(&t->host, 1);
    t->gpu = (krm_tensor){NULL, KRM_F16, 4, t->host.shape, NULL};
    check(krm_malloc(device, t->bytes, &t->gpu.data));
    check(krm_copy(stream, t->gpu.data, t->host.data, t->bytes));
}

static const array *fetch(const tensor *t)
{
    check(krm_copy(stream, t->host.data, t->gpu.data, t->bytes));
    return &t->host;
}

static deviation gemm(void)
{
    puts("GEMM: fp16, 1000 x 500 times 500 x 1500");
    static tensor a, b, c;
    make(&a, 1, 1000, 500);
    make(&b, 1, 500, 1500);
    make(&c, 1, 1000, 1500);
    check(krm_gemm(stream, &a.gpu, &b.gpu, &c.gpu, NULL));
    return gemm_deviation(&a.host, &b.host, fetch(&c));
}

static deviation attention(void)
{
    puts("Attention: fp16, causal, 8 heads over 2, 500 tokens, head size 128");
    static tensor q, k, v, o;
    make(&q, 8, 500, 128);
    make(&k, 2, 500, 128);
    make(&v, 2, 500, 128);
    make(&o, 8, 500, 128);
    krm_attention_options options = {sizeof options, .causal = 1};
    check(krm_attention(stream, &q.gpu, &k.gpu, &v.gpu, &o.gpu, &options));
    return attention_deviation(&q.host, &k.host, &v.host, fetch(&o), NULL,
                               &(attention_variant){.causal = true});
}

int main(int argc, char **argv)
{
    check(krm_device_open(0, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    deviation error = argc > 1 && !strcmp(argv[1], "attention") ? attention() : gemm();
    const krm_device_info *info = krm_device_get_info(device);
    printf("  device:       %s, %u compute units\n", info->chip, info->compute_units);
    printf("  path:         %s, because %s\n", info->path, info->path_reason);
    printf("  error:        at most %.2g against the CPU, %.0f%% of what rounding allows: %s\n",
           error.largest, 100 * error.of_bound, error.of_bound <= 1 ? "right" : "WRONG");
    krm_device_close(device);
    return error.of_bound > 1;
}
