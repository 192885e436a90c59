/* Launches the attention kernel, on copies of any tensors that it cannot take as they lie. */
#include "base/util.h"
#include "kernels/attention/grid.h"
#include "kernels/attention/repack.h"
#include "kernels/embedded.h"

#define LIST_SIZE(unused, size) size,
static const uint32_t sizes[] = {KRM_ATTENTION_SIZES(LIST_SIZE, )};
static const krm_kernel_source *const variants[] = {KRM_ATTENTION_VARIANTS(KRM_LIST_VARIANT)};

typedef struct plan {
    krm_kernel *kernel;
    uint32_t threads;
    attention_grid grid;
    attention_arguments arguments;
} plan;

static krm_status make_plan(krm_device *device, const attention_problem *problem, plan *out)
{
    const krm_view *q = &problem->views[ATTENTION_Q];
    size_t index = 0;
    while (sizes[index] < q->shape[ATTENTION_HEAD_SIZE])
        index++;
    krm_kernel_info info;
    KRM_TRY(
        krm_embedded_kernel(device, variants[2 * index + (q->dtype == KRM_BF16)], &out->kernel));
    KRM_TRY(krm_kernel_query(out->kernel, &info));
    out->threads = info.max_threads;
    attention_machine machine = {krm_device_get_info(device)->compute_units, info.wave_size,
                                 info.max_threads, sizes[index]};
    return krm_attention_grid(problem, machine, &out->arguments, &out->grid);
}

/* A view gives one row, or none, a stride of 0, which would not bound the kernel's loads. */
static attention_tensor tiled_tensor_of(const krm_view *view, int64_t size)
{
    attention_tensor tensor = attention_tensor_of(view);
    tensor.row_stride = KRM_MAX(tensor.row_stride, size);
    return tensor;
}

static krm_status launch(krm_stream *stream, const attention_problem *problem, plan *how)
{
    const krm_view *views = problem->views;
    int64_t size = views[ATTENTION_Q].shape[ATTENTION_HEAD_SIZE];
    attention_arguments *arguments = &how->arguments;
    arguments->q = attention_tensor_of(&views[ATTENTION_Q]);
    arguments->k = tiled_tensor_of(&views[ATTENTION_K], size);
    arguments->v = tiled_tensor_of(&views[ATTENTION_V], size);
    arguments->o = attention_tensor_of(&views[ATTENTION_O]);
    arguments->log_sum_exp = attention_tensor_of(&views[ATTENTION_LOG_SUM_EXP]);
    arguments->batch = problem->batch;
    arguments->rule = problem->rule;
    arguments->head_size = (uint32_t)size;
    arguments->workspace = problem->workspace;
    krm_span spans[ATTENTION_VIEWS + 1];
    uint32_t count = krm_attention_spans(views, ATTENTION_VIEWS, ATTENTION_O, spans);
    if (how->grid.workspace_bytes)
        spans[count++] =
            (krm_span){problem->workspace, how->grid.workspace_bytes, KRM_READ | KRM_WRITE};
    krm_launch_desc desc = {sizeof desc,
                            how->kernel,
                            how->grid.blocks,
                            {how->threads, 1, 1},
                            .packed_args = arguments,
                            .packed_size = sizeof *arguments,
                            .spans = spans,
                            .span_count = count,
                            .unwatched = 1};
    for (uint32_t y = 0; y < how->grid.blocks.y; y += KRM_MAX_GRID_YZ) {
        arguments->first_y = y;
        desc.grid.y = KRM_MIN(how->grid.blocks.y - y, KRM_MAX_GRID_YZ);
        KRM_TRY(krm_launch_ex(stream, &desc, NULL));
    }
    return KRM_OK;
}

static size_t copy_bytes(const attention_problem *problem, int index)
{
    bool tiled = index == ATTENTION_K || index == ATTENTION_V;
    bool has_heads = tiled || index == ATTENTION_Q || index == ATTENTION_O;
    return has_heads ? krm_repacked_bytes(&problem->views[index], tiled) : 0;
}

/* `memory` has room for the copies, and then for a workspace if the caller gave none. */
static krm_status launch_in(krm_stream *stream, const attention_problem *given, plan *how,
                            char *memory)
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
    problem.workspace = given->workspace ? given->workspace : memory;
    KRM_TRY(launch(stream, &problem, how));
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

    if (problem.workspace) {
        krm_span spans[ATTENTION_VIEWS];
        uint32_t count = krm_attention_spans(views, ATTENTION_VIEWS, ATTENTION_O, spans);
        KRM_TRY(
            krm_check_workspace(device, problem.workspace, problem.workspace_bytes, spans, count));
    }
    plan how = {0};
    KRM_TRY(make_plan(device, &problem, &how));
    size_t bytes = problem.workspace ? 0 : how.grid.workspace_bytes;
    for (int i = 0; i < ATTENTION_VIEWS; i++)
        bytes += copy_bytes(&problem, i);
    if (!bytes)
        return launch(stream, &problem, &how);
    void *memory;
    KRM_TRY(krm_malloc_async(stream, bytes, &memory));
    krm_status launched = launch_in(stream, &problem, &how, memory);
    krm_status freed = krm_free_async(stream, memory);
    return launched ? launched : freed;
}
