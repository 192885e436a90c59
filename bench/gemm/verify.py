"""Checks against NumPy that each side is launched rightly, on small shapes and with the checker."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import ml_dtypes
import numpy as np
import peers
from measure import Bench
from shapes import Shape
from simulate import Json, SimulationError, simulate
from triton_configs import Config

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
CASES: list[tuple[str, Shape, peers.Variant]] = [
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
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}" for name in "awc"]
        a.astype(dtype).tofile(files[0])
        (w.T if shape.weights == "nk" else w).astype(dtype).tofile(files[1])
        simulate(build, chip, {"shape": asdict(shape), "program": program, "files": files}, [])
        return np.array_equal(np.fromfile(files[2], dtype), (a @ w).astype(dtype).ravel())


def verify(bench: Bench, chip: str) -> None:
    for peer, shape, variant in CASES:
        program = peers.program_for(bench.cache, peer, chip, shape, variant)
        if not bench.cache.get("verified", [chip, program]):
            if not check(bench.build, chip, shape, peers.located(bench.cache, program)):
                raise SimulationError(f"{peer} got {shape.name} wrong on {chip}")
            bench.cache.put("verified", [chip, program], True)
