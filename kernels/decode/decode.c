/* Checks a decode attention, and chooses its blocks and how far its contexts are split. */
#include <inttypes.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/decode/step.h"
#include "kernels/embedded.h"
#include "kernels/gemm/chips.h"

static const krm_kernel_source *const variants[] = {KRM_DECODE_VARIANTS(KRM_LIST_VARIANT)
                                                        KRM_DECODE_FNUZ_VARIANTS(KRM_LIST_VARIANT)};

enum {
    SIZE_CLASSES = 3,
    /* Each block that meets a new token appends them all. More take a launch of their own. */
    MOST_FUSED_TOKENS = 16,
};

typedef struct decode_plan {
    decode_step step;
    krm_decode_options options;
    decode_arguments arguments;
    krm_span spans[STEP_VIEWS + 1]; /* with the workspace */
    uint32_t span_count;
    uint32_t size_class, kernel_size; /* 0, 1 or 2, for a largest head size of 64, 128 or 256 */
    uint32_t sharers;                 /* the blocks that take the same tiles */
    uint64_t units;                   /* and the same piece, in any head */
} decode_plan;

static krm_status describe(krm_device *device, const krm_tensor *q, const krm_kv_cache *cache,
                           const krm_tensor *o, const krm_decode_options *given, decode_plan *plan)
{
    krm_decode_options *options = &plan->options;
    decode_step *step = &plan->step;
    krm_view *views = step->views;
    KRM_TRY(KRM_READ_OPTIONS(krm_decode_options, given, options));
    KRM_TRY(
        krm_describe_step(device, q, options->new_k, options->new_v, cache, options->rope, step));
    KRM_TRY(krm_view_heads(device, "O", o, &views[STEP_O]));
    KRM_TRY(krm_check_half_inputs((krm_view[]){views[STEP_Q], views[STEP_O]}, 2));
    KRM_TRY(krm_check_same_shape(&views[STEP_O], &views[STEP_Q]));
    if (options->log_sum_exp)
        KRM_TRY(krm_view_log_sum_exp(device, options->log_sum_exp, &views[STEP_Q],
                                     &views[STEP_LOG_SUM_EXP]));
    int64_t heads = views[STEP_Q].shape[ATTENTION_HEADS];
    int64_t key_heads = views[STEP_CACHE_K].shape[ATTENTION_HEADS];
    if (!key_heads || !heads || heads % key_heads)
        return krm_fail(KRM_ERR_INVALID,
                        "Q has %" PRId64 " heads and the cache has %" PRId64
                        "; Q's must be a positive multiple of the cache's",
                        heads, key_heads);
    if (heads * KRM_MAX(step->tokens.count.value, step->tokens.sequences) > INT32_MAX / 2)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "there are too many tokens for one launch; split them");
    step->written = 1 << STEP_O | 1 << STEP_LOG_SUM_EXP;
    if (options->new_k)
        step->written |= 1 << STEP_CACHE_K | 1 << STEP_CACHE_V;
    KRM_TRY(krm_check_step_outputs(step));
    plan->span_count = krm_step_spans(step, plan->spans);
    if (options->workspace && options->workspace_bytes)
        KRM_TRY(krm_check_workspace(device, options->workspace, options->workspace_bytes,
                                    plan->spans, plan->span_count));
    plan->arguments = (decode_arguments){
        .tokens = step->tokens,
        .cache = step->cache,
        .page_tiles = krm_divisor((uint32_t)krm_div_up(step->cache.page_tokens.value, DECODE_TILE)),
        .key_heads = krm_divisor((uint32_t)key_heads),
        .group = (uint32_t)(heads / key_heads),
        .o = krm_decode_tensor(&views[STEP_O]),
        .log_sum_exp = krm_decode_tensor(&views[STEP_LOG_SUM_EXP])};
    krm_attention_options scoring = {sizeof scoring, .scale = options->scale,
                                     .window = options->window, .soft_cap = options->soft_cap};
    attention_rule rule;
    KRM_TRY(krm_attention_rule(&scoring, step->tokens.head_size, &rule));
    plan->arguments.window = options->window ? (uint32_t)options->window : INT32_MAX;
    plan->arguments.scale = rule.soft_cap ? rule.scale_over_cap : rule.scale;
    plan->arguments.soft_cap = rule.soft_cap ? rule.soft_cap : 0; /* and never -0 */
    return KRM_OK;
}

