/* The kernels for few rows or few columns, and for quantised weights, as methods. */
#include <math.h>

#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm/chips.h"
#include "kernels/gemm/method.h"
#include "kernels/skinny/arguments.h"
#include "kernels/skinny/quantised.h"

static const krm_kernel_source *const sources[2][6 * 2] = {
    {KRM_SKINNY_FORMS(KRM_LIST_VARIANT, gemv)}, {KRM_SKINNY_FORMS(KRM_LIST_VARIANT, skinny)}};

enum {
    VECTOR_ROWS = GEMV_ROWS(true),
    MOST_DENSE_ROWS = 64, /* beyond which only tiles are offered */
    MOST_COLUMNS_LOG2 = 7,
    MOST_THREADS_LOG2 = __builtin_ctz(SKINNY_MAX_THREADS),
    MOST_SHARING_LOG2 = 3,
    MOST_CHANNELS_LOG2 = 5,
    MOST_SHARED_BYTES = 64 << 10,
};

/* The problem as x W^T, whichever of A and B has the few rows. */
typedef struct product {
    const gemm_matrix *x, *w;
    krm_dtype w_type;
    uint32_t m, n;
    bool transposed, normalises;
    skinny_form form;
    uint32_t wave_log2;
} product;

typedef struct geometry {
    bool matrix, large;
    uint32_t columns_log2,
        slices_log2; /* a slice of K goes to a thread, or in a matrix to a wave */
} geometry;

static uint32_t log2_up(uint64_t value)
{
    return value > 1 ? 64 - (uint32_t)__builtin_clzll(value - 1) : 0;
}

static product product_of(const gemm_problem *p)
{
    const gemm_epilogue *e = &p->epilogue;
    bool transposed = p->quantised      ? p->a_is_quantised
                      : p->norm.in_gemv ? p->transposed
                                        : e->n < e->m;
    product s = {.x = transposed ? &p->b : &p->a,
                 .w = transposed ? &p->a : &p->b,
                 .w_type = p->quantised ? p->quantised : p->type,
                 .m = transposed ? e->n : e->m,
                 .n = transposed ? e->m : e->n,
                 .transposed = transposed,
                 .normalises = p->norm.in_gemv,
                 .wave_log2 = p->info->chip[3] == '9' ? 6 : 5};
    s.form = p->quantised                                     ? SKINNY_QUANTISED
             : s.w->row_stride == 1 && s.w->inner_stride != 1 ? SKINNY_COLUMNS
                                                              : SKINNY_DEPTH;
    return s;
}

static uint32_t least_columns_log2(const product *s)
{
    return log2_up(GEMV_COLUMNS(s->form));
}

static uint32_t rows_of(geometry g)
{
    return g.matrix ? SKINNY_MATRIX_ROWS(g.large) : GEMV_ROWS(g.large);
}

static uint32_t threads_log2(const product *s, geometry g)
{
    return g.slices_log2 + (g.matrix ? s->wave_log2 : g.columns_log2 - least_columns_log2(s));
}

/* The lanes of a wave add up their slices before they store them. */
static uint32_t shared_bytes(const product *s, geometry g)
{
    uint32_t groups_log2 = s->form == SKINNY_COLUMNS ? g.columns_log2 - least_columns_log2(s) : 0;
    uint32_t merged_log2 = g.matrix ? 0 : KRM_MIN(g.slices_log2, s->wave_log2 - groups_log2);
    uint32_t each_row = (1u << g.columns_log2) + s->normalises;
    return rows_of(g) * each_row * (uint32_t)sizeof(float) << (g.slices_log2 - merged_log2);
}

static skinny_operand operand_of(const gemm_matrix *matrix, krm_dtype type)
{
    return (skinny_operand){
        matrix->data,
        {krm_bytes_in(type, matrix->batch_stride[0]), krm_bytes_in(type, matrix->batch_stride[1])},
        krm_bytes_in(type, matrix->row_stride),
        krm_bytes_in(type, matrix->inner_stride)};
}

static uint32_t depth_of(const gemm_problem *p, const product *s)
{
    return GEMV_DEPTH(s->form, krm_dtype_bytes(p->type));
}

static uint32_t vector_k_of(const gemm_problem *p, const product *s, geometry g)
{
    bool wide = s->form == SKINNY_QUANTISED ? s->x->inner_stride == 1
                : s->form == SKINNY_DEPTH   ? s->w->inner_stride == 1
                                            : s->n >> g.columns_log2 != 0;
    return wide ? p->k & -depth_of(p, s) : 0;
}

static uint32_t stagger_mask_of(const gemm_problem *p)
{
    uint64_t channels = (uint64_t)p->k * krm_dtype_bytes(p->type) / KRM_CHANNEL_BYTES;
    return channels ? (1u << KRM_MIN(log2_up(channels + 1) - 1, MOST_CHANNELS_LOG2)) - 1 : 0;
}

