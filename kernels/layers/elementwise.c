/* The ops in which each element of the result follows from one of each input. */
#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/layers/call.h"

/* Threads in a row that gathers from a transposed input. Together they store 64 bytes at once. */
enum { GATHERING_GROUP = 4 };

static krm_status launch_tiles(layer_call *call, const krm_kernel_source *source)
{
    krm_layer_cut_tiles(call, call->arguments.cut.rows_first ? GATHERING_GROUP : call->wave);
    return krm_layer_launch(call, source, NULL);
}

static krm_status calculate(layer_call *call, krm_activation activation, krm_operator operation)
{
    if (call->empty)
        return KRM_OK;
    call->arguments.arithmetic.activation = activation;
    call->arguments.arithmetic.operation = operation;
    krm_layer_arrange(call, false);
    return launch_tiles(call, &krm_code_arithmetic);
}

krm_status krm_activate(krm_stream *stream, krm_activation activation, const krm_tensor *x,
                        const krm_tensor *multiplier, const krm_tensor *y)
{
    if ((unsigned)activation > KRM_SILU)
        return krm_fail(KRM_ERR_INVALID, "the activation is %d; use a krm_activation value",
                        (int)activation);
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"X", x, LAYER_BROADCASTS},
        [LAYER_OTHER] = {"the multiplier", multiplier, LAYER_OPTIONAL | LAYER_BROADCASTS},
        [LAYER_Y] = {"Y", y, LAYER_PLAIN},
    };
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, __func__, stream, operands, LAYER_Y));
    return calculate(&call, activation, KRM_MULTIPLY);
}

static krm_status check_operands(const layer_call *call, krm_operator operation)
{
    const krm_view *a = &call->views[LAYER_X], *b = &call->views[LAYER_OTHER],
                   *c = &call->views[LAYER_Y];
    if (a->dtype == KRM_I32 && b->dtype == KRM_I32 && c->dtype == KRM_I32)
        return operation == KRM_DIVIDE
                   ? krm_fail(KRM_ERR_UNSUPPORTED, "int32 does not divide; convert it to fp32")
                   : KRM_OK;
    KRM_TRY(krm_check_float(a));
    KRM_TRY(krm_check_float(b));
    return krm_check_float(c);
}

krm_status krm_elementwise(krm_stream *stream, krm_operator operation, const krm_tensor *a,
                           const krm_tensor *b, const krm_tensor *c)
{
    if (operation < KRM_ADD || operation > KRM_MAXIMUM)
        return krm_fail(KRM_ERR_INVALID, "the operator is %d; use a krm_operator value",
                        (int)operation);
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"A", a, LAYER_ANY_TYPE | LAYER_BROADCASTS},
        [LAYER_OTHER] = {"B", b, LAYER_ANY_TYPE | LAYER_BROADCASTS},
        [LAYER_Y] = {"C", c, LAYER_ANY_TYPE},
    };
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, __func__, stream, operands, LAYER_Y));
    KRM_TRY(check_operands(&call, operation));
    return calculate(&call, KRM_ACTIVATION_NONE, operation);
}

static bool turns_whole_runs(const layer_call *call)
{
    return call->arguments.cut.rows_first && call->views[LAYER_Y].stride[LAYER_COLUMNS] == 1 &&
           call->shape[LAYER_ROWS] % LAYER_RUN == 0 && call->shape[LAYER_COLUMNS] % LAYER_RUN == 0;
}

static krm_status launch_transposition(layer_call *call)
{
    layer_cut *cut = &call->arguments.cut;
    cut->rows = (uint32_t)call->shape[LAYER_ROWS] / LAYER_RUN;
    cut->columns = (uint32_t)call->shape[LAYER_COLUMNS];
    cut->group = cut->groups = TRANSPOSE_GROUP;
    cut->piece_columns = TRANSPOSE_GROUP * LAYER_RUN;
    cut->pieces = (uint32_t)krm_div_up(cut->columns, cut->piece_columns);
    return krm_layer_launch(call, &krm_code_transpose, NULL);
}

static krm_status launch_conversion(layer_call *call)
{
    layer_tensor *tensors = call->arguments.tensors;
    bool copies = tensors[LAYER_X].type == tensors[LAYER_Y].type && !tensors[LAYER_OTHER].bytes;
    if (copies)
        tensors[LAYER_X].type = tensors[LAYER_Y].type = 0;
    return copies && turns_whole_runs(call) ? launch_transposition(call)
                                            : launch_tiles(call, &krm_code_convert);
}

krm_status krm_convert(krm_stream *stream, const krm_tensor *x, const krm_tensor *scale,
                       const krm_tensor *y)
{
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"X", x, LAYER_ANY_TYPE | LAYER_BROADCASTS},
        [LAYER_OTHER] = {"the scale", scale, LAYER_OPTIONAL | LAYER_BROADCASTS},
        [LAYER_Y] = {"Y", y, LAYER_ANY_TYPE},
    };
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, __func__, stream, operands, LAYER_Y));
    if (call.empty)
        return KRM_OK;
    krm_layer_arrange(&call, false);
    return launch_conversion(&call);
}

krm_status krm_embedding(krm_stream *stream, const krm_tensor *table, const krm_tensor *indices,
                         const krm_tensor *y)
{
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"the table", table, LAYER_ANY_TYPE | LAYER_TABLE},
        [LAYER_INDICES] = {"the index tensor", indices, LAYER_PER_ROW},
        [LAYER_Y] = {"Y", y, LAYER_ANY_TYPE},
    };
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, __func__, stream, operands, LAYER_Y));
    if (call.empty)
        return KRM_OK;
    /* The table's rows are no axis of the result. */
    krm_view *rows = &call.views[LAYER_X];
    int64_t row_stride = rows->stride[LAYER_ROWS];
    rows->stride[LAYER_ROWS] = 0;
    krm_layer_arrange(&call, true);
    call.arguments.tensors[LAYER_X].matrix.row_stride = row_stride;
    call.arguments.table_rows = (uint32_t)rows->shape[LAYER_ROWS];
    return launch_conversion(&call);
}
