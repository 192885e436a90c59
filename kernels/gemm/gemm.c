/* Chooses how to run a GEMM. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kernels/gemm/method.h"
#include "kernels/gemm/tuning.h"

static krm_gemm_config config_of(const gemm_problem *p, const gemm_plan *plan)
{
    krm_gemm_config config = {.workspace_bytes = p->norm.copy_bytes + plan->workspace_bytes};
    snprintf(config.name, sizeof config.name, plan->split > 1 ? "%s/%u" : "%s", plan->kernel,
             plan->split);
    return config;
}

static gemm_plan *find_named(gemm_offers *offers, const char *name)
{
    const char *slash = strchrnul(name, '/');
    size_t length = (size_t)(slash - name);
    char *end = NULL;
    unsigned long split = *slash ? strtoul(slash + 1, &end, 10) : 1;
    if (end && *end)
        return NULL;
    for (gemm_plan *plan = offers->plans; plan < offers->plans + offers->count; plan++)
        if (plan->split == split && !strncmp(plan->kernel, name, length) && !plan->kernel[length])
            return plan;
    return NULL;
}

static gemm_plan *find_fastest(gemm_offers *offers)
{
    gemm_plan *best = offers->plans;
    for (gemm_plan *plan = best + 1; plan < offers->plans + offers->count; plan++)
        if (plan->ns < best->ns)
            best = plan;
    return best;
}

/* Leaves the chosen plan first. */
static krm_status choose(const gemm_problem *p, bool wants_all, gemm_offers *offers)
{
    const char *name = p->forced ? p->forced : krm_tuned_config(p);
    offers->wants_all = wants_all || name;
    if (p->norm.copy_bytes > p->workspace_limit)
        return krm_fail(KRM_ERR_INVALID,
                        "the workspace is %zu bytes, and the normalised copy of A needs %zu; "
                        "enlarge it, or pass none",
                        p->workspace_limit, p->norm.copy_bytes);
    offers->workspace_limit = p->workspace_limit - p->norm.copy_bytes;
    offers->count = 0;
    krm_offer_skinny(p, offers);
    if (!p->quantised && !p->norm.in_gemv)
        krm_offer_tiled(p, offers);
    if (!offers->count)
        return krm_fail(KRM_ERR_UNSUPPORTED, "%s cannot multiply %s; convert A and B to fp16",
                        p->info->chip, krm_dtype_name(p->type));
    gemm_plan *chosen = name ? find_named(offers, name) : NULL;
    if (!chosen && !p->forced)
        chosen = find_fastest(offers);
    if (!chosen)
        return krm_fail(KRM_ERR_INVALID,
                        "no configuration \"%.40s\" suits this GEMM and its workspace; take a name "
                        "from krm_gemm_configs",
                        p->forced);
    gemm_plan first = offers->plans[0];
    offers->plans[0] = *chosen;
    *chosen = first;
    return KRM_OK;
}

/* The batches are a grid's Y and Z. So many of them fill any chip, so K is never split between
 * blocks here, and the launches need no workspace. */
static krm_status launch_in_pieces(krm_stream *stream, const gemm_problem *p, const gemm_plan *plan)
{
    for (uint32_t outer = 0; outer < p->batch[0]; outer += KRM_MAX_GRID_YZ) {
        for (uint32_t inner = 0; inner < p->batch[1]; inner += KRM_MAX_GRID_YZ) {
            gemm_problem piece = krm_gemm_batches(p, (uint32_t[]){outer, inner}, KRM_MAX_GRID_YZ);
            KRM_TRY(plan->launch(stream, &piece, plan, NULL));
        }
    }
    return KRM_OK;
}

static krm_status launch(krm_stream *stream, gemm_problem *p, const gemm_plan *plan,
                         char *workspace)
{
    if (p->norm.copy_bytes) {
        KRM_TRY(krm_make_normalised_copy(stream, &p->norm, workspace));
        (p->transposed ? &p->b : &p->a)->data = workspace;
        p->spans[0] = (krm_span){workspace, p->norm.copy_bytes, KRM_READ};
        workspace += p->norm.copy_bytes;
    }
    if (KRM_MAX(p->batch[0], p->batch[1]) > KRM_MAX_GRID_YZ)
        return launch_in_pieces(stream, p, plan);
    return plan->launch(stream, p, plan, workspace);
}

static krm_status run(krm_stream *stream, gemm_problem *p, const gemm_plan *plan)
{
    size_t bytes = p->norm.copy_bytes + plan->workspace_bytes;
    if (p->workspace || !bytes)
        return launch(stream, p, plan, p->workspace);
    void *workspace;
    KRM_TRY(krm_malloc_async(stream, bytes, &workspace));
    krm_status launched = launch(stream, p, plan, workspace);
    krm_status freed = krm_free_async(stream, workspace);
    return launched ? launched : freed;
}

krm_status krm_gemm(krm_stream *stream, const krm_tensor *a, const krm_tensor *b,
                    const krm_tensor *c, const krm_gemm_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device)
        return krm_null_argument(__func__);
    gemm_problem problem;
    KRM_TRY(krm_describe_gemm(device, a, b, c, options, &problem));
    if (problem.empty)
        return KRM_OK;
    gemm_offers offers;
    KRM_TRY(choose(&problem, false, &offers));
    return run(stream, &problem, offers.plans);
}

krm_status krm_gemm_configs(krm_device *device, const krm_tensor *a, const krm_tensor *b,
                            const krm_tensor *c, const krm_gemm_options *options,
                            krm_gemm_config *out, size_t capacity, size_t *out_count)
{
    if (out_count)
        *out_count = 0;
    if (!device || !out || !out_count)
        return krm_null_argument(__func__);
    gemm_problem problem;
    KRM_TRY(krm_describe_gemm(device, a, b, c, options, &problem));
    if (problem.empty)
        return KRM_OK;
    gemm_offers offers;
    KRM_TRY(choose(&problem, true, &offers));
    *out_count = KRM_MIN(capacity, offers.count);
    for (size_t i = 0; i < *out_count; i++)
        out[i] = config_of(&problem, &offers.plans[i]);
    return KRM_OK;
}
