"""Times `krm`'s commands as whole processes, beside a peer where there is one.

Usage: commands.py BUILD_DIR
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 7

SIM = "krm sim --null --no-check --"
CLANG = "clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -ffreestanding -O3 -std=c23"
CC, INCLUDES = "krm cc --chip gfx1100", "-I root/include -I root"
SMALL = "root/examples/saxpy_kernel.c"
LARGE = "root/kernels/attention/attention_kernel.c -DELEMENT=KRM_ELEMENT_F16 -DHEAD_SIZE=128"

# Each has a command, and perhaps a peer's name and command. Later ones use what earlier ones made.
COMMANDS = {
    "`sim`, of an empty program": [f"{SIM} true"],
    "`info`": [f"{SIM} krm info"],
    "`doctor`": [f"{SIM} krm doctor"],
    "`selftest`, one rung on four paths": ["krm sim -- krm selftest --only arguments"],
    "`gemm`, 64 cubed": [f"{SIM} krm gemm small.npy small.npy -o c.npy"],
    "`gemm`, 4096 cubed": [f"{SIM} krm gemm large.npy large.npy -o c.npy"],
    "the same in Fortran order": [f"{SIM} krm gemm fortran.npy fortran.npy -o c.npy"],
    "`attention`, 8 KiB each": [f"{SIM} krm attention few.npy few.npy few.npy -o c.npy"],
    "`attention`, 32 MiB each": [f"{SIM} krm attention many.npy many.npy many.npy -o c.npy"],
    "`cc`, 8 lines": [
        f"{CC} --no-cache {SMALL} -o small.co",
        f"{CLANG} {INCLUDES} {SMALL} -o peer.co",
    ],
    "`cc`, attention's kernel": [
        f"{CC} --no-cache {INCLUDES} {LARGE} -o large.co",
        f"{CLANG} {INCLUDES} {LARGE} -o peer.co",
    ],
    "the same, from the cache": [f"{CC} {INCLUDES} {LARGE} -o large.co"],
    "`cc`, a whole HIP program": [f"{CC} --no-cache root/tests/hip/independent.hip -o program"],
    "`inspect`, 8 lines": ["krm inspect small.co", "llvm-readelf-22 --notes small.co"],
    "`inspect`, attention's kernel": ["krm inspect large.co", "llvm-objdump-22 -d large.co"],
    "`hip`, 20 launches": ["krm sim -- krm hip -- ./program"],
    "`hip --check`": ["krm hip --check ./program"],
    "`trace`, 20 launches": ["krm sim -- krm trace -o trace.json -- ./program"],
}


def digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def spread(nanoseconds: list[float]) -> str:
    scale, unit = next(u for u in [(1e6, "ms"), (1e3, "µs"), (1, "ns")] if min(nanoseconds) >= u[0])
    return f"{digits(min(nanoseconds) / scale)} / {digits(median(nanoseconds) / scale)} {unit}"


def write_inputs(folder: Path) -> None:
    (folder / "root").symlink_to(ROOT)
    shapes = {
        "small": (64, 64),
        "large": (4096, 4096),
        "few": (1, 1, 32, 128),
        "many": (1, 32, 4096, 128),
    }
    for name, shape in shapes.items():
        np.save(folder / name, np.ones(shape, np.float16))
    np.save(folder / "fortran", np.ones(shapes["large"], np.float16).T)


def time_command(command: str) -> str:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter_ns()
        done = subprocess.run(shlex.split(command), capture_output=True, text=True)
        times.append(float(time.perf_counter_ns() - started))
        if done.returncode:
            sys.exit(f"{command}\n{done.stderr}")
    return spread(times)


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve()}/tools:{os.environ['PATH']}"
    print("\n| Measured, minimum / median | `krm` | Peer | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KRM_CACHE_DIR"] = f"{folder}/cache"
        os.chdir(folder)
        write_inputs(Path(folder))
        for title, (ours, *peer) in COMMANDS.items():
            beside = f"{time_command(peer[0])} | {peer[0].split()[0]}" if peer else "|"
            print(f"| {title} | {time_command(ours)} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
