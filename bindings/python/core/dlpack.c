/* Lending arrays to other libraries, and borrowing theirs, by DLPack's capsules. */
#include "bindings/python/core/core.h"

#include <dlpack/dlpack.h>

/* DLManagedTensorVersioned of DLPack 1.0, which is newer than Debian 12's header. */
typedef struct versioned_tensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    DLTensor tensor;
} versioned_tensor;

enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };

#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"
#define LEASE "kermes.lease"

/* A lease keeps the memory, and so holds off the closing of its device. */
static array_view *begin_lease(array_view *array)
{
    array->base.device->users++;
    Py_INCREF(&array->base.object);
    return array;
}

/* A borrower may call from any thread, and after the interpreter has gone. */
static void end_lease(array_view *array)
{
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    device_release(array->base.device);
    Py_DECREF(&array->base.object);
    PyGILState_Release(state);
}

static void delete_plain(DLManagedTensor *self)
{
    end_lease(self->manager_ctx);
    free(self);
}

static void delete_versioned(versioned_tensor *self)
{
    end_lease(self->context);
    free(self);
}

/* A borrower renames the capsule, and calls the deleter itself. */
static void destroy_capsule(PyObject *capsule)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, PLAIN)) {
        DLManagedTensor *plain = PyCapsule_GetPointer(capsule, PLAIN);
        if (plain->deleter)
            plain->deleter(plain);
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        versioned_tensor *versioned = PyCapsule_GetPointer(capsule, VERSIONED);
        if (versioned->deleter)
            versioned->deleter(versioned);
    } else if (PyCapsule_IsValid(capsule, LEASE)) {
        end_lease(PyCapsule_GetPointer(capsule, LEASE));
    }
    PyErr_Restore(type, value, traceback);
}

static PyObject *lease(PyObject *Py_UNUSED(module), PyObject *object)
{
    array_view *array = (array_view *)handle_from(object, HANDLE_VIEW);
    PyObject *capsule = array ? PyCapsule_New(array, LEASE, destroy_capsule) : NULL;
    if (capsule)
        begin_lease(array);
    return capsule;
}

static PyObject *dlpack_lend(PyObject *Py_UNUSED(module), PyObject *args)
{
    array_view *array;
    DLTensor tensor = {.dtype.lanes = 1};
    int versioned, copied;
    if (!PyArg_ParseTuple(args, "O&(ii)(bb)pp", to_view, &array, &tensor.device.device_type,
                          &tensor.device.device_id, &tensor.dtype.code, &tensor.dtype.bits,
                          &versioned, &copied))
        return NULL;
    tensor.data = array->tensor.data;
    tensor.ndim = (int)PyTuple_Size(array->shape_object);
    tensor.shape = array->shape;
    tensor.strides = array->strides;
    union {
        DLManagedTensor plain;
        versioned_tensor versioned;
    } *managed = malloc(sizeof *managed);
    if (!managed)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(managed, versioned ? VERSIONED : PLAIN, destroy_capsule);
    if (!capsule)
        free(managed);
    else if (versioned)
        managed->versioned = (versioned_tensor){
            1, 0, begin_lease(array), delete_versioned, copied ? FLAG_COPIED : 0, tensor};
    else
        managed->plain = (DLManagedTensor){tensor, begin_lease(array), delete_plain};
    return capsule;
}

static PyObject *dlpack_borrow(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    const char *name = is_versioned ? VERSIONED : PLAIN;
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (!managed)
        return NULL;
    const versioned_tensor *versioned = managed;
    if (is_versioned && versioned->major != 1)
        return PyErr_Format(PyExc_BufferError, "the array speaks DLPack %u; export it as DLPack 1",
                            versioned->major);
    const DLTensor *tensor =
        is_versioned ? &versioned->tensor : &((DLManagedTensor *)managed)->dl_tensor;
    Py_ssize_t axes_bytes = tensor->ndim * (Py_ssize_t)sizeof(int64_t);
    PyCapsule_SetName(capsule, is_versioned ? "used_" VERSIONED : "used_" PLAIN);
    return Py_BuildValue("NK(ii)(iii)y#y#i", PyCapsule_New(managed, name, destroy_capsule),
                         (uintptr_t)tensor->data + tensor->byte_offset, tensor->device.device_type,
                         tensor->device.device_id, tensor->dtype.code, tensor->dtype.bits,
                         tensor->dtype.lanes, tensor->shape, axes_bytes, tensor->strides,
                         axes_bytes, is_versioned && versioned->flags & FLAG_READ_ONLY);
}

PyMethodDef dlpack_functions[] = {
    {"lease", lease, METH_O, NULL},
    {"dlpack_lend", dlpack_lend, METH_VARARGS, NULL},
    {"dlpack_borrow", dlpack_borrow, METH_O, NULL},
    {0},
};
