"""The GEMM benchmark's own logic. Its peers are not installed for the tests."""

import sys
from dataclasses import asdict
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench/gemm"))

import tables
from gemm_suite import Gemm
from modelled import anchors
from modelled.cache import Cache
from modelled.chips import CHIPS
from modelled.measure import open_bench, time_program
from modelled.sim import time_job
from modelled.suite import HALVES
from public import calibrated_gemms
from shapes import Shape, model_shapes, square_shapes
from triton_configs import TUTORIAL, configs_for
from verify import check


def test_halves_follow_their_rule():
    shapes = model_shapes()
    sizes = [(shape.m, shape.n, shape.k) for shape in shapes]
    assert len(sizes) >= 30 and sizes == sorted(set(sizes))
    assert [shape.half for shape in shapes] == [HALVES[i % 2] for i in range(len(shapes))]


def test_triton_always_has_a_choice():
    for chip in CHIPS:
        for shape in model_shapes() + square_shapes():
            configs = configs_for(chip, shape)
            assert len({config.name for config in configs}) == len(configs) >= 3
            assert shape.dtype == "fp32" or set(configs) & set(TUTORIAL)


@pytest.mark.parametrize("weights", ["nk", "kn"])
def test_the_call_that_is_timed_is_right(build, weights):
    assert check(build, "gfx1100", Shape("bf16", weights, 19, 40, 72), None)


def test_no_time_beats_the_memory(build, tmp_path):
    bench = open_bench(Gemm(), build, Cache(tmp_path), 1e5, searches=False)
    shape = Shape("fp16", "nk", 1, 512, 1024)
    result = time_program(bench, "gfx1103", shape, None)
    assert result["ns"] > result["kernel_ns"] > 0.9 * shape.bytes / CHIPS["gfx1103"].achievable_gbps


@pytest.mark.parametrize(
    "chip, sizes",
    [
        ("gfx942", (16, 4096, 4096)),
        ("gfx942", (1024, 2048, 1024)),
        ("gfx1100", (1, 8192, 2048)),
        ("gfx1100", (1024, 2048, 1024)),
    ],
)
def test_a_sample_agrees_with_the_whole_and_beats_no_roof(build, chip, sizes):
    shape = Shape("bf16", "nk", *sizes)
    job = {"shape": asdict(shape)}
    sampled, whole = (time_job(build, Gemm.launcher, chip, job, sample) for sample in (4e5, 1e9))
    assert sampled["ns"] == pytest.approx(whole["ns"], rel=0.1)
    assert sampled["ns"] > shape.flops / CHIPS[chip].peak_gflops(sampled["clock_mhz"])
    assert sampled["ns"] > sum(shape.operand_bytes[:2]) / CHIPS[chip].achievable_gbps


def row(half, m, **times):
    sides = {side: {"ns": ns, "kernel_ns": ns, "variant": ""} for side, ns in times.items()}
    shape = asdict(Shape("fp16", "nk", m, 4045, 1000, half))
    return {"chip": "gfx1100", "shape": shape, "clock_mhz": 2500, "failures": {}} | sides


def test_summary():
    rows = [
        row("tuning", 1, kermes=20e3, tinygrad=40e3, triton=21e3),
        row("tuning", 512, kermes=100e3, tinygrad=800e3, triton=95e3),
        row("held-out", 1024, kermes=100e3, triton=50e3) | {"failures": {"tinygrad": "no room"}},
    ]
    errors = {"gfx1100": {"share": 0.1, "basis": ""}}
    text = tables.summary({"peers": {"tinygrad": 1, "triton": 2}, "errors": errors, "rows": rows})
    assert "| tinygrad | 4.00 |  | 41% / 10% | 2 / 0 / 0 | 2.00 at 1x4045x1000" in text
    assert "| Triton | level (1.00) | 0.50 | 48% / 61% | 0 / 2 / 1 | 0.50 at 1024x4045x1000" in text
    assert "| 809 | 50% | 25% | 48% | 50% | 0 of 1 |" in text
    assert "not to be trusted: Triton on gfx1100 at 1024x4045x1000 fp16 nk." in text
    assert "**tinygrad failed** on gfx1100 at 1024x4045x1000 fp16 nk: no room" in text


def test_calibration_gives_the_error_and_the_public_kernels():
    def kernel(name, half, modelled):
        times = {"published_us": "100", "modelled_us": str(modelled)}
        return {"chip": "gfx1100", "kernel": name, "half": half} | times

    rows = [kernel(f"sgemm kernel {i}", "held-out", us) for i, us in enumerate([150, 90, 120, 99])]
    rows.append(kernel("wmma hgemm 4096 rc on 7900 GRE", "fit", 300))
    assert anchors.model_error(rows, "gfx1100")["share"] == pytest.approx(0.15)
    assert anchors.best_public(calibrated_gemms(rows)) == {
        ("gfx1100", "4096x4096x4096 fp32"): {"ns": 90e3, "variant": "sgemm kernel 1"}
    }
