/* Kernels, and launches with checked arguments. */
#include "bindings/python/core/arguments.h"

#include "base/util.h"

#define STACK_WORDS 512

typedef struct kernel {
    handle base;
    Py_ssize_t count;
    parameter *parameters;
    size_t words; /* for each argument's span, address and value */
    bool has_spans;
} kernel;

typedef struct launch {
    krm_launch_desc desc;
    PyObject *stream;
    uint64_t *words, stack[STACK_WORDS];
} launch;

static PyObject *stream_keyword, *shared_keyword;

static size_t words_for(size_t bytes)
{
    return KRM_MAX(krm_div_up(bytes, sizeof(uint64_t)), 1);
}

static PyObject *kernel_find(PyObject *Py_UNUSED(module), PyObject *args)
{
    kernel *self;
    handle *owner;
    const char *name;
    PyObject *rows;
    if (!PyArg_ParseTuple(args, "O!O&sO!", kernel_type, &self, to_module, &owner, &name,
                          &PyTuple_Type, &rows) ||
        !handle_from(&self->base.object, HANDLE_UNSET))
        return NULL;
    stream_keyword = PyUnicode_InternFromString("stream");
    shared_keyword = PyUnicode_InternFromString("shared");
    self->count = PyTuple_Size(rows);
    PyMem_Free(self->parameters);
    self->parameters = PyMem_Calloc((size_t)self->count + 1, sizeof(parameter));
    if (!self->parameters || !stream_keyword || !shared_keyword)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < self->count; i++) {
        parameter *each = &self->parameters[i];
        PyObject *text;
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, i), "CIIlO", &each->kind, &each->size,
                              &each->access, &each->element, &text))
            return NULL;
        self->has_spans |= each->access != 0;
        self->words += words_for(sizeof(krm_span)) + 1 + words_for(each->size);
    }
    krm_kernel *found;
    krm_status status = krm_module_kernel(owner->native, name, &found);
    if (!status)
        self->base.owner = Py_NewRef(&owner->object);
    return handle_set(&self->base, HANDLE_KERNEL, owner->device, found, status);
}

static bool read_shape(PyObject *value, krm_dim3 *out)
{
    *out = (krm_dim3){1, 1, 1};
    if (PyLong_CheckExact(value) || !PySequence_Check(value))
        return to_uint32(value, &out->x);
    PyObject *tuple = PySequence_Tuple(value);
    if (!tuple)
        return false;
    uint32_t *axes[] = {&out->x, &out->y, &out->z};
    Py_ssize_t count = PyTuple_Size(tuple);
    bool read = (count >= 1 && count <= 3) ||
                raise_as(KRM_ERR_INVALID, "%R is no grid or block; give 1 to 3 numbers", value);
    for (Py_ssize_t i = 0; read && i < count && i < 3; i++)
        read = to_uint32(PyTuple_GetItem(tuple, i), axes[i]);
    Py_DECREF(tuple);
    return read;
}

/* Python words the refusal, since it knows the parameters' names and types. */
static bool refuse(kernel *self, const char *method, Py_ssize_t number, PyObject *value)
{
    PyObject *error = PyObject_CallMethod(&self->base.object, method, "nO", number, value);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

static bool read_grid(kernel *self, PyObject *value, krm_launch_desc *desc)
{
    if (PyLong_CheckExact(value) || !PyObject_TypeCheck(value, view_type))
        return read_shape(value, &desc->grid);
    const array_view *grid = (array_view *)value;
    desc->indirect_grid = grid->tensor.data;
    return (grid->base.device == self->base.device && grid->item_bytes == sizeof(uint32_t) &&
            grid->tensor.dtype != KRM_F32 && grid->tensor.rank == 1 && grid->shape[0] == 3 &&
            grid->strides[0] == 1) ||
           raise_as(KRM_ERR_INVALID, "an array can be a grid only if it is three contiguous 32-bit "
                                     "integers on the kernel's device; give it that form");
}

static bool read_keywords(PyObject *names, PyObject *const *values, launch *out)
{
    for (Py_ssize_t i = 0, count = names ? PyTuple_Size(names) : 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        if (name == stream_keyword ||
            (name != shared_keyword && !PyUnicode_Compare(name, stream_keyword)))
            out->stream = values[i];
        else if (name != shared_keyword && PyUnicode_Compare(name, shared_keyword))
            return PyErr_Format(PyExc_TypeError,
                                "a launch takes no keyword %R; it takes stream and shared", name);
        else if (!to_uint32(values[i], &out->desc.shared_bytes))
            return false;
    }
    return true;
}

static bool read_arguments(kernel *self, PyObject *const *values, launch *out)
{
    krm_span *spans = (krm_span *)out->words;
    void **addresses = out->desc.args = (void **)(spans + self->count);
    uint64_t *slot = (uint64_t *)(addresses + self->count);
    out->desc.spans = self->has_spans ? spans : NULL;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        const parameter *wanted = &self->parameters[i];
        const array_view *array = NULL;
        if (!convert_argument(wanted, self->base.device, values[i], slot, &array))
            return refuse(self, "_wrong_value", i, values[i]);
        if (array && wanted->access)
            spans[out->desc.span_count++] =
                (krm_span){array->extent.start, array->extent.size, wanted->access};
        addresses[i] = slot;
        slot += words_for(wanted->size);
    }
    return true;
}

