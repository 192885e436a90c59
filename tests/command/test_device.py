"""Which path is taken and why, what a fault does, and the README's example."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("sim", "env", "path", "reason"),
    [
        ([], {}, "userq", "offers DRM user queues"),
        (["--no-kfd"], {}, "userq", "offers DRM user queues"),
        (["--no-user-queues"], {}, "kfd", "offers no DRM user queues"),
        (["--kernel", "6.1"], {}, "kfd", "offers no DRM user queues"),
        (["--no-user-queues", "--no-kfd"], {}, "cs", "/dev/kfd does not open"),
        ([], {"KRM_PATH": "kfd"}, "kfd", "KRM_PATH"),
    ],
)
def test_info_gives_the_path_and_why(krm, sim, env, path, reason):
    (device,) = json.loads(krm("info", "--json", sim=sim, env=env).stdout)["devices"]
    assert (device["chip"], device["path"]) == ("gfx1100", path)
    assert reason in device["path_reason"]
    assert f"path: {path}" in krm("info", sim=sim, env=env).stdout


@pytest.mark.parametrize(
    ("sim", "env", "cause"),
    [
        (["--no-user-queues"], {"KRM_PATH": "userq"}, "amdgpu.user_queue=1"),
        (["--no-kfd"], {"KRM_PATH": "kfd"}, "/dev/kfd"),
        ([], {"KRM_PATH": "pci"}, "use userq, kfd or cs"),
        ([], {"KRM_PATH": "kfd", "KRM_PACKETS": "sdma"}, "use aql"),
    ],
)
def test_info_says_why_a_gpu_is_unusable(krm, sim, env, cause):
    result = krm("info", sim=sim, env=env)
    assert result.returncode == 1
    assert cause in result.stdout


def run_on_sim(build, *arguments, path="", **options):
    return subprocess.run(
        [build / "tools/krm", "sim", *arguments],
        env=os.environ | {"KRM_PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )


@pytest.mark.parametrize(
    "machine",
    [
        "--kernel 6.12",
        "--small-bar",
        "--small-bar --no-user-queues",
        "--small-bar --no-user-queues --no-kfd",
        "--gpus 8",
    ],
)
def test_the_example_runs_on_other_machines(build, machine):
    example = build / "examples/saxpy"
    result = run_on_sim(build, *machine.split(), "--", example, example.with_suffix(".co"))
    assert (result.returncode, result.stdout) == (0, "2 * 999 + 999 = 2997\n"), result.stderr


@pytest.mark.parametrize("chips", ["gfx1030,gfx1201", "gfx1100,gfx1151", "gfx1103,gfx90a"])
def test_different_chips_work_together(build, chips):
    result = run_on_sim(build, "--chip", chips, "--", build / "tests/runtime/sharing_test")
    assert result.returncode == 0, result.stdout + result.stderr


MACHINES = [
    ("gfx1100", "userq", "7.0"),
    ("gfx1100", "kfd", "7.0"),
    ("gfx1100", "cs", "7.0"),
    ("gfx1030", "kfd", "6.1"),
    ("gfx942", "kfd", "7.0"),
]


@pytest.mark.parametrize(
    ("case", "machine", "options"),
    [
        *[(case, machine, []) for case in ("fault", "peer_fault", "reset") for machine in MACHINES],
        *[("hang", machine, ["--job-timeout", "3"]) for machine in MACHINES[:3]],
        ("long_kernel", MACHINES[2], ["--job-timeout", "1"]),
        ("long_kernel", ("gfx1100", "cs", "6.12"), ["--job-timeout", "1"]),
        ("long_kernel_then_many", ("gfx1100", "cs", "6.12"), ["--job-timeout", "1"]),
        ("long_batch", MACHINES[2], ["--job-timeout", "1"]),
    ],
    ids=lambda value: value if isinstance(value, str) else " ".join(value),
)
def test_trouble_comes_back_as_a_status(build, case, machine, options):
    chip, path, kernel = machine
    program = build / "tests/runtime/fault_test"
    sim = ["--chip", chip, "--gpus", "2", "--kernel", kernel, *options]
    result = run_on_sim(build, *sim, "--", program, case, path=path)
    assert "[  PASSED  ] 1 test(s)" in result.stderr, result.stderr
    if case in ("fault", "long_batch"):
        assert result.returncode == (70 if case == "fault" else 0)


def test_loading_the_library_opens_nothing_and_needs_no_compiler(build):
    script = """
import ctypes, os, sys
look = lambda: [os.listdir(f"/proc/self/{part}") for part in ("fd", "task")]
before = look()
ctypes.CDLL(sys.argv[1])
assert look() == before
print(open("/proc/self/maps").read())
"""
    library = build / "runtime/libkermes.so"
    result = run_on_sim(build, "--", sys.executable, "-c", script, library)
    assert result.returncode == 0, result.stderr
    assert "libkermes.so" in result.stdout
    assert not re.search("LLVM|hsa-runtime|amdhip|comgr", result.stdout)


def test_the_stripped_core_is_small(build, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "core", build / "runtime/libkermes.so"], check=True)
    assert (tmp_path / "core").stat().st_size < 200_000


def test_lost_output_is_a_failure(build):
    script = 'exec "$0" info >/dev/full'
    result = run_on_sim(build, "--", "sh", "-c", script, build / "tools/krm")
    assert (result.returncode, "could not write" in result.stderr) == (1, True)


def test_the_chip_table_agrees_with_llvm(tmp_path):
    text = (ROOT / "base/chips.c").read_text()
    rows = dict(re.findall(r'\{"(gfx\w+)", KRM_GC_VERSION\(.*?\), (0x\w+),', text))
    assert len(rows) == 20
    for name, machine in rows.items():
        command = ["clang-22", "--target=amdgcn-amd-amdhsa", f"-mcpu={name}", "-c", "-xassembler"]
        subprocess.run([*command, "/dev/null", "-o", tmp_path / "empty.o"], check=True)
        assert (tmp_path / "empty.o").read_bytes()[48] == int(machine, 16), name
