/* Times each configuration of one GEMM. */
#include <err.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "kernels/skinny/quantised.h"
#include "tools/tune/tune.h"

/* A model's weights come from memory, so launches take turns on copies that outgrow any cache. */
#define COLD_BYTES KRM_MIB(512)
#define ROUND_NS 1e6

enum { A, B, C, WORKSPACE, BUFFERS };
enum { ROUNDS = 5, MOST_LAUNCHES = 64 };

typedef struct trial {
    krm_device *device;
    const vgpu_run *model;
    const char *pattern;
    krm_stream *stream;
    krm_event *start, *end;
    int64_t shapes[3][3], strides[3][3];
    krm_tensor tensors[3];
    void *buffers[BUFFERS];
    size_t bytes[BUFFERS];
    size_t copies, next_copy; /* of B */
} trial;

static krm_status describe(trial *t, int which, krm_dtype type, int64_t batches, int64_t rows,
                           int64_t columns, bool row_major)
{
    if ((double)batches * (double)rows * (double)columns > 0x1p48)
        return krm_fail(KRM_ERR_NO_MEMORY, "no GPU has memory for that; tune a smaller shape");
    int64_t *shape = t->shapes[which], *strides = t->strides[which];
    shape[0] = batches, shape[1] = rows, shape[2] = columns;
    strides[0] = rows * columns;
    strides[1] = row_major ? columns : 1;
    strides[2] = row_major ? 1 : rows;
    t->tensors[which] = (krm_tensor){NULL, type, 3, shape, strides};
    t->bytes[which] = krm_align_up((uint64_t)krm_bytes_in(type, batches * strides[0]) + 1, 256);
    return KRM_OK;
}

/* Constant inputs would draw less power, and so run at a higher clock than real ones. */
static krm_status randomize(krm_stream *stream, char *buffer, size_t size)
{
    static uint8_t noise[1 << 16];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)((lrand48() & 0xBF) | 1); /* a small finite number in every type */
    KRM_TRY(krm_copy(stream, buffer, noise, KRM_MIN(size, sizeof noise)));
    for (size_t done = sizeof noise; done < size; done *= 2)
        KRM_TRY(krm_copy(stream, buffer + done, buffer, KRM_MIN(done, size - done)));
    return KRM_OK;
}

static krm_status allocate(trial *t, int which, size_t copies)
{
    KRM_TRY(krm_malloc(t->device, copies * t->bytes[which], &t->buffers[which]));
    if (which != WORKSPACE)
        t->tensors[which].data = t->buffers[which];
    bool matters = which <= B && !t->model;
    return matters ? randomize(t->stream, t->buffers[which], copies * t->bytes[which]) : KRM_OK;
}

static krm_status set_up(trial *t, const tuning_key *gemm, tune_times *out)
{
    krm_event_options timed = {sizeof timed, 1};
    KRM_TRY(krm_stream_create(t->device, NULL, &t->stream));
    KRM_TRY(krm_event_create(t->device, &timed, &t->start));
    KRM_TRY(krm_event_create(t->device, &timed, &t->end));
    krm_dtype activations = KRM_MIN(gemm->a_type, gemm->b_type);
    KRM_TRY(describe(t, A, gemm->a_type, gemm->batches, gemm->m, gemm->k, gemm->a_along_k));
    KRM_TRY(describe(t, B, gemm->b_type, gemm->batches, gemm->k, gemm->n, !gemm->b_along_k));
    KRM_TRY(describe(t, C, activations <= KRM_F32 ? activations : KRM_BF16, gemm->batches, gemm->m,
                     gemm->n, true));
    /* A model that samples evicts too little, so there each launch has a copy of its own. */
    uint64_t room = krm_device_get_info(t->device)->memory_bytes / 4;
    t->copies = t->model ? KRM_MIN(room / t->bytes[B] + 1, KRM_MAX_GEMM_CONFIGS)
                         : KRM_MIN(room, COLD_BYTES) / t->bytes[B] + 1;
    for (int which = A; which <= C; which++) {
        KRM_TRY(allocate(t, which, which == B ? t->copies : 1));
        out->bytes += (double)t->bytes[which];
    }
    KRM_TRY(krm_gemm_configs(t->device, &t->tensors[A], &t->tensors[B], &t->tensors[C], NULL,
                             out->configs, KRM_COUNT(out->configs), &out->count));
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        if (i && fnmatch(t->pattern, out->configs[i].name, 0))
            continue;
        t->bytes[WORKSPACE] = KRM_MAX(t->bytes[WORKSPACE], out->configs[i].workspace_bytes);
        out->configs[kept++] = out->configs[i];
    }
    out->count = kept;
    return allocate(t, WORKSPACE, 1);
}

