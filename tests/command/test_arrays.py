"""krm gemm and krm attention, against NumPy."""

import io
import json
import os

import ml_dtypes
import numpy as np
import pytest
from conftest import amd_gpus


def random(*shape, dtype=np.float16):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


@pytest.fixture
def run(krm, tmp_path):
    """Saves the inputs, which are arrays or a file's bytes, and runs one command on them."""

    def run(command, *inputs, options=(), output="out.npy", **settings):
        names = [f"entrée {i}.npy" for i in range(len(inputs))]
        for name, item in zip(names, inputs, strict=True):
            (tmp_path / name).write_bytes(item if isinstance(item, bytes) else saved(item))
        result = krm(command, *names, "-o", output, *options, **settings)
        made = set(os.listdir(tmp_path)) - set(names)
        return result, made

    return run


@pytest.fixture
def compute(run, tmp_path):
    def compute(*arguments, **settings):
        result, _ = run(*arguments, **settings)
        assert result.returncode == 0, result.stderr
        return np.load(tmp_path / "out.npy")

    return compute


def assert_rounded(got, exact, unit=2.0**-11):
    assert got.shape == exact.shape
    np.testing.assert_allclose(got.astype(np.float64), exact, rtol=unit, atol=1e-4)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((33, 70), (70, 129)),
        ((1, 1), (1, 1)),
        ((5, 0), (0, 3)),
        ((0, 4), (4, 3)),
        ((3, 9, 16), (16, 7)),
        ((2, 1, 9, 16), (3, 16, 7)),
    ],
)
def test_gemm_matches_numpy(compute, a, b):
    a, b = random(*a), random(*b)
    c = compute("gemm", a, b)
    assert c.dtype == np.float16
    assert_rounded(c, a.astype(np.float64) @ b.astype(np.float64))


def test_bfloat16_stays_bfloat16(compute):
    a, b = random(20, 48, dtype=ml_dtypes.bfloat16), random(48, 30, dtype=ml_dtypes.bfloat16)
    c = compute("gemm", a, b).view(ml_dtypes.bfloat16)
    assert_rounded(c, a.astype(np.float64) @ b.astype(np.float64), 2.0**-8)