static uint32_t longest_context(const decode_arguments *arguments)
{
    return KRM_MIN(arguments->cache.capacity,
                   arguments->window + arguments->tokens.count.value - 1);
}

static uint32_t partial_bytes(const decode_plan *plan)
{
    return plan->arguments.block_rows * DECODE_PARTIAL_BYTES(plan->kernel_size);
}

static void choose_blocks(const krm_device_info *info, decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    uint32_t size = arguments->tokens.head_size;
    plan->size_class = (size > 64) + (size > 128);
    plan->kernel_size = 64u << plan->size_class;
    uint32_t rows = arguments->group * arguments->tokens.count.value;
    uint32_t row_blocks = (uint32_t)krm_div_up(rows, DECODE_ROWS);
    arguments->block_rows = (uint32_t)krm_div_up(rows, row_blocks);
    plan->sharers = row_blocks * (plan->kernel_size / DECODE_COLUMNS(plan->kernel_size));
    plan->units = (uint64_t)arguments->key_heads.value * plan->sharers;

    /* With blocks to spare, idle helpers would only keep other blocks' walkers out. */
    bool plenty = plan->units * arguments->tokens.sequences >= 2ull * info->compute_units;
    uint64_t busy =
        krm_align_up((arguments->block_rows + 2) * DECODE_ROW_THREADS(plan->kernel_size),
                     krm_gemm_chip(info)->wave_size);
    arguments->helpers = plenty ? (uint32_t)KRM_MIN(busy, DECODE_MAX_HELPERS) : DECODE_MAX_HELPERS;
}

/* A slot's counter is padded, to keep the partial results aligned. */
static size_t slot_bytes(const decode_plan *plan)
{
    return partial_bytes(plan) + 16;
}

static size_t workspace_bytes(const decode_plan *plan)
{
    return plan->units * plan->arguments.split.slots * slot_bytes(plan);
}

/* The size of group that takes fewest trips to memory, where each `quick` pieces take `passes`. */
static uint32_t choose_fan_in(uint32_t pieces, uint32_t quick, uint32_t passes)
{
    const uint32_t level_trips = 2, largest_group = 255;
    uint32_t best = pieces;
    uint64_t least = pieces <= largest_group ? passes * krm_div_up(pieces, quick) : UINT64_MAX;
    for (uint32_t size = quick; size < pieces && size <= largest_group; size += quick) {
        uint64_t trips =
            passes * (size / quick + krm_div_up(krm_div_up(pieces, size), quick)) + level_trips;
        if (trips < least) {
            least = trips;
            best = size;
        }
    }
    return best;
}

/* Aims at a block for each CU, so that all run at once and finish together. Where many share their
 * loads, arithmetic sets the pace, and two keep a CU busier. */
static void choose_split(const krm_device_info *info, size_t most_bytes, decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    uint32_t sequences = arguments->tokens.sequences, longest = longest_context(arguments);
    uint64_t slots = most_bytes / plan->units / slot_bytes(plan);
    uint32_t blocks = info->compute_units * (plan->sharers > 2 ? 2 : 1);
    uint64_t target = KRM_MIN(blocks / plan->units,
                              (uint64_t)sequences * (longest / DECODE_LEAST_TOKENS));
    target = KRM_MIN(target, sequences > 1 ? slots / 2 + 1 : slots);
    /* Equal lengths then get whole shares. */
    if (sequences && target > sequences)
        target -= target % sequences;
    if (target < 2 || longest <= DECODE_WHOLE_TOKENS || sequences > DECODE_MOST_SPLIT_SEQUENCES) {
        arguments->split = (decode_split){.target = 1};
        return;
    }
    uint32_t items = arguments->block_rows * DECODE_COLUMNS(plan->kernel_size) / 4;
    uint32_t lanes_log2 = (arguments->helpers >= 2 * items) + (arguments->helpers >= 4 * items);
    uint32_t quick = DECODE_GATHERED << lanes_log2;
    uint32_t most = (uint32_t)KRM_MIN(target, KRM_MAX(longest / DECODE_LONG_TOKENS, quick));
    arguments->split =
        (decode_split){.target = (uint32_t)target,
                       .quick_pieces = quick,
                       .fan_in = krm_divisor(choose_fan_in(
                           most, quick, (uint32_t)krm_div_up(items, arguments->helpers))),
                       .lanes_log2 = lanes_log2,
                       .slots = (uint32_t)(sequences > 1 ? 2 * (target - 1) : target)};
}

