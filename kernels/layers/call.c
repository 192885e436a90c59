#include "kernels/layers/call.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kernels/embedded.h"
#include "kernels/gemm/chips.h"
#include "kernels/skinny/quantised.h"

enum {
    USUAL_THREADS = 256,
    FEW_ROWS = 8, /* which would leave most of a block idle */
};

static krm_status check_type(const krm_view *view, uint32_t rules)
{
    if (rules & LAYER_PER_ROW && view->dtype != KRM_I32)
        return krm_fail(KRM_ERR_INVALID, "%s is %s; make it int32", view->name,
                        krm_dtype_name(view->dtype));
    if (krm_is_quantised(view->dtype))
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "%s is %s, which only krm_gemm reads; use a type that is not quantised",
                        view->name, krm_dtype_name(view->dtype));
    return rules & (LAYER_PER_ROW | LAYER_ANY_TYPE) ? KRM_OK : krm_check_float(view);
}

static krm_status check_shape(const krm_view *view, uint32_t rules, krm_view model)
{
    if (rules & LAYER_PER_ROW) {
        memmove(model.shape + 1, model.shape, LAYER_COLUMNS * sizeof *model.shape);
        model.shape[0] = 1;
        model.rank = KRM_MAX(model.rank - 1, 1);
    } else if (rules & LAYER_TABLE) {
        model.shape[0] = model.shape[1] = 1;
        model.shape[LAYER_ROWS] = view->shape[LAYER_ROWS];
        model.rank = 2;
    }
    if (rules & LAYER_BROADCASTS)
        return krm_check_broadcast(view, &model);
    if (memcmp(view->shape, model.shape, sizeof model.shape) != 0)
        return krm_fail(KRM_ERR_INVALID, "%s has shape %s; to match %s, give it %s", view->name,
                        krm_shape_of(view).text, model.name, krm_shape_of(&model).text);
    return KRM_OK;
}

/* A table's rows go to other places, and a norm's sum is written before its weight is read. */
static bool may_alias(const layer_operand operands[LAYER_ROLES], layer_role output,
                      layer_role other)
{
    if (other >= LAYER_Y || operands[other].rules & LAYER_TABLE)
        return false;
    if (operands[output].rules & LAYER_PER_ROW)
        return operands[other].rules & LAYER_PER_ROW;
    return other <= LAYER_OTHER;
}

/* Each element is then read by the thread that writes it. */
static bool is_in_place(const krm_view *output, const krm_view *input)
{
    return output->data == input->data &&
           krm_dtype_bytes(output->dtype) == krm_dtype_bytes(input->dtype) &&
           !memcmp(output->shape, input->shape, sizeof input->shape) &&
           !memcmp(output->stride, input->stride, sizeof input->stride);
}

static krm_status check_outputs(const layer_call *call, const layer_operand operands[LAYER_ROLES])
{
    for (layer_role output = LAYER_Y; output < LAYER_ROLES; output++) {
        const krm_view *view = &call->views[output];
        for (layer_role other = LAYER_X; view->name && other < output; other++) {
            const krm_view *input = &call->views[other];
            bool in_place = may_alias(operands, output, other) && is_in_place(view, input);
            if (input->name)
                KRM_TRY(krm_check_output(view, input, !in_place));
        }
    }
    return KRM_OK;
}

