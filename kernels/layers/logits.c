/* Softmax, argmax and sampling. For a few long rows, and to sample, a first launch summarises the
 * pieces of each row on many CUs. */
#include <float.h>
#include <math.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/layers/call.h"

enum {
    MOST_PIECES = LAYER_MAX_THREADS,
    SOFTMAX_GROUP = 256,
};
_Static_assert(MOST_PIECES * sizeof(layer_summary) == KRM_ROW_WORKSPACE_BYTES, "");

typedef krm_status finisher(layer_call *call, const krm_span *summaries);

static krm_status check_workspace(const layer_call *call, void *workspace, size_t bytes)
{
    krm_span spans[LAYER_ROLES];
    return krm_check_workspace(call->device, workspace, bytes, spans,
                               krm_layer_spans(call, LAYER_ROLES, spans));
}

static bool should_split(const layer_call *call)
{
    return call->shape[LAYER_COLUMNS] > LAYER_MAX_THREADS * LAYER_TILE &&
           krm_layer_rows(call) < call->compute_units;
}

static krm_status launch_both(layer_call *call, void *summaries, size_t bytes, finisher *finish)
{
    const layer_cut *cut = &call->arguments.cut;
    call->arguments.logits.summaries = summaries;
    call->arguments.logits.summary_count = cut->pieces;
    call->arguments.logits.inner_batches = (uint32_t)call->shape[1];
    KRM_TRY(krm_layer_launch_groups(call, &krm_code_summary, (uint64_t)cut->rows * cut->pieces,
                                    LAYER_OTHER, &(krm_span){summaries, bytes, KRM_WRITE}));
    return finish(call, &(krm_span){summaries, bytes, KRM_READ});
}

static krm_status summarise(layer_call *call, uint32_t piece_columns, void *workspace,
                            size_t workspace_bytes, finisher *finish)
{
    while ((int64_t)piece_columns * MOST_PIECES < call->shape[LAYER_COLUMNS])
        piece_columns *= 2;
    krm_layer_cut(call, piece_columns, call->wave);
    size_t bytes = krm_layer_rows(call) * call->arguments.cut.pieces * sizeof(layer_summary);
    if (workspace && workspace_bytes < bytes)
        return krm_fail(KRM_ERR_INVALID, "the workspace is %zu bytes; give it %zu, or pass NULL",
                        workspace_bytes, bytes);
    if (workspace)
        return launch_both(call, workspace, bytes, finish);
    KRM_TRY(krm_malloc_async(call->stream, bytes, &workspace));
    krm_status launched = launch_both(call, workspace, bytes, finish);
    krm_status freed = krm_free_async(call->stream, workspace);
    return launched ? launched : freed;
}

static krm_status finish_softmax(layer_call *call, const krm_span *summaries)
{
    krm_layer_cut_tiles(call, SOFTMAX_GROUP);
    return krm_layer_launch(call, &krm_code_softmax, summaries);
}

static krm_status finish_choice(layer_call *call, const krm_span *summaries)
{
    layer_cut *cut = &call->arguments.cut;
    uint32_t wanted = cut->pieces;
    if (call->arguments.logits.log2_scale != 0)
        wanted = is_filtered(&call->arguments)
                     ? KRM_MIN(wanted * SAMPLE_GROUP, LAYER_MAX_THREADS)
                     : KRM_MAX(wanted, KRM_MIN(cut->columns, SAMPLE_GROUP * LAYER_RUN));
    cut->group = (uint32_t)krm_align_up(wanted, call->wave);
    cut->groups = 1;
    return krm_layer_launch_groups(call, &krm_code_sample, cut->rows, LAYER_ROLES, summaries);
}

/* Never 0 or infinite, either of which would make NaN of some weights. */
static float log2_scale_of(double scale)
{
    return (float)fmin(fmax(scale * M_LOG2E, FLT_MIN), FLT_MAX);
}

