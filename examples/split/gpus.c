/* Splits a GEMM over all the GPUs of one process. The operands start on GPU 0 and the result ends
 * there, as they would between two layers of a model. docs/multi-gpu.md is the guide. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "product.h"

typedef struct gpu {
    krm_device *device;
    krm_stream *stream;
    krm_event *ready;
    char *a, *b, *c;
    share share;
} gpu;

static int peer_copies, host_copies;

static void check(krm_status status)
{
    if (status != KRM_OK)
        errx(1, "%s", krm_last_error());
}

/* Another GPU can map only what was allocated as shareable. */
static char *allocate(const gpu *on, size_t size)
{
    void *memory;
    krm_malloc_options options = {sizeof options, .shareable = 1};
    check(krm_malloc_ex(on->device, size, &options, &memory));
    return memory;
}

static gpu open_gpu(int index, int count)
{
    gpu made = {.share = share_of(index, count)};
    check(krm_device_open(index, NULL, &made.device));
    check(krm_stream_create(made.device, NULL, &made.stream));
    check(krm_event_create(made.device, NULL, &made.ready));
    size_t rows = index == 0 ? M : made.share.rows;
    made.a = allocate(&made, rows * A_ROW_BYTES);
    made.b = allocate(&made, B_BYTES);
    made.c = allocate(&made, rows * C_ROW_BYTES);

    const krm_device_info *info = krm_device_get_info(made.device);
    printf("GPU %d, %s on %s: %d rows\n", index, info->chip, info->path, made.share.rows);
    return made;
}

/* A copy is finished with ordinary memory when it returns, so the host's waits order these two. */
static void copy_through_host(const gpu *to, char *dst, const gpu *from, const char *src,
                              size_t size)
{
    void *bounce = malloc(size);
    if (!bounce)
        err(1, "could not allocate %zu bytes", size);
    check(krm_copy(from->stream, bounce, src, size));
    check(krm_copy(to->stream, dst, bounce, size));
    free(bounce);
    host_copies++;
}

/* Copies part of an allocation of `from`'s, once the work that is queued there has finished. */
static void fetch(const gpu *to, char *dst, const gpu *from, const char *allocation, size_t offset,
                  size_t size)
{
    void *view;
    krm_status status = krm_peer_map(from->device, allocation, to->device, &view);
    if (status == KRM_ERR_UNSUPPORTED) {
        copy_through_host(to, dst, from, allocation + offset, size);
        return;
    }
    check(status);
    check(krm_event_record(from->ready, from->stream));
    check(krm_stream_wait_event(to->stream, from->ready));
    check(krm_copy(to->stream, dst, (char *)view + offset, size));
    check(krm_free(to->device, view)); /* it stays mapped until the copy has run */
    peer_copies++;
}

int main(void)
{
    int count;
    check(krm_device_count(&count));
    gpu *gpus = calloc(count, sizeof *gpus), *home = gpus;
    if (!gpus)
        err(1, "could not list %d GPUs", count);
    for (int i = 0; i < count; i++)
        gpus[i] = open_gpu(i, count);

    static _Float16 a[M * K], b[K * N];
    static float c[M * N];
    make_inputs(a, b);
    check(krm_copy(home->stream, home->a, a, sizeof a));
    check(krm_copy(home->stream, home->b, b, sizeof b));

    /* Each other GPU fetches its rows of A, and all of B. */
    for (gpu *it = gpus + 1; it < gpus + count; it++) {
        fetch(it, it->a, home, home->a, it->share.first * A_ROW_BYTES,
              it->share.rows * A_ROW_BYTES);
        fetch(it, it->b, home, home->b, 0, B_BYTES);
    }
    /* GPU 0's product is queued after those fetches' events, so that they do not wait for it. */
    for (gpu *it = gpus; it < gpus + count; it++)
        check(multiply(it->stream, it->a, it->b, it->c, it->share.rows));
    for (gpu *it = gpus + 1; it < gpus + count; it++)
        fetch(home, home->c + it->share.first * C_ROW_BYTES, it, it->c, 0,
              it->share.rows * C_ROW_BYTES);
    check(krm_copy(home->stream, c, home->c, sizeof c));

    printf("%d copies between peers, and %d through the host\n", peer_copies, host_copies);
    for (int i = 0; i < count; i++)
        krm_device_close(gpus[i].device);
    free(gpus);
    return count_wrong(a, b, c) != 0;
}
