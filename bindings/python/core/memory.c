/* Strided views of the GPU's memory, and copies of their bytes. */
#include "bindings/python/core/core.h"

#include <structmember.h>

#include "base/util.h"

/* A larger upload outgrows the staging buffer, and would wait for the stream uninterrupted. */
#define STAGED_BYTES KRM_MIB(4)

static bool read_numbers(PyObject *tuple, int64_t *out)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > VIEW_MAX_RANK)
        return raise_as(KRM_ERR_INVALID, "an array cannot have %zd axes; give it at most %d", count,
                        VIEW_MAX_RANK);
    for (Py_ssize_t i = 0; i < count; i++)
        if ((out[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i))) == -1 && PyErr_Occurred())
            return false;
    return count >= 0;
}

/* Sets all but the addresses. Strides of None mean a dense array. */
static bool set_layout(array_view *self, PyObject *shape, PyObject *strides, int64_t *out_lowest)
{
    bool dense = strides == Py_None, empty = false, overflows = false;
    if (!read_numbers(shape, self->shape) || (!dense && !read_numbers(strides, self->strides)))
        return false;
    int64_t count = 1, reach[2] = {0, 1}, step;
    int rank = (int)PyTuple_Size(shape);
    for (int axis = rank; axis--;) {
        if (self->shape[axis] < 0)
            return raise_as(KRM_ERR_INVALID, "%R is not a shape; give no negative length", shape);
        self->strides[axis] = dense ? count : self->strides[axis];
        empty |= !self->shape[axis];
        overflows |= __builtin_mul_overflow(count, KRM_MAX(self->shape[axis], 1), &count);
        overflows |= __builtin_mul_overflow(self->strides[axis], self->shape[axis] - 1, &step);
        overflows |= __builtin_add_overflow(reach[step > 0], step, &reach[step > 0]);
    }
    if (overflows || __builtin_mul_overflow((uint64_t)reach[1] - (uint64_t)reach[0],
                                            empty ? 0 : self->item_bytes, &self->extent.size))
        return raise_as(KRM_ERR_NO_MEMORY, "an array of shape %R is too large; ask for less",
                        shape);
    *out_lowest = empty ? 0 : reach[0] * (int64_t)self->item_bytes;
    /* The ops take a scalar as one element. */
    self->shape[0] = rank ? self->shape[0] : 1;
    self->tensor.rank = KRM_MAX(rank, 1);
    self->tensor.shape = self->shape;
    self->tensor.strides = self->strides;
    return true;
}

/* `type` is a row of kermes.dtypes. */
static array_view *new_view(PyTypeObject *class, PyObject *type, PyObject *shape, PyObject *strides,
                            char *address)
{
    if (!PyType_IsSubtype(class, view_type))
        return (array_view *)PyErr_Format(PyExc_TypeError, "%R is not a kind of array", class);
    array_view *self = (array_view *)PyType_GenericAlloc(class, 0);
    PyObject *dtype, *dlpack;
    int64_t lowest = 0;
    if (!self ||
        !PyArg_ParseTuple(type, "OnilO", &dtype, &self->item_bytes, &self->tensor.dtype,
                          &self->element, &dlpack) ||
        !set_layout(self, shape, strides, &lowest)) {
        Py_XDECREF((PyObject *)self);
        return NULL;
    }
    self->dtype = Py_NewRef(dtype);
    self->shape_object = Py_NewRef(shape);
    self->tensor.data = address;
    self->extent.start = (void *)((uintptr_t)address + (uint64_t)lowest);
    return self;
}

