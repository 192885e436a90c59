/* Checks a GEMM's arguments, and describes it for the kernels. */
#include "kernels/gemm/problem.h"

#include "base/options.h"
#include "base/util.h"
#include "kernels/skinny/quantised.h"

enum { ROWS = 2, COLUMNS = 3 };

static bool is_float(krm_dtype dtype)
{
    return dtype <= KRM_F32;
}

static krm_status check_types(const krm_view *a, const krm_view *b, const krm_view *c)
{
    if (krm_is_quantised(a->dtype) || krm_is_quantised(b->dtype))
        KRM_TRY(krm_check_quantised(a, b));
    else if (a->dtype != b->dtype)
        return krm_fail(KRM_ERR_INVALID, "A is %s and B is %s; convert one to the other's type",
                        krm_dtype_name(a->dtype), krm_dtype_name(b->dtype));
    if (!is_float(c->dtype) && (c->dtype != KRM_I32 || a->dtype != KRM_I8))
        return krm_fail(KRM_ERR_INVALID,
                        "C is %s; make it fp16, bf16 or fp32, or int32 if A and B are int8",
                        krm_dtype_name(c->dtype));
    return KRM_OK;
}

/* Also gives the shape of the product, which a gate then halves. */
static krm_status check_shapes(const krm_view *a, const krm_view *b, const krm_view *c, bool gated,
                               krm_view *product)
{
    if (a->shape[COLUMNS] != b->shape[ROWS])
        return krm_fail(KRM_ERR_INVALID,
                        "A has shape %s and B has shape %s; A needs as many columns as B has rows",
                        krm_shape_of(a).text, krm_shape_of(b).text);
    if (gated && b->shape[COLUMNS] % 2)
        return krm_fail(KRM_ERR_INVALID, "B has shape %s; a gate needs its columns in pairs",
                        krm_shape_of(b).text);
    *product = (krm_view){.rank = KRM_MAX(a->rank, b->rank),
                          .shape = {[ROWS] = a->shape[ROWS], [COLUMNS] = b->shape[COLUMNS]}};
    for (int axis = 0; axis < ROWS; axis++) {
        product->shape[axis] = a->shape[axis] == 1 ? b->shape[axis] : a->shape[axis];
        if (b->shape[axis] != 1 && b->shape[axis] != product->shape[axis])
            return krm_fail(KRM_ERR_INVALID,
                            "A has shape %s and B has shape %s; make each batch axis equal, or 1",
                            krm_shape_of(a).text, krm_shape_of(b).text);
    }
    krm_view result = *product;
    result.shape[COLUMNS] >>= gated;
    if (memcmp(result.shape, c->shape, sizeof c->shape) != 0)
        return krm_fail(KRM_ERR_INVALID, "C has shape %s; the product needs %s",
                        krm_shape_of(c).text, krm_shape_of(&result).text);
    return KRM_OK;
}

static krm_status check_options(const krm_gemm_options *options)
{
    if ((unsigned)options->activation > KRM_SILU)
        return krm_fail(KRM_ERR_INVALID, "the activation is %d; use a krm_activation value",
                        (int)options->activation);
    if (options->gated && options->beta != 0)
        return krm_fail(KRM_ERR_INVALID,
                        "a gated GEMM has no use for beta; to add to C, pass it as the residual");
    return KRM_OK;
}

static gemm_matrix matrix_of(const krm_view *view, bool transposed)
{
    const int64_t *stride = view->stride;
    return (gemm_matrix){view->data,
                         {stride[0], stride[1]},
                         stride[transposed ? COLUMNS : ROWS],
                         stride[transposed ? ROWS : COLUMNS]};
}

static void add_span(gemm_problem *p, const krm_view *view, uint32_t access)
{
    if (!view->empty)
        p->spans[p->span_count++] = krm_span_of(view, access);
}

static krm_status add_term(gemm_problem *p, gemm_term which, const krm_tensor *tensor,
                           const krm_view *model, const krm_view *c)
{
    static const char *const names[GEMM_TERMS] = {"A's scale", "B's scale",      "the bias",
                                                  "C",         "the multiplier", "the residual"};
    krm_view view;
    KRM_TRY(krm_view_of(p->device, names[which], tensor, 0, &view));
    KRM_TRY(krm_check_float(&view));
    KRM_TRY(krm_check_broadcast(&view, model));
    /* Each element is read by the thread that then writes it. */
    bool is_c = view.data == c->data && view.dtype == c->dtype &&
                !memcmp(view.stride, c->stride, sizeof view.stride) &&
                model->shape[COLUMNS] == c->shape[COLUMNS];
    if (!is_c)
        KRM_TRY(krm_check_output(c, &view, 1));
    p->epilogue.terms[which] = matrix_of(&view, p->transposed);
    p->epilogue.term_types |= (uint32_t)view.dtype << GEMM_TERM_BITS * which;
    add_span(p, &view, KRM_READ);
    return KRM_OK;
}

