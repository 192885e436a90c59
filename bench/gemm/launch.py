"""Runs one GEMM: launch.py BUILD_DIR. modelled/gpu.py says what a job holds."""

import sys
from ctypes import byref, c_void_p
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.gpu import Gpu, read_job, run_job, tensor
from shapes import Shape


def run_kermes(gpu: Gpu, shape: Shape, buffers: list[c_void_p]) -> None:
    a = tensor(buffers[0], shape.dtype, (shape.m, shape.k))
    w = tensor(buffers[1], shape.dtype, (shape.k, shape.n), shape.weight_strides)
    c = tensor(buffers[2], shape.dtype, (shape.m, shape.n))
    gpu.call("krm_gemm", gpu.stream, byref(a), byref(w), byref(c), None)


def main() -> None:
    gpu, job = read_job()
    shape = Shape(**job["shape"])
    buffers = [gpu.allocate(size) for size in shape.operand_bytes]
    run_job(gpu, job, buffers, lambda: run_kermes(gpu, shape, buffers))


if __name__ == "__main__":
    main()
