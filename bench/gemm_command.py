"""Times the whole of `krm gemm` on the null virtual GPU.

Usage: gemm_command.py BUILD_DIR
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

ROUNDS = 7


def digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def spread(nanoseconds: list[float]) -> str:
    scale, unit = next(u for u in [(1e6, "ms"), (1e3, "µs"), (1, "ns")] if min(nanoseconds) >= u[0])
    return f"{digits(min(nanoseconds) / scale)} / {digits(median(nanoseconds) / scale)} {unit}"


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
    time_command(Path(sys.argv[1]))
