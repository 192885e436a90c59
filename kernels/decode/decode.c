/* Checks a decode attention, and chooses its blocks and how far its contexts are split. */
#include <inttypes.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/channels.h"
#include "kernels/decode/step.h"
#include "kernels/embedded.h"
#include "kernels/gemm/chips.h"

static const krm_kernel_source *const variants[] = {KRM_DECODE_VARIANTS(KRM_LIST_VARIANT)
                                                        KRM_DECODE_FNUZ_VARIANTS(KRM_LIST_VARIANT)};

enum {
    SIZE_CLASSES = 3,
    /* Fewer CUs hold only some of the heads at once, and so may use only some channels of memory.
     * More and smaller blocks even that out. */
    FEW_CUS = 32,
    /* Each block that meets a new token appends them all. More take a launch of their own. */
    MOST_FUSED_TOKENS = 16,
    /* The queries for one head of the cache. Their blocks, two if the head is wide, lie along Y. */
    MOST_ROWS = KRM_MAX_GRID_YZ / 2 * DECODE_ROWS,
};

typedef struct decode_plan {
    decode_step step;
    krm_decode_options options;
    decode_arguments arguments;
    krm_span spans[STEP_VIEWS + 1]; /* with the workspace */
    uint32_t span_count;
    krm_kernel *kernel;
    uint32_t kernel_size; /* the largest head size that it takes */
    uint32_t sharers;     /* the blocks that take the same tiles */
    uint64_t units;       /* those that take the same piece of a sequence, in any head */
    krm_dim3 grid;
    uint32_t threads, shared_bytes;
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
    if (heads / key_heads * step->tokens.count.value > MOST_ROWS)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "Q, of shape %s, has over %d queries for each head of a sequence's cache; "
                        "use krm_attention for a prompt",
                        krm_shape_of(&views[STEP_Q]).text, MOST_ROWS);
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

