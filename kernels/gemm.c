/* Checks a GEMM and picks its kernel. */
#include "base/options.h"
#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm_kernel.h"
#include "kernels/view.h"

static const krm_kernel_source *const variants[] = {KRM_GEMM_VARIANTS(KRM_LIST_VARIANT)};

enum { ROWS = 2, COLUMNS = 3 };

static krm_status check_shapes(const krm_view *a, const krm_view *b, const krm_view *c)
{
    if (a->shape[COLUMNS] != b->shape[ROWS])
        return krm_fail(KRM_ERR_INVALID,
                        "A has shape %s and B has shape %s; A needs as many columns as B has rows",
                        krm_shape_of(a).text, krm_shape_of(b).text);
    krm_view product = {.rank = KRM_MAX(a->rank, b->rank),
                        .shape = {[ROWS] = a->shape[ROWS], [COLUMNS] = b->shape[COLUMNS]}};
    for (int axis = 0; axis < ROWS; axis++) {
        product.shape[axis] = a->shape[axis] == 1 ? b->shape[axis] : a->shape[axis];
        if (b->shape[axis] != 1 && b->shape[axis] != product.shape[axis])
            return krm_fail(KRM_ERR_INVALID,
                            "A has shape %s and B has shape %s; make each batch axis equal, or 1",
                            krm_shape_of(a).text, krm_shape_of(b).text);
    }
    if (memcmp(product.shape, c->shape, sizeof c->shape) != 0)
        return krm_fail(KRM_ERR_INVALID, "C has shape %s; the product needs %s",
                        krm_shape_of(c).text, krm_shape_of(&product).text);
    if (c->dtype != a->dtype && c->dtype != KRM_F32)
        return krm_fail(KRM_ERR_INVALID, "C is %s; make it %s like A and B, or fp32",
                        krm_dtype_name(c->dtype), krm_dtype_name(a->dtype));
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

static uint64_t tile_count(const gemm_arguments *arguments, uint32_t side)
{
    return krm_div_up(arguments->m, side) * krm_div_up(arguments->n, side);
}

static krm_status launch(krm_stream *stream, const krm_view *a, const krm_view *b,
                         const krm_view *c)
{
    /* Stores are wide along N, so a column-major C is made as the transposed product. */
    bool swap = c->stride[ROWS] == 1 && c->stride[COLUMNS] != 1;
    gemm_arguments arguments = {
        .a = swap ? matrix_of(b, true) : matrix_of(a, false),
        .b = swap ? matrix_of(a, false) : matrix_of(b, true),
        .c = matrix_of(c, swap),
        .m = (uint32_t)c->shape[swap ? COLUMNS : ROWS],
        .n = (uint32_t)c->shape[swap ? ROWS : COLUMNS],
        .k = (uint32_t)a->shape[COLUMNS],
        .vector_k = UINT32_MAX,
        .wide_output = c->dtype == KRM_F32,
    };
    bool a_along_rows = plan_loads(&arguments.a, arguments.m, arguments.k, &arguments.vector_k);
    bool b_along_rows = plan_loads(&arguments.b, arguments.n, arguments.k, &arguments.vector_k);

    /* Large tiles halve the loads, but only pay if they are filled and every CU gets one. */
    uint64_t batches = (uint64_t)(c->shape[0] * c->shape[1]);
    bool large = KRM_MIN(arguments.m, arguments.n) > GEMM_SMALL_SIDE &&
                 tile_count(&arguments, GEMM_LARGE_SIDE) * batches >=
                     krm_device_get_info(krm_stream_device(stream))->compute_units;
    uint64_t tiles = tile_count(&arguments, large ? GEMM_LARGE_SIDE : GEMM_SMALL_SIDE);
    if (tiles > UINT32_MAX / GEMM_THREADS)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "C, of shape %s, is too large for one launch; split it",
                        krm_shape_of(c).text);
    size_t variant = (a->dtype == KRM_BF16) * 8u + large * 4u + a_along_rows * 2u + b_along_rows;
    krm_dim3 grid = {(uint32_t)tiles, (uint32_t)c->shape[1], (uint32_t)c->shape[0]};
    krm_kernel *kernel;
    KRM_TRY(krm_kernel_get(krm_stream_device(stream), variants[variant], &kernel));
    krm_span spans[] = {krm_span_of(a, KRM_READ), krm_span_of(b, KRM_READ),
                        krm_span_of(c, KRM_WRITE)};
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            grid,
                            {GEMM_THREADS, 1, 1},
                            .packed_args = &arguments,
                            .packed_size = sizeof arguments,
                            .spans = spans,
                            .span_count = KRM_COUNT(spans)};
    return krm_launch_ex(stream, &desc, NULL);
}

krm_status krm_gemm(krm_stream *stream, const krm_tensor *a, const krm_tensor *b,
                    const krm_tensor *c, const krm_gemm_options *options)
{
    krm_device *device = krm_stream_device(stream);
    if (!device)
        return krm_null_argument(__func__);
    krm_gemm_options chosen;
    KRM_TRY(KRM_READ_OPTIONS(krm_gemm_options, options, &chosen));
    krm_view inputs[2], output;
    KRM_TRY(krm_view_of(device, "A", a, 2, &inputs[0]));
    KRM_TRY(krm_view_of(device, "B", b, 2, &inputs[1]));
    KRM_TRY(krm_view_of(device, "C", c, 2, &output));
    KRM_TRY(krm_check_half_inputs(inputs, 2));
    KRM_TRY(check_shapes(&inputs[0], &inputs[1], &output));
    KRM_TRY(krm_check_output(&output, inputs, 2));
    return output.empty ? KRM_OK : launch(stream, &inputs[0], &inputs[1], &output);
}