static PyObject *finish_view(array_view *self, handle *device, void *owned, krm_status status)
{
    PyObject *result = handle_set(&self->base, HANDLE_VIEW, device, owned, status);
    if (!result)
        Py_CLEAR(self);
    Py_XDECREF(result);
    return (PyObject *)self;
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyTypeObject *class;
    PyObject *type, *shape;
    handle *device;
    int pinned;
    array_view *self;
    if (!PyArg_ParseTuple(args, "O!O&OO!p", &PyType_Type, &class, to_device, &device, &type,
                          &PyTuple_Type, &shape, &pinned) ||
        !(self = new_view(class, type, shape, Py_None, NULL)))
        return NULL;
    krm_status status;
    WITHOUT_GIL(device, status = (pinned ? krm_malloc_host : krm_malloc)(
                            device->native, self->extent.size, &self->tensor.data));
    self->extent.start = self->tensor.data;
    return finish_view(self, device, self->tensor.data, status);
}

static krm_status check_extent(krm_device *device, krm_span extent)
{
    krm_pointer_info info;
    krm_status status = extent.size ? krm_pointer_query(device, extent.start, &info) : KRM_OK;
    if (status || !extent.size ||
        extent.size <= info.size - ((uintptr_t)extent.start - (uintptr_t)info.base))
        return status;
    krm_set_error("the array overruns its allocation of %zu bytes; check its shape and strides",
                  info.size);
    return KRM_ERR_INVALID;
}

static PyObject *make_view(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyTypeObject *class;
    PyObject *type, *shape, *strides, *owner;
    handle *device;
    uint64_t address;
    array_view *self;
    if (!PyArg_ParseTuple(args, "O!O&OO!OO&O", &PyType_Type, &class, to_device, &device, &type,
                          &PyTuple_Type, &shape, &strides, to_uint64, &address, &owner) ||
        !(self = new_view(class, type, shape, strides, (char *)address)))
        return NULL;
    self->base.owner = Py_NewRef(owner);
    return finish_view(self, device, NULL, check_extent(device->native, self->extent));
}

static bool is_pinned(handle *device, const void *address)
{
    krm_pointer_info info;
    return !krm_pointer_query(device->native, address, &info) && info.host;
}

static PyObject *view_is_pinned(PyObject *Py_UNUSED(module), PyObject *object)
{
    array_view *self = (array_view *)handle_from(object, HANDLE_VIEW);
    return self ? PyBool_FromLong(is_pinned(self->base.device, self->extent.start)) : NULL;
}

static PyObject *address_of(PyObject *Py_UNUSED(module), PyObject *object)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_STRIDES))
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(buffer.buf);
    PyBuffer_Release(&buffer);
    return address;
}

static PyObject *refuse_sizes(size_t to, size_t from)
{
    return raise_as(KRM_ERR_INVALID, "%zu bytes cannot be copied to %zu; give both one size", from,
                    to);
}

/* The library uses pinned memory in stream order, and a caller expects to have its buffer back. */
static PyObject *cross(handle *stream, array_view *array, const Py_buffer *host, bool upload)
{
    size_t size = array->extent.size;
    void *to = upload ? (void *)array->extent.start : host->buf;
    const void *from = upload ? host->buf : array->extent.start;
    if ((size_t)host->len != size)
        return upload ? refuse_sizes(size, (size_t)host->len)
                      : refuse_sizes((size_t)host->len, size);
    if ((!upload || (size > STAGED_BYTES && !stream->operands)) && !stream_finish(stream))
        return NULL;
    krm_status status;
    bool pinned = is_pinned(stream->device, host->buf);
    WITHOUT_GIL(stream->device, status = krm_copy(stream->native, to, from, size));
    if (!status && pinned && !stream->operands &&
        !(handle_from(&stream->object, HANDLE_STREAM) && stream_finish(stream)))
        return NULL;
    PyObject *operands = PyTuple_Pack(2, array, pinned ? host->obj : Py_None);
    PyObject *result = operands ? command_done(stream, operands, status) : NULL;
    Py_XDECREF(operands);
    return result;
}

static PyObject *transfer(PyObject *args, bool upload)
{
    PyObject *given;
    array_view *array;
    Py_buffer host;
    if (!PyArg_ParseTuple(args, upload ? "OO&y*" : "OO&w*", &given, to_view, &array, &host))
        return NULL;
    handle *stream = stream_for(array->base.device, given);
    PyObject *result = stream ? cross(stream, array, &host, upload) : NULL;
    PyBuffer_Release(&host);
    return result;
}