krm_status krm_softmax(krm_stream *stream, const krm_tensor *x, const krm_tensor *y,
                       const krm_softmax_options *given)
{
    krm_softmax_options options;
    KRM_TRY(KRM_READ_OPTIONS(krm_softmax_options, given, &options));
    if (!(options.scale >= 0 && options.scale < INFINITY))
        return krm_fail(KRM_ERR_INVALID, "the scale is %g; make it positive and finite",
                        options.scale);
    const layer_operand operands[LAYER_ROLES] = {[LAYER_X] = {"X", x, LAYER_PLAIN},
                                                 [LAYER_Y] = {"Y", y, LAYER_PLAIN}};
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, __func__, stream, operands, LAYER_X));
    KRM_TRY(check_workspace(&call, options.workspace, options.workspace_bytes));
    if (call.empty)
        return KRM_OK;
    float scale = options.scale != 0 ? options.scale : 1;
    call.arguments.logits.log2_scale = log2_scale_of(scale);
    call.arguments.logits.scale = options.log ? scale : 0;
    krm_layer_arrange(&call, true);
    if (should_split(&call))
        return summarise(&call, call.wave * LAYER_TILE, options.workspace, options.workspace_bytes,
                         finish_softmax);
    krm_layer_cut_whole_rows(&call);
    return krm_layer_launch(&call, &krm_code_softmax, NULL);
}

static krm_status begin_choice(layer_call *call, const char *function, krm_stream *stream,
                               const layer_operand operands[LAYER_ROLES], void *workspace,
                               size_t workspace_bytes)
{
    KRM_TRY(krm_layer_begin(call, function, stream, operands, LAYER_X));
    if (!call->empty && !call->shape[LAYER_COLUMNS])
        return krm_fail(KRM_ERR_INVALID, "the rows of %s are empty; give each an element to choose",
                        operands[LAYER_X].name);
    return check_workspace(call, workspace, workspace_bytes);
}

krm_status krm_argmax(krm_stream *stream, const krm_tensor *x, const krm_tensor *indices,
                      const krm_argmax_options *given)
{
    krm_argmax_options options;
    KRM_TRY(KRM_READ_OPTIONS(krm_argmax_options, given, &options));
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"X", x, LAYER_PLAIN},
        [LAYER_Y] = {"the index tensor", indices, LAYER_PER_ROW}};
    layer_call call;
    KRM_TRY(begin_choice(&call, __func__, stream, operands, options.workspace,
                         options.workspace_bytes));
    if (call.empty)
        return KRM_OK;
    krm_layer_arrange(&call, true);
    if (should_split(&call))
        return summarise(&call, call.wave * LAYER_TILE, options.workspace, options.workspace_bytes,
                         finish_choice);
    krm_layer_cut_whole_rows(&call);
    return krm_layer_launch(&call, &krm_code_summary, NULL);
}

krm_status krm_sample(krm_stream *stream, const krm_tensor *logits, float temperature,
                      const krm_tensor *seeds, const krm_tensor *counters, const krm_tensor *tokens,
                      const krm_sample_options *given)
{
    krm_sample_options options;
    KRM_TRY(KRM_READ_OPTIONS(krm_sample_options, given, &options));
    if (!(temperature >= 0 && temperature < INFINITY))
        return krm_fail(KRM_ERR_INVALID, "the temperature is %g; make it finite, and at least 0",
                        temperature);
    if (!(options.top_p >= 0 && options.top_p <= 1))
        return krm_fail(KRM_ERR_INVALID, "top_p is %g; keep it from 0 to 1", options.top_p);
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"the logit tensor", logits, LAYER_PLAIN},
        [LAYER_SEEDS] = {"the seed tensor", seeds, LAYER_PER_ROW | LAYER_BROADCASTS},
        [LAYER_Y] = {"the token tensor", tokens, LAYER_PER_ROW},
        [LAYER_COUNTERS] = {"the counter tensor", counters, LAYER_PER_ROW},
    };
    layer_call call;
    KRM_TRY(begin_choice(&call, __func__, stream, operands, options.workspace,
                         options.workspace_bytes));
    if (call.empty)
        return KRM_OK;
    for (int axis = 0; axis < LAYER_COLUMNS; axis++)
        call.arguments.logits.shared_seeds |=
            call.shape[axis] > 1 && !call.views[LAYER_SEEDS].stride[axis];
    call.arguments.logits.log2_scale = temperature > 0 ? log2_scale_of(1.0 / temperature) : 0;
    call.arguments.logits.top_k = options.top_k ? options.top_k : UINT32_MAX;
    call.arguments.logits.top_p = options.top_p > 0 ? options.top_p : 1;
    krm_layer_arrange(&call, true);
    return summarise(&call, temperature > 0 ? SAMPLE_GROUP * LAYER_RUN : call.wave * LAYER_TILE,
                     options.workspace, options.workspace_bytes, finish_choice);
}
