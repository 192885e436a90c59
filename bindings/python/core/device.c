/* Devices. */
#include "bindings/python/core/core.h"

#include <kermes/ops.h>

static PyObject *device_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    int count;
    krm_status status = krm_device_count(&count);
    return status && status != KRM_ERR_NO_DEVICE ? raise_status(status) : PyLong_FromLong(count);
}

static PyObject *device_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self;
    int index;
    krm_device_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(args, "O&iiiO&O&", to_unset, &self, &index, &options.path, &options.wait,
                          to_uint64, &options.memory_limit, to_uint64, &options.stack_bytes))
        return NULL;
    krm_device *device;
    krm_status status = krm_device_open(index, &options, &device);
    return handle_set(self, HANDLE_DEVICE, self, device, status);
}

static PyObject *device_close(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *device = handle_from(object, HANDLE_DEVICE);
    if (!device)
        return NULL;
    device->closed = true;
    device->users++;
    device_release(device);
    Py_RETURN_NONE;
}

static PyObject *device_info(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *device = handle_from(object, HANDLE_DEVICE);
    if (!device)
        return NULL;
    const krm_device_info *info = krm_device_get_info(device->native);
    return Py_BuildValue("sssssIIIKKK", info->chip, info->path, info->path_reason, info->packets,
                         info->pci_address, info->pci_device_id, info->compute_units,
                         info->max_shared_bytes, info->memory_bytes, info->vram_bytes,
                         info->system_bytes);
}

static PyObject *call_on(PyObject *object, krm_status (*call)(krm_device *))
{
    handle *device = handle_from(object, HANDLE_DEVICE);
    if (!device)
        return NULL;
    krm_status status;
    WITHOUT_GIL(device, status = call(device->native));
    return none_or_raise(status);
}

static PyObject *device_trim(PyObject *Py_UNUSED(module), PyObject *device)
{
    return call_on(device, krm_device_trim);
}

static PyObject *ops_prepare(PyObject *Py_UNUSED(module), PyObject *device)
{
    return call_on(device, krm_ops_prepare);
}

PyMethodDef device_functions[] = {
    {"device_count", device_count, METH_NOARGS, NULL},
    {"device_open", device_open, METH_VARARGS, NULL},
    {"device_close", device_close, METH_O, NULL},
    {"device_info", device_info, METH_O, NULL},
    {"device_trim", device_trim, METH_O, NULL},
    {"ops_prepare", ops_prepare, METH_O, NULL},
    {0},
};
