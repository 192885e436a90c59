"""Times the Python package on the null virtual GPU: its ops beside C's, and tinygrad on it and on
its own AMD backend.

Usage: python_cost.py BUILD_DIR [package] [ops] [tinygrad] [resnet]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "tests/conformance")]

from commands import spread  # noqa: E402
from tinygrad_client import environment  # noqa: E402

FIRST_RESULTS = 7
TOKENS = 3, 2900


def run(build: Path, env: dict[str, str], *command: str | Path) -> tuple[Any, Any]:
    """Returns the side's rows, and the virtual GPU's report."""
    paths = os.pathsep.join([str(build / "bindings/python"), str(HERE)])
    with tempfile.NamedTemporaryFile() as report:
        sim: list[str | Path] = [build / "tools/krm", "sim", "--null", "--report", report.name]
        # Barriers are counted by the checker, whose time is not the calling thread's.
        sim += [] if "resnet" in command else ["--no-check"]
        output = subprocess.check_output(
            [*sim, "--", *command],
            env=env | {"PYTHONPATH": paths, "PARALLEL": "0", "OPENBLAS_NUM_THREADS": "1"},
        )
        return json.loads(output), json.loads(Path(report.name).read_text())


def package(build: Path) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip installs a package with its bytecode
    side: list[str | Path] = [sys.executable, HERE / "package_side.py"]
    rows = run(build, dict(os.environ), *side)[0]
    for _ in range(FIRST_RESULTS):
        for name, times in run(build, dict(os.environ), *side, "first")[0].items():
            rows.setdefault(name, []).extend(times)
    print("\n| Python | Measured, minimum / median |\n|---|---|")
    for name, times in rows.items():
        print(f"| {name} | {spread(times)} |")


def ops(build: Path) -> None:
    sides: dict[str, list[str | Path]] = {
        "C": [build / "tests/ops/bench_op_calls"],
        "Python": [sys.executable, HERE / "op_calls.py"],
    }
    columns = {
        f"{side}, {tokens:,} tokens": run(build, dict(os.environ), *command, str(tokens))[0]
        for side, command in sides.items()
        for tokens in TOKENS
    }
    print(f"\n| Measured, minimum / median | {' | '.join(columns)} |\n|---|---|---|---|---|")
    for op in next(iter(columns.values())):
        print(f"| `{op}` | {' | '.join(spread(column[op]) for column in columns.values())} |")


def tinygrad(build: Path, work: str) -> None:
    side = HERE / "tinygrad_side.py", work
    ours = run(build, os.environ | {"DEV": "KRM"}, sys.executable, "-m", "kermes.tinygrad", *side)
    theirs = run(build, environment(build / "tinygrad-cache"), sys.executable, *side)
    print("\n| tinygrad | On Kermes | On its AMD backend | Ratio |\n|---|---|---|---|")
    kernels = [rows.pop("kernels", [0])[0] for rows, _ in (ours, theirs)]
    for (name, our), their in zip(ours[0].items(), theirs[0].values(), strict=True):
        print(f"| {name} | {spread(our)} | {spread(their)} | {min(their) / min(our):.1f} |")
    if work == "resnet":
        # The replays outnumber the two steps before them by 160 to 1.
        our, their = (
            count * report["barriers"] / report["dispatches"]
            for count, (_, report) in zip(kernels, (ours, theirs), strict=True)
        )
        name = f"barriers among its {kernels[0]} kernels (counted)"
        print(f"| {name} | {our:.0f} | {their:.0f} | {their / our:.1f} |")


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    for part in sys.argv[2:] or ["package", "ops", "tinygrad", "resnet"]:
        if part == "package":
            package(build)
        elif part == "ops":
            ops(build)
        else:
            tinygrad(build, part)


if __name__ == "__main__":
    main()
