/* The lives of the library's objects. */
#include "bindings/python/core/core.h"

#include <structmember.h>

static const char *const kind_names[] = {
    [HANDLE_UNSET] = "object that is not yet initialised",
    [HANDLE_DEVICE] = "Device",
    [HANDLE_STREAM] = "Stream",
    [HANDLE_EVENT] = "Event",
    [HANDLE_GRAPH] = "Graph",
    [HANDLE_MODULE] = "Module",
    [HANDLE_KERNEL] = "Kernel",
    [HANDLE_VIEW] = "Array",
};

handle *handle_from(PyObject *object, handle_kind kind)
{
    handle *self = (handle *)object;
    bool is_handle = PyObject_TypeCheck(object, handle_type);
    if (is_handle && !self->kind && kind == HANDLE_GRAPH)
        return (handle *)raise_as(KRM_ERR_INVALID, "the graph's capture failed or has not ended; "
                                                   "use it after its `with` block");
    if (!is_handle || self->kind != kind)
        return (handle *)PyErr_Format(PyExc_TypeError, "expected a kermes %s, not %S%s",
                                      kind_names[kind], type_name_of(object),
                                      kind == HANDLE_VIEW ? "; make one with kermes.array" : "");
    if (kind && self->device->closed)
        return (handle *)raise_as(KRM_ERR_INVALID,
                                  "the device has been closed, with all that was made on it; "
                                  "open it again, and make this %s anew",
                                  kind_names[kind]);
    return self;
}

#define CONVERTER(name, kind)                                         \
    int name(PyObject *object, void *out)                             \
    {                                                                 \
        return (*(handle **)out = handle_from(object, kind)) != NULL; \
    }

CONVERTER(to_unset, HANDLE_UNSET)
CONVERTER(to_device, HANDLE_DEVICE)
CONVERTER(to_stream, HANDLE_STREAM)
CONVERTER(to_event, HANDLE_EVENT)
CONVERTER(to_graph, HANDLE_GRAPH)
CONVERTER(to_module, HANDLE_MODULE)
CONVERTER(to_view, HANDLE_VIEW)

static bool read_unsigned(PyObject *object, unsigned bits, uint64_t *out)
{
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return false;
    *out = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (!(*out == UINT64_MAX && PyErr_Occurred()) && *out <= UINT64_MAX >> (64 - bits))
        return true;
    PyErr_Clear();
    raise_as(KRM_ERR_INVALID, "%R is out of range; give a number from 0 to 2**%u - 1", object,
             bits);
    return false;
}

int to_uint64(PyObject *object, void *out)
{
    return read_unsigned(object, 64, out);
}

int to_uint32(PyObject *object, void *out)
{
    uint64_t value = 0;
    bool fits = read_unsigned(object, 32, &value);
    *(uint32_t *)out = (uint32_t)value;
    return fits;
}

PyObject *handle_set(handle *self, handle_kind kind, handle *device, void *native,
                     krm_status status)
{
    if (status)
        return raise_status(status);
    self->kind = kind;
    self->native = native;
    self->device = device;
    if (device != self)
        Py_INCREF(&device->object);
    Py_RETURN_NONE;
}

void device_release(handle *device)
{
    krm_device *native = device->native;
    if (--device->users || !device->closed || !native)
        return;
    device->native = NULL;
    PyThreadState *saved = PyEval_SaveThread();
    krm_device_close(native);
    PyEval_RestoreThread(saved);
}

/* None of these waits, and the library keeps what queued work still uses. */
static void destroy(handle *self)
{
    switch (self->kind) {
    case HANDLE_DEVICE:
        self->closed = true;
        self->users = 1;
        device_release(self);
        break;
    case HANDLE_STREAM:
        krm_stream_destroy(self->native);
        break;
    case HANDLE_EVENT:
        krm_event_destroy(self->native);
        break;
    case HANDLE_GRAPH:
        krm_graph_destroy(self->native);
        break;
    case HANDLE_MODULE:
        krm_module_close(self->native);
        break;
    case HANDLE_VIEW:
        krm_free(self->device->native, self->native);
        break;
    case HANDLE_KERNEL:
    case HANDLE_UNSET:
        break;
    }
}

int handle_traverse(PyObject *object, visitproc visit, void *arg)
{
    handle *self = (handle *)object;
    Py_VISIT(Py_TYPE(object));
    if (self->device != self)
        Py_VISIT(self->device);
    Py_VISIT(self->owner);
    Py_VISIT(self->operands);
    Py_VISIT(self->stream);
    return 0;
}

int handle_clear(PyObject *object)
{
    handle *self = (handle *)object;
    Py_CLEAR(self->operands);
    Py_CLEAR(self->stream);
    return 0;
}

void handle_dealloc(PyObject *object)
{
    handle *self = (handle *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    if (self->kind && self->device->native)
        destroy(self);
    handle_clear(object);
    Py_CLEAR(self->owner);
    if (self->device != self)
        Py_CLEAR(self->device);
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

static PyMemberDef members[] = {
    {"device", T_OBJECT_EX, offsetof(handle, device), READONLY, NULL},
    {"_owner", T_OBJECT, offsetof(handle, owner), READONLY, NULL},
    {"_operands", T_OBJECT, offsetof(handle, operands), READONLY, NULL},
    {"_stream", T_OBJECT, offsetof(handle, stream), 0, NULL},
    {"_closed", T_BOOL, offsetof(handle, closed), READONLY, NULL},
    {0},
};

PyType_Spec handle_spec = {
    "kermes._core.Handle",
    sizeof(handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, handle_dealloc},
                             {Py_tp_traverse, handle_traverse},
                             {Py_tp_clear, handle_clear},
                             {Py_tp_members, members},
                             {0}},
};
