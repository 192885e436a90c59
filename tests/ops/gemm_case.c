#include "tests/ops/gemm_case.h"

#include <string.h>

#include "base/util.h"
#include "tests/ops/quantised.h"
#include "tests/seeded.h"

/* Every operand of a call. */
typedef struct call {
    operand all[12];
    size_t count;
    bool usual_terms;
    krm_gemm_options options;
    krm_tensor norm_weight;
    epilogue expected;
    krm_gemm_config configs[KRM_MAX_GEMM_CONFIGS];
} call;

layout random_layout(void)
{
    layout how = random_below(2) ? ROW_MAJOR : COLUMN_MAJOR;
    how.padding = random_below(2) ? random_below(9) : 0;
    how.step = (int64_t[]){2, -1, 1, 1, 1, 1, 1, 1, 1, 1}[random_below(10)];
    return how;
}

bool on_cdna(void)
{
    return !strncmp(krm_device_get_info(device)->chip, "gfx9", 4);
}

size_t input_types(krm_dtype out[6])
{
    krm_dtype e4m3 = on_chip("gfx942") ? KRM_F8_E4M3_FNUZ : KRM_F8_E4M3;
    memcpy(out, (krm_dtype[]){KRM_F16, KRM_BF16, KRM_F32, KRM_I8, e4m3, e4m3 + 1}, 6 * sizeof *out);
    return on_chip("gfx942") || on_chip("gfx950") || on_chip("gfx1201") ? 6 : 4;
}

static operand *add_operand(call *to, krm_dtype type, const int64_t shape[4], layout how,
                            bool random)
{
    operand *made = &to->all[to->count++];
    operand_create(made, type, shape, how);
    if (random)
        array_randomize(&made->host, 1);
    operand_upload(made);
    return made;
}

enum { ALONG_M = 1 << 2, ALONG_N = 1 << 3, ALONG_ALL = 15 };

/* Half of the time, a term of any type. It broadcasts along any axes, or in a call with usual terms
 * along all but `usual_axes`. */
static void maybe_add_term(call *to, const int64_t whole[4], unsigned usual_axes,
                           const krm_tensor **given, const array **expected)
{
    if (random_below(2))
        return;
    int64_t shape[4];
    for (int axis = 0; axis < 4; axis++)
        shape[axis] =
            (to->usual_terms ? usual_axes >> axis & 1 : random_below(3)) ? whole[axis] : 1;
    krm_dtype type = KRM_F16 + random_below(3);
    if (to->usual_terms && usual_axes == ALONG_M)
        type = KRM_F32;
    operand *term =
        add_operand(to, type, shape, to->usual_terms ? ROW_MAJOR : random_layout(), true);
    *given = &term->gpu;
    *expected = &term->host;
}

/* `before` is a copy of what C starts as. */
static void add_epilogue(call *to, const operand *c, const array *before)
{
    krm_gemm_options *given = &to->options;
    epilogue *expected = &to->expected;
    const int64_t *shape = c->host.shape,
                  product[] = {shape[0], shape[1], shape[2], shape[3] << given->gated};
    expected->activation = given->activation = random_below(KRM_SILU + 1);
    expected->beta = given->beta =
        given->gated || random_below(to->usual_terms ? 4 : 2) ? 0 : -0.75f;
    expected->old_c = given->beta != 0 ? before : NULL;
    maybe_add_term(to, product, ALONG_M, &given->a_scale, &expected->a_scale);
    maybe_add_term(to, product, ALONG_N, &given->b_scale, &expected->b_scale);
    maybe_add_term(to, product, ALONG_N, &given->bias, &expected->bias);
    /* The usual path takes one whole matrix, and none with a gate. */
    if (to->usual_terms && (given->gated || given->beta != 0))
        return;
    maybe_add_term(to, shape, ALONG_ALL, &given->multiplier, &expected->multiplier);
    if (to->usual_terms && given->multiplier)
        return;
    maybe_add_term(to, shape, ALONG_ALL, &given->residual, &expected->residual);
    if (!given->residual && random_below(2)) {
        given->residual = &c->gpu;
        expected->residual = before;
    }
}

