/* Streams, events and waits. */
#include "bindings/python/core/core.h"

#include "base/host.h"
#include "base/util.h"

#define SLICE_NS KRM_MILLISECONDS(50) /* how long a signal may go unanswered */

static _Thread_local PyObject *current; /* the stream of the innermost `with` statement */

handle *stream_for(handle *device, PyObject *given)
{
    if (!given || given == Py_None)
        given = current && ((handle *)current)->device == device ? current : device->stream;
    handle *stream = handle_from(given ? given : Py_None, HANDLE_STREAM);
    if (stream && stream->device != device)
        return (handle *)raise_as(KRM_ERR_INVALID, "the stream is of another device than its "
                                                   "operands; use one of their device's");
    return stream;
}

static PyObject *current_stream(PyObject *Py_UNUSED(module), PyObject *object)
{
    if (object == Py_None)
        return Py_NewRef(current ? current : Py_None);
    handle *device = handle_from(object, HANDLE_DEVICE);
    return device ? Py_XNewRef((PyObject *)stream_for(device, NULL)) : NULL;
}

static PyObject *swap_stream(PyObject *Py_UNUSED(module), PyObject *stream)
{
    if (stream != Py_None && !PyObject_TypeCheck(stream, handle_type))
        return (PyObject *)handle_from(stream, HANDLE_STREAM);
    PyObject *before = current;
    current = stream == Py_None ? NULL : Py_NewRef(stream);
    return before ? before : Py_NewRef(Py_None);
}

static bool await(handle *self, uint64_t timeout_ns)
{
    for (uint64_t start_ns = krm_now_ns(), left_ns = timeout_ns;;) {
        krm_status status;
        uint64_t slice_ns = KRM_MIN(left_ns, SLICE_NS);
        WITHOUT_GIL(self->device, status = self->kind == HANDLE_STREAM
                                               ? krm_stream_wait(self->native, slice_ns)
                                               : krm_event_wait(self->native, slice_ns));
        if (status && (status != KRM_ERR_TIMEOUT || slice_ns == left_ns))
            return raise_status(status);
        if (!handle_from(&self->object, self->kind))
            return false;
        if (!status)
            return true;
        if (PyErr_CheckSignals() || !handle_from(&self->object, self->kind))
            return false;
        left_ns = timeout_ns - KRM_MIN(timeout_ns, krm_now_ns() - start_ns);
    }
}

bool stream_finish(handle *stream)
{
    return await(stream, KRM_FOREVER);
}

static PyObject *wait_for(PyObject *args, int (*convert)(PyObject *, void *))
{
    handle *self;
    uint64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "O&O&", convert, &self, to_uint64, &timeout_ns))
        return NULL;
    return await(self, timeout_ns) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *stream_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    return wait_for(args, to_stream);
}

static PyObject *event_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    return wait_for(args, to_event);
}

static PyObject *stream_create(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self, *device;
    krm_stream_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(args, "O&O&i", to_unset, &self, to_device, &device, &options.priority))
        return NULL;
    krm_stream *stream;
    krm_status status = krm_stream_create(device->native, &options, &stream);
    return handle_set(self, HANDLE_STREAM, device, stream, status);
}

static PyObject *stream_prepare(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *stream = handle_from(object, HANDLE_STREAM);
    return stream ? none_or_raise(krm_stream_prepare(stream->native)) : NULL;
}

static PyObject *stream_wait_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *stream, *event;
    if (!PyArg_ParseTuple(args, "O&O&", to_stream, &stream, to_event, &event))
        return NULL;
    return none_or_raise(krm_stream_wait_event(stream->native, event->native));
}

static PyObject *event_create(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self, *device;
    krm_event_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(args, "O&O&p", to_unset, &self, to_device, &device, &options.timed))
        return NULL;
    krm_event *event;
    krm_status status = krm_event_create(device->native, &options, &event);
    return handle_set(self, HANDLE_EVENT, device, event, status);
}

static PyObject *event_record(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *event, *stream;
    if (!PyArg_ParseTuple(args, "O&O&", to_event, &event, to_stream, &stream))
        return NULL;
    return none_or_raise(krm_event_record(event->native, stream->native));
}

static PyObject *event_elapsed(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *start, *end;
    int64_t ns;
    if (!PyArg_ParseTuple(args, "O&O&", to_event, &start, to_event, &end))
        return NULL;
    krm_status status = krm_event_elapsed(start->native, end->native, &ns);
    return status ? raise_status(status) : PyLong_FromLongLong(ns);
}

static PyObject *event_fd(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *event = handle_from(object, HANDLE_EVENT);
    if (!event)
        return NULL;
    int fd;
    krm_status status = krm_event_fd(event->native, &fd);
    return status ? raise_status(status) : PyLong_FromLong(fd);
}

PyMethodDef stream_functions[] = {
    {"current_stream", current_stream, METH_O, NULL},
    {"swap_stream", swap_stream, METH_O, NULL},
    {"stream_create", stream_create, METH_VARARGS, NULL},
    {"stream_prepare", stream_prepare, METH_O, NULL},
    {"stream_wait", stream_wait, METH_VARARGS, NULL},
    {"stream_wait_event", stream_wait_event, METH_VARARGS, NULL},
    {"event_create", event_create, METH_VARARGS, NULL},
    {"event_record", event_record, METH_VARARGS, NULL},
    {"event_wait", event_wait, METH_VARARGS, NULL},
    {"event_elapsed", event_elapsed, METH_VARARGS, NULL},
    {"event_fd", event_fd, METH_O, NULL},
    {0},
};
