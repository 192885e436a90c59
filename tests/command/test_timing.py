"""krm sim --time, from its options to its report."""

import json

import numpy as np
import pytest

CHIPS = ["gfx1030", "gfx1100", "gfx1103", "gfx1151", "gfx1201", "gfx90a", "gfx942", "gfx950"]
TINY_SAMPLE = ["--time-set", "sample_instructions=500"]


@pytest.fixture
def timed(krm, tmp_path):
    """Multiplies two matrices. Returns the report, the text, and whether the product is right."""

    def run(*options, size=128):
        a = np.random.default_rng(7).integers(-2, 3, (size, size)).astype(np.float16)
        np.save(tmp_path / "a.npy", a)
        done = krm("gemm", "a.npy", "a.npy", "-o", "c.npy", sim=["--report", "r.json", *options])
        assert done.returncode == 0, done.stderr
        right = np.array_equal(np.load(tmp_path / "c.npy"), a.astype("f4") @ a.astype("f4"))
        return json.loads((tmp_path / "r.json").read_text()), done.stderr, right

    return run


@pytest.mark.parametrize("chip", CHIPS)
def test_every_chip_is_timed_the_same_way_twice(timed, chip):
    report, text, right = timed("--time", "--chip", chip)
    assert right
    assert report["results_valid"]
    last = report["launches"][-1]
    assert report["modelled_ns"] == pytest.approx(last["start_ns"] + last["ns"], abs=1)
    kernel = report["kernels"][last["kernel"]]
    assert all(0 <= share <= 1 for share in kernel["busy"].values())
    assert (kernel["busy"]["matrix"] > 0) == (chip != "gfx1030")
    assert f"bound by {kernel['bound']}" in text
    assert kernel["sites"][0]["instruction"] in text
    again = timed("--time", "--chip", chip)[0]
    assert all(again[key] == report[key] for key in ("modelled_ns", "kernels", "launches"))


def test_without_the_option_there_is_no_time(timed):
    report, text, _ = timed()
    assert "modelled_ns" not in report
    assert "modelled" not in text


def test_sampling_says_that_results_are_wrong_and_exact_keeps_them(timed):
    options = ["--chip", "gfx1103", *TINY_SAMPLE]
    sampled, text, right = timed("--time", *options, size=768)
    assert not right
    assert not sampled["results_valid"]
    assert "RESULTS ARE WRONG" in text
    exact, text, right = timed("--time=exact", *options, size=768)
    assert right
    assert exact["results_valid"]
    assert "WRONG" not in text
    assert sampled["modelled_ns"] == pytest.approx(exact["modelled_ns"], rel=0.01)


def test_a_file_of_constants_does_what_the_options_do(timed, tmp_path):
    constants = {"gfx1100": {"clock_mhz": 1000, "barrier_ns": 5000}, "gfx942": {"clock_mhz": 9}}
    text = json.dumps({"version": 1, "chips": constants}, indent=1)
    (tmp_path / "my càrd.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    from_file = timed("--time", "--time-constants", "my càrd.json")[0]
    from_options = timed("--time", "--clock", "1000", "--time-set", "barrier_ns=5000")[0]
    assert from_file["modelled_ns"] == from_options["modelled_ns"]
    assert from_file["launches"][0]["start_ns"] == 5000
    assert from_file["kernels"][0]["ns"] == from_file["kernels"][0]["cycles"]


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        (["--time=fast"], "", "sample, exact or full"),
        (["--time", "--null"], "", "leave out --null"),
        (["--clock", "2000"], "", "need --time"),
        (["--time", "--clock", "0"], "", "clock_mhz takes a number"),
        (["--time", "--clock", "nan"], "", "clock_mhz takes a number"),
        (["--time", "--time-set", "speed=1"], "", 'no constant "speed"'),
        (["--time", "--time-set", "l2_bytes"], "", "NAME=VALUE"),
        (["--time", "--time-constants", "absent"], "", "cannot read absent"),
        (["--time", "--time-constants", "k"], "{", "k:1:"),
        (["--time", "--time-constants", "k"], '{"version": 2, "chips": {}}', '"version": 1'),
        (
            ["--time", "--time-constants", "k"],
            '{"version": 1, "chips": {"x": {}}}',
            "must be a chip",
        ),
    ],
)
def test_bad_options_are_refused(krm, tmp_path, options, content, message):
    (tmp_path / "k").write_text(content)
    done = krm("info", sim=options)
    assert done.returncode == 2
    assert message in done.stderr