@pytest.mark.parametrize(("given", "made"), [("<f4", "<f4"), (">f4", ">f4"), ("i1", "<i4")])
def test_float32_and_int8_multiply_whole_numbers_exactly(compute, given, made):
    a, b = np.random.default_rng(3).integers(-128, 128, (2, 70, 70))
    c = compute("gemm", a.astype(given), np.asfortranarray(b.astype(given)))
    assert c.dtype == np.dtype(made)
    assert np.array_equal(c, a @ b)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_matches_numpy(compute, causal):
    q, k, v = random(2, 4, 70, 64) * 4, random(2, 2, 70, 64), random(2, 2, 70, 64)[..., ::-1]
    got = compute("attention", q, k, v, options=["--causal"] * causal)
    q, k, v = (x.astype(np.float64).repeat(4 // x.shape[1], axis=1) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) / 8) * (np.tri(70) if causal else 1)
    exact = weights / weights.sum(-1, keepdims=True) @ v
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, exact, atol=2.0**-10)


def test_attention_takes_a_scale_window_cap_and_mask(compute, tmp_path):
    q, k, v = random(1, 2, 50, 20) * 4, random(1, 2, 60, 20), random(1, 2, 60, 20)[..., ::-1]
    mask = random(50, 60, dtype=np.float32)
    mask[:, ::3] = -np.inf
    np.save(tmp_path / "mask.npy", mask)
    options = ["--scale", "0.5", "--window", "7", "--soft-cap", "2", "--mask", "mask.npy"]
    got = compute("attention", q, k, v, options=options)
    scores = 2 * np.tanh(0.5 * q.astype(np.float64) @ k.swapaxes(-1, -2) / 2) + mask
    weights = np.exp(scores) * (abs(np.arange(10, 60)[:, None] - np.arange(60)) < 7)
    np.testing.assert_allclose(got, weights / weights.sum(-1, keepdims=True) @ v, atol=2.0**-10)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("shape", [(37, 45), (3, 37, 45), (2, 3, 37, 45)])
def test_every_way_of_saving_gives_the_same_bits(compute, shape):
    a, b = random(*shape), random(45, 9)
    clean = compute("gemm", a, b)
    lengths = ",".join(f"{n}L" for n in shape)
    for form in [
        saved(np.asfortranarray(a)),
        saved(a, (2, 0)),
        saved(np.asfortranarray(a), (3, 0)),
        saved(a.astype(">f2")),
        with_header(f'{{"shape":({lengths}),"fortran_order":False,"descr":"<f2"}}\n', a.tobytes()),
    ]:
        result = compute("gemm", form, np.asfortranarray(b))
        assert result.dtype == np.load(io.BytesIO(form)).dtype
        assert np.array_equal(result, clean)


def test_pipes_work_for_input_and_output(krm, tmp_path):
    a = random(8, 8)
    np.save(tmp_path / "eye.npy", np.eye(8, dtype=np.float16))
    result = krm("gemm", "/dev/stdin", "eye.npy", "-o", "/dev/stdout", input=saved(a), text=False)
    assert np.array_equal(np.load(io.BytesIO(result.stdout)), a)


def archive():
    file = io.BytesIO()
    np.savez(file, a=random(4, 4))
    return file.getvalue()


HEADER = "{'descr': '<f2', 'fortran_order': False, 'shape': %s, }\n"
BAD_INPUTS = {
    "float64": random(4, 4, dtype=np.float64),
    "<i2": np.ones((4, 4), np.int16),
    "records": np.zeros((4, 4), [("x", "f2")]),
    "A is bf16 and B is fp16": random(4, 4, dtype=ml_dtypes.bfloat16),
    "A has shape [4, 5] and B has shape [4, 4]": random(4, 5),
    "A has 1 axes": random(4),
    "A has 0 axes": np.ones((), np.float16),
    "more than 4 axes": random(1, 1, 1, 4, 4),
    "less data than its shape": saved(random(4, 4))[:-1],
    "truncated, with less data": with_header(HEADER % "(99999999999999999999, 4000000000)"),
    "header is truncated": saved(random(4, 4))[:40],
    "shape is malformed": with_header(HEADER % "(-4, 4)"),
    "format version is 4": b"\x93NUMPY\x04\x00",
    "archive": archive(),
    "not a .npy file": b"",
}


@pytest.mark.parametrize("cause", BAD_INPUTS)
def test_bad_input_names_its_cause_and_leaves_nothing(run, cause):
    result, made = run("gemm", BAD_INPUTS[cause], random(4, 4))
    assert (result.returncode, made) == (1, set())
    assert cause in result.stderr


def test_a_wrong_shape_is_not_blamed_on_memory(run):
    result, made = run("gemm", random(200000, 1), random(2, 200000))
    assert (result.returncode, made) == (1, set())
    assert "as many columns as B has rows" in result.stderr


def test_the_output_follows_a_dangling_link(compute, tmp_path):
    (tmp_path / "out.npy").symlink_to("real.npy")
    assert compute("gemm", random(4, 4), random(4, 4)).shape == (4, 4)
    assert (tmp_path / "out.npy").is_symlink()


def test_a_wrong_head_size_is_refused(run):
    result, made = run("attention", *[random(1, 1, 4, 300)] * 3)
    assert (result.returncode, made) == (1, set())
    assert "head size is 300" in result.stderr


@pytest.mark.parametrize("option", ["--window=0", "--window=2.5", "--scale=x", "--soft-cap=-1"])
def test_a_wrong_attention_option_is_refused(run, option):
    result, made = run("attention", *[random(1, 1, 4, 32)] * 3, options=[option])
    assert (result.returncode, made) == (2, set())
    assert option.split("=")[0] + " needs a positive" in result.stderr


@pytest.mark.parametrize("path", ["userq", "kfd", "cs"])
def test_a_full_card_is_explained(run, path):
    a, b = random(12000, 1), random(1, 12000)
    result, made = run("gemm", a, b, sim=["--vram", "256M"], env={"KRM_PATH": path})
    assert (result.returncode, made) == (1, set())
    assert "no memory left" in result.stderr


def test_a_missing_directory_is_explained(run):
    result, made = run("gemm", random(4, 4), random(4, 4), output="absent/out.npy")
    assert (result.returncode, made) == (1, set())
    assert "could not write absent/out.npy" in result.stderr


def test_a_failure_keeps_the_old_output(run, tmp_path):
    (tmp_path / "out.npy").write_text("precious")
    result, made = run("gemm", random(4, 5), random(4, 4))
    assert (result.returncode, made) == (1, {"out.npy"})
    assert (tmp_path / "out.npy").read_text() == "precious"


def test_matrix_instructions_do_the_work(compute, tmp_path):
    compute("gemm", random(128, 256), random(256, 192), sim=["--report", "gemm.json"])
    compute("attention", *[random(1, 2, 256, 64)] * 3, sim=["--report", "attention.json"])
    for name, multiplies in [("gemm", 128 * 256 * 192), ("attention", 2 * 2 * 256 * 256 * 64)]:
        report = json.loads((tmp_path / f"{name}.json").read_text())
        assert report["matrix_instructions"] == multiplies // 16**3
        assert (report["dispatches"], report["violations"]) == (1, [])


@pytest.mark.skipif(amd_gpus(), reason="this machine has an AMD GPU")
def test_with_no_gpu_only_the_array_commands_fall_back(krm, run, tmp_path):
    result, _ = run("gemm", random(4, 4), np.eye(4, dtype=np.float16), sim=None)
    assert result.returncode == 0
    assert "krm sim" in result.stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), random(4, 4))
    result = krm("info", sim=None)
    assert result.returncode == 1
    assert "no AMD GPU" in result.stderr
