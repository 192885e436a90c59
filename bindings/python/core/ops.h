/* What the ops' bindings share. Each takes a stream or None, and then what kermes.ops gives it. */
#pragma once

#include "bindings/python/core/core.h"

#include <kermes/ops.h>

/* For "O&", to a `const krm_tensor *`. The second gives NULL for None. */
int to_tensor(PyObject *object, void *out);
int to_optional(PyObject *object, void *out);

typedef struct workspace {
    void *start;
    size_t bytes;
} workspace;

int to_workspace(PyObject *object, void *out);

/* Checks that the arrays among `args` have one device, and gives the stream for it. */
handle *op_stream(PyObject *args);

/* Reads the arguments after the stream, and declares `stream`, or returns from the caller. */
#define READ_OP(format, ...)                                                                     \
    PyObject *given;                                                                             \
    handle *stream;                                                                              \
    if (!PyArg_ParseTuple(args, "O" format, &given, __VA_ARGS__) || !(stream = op_stream(args))) \
    return NULL

#define TENSOR(pointer) to_tensor, &(pointer)
#define OPTIONAL(pointer) to_optional, &(pointer)
#define WORKSPACE(variable) to_workspace, &(variable)
