/* Launches the attention kernel, on copies of any tensors that it cannot take as they lie. */
#include "base/util.h"
#include "kernels/attention/grid.h"
#include "kernels/attention/repack.h"
#include "kernels/embedded.h"

#define LIST_SIZE(unused, size) size,
static const int64_t sizes[] = {KRM_ATTENTION_SIZES(LIST_SIZE, )};
static const krm_kernel_source *const variants[] = {KRM_ATTENTION_VARIANTS(KRM_LIST_VARIANT)};

static const krm_kernel_source *variant_for(const krm_view *q)
{
    size_t index = 0;
    while (sizes[index] < q->shape[ATTENTION_HEAD_SIZE])
        index++;
    return variants[2 * index + (q->dtype == KRM_BF16)];
}

/* A view gives one row, or none, a stride of 0, which would not bound the kernel's loads. */
static attention_tensor tiled_tensor_of(const krm_view *view, int64_t size)
{
    attention_tensor tensor = attention_tensor_of(view);
    tensor.row_stride = KRM_MAX(tensor.row_stride, size);
    return tensor;
}

static krm_status launch(krm_stream *stream, const attention_problem *problem)
{
    const krm_view *views = problem->views;
    int64_t size = views[ATTENTION_Q].shape[ATTENTION_HEAD_SIZE];
    attention_arguments arguments = {
        .q = attention_tensor_of(&views[ATTENTION_Q]),
        .k = tiled_tensor_of(&views[ATTENTION_K], size),
        .v = tiled_tensor_of(&views[ATTENTION_V], size),
        .o = attention_tensor_of(&views[ATTENTION_O]),
        .log_sum_exp = attention_tensor_of(&views[ATTENTION_LOG_SUM_EXP]),
        .batch = problem->batch,
        .rule = problem->rule,
        .head_size = (uint32_t)size,
    };
    krm_device *device = krm_stream_device(stream);
    krm_kernel *kernel;
    krm_kernel_info info;
    krm_dim3 grid;
    KRM_TRY(krm_kernel_get(device, variant_for(&views[ATTENTION_Q]), &kernel));
    KRM_TRY(krm_kernel_query(kernel, &info));
    KRM_TRY(krm_attention_grid(problem, krm_device_get_info(device)->compute_units, info.wave_size,
                               &arguments, &grid));
    krm_span spans[ATTENTION_VIEWS];
    uint32_t span_count = krm_attention_spans(views, ATTENTION_VIEWS, ATTENTION_O, spans);
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            grid,
                            {ATTENTION_THREADS(info.wave_size), 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = spans,
                            .span_count = span_count};
    return krm_launch_ex(stream, &desc, NULL);
}

static size_t copy_bytes(const attention_problem *problem, int index)
{
    bool tiled = index == ATTENTION_K || index == ATTENTION_V;
    bool has_heads = tiled || index == ATTENTION_Q || index == ATTENTION_O;
    return has_heads ? krm_repacked_bytes(&problem->views[index], tiled) : 0;
}

static krm_status launch_on_copies(krm_stream *stream, const attention_problem *given, char *memory)
{
    attention_problem problem = *given;
    for (int i = 0; i < ATTENTION_VIEWS; i++) {
        if (!copy_bytes(given, i))
            continue;
        problem.views[i] = krm_repacked_view(&given->views[i], memory);
        memory += copy_bytes(given, i);
        /* Rows in no sequence must come back as they were. */
        if (i != ATTENTION_O || given->batch.query_starts)
            KRM_TRY(krm_repack(stream, &given->views[i], &problem.views[i]));
    }
    KRM_TRY(launch(stream, &problem));
    return copy_bytes(given, ATTENTION_O)
               ? krm_unpack(stream, &problem.views[ATTENTION_O], &given->views[ATTENTION_O])
               : KRM_OK;
}

krm_status krm_attention(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                         const krm_tensor *v, const krm_tensor *o,
                         const krm_attention_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device)
        return krm_null_argument(__func__);
    attention_problem problem;
    KRM_TRY(krm_attention_problem(device, q, k, v, o, options, &problem));
    const krm_view *views = problem.views;
    for (int output = ATTENTION_O; output < ATTENTION_VIEWS; output++)
        KRM_TRY(krm_check_output(&views[output], views, output));
    if (views[ATTENTION_O].empty && !views[ATTENTION_LOG_SUM_EXP].empty)
        return krm_fail(KRM_ERR_INVALID,
                        "the head size is 0, so there are no scores; leave out log_sum_exp");
    if (views[ATTENTION_O].empty || !problem.batch.sequences)
        return KRM_OK;

    size_t bytes = 0;
    for (int i = 0; i < ATTENTION_VIEWS; i++)
        bytes += copy_bytes(&problem, i);
    if (!bytes)
        return launch(stream, &problem);
    void *memory;
    KRM_TRY(krm_malloc_async(stream, bytes, &memory));
    krm_status launched = launch_on_copies(stream, &problem, memory);
    krm_status freed = krm_free_async(stream, memory);
    return launched ? launched : freed;
}
