#include "bindings/python/core/arguments.h"

#include <math.h>

static bool put(void *slot, uint64_t bits)
{
    memcpy(slot, &bits, sizeof bits);
    return true;
}

static bool forget_error(void)
{
    PyErr_Clear();
    return false;
}

static bool convert_signed(const parameter *wanted, PyObject *value, void *slot)
{
    int64_t number = PyLong_AsLongLong(value), sign = number >> (8 * wanted->size - 1);
    if (number == -1 && PyErr_Occurred())
        return forget_error();
    return (sign == 0 || sign == -1) && put(slot, (uint64_t)number);
}

static bool convert_unsigned(const parameter *wanted, PyObject *value, void *slot)
{
    uint64_t number;
    if (!to_uint64(value, &number))
        return forget_error();
    return number <= UINT64_MAX >> (64 - 8 * wanted->size) && put(slot, number);
}

static bool convert_bool(PyObject *value, void *slot)
{
    double number = PyFloat_AsDouble(value);
    return number == 0 || number == 1 ? put(slot, number == 1) : forget_error();
}

static uint32_t bits_of(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static bool convert_float(const parameter *wanted, PyObject *value, void *slot)
{
    double number = PyFloat_AsDouble(value);
    if (number == -1 && PyErr_Occurred())
        return forget_error();
    uint32_t bits = bits_of((float)number);
    if (wanted->size == sizeof(float))
        return put(slot, bits);
    if (wanted->kind == PARAMETER_BFLOAT)
        return put(slot, isnan(number) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    _Float16 half = (_Float16)number;
    memcpy(slot, wanted->size == sizeof half ? (void *)&half : &number, wanted->size);
    return true;
}

static bool convert_bytes(const parameter *wanted, PyObject *value, void *slot)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(value, &buffer, PyBUF_SIMPLE))
        return forget_error();
    bool fits = buffer.len == wanted->size;
    if (fits)
        memcpy(slot, buffer.buf, wanted->size);
    PyBuffer_Release(&buffer);
    return fits;
}

static bool is_pointer(PyObject *value)
{
    return value == Py_None || PyObject_TypeCheck(value, view_type);
}

static bool convert_pointer(const parameter *wanted, const handle *device, PyObject *value,
                            void *slot, const array_view **out_array)
{
    if (value == Py_None)
        return put(slot, 0);
    const array_view *array = *out_array = (array_view *)value;
    return array->base.device == device && array->item_bytes &&
           (!wanted->element || wanted->element == array->element) &&
           put(slot, (uintptr_t)array->tensor.data);
}

bool convert_argument(const parameter *wanted, const handle *device, PyObject *value, void *slot,
                      const array_view **out_array)
{
    switch (wanted->kind) {
    case PARAMETER_POINTER:
        return is_pointer(value) && convert_pointer(wanted, device, value, slot, out_array);
    case PARAMETER_SIGNED:
        return convert_signed(wanted, value, slot);
    case PARAMETER_UNSIGNED:
        return convert_unsigned(wanted, value, slot);
    case PARAMETER_BOOL:
        return convert_bool(value, slot);
    case PARAMETER_FLOAT:
    case PARAMETER_BFLOAT:
        return convert_float(wanted, value, slot);
    case PARAMETER_UNKNOWN:
        if (wanted->size == sizeof(void *) && is_pointer(value))
            return convert_pointer(wanted, device, value, slot, out_array);
        break;
    case PARAMETER_BYTES:
        break;
    }
    return convert_bytes(wanted, value, slot);
}
