/* Launches the kernels of a backward pass. */
#include <math.h>

#include "base/util.h"
#include "kernels/attention/repack.h"
#include "kernels/backward/plan.h"
#include "kernels/embedded.h"

static const krm_kernel_source *const main_variants[] = {
    KRM_BACKWARD_MAIN_VARIANTS(KRM_LIST_VARIANT)};
static const krm_kernel_source *const dq_variants[] = {KRM_BACKWARD_DQ_VARIANTS(KRM_LIST_VARIANT)};

/* A tensor as the kernels see it: the caller's own, or one in the workspace. */
typedef struct operand {
    attention_tensor tensor;
    size_t first, bytes;
} operand;

enum { STATISTICS = BACKWARD_VIEWS, PARTS, STORED, OPERANDS };
#define ONE(index) (1u << (index))
#define RULE_INPUTS (ONE(ATTENTION_MASK) | ONE(ATTENTION_QUERY_STARTS) | ONE(ATTENTION_KEY_STARTS))

typedef struct job {
    krm_stream *stream;
    const backward_problem *p;
    const backward_plan *plan;
    krm_view views[BACKWARD_VIEWS]; /* the problem's, or their copies */
    operand operands[OPERANDS];
    bool is_bf16;
} job;

static operand dense_operand(void *workspace, backward_region region, int64_t heads, int64_t rows,
                             int64_t size)
{
    uintptr_t data = (uintptr_t)workspace + region.start;
    return (operand){{(void *)data, heads * rows * size, rows * size, size, 1}, data, region.bytes};
}

/* The statistics and the parts are each two tensors, one for each role. */
static attention_tensor half_of(const operand *both, int role)
{
    attention_tensor tensor = both->tensor;
    tensor.data = (void *)(both->first + (role ? both->bytes / 2 : 0));
    return tensor;
}

static void find_operands(job *j, void *workspace)
{
    const backward_problem *p = j->p;
    const backward_plan *plan = j->plan;
    for (int i = 0; i < BACKWARD_VIEWS; i++) {
        void *copy = (void *)((uintptr_t)workspace + plan->copies[i].start);
        const krm_view *view = &j->views[i];
        j->views[i] = plan->copies[i].bytes ? krm_repacked_view(&p->views[i], copy) : p->views[i];
        j->operands[i] = (operand){attention_tensor_of(view), view->first, view->end - view->first};
        /* Rows past the last must lie past it too, though a lone row has no stride. */
        if (i != ATTENTION_MASK && i != ATTENTION_LOG_SUM_EXP &&
            view->shape[ATTENTION_SEQUENCE] == 1)
            j->operands[i].tensor.row_stride = p->head_size;
    }
    j->operands[STATISTICS] =
        dense_operand(workspace, plan->statistics, p->heads, p->batch.queries, 1);
    j->operands[PARTS] = dense_operand(workspace, plan->parts, p->heads / plan->heads_per_unit,
                                       p->batch.keys, p->head_size);
    j->operands[STORED] = dense_operand(workspace, plan->stored, 0, 0, 0);
}

/* `reads` and `writes` have a bit for each operand that the kernel may touch. */
static krm_status launch(const job *j, const krm_kernel_source *source, krm_dim3 grid,
                         uint32_t threads, const void *arguments, size_t size, uint32_t reads,
                         uint32_t writes)
{
    if (!grid.x)
        return KRM_OK;
    const operand *operands = j->operands;
    krm_span spans[OPERANDS];
    size_t count = 0;
    for (uint32_t i = 0; i < OPERANDS; i++)
        if (((reads | writes) & ONE(i)) && operands[i].bytes)
            spans[count++] = (krm_span){(const void *)operands[i].first, operands[i].bytes,
                                        writes & ONE(i) ? KRM_WRITE : KRM_READ};
    krm_kernel *kernel;
    KRM_TRY(krm_embedded_kernel(krm_stream_device(j->stream), source, &kernel));
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            grid,
                            {threads, 1, 1},
                            .packed_args = arguments,
                            .packed_size = size,
                            .spans = spans,
                            .span_count = count};
    return krm_launch_ex(j->stream, &desc, NULL);
}

static backward_rows rows_of(const job *j, int view)
{
    const int64_t *shape = j->p->views[view].shape;
    backward_rows rows = {(uint32_t)shape[ATTENTION_HEADS], (uint32_t)shape[ATTENTION_SEQUENCE],
                          j->p->head_size, .is_bf16 = j->is_bf16};
    while (8u << rows.lane_shift < rows.head_size)
        rows.lane_shift++;
    rows.blocks_per_head = (uint32_t)krm_div_up(
        rows.rows, BACKWARD_ROW_THREADS * BACKWARD_ROWS_PER_LANE >> rows.lane_shift);
    return rows;
}

static krm_dim3 grid_of(const job *j, backward_rows rows, uint32_t tensors)
{
    return (krm_dim3){j->p->entries * rows.heads * rows.blocks_per_head, tensors, 1};
}

/* Then q . k is summed onto the log-sum-exp over the scale, which must not overflow. */
static bool only_scales(const attention_rule *rule)
{
    return !rule->soft_cap && !rule->mask_type && rule->scale > 1e-20f;
}