static krm_status make_plan(krm_device *device, const krm_tensor *q, const krm_kv_cache *cache,
                            const krm_tensor *o, const krm_decode_options *options,
                            bool any_workspace, decode_plan *plan)
{
    const krm_device_info *info = krm_device_get_info(device);
    KRM_TRY(describe(device, q, cache, o, options, plan));
    choose_blocks(info, plan);
    bool limited = plan->options.workspace && !any_workspace;
    choose_split(info, limited ? plan->options.workspace_bytes : SIZE_MAX, plan);
    return KRM_OK;
}

static krm_status launch(krm_stream *stream, decode_plan *plan, void *workspace)
{
    krm_device *device = krm_stream_device(stream);
    decode_arguments *arguments = &plan->arguments;
    if (arguments->split.slots) {
        arguments->split.partials = workspace;
        arguments->split.counters =
            (uint64_t *)((char *)workspace +
                         plan->units * arguments->split.slots * partial_bytes(plan));
        plan->spans[plan->span_count++] =
            (krm_span){workspace, workspace_bytes(plan), KRM_READ | KRM_WRITE};
    }
    krm_kernel *kernel;
    KRM_TRY(krm_kernel_get(
        device, variants[SIZE_CLASSES * arguments->cache.type + plan->size_class], &kernel));
    if (arguments->tokens.k.data && arguments->tokens.count.value > MOST_FUSED_TOKENS) {
        KRM_TRY(krm_launch_rope(stream, &plan->step, false));
        arguments->tokens.k.data = NULL;
    }
    uint64_t tasks = (uint64_t)arguments->key_heads.value *
                     (arguments->tokens.sequences + arguments->split.target - 1);
    uint32_t walking = DECODE_WALKERS * krm_gemm_chip(krm_device_get_info(device))->wave_size;
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {DECODE_DIES, plan->sharers, (uint32_t)krm_div_up(tasks, DECODE_DIES)},
                            {arguments->helpers + walking, 1, 1},
                            arguments->block_rows * DECODE_QUERY_BYTES(plan->kernel_size) +
                                DECODE_WALKERS * partial_bytes(plan),
                            .packed_args = arguments,
                            .packed_size = sizeof *arguments,
                            .spans = plan->spans,
                            .span_count = plan->span_count,
                            .unwatched = 1};
    return krm_launch_ex(stream, &desc, NULL);
}

krm_status krm_decode_attention(krm_stream *stream, const krm_tensor *q, const krm_kv_cache *cache,
                                const krm_tensor *o, const krm_decode_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device || !q)
        return krm_null_argument(__func__);
    decode_plan plan;
    KRM_TRY(make_plan(device, q, cache, o, options, false, &plan));
    if (plan.step.views[STEP_O].empty)
        return KRM_OK;
    void *workspace = plan.options.workspace;
    if (workspace || !workspace_bytes(&plan))
        return launch(stream, &plan, workspace);
    KRM_TRY(krm_malloc_async(stream, workspace_bytes(&plan), &workspace));
    krm_status launched = launch(stream, &plan, workspace);
    krm_status freed = krm_free_async(stream, workspace);
    return launched ? launched : freed;
}

krm_status krm_decode_workspace(krm_device *device, const krm_tensor *q, const krm_kv_cache *cache,
                                const krm_tensor *o, const krm_decode_options *options,
                                size_t *out_bytes)
{
    if (!device || !q || !out_bytes)
        return krm_null_argument(__func__);
    *out_bytes = 0;
    decode_plan plan;
    KRM_TRY(make_plan(device, q, cache, o, options, true, &plan));
    *out_bytes = workspace_bytes(&plan);
    return KRM_OK;
}

krm_status krm_prepare_decode(krm_device *device)
{
    krm_kernel *kernel;
    for (uint32_t i = 0; i < SIZE_CLASSES * (CACHE_E4M3_FNUZ + krm_has_fnuz(device)); i++)
        KRM_TRY(krm_kernel_get(device, variants[i], &kernel));
    return krm_kernel_get(device, &krm_code_rope, &kernel);
}
