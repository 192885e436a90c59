/* Plans and launches the tiled GEMM kernels. */
#include <string.h>

#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm/chips.h"
#include "kernels/gemm/gemm_kernel.h"
#include "kernels/gemm/method.h"

static const krm_kernel_source *const variants[] = {KRM_GEMM_VARIANTS(KRM_LIST_VARIANT)};

/* 256 such rows span 2 GiB, the most that a load's offset reaches. */
#define MAX_STRIDE_BYTES ((int64_t)1 << 23)

/* Gives true if 128-bit loads run along the operand's rows, and lowers `loaded_k` to what they can
 * take. The rules are those of krm_tile_load(). */
static bool plan_loads(const gemm_matrix *operand, uint32_t rows, uint32_t k, int64_t bytes,
                       uint32_t *loaded_k)
{
    int64_t row_stride = operand->row_stride * bytes, k_stride = operand->inner_stride * bytes;
    bool along_k = k_stride == bytes && row_stride >= 0 && row_stride < MAX_STRIDE_BYTES;
    bool along_rows = !along_k && (row_stride == bytes || rows == 1) && k_stride >= 8 &&
                      k_stride < MAX_STRIDE_BYTES;
    uint32_t usable = along_k ? k : along_rows ? k - (k && (rows * bytes | k_stride) % 4) : 0;
    /* Along K it must be whole chunks, whichever operand lowers it. */
    if (usable < k || along_k)
        usable -= usable % (uint32_t)(16 / bytes);
    *loaded_k = KRM_MIN(*loaded_k, usable);
    return along_rows;
}

static gemm_output plan_output(const gemm_problem *p)
{
    const gemm_epilogue *e = &p->epilogue;
    if (e->term_types || e->activation || e->gated || e->alpha != 1 || e->c.inner_stride != 1 ||
        e->n % 8 || (p->type == KRM_I8 && e->c_type != KRM_I32))
        return GEMM_FINISHED;
    bool near = e->c.row_stride >= e->n && 2 * e->c.row_stride < MAX_STRIDE_BYTES;
    return near && e->c_type == p->type && p->type <= KRM_BF16 ? GEMM_NARROWED : GEMM_STORED;
}

static uint64_t tiles_along(uint32_t length, uint32_t shift)
{
    return ((uint64_t)length + (1u << shift) - 1) >> shift;
}

/* A problem, cut into tiles of one size. */
typedef struct cut {
    const gemm_tile *tile;
    uint64_t rows, columns, batches;
    uint32_t depth, passes; /* of the loop: its elements of K, and their number */
    uint64_t whole; /* of one batch's tiles, those that fill the chip some number of times */
} cut;

static uint32_t units_of(const gemm_problem *p, const gemm_tile *tile)
{
    return (uint32_t)krm_div_up(p->info->compute_units, tile->unit_cus);
}

static cut cut_of(const gemm_problem *p, const gemm_chip *chip, const gemm_tile *tile)
{
    cut c = {tile, tiles_along(p->epilogue.m, tile->m_shift),
             tiles_along(p->epilogue.n, tile->n_shift),
             .batches = (uint64_t)p->batch[0] * p->batch[1]};
    c.depth = GEMM_DEPTH_BYTES(1u << tile->n_shift, chip->wave_size) / krm_dtype_bytes(p->type);
    c.passes = (uint32_t)krm_div_up(p->k, c.depth);
    uint64_t tiles = c.rows * c.columns, round = (uint64_t)units_of(p, tile) * tile->resident;
    c.whole = c.batches == 1 ? tiles - tiles % round : tiles * c.batches < round ? 0 : tiles;
    return c;
}

static krm_status launch_packed(krm_stream *stream, const gemm_problem *p,
                                const krm_kernel_source *source, uint64_t blocks, uint32_t threads,
                                const void *arguments, size_t size, const krm_span *spans,
                                size_t span_count)
{
    if (blocks > UINT32_MAX / threads)
        return krm_fail(KRM_ERR_UNSUPPORTED, "C has too many elements for one launch; split it");
    krm_kernel *kernel;
    KRM_TRY(krm_kernel_get(p->device, source, &kernel));
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {(uint32_t)blocks, p->batch[1], p->batch[0]},
                            {threads, 1, 1},
                            .packed_args = arguments,
                            .packed_size = size,
                            .spans = spans,
                            .span_count = span_count};
    return krm_launch_ex(stream, &desc, NULL);
}