static krm_status choose_blocks(krm_device *device, decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    uint32_t size = arguments->tokens.head_size, size_class = (size > 64) + (size > 128);
    plan->kernel_size = 64u << size_class;
    uint32_t rows = arguments->group * arguments->tokens.count.value;
    uint32_t row_blocks = (uint32_t)krm_div_up(rows, DECODE_ROWS);
    arguments->block_rows = (uint32_t)krm_div_up(rows, row_blocks);
    plan->sharers = row_blocks * (plan->kernel_size / DECODE_COLUMNS(plan->kernel_size));
    plan->units = (uint64_t)arguments->key_heads.value * plan->sharers;
    plan->shared_bytes = arguments->block_rows * DECODE_QUERY_BYTES(plan->kernel_size) +
                         DECODE_WALKERS * partial_bytes(plan);
    return krm_embedded_kernel(device, variants[SIZE_CLASSES * arguments->cache.type + size_class],
                               &plan->kernel);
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

/* With a block for each CU, all run at once and finish together. */
static uint32_t blocks_wanted(const krm_device_info *info, const decode_plan *plan)
{
    if (info->compute_units < FEW_CUS)
        return 4 * info->compute_units;
    /* Where many blocks share their loads, arithmetic sets the pace, and two keep a CU busier. */
    return plan->sharers > 2 ? 2 * info->compute_units : info->compute_units;
}

static void choose_split(const krm_device_info *info, size_t most_bytes, decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    uint32_t sequences = arguments->tokens.sequences, longest = longest_context(arguments);
    uint64_t slots = most_bytes / plan->units / slot_bytes(plan);
    uint64_t target = KRM_MIN(blocks_wanted(info, plan) / plan->units,
                              (uint64_t)sequences * (longest / DECODE_LEAST_TOKENS));
    target = KRM_MIN(target, slots / 2 + 1);
    /* Equal lengths then get whole shares. */
    if (sequences && target > sequences)
        target -= target % sequences;
    bool splits =
        target > 1 && longest > DECODE_WHOLE_TOKENS && sequences <= DECODE_MOST_SPLIT_SEQUENCES;
    arguments->split.target = splits ? (uint32_t)target : 1;
    arguments->split.slots = 2 * (arguments->split.target - 1);
}

/* The most pieces that all the sequences can have. */
static uint32_t most_pieces(const decode_arguments *arguments)
{
    return arguments->tokens.sequences + arguments->split.target - 1;
}

/* Idle helpers hold registers, so there are fewer unless every block fits on the device at once. */
static krm_status choose_helpers(const krm_device_info *info, decode_plan *plan)
{
    const gemm_chip *chip = krm_gemm_chip(info);
    decode_arguments *arguments = &plan->arguments;
    uint32_t walking = DECODE_WALKERS * chip->wave_size;
    krm_occupancy resident;
    KRM_TRY(krm_kernel_occupancy(plan->kernel, DECODE_MAX_HELPERS + walking, plan->shared_bytes,
                                 &resident));
    uint32_t staging = (arguments->block_rows + 2) * DECODE_ROW_THREADS(plan->kernel_size);
    uint32_t fewer = KRM_MIN((uint32_t)krm_align_up(staging, chip->wave_size), walking);
    uint32_t head_bytes =
        arguments->tokens.head_size * krm_dtype_bytes(plan->step.views[STEP_CACHE_K].dtype);
    if (info->compute_units < FEW_CUS && head_bytes < KRM_CHANNEL_BYTES)
        fewer = chip->wave_size;
    bool fits = plan->units * most_pieces(arguments) <= resident.blocks;
    arguments->helpers = fits ? DECODE_MAX_HELPERS : fewer;
    plan->threads = arguments->helpers + walking;
    return KRM_OK;
}

static void choose_merging(decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    decode_split *split = &arguments->split;
    uint32_t items = arguments->block_rows * DECODE_COLUMNS(plan->kernel_size) / 4;
    split->lanes_log2 = (arguments->helpers >= 2 * items) + (arguments->helpers >= 4 * items);
    split->quick_pieces = DECODE_GATHERED << split->lanes_log2;
    uint32_t worthwhile =
        KRM_MAX(longest_context(arguments) / DECODE_LONG_TOKENS, split->quick_pieces);
    split->fan_in =
        krm_divisor(choose_fan_in(KRM_MIN(split->target, worthwhile), split->quick_pieces,
                                  (uint32_t)krm_div_up(items, arguments->helpers)));
}

static void choose_grid(const krm_device_info *info, decode_plan *plan)
{
    decode_arguments *arguments = &plan->arguments;
    uint64_t tasks = (uint64_t)arguments->key_heads.value * most_pieces(arguments);
    uint32_t dies = krm_dies(krm_gemm_chip(info), info->compute_units);
    uint32_t width = dies * (uint32_t)(tasks / dies / KRM_MAX_GRID_YZ + 1);
    arguments->grid_width = width;
    plan->grid = (krm_dim3){width, plan->sharers, (uint32_t)krm_div_up(tasks, width)};
}

static krm_status make_plan(krm_device *device, const krm_tensor *q, const krm_kv_cache *cache,
                            const krm_tensor *o, const krm_decode_options *options,
                            bool any_workspace, decode_plan *plan)
{
    const krm_device_info *info = krm_device_get_info(device);
    KRM_TRY(describe(device, q, cache, o, options, plan));
    KRM_TRY(choose_blocks(device, plan));
    bool limited = plan->options.workspace && !any_workspace;
    choose_split(info, limited ? plan->options.workspace_bytes : SIZE_MAX, plan);
    KRM_TRY(choose_helpers(info, plan));
    choose_merging(plan);
    choose_grid(info, plan);
    return KRM_OK;
}

static krm_status launch(krm_stream *stream, decode_plan *plan, void *workspace)
{
    decode_arguments *arguments = &plan->arguments;
    if (workspace && arguments->split.slots) {
        arguments->split.partials = workspace;
        arguments->split.counters =
            (uint64_t *)((char *)workspace +
                         plan->units * arguments->split.slots * partial_bytes(plan));
        plan->spans[plan->span_count++] =
            (krm_span){workspace, workspace_bytes(plan), KRM_READ | KRM_WRITE};
    }
    if (arguments->tokens.k.data && arguments->tokens.count.value > MOST_FUSED_TOKENS) {
        KRM_TRY(krm_launch_rope(stream, &plan->step, false));
        arguments->tokens.k.data = NULL;
    }
    krm_launch_desc desc = {sizeof desc,
                            plan->kernel,
                            plan->grid,
                            {plan->threads, 1, 1},
                            plan->shared_bytes,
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
    for (int i = 0; i < SIZE_CLASSES * (CACHE_E4M3_FNUZ + krm_has_fnuz(device)); i++)
        KRM_TRY(krm_embedded_kernel(device, variants[i], &kernel));
    return krm_embedded_kernel(device, &krm_code_rope, &kernel);
}