static krm_status launch(trial *t, const char *config, uint32_t launches)
{
    krm_gemm_options options = {sizeof options, .workspace = t->buffers[WORKSPACE],
                                .workspace_bytes = t->bytes[WORKSPACE], .config = config};
    for (uint32_t i = 0; i < launches; i++) {
        t->tensors[B].data = (char *)t->buffers[B] + t->next_copy++ % t->copies * t->bytes[B];
        KRM_TRY(krm_gemm(t->stream, &t->tensors[A], &t->tensors[B], &t->tensors[C], &options));
    }
    return KRM_OK;
}

static double modelled_ns(const vgpu_run *model)
{
    uint64_t ps = 0;
    for (size_t gpu = 0; model && gpu < KRM_COUNT(model->modelled_ps); gpu++)
        ps += model->modelled_ps[gpu];
    return (double)ps / 1000;
}

static krm_status replay(trial *t, krm_graph *graph, double *out_ns)
{
    int64_t elapsed;
    double before = modelled_ns(t->model);
    KRM_TRY(krm_event_record(t->start, t->stream));
    KRM_TRY(krm_graph_launch(t->stream, graph));
    KRM_TRY(krm_event_record(t->end, t->stream));
    KRM_TRY(krm_stream_sync(t->stream));
    KRM_TRY(krm_event_elapsed(t->start, t->end, &elapsed));
    *out_ns = t->model ? modelled_ns(t->model) - before : (double)elapsed;
    return KRM_OK;
}

/* A graph keeps the host's speed out of it. Each launch writes C, so none overlap. */
static krm_status time_launches(trial *t, const char *config, uint32_t launches, double *out_ns)
{
    krm_graph *graph = NULL;
    KRM_TRY(krm_graph_begin(t->stream));
    krm_status status = launch(t, config, launches);
    krm_status ended = krm_graph_end(t->stream, &graph);
    status = status ? status : ended ? ended : replay(t, graph, out_ns);
    krm_graph_destroy(graph);
    *out_ns /= launches;
    return status;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The configurations take turns, so that a drifting clock favours none. The first pass only warms
 * up and sizes the rounds, but a model needs no more. */
static krm_status time_all(trial *t, tune_times *out)
{
    double rounds[KRM_MAX_GEMM_CONFIGS][ROUNDS] = {0};
    for (size_t i = 0; i < out->count; i++)
        KRM_TRY(time_launches(t, out->configs[i].name, 1, &out->ns[i]));
    if (t->model)
        return KRM_OK;
    uint32_t launches = (uint32_t)fmin(ceil(ROUND_NS / fmax(out->ns[0], 1)), MOST_LAUNCHES);
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < out->count; i++)
            KRM_TRY(time_launches(t, out->configs[i].name, launches, &rounds[i][round]));
    for (size_t i = 0; i < out->count; i++) {
        qsort(rounds[i], ROUNDS, sizeof(double), compare_times);
        out->ns[i] = rounds[i][ROUNDS / 2];
    }
    return KRM_OK;
}

bool tune_time(krm_device *device, const vgpu_run *model, const tuning_key *gemm,
               const char *pattern, tune_times *out)
{
    *out = (tune_times){0};
    trial t = {.device = device, .model = model, .pattern = pattern};
    bool done = !set_up(&t, gemm, out) && !time_all(&t, out);
    if (!done)
        warnx("%ux%ux%u: %s", gemm->m, gemm->n, gemm->k, krm_last_error());
    for (int which = 0; which < BUFFERS; which++)
        krm_free(device, t.buffers[which]);
    krm_event_destroy(t.start);
    krm_event_destroy(t.end);
    krm_stream_destroy(t.stream);
    return done;
}
