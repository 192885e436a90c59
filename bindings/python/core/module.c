/* The module itself, and its exceptions. */
#include "base/util.h"
#include "bindings/python/core/core.h"

PyTypeObject *handle_type, *view_type, *kernel_type;

static PyObject *exceptions; /* kermes.errors.BY_STATUS */

PyObject *text_from(const char *bytes)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "backslashreplace");
}

PyObject *type_name_of(PyObject *object)
{
    static PyObject *name;
    Py_XDECREF(name);
    name = PyType_GetName(Py_TYPE(object));
    return name ? name : Py_None;
}

static PyObject *raise_text(krm_status status, PyObject *text)
{
    Py_ssize_t index = status < PyTuple_Size(exceptions) ? (Py_ssize_t)status : 0;
    if (text)
        PyErr_SetObject(PyTuple_GetItem(exceptions, index), text);
    Py_XDECREF(text);
    return NULL;
}

PyObject *raise_status(krm_status status)
{
    return raise_text(status, text_from(krm_last_error()));
}

PyObject *raise_as(krm_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_text(status, text);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base, PyTypeObject **out)
{
    *out = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    return *out && !PyModule_AddType(module, *out);
}

static bool fill_module(PyObject *module)
{
    PyMethodDef *tables[] = {device_functions, stream_functions, graph_functions,
                             memory_functions, dlpack_functions, code_functions,
                             launch_functions, op_functions,     attention_functions};
    for (size_t i = 0; i < KRM_COUNT(tables); i++)
        if (PyModule_AddFunctions(module, tables[i]))
            return false;
    PyObject *errors = PyImport_ImportModule("kermes.errors");
    exceptions = errors ? PyObject_GetAttrString(errors, "BY_STATUS") : NULL;
    Py_XDECREF(errors);
    return exceptions && !PyModule_AddStringConstant(module, "VERSION", KRM_VERSION) &&
           add_type(module, &handle_spec, NULL, &handle_type) &&
           add_type(module, &view_spec, handle_type, &view_type) &&
           add_type(module, &kernel_spec, handle_type, &kernel_type);
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kermes._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