static krm_status describe_epilogue(gemm_problem *p, const krm_gemm_options *options,
                                    const krm_tensor *c, const krm_view *product,
                                    const krm_view *output)
{
    gemm_epilogue *e = &p->epilogue;
    *e = (gemm_epilogue){
        .c = matrix_of(output, p->transposed),
        .m = (uint32_t)product->shape[p->transposed ? COLUMNS : ROWS],
        .n = (uint32_t)product->shape[p->transposed ? ROWS : COLUMNS],
        .c_type = output->dtype,
        .activation = options->activation,
        .gated = options->gated != 0,
        .alpha = options->alpha != 0 ? options->alpha : 1,
        .beta = options->beta,
    };
    const krm_tensor *terms[GEMM_TERMS] = {options->a_scale,    options->b_scale,
                                           options->bias,       e->beta != 0 ? c : NULL,
                                           options->multiplier, options->residual};
    for (gemm_term which = 0; which < GEMM_TERMS; which++)
        if (terms[which])
            KRM_TRY(add_term(p, which, terms[which], which < GEMM_MULTIPLIER ? product : output,
                             output));
    if (e->c_type == KRM_I32 && (e->term_types || e->activation || e->gated || e->alpha != 1))
        return krm_fail(KRM_ERR_INVALID,
                        "C is int32, which takes no epilogue; make it fp16, bf16 or fp32");
    return KRM_OK;
}

krm_status krm_describe_gemm(krm_device *device, const krm_tensor *a, const krm_tensor *b,
                             const krm_tensor *c, const krm_gemm_options *given, gemm_problem *p)
{
    krm_gemm_options options;
    krm_view inputs[2], output, product;
    KRM_TRY(KRM_READ_OPTIONS(krm_gemm_options, given, &options));
    KRM_TRY(check_options(&options));
    KRM_TRY(krm_view_of(device, "A", a, 2, &inputs[0]));
    KRM_TRY(krm_view_of(device, "B", b, 2, &inputs[1]));
    KRM_TRY(krm_view_of(device, "C", c, 2, &output));
    KRM_TRY(check_types(&inputs[0], &inputs[1], &output));
    KRM_TRY(check_shapes(&inputs[0], &inputs[1], &output, options.gated, &product));
    KRM_TRY(krm_check_output(&output, inputs, 2));

    gemm_norm norm = {0};
    if (options.norm_weight)
        KRM_TRY(krm_describe_norm(device, a, &options, &inputs[0], &inputs[1], &output, &norm));

    /* Stores are wide along N, so a column-major C is made as the transposed product. */
    bool swap = output.stride[ROWS] == 1 && output.stride[COLUMNS] > 1 && !options.gated;
    *p = (gemm_problem){
        .device = device,
        .info = krm_device_get_info(device),
        .type = KRM_MIN(a->dtype, b->dtype),
        .quantised = a->dtype != b->dtype ? KRM_MAX(a->dtype, b->dtype) : 0,
        .a_is_quantised = krm_is_quantised(inputs[swap].dtype),
        .a = matrix_of(&inputs[swap], swap),
        .b = matrix_of(&inputs[!swap], !swap),
        .k = (uint32_t)inputs[0].shape[COLUMNS],
        .batch = {(uint32_t)output.shape[0], (uint32_t)output.shape[1]},
        .transposed = swap,
        .empty = output.empty,
        .norm = norm,
        .workspace = options.workspace,
        .workspace_limit = options.workspace ? options.workspace_bytes : SIZE_MAX,
        .forced = options.config,
    };
    add_span(p, &inputs[0], KRM_READ);
    add_span(p, &inputs[1], KRM_READ);
    p->input_span_count = p->span_count;
    add_span(p, &output, KRM_WRITE);
    if (norm.weight)
        p->spans[p->span_count++] = norm.weight_span;
    KRM_TRY(describe_epilogue(p, &options, c, &product, &output));
    return krm_check_workspace(device, options.workspace, options.workspace_bytes, p->spans,
                               p->span_count);
}

static void skip_batches(gemm_matrix *matrix, krm_dtype type, const uint32_t first[2])
{
    int64_t elements = first[0] * matrix->batch_stride[0] + first[1] * matrix->batch_stride[1];
    if (elements)
        matrix->data = (char *)matrix->data + krm_bytes_in(type, elements);
}

gemm_problem krm_gemm_batches(const gemm_problem *whole, const uint32_t first[2], uint32_t most)
{
    gemm_problem p = *whole;
    gemm_epilogue *e = &p.epilogue;
    for (int axis = 0; axis < 2; axis++)
        p.batch[axis] = KRM_MIN(p.batch[axis] - first[axis], most);
    skip_batches(&p.a, krm_type_of_a(&p), first);
    skip_batches(&p.b, krm_type_of_b(&p), first);
    skip_batches(&e->c, e->c_type, first);
    for (gemm_term which = 0; which < GEMM_TERMS; which++)
        skip_batches(&e->terms[which],
                     (e->term_types & GEMM_TERM_MASK(which)) >> GEMM_TERM_BITS * which, first);
    return p;
}
