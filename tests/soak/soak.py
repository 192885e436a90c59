#!/usr/bin/env python3
"""Runs the soak on each path, and adds up what happened."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

# The chip, the path, the mode, and thousandths of the launches. Results are compared in every mode.
# The race checker makes a launch 5 to 40 times slower, and on cs a launch is a system call.
PLAN = [
    ("gfx1100", "userq", "checked", 20),
    ("gfx90a", "kfd", "unchecked", 240),
    ("gfx950", "kfd", "unchecked", 240),
    ("gfx1100", "cs", "unchecked", 10),
    ("gfx1201", "userq", "unchecked", 244),
    ("gfx1100", "kfd", "unchecked", 240),
    ("gfx942", "kfd", "checked", 5),
    ("gfx1030", "cs", "checked", 1),
    ("gfx1100", "userq", "pointers", 0),
    ("gfx90a", "kfd", "pointers", 0),
]
LAUNCHES = 100_000_000


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def soak(build: Path, chip: str, path: str, mode: str, *numbers: int) -> Counter[str]:
    start = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        report_path = Path(folder, "report.json")
        sim = [str(build / "tools/krm"), "sim", f"--chip={chip}", f"--report={report_path}"]
        sim += ["--no-check"] * (mode != "checked")
        task = "pointers" if mode == "pointers" else "lives"
        command = [*sim, "--", str(build / "tests/soak/soak"), task, *map(str, numbers)]
        result = subprocess.run(
            command,
            env=os.environ | {"KRM_PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
        report = json.loads(report_path.read_text())
    tallies = Counter({name: int(n) for name, n in map(str.split, result.stdout.splitlines())})
    # Its own faults make the exit status 70, so it says that it passed by printing its tallies.
    if not tallies or report["dispatches"] < tallies["launches"]:
        sys.exit(f"{result.stderr}\nthe soak failed: KRM_PATH={path} {' '.join(command)}")
    print(
        f"{chip} {path} {mode}: {tallies['launches']:,} launches, "
        f"{cpu_seconds() - start:.0f} CPU seconds",
        flush=True,
    )
    return tallies + Counter({f"{mode} launches": tallies["launches"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--short", action="store_true", help="a few seconds, as in CI")
    parser.add_argument("--launches", type=int, default=LAUNCHES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only", default="", help='part of a line of output, such as "kfd checked"'
    )
    options = parser.parse_args()
    launches, lives = (100_000, 1) if options.short else (options.launches, 6)
    total: Counter[str] = Counter()
    for chip, path, mode, share in PLAN[:4] if options.short else PLAN:
        if options.only in f"{chip} {path} {mode}":
            total += soak(
                options.build, chip, path, mode, launches * share // 1000, lives, options.seed
            )
    for name, count in total.items():
        print(f"{count:>14,} {name.replace('_', ' ')}")


if __name__ == "__main__":
    main()