static krm_status find_statistics(const job *j)
{
    const operand *all = j->operands;
    backward_delta_arguments arguments = {
        rows_of(j, ATTENTION_Q),
        all[ATTENTION_O].tensor,
        all[BACKWARD_D_O].tensor,
        all[ATTENTION_LOG_SUM_EXP].tensor,
        {half_of(&all[STATISTICS], 0), half_of(&all[STATISTICS], 1)},
        .factor = only_scales(&j->p->rule) ? 1 / j->p->rule.scale : 1,
    };
    return launch(j, &krm_code_backward_delta, grid_of(j, arguments.rows, 1), BACKWARD_ROW_THREADS,
                  &arguments, sizeof arguments,
                  ONE(ATTENTION_O) | ONE(BACKWARD_D_O) | ONE(ATTENTION_LOG_SUM_EXP),
                  ONE(STATISTICS));
}

static attention_rule transposed_rule(attention_rule rule)
{
    attention_rule turned = rule;
    turned.before = rule.after;
    turned.after = rule.before;
    turned.mask.row_stride = rule.mask.inner_stride;
    turned.mask.inner_stride = rule.mask.row_stride;
    return turned;
}

static attention_batch transposed_batch(attention_batch batch)
{
    return (attention_batch){batch.key_starts, batch.query_starts, batch.sequences, batch.keys,
                             batch.queries};
}

static backward_shelves shelves_from(const job *j, uint32_t first_unit)
{
    backward_shelves shelves = j->plan->shelves;
    shelves.data = j->plan->units_at_once ? j->operands[STORED].tensor.data : NULL;
    shelves.first_head = first_unit * j->plan->heads_per_unit;
    return shelves;
}

static krm_status run_pass(const job *j, bool by_keys, uint32_t first_unit, uint32_t units)
{
    static const int keyed[] = {ATTENTION_K, ATTENTION_V}, queried[] = {ATTENTION_Q, BACKWARD_D_O},
                     key_sums[] = {BACKWARD_DV, BACKWARD_DK};
    const backward_problem *p = j->p;
    const operand *all = j->operands;
    uint32_t tiles = krm_backward_tiles(p, j->plan, by_keys ? p->batch.keys : p->batch.queries);
    backward_arguments arguments = {
        .rule = by_keys ? transposed_rule(p->rule) : p->rule,
        .batch = by_keys ? transposed_batch(p->batch) : p->batch,
        .order = krm_backward_order(p, j->plan, by_keys, first_unit, units, tiles),
        .shelves = shelves_from(j, first_unit),
        .log2_scale = only_scales(&p->rule) ? (float)(p->rule.scale * M_LOG2E) : 0,
        .by_keys = by_keys,
        .heads = p->heads,
        .heads_per_key_head = p->heads_per_key_head,
        .heads_per_unit = by_keys ? j->plan->heads_per_unit : 1,
        .head_size = p->head_size,
        .wide_sums = by_keys && all[PARTS].bytes,
    };
    for (int role = 0; role < 2; role++)
        arguments.roles[role] = (backward_role){
            all[by_keys ? keyed[role] : queried[role]].tensor,
            all[by_keys ? queried[role] : keyed[role]].tensor,
            half_of(&all[STATISTICS], role),
            arguments.wide_sums ? half_of(&all[PARTS], role)
                                : all[by_keys ? key_sums[role] : BACKWARD_DQ].tensor,
            role ? p->rule.scale : 1,
        };
    uint32_t reads = ONE(ATTENTION_Q) | ONE(ATTENTION_K) | ONE(ATTENTION_V) | ONE(BACKWARD_D_O) |
                     ONE(STATISTICS) | RULE_INPUTS;
    uint32_t sums = arguments.wide_sums ? ONE(PARTS) : ONE(BACKWARD_DK) | ONE(BACKWARD_DV);
    return launch(j, main_variants[j->is_bf16 * KRM_COUNT(main_variants) / 2 + j->plan->size_index],
                  (krm_dim3){units * tiles, 1, 1}, j->plan->threads, &arguments, sizeof arguments,
                  reads, by_keys ? sums | ONE(STORED) : ONE(BACKWARD_DQ));
}

static krm_status multiply_stored(const job *j, uint32_t first_unit, uint32_t units)
{
    const backward_problem *p = j->p;
    const backward_plan *plan = j->plan;
    uint32_t tiles = plan->halves * (uint32_t)krm_div_up(p->batch.queries, BACKWARD_DQ_ROWS);
    uint32_t heads = units * plan->heads_per_unit;
    backward_dq_arguments arguments = {
        j->operands[ATTENTION_K].tensor,
        j->operands[BACKWARD_DQ].tensor,
        transposed_rule(p->rule),
        transposed_batch(p->batch),
        krm_backward_order(p, plan, false, first_unit * plan->heads_per_unit, heads, tiles),
        shelves_from(j, first_unit),
        .strip_keys = plan->block_rows,
        .tile_rows = plan->tile_rows,
        .heads = p->heads,
        .heads_per_key_head = p->heads_per_key_head,
        .head_size = p->head_size,
    };
    return launch(j, dq_variants[2 * j->is_bf16 + (p->head_size > 64)],
                  (krm_dim3){heads * tiles, 1, 1}, BACKWARD_DQ_THREADS, &arguments,
                  sizeof arguments, ONE(ATTENTION_K) | ONE(STORED), ONE(BACKWARD_DQ));
}