krm_status krm_layer_begin(layer_call *call, const char *function, krm_stream *stream,
                           const layer_operand operands[LAYER_ROLES], layer_role model)
{
    *call = (layer_call){.stream = stream, .device = krm_stream_device(stream)};
    if (!call->device)
        return krm_null_argument(function);
    const krm_device_info *info = krm_device_get_info(call->device);
    call->wave = krm_gemm_chip(info)->wave_size;
    call->compute_units = info->compute_units;
    for (layer_role role = LAYER_X; role < LAYER_ROLES; role++) {
        layer_operand operand = operands[role];
        if (!operand.name || (!operand.tensor && operand.rules & LAYER_OPTIONAL))
            continue;
        KRM_TRY(krm_view_of(call->device, operand.name, operand.tensor, role == model,
                            &call->views[role]));
        KRM_TRY(check_type(&call->views[role], operand.rules));
    }
    for (layer_role role = LAYER_X; role < LAYER_ROLES; role++)
        if (call->views[role].name)
            KRM_TRY(check_shape(&call->views[role], operands[role].rules, call->views[model]));
    KRM_TRY(check_outputs(call, operands));
    memcpy(call->shape, call->views[model].shape, sizeof call->shape);
    call->empty = call->views[LAYER_Y].empty;
    for (layer_role role = LAYER_X; role < LAYER_ROLES; role++) {
        int64_t *stride = call->views[role].stride;
        if (operands[role].rules & LAYER_PER_ROW) {
            memmove(stride, stride + 1, LAYER_COLUMNS * sizeof *stride);
            stride[LAYER_COLUMNS] = 0;
        }
    }
    return KRM_OK;
}

static void swap(int64_t values[KRM_MAX_RANK], int a, int b)
{
    int64_t first = values[a];
    values[a] = values[b];
    values[b] = first;
}

static void swap_axes(layer_call *call, int a, int b)
{
    swap(call->shape, a, b);
    for (layer_role role = LAYER_X; role < LAYER_ROLES; role++)
        swap(call->views[role].stride, a, b);
}

/* Into the order of the output's strides, so that stores are contiguous. */
static void sort_axes(layer_call *call)
{
    const int64_t *stride = call->views[LAYER_Y].stride;
    for (int end = 1; end < KRM_MAX_RANK; end++)
        for (int axis = end; axis && llabs(stride[axis - 1]) < llabs(stride[axis]); axis--)
            swap_axes(call, axis - 1, axis);
}

static bool continues(const layer_call *call, int outer, int inner)
{
    bool all = call->shape[outer] * call->shape[inner] <= INT32_MAX;
    for (const krm_view *view = call->views; view < call->views + LAYER_ROLES; view++)
        all &= view->stride[outer] == view->stride[inner] * call->shape[inner];
    return all;
}

static void merge_axes(layer_call *call, int inner)
{
    for (int outer = inner - 1; outer >= 0; outer--) {
        if (call->shape[outer] == 1)
            continue;
        if (call->shape[inner] == 1) {
            swap_axes(call, outer, inner);
        } else if (continues(call, outer, inner)) {
            call->shape[inner] *= call->shape[outer];
            call->shape[outer] = 1;
        } else {
            swap_axes(call, outer, --inner);
        }
    }
}

/* For a transposition, a block takes neighbouring rows, which share the input's cache lines. */
static bool choose_rows(layer_call *call, bool keeps_rows)
{
    for (layer_role role = LAYER_X; role <= LAYER_OTHER && !keeps_rows; role++) {
        const int64_t *stride = call->views[role].stride;
        for (int axis = 0; axis < LAYER_COLUMNS && llabs(stride[LAYER_COLUMNS]) > 1; axis++) {
            if (stride[axis] == 1 && call->shape[axis] > 1) {
                swap_axes(call, axis, LAYER_ROWS);
                return true;
            }
        }
    }
    for (int axis = 1; axis >= 0; axis--)
        if (call->shape[LAYER_ROWS] < KRM_MIN(FEW_ROWS, call->shape[axis]))
            swap_axes(call, axis, LAYER_ROWS);
    return false;
}

void krm_layer_arrange(layer_call *call, bool keeps_rows)
{
    if (!keeps_rows)
        sort_axes(call);
    merge_axes(call, keeps_rows ? LAYER_ROWS : LAYER_COLUMNS);
    call->arguments.cut.rows_first = choose_rows(call, keeps_rows);
    for (layer_role role = LAYER_X; role < LAYER_ROLES; role++) {
        const krm_view *view = &call->views[role];
        const int64_t *stride = view->stride;
        if (view->name)
            call->arguments.tensors[role] =
                (layer_tensor){{view->data, {stride[0], stride[1]}, stride[2], stride[3]},
                               view->dtype,
                               krm_dtype_bytes(view->dtype)};
    }
}

static uint32_t power_of_two_from(uint32_t value)
{
    return value > 1 ? 2u << (31 - __builtin_clz(value - 1)) : 1;
}

