"""Runs one job on the GPU at hand, through Kermes's own API.

A job comes as JSON on standard input, and has a `shape`. With `program` it runs a peer's code
objects, and otherwise Kermes's op. `inputs` and `outputs` name a file for some of the operands.
"""

import json
import sys
from collections.abc import Callable, Sequence
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
    create_string_buffer,
)
from pathlib import Path
from typing import Any

DTYPES = {"fp16": 1, "bf16": 2, "fp32": 3, "int32": 5, "fp8": 6}


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


def tensor(data: c_void_p, dtype: str, shape: Sequence[int], strides: Sequence[int] = ()) -> Tensor:
    axes = c_int64 * len(shape)
    return Tensor(
        data, DTYPES[dtype], len(shape), axes(*shape), axes(*strides) if strides else None
    )


class Dim3(Structure):
    _fields_ = (("x", c_uint32), ("y", c_uint32), ("z", c_uint32))


class Gpu:
    def __init__(self, build: Path) -> None:
        # Its symbols include those of libkermes, which it links.
        self.library = CDLL(str(build / "kernels/libkermes-ops.so"))
        self.library.krm_last_error.restype = c_char_p
        self.device = self.create("krm_device_open", 0, None)
        self.stream = self.create("krm_stream_create", self.device, None)

    def call(self, name: str, *arguments: object) -> None:
        if self.library[name](*arguments):
            sys.exit(self.library.krm_last_error().decode())

    def create(self, name: str, *arguments: object) -> c_void_p:
        out = c_void_p()
        self.call(name, *arguments, byref(out))
        return out

    def allocate(self, size: int) -> c_void_p:
        return self.create("krm_malloc", self.device, c_size_t(size))

    def copy(self, to: object, source: object, size: int) -> None:
        self.call("krm_copy", self.stream, to, source, c_size_t(size))


def run_peer(gpu: Gpu, program: dict[str, Any], operands: list[c_void_p]) -> None:
    buffers = operands + [gpu.allocate(size) for size in program["temporaries"]]
    for launch in program["launches"]:
        path = Path(program["folder"], launch["code"])
        module = gpu.create("krm_module_open", gpu.device, bytes(path))
        kernel = gpu.create("krm_module_kernel", module, launch["name"].encode())
        values = [
            buffers[value] if kind == "buffer" else c_int64(value)
            for kind, value in launch["arguments"]
        ]
        pointers = (c_void_p * len(values))(*map(addressof, values))
        grid, block = Dim3(*launch["grid"]), Dim3(*launch["block"])
        gpu.call("krm_launch", gpu.stream, kernel, grid, block, launch["shared_bytes"], pointers)


def read_job() -> tuple[Gpu, dict[str, Any]]:
    return Gpu(Path(sys.argv[1])), json.load(sys.stdin)


def run_job(
    gpu: Gpu, job: dict[str, Any], buffers: list[c_void_p], run_kermes: Callable[[], None]
) -> None:
    for index, name in job.get("inputs", []):
        data = Path(name).read_bytes()
        gpu.copy(buffers[index], data, len(data))
    if job.get("program"):
        run_peer(gpu, job["program"], buffers)
    else:
        run_kermes()
    for index, name, size in job.get("outputs", []):
        result = create_string_buffer(size)
        gpu.copy(result, buffers[index], size)
        Path(name).write_bytes(result.raw)
    gpu.call("krm_stream_sync", gpu.stream)
