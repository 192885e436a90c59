/* The tiled GEMM kernels, as methods. */
#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm_kernel.h"
#include "kernels/gemm_method.h"

static const krm_kernel_source *const variants[] = {KRM_GEMM_VARIANTS(KRM_LIST_VARIANT)};

/* Lowers `vector_k` to what 128-bit loads can take of this operand. True if they run along its
 * rows, and false if along K. */
static bool plan_loads(const gemm_matrix *operand, uint32_t rows, uint32_t k, uint32_t *vector_k)
{
    int64_t row_stride = operand->row_stride, k_stride = operand->inner_stride;
    bool along_k = k_stride == 1 && row_stride >= 0 && row_stride <= KRM_MAX_TILE_STRIDE;
    /* A load that starts in one step of K could end half a dword past the last step. */
    bool straddles = k_stride % 2 && k_stride < 8 && k_stride != rows;
    bool along_rows = !along_k && (row_stride == 1 || rows == 1) && k_stride > 0 &&
                      k_stride <= KRM_MAX_TILE_STRIDE && !straddles;
    /* An odd number of rows reads one element further, which the last K must not do. */
    uint32_t usable = along_k ? k : along_rows ? k - rows % 2 : 0;
    *vector_k = KRM_MIN(*vector_k, usable / 8 * 8);
    return along_rows;
}

static uint64_t tile_count(const gemm_problem *p, uint32_t side)
{
    return krm_div_up(p->epilogue.m, side) * krm_div_up(p->epilogue.n, side);
}

static krm_status launch(krm_stream *stream, const gemm_problem *p, const gemm_plan *plan,
                         void *workspace)
{
    (void)workspace;
    gemm_arguments arguments = {p->a, p->b, p->k, UINT32_MAX, p->epilogue};
    bool a_along_rows = plan_loads(&p->a, p->epilogue.m, p->k, &arguments.vector_k);
    bool b_along_rows = plan_loads(&p->b, p->epilogue.n, p->k, &arguments.vector_k);
    uint64_t tiles = tile_count(p, plan->variant ? GEMM_LARGE_SIDE : GEMM_SMALL_SIDE);
    if (tiles > UINT32_MAX / GEMM_THREADS)
        return krm_fail(KRM_ERR_UNSUPPORTED, "C is too large for one launch; split it");
    size_t variant =
        (p->type == KRM_BF16) * 8u + plan->variant * 4u + a_along_rows * 2u + b_along_rows;
    krm_kernel *kernel;
    KRM_TRY(krm_kernel_get(p->device, variants[variant], &kernel));
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {(uint32_t)tiles, p->batch[1], p->batch[0]},
                            {GEMM_THREADS, 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = p->spans,
                            .span_count = p->span_count};
    return krm_launch_ex(stream, &desc, NULL);
}

void krm_offer_tiled(const gemm_problem *p, gemm_offers *offers)
{
    if (krm_dtype_bytes(p->type) != 2)
        return;
    /* Large tiles halve the loads, but only pay if they are filled and every CU gets one. */
    bool large =
        KRM_MIN(p->epilogue.m, p->epilogue.n) > GEMM_SMALL_SIDE &&
        tile_count(p, GEMM_LARGE_SIDE) * p->batch[0] * p->batch[1] >= p->info->compute_units;
    float work = (float)tile_count(p, GEMM_SMALL_SIDE) * (float)p->k + 5000;
    krm_offer(offers, (gemm_plan){"64x64", launch, 0, 1, 0, work});
    krm_offer(offers, (gemm_plan){"128x128", launch, 1, 1, 0, work * (large ? 0.75f : 2)});
}