void krm_layer_cut(layer_call *call, uint32_t piece_columns, uint32_t group)
{
    layer_cut *cut = &call->arguments.cut;
    cut->rows = (uint32_t)call->shape[LAYER_ROWS];
    cut->columns = (uint32_t)call->shape[LAYER_COLUMNS];
    cut->piece_columns = piece_columns;
    cut->pieces = (uint32_t)krm_div_up(cut->columns, piece_columns);
    uint32_t tiles = (uint32_t)krm_div_up(KRM_MIN(piece_columns, cut->columns), LAYER_TILE);
    cut->passes = (uint32_t)krm_div_up(tiles, group);
    group = (uint32_t)krm_div_up(tiles, cut->passes);
    cut->group =
        group > call->wave ? (uint32_t)krm_align_up(group, call->wave) : power_of_two_from(group);
    /* A small job takes smaller blocks, which spread over more CUs. */
    uint64_t for_each_cu = krm_layer_rows(call) * cut->pieces * cut->group / call->compute_units;
    uint32_t threads = for_each_cu < USUAL_THREADS ? call->wave : USUAL_THREADS;
    cut->groups = cut->group > call->wave ? 1 : threads / cut->group;
}

size_t krm_layer_spans(const layer_call *call, layer_role end, krm_span out[LAYER_ROLES])
{
    size_t count = 0;
    for (layer_role role = LAYER_X; role < end; role++)
        if (call->views[role].name && !call->views[role].empty)
            out[count++] =
                krm_span_of(&call->views[role], role < LAYER_Y ? KRM_READ : KRM_READ | KRM_WRITE);
    return count;
}

/* As many as one grid can have, from batch [z, y] on. */
static krm_status launch_batches(const layer_call *call, krm_launch_desc desc, int64_t z, int64_t y)
{
    layer_arguments arguments = call->arguments;
    arguments.first_row = (uint64_t)(z * call->shape[1] + y) * arguments.cut.rows;
    for (layer_tensor *at = arguments.tensors; at < arguments.tensors + LAYER_ROLES; at++) {
        int64_t skipped = z * at->matrix.batch_stride[0] + y * at->matrix.batch_stride[1];
        at->matrix.data = (void *)((uintptr_t)at->matrix.data + (uintptr_t)(skipped * at->bytes));
    }
    desc.grid.y = (uint32_t)KRM_MIN(call->shape[1] - y, KRM_MAX_GRID_YZ);
    desc.grid.z = (uint32_t)KRM_MIN(call->shape[0] - z, KRM_MAX_GRID_YZ);
    desc.packed_args = &arguments;
    desc.packed_size = sizeof arguments;
    return krm_launch_ex(call->stream, &desc, NULL);
}

krm_status krm_layer_launch_groups(const layer_call *call, const krm_kernel_source *source,
                                   uint64_t groups, layer_role end, const krm_span *extra)
{
    const layer_cut *cut = &call->arguments.cut;
    uint64_t blocks = krm_div_up(groups, cut->groups);
    if (blocks * KRM_MAX(cut->group, cut->groups) > UINT32_MAX)
        return krm_fail(KRM_ERR_UNSUPPORTED, "%s is too large for one launch; split it",
                        call->views[LAYER_X].name);
    krm_kernel *kernel;
    KRM_TRY(krm_embedded_kernel(call->device, source, &kernel));
    krm_span spans[LAYER_ROLES + 1];
    size_t span_count = krm_layer_spans(call, end, spans);
    if (extra)
        spans[span_count++] = *extra;
    krm_launch_desc desc = {sizeof desc,
                            kernel,
                            {(uint32_t)blocks, 1, 1},
                            {cut->group, cut->groups, 1},
                            .spans = spans,
                            .span_count = span_count};
    for (int64_t z = 0; z < call->shape[0]; z += KRM_MAX_GRID_YZ)
        for (int64_t y = 0; y < call->shape[1]; y += KRM_MAX_GRID_YZ)
            KRM_TRY(launch_batches(call, desc, z, y));
    return KRM_OK;
}
