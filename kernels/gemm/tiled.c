/* Offers and launches the tiled GEMM kernels. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm/access.h"
#include "kernels/gemm/cut.h"
#include "kernels/gemm/method.h"

/* Tiles start on this many channels. More would share less in the caches. */
#define STAGGERED_STARTS 4

#define GEMM_SIZES(type) \
    &krm_code_gemm_##type##_64, &krm_code_gemm_##type##_128, &krm_code_gemm_##type##_256
static const krm_kernel_source *const sources[GEMM_ELEMENTS][GEMM_TILES] = {
    {GEMM_SIZES(f16), &krm_code_gemm_f16_128x64},
    {GEMM_SIZES(bf16), &krm_code_gemm_bf16_128x64},
    {GEMM_SIZES(f32)},
    {GEMM_SIZES(i8)},
    {GEMM_SIZES(e4m3)},
    {GEMM_SIZES(e5m2)},
};

/* NULL if the chip has no such kernel. */
static const krm_kernel_source *source_of(const gemm_chip *chip, uint32_t variant)
{
    bool exists = chip->rate[variant / GEMM_TILES] > 0 && krm_gemm_tile(chip, variant)->name;
    return exists ? sources[variant / GEMM_TILES][variant % GEMM_TILES] : NULL;
}

static size_t partial_bytes(const gemm_cut *c, uint32_t parts)
{
    return c->rest * parts * sizeof(float) << c->tile->m_shift << c->tile->n_shift;
}

/* The tiles that share an L2 at one time read least if they make a square. */
static gemm_tiling tiling_of(const gemm_cut *c, uint32_t whole, uint32_t parts)
{
    uint32_t rows = (uint32_t)c->rows, columns = (uint32_t)c->columns;
    float side =
        sqrtf(krm_cut_together(c, parts) / (float)(1u << (c->tile->m_shift - c->tile->n_shift)));
    uint32_t bands = KRM_MAX((uint32_t)((float)rows / side + 0.5f), 1);
    uint32_t height = (rows + bands - 1) / bands, last_band = (rows - 1) / height;
    return (gemm_tiling){.band = krm_divisor(height * columns),
                         .height = krm_divisor(height),
                         .last_height = krm_divisor(rows - last_band * height),
                         .last_band = last_band,
                         .whole = whole,
                         .split = rows * columns - whole,
                         .parts = krm_divisor(parts)};
}

static krm_status launch_packed(krm_stream *stream, const gemm_problem *p,
                                const krm_kernel_source *source, uint64_t blocks, uint32_t threads,
                                const void *arguments, size_t size, const krm_span *spans,
                                size_t span_count)
{
    krm_kernel *kernel;
    KRM_TRY(krm_embedded_kernel(p->device, source, &kernel));
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {(uint32_t)blocks, p->batch[1], p->batch[0]},
                            {threads, 1, 1},
                            .packed_args = arguments,
                            .packed_size = size,
                            .spans = spans,
                            .span_count = span_count,
                            .unwatched = 1};
    return krm_launch_ex(stream, &desc, NULL);
}

