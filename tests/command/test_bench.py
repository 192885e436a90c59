"""`krm bench`: its counts, its arithmetic and its messages. Nothing here asserts a time."""

import json
import os
import platform
import pty
import re
import subprocess

import pytest
from conftest import ROOT, amd_gpus

NULL = ("--null", "--no-check")
HIP = ROOT / ".cache/hip/lib/libamdhip64.so"


@pytest.fixture
def bench(krm):
    def run(*arguments, sim=(), env=None):
        done = krm("bench", "--json", "--rounds", "1", *arguments, sim=NULL + sim, env=env)
        assert done.returncode == 0, done.stderr + done.stdout
        results = json.loads(done.stdout)
        return results, {row["name"]: row["sides"] for row in results["rows"]}

    return run


@pytest.mark.parametrize("path", ["userq", "kfd"])
def test_a_graph_is_small_and_replays_as_one_buffer(bench, path):
    _, rows = bench("dwords-*", "replay-buffers", "barriers-*", env={"KRM_PATH": path})
    counts = {name: sides[path]["median"] for name, sides in rows.items()}
    # DISPATCH_DIRECT alone is five dwords.
    assert 5 < counts["dwords-repeating"] <= 20
    assert counts["dwords-repeating"] < counts["dwords-changing"] <= 36
    assert counts["replay-buffers"] == 1
    assert (counts["barriers-independent"], counts["barriers-chain"]) == (0, 99)
    assert all(sides[path]["met"] for sides in rows.values())


def test_every_row_runs_and_is_labelled(krm, bench):
    names = [line.split()[0] for line in krm("bench", "--list", sim=None).stdout.splitlines()]
    results, rows = bench(env={"KRM_PATH": "userq"})
    assert list(rows) == names
    assert {row["kind"] for row in results["rows"]} == {"measured", "counted"}
    for name, sides in rows.items():
        if platform.machine() == "x86_64" or not name.startswith("instructions"):
            assert 0 <= sides["userq"]["minimum"] <= sides["userq"]["median"], name
    tail = rows["completion"]["userq"]
    assert tail["median"] <= tail["p99.9"] <= tail["maximum"]
    spans, plain = rows["launch-spans"]["userq"], rows["launch"]["userq"]
    assert spans["plain_ratio"] == pytest.approx(spans["minimum"] / plain["minimum"])
    assert spans["met"] == (spans["plain_ratio"] <= 1.5)
    assert rows["threads"]["userq"]["median"] == 0


@pytest.mark.parametrize(
    ("chip", "options", "sides"),
    [
        ("gfx1030", (), {"kfd", "kfd-aql", "cs"}),
        ("gfx1103", ("--no-kfd", "--no-user-queues"), {"cs"}),
        ("gfx1151", ("--no-user-queues",), {"kfd", "kfd-aql", "cs"}),
        ("gfx1201", (), {"userq", "kfd", "kfd-aql", "cs"}),
        ("gfx90a", (), {"kfd", "kfd-aql", "cs"}),
        ("gfx942", (), {"kfd-aql", "cs"}),
        ("gfx950", (), {"kfd-aql", "cs"}),
    ],
)
def test_it_takes_the_paths_that_a_machine_has(bench, chip, options, sides):
    results, rows = bench("open", sim=("--chip", chip, *options))
    assert results["chip"] == chip
    assert set(rows["open"]) - {"HIP"} == sides
    assert set(results["absent"]) - {"HIP"} == {"userq", "kfd", "kfd-aql", "cs"} - sides
    assert all(results["absent"].values())


def test_it_carries_kernels_for_every_chip(build):
    driven = set(
        re.findall(r'"(gfx\w+)", KRM_GC_VERSION\(.*?\), 0x', (ROOT / "base/chips.c").read_text())
    )
    carried = re.findall(rb"amdgcn-amd-amdhsa--(gfx[0-9a-f]+)", (build / "tools/krm").read_bytes())
    assert "gfx1100" in driven
    assert driven <= {chip.decode() for chip in carried}


def test_its_kernels_and_rows_are_sound_when_they_really_run(krm):
    rows = ["barriers-*", "dwords-changing"]
    done = krm("bench", "--rounds", "1", *rows, env={"KRM_PATH": "userq"})
    assert done.returncode == 0, done.stderr
    assert "It is running shaders" in done.stdout


@pytest.mark.skipif(not HIP.exists(), reason="needs the HIP that `./dev conformance` installs")
def test_beside_hip(bench):
    results, rows = bench(
        "--hip", HIP, "graph-scalar", "launch", "barriers-independent", env={"KRM_PATH": "userq"}
    )
    assert results["sides"]["HIP"]["library"] == str(HIP)
    assert rows["barriers-independent"]["HIP"]["median"] == 99
    assert rows["graph-scalar"]["HIP"]["samples"] > 0
    ours, hip = rows["launch"]["userq"], rows["launch"]["HIP"]
    assert ours["hip_ratio"] == pytest.approx(hip["minimum"] / ours["minimum"])
    assert ours["met"] == (ours["hip_ratio"] >= 10)
    results, _ = bench("threads", env={"KRM_PATH": "userq", "ROCM_PATH": str(HIP.parents[1])})
    assert results["sides"]["HIP"]["library"] == str(HIP)


@pytest.mark.skipif(amd_gpus(), reason="this machine has an AMD GPU")
def test_alone_it_starts_the_null_gpu_and_shows_progress_on_a_terminal(build):
    reader, terminal = pty.openpty()
    command = [build / "tools/krm", "bench", "threads", "--rounds", "2"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, check=True)
    shown = os.read(reader, 4096).decode()
    os.close(reader)
    os.close(terminal)
    assert "under `krm sim --null --no-check`" in shown
    assert "round 2 of 2, row 1 of 1: threads" in shown
    assert "threads: threads besides the caller's (counted; target: at most 0" in done.stdout
    assert "real doorbell" in done.stdout
    assert "beside HIP" in done.stdout or "Skipping HIP: " in done.stdout


def test_markdown_is_one_even_table(krm):
    done = krm("bench", "--markdown", "--rounds", "1", "completion", "dwords-repeating", sim=NULL)
    lines = [line for line in done.stdout.splitlines() if line.startswith("|")]
    assert len(lines) == 5
    assert len({line.count("|") for line in lines}) == 1
    assert "\r" not in done.stderr


def test_a_row_that_fails_says_why_and_the_rest_go_on(krm):
    arguments = ["bench", "--rounds", "1", "allocate-large", "threads"]
    done = krm(*arguments, sim=(*NULL, "--vram", "32M"), env={"KRM_PATH": "userq"})
    assert done.returncode == 1
    assert re.search(r"userq +failed: .*memory", done.stdout)
    assert re.search(r"userq +0 +0 +met", done.stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["nothing*"], 2, 'no row matches "nothing*"; --list'),
        (["--rounds", "0"], 2, "--rounds takes a number from 1"),
        (["--device", "x"], 2, "--device takes a number from 0"),
        (["--device", "3"], 1, "no path reaches GPU 3"),
        (["--hip", "absent é.so"], 1, "cannot use --hip absent é.so: "),
        (["--hip", "libm.so.6"], 1, "undefined symbol: hip"),
    ],
)
def test_refusals(krm, arguments, status, words):
    done = krm("bench", *arguments, sim=NULL)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