static krm_status launch(krm_stream *stream, const gemm_problem *p, const gemm_plan *plan,
                         void *workspace)
{
    (void)workspace;
    product s = product_of(p);
    geometry g = {plan->variant & 1, plan->variant & 2, plan->variant >> 2, log2_up(plan->split)};
    uint64_t row_blocks = krm_div_up(s.m, rows_of(g));
    skinny_arguments arguments = {
        .x = operand_of(s.x, p->type),
        .w = operand_of(s.w, s.w_type),
        .x_type = p->type,
        .w_type = s.w_type == KRM_F8_E4M3_FNUZ   ? KRM_F8_E4M3
                  : s.w_type == KRM_F8_E5M2_FNUZ ? KRM_F8_E5M2
                                                 : s.w_type,
        .m = s.m,
        .n = s.n,
        .k = p->k,
        .vector_k = vector_k_of(p, &s, g),
        .threads_log2 = threads_log2(&s, g),
        .columns_log2 = g.columns_log2,
        .sharing_log2 = KRM_MIN(log2_up(row_blocks), MOST_SHARING_LOG2),
        .column_blocks = ((s.n - 1) >> g.columns_log2) + 1,
        .stagger_mask = stagger_mask_of(p),
        .transposed = s.transposed,
        .norm_epsilon = p->norm.epsilon,
        .norm_weight = s.normalises ? p->norm.weight->data : NULL,
        .epilogue = p->epilogue,
    };
    uint64_t blocks =
        krm_align_up(row_blocks, 1u << arguments.sharing_log2) * arguments.column_blocks;
    if (blocks > UINT32_MAX >> arguments.threads_log2)
        return krm_fail(KRM_ERR_UNSUPPORTED, "C is too large for one launch; split it");
    krm_kernel *kernel;
    uint32_t weights = s.form + (p->quantised ? p->quantised - KRM_Q4_0 : 0);
    KRM_TRY(krm_embedded_kernel(p->device, sources[g.matrix][2 * weights + g.large], &kernel));
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {(uint32_t)blocks, p->batch[1], p->batch[0]},
                            {1u << arguments.threads_log2, 1, 1},
                            shared_bytes(&s, g),
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = p->spans,
                            .span_count = p->span_count};
    return krm_launch_ex(stream, &desc, NULL);
}

static void offer(gemm_offers *offers, geometry g, float ns)
{
    static const char *const vector_names[] = {"gemv_4",  "gemv_8",  "gemv_16",
                                               "gemv_32", "gemv_64", "gemv_128"};
    const char *name = !g.matrix ? vector_names[g.columns_log2 - 2]
                       : g.large ? "skinny_32"
                                 : "skinny_16";
    krm_offer(offers,
              (gemm_plan){.kernel = name,
                          .launch = launch,
                          .variant = g.matrix | (uint32_t)g.large << 1 | g.columns_log2 << 2,
                          .split = 1u << g.slices_log2,
                          .ns = ns});
}

/* Of one product in the batch. */
static uint64_t block_count(const product *s, geometry g)
{
    return (((s->n - 1) >> g.columns_log2) + 1) * krm_div_up(s->m, rows_of(g));
}

/* Blocks that the problem makes for each CU, as a power of two that may be negative. */
static int load_log2(const gemm_problem *p, const product *s, geometry g)
{
    return (int)log2_up(block_count(s, g)) + (int)log2_up((uint64_t)p->batch[0] * p->batch[1]) -
           (int)log2_up(p->info->compute_units);
}

static uint32_t clamp(int value, uint32_t least, uint32_t most)
{
    return KRM_MAX(KRM_MIN((uint32_t)KRM_MAX(value, 0), most), least);
}

/* The two lanes that share a quantised group are a slice each. */
static uint32_t least_slices_log2(const product *s)
{
    return s->form == SKINNY_QUANTISED;
}

static uint32_t useful_slices_log2(const gemm_problem *p, const product *s)
{
    return KRM_MAX(log2_up(p->k / depth_of(p, s)), least_slices_log2(s));
}

static geometry best_vector(const gemm_problem *p, const product *s)
{
    uint32_t least = least_columns_log2(s), useful = useful_slices_log2(p, s);
    uint32_t most = clamp((int)log2_up(s->n + 1ull) - 1, least, MOST_COLUMNS_LOG2);
    geometry g = {.large = s->m > 1, .columns_log2 = least};
    int wanted = (int)s->wave_log2 + 3 - load_log2(p, s, g); /* 8 waves for each CU */
    if (s->form == SKINNY_COLUMNS) {
        /* A block takes whole cache lines, unless that leaves most CUs idle. */
        uint32_t line = 7 - log2_up(krm_dtype_bytes(p->type));
        g.columns_log2 = KRM_MIN(line, most);
        if (load_log2(p, s, g) < -1)
            g.columns_log2 = KRM_MIN(line - 1, most);
        g.slices_log2 = clamp(KRM_MAX(wanted, 4), 0,
                              KRM_MIN(useful, MOST_THREADS_LOG2 - (g.columns_log2 - least)));
    } else {
        g.slices_log2 = clamp(KRM_MAX(wanted, (int)s->wave_log2), least_slices_log2(s),
                              KRM_MIN(useful, MOST_THREADS_LOG2));
        g.columns_log2 =
            clamp((int)(s->wave_log2 + 2 + least - g.slices_log2), least, most); /* 4 waves */
    }
    return g;
}

