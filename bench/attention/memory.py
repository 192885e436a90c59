"""How the memory that Kermes needs grows with the length of a sequence."""

import tempfile
from dataclasses import asdict

from modelled.measure import Bench
from modelled.sim import Json, simulate

from attention.shapes import STAGES, Shape
from attention.suite import LAUNCHER

LENGTHS = (2048, 8192, 32768, 131072)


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
