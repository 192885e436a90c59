"""Runs one GEMM on the GPU at hand: launch.py BUILD_DIR, with the job as JSON on standard input.

The job has a `shape`. With `program` it runs a peer's code objects, and otherwise krm_gemm. With
`files`, it reads a and the weights from the first two and writes c to the third.
"""

import json
import sys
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

from shapes import Shape

DTYPES = {"fp16": 1, "bf16": 2, "fp32": 3}


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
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


def run_kermes(gpu: Gpu, shape: Shape, buffers: list[c_void_p]) -> None:
    pair = c_int64 * 2
    sizes = [pair(shape.m, shape.k), pair(shape.k, shape.n), pair(shape.m, shape.n)]
    strides = [None, pair(*shape.weight_strides), None]
    tensors = [
        byref(Tensor(data, DTYPES[shape.dtype], 2, size, stride))
        for data, size, stride in zip(buffers, sizes, strides, strict=True)
    ]
    gpu.call("krm_gemm", gpu.stream, *tensors, None)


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


def main() -> None:
    job = json.load(sys.stdin)
    gpu, shape = Gpu(Path(sys.argv[1])), Shape(**job["shape"])
    sizes = shape.operand_bytes
    buffers = [gpu.allocate(size) for size in sizes]
    files = [Path(name) for name in job.get("files", [])]
    for buffer, file, size in zip(buffers, files[:2], sizes, strict=False):
        gpu.copy(buffer, file.read_bytes(), size)
    if job.get("program"):
        run_peer(gpu, job["program"], buffers)
    else:
        run_kermes(gpu, shape, buffers)
    if files:
        result = create_string_buffer(sizes[2])
        gpu.copy(result, buffers[2], sizes[2])
        files[2].write_bytes(result.raw)
    gpu.call("krm_stream_sync", gpu.stream)


if __name__ == "__main__":
    main()
