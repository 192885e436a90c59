"""Input past each stated limit, given to a process with 1 GiB of addresses and one CPU second.
A process that passes either is killed, or fails with another sentence."""

import json
import os
import resource
import struct
import subprocess

import pytest
from test_llm import LLAMA

GIB = 1 << 30


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


@pytest.fixture
def capped(build, tmp_path):
    def run(program, *arguments, env=None, mode="--null"):
        sim = [build / "tools/krm", "sim", "--chip=gfx1201,gfx942", mode, "--"]
        return subprocess.run(
            [*sim, build / program, *arguments],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            preexec_fn=cap,
            capture_output=True,
            text=True,
        )

    return run


def sparse(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


def assert_refused(result, words):
    assert result.returncode in (1, 2) and words in result.stderr, result.stderr


def test_calls(capped):
    result = capped("tests/ops/past_limits")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("reader", [["tools/krm", "inspect"], ["examples/saxpy"]], ids=str)
def test_code_objects(capped, tmp_path, reader):
    sparse(tmp_path / "huge.co", b"\x7fELF", GIB + 1)
    assert_refused(capped(*reader, "huge.co"), "1 GiB")
    frame = b"\x28\xb5\x2f\xfd\x00\x58\x01\x00\x00"
    bomb = b"CCOB" + struct.pack("<HHQQQ", 3, 1, 32 + len(frame), 1 << 40, 0) + frame
    (tmp_path / "bomb.co").write_bytes(bomb)
    assert_refused(capped(*reader, "bomb.co"), "1 GiB")


@pytest.mark.parametrize(
    "source, words",
    [
        ("char big[1 << 30]; KRM_KERNEL(1) saxpy(int i) { big[i] = 1; }", "1 GiB"),
        (
            "struct s { char *p[8193]; }; KRM_KERNEL(1) saxpy(struct s s) { *s.p[0] = 1; }",
            "argument",
        ),
        (
            "KRM_KERNEL(256) saxpy(int *p) { volatile int x[65536]; x[*p] = 1; *p = x[p[1]]; }",
            "scratch",
        ),
    ],
    ids=["image", "arguments", "scratch"],
)
def test_kernels(krm, capped, tmp_path, source, words):
    (tmp_path / "k.c").write_text(f"#include <kermes/device.h>\n{source}")
    built = krm("cc", "--chip=gfx1201", "k.c", "-o", "k.co", sim=None)
    assert_refused(built if built.returncode else capped("examples/saxpy", "k.co"), words)


def test_sources(capped, tmp_path):
    compile_it = ["tools/krm", "cc", "--chip=gfx1201", "k.c", "-o", "k.co"]
    sparse(tmp_path / "k.c", b"", (256 << 20) + 1)
    assert_refused(capped(*compile_it), "256 MiB")
    kernel = "KRM_KERNEL(1) k(int i) { KRM_SHARED volatile char x[65537]; x[i] = 1; }"
    (tmp_path / "k.c").write_text(f"#include <kermes/device.h>\n{kernel}")
    assert_refused(capped(*compile_it), "local memory")


def npy(shape):
    header = repr({"descr": "<f2", "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


@pytest.mark.parametrize(
    "start, size, words",
    [
        (npy((1 << 31, 1)), 4 * GIB, "smaller"),
        (npy((1 << 17, 1 << 17)), 32 * GIB, "memory"),
        (npy((1 << 20, 1 << 20)), 0, "truncated"),
        (npy((1,) * 5), 2, "axes"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", 4 * GIB, "header"),
    ],
    ids=["axis", "memory", "claim", "rank", "header"],
)
def test_arrays(capped, tmp_path, start, size, words):
    sparse(tmp_path / "a.npy", start, len(start) + size)
    assert_refused(capped("tools/krm", "gemm", "a.npy", "a.npy", "-o", "c.npy"), words)


def test_tuning_files(capped, tmp_path):
    sparse(tmp_path / "tuning.txt", b"kermes-tuning 1\n", 2 * GIB)
    result = capped(
        "tools/krm", "tune", "64x64x64", mode="--time", env={"KRM_TUNING": "tuning.txt"}
    )
    assert_refused(result, "tuning.txt")


@pytest.mark.parametrize(
    "changes, words",
    [
        ({}, "not a safetensors file"),
        ({"head_dim": 264}, "head"),
        ({"num_hidden_layers": 1 << 25}, "layers"),
    ],
)
def test_models(capped, tmp_path, changes, words):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | changes))
    sparse(tmp_path / "model.safetensors", struct.pack("<Q", 100_000_001), 200_000_000)
    assert_refused(capped("examples/llm/llm", "--ids", ".", "1"), words)