/* `args` are the grid, the block and the kernel's own. Call finish_launch whatever the result. */
static bool read_launch(kernel *self, PyObject *const *args, Py_ssize_t count, PyObject *names,
                        launch *out)
{
    out->desc = (krm_launch_desc){.size = sizeof out->desc, .kernel = self->base.native};
    out->stream = NULL;
    out->words =
        self->words <= STACK_WORDS ? out->stack : PyMem_Malloc(self->words * sizeof *out->words);
    if (!out->words)
        return PyErr_NoMemory();
    if (count != self->count + 2)
        return refuse(self, "_wrong_count", count - 2, Py_None);
    /* The device is looked at last, since converting a value may run any code. */
    return read_grid(self, args[0], &out->desc) && read_shape(args[1], &out->desc.block) &&
           read_keywords(names, args + count, out) && read_arguments(self, args + 2, out) &&
           handle_from(&self->base.object, HANDLE_KERNEL);
}

static void finish_launch(launch *it)
{
    if (it->words != it->stack)
        PyMem_Free(it->words);
}

static PyObject *tuple_of(PyObject *const *values, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(values[i]));
    return tuple;
}

static PyObject *submit(handle *stream, const launch *it, PyObject *const *args, Py_ssize_t count)
{
    krm_node node;
    krm_status status = krm_launch_ex(stream->native, &it->desc, &node);
    if (status || !stream->operands)
        return none_or_raise(status);
    return keep_for_node(stream, node, tuple_of(args, count)) ? PyLong_FromUnsignedLongLong(node)
                                                              : NULL;
}

static PyObject *kernel_launch(PyObject *object, PyObject *const *args, Py_ssize_t count,
                               PyObject *names)
{
    kernel *self = (kernel *)object;
    launch it;
    handle *stream = read_launch(self, args, count, names, &it)
                         ? stream_for(self->base.device, it.stream)
                         : NULL;
    PyObject *result = stream ? submit(stream, &it, args, count) : NULL;
    finish_launch(&it);
    return result;
}

static PyObject *replace(handle *graph, krm_node node, const launch *it, PyObject *const *args,
                         Py_ssize_t count)
{
    krm_status status = krm_graph_set_launch(graph->native, node, &it->desc);
    if (status || !graph->operands)
        return none_or_raise(status);
    return keep_for_node(graph, node, tuple_of(args, count)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *graph_set_launch(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t count, PyObject *names)
{
    enum { LEADING = 3 };
    handle *graph;
    kernel *self;
    krm_node node;
    if (count < LEADING)
        return PyErr_Format(PyExc_TypeError, "expected a graph, a node and a kernel");
    if (!to_graph(args[0], &graph) || !to_uint64(args[1], &node) ||
        !(self = (kernel *)handle_from(args[2], HANDLE_KERNEL)))
        return NULL;
    launch it;
    PyObject *result = read_launch(self, args + LEADING, count - LEADING, names, &it)
                           ? replace(graph, node, &it, args + LEADING, count - LEADING)
                           : NULL;
    finish_launch(&it);
    return result;
}

static void kernel_dealloc(PyObject *object)
{
    PyMem_Free(((kernel *)object)->parameters);
    handle_dealloc(object);
}

#define VECTORCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"launch", VECTORCALL(kernel_launch),
     "launch($self, grid, block, /, *arguments, shared=0, stream=None)\n--\n\n"
     "Queues the kernel on `grid` blocks of `block` threads. In a capture it returns its node."},
    {0},
};

PyType_Spec kernel_spec = {
    "kermes._core.Kernel",
    sizeof(kernel),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, kernel_dealloc},
                             {Py_tp_traverse, handle_traverse},
                             {Py_tp_clear, handle_clear},
                             {Py_tp_methods, methods},
                             {0}},
};

PyMethodDef launch_functions[] = {
    {"kernel_find", kernel_find, METH_VARARGS, NULL},
    {"graph_set_launch", VECTORCALL(graph_set_launch), NULL},
    {0},
};