static void add_norm(call *to, const gemm_case *p)
{
    bool usual = random_below(4);
    operand *weight =
        add_operand(to, usual ? p->input : KRM_F16 + random_below(3), (int64_t[]){1, 1, 1, p->k},
                    usual ? ROW_MAJOR : random_layout(), true);
    to->norm_weight = (krm_tensor){weight->gpu.data, weight->gpu.dtype, 1, weight->gpu.shape + 3,
                                   weight->gpu.strides + 3};
    to->options.norm_weight = &to->norm_weight;
    to->expected.norm_epsilon = to->options.norm_epsilon = random_below(2) ? 0.25f : 1e-6f;
    to->expected.norm_weight = &weight->host;
    to->expected.norm_rounds = !usual || p->m > 4 || p->k == 1 || p->quantised[1];
}

/* Half of the time the op gets a workspace of just the size that it asks for. */
static void choose_config(call *to, const char *wanted)
{
    size_t count;
    to->options.config = wanted && strcmp(wanted, ANY_CONFIG) != 0 ? wanted : NULL;
    assert_ok(krm_gemm_configs(device, &to->all[0].gpu, &to->all[1].gpu, &to->all[2].gpu,
                               &to->options, to->configs, KRM_COUNT(to->configs), &count));
    if (!count || !wanted)
        return;
    const krm_gemm_config *config =
        &to->configs[to->options.config ? 0 : random_below((uint32_t)count)];
    to->options.config = config->name;
    if (config->workspace_bytes && random_below(2)) {
        int64_t shape[] = {1, 1, 1, (int64_t)config->workspace_bytes / 4};
        operand *workspace = &to->all[to->count++];
        operand_create(workspace, KRM_F32, shape, ROW_MAJOR);
        to->options.workspace = workspace->gpu.data;
        to->options.workspace_bytes = config->workspace_bytes;
    }
}

void check_gemm(gemm_case p)
{
    call made = {.options = {.size = sizeof made.options},
                 .usual_terms = p.usual_terms,
                 .expected = {.alpha = 1}};
    made.expected.gated = p.fused && !random_below(4);
    made.options.gated = made.expected.gated;
    if (p.fused && (p.input == KRM_I8 || random_below(2)))
        made.expected.alpha = made.options.alpha = p.input == KRM_I8 ? 3e-5f : -0.3f;
    int64_t b0 = p.batch[0], b1 = p.batch[1];
    int64_t b_shape[] = {p.shared_b ? 1 : b0, p.shared_b ? 1 : b1, p.k, p.n << made.options.gated};
    operand *a = add_operand(&made, p.quantised[0] ? KRM_F32 : p.input,
                             (int64_t[]){b0, b1, p.m, p.k}, p.layouts[0], true);
    operand *b =
        add_operand(&made, p.quantised[1] ? KRM_F32 : p.input, b_shape, p.layouts[1], true);
    operand *c = add_operand(&made, p.output, (int64_t[]){b0, b1, p.m, p.n}, p.layouts[2], p.fused);
    for (int i = 0; i < 2; i++)
        if (p.quantised[i])
            operand_quantise(i ? b : a, 3 - i, p.quantised[i], p.layouts[i],
                             &made.all[made.count++]);
    char *copy = memcpy(test_malloc(c->bytes), c->host_start, c->bytes);
    array before = c->host;
    before.data = copy + ((char *)c->host.data - c->host_start);
    if (p.fused)
        add_epilogue(&made, c, &before);
    if (p.normalised)
        add_norm(&made, &p);
    choose_config(&made, p.config);

    assert_ok(krm_gemm(stream, &a->gpu, &b->gpu, &c->gpu, &made.options));
    operand_download(c);
    deviation error = fused_deviation(&a->host, &b->host, &c->host, &made.expected);
    if (error.of_bound > 1)
        fail_msg("%ld x %ld x %ld of type %d, by %s, is off by %g, %g times the bound", p.m, p.n,
                 p.k, p.input, made.options.config ? made.options.config : "default", error.largest,
                 error.of_bound);
    test_free(copy);
    for (size_t i = 0; i < made.count; i++)
        operand_destroy(&made.all[i]);
}
