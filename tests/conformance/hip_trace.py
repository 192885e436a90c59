"""Traces a program on AMD's unmodified HIP runtime, on the virtual GPU.

Usage: python hip_trace.py BUILD_DIR

The trace must name the five stalls that hip_stalls.c plants, each at its line, and must not accuse
the same work done well.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hip

ROOT = Path(__file__).resolve().parents[2]
SOURCE = Path(__file__).with_name("hip_stalls.c")
LINK_HIP = (f"-L{hip.LIBRARY.parent}", f"-Wl,-rpath,{hip.LIBRARY.parent}", "-lamdhip64")
ROUNDS = 3
LAUNCHES = ROUNDS * 41


class Failure(Exception):
    pass


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise Failure(f"{what}: {actual}, not {expected}")


class Rig:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build, self.scratch = build, scratch
        self.trace = [build / "tools/krm", "trace", "-o", "trace.json", "--"]
        self.program = build / "tests/trace/hip_stalls"

    def sim(self, chip: str, *options: str) -> list[Any]:
        return [self.build / "tools/krm", "sim", "--chip", chip, *options, "--"]

    def code(self, chip: str) -> list[Any]:
        return [hip.LIBRARY, self.build / f"tests/vgpu/driver/hip_kernels.{chip}.co"]

    def run(self, *command: Any) -> str:
        result = subprocess.run(
            command,
            cwd=self.scratch,
            env=os.environ | {"TMPDIR": str(self.scratch)},
            capture_output=True,
            text=True,
            timeout=hip.TIMEOUT_SECONDS,
            check=False,
        )
        expect(f"{result.stderr}exit status", result.returncode, 0)
        return result.stderr

    def load(self, name: str) -> Any:
        return json.loads((self.scratch / name).read_text())

    def link(self) -> None:
        """Builds the program as most are built, with HIP's versioned symbols."""
        self.program = self.scratch / "linked"
        self.run(
            "clang-22", "-g", "-O1", "-DLINKED", f"-I{ROOT}", SOURCE, *LINK_HIP, "-o", self.program
        )


def slices(trace: Any, category: str) -> list[Any]:
    return [e for e in trace["traceEvents"] if e["ph"] == "X" and e["cat"] == category]


def planted_in(source: Path, function: str) -> set[tuple[str, str]]:
    return {
        (match[1], f"{function} ({source.name}:{number})")
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (match := re.search(r"stall: ([a-z-]+)", line))
    }


def check_spans(trace: Any) -> None:
    kernels = slices(trace, "kernel")
    expect("kernels", Counter(e["name"] for e in kernels), {"step": LAUNCHES})
    calls = [e for e in slices(trace, "call") if e["name"] == "hipModuleLaunchKernel"]
    expect("launch calls", len(calls), LAUNCHES)
    (last_wait,) = [e for e in slices(trace, "call") if e["name"] == "hipDeviceSynchronize"]
    earliest, latest = calls[0]["ts"], last_wait["ts"] + last_wait["dur"]
    outside = [e for e in kernels if not earliest <= e["ts"] < e["ts"] + e["dur"] <= latest + 100]
    expect("kernels that ran before their launch or after the last wait", outside, [])


def names_the_stalls(rig: Rig, chip: str, lookup: str) -> None:
    if lookup == "linked":
        rig.link()
    tools = [rig.trace, rig.sim(chip)][:: -1 if lookup == "dlsym" else 1]
    summary = rig.run(*tools[0], *tools[1], rig.program, *rig.code(chip), "stalls", lookup)
    trace = rig.load("trace.json")
    check_spans(trace)
    planted = planted_in(SOURCE, "with_stalls")
    expect("planted stalls", len(planted), 5)
    stalls = trace["otherData"]["stalls"]
    found = {(s["kind"], at) for s in stalls for at in s["at"].split(", from ")}
    expect(f"{summary}missed", planted - found, set())
    expect("missing from the summary", [at for _, at in planted if at not in summary], [])
    costs = [s["waited_ns"] + s["idle_ns"] for s in stalls]
    expect("the ranking", costs, sorted(costs, reverse=True))


def accuses_no_clean_program(rig: Rig, chip: str) -> None:
    summary = rig.run(*rig.trace, *rig.sim(chip), rig.program, *rig.code(chip), "clean", "dlsym")
    trace = rig.load("trace.json")
    check_spans(trace)
    expect(f"{summary}stalls", trace["otherData"]["stalls"], [])


def reads_chevrons(rig: Rig, chip: str) -> None:
    source = SOURCE.with_name("hip_chevrons.hip")
    device = [
        f"--offload-arch={chip}",
        "-nogpulib",
        "-nogpuinc",
        "-no-hip-rt",
        "-fhip-new-launch-api",
    ]
    rig.run("clang++-22", "-g", *device, source, *LINK_HIP, "-o", "chevrons")
    summary = rig.run(*rig.trace, *rig.sim(chip), "./chevrons")
    trace = rig.load("trace.json")
    names = Counter(e["name"] for e in slices(trace, "kernel"))
    expect("kernels", names, {f"void fill<{n}>(unsigned int*)": 4 for n in (1, 2)})
    found = {(s["kind"], s["at"]) for s in trace["otherData"]["stalls"] if s["waited_ns"]}
    expect(f"{summary}stalls", found, planted_in(source, "main"))


def marks_needless_barriers(rig: Rig, chip: str) -> None:
    """HIP puts a barrier before every launch, and only some of these launches share a buffer."""
    sim = rig.sim(chip, "--trace", "sim.json", "--report", "report.json")
    rig.run(*sim, rig.program, *rig.code(chip), "pairs", "dlsym")
    report, barriers = rig.load("report.json"), slices(rig.load("sim.json"), "barrier")
    needless = [e for e in barriers if e["args"]["needless"]]
    expect("barriers", len(barriers), report["barriers"])
    expect("needless barriers", len(needless), report["needless_barriers"])
    reasons = Counter(e["name"] for e in barriers)
    expect("needless", reasons["needless: `step` conflicts with nothing that is running"], ROUNDS)
    expect("needed", reasons["`step` reads the 256 KiB that `step` wrote"], ROUNDS - 1)


CASES: dict[str, Callable[[Rig], None]] = {
    "five stalls, dlopen": partial(names_the_stalls, chip="gfx1100", lookup="dlsym"),
    "five stalls, linked": partial(names_the_stalls, chip="gfx942", lookup="linked"),
    "five stalls, hipGetProcAddress": partial(
        names_the_stalls, chip="gfx1201", lookup="proc-address"
    ),
    "a clean program": partial(accuses_no_clean_program, chip="gfx1100"),
    "a single-source program": partial(reads_chevrons, chip="gfx1100"),
    "needless barriers": partial(marks_needless_barriers, chip="gfx1100"),
}


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    hip.install()
    failed = 0
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            try:
                case(Rig(Path(sys.argv[1]).resolve(), Path(scratch)))
                print(f"ok   {name}", flush=True)
            except (Failure, subprocess.TimeoutExpired) as failure:
                print(f"FAIL {name}: {failure}", flush=True)
                failed += 1
    print(f"{len(CASES) - failed} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