static krm_status add_parts(const job *j)
{
    const operand *all = j->operands;
    backward_sum_arguments arguments = {
        rows_of(j, ATTENTION_K),
        {half_of(&all[PARTS], 0), half_of(&all[PARTS], 1)},
        {all[BACKWARD_DV].tensor, all[BACKWARD_DK].tensor},
        j->p->batch,
        .count = j->p->heads_per_key_head / j->plan->heads_per_unit,
    };
    return launch(j, &krm_code_backward_sum, grid_of(j, arguments.rows, 2), BACKWARD_ROW_THREADS,
                  &arguments, sizeof arguments,
                  ONE(PARTS) | ONE(ATTENTION_QUERY_STARTS) | ONE(ATTENTION_KEY_STARTS),
                  ONE(BACKWARD_DK) | ONE(BACKWARD_DV));
}

static krm_status run(krm_stream *stream, const backward_problem *p, const backward_plan *plan,
                      void *workspace)
{
    job j = {stream, p, plan, .is_bf16 = p->views[ATTENTION_Q].dtype == KRM_BF16};
    find_operands(&j, workspace);
    /* Packed rows that are in no sequence must come back as they were. */
    for (int i = 0; i < (p->batch.query_starts ? BACKWARD_VIEWS : BACKWARD_DQ); i++)
        if (plan->copies[i].bytes)
            KRM_TRY(krm_repack(stream, &p->views[i], &j.views[i]));
    KRM_TRY(find_statistics(&j));
    uint32_t heads = p->entries * p->heads, units = heads / plan->heads_per_unit;
    uint32_t at_once = plan->units_at_once ? plan->units_at_once : units;
    for (uint32_t first = 0; p->batch.keys && first < units; first += at_once) {
        uint32_t count = KRM_MIN(at_once, units - first);
        KRM_TRY(run_pass(&j, true, first, count));
        if (plan->units_at_once)
            KRM_TRY(multiply_stored(&j, first, count));
    }
    if (!plan->units_at_once && p->batch.queries)
        KRM_TRY(run_pass(&j, false, 0, heads));
    if (plan->parts.bytes)
        KRM_TRY(add_parts(&j));
    for (int i = BACKWARD_DQ; i < BACKWARD_VIEWS; i++)
        if (plan->copies[i].bytes)
            KRM_TRY(krm_unpack(stream, &j.views[i], &p->views[i]));
    return KRM_OK;
}

krm_status krm_attention_backward(krm_stream *stream, const krm_tensor *q, const krm_tensor *k,
                                  const krm_tensor *v, const krm_tensor *o,
                                  const krm_attention_options *options,
                                  const krm_attention_gradients *gradients)
{
    krm_device *device = krm_stream_device(stream);
    if (!device || !gradients)
        return krm_null_argument(__func__);
    backward_problem problem;
    KRM_TRY(krm_describe_backward(device, q, k, v, o, options, gradients, &problem));
    if (problem.empty)
        return KRM_OK;
    backward_plan plan;
    krm_plan_backward(krm_device_get_info(device), &problem, &plan);
    if (!plan.workspace_bytes ||
        (problem.workspace && plan.workspace_bytes <= problem.workspace_limit))
        return run(stream, &problem, &plan, problem.workspace);
    void *workspace;
    krm_status status = krm_malloc_async(stream, plan.workspace_bytes, &workspace);
    /* A smaller plan might fit, but then the result's bits would depend on what memory is free. */
    if (status == KRM_ERR_NO_MEMORY)
        return krm_fail(
            status,
            "there is no room for a workspace of %zu bytes; free some memory, or pass a "
            "smaller workspace of your own",
            plan.workspace_bytes);
    KRM_TRY(status);
    krm_status launched = run(stream, &problem, &plan, workspace);
    krm_status freed = krm_free_async(stream, workspace);
    return launched ? launched : freed;
}

krm_status krm_attention_backward_workspace(krm_device *device, const krm_tensor *q,
                                            const krm_tensor *k, const krm_tensor *v,
                                            const krm_tensor *o,
                                            const krm_attention_options *options,
                                            const krm_attention_gradients *gradients,
                                            size_t *out_bytes)
{
    if (out_bytes)
        *out_bytes = 0;
    if (!device || !gradients || !out_bytes)
        return krm_null_argument(__func__);
    backward_problem problem;
    KRM_TRY(krm_describe_backward(device, q, k, v, o, options, gradients, &problem));
    if (problem.empty)
        return KRM_OK;
    backward_plan plan;
    problem.workspace_limit = SIZE_MAX;
    krm_plan_backward(krm_device_get_info(device), &problem, &plan);
    *out_bytes = plan.workspace_bytes;
    return KRM_OK;
}