static geometry matrix_of(const product *s, bool large)
{
    return (geometry){true, large, log2_up(SKINNY_MATRIX_COLUMNS(s->form, large)), 0};
}

static uint32_t most_waves_log2(const gemm_problem *p, const product *s)
{
    return KRM_MIN(log2_up(p->k / SKINNY_MATRIX_DEPTH), MOST_THREADS_LOG2 - s->wave_log2);
}

static geometry best_matrix(const gemm_problem *p, const product *s)
{
    geometry g = matrix_of(s, s->m > 16);
    if (load_log2(p, s, g) < 0)
        g = matrix_of(s, false);
    /* Before RDNA4 a lane reads a line in eight loads, and more waves would evict it in between. */
    int per_cu_log2 =
        p->info->chip[3] == '1' && p->info->chip[4] < '2' ? 4 - (g.large && !p->quantised) : 5;
    g.slices_log2 = clamp(per_cu_log2 - load_log2(p, s, g), 0, most_waves_log2(p, s));
    g.slices_log2 -= shared_bytes(s, g) > MOST_SHARED_BYTES;
    return g;
}

static bool suits_matrix(const gemm_problem *p, const product *s)
{
    return krm_dtype_bytes(p->type) == 2 && p->k >= SKINNY_MATRIX_DEPTH && s->m > 1 &&
           !s->normalises && s->x->inner_stride == 1 &&
           (s->form == SKINNY_COLUMNS ? s->n >= 32 : s->w->inner_stride == 1);
}

static void offer_other(gemm_offers *offers, const product *s, geometry g, geometry best)
{
    bool is_best = g.matrix == best.matrix && g.large == best.large &&
                   g.columns_log2 == best.columns_log2 && g.slices_log2 == best.slices_log2;
    if (!is_best && shared_bytes(s, g) <= MOST_SHARED_BYTES)
        offer(offers, g, INFINITY);
}

static void offer_others(const gemm_problem *p, const product *s, geometry best,
                         gemm_offers *offers)
{
    uint32_t least = least_columns_log2(s), useful = useful_slices_log2(p, s);
    for (uint32_t columns = least; columns <= MOST_COLUMNS_LOG2 && s->m <= 4 * VECTOR_ROWS;
         columns++) {
        for (uint32_t threads = 7; threads <= MOST_THREADS_LOG2; threads++) {
            geometry g = {false, s->m > 1, columns, threads - (columns - least)};
            if (g.slices_log2 <= useful && (s->n >> columns || columns == least))
                offer_other(offers, s, g, best);
        }
    }
    for (int large = 0; large <= (s->m > 8) && suits_matrix(p, s); large++)
        for (geometry g = matrix_of(s, large); g.slices_log2 <= most_waves_log2(p, s);
             g.slices_log2++)
            offer_other(offers, s, g, best);
}

/* With enough blocks to take all that memory delivers, no kernel is faster. With fewer, one CU's
 * rate decides whether tiles that split K between blocks do better. */
static float estimate_ns(const gemm_problem *p, const product *s, geometry g)
{
    const float cu_bytes_per_ns = 50;
    if (s->m > (g.matrix ? SKINNY_MATRIX_ROWS(true) : 2 * VECTOR_ROWS))
        return INFINITY;
    float blocks = (float)block_count(s, g) * (float)p->batch[0] * (float)p->batch[1];
    if (blocks * cu_bytes_per_ns >= krm_gemm_chip(p->info)->bytes_per_ns)
        return 0;
    return (float)(krm_bytes_in(s->w_type, p->k) << g.columns_log2) / cu_bytes_per_ns;
}

void krm_offer_skinny(const gemm_problem *p, gemm_offers *offers)
{
    if ((!p->quantised && KRM_MIN(p->epilogue.m, p->epilogue.n) > MOST_DENSE_ROWS) ||
        krm_gemm_element(krm_gemm_chip(p->info), p->type) == GEMM_ELEMENTS)
        return;
    product s = product_of(p);
    /* CDNA's vector unit falls behind its memory with even two rows. */
    bool matrix = (s.m > VECTOR_ROWS || s.wave_log2 == 6) && suits_matrix(p, &s);
    geometry best = matrix ? best_matrix(p, &s) : best_vector(p, &s);
    offer(offers, best, estimate_ns(p, &s, best));
    if (offers->wants_all)
        offer_others(p, &s, best, offers);
}