static krm_status launch(krm_stream *stream, const gemm_problem *p, const gemm_plan *plan,
                         void *workspace)
{
    const gemm_chip *chip = krm_gemm_chip(p->info);
    cut c = cut_of(p, chip, krm_gemm_tile(chip, plan->variant));
    uint32_t bytes = krm_dtype_bytes(p->type),
             dies = chip->die_cus ? p->info->compute_units / chip->die_cus : 1;
    uint64_t tiles = c.rows * c.columns, whole = plan->split > 1 ? c.whole : tiles;
    gemm_arguments arguments = {
        p->a,
        p->b,
        {(uint32_t)c.rows, (uint32_t)c.columns, 10 - c.tile->m_shift, (uint32_t)whole, plan->split,
         p->batch[1], workspace},
        .k = p->k,
        .loaded_k = p->k,
        .output = plan_output(p),
        .part_k = (uint32_t)krm_div_up(c.passes, plan->split) * c.depth,
        .die_shift = dies ? (uint32_t)__builtin_ctz(dies) : 0,
        .epilogue = p->epilogue,
    };
    if (plan_loads(&p->a, p->epilogue.m, p->k, bytes, &arguments.loaded_k))
        arguments.orders |= GEMM_A_ALONG_ROWS;
    if (plan_loads(&p->b, p->epilogue.n, p->k, bytes, &arguments.loaded_k))
        arguments.orders |= GEMM_B_ALONG_ROWS;

    /* Only the blocks of whole tiles reach the epilogue's tensors. */
    krm_span spans[1 + GEMM_MAX_SPANS] = {{workspace, plan->workspace_bytes, KRM_WRITE}};
    memcpy(spans + 1, p->spans, p->span_count * sizeof *spans);
    bool splits = plan->split > 1;
    KRM_TRY(launch_packed(stream, p, variants[plan->variant], whole + (tiles - whole) * plan->split,
                          GEMM_THREADS(1u << c.tile->n_shift, chip->wave_size), &arguments,
                          sizeof arguments, spans + !splits,
                          splits + (whole ? p->span_count : p->input_span_count)));
    if (!splits)
        return KRM_OK;
    gemm_reduce_arguments reduce = {arguments.tiling, c.tile->m_shift, c.tile->n_shift,
                                    p->type == KRM_I8, p->epilogue};
    spans[p->input_span_count] = (krm_span){workspace, plan->workspace_bytes, KRM_READ};
    return launch_packed(stream, p, &krm_code_gemm_reduce,
                         ((tiles - whole) << c.tile->m_shift << c.tile->n_shift) /
                             GEMM_REDUCE_ELEMENTS,
                         GEMM_REDUCE_THREADS, &reduce, sizeof reduce, spans + p->input_span_count,
                         1 + p->span_count - p->input_span_count);
}

/* For a unit to run `blocks` of `passes` each, when a pass multiplies for `work` cycles. */
static float cycles_of(const gemm_tile *tile, float work, uint64_t blocks, uint32_t passes)
{
    float rounds = (float)krm_div_up(blocks, tile->resident);
    float busy = (float)blocks * work / tile->efficiency,
          waiting = rounds * (work + tile->lone_cycles);
    return (float)passes * KRM_MAX(busy, waiting) + rounds * tile->edge_cycles;
}

static void offer_tile(const gemm_problem *p, const gemm_chip *chip, gemm_element element,
                       uint32_t size, gemm_offers *offers)
{
    static const uint32_t splits[] = {2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64};
    const gemm_tile *tile = krm_gemm_tile(chip, element * GEMM_TILES + size);
    cut c = cut_of(p, chip, tile);
    uint32_t units = units_of(p, tile), passes = c.passes, bytes = krm_dtype_bytes(p->type);
    uint32_t area = 1u << (tile->m_shift + tile->n_shift);
    uint64_t tiles = c.rows * c.columns * c.batches, rest = tiles - c.whole * c.batches;
    float work = (float)(area * c.depth) / (chip->rate[element] * (float)tile->unit_cus);
    float m = (float)p->epilogue.m, n = (float)p->epilogue.n, batches = (float)c.batches;
    float memory_ns =
        batches * ((m + n) * (float)p->k * (float)bytes + 2 * m * n) / chip->bytes_per_ns;

    gemm_plan plan = {tile->name, launch, element * GEMM_TILES + size, 1, 0, 0};
    float ns = cycles_of(tile, work, krm_div_up(tiles, units), passes) / chip->ghz;
    plan.ns = KRM_MAX(ns, memory_ns);
    krm_offer(offers, plan);

    /* A split cannot beat perfect balance, and costs a second launch. */
    float balanced_ns =
        (float)tiles / (float)units * (float)passes * work / tile->efficiency / chip->ghz;
    if (!offers->wants_all && KRM_MAX(balanced_ns, memory_ns) + 2 * chip->launch_ns >= plan.ns)
        return;
    float whole_cycles = cycles_of(tile, work, c.whole / units, passes);
    float part_bytes = 4 * m * n * batches * (float)rest / (float)tiles;
    for (size_t i = 0; rest && i < KRM_COUNT(splits); i++) {
        plan.split = splits[i];
        if (2 * plan.split > passes || rest * plan.split > 4 * (uint64_t)units * tile->resident)
            break;
        uint32_t part = (passes + plan.split - 1) / plan.split;
        if ((plan.split - 1) * part >= passes)
            continue; /* the last part would be empty */
        ns = (whole_cycles + cycles_of(tile, work, krm_div_up(rest * plan.split, units), part)) /
             chip->ghz;
        plan.ns = KRM_MAX(ns, memory_ns) + 2 * chip->launch_ns +
                  part_bytes * (float)plan.split / chip->bytes_per_ns;
        plan.workspace_bytes = rest * plan.split * area * sizeof(float);
        krm_offer(offers, plan);
    }
}

void krm_offer_tiled(const gemm_problem *p, gemm_offers *offers)
{
    const gemm_chip *chip = krm_gemm_chip(p->info);
    gemm_element element = p->quantised ? GEMM_ELEMENTS : krm_gemm_element(chip, p->type);
    for (uint32_t size = 0; element != GEMM_ELEMENTS && size < GEMM_TILES; size++)
        if (krm_gemm_tile(chip, element * GEMM_TILES + size)->name)
            offer_tile(p, chip, element, size, offers);
}

krm_status krm_prepare_tiled(krm_device *device)
{
    const gemm_chip *chip = krm_gemm_chip(krm_device_get_info(device));
    krm_kernel *kernel;
    for (uint32_t i = 0; i < KRM_COUNT(variants); i++)
        if (chip->rate[i / GEMM_TILES] > 0 && krm_gemm_tile(chip, i)->name)
            KRM_TRY(krm_kernel_get(device, variants[i], &kernel));
    return krm_kernel_get(device, &krm_code_gemm_reduce, &kernel);
}
