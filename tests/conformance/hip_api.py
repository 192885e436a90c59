"""Runs one ROCm 6 binary on AMD's HIP library and on ours, and compares all that it prints.

Usage: python hip_api.py BUILD_DIR
"""

import difflib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import hip

SOURCES = Path(__file__).resolve().parents[1] / "hip"
CHIPS = ("gfx942", "gfx1100")
RECORDED = "gfx942"  # whose answers the tests keep
# On RDNA both count a pair of compute units as a multiprocessor, of 2,048 threads. AMD's then gives
# the occupancy of half of one.
KNOWN = {"gfx1100": ["-blocks = 4", "+blocks = 8"]}


def differences(theirs: str, ours: str) -> list[str]:
    lines = list(difflib.unified_diff(theirs.splitlines(), ours.splitlines(), n=0, lineterm=""))
    return [line for line in lines[2:] if not line.startswith("@@")]


def compare(krm: Path, scratch: str) -> int:
    def run(*command: str | Path) -> str:
        return subprocess.run(
            command,
            cwd=scratch,
            env=os.environ | {"TMPDIR": scratch, "KRM_CACHE_DIR": scratch},
            stdout=subprocess.PIPE,
            text=True,
            timeout=hip.TIMEOUT_SECONDS,
            check=True,
        ).stdout

    chips = ("--chip", ",".join(CHIPS), "-mcode-object-version=5")
    run(krm, "cc", *chips, "-O0", "-c", SOURCES / "conformance.hip")
    run(krm, "cc", *chips, SOURCES / "module.device.c", "-o", "module.co")
    search = f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{hip.LIBRARY.parent}"
    run("clang++-22", "conformance.o", hip.LIBRARY, search, "-o", "program")
    failures = 0
    for chip in CHIPS:
        sim = (krm, "sim", "--chip", chip, "--")
        theirs = run(*sim, "./program", "module.co")
        ours = run(*sim, krm, "hip", "--", "./program", "module.co")
        found, known = differences(theirs, ours), KNOWN.get(chip, [])
        if chip == RECORDED:
            found += differences(theirs, (SOURCES / "answers.txt").read_text())
        if found != known or "FAILED" in theirs or not theirs.endswith("the end\n"):
            print(f"FAIL {chip}", *found, sep="\n")
            failures += 1
        else:
            print(f"ok   {chip}: {len(ours.splitlines())} lines, {len(known) // 2} known to differ")
    return failures


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    hip.install()
    with tempfile.TemporaryDirectory() as scratch:
        return 1 if compare(Path(sys.argv[1]).resolve() / "tools/krm", scratch) else 0


if __name__ == "__main__":
    sys.exit(main())
