"""The attention benchmark's own logic. Its peers are not installed for the tests."""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from attention import tables
from attention.public import calibrated_shape
from attention.shapes import STAGES, Shape, model_shapes
from attention.suite import LAUNCHER, Attention
from attention.triton_configs import configs_for
from attention.verify import BACKWARD, DECODE, PREFILL, check
from modelled.chips import CHIPS
from modelled.sim import time_job
from modelled.suite import HALVES


def test_halves_follow_their_rule():
    for stage in STAGES:
        assert [shape.half for shape in model_shapes() if shape.stage == stage] == [*HALVES] * 4


def test_the_calibrations_names_give_shapes():
    names = {
        "attention v139 B4 N4096": "prefill B4 H32/32 N4096 D128 bf16",
        "opus causal attention B16 H64/8 N8192": "prefill B16 H64/8 N8192 D128 bf16 causal",
        "causal backward B8 H32/8 N1024": "backward B8 H32/8 N1024 D128 bf16 causal",
    }
    assert {kernel: calibrated_shape(kernel).name for kernel in names} == names
    assert calibrated_shape("bf16 gemm 256x256 32768x4608x16384") is None


def test_tritons_tiles_divide_the_lengths():
    for chip in CHIPS:
        for shape in model_shapes():
            for config in configs_for(chip, shape) * (shape.stage != "decode"):
                assert shape.queries % config.own == shape.keys % config.own == 0
                assert config.own % config.step == 0


def test_each_backward_kernel_takes_its_own_best():
    suite = Attention()
    variants = suite.variants("triton", "gfx942", BACKWARD)
    times = [{"launch_ns": pair} for pair in [(5, 1), (3, 3), (2, 6)]]
    (leader,) = suite.leaders(dict(zip(suite.entrants(variants), times, strict=True)), variants)
    first, _, last = configs_for("gfx942", BACKWARD)
    assert variants[leader] == (last, first)


@pytest.mark.parametrize(
    "shape",
    [replace(PREFILL, queries=24, keys=40), DECODE, replace(BACKWARD, queries=40, keys=40)],
    ids=STAGES,
)
def test_the_call_that_is_timed_is_right(build, shape):
    assert check(build, "gfx1100", shape, None)


@pytest.mark.parametrize(
    "chip, shape, error",  # as docs/timing-model.md gives it
    [
        ("gfx1100", Shape("prefill", "bf16", 1, 24, 8, 1024, 1024, 64, "causal"), 0.17),
        ("gfx942", Shape("decode", "bf16", 8, 32, 8, 1, 4096, 128), 0.1),
    ],
)
def test_a_sample_agrees_with_the_whole_and_beats_no_roof(build, chip, shape, error):
    job = {"shape": asdict(shape)}
    sampled, whole = (time_job(build, LAUNCHER, chip, job, sample) for sample in (4e5, 1e9))
    assert "ARE WRONG" in sampled["text"]
    assert sampled["ns"] == pytest.approx(whole["ns"], rel=error)
    assert sampled["ns"] > shape.flops / CHIPS[chip].peak_gflops(sampled["clock_mhz"])
    assert sampled["ns"] > 2 * shape.operands["k"].bytes / CHIPS[chip].achievable_gbps


def row(shape, failures, **times):
    sides = {side: {"ns": ns, "matrix_ns": 0.8 * ns, "variant": ""} for side, ns in times.items()}
    return {"chip": "gfx1100", "shape": asdict(shape), "failures": failures} | sides


def test_summary():
    prefill = Shape("prefill", "fp16", 1, 32, 8, 4096, 4096, 128, "causal", "tuning")
    decode = Shape("decode", "fp16", 1, 32, 8, 1, 32768, 128, half="held-out")
    rows = [
        row(prefill, {"tinygrad": "out of device memory"}, kermes=1.5e6, triton=3e6),
        row(decode, {"tinygrad": "it did not compile"}, kermes=200e3, triton=190e3),
    ]
    errors = {"gfx1100": {"share": 0.1}}
    text = tables.summary({"peers": {"tinygrad": 1, "triton": 2}, "errors": errors, "rows": rows})
    assert "| Triton | gfx1100 | 2.00 | level (0.95) |  | 2.00 | level (0.95) | 1 / 1 / 0 |" in text
    assert "| gfx1100 | 80% | 91.6 | 45.8 |" in text
    assert "| gfx1100 | 809 | 83% | 83% | 87% | 87% |" in text
    assert text.count("failed") == 1 and "it did not compile" in text
