"""Checks against NumPy that each side is launched rightly, on small shapes and with the checker."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from modelled.measure import Bench, verify_peers
from modelled.sim import Json, run_on
from numpy.typing import NDArray

from attention.shapes import PAGE_TOKENS, Shape
from attention.suite import LAUNCHER, Generated, Variant
from attention.triton_configs import configs_for

Array = NDArray[np.float64]

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
TOLERANCE = 0.03  # of the largest result; the peers round scores or weights to bf16
PREFILL = Shape("prefill", "bf16", 2, 4, 2, 256, 512, 128, "causal")
PADDED = Shape("prefill", "fp16", 1, 2, 2, 256, 256, 96, "causal")
DECODE = Shape("decode", "bf16", 2, 6, 2, 1, 300, 128)
UNGROUPED = Shape("decode", "fp16", 2, 2, 2, 1, 100, 96)
BACKWARD = Shape("backward", "bf16", 1, 8, 2, 256, 256, 128, "causal")


def reference(shape: Shape, inputs: dict[str, Array]) -> dict[str, Array]:
    """In and out as [batch, tokens, heads, head size]."""
    q, k, v, do = (inputs[name].swapaxes(1, 2) for name in ("q", "k", "v", "do"))
    k, v = (each.repeat(shape.group, 1) for each in (k, v))
    scale = shape.head_size**-0.5
    weights = np.exp(scale * q @ k.mT)
    if shape.is_causal:
        weights = np.tril(weights, shape.keys - shape.queries)
    totals = weights.sum(-1, keepdims=True)
    weights /= totals
    o = weights @ v
    d_scores = scale * weights * (do @ v.mT - (o * do).sum(-1, keepdims=True))
    grouped = (shape.batch, shape.kv_heads, shape.group, shape.keys, shape.head_size)
    dk, dv = (each.reshape(grouped).sum(2) for each in (d_scores.mT @ q, weights.mT @ do))
    results = {"o": o, "dq": d_scores @ k, "dk": dk, "dv": dv}
    return {name: each.swapaxes(1, 2) for name, each in results.items()} | {"lse": np.log(totals)}


def paged(shape: Shape, dense: Array) -> Array:
    whole = np.pad(dense, [(0, 0), (0, -shape.keys % PAGE_TOKENS), (0, 0), (0, 0)])
    in_order = whole.reshape(-1, PAGE_TOKENS, shape.kv_heads, shape.head_size).swapaxes(1, 2)
    return in_order[np.argsort(shape.page_table())]


def check(
    build: Path, chip: str, shape: Shape, program: Json | None, has_pages: bool = True
) -> bool:
    random, dense = np.random.default_rng(1), replace(shape, stage="backward").operands
    values = {name: random.integers(-8, 9, dense[name].axes) / 4 for name in ("q", "k", "v", "do")}
    values |= reference(shape, values)
    if shape.stage == "decode" and has_pages:
        values |= {name: paged(shape, values[name]) for name in "kv"}
    results = ("dq", "dk", "dv") if shape.stage == "backward" else ("o",)
    inputs, outputs = {}, {}
    for index, (name, operand) in enumerate(shape.operands.items()):
        if name in results:
            outputs[index] = operand.bytes
        elif name in values:
            inputs[index] = values[name].astype(TYPES[operand.dtype]).tobytes()
    job = {"shape": asdict(shape), "program": program}
    for name, data in zip(
        results, run_on(build, LAUNCHER, chip, job, inputs, outputs), strict=True
    ):
        got, wanted = np.frombuffer(data, TYPES[shape.dtype]).astype(float), values[name].ravel()
        if not np.abs(got - wanted).max() <= TOLERANCE * np.abs(wanted).max():
            return False
    return True


def verify(bench: Bench, chip: str) -> None:
    triton: list[tuple[str, Shape, Variant]] = [
        ("triton", shape, (configs_for(chip, shape)[index],) * kernels)
        for shape, index, kernels in [
            (PREFILL, 0, 1),
            (PADDED, -1, 1),
            (DECODE, 0, 1),
            (UNGROUPED, -1, 1),
            (BACKWARD, 0, 2),
        ]
    ]
    verify_peers(bench, chip, triton, check)
    smaller = [
        replace(PREFILL, queries=32, keys=64),
        DECODE,
        replace(BACKWARD, queries=32, keys=32),
    ]
    tinygrad = [("tinygrad", shape, Generated(with_forward=True)) for shape in smaller]
    verify_peers(bench, chip, tinygrad, partial(check, has_pages=False))