static PyObject *upload(PyObject *Py_UNUSED(module), PyObject *args)
{
    return transfer(args, true);
}

static PyObject *download(PyObject *Py_UNUSED(module), PyObject *args)
{
    return transfer(args, false);
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *given;
    array_view *to, *from;
    handle *stream;
    if (!PyArg_ParseTuple(args, "OO&O&", &given, to_view, &to, to_view, &from) ||
        !(stream = stream_for(to->base.device, given)))
        return NULL;
    if (to->extent.size != from->extent.size)
        return refuse_sizes(to->extent.size, from->extent.size);
    return command_done(
        stream, args,
        krm_copy(stream->native, (void *)to->extent.start, from->extent.start, to->extent.size));
}

static PyObject *fill(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *given;
    array_view *to;
    handle *stream;
    uint32_t pattern;
    if (!PyArg_ParseTuple(args, "OO&O&", &given, to_view, &to, to_uint32, &pattern) ||
        !(stream = stream_for(to->base.device, given)))
        return NULL;
    return command_done(
        stream, args, krm_fill(stream->native, (void *)to->extent.start, pattern, to->extent.size));
}

static PyObject *get_strides(PyObject *object, void *Py_UNUSED(context))
{
    const array_view *self = (array_view *)object;
    Py_ssize_t rank = PyTuple_Size(self->shape_object);
    PyObject *strides = PyTuple_New(rank);
    for (Py_ssize_t i = 0; strides && i < rank; i++) {
        PyObject *stride = PyLong_FromLongLong(self->strides[i]);
        if (!stride || PyTuple_SetItem(strides, i, stride))
            Py_CLEAR(strides);
    }
    return strides;
}

bool view_is_contiguous(const array_view *self)
{
    int64_t count = 1;
    for (int axis = self->tensor.rank; self->extent.size && axis--; count *= self->shape[axis])
        if (self->shape[axis] != 1 && self->strides[axis] != count)
            return false;
    return true;
}

static PyObject *get_contiguous(PyObject *object, void *Py_UNUSED(context))
{
    return PyBool_FromLong(view_is_contiguous((array_view *)object));
}

static void view_dealloc(PyObject *object)
{
    array_view *self = (array_view *)object;
    PyObject_GC_UnTrack(object);
    Py_CLEAR(self->shape_object);
    Py_CLEAR(self->dtype);
    handle_dealloc(object);
}

static PyMemberDef members[] = {
    {"shape", T_OBJECT_EX, offsetof(array_view, shape_object), READONLY, NULL},
    {"dtype", T_OBJECT_EX, offsetof(array_view, dtype), READONLY, NULL},
    {"address", T_ULONG, offsetof(array_view, tensor.data), READONLY, NULL},
    {"_lowest", T_ULONG, offsetof(array_view, extent.start), READONLY, NULL},
    {"_extent", T_ULONG, offsetof(array_view, extent.size), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"strides", get_strides, .doc = "In elements."},
    {"contiguous", get_contiguous, .doc = "Whether it is dense and row-major."},
    {0},
};

PyType_Spec view_spec = {
    "kermes._core.View",
    sizeof(array_view),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
             Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, view_dealloc},
                             {Py_tp_traverse, handle_traverse},
                             {Py_tp_clear, handle_clear},
                             {Py_tp_members, members},
                             {Py_tp_getset, properties},
                             {0}},
};

PyMethodDef memory_functions[] = {
    {"allocate", allocate, METH_VARARGS, NULL},
    {"view", make_view, METH_VARARGS, NULL},
    {"is_pinned", view_is_pinned, METH_O, NULL},
    {"upload", upload, METH_VARARGS, NULL},
    {"download", download, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {"fill", fill, METH_VARARGS, NULL},
    {"address_of", address_of, METH_O, NULL},
    {0},
};
