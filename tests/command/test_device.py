"""Which path is taken and why, what a fault does, and the README's example."""

import json
import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("sim", "env", "path", "reason"),
    [
        ([], {}, "userq", "offers DRM user queues"),
        (["--no-kfd"], {}, "userq", "offers DRM user queues"),
        (["--no-user-queues"], {}, "kfd", "offers no DRM user queues"),
        (["--kernel", "6.1"], {}, "kfd", "offers no DRM user queues"),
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
        ([], {"KRM_PATH": "pci"}, "use userq or kfd"),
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
    "machine", [["--kernel", "6.1"], ["--kernel", "6.12"], ["--small-bar"], ["--gpus", "2"]]
)
def test_the_example_runs_on_other_machines(build, machine):
    example = build / "examples/saxpy"
    result = run_on_sim(build, *machine, "--", example, example.with_suffix(".co"))
    assert (result.returncode, result.stdout) == (0, "2 * 999 + 999 = 2997\n"), result.stderr


@pytest.mark.parametrize("path", ["userq", "kfd"])
def test_a_fault_comes_back_as_a_status(build, path):
    result = run_on_sim(build, "--", build / "tests/runtime/fault_test", path=path)
    assert result.returncode == 70
    assert "[  PASSED  ] 1 test(s)" in result.stderr


def test_the_readme_commands_compile_and_launch_a_kernel(build, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = [block for block in blocks if "saxpy" in block]
    (tmp_path / "build").symlink_to(build)
    for folder in ("examples", "include"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "2 * 999 + 999 = 2997\n"), result.stderr
