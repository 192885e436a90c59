/* Python's values as a kernel's arguments. */
#pragma once

#include "bindings/python/core/core.h"

/* As kermes.signatures spells them. */
typedef enum parameter_kind {
    PARAMETER_POINTER = 'p',
    PARAMETER_SIGNED = 'i',
    PARAMETER_UNSIGNED = 'u',
    PARAMETER_BOOL = 'b',
    PARAMETER_FLOAT = 'f',
    PARAMETER_BFLOAT = 'B',
    PARAMETER_BYTES = 'V',   /* a structure */
    PARAMETER_UNKNOWN = '?', /* an array, or bytes */
} parameter_kind;

typedef struct parameter {
    parameter_kind kind;
    uint32_t size;
    uint32_t access; /* of a pointer whose array is promised to be all that it touches */
    long element;    /* that a pointer's array must have; 0 for any */
} parameter;

/* Writes 8 bytes to `slot`, or the parameter's size if that is more. Unless the value suits, it
 * returns false and raises nothing. An array is also given in `*out_array`. */
bool convert_argument(const parameter *wanted, const handle *device, PyObject *value, void *slot,
                      const array_view **out_array);
