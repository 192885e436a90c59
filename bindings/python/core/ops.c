/* GEMM, and the ops between a transformer's products. */
#include "bindings/python/core/ops.h"

#include "kernels/skinny/quantised.h"

int to_tensor(PyObject *object, void *out)
{
    array_view *array;
    if (!to_view(object, &array))
        return false;
    *(const krm_tensor **)out = &array->tensor;
    return array->tensor.dtype ||
           raise_as(KRM_ERR_INVALID,
                    "no op takes %S; convert the array to float32, float16, bfloat16 or int32 "
                    "before it goes to the GPU",
                    array->dtype);
}

int to_optional(PyObject *object, void *out)
{
    *(const krm_tensor **)out = NULL;
    return object == Py_None || to_tensor(object, out);
}

int to_workspace(PyObject *object, void *out)
{
    array_view *array = NULL;
    if (object != Py_None && !to_view(object, &array))
        return false;
    if (array && !view_is_contiguous(array))
        return raise_as(KRM_ERR_INVALID, "the workspace has gaps; give a contiguous array") != NULL;
    /* An empty array has no address, and NULL would let the op allocate. */
    void *start = !array ? NULL : array->extent.size ? (void *)array->extent.start : (void *)16;
    *(workspace *)out = (workspace){start, array ? array->extent.size : 0};
    return true;
}

handle *op_stream(PyObject *args)
{
    handle *device = NULL;
    for (Py_ssize_t i = 1, count = PyTuple_Size(args); i < count; i++) {
        PyObject *each = PyTuple_GetItem(args, i);
        if (each == Py_None || !PyObject_TypeCheck(each, view_type))
            continue;
        if (device && device != ((handle *)each)->device)
            return (handle *)raise_as(KRM_ERR_INVALID,
                                      "the arrays are on different devices; move them to one "
                                      "with kermes.array(x, device=...)");
        device = ((handle *)each)->device;
    }
    return device ? stream_for(device, PyTuple_GetItem(args, 0))
                  : handle_from(Py_None, HANDLE_VIEW);
}

static PyObject *list_configs(handle *stream, const krm_tensor *a, const krm_tensor *b,
                              const krm_tensor *c, const krm_gemm_options *options)
{
    krm_gemm_config configs[KRM_MAX_GEMM_CONFIGS];
    size_t count = 0;
    krm_status status = krm_gemm_configs(stream->device->native, a, b, c, options, configs,
                                         KRM_MAX_GEMM_CONFIGS, &count);
    PyObject *list = status ? raise_status(status) : PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *config = Py_BuildValue("sK", configs[i].name, configs[i].workspace_bytes);
        if (!config || PyList_SetItem(list, (Py_ssize_t)i, config))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *gemm(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *a, *b, *c;
    krm_gemm_options options = {.size = sizeof options};
    workspace work;
    int lists;
    READ_OP("O&O&O&ffO&O&O&ipO&O&O&fO&zp", TENSOR(a), TENSOR(b), TENSOR(c), &options.alpha,
            &options.beta, OPTIONAL(options.a_scale), OPTIONAL(options.b_scale),
            OPTIONAL(options.bias), &options.activation, &options.gated,
            OPTIONAL(options.multiplier), OPTIONAL(options.residual), OPTIONAL(options.norm_weight),
            &options.norm_epsilon, WORKSPACE(work), &options.config, &lists);
    options.workspace = work.start;
    options.workspace_bytes = work.bytes;
    return lists ? list_configs(stream, a, b, c, &options)
                 : command_done(stream, args, krm_gemm(stream->native, a, b, c, &options));
}

static PyObject *norm(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *x, *weight, *y;
    krm_norm_options options = {.size = sizeof options};
    float epsilon;
    int centred;
    READ_OP("pO&O&fO&O&O&O&", &centred, TENSOR(x), OPTIONAL(weight), &epsilon, TENSOR(y),
            OPTIONAL(options.bias), OPTIONAL(options.residual), OPTIONAL(options.sum));
    return command_done(
        stream, args,
        (centred ? krm_layer_norm : krm_rms_norm)(stream->native, x, weight, epsilon, y, &options));
}

static PyObject *softmax(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *x, *y;
    float scale;
    int log;
    workspace work;
    READ_OP("O&O&fpO&", TENSOR(x), TENSOR(y), &scale, &log, WORKSPACE(work));
    krm_softmax_options options = {sizeof options, scale, log, work.start, work.bytes};
    return command_done(stream, args, krm_softmax(stream->native, x, y, &options));
}

static PyObject *activate(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *x, *multiplier, *y;
    krm_activation activation;
    READ_OP("iO&O&O&", &activation, TENSOR(x), OPTIONAL(multiplier), TENSOR(y));
    return command_done(stream, args, krm_activate(stream->native, activation, x, multiplier, y));
}

static PyObject *elementwise(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *a, *b, *c;
    krm_operator operation;
    READ_OP("iO&O&O&", &operation, TENSOR(a), TENSOR(b), TENSOR(c));
    return command_done(stream, args, krm_elementwise(stream->native, operation, a, b, c));
}

static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *x, *scale, *y;
    READ_OP("O&O&O&", TENSOR(x), OPTIONAL(scale), TENSOR(y));
    return command_done(stream, args, krm_convert(stream->native, x, scale, y));
}

static PyObject *embedding(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *table, *indices, *y;
    READ_OP("O&O&O&", TENSOR(table), TENSOR(indices), TENSOR(y));
    return command_done(stream, args, krm_embedding(stream->native, table, indices, y));
}

static PyObject *argmax(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *x, *indices;
    workspace work;
    READ_OP("O&O&O&", TENSOR(x), TENSOR(indices), WORKSPACE(work));
    krm_argmax_options options = {sizeof options, work.start, work.bytes};
    return command_done(stream, args, krm_argmax(stream->native, x, indices, &options));
}

static PyObject *sample(PyObject *Py_UNUSED(module), PyObject *args)
{
    const krm_tensor *logits, *seeds, *counters, *tokens;
    float temperature, top_p;
    uint32_t top_k;
    workspace work;
    READ_OP("O&fO&O&O&O&fO&", TENSOR(logits), &temperature, TENSOR(seeds), TENSOR(counters),
            TENSOR(tokens), to_uint32, &top_k, &top_p, WORKSPACE(work));
    krm_sample_options options = {sizeof options, top_k, top_p, work.start, work.bytes};
    return command_done(
        stream, args,
        krm_sample(stream->native, logits, temperature, seeds, counters, tokens, &options));
}

static PyObject *quantised_block(PyObject *Py_UNUSED(module), PyObject *args)
{
    krm_dtype dtype;
    if (!PyArg_ParseTuple(args, "i", &dtype))
        return NULL;
    int64_t length = krm_block_length(dtype);
    return Py_BuildValue("LL", length, krm_bytes_in(dtype, length));
}

PyMethodDef op_functions[] = {
    {"quantised_block", quantised_block, METH_VARARGS, NULL},
    {"gemm", gemm, METH_VARARGS, NULL},
    {"norm", norm, METH_VARARGS, NULL},
    {"softmax", softmax, METH_VARARGS, NULL},
    {"activate", activate, METH_VARARGS, NULL},
    {"elementwise", elementwise, METH_VARARGS, NULL},
    {"convert", convert, METH_VARARGS, NULL},
    {"embedding", embedding, METH_VARARGS, NULL},
    {"argmax", argmax, METH_VARARGS, NULL},
    {"sample", sample, METH_VARARGS, NULL},
    {0},
};
