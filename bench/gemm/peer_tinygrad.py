"""Compiles what tinygrad generates for `a @ w`."""

from modelled.program import Program
from modelled.tinygrad_compiler import DTYPES, compile_calls
from shapes import Shape
from tinygrad.tensor import Tensor


def compile_gemm(chip: str, shape: Shape, pads: bool) -> Program:
    dtype = DTYPES[shape.dtype]
    stored = (shape.n, shape.k) if shape.weights == "nk" else (shape.k, shape.n)
    a = Tensor.empty(shape.m, shape.k, dtype=dtype, device="NULL")
    w = Tensor.empty(*stored, dtype=dtype, device="NULL")
    c = a @ (w.T if shape.weights == "nk" else w)
    return compile_calls(chip, c.schedule_linear().src, [a, w, c], pads)