static krm_status launch(krm_stream *stream, const gemm_problem *p, const gemm_plan *plan,
                         void *workspace)
{
    const gemm_chip *chip = krm_gemm_chip(p->info);
    gemm_cut c = krm_cut(p, chip, plan->variant);
    const gemm_tile *tile = c.tile;
    bool splits = plan->split > 1, reduces = splits && !krm_cut_joins(&c, plan->split);
    uint64_t tiles = c.rows * c.columns, whole = splits ? c.whole : tiles;
    uint64_t blocks = whole + (tiles - whole) * plan->split;
    uint32_t threads = GEMM_THREADS(1u << tile->n_shift, chip->wave_size);
    if (blocks > UINT32_MAX / threads)
        return krm_fail(KRM_ERR_UNSUPPORTED, "C has too many elements for one launch; split it");

    gemm_arguments arguments = {
        p->a,
        p->b,
        tiling_of(&c, (uint32_t)whole, plan->split),
        .k = p->k,
        .part_k = (uint32_t)krm_div_up(c.passes, plan->split) * c.depth,
        .die_shift = (uint32_t)__builtin_ctz(c.dies),
        .epilogue = p->epilogue,
    };
    arguments.tiling.batch_width = p->batch[1];
    arguments.tiling.partials = workspace;
    if (splits && !reduces)
        arguments.arrivals = (uint64_t *)((char *)workspace + partial_bytes(&c, plan->split));
    arguments.output = krm_plan_output(p, &arguments.packed);
    krm_plan_loads(p, &arguments);
    if (krm_crowds_channels(p))
        arguments.stagger[c.columns >= c.rows] = STAGGERED_STARTS - 1;

    /* Only blocks that finish a tile reach the epilogue's tensors. */
    krm_span spans[1 + GEMM_MAX_SPANS] = {{workspace, plan->workspace_bytes, KRM_READ | KRM_WRITE}};
    memcpy(spans + 1, p->spans, p->span_count * sizeof *spans);
    KRM_TRY(launch_packed(stream, p, source_of(chip, plan->variant), blocks, threads, &arguments,
                          sizeof arguments, spans + !splits,
                          splits + (whole || !reduces ? p->span_count : p->input_span_count)));
    if (!reduces)
        return KRM_OK;
    gemm_reduce_arguments reduce = {arguments.tiling, tile->m_shift, tile->n_shift,
                                    p->type == KRM_I8, p->epilogue};
    spans[p->input_span_count] = (krm_span){workspace, plan->workspace_bytes, KRM_READ};
    return launch_packed(stream, p, &krm_code_gemm_reduce,
                         ((tiles - whole) << tile->m_shift << tile->n_shift) / GEMM_REDUCE_ELEMENTS,
                         GEMM_REDUCE_THREADS, &reduce, sizeof reduce, spans + p->input_span_count,
                         1 + p->span_count - p->input_span_count);
}

/* Returns the least estimate so far, which a split must have a chance of beating. */
static float offer_splits(const gemm_cut *c, gemm_plan plan, float best_ns, gemm_offers *offers)
{
    static const uint32_t splits[] = {2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64};
    if (!c->rest || (!offers->wants_all && krm_cut_balanced_ns(c) >= best_ns))
        return best_ns;
    for (size_t i = 0; i < KRM_COUNT(splits); i++) {
        plan.split = splits[i];
        if (2 * plan.split > c->passes ||
            c->rest * plan.split > 4 * (uint64_t)c->units * c->tile->resident)
            break;
        if ((plan.split - 1) * ((c->passes + plan.split - 1) / plan.split) >= c->passes)
            continue; /* the last part would be empty */
        plan.ns = krm_cut_ns(c, plan.split);
        plan.workspace_bytes =
            partial_bytes(c, plan.split) + krm_align_up(c->rest * sizeof(uint64_t), 16);
        if (offers->wants_all || plan.ns < best_ns)
            krm_offer(offers, plan);
        if (plan.workspace_bytes <= offers->workspace_limit)
            best_ns = KRM_MIN(best_ns, plan.ns);
    }
    return best_ns;
}

void krm_offer_tiled(const gemm_problem *p, gemm_offers *offers)
{
    const gemm_chip *chip = krm_gemm_chip(p->info);
    gemm_element element = p->quantised ? GEMM_ELEMENTS : krm_gemm_element(chip, p->type);
    float best_ns = offers->count ? offers->plans[0].ns : INFINITY;
    if (best_ns == 0 && !offers->wants_all)
        return;
    for (uint32_t size = 0; element != GEMM_ELEMENTS && size < GEMM_TILES; size++) {
        uint32_t variant = element * GEMM_TILES + size;
        if (!source_of(chip, variant))
            continue;
        gemm_cut c = krm_cut(p, chip, variant);
        gemm_plan plan = {c.tile->name, launch, variant, 1, 0, krm_cut_ns(&c, 1)};
        krm_offer(offers, plan);
        best_ns = offer_splits(&c, plan, KRM_MIN(best_ns, plan.ns), offers);
    }
}

krm_status krm_prepare_tiled(krm_device *device)
{
    const gemm_chip *chip = krm_gemm_chip(krm_device_get_info(device));
    krm_kernel *kernel;
    for (uint32_t i = 0; i < GEMM_ELEMENTS * GEMM_TILES; i++)
        if (source_of(chip, i))
            KRM_TRY(krm_embedded_kernel(device, source_of(chip, i), &kernel));
    return krm_embedded_kernel(device, &krm_code_gemm_reduce, &kernel);
}
