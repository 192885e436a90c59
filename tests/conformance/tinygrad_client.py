"""Runs unmodified tinygrad, on its own KFD backend, under `krm sim` and compares it with NumPy.

Usage: python tinygrad_client.py BUILD_DIR [CHIP...]

Each chip gets one run of tinygrad_workloads.py. That run must raise no alarm. Two more, with
tinygrad's barriers or invalidates deleted, show that the checker was listening.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tinygrad_workloads import WORKLOADS

Json = dict[str, Any]

CHIPS = ["gfx1100", "gfx1201", "gfx942"]
CONTROLS = {"barriers": "race", "invalidates": "stale-vector"}
TIMEOUT_SECONDS = 900


def environment(cache: Path) -> dict[str, str]:
    libraries = subprocess.run(
        ["llvm-config-22", "--libdir"], check=True, capture_output=True, text=True
    ).stdout.strip()
    return os.environ | {
        # Naming KFD keeps tinygrad from trying its PCI and USB drivers.
        "DEV": "KFD+AMD:LLVM",
        "LLVM_PATH": str(Path(libraries) / "libLLVM.so"),
        "XDG_CACHE_HOME": str(cache),
        "HCQDEV_WAIT_TIMEOUT_MS": str(TIMEOUT_SECONDS * 1000),
    }


def simulate(krm: Path, chip: str, scratch: Path, *arguments: str) -> tuple[int, Json, Json]:
    """Returns the exit status, the workloads' results and the report."""
    paths = scratch / "results.json", scratch / "report.json"
    for path in paths:
        path.write_text("{}")
    workloads = Path(__file__).with_name("tinygrad_workloads.py")
    command = [str(krm), "sim", "--chip", chip, "--gpus", "2", "--report", str(paths[1]), "--"]
    status = subprocess.run(
        [*command, sys.executable, "-B", workloads, paths[0], *arguments],
        env=environment(scratch),
        stderr=subprocess.DEVNULL if arguments else None,
        timeout=TIMEOUT_SECONDS,
        check=False,
    ).returncode
    return status, json.loads(paths[0].read_text()), json.loads(paths[1].read_text())


def kinds_in(report: Json) -> list[str]:
    return sorted({violation["kind"] for violation in report.get("violations", [])})


def run_chip(krm: Path, chip: str, scratch: Path) -> dict[str, str | None]:
    """Maps each case to why it failed, or to None."""
    status, finished, report = simulate(krm, chip, scratch)
    counters = ["dispatches", "barriers", "needless_barriers", "matrix_instructions"]
    print(f"{chip}: counted", ", ".join(f"{report.get(name)} {name}" for name in counters))
    results = dict.fromkeys(WORKLOADS, f"the run ended with {status}") | finished
    results["no alarm"] = f"status {status}, with {kinds_in(report)}" if status else None
    results["matrix cores"] = None if report.get("matrix_instructions") else "none were used"
    for deleted, expected in CONTROLS.items():
        found = kinds_in(simulate(krm, chip, scratch, deleted)[2])
        results[f"alarm without {deleted}"] = None if expected in found else f"only {found}"
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("chips", nargs="*", default=CHIPS)
    arguments = parser.parse_args()
    passed = failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for chip in arguments.chips:
            results = run_chip(arguments.build.resolve() / "tools" / "krm", chip, Path(scratch))
            for case, failure in results.items():
                print(f"{chip}: {case}: {f'FAILED: {failure}' if failure else 'ok'}", flush=True)
                passed += not failure
                failed += bool(failure)
    print(f"{passed} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
