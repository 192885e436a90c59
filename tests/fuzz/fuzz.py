#!/usr/bin/env python3
"""Runs fuzz targets for so many CPU seconds each, or for 0 only replays their seeds.

usage: fuzz.py BUILD FUZZ_BUILD TARGET|all SECONDS
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import seeds

# A larger request fails, as on a small machine, and the parser must cope with that.
SANITIZERS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=16",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fuzz(command: list[str], env: dict[str, str], log: Path, seconds: int) -> tuple[int, float]:
    """Returns the exit status and the CPU time. libFuzzer's own limit is in wall time."""
    used = 0.0
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=env) as child:
        while seconds and child.poll() is None and (used := cpu_seconds(child.pid)) < seconds:
            time.sleep(0.2)
        if seconds:
            child.send_signal(signal.SIGUSR1)
    return child.returncode, used


def run(build: Path, fuzz_build: Path, target: str, seconds: int) -> bool:
    work = fuzz_build / "fuzz" / target
    shutil.rmtree(work / "seeds", ignore_errors=True)
    for folder in ("seeds", "corpus"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds.TARGETS[target](build)):
        (work / "seeds" / str(number)).write_bytes(seed)
    command = [
        str(fuzz_build / "tests/fuzz" / target),
        *("-close_fd_mask=3", "-timeout=30", "-rss_limit_mb=1024", "-print_final_stats=1"),
        *("-print_funcs=0", "-reload=0", f"-artifact_prefix={work}/"),
        # Without coverage, libFuzzer takes only single files.
        *map(str, (work / "corpus", work / "seeds") if seconds else (work / "seeds").iterdir()),
    ]
    env = os.environ | SANITIZERS | {"FUZZ_OBJECT": str(build / seeds.NOTED_OBJECT)}
    status, used = fuzz(command, env, work / "log", seconds)
    lines = (work / "log").read_text(errors="replace").splitlines()
    log = "\n".join(line for line in lines if "failed to allocate" not in line)
    if status:
        print(f"{log[-6000:]}\n{target} failed after {used:.0f} CPU seconds; see {work}/log")
    elif seconds:
        runs = re.findall(r"number_of_executed_units: (\d+)", log)[-1]
        edges = re.findall(r" cov: (\d+)", log)[-1]
        print(f"{target}: {used:.0f} CPU seconds, {int(runs):,} executions, {edges} edges")
    else:
        print(f"{target}: {log.count('Executed ')} seeds")
    return not status


def main() -> int:
    build, fuzz_build, target, seconds = sys.argv[1:]
    if target != "all" and target not in seeds.TARGETS:
        sys.exit(f"there is no target {target}; choose from {', '.join(seeds.TARGETS)}")
    chosen = seeds.TARGETS if target == "all" else [target]
    passed = [run(Path(build), Path(fuzz_build), each, int(seconds)) for each in chosen]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
