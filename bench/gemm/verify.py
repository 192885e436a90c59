"""Checks against NumPy that each side is launched rightly, on small shapes and with the checker."""

from dataclasses import asdict
from pathlib import Path

import ml_dtypes
import numpy as np
from gemm_suite import Variant
from modelled.measure import Bench, verify_peers
from modelled.sim import Json, run_on
from shapes import A, C, Shape, W
from simulate import LAUNCHER
from triton_configs import Config

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
CASES: list[tuple[str, Shape, Variant]] = [
    ("triton", Shape("bf16", "nk", 150, 100, 200), Config(32, 32, 64, 8)),
    ("triton", Shape("fp16", "kn", 7, 144, 640), Config(16, 64, 128, 4, parts=2)),
    ("triton", Shape("bf16", "nk", 1, 48, 896), Config(1, 8, 512, 4)),
    ("triton", Shape("fp32", "kn", 64, 64, 32), Config(64, 64, 16, 4)),
    ("tinygrad", Shape("bf16", "nk", 64, 128, 96), False),
    ("tinygrad", Shape("fp16", "kn", 23, 64, 64), True),
]


def check(build: Path, chip: str, shape: Shape, program: Json | None) -> bool:
    # Small whole numbers sum exactly in fp32 in any order, so the result has one right rounding.
    random, dtype = np.random.default_rng(1), TYPES[shape.dtype]
    a, w = (random.integers(-4, 5, size) for size in [(shape.m, shape.k), (shape.k, shape.n)])
    if shape.dtype == "fp32":
        a *= 4097  # too many bits for TF32
    stored = w.T if shape.weights == "nk" else w
    inputs = {A: a.astype(dtype).tobytes(), W: stored.astype(dtype).tobytes()}
    job = {"shape": asdict(shape), "program": program}
    (c,) = run_on(build, LAUNCHER, chip, job, inputs, {C: shape.operand_bytes[C]})
    return np.array_equal(np.frombuffer(c, dtype), (a @ w).astype(dtype).ravel())


def verify(bench: Bench, chip: str) -> None:
    verify_peers(bench, chip, CASES, check)
