/* The extension module kermes._core. Python classes derive from its types, and add what need not
 * be quick. It keeps to the stable ABI. */
#pragma once

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <kermes/graph.h>
#include <kermes/ops/tensor.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef enum handle_kind {
    HANDLE_UNSET,
    HANDLE_DEVICE,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_GRAPH,
    HANDLE_MODULE,
    HANDLE_KERNEL,
    HANDLE_VIEW,
} handle_kind;

/* Owns one of the library's objects. It holds its device until it is freed itself, so the device
 * goes last in whatever order the collector takes them. */
typedef struct handle {
    PyObject object;
    handle_kind kind;
    void *native;          /* of a view: the memory that it owns, if any */
    struct handle *device; /* a device's is itself, and not counted */
    PyObject *owner;       /* a kernel's module, or what keeps a view's memory */
    PyObject *operands;    /* of a graph, or a stream that is capturing it: a dict, by node */
    /* A device's own. */
    PyObject *stream;
    unsigned users; /* calls without the GIL, and leases; closing is left to the last of them */
    bool closed;
} handle;

#define VIEW_MAX_RANK 8

typedef struct array_view {
    handle base;
    krm_tensor tensor;
    size_t item_bytes; /* 0 for quantised weights, which so have no extent */
    long element;      /* equal for types that a pointer parameter does not tell apart */
    krm_span extent;
    int64_t shape[VIEW_MAX_RANK], strides[VIEW_MAX_RANK];
    PyObject *shape_object, *dtype;
} array_view;

extern PyTypeObject *handle_type, *view_type, *kernel_type;
extern PyType_Spec handle_spec, view_spec, kernel_spec;
extern PyMethodDef device_functions[], stream_functions[], graph_functions[], memory_functions[],
    dlpack_functions[], code_functions[], launch_functions[], op_functions[], attention_functions[];

/* Both raise the exception for a status, and return NULL. The first has the library's sentence. */
PyObject *raise_status(krm_status status);
PyObject *raise_as(krm_status status, const char *format, ...);

static inline PyObject *none_or_raise(krm_status status)
{
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

/* Text that may quote a file's name or contents, in any encoding. */
PyObject *text_from(const char *bytes);

/* For "%U" in a message; the reference lasts until the next call. */
PyObject *type_name_of(PyObject *object);

/* NULL, with an exception, unless it is of that kind and its device is open. */
handle *handle_from(PyObject *object, handle_kind kind);

/* Converters for "O&", each to a `handle *`. An unset one is ready for handle_set. */
int to_unset(PyObject *object, void *out);
int to_device(PyObject *object, void *out);
int to_stream(PyObject *object, void *out);
int to_event(PyObject *object, void *out);
int to_graph(PyObject *object, void *out);
int to_module(PyObject *object, void *out);
int to_view(PyObject *object, void *out);

/* These refuse a number that does not fit, where "I" and "K" would cut it short. */
int to_uint32(PyObject *object, void *out);
int to_uint64(PyObject *object, void *out);

/* Completes a constructor, or raises for its status. */
PyObject *handle_set(handle *self, handle_kind kind, handle *device, void *native,
                     krm_status status);
void handle_dealloc(PyObject *self);
int handle_traverse(PyObject *self, visitproc visit, void *arg);
int handle_clear(PyObject *self);

bool view_is_contiguous(const array_view *self);

void device_release(handle *device);

#define WITHOUT_GIL(device, statement)              \
    do {                                            \
        (device)->users++;                          \
        PyThreadState *saved = PyEval_SaveThread(); \
        statement;                                  \
        PyEval_RestoreThread(saved);                \
        device_release(device);                     \
    } while (0)

/* The stream for a command: the one given, or for NULL and None this thread's current one if that
 * is the device's, or else the device's own. The reference is borrowed. */
handle *stream_for(handle *device, PyObject *given);

/* Waits without the GIL, and lets signals in. False, with an exception, if it fails. */
bool stream_finish(handle *stream);

/* Completes a command. If it was captured, the graph keeps `operands` alive. */
PyObject *command_done(handle *stream, PyObject *operands, krm_status status);

/* Sets what one node of a graph keeps alive, and takes the reference to `operands`. */
bool keep_for_node(handle *holder, krm_node node, PyObject *operands);
