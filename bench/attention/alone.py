"""What is found for Kermes alone: the small ops' bandwidth, and memory against sequence length."""

import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

from modelled.measure import Bench
from modelled.sim import Json, simulate, time_job

from attention import small_ops
from attention.shapes import STAGES, Shape
from attention.suite import LAUNCHER

LENGTHS = (2048, 8192, 32768, 131072)


def time_small_op(bench: Bench, chip: str, op: str) -> Json:
    with tempfile.NamedTemporaryFile("r") as answer:
        job = {"op": op, "answer": answer.name}
        result = time_job(bench.build, Path(small_ops.__file__), chip, job, bench.sample)
        return {"ns": result["ns"], "bytes": int(answer.read())}


def time_small_ops(bench: Bench, chip: str) -> Json:
    key = [bench.model, bench.ops, bench.sample, chip]
    return {
        op: bench.cache.remember("times", [*key, op], partial(time_small_op, bench, chip, op))
        for op in small_ops.OPS
    }


def memory_needed(bench: Bench, chip: str, stage: str, length: int) -> Json:
    """Of one layer of Llama 3 8B."""
    shape = Shape(
        stage, "bf16", 1, 32, 8, 1 if stage == "decode" else length, length, 128, "causal"
    )
    with tempfile.NamedTemporaryFile("r") as answer:
        simulate(bench.build, LAUNCHER, chip, {"shape": asdict(shape), "answer": answer.name}, [])
        return {"operands": shape.bytes, "workspace": int(answer.read())}


def memory_by_length(bench: Bench, chip: str) -> Json:
    return {
        stage: [memory_needed(bench, chip, stage, length) for length in LENGTHS] for stage in STAGES
    }
