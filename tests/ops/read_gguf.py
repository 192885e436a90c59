"""Multiplies a GGUF file's tensors by the identity, which gives back the weights as Kermes reads
them: read_gguf.py LIBRARY FILE.gguf OUT.npz. It runs under `krm sim`."""

import ctypes as c
import sys

import gguf
import ml_dtypes
import numpy as np

FLOATS = {1: np.float16, 2: ml_dtypes.bfloat16, 3: np.float32}
QUANTISED = {"Q4_0": 10, "Q8_0": 11, "Q4_K": 12, "Q6_K": 13}
Pair = c.c_int64 * 2


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("shape", c.POINTER(Pair)),
        ("strides", c.POINTER(Pair)),
    ]


library = c.CDLL(sys.argv[1])
library.krm_last_error.restype = c.c_char_p
device, stream = c.c_void_p(), c.c_void_p()


def call(name, *arguments):
    assert not getattr(library, name)(*arguments), library.krm_last_error()


def upload(array):
    address, size = c.c_void_p(), c.c_size_t(array.nbytes)
    call("krm_malloc", device, size, c.byref(address))
    call("krm_copy", stream, address, c.c_void_p(array.ctypes.data), size)
    return address.value


def matrix(address, dtype, shape, strides=None):
    return c.byref(
        Tensor(address, dtype, 2, c.pointer(Pair(*shape)), strides and c.pointer(Pair(*strides)))
    )


call("krm_device_open", 0, None, c.byref(device))
call("krm_stream_create", device, None, c.byref(stream))
file = upload(np.fromfile(sys.argv[2], np.uint8))
results = {}
for tensor in gguf.GGUFReader(sys.argv[2]).tensors:
    k, n = map(int, tensor.shape)
    weights = matrix(file + tensor.data_offset, QUANTISED[tensor.tensor_type.name], (k, n), (1, k))
    for dtype, float_type in FLOATS.items():
        out = np.zeros((k, n), np.float32)
        identity, product = upload(np.eye(k, dtype=float_type)), upload(out)
        call(
            "krm_gemm",
            stream,
            matrix(identity, dtype, (k, k)),
            weights,
            matrix(product, 3, (k, n)),
            None,
        )
        size = c.c_size_t(out.nbytes)
        call("krm_copy", stream, c.c_void_p(out.ctypes.data), c.c_void_p(product), size)
        results[f"{tensor.name} {dtype}"] = out.T
np.savez(sys.argv[3], **results)
library.krm_device_close(device)
