"""Times Kermes and AMD's HIP in turn, on the same null virtual GPU, and then the command.

Usage: host_cost.py BUILD_DIR LIBAMDHIP64
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

ROUNDS = 7


def digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def spread(nanoseconds: list[float]) -> str:
    if not nanoseconds:
        return ""
    scale, unit = next(u for u in [(1e6, "ms"), (1e3, "µs"), (1, "ns")] if min(nanoseconds) >= u[0])
    return f"{digits(min(nanoseconds) / scale)} / {digits(median(nanoseconds) / scale)} {unit}"


def time_calls(build: Path, hip: str) -> None:
    program = [str(build / "bench/host_cost"), str(build / "bench/host_cost.co")]
    command = [str(build / "tools/krm"), "sim", "--null", "--no-check", "--", *program]
    sides = {
        "userq": {"KRM_PATH": "userq"},
        "kfd": {"KRM_PATH": "kfd"},
        "kfd, AQL": {"KRM_PATH": "kfd", "KRM_PACKETS": "aql"},
        "cs": {"KRM_PATH": "cs"},
        "HIP": {},
    }
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for side, settings in sides.items():
            arguments = [*command, hip] if side == "HIP" else command
            output = subprocess.check_output(arguments, env=os.environ | settings, text=True)
            for line in output.splitlines():
                nanoseconds, name = line.split("\t")
                times[name][side].append(float(nanoseconds))
    print("| Measured, minimum / median |", " | ".join(sides), "| HIP ÷ PM4 |")
    print("|---" * (len(sides) + 2) + "|")
    for name, by_side in times.items():
        slower_path = max(min(by_side["userq"]), min(by_side["kfd"]))
        ratio = digits(min(by_side["HIP"]) / slower_path) if by_side["HIP"] else ""
        print("|", " | ".join([name, *(spread(by_side[side]) for side in sides), ratio]), "|")


def time_idling(build: Path) -> None:
    print("\n| Share of a core, measured | Idle | In a wait | Polling for a descriptor |")
    print("|---|---|---|---|")
    for path in ("userq", "kfd", "cs"):
        program = [str(build / "bench/idle"), str(build / "bench/host_cost.co")]
        command = [str(build / "tools/krm"), "sim", "--", *program]
        shares = subprocess.check_output(command, env=os.environ | {"KRM_PATH": path}, text=True)
        print("|", " | ".join([path, *shares.split()]), "|")


def time_command(build: Path) -> None:
    krm = str(build.resolve() / "tools/krm")
    print("\n| `krm gemm`, whole process | Measured, minimum / median |\n|---|---|")
    for side, order in [(64, "C"), (4096, "C"), (4096, "Fortran")]:
        with tempfile.TemporaryDirectory() as folder:
            matrix = np.ones((side, side), np.float16)
            np.save(f"{folder}/a.npy", matrix.T if order == "Fortran" else matrix)
            command = [krm, "sim", "--null", "--no-check", "--", krm, "gemm", "a.npy", "a.npy"]
            times = []
            for _ in range(ROUNDS):
                started = time.perf_counter_ns()
                subprocess.run([*command, "-o", "c.npy"], cwd=folder, check=True)
                times.append(float(time.perf_counter_ns() - started))
        print(f"| {side} cubed, {order} order | {spread(times)} |")


if __name__ == "__main__":
    time_calls(Path(sys.argv[1]), sys.argv[2])
    time_idling(Path(sys.argv[1]))
    time_command(Path(sys.argv[1]))
