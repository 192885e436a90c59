/* Graphs, and the operands that they keep alive. */
#include "bindings/python/core/core.h"

bool keep_for_node(handle *holder, krm_node node, PyObject *operands)
{
    PyObject *key = operands ? PyLong_FromUnsignedLongLong(node) : NULL;
    bool kept = key && !PyDict_SetItem(holder->operands, key, operands);
    Py_XDECREF(key);
    Py_XDECREF(operands);
    return kept;
}

/* An op may be many nodes or none, so its key is one that no node has. */
PyObject *command_done(handle *stream, PyObject *operands, krm_status status)
{
    if (!stream->operands)
        return none_or_raise(status);
    krm_node key = UINT64_MAX - (uint64_t)PyDict_Size(stream->operands);
    return keep_for_node(stream, key, Py_NewRef(operands)) ? none_or_raise(status) : NULL;
}

static PyObject *set_operands(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self;
    PyObject *operands = NULL;
    if (!PyArg_ParseTuple(args, "O!|O!", handle_type, &self, &PyDict_Type, &operands))
        return NULL;
    PyObject *before = self->operands;
    self->operands = Py_XNewRef(operands);
    Py_XDECREF(before);
    Py_RETURN_NONE;
}

static PyObject *graph_begin(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *stream = handle_from(object, HANDLE_STREAM);
    return stream ? none_or_raise(krm_graph_begin(stream->native)) : NULL;
}

static PyObject *graph_end(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self, *stream;
    if (!PyArg_ParseTuple(args, "O&O&", to_unset, &self, to_stream, &stream))
        return NULL;
    krm_graph *graph;
    krm_status status = krm_graph_end(stream->native, &graph);
    return handle_set(self, HANDLE_GRAPH, stream->device, graph, status);
}

static PyObject *graph_launch(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *graph, *stream;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O&O", to_graph, &graph, &given) ||
        !(stream = stream_for(graph->device, given)))
        return NULL;
    return none_or_raise(krm_graph_launch(stream->native, graph->native));
}

static PyObject *section_begin(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *stream;
    array_view *condition;
    uint32_t max_runs;
    if (!PyArg_ParseTuple(args, "O&O&O&", to_stream, &stream, to_view, &condition, to_uint32,
                          &max_runs))
        return NULL;
    return command_done(stream, args,
                        krm_section_begin(stream->native, condition->tensor.data, max_runs));
}

static PyObject *section_end(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *stream = handle_from(object, HANDLE_STREAM);
    return stream ? none_or_raise(krm_section_end(stream->native)) : NULL;
}

PyMethodDef graph_functions[] = {
    {"set_operands", set_operands, METH_VARARGS, NULL},
    {"graph_begin", graph_begin, METH_O, NULL},
    {"graph_end", graph_end, METH_VARARGS, NULL},
    {"graph_launch", graph_launch, METH_VARARGS, NULL},
    {"section_begin", section_begin, METH_VARARGS, NULL},
    {"section_end", section_end, METH_O, NULL},
    {0},
};
