"""examples/split, which checks its own result against the CPU, on each path."""

import json
import os
import re
import subprocess

import pytest
from local_mpi import HAS_MPI, LOCAL_MPI
from pages import BUILD

EXAMPLES = BUILD / "examples/split"
needs_mpi = pytest.mark.skipif(not HAS_MPI, reason="Open MPI is not installed")


def run(tmp_path, machine, path, *command):
    sim = [BUILD / "tools/krm", "sim", *machine.split(), "--report", tmp_path / "report.json"]
    settings = os.environ | LOCAL_MPI | {"KRM_PATH": path}
    return subprocess.run(
        [*sim, "--", *command], env=settings, capture_output=True, text=True, timeout=120
    )


def workers_of_a_right_run(tmp_path, result):
    assert result.returncode == 0, result.stdout + result.stderr
    assert "\n0 of 24000 results are wrong" in "\n" + result.stdout
    workers = re.findall(r"GPU (\d), gfx\w+ on (\w+): [1-9]", result.stdout)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["violations"] == [] and report["dispatches"] >= len(workers)
    return sorted(f"{index} {path}" for index, path in workers)


@pytest.mark.parametrize(
    ("machine", "path", "paths", "peer_copies"),
    [
        ("--gpus 1", "", ["userq"], 0),
        ("--gpus 3", "userq", ["userq"] * 3, 6),
        ("--gpus 3", "kfd", ["kfd"] * 3, 6),
        ("--gpus 3", "cs", ["cs"] * 3, 6),
        ("--gpus 4 --chip gfx942", "kfd", ["kfd"] * 4, 9),
        ("--chip gfx1201,gfx1030,gfx90a", "", ["userq", "kfd", "kfd"], 6),
        ("--gpus 2 --small-bar", "userq", ["userq"] * 2, 3),
        ("--gpus 2 --small-bar", "kfd", ["kfd"] * 2, 0),
    ],
)
def test_over_gpus(tmp_path, machine, path, paths, peer_copies):
    result = run(tmp_path, machine, path, EXAMPLES / "gpus")
    assert workers_of_a_right_run(tmp_path, result) == [f"{i} {x}" for i, x in enumerate(paths)]
    through_host = 3 * (len(paths) - 1) - peer_copies
    assert f"{peer_copies} copies between peers, and {through_host} through" in result.stdout


def test_the_checker_would_notice_a_forgotten_event(tmp_path):
    (tmp_path / "forget.c").write_text("int krm_stream_wait_event(void) { return 0; }")
    subprocess.run(["cc", "-shared", "forget.c", "-o", "forget.so"], cwd=tmp_path, check=True)
    script = f'LD_PRELOAD="$LD_PRELOAD {tmp_path}/forget.so" exec "$0"'
    result = run(tmp_path, "--gpus 2", "", "sh", "-c", script, EXAMPLES / "gpus")
    assert result.returncode == 70 and "race" in result.stderr


@needs_mpi
@pytest.mark.parametrize(("chip", "path"), [("gfx942", "kfd"), ("gfx1030", "cs")])
def test_over_three_processes_that_share_two_gpus(tmp_path, chip, path):
    result = run(tmp_path, f"--gpus 2 --chip {chip}", path, "mpirun", "-n", "3", EXAMPLES / "ranks")
    assert workers_of_a_right_run(tmp_path, result) == [f"{i} {path}" for i in (0, 0, 1)]


@needs_mpi
def test_one_rank_that_fails_ends_the_job(tmp_path):
    ranks = ["mpirun", "-n", "2", EXAMPLES / "ranks"]
    result = run(tmp_path, "--chip gfx1100,gfx1030", "userq", *ranks)
    assert result.returncode == 1 and "amdgpu.user_queue=1" in result.stderr
