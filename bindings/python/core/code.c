/* Compiling and loading code. */
#include "bindings/python/core/core.h"

#include <kermes/compiler.h>
#include <kermes/interop.h>

/* From a tuple of bytes, which keeps the strings. */
static int to_strings(PyObject *tuple, void *out)
{
    const char ***strings = out;
    if (!tuple) {
        PyMem_Free(*strings);
        return 0;
    }
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0 || !(*strings = PyMem_Calloc((size_t)count + 1, sizeof **strings)))
        return count >= 0 && PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), (char **)&(*strings)[i], NULL))
            return to_strings(NULL, out);
    return Py_CLEANUP_SUPPORTED;
}

/* Gives the code, or None and the first error, with the diagnostics. */
static PyObject *compile(PyObject *Py_UNUSED(module), PyObject *args)
{
    krm_compile_options options = {.size = sizeof options};
    const char *source, **defines, **include_paths, **flags;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#ysO&O&O&iiO&", &source, &size, &options.name, &options.chips,
                          to_strings, &defines, to_strings, &include_paths, to_strings, &flags,
                          &options.language, &options.output, to_uint32, &options.timeout_ms))
        return NULL;
    options.defines = defines;
    options.include_paths = include_paths;
    options.flags = flags;
    krm_compilation *made;
    PyThreadState *saved = PyEval_SaveThread();
    krm_status status = krm_compile(source, (size_t)size, &options, &made);
    PyEval_RestoreThread(saved);
    PyObject *result =
        made && (!status || status == KRM_ERR_BAD_CODE)
            ? Py_BuildValue("y#NN", made->code, (Py_ssize_t)made->size,
                            text_from(status ? krm_last_error() : ""), text_from(made->diagnostics))
            : raise_status(status);
    krm_compilation_free(made);
    PyMem_Free(defines);
    PyMem_Free(include_paths);
    PyMem_Free(flags);
    return result;
}

static PyObject *module_load(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self, *device;
    const char *image;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&O&y#", to_unset, &self, to_device, &device, &image, &size))
        return NULL;
    krm_module *loaded;
    krm_status status = krm_module_load(device->native, image, (size_t)size, &loaded);
    return handle_set(self, HANDLE_MODULE, device, loaded, status);
}

static PyObject *argument_sizes(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", to_module, &self, &name))
        return NULL;
    krm_kernel *kernel;
    krm_status status = krm_module_kernel(self->native, name, &kernel);
    if (status)
        return raise_status(status);
    krm_kernel_info info;
    krm_kernel_query(kernel, &info);
    PyObject *sizes = PyTuple_New(info.arg_count);
    for (uint32_t i = 0, offset, bytes; sizes && i < info.arg_count; i++) {
        krm_kernel_argument(kernel, i, &offset, &bytes);
        PyObject *size = PyLong_FromUnsignedLong(bytes);
        if (!size || PyTuple_SetItem(sizes, i, size))
            Py_CLEAR(sizes);
    }
    return sizes;
}

static PyObject *module_global(PyObject *Py_UNUSED(module), PyObject *args)
{
    handle *self;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&s", to_module, &self, &name))
        return NULL;
    void *address;
    size_t size;
    krm_status status = krm_module_global(self->native, name, &address, &size);
    return status ? raise_status(status) : Py_BuildValue("KK", (uintptr_t)address, size);
}

static PyObject *kernel_info(PyObject *Py_UNUSED(module), PyObject *object)
{
    handle *kernel = handle_from(object, HANDLE_KERNEL);
    if (!kernel)
        return NULL;
    krm_kernel_info info;
    krm_kernel_query(kernel->native, &info);
    return Py_BuildValue("IIIIIN", info.max_threads, info.wave_size, info.vgprs, info.shared_bytes,
                         info.scratch_bytes, PyBool_FromLong(info.effects_known));
}

static PyObject *kernel_occupancy(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    handle *kernel;
    uint32_t threads, shared_bytes;
    if (!PyArg_ParseTuple(args, "OO&O&", &object, to_uint32, &threads, to_uint32, &shared_bytes) ||
        !(kernel = handle_from(object, HANDLE_KERNEL)))
        return NULL;
    krm_occupancy occupancy;
    krm_status status = krm_kernel_occupancy(kernel->native, threads, shared_bytes, &occupancy);
    return status ? raise_status(status)
                  : Py_BuildValue("II", occupancy.blocks, occupancy.waves_per_simd);
}

PyMethodDef code_functions[] = {
    {"compile", compile, METH_VARARGS, NULL},
    {"module_load", module_load, METH_VARARGS, NULL},
    {"argument_sizes", argument_sizes, METH_VARARGS, NULL},
    {"module_global", module_global, METH_VARARGS, NULL},
    {"kernel_info", kernel_info, METH_O, NULL},
    {"kernel_occupancy", kernel_occupancy, METH_VARARGS, NULL},
    {0},
};
