"""Runs AMD's unmodified HIP runtime, from conda-forge, under `krm sim`.

Usage: python hip.py BUILD_DIR [CHIP...]

hip_client.c checks its own results, and must raise no alarm. Two cases that are wrong on purpose
show that the checker was listening.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

PACKAGE = "hip-runtime-amd=6.3.3"
PREFIX = Path(__file__).resolve().parents[2] / ".cache" / "hip"
LIBRARY = PREFIX / "lib" / "libamdhip64.so"
TIMEOUT_SECONDS = 600

CASES = (
    "kernel",
    "shared_memory",
    "scratch",
    "globals",
    "copies",
    "strided_copies",
    "fills",
    "host_memory",
    "streams",
    "events",
    "graphs",
    "out_of_memory",
)
UNKNOWN_CHIPS = {"gfx950": "HIP 6.3.3 does not know this chip"}


@dataclass(frozen=True)
class Run:
    chip: str
    options: tuple[str, ...] = ()
    cases: tuple[str, ...] = CASES
    alarm: str | None = None  # the kind of violation that it must raise


RUNS = (
    Run("gfx1030"),
    Run("gfx1100"),
    Run("gfx1103"),
    # This HIP sizes gfx1151's wave save area as 6.12.0 did. Later kernels refuse its queues.
    Run("gfx1151", ("--kernel", "6.12.0")),
    Run("gfx1201"),
    Run("gfx90a"),
    Run("gfx942"),
    Run("gfx950"),
    Run("gfx1100", ("--kernel", "6.1")),
    Run("gfx1100", ("--small-bar",)),
    Run("gfx1100", ("--gpus", "2"), ("peers",)),
    Run("gfx942", ("--gpus", "2"), ("peers",)),
    Run("gfx1100", cases=("race",), alarm="race"),
    Run("gfx1100", cases=("fault",), alarm="page-fault"),
)


def install() -> None:
    # The package's own record appears only once it is whole.
    if LIBRARY.exists() and any(PREFIX.glob("conda-meta/hip-runtime-amd-*.json")):
        return
    if not shutil.which("micromamba"):
        sys.exit(f"hip.py: install micromamba, which fetches {PACKAGE} from conda-forge")
    print(f"Installing {PACKAGE} in {PREFIX}", flush=True)
    shutil.rmtree(PREFIX, ignore_errors=True)
    command = ["micromamba", "create", "-qy", "-p", str(PREFIX), "--override-channels"]
    if subprocess.run([*command, "-c", "conda-forge", PACKAGE], check=False).returncode:
        sys.exit(f"hip.py: micromamba could not install {PACKAGE}")


def simulate(build: Path, run: Run, scratch: str) -> dict[str, str | None]:
    """Maps each case to why it failed, or to None."""
    report_path = Path(scratch) / "report.json"
    programs = build / "tests" / "vgpu" / "driver"
    client = [programs / "hip_client", LIBRARY, programs / f"hip_kernels.{run.chip}.co"]
    sim = [str(build / "tools" / "krm"), "sim", "--chip", run.chip, "--report", str(report_path)]
    try:
        result = subprocess.run(
            [*sim, *run.options, "--", *client, *run.cases],
            env=os.environ | {"TMPDIR": scratch},
            cwd=scratch,  # HIP dumps core after a fault
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return dict.fromkeys(run.cases, f"no end after {TIMEOUT_SECONDS} s")
    report = json.loads(report_path.read_text()) if report_path.exists() else {}
    alarms = {violation["kind"] for violation in report.get("violations", [])}
    if run.alarm:
        return dict.fromkeys(run.cases, None if alarms == {run.alarm} else f"alarms: {alarms}")

    sys.stderr.write(result.stderr)
    finished = result.stdout.splitlines()
    outcomes = {case: None if f"ok {case}" in finished else "not reached" for case in run.cases}
    clean = result.returncode == 0 and not alarms and report.get("dispatches", 0) > 0
    return outcomes | {"no alarm": None if clean else f"exit {result.returncode}, {alarms}"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("chips", nargs="*", metavar="CHIP")
    arguments = parser.parse_args()
    if unknown := set(arguments.chips) - {run.chip for run in RUNS}:
        parser.error(f"there is no chip {', '.join(sorted(unknown))}")
    build = arguments.build.resolve()
    if not (build / "tests" / "vgpu" / "driver" / "hip_client").exists():
        parser.error(f"{build} has no hip_client; build the project first")
    install()

    totals: Counter[str] = Counter()
    for run in RUNS:
        label = " ".join([run.chip, *run.options])
        if arguments.chips and run.chip not in arguments.chips:
            continue
        if run.chip in UNKNOWN_CHIPS:
            print(f"SKIP {label}: {UNKNOWN_CHIPS[run.chip]}")
            totals["skipped"] += len(run.cases) + 1
            continue
        with tempfile.TemporaryDirectory() as scratch:
            outcomes = simulate(build, run, scratch)
        failures = {case: why for case, why in outcomes.items() if why}
        for case, why in failures.items():
            print(f"FAIL {label} {case}: {why}")
        if passed := [case for case in outcomes if case not in failures]:
            print(f"ok   {label}: {', '.join(passed)}", flush=True)
        totals.update(passed=len(passed), failed=len(failures))
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
