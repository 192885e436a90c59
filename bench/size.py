"""Measures the stripped libraries, as -Dchips builds them for one chip of each family and for all.

Usage: size.py KRM_CC BUILD_DIR
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE_TARGET, ONE_CHIP_TARGET = 200_000, 5_000_000
FAMILIES = {
    "RDNA2": "gfx1030",
    "RDNA3 and 3.5": "gfx1100",
    "RDNA4": "gfx1201",
    "CDNA2": "gfx90a",
    "CDNA3": "gfx942",
    "CDNA4": "gfx950",
}


def run(*command: str | Path) -> str:
    environment = {"CC": "clang-22", **os.environ}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def stripped_bytes(library: Path) -> int:
    with tempfile.NamedTemporaryFile() as copy:
        run("strip", "-o", copy.name, library)
        return Path(copy.name).stat().st_size


def system_bytes(library: Path) -> int:
    """Of the libraries that it loads, but for libc."""
    paths = re.findall(r"^\s+(?!libc\.)\S+ => (\S+)", run("ldd", library), re.MULTILINE)
    return sum(Path(path).stat().st_size for path in paths)


def print_row(what: str, size: int, target: int | None = None) -> None:
    verdict = f"under {target:,}: {'met' if size < target else 'MISSED'}" if target else ""
    print(f"| {what} | {size:,} | {verdict} |", flush=True)


def main() -> None:
    compiler, build = (Path(argument).resolve() for argument in sys.argv[1:])
    if not (build / "build.ninja").exists():
        options = ["-Dauto_features=disabled", "-Dops=enabled", f"-Dkrm_cc={compiler}"]
        run("meson", "setup", build, ROOT, *options)
    core, ops = build / "runtime/libkermes.so", build / "kernels/libkermes-ops.so"
    run("ninja", "-C", build)
    print("| Stripped libraries | Bytes (measured) | Target |\n|---|---|---|")
    print_row("Core", stripped_bytes(core), CORE_TARGET)
    print_row("The system's libraries that it loads, but for libc", system_bytes(core))
    for family, chips in {**FAMILIES, "every chip": ",".join(FAMILIES.values())}.items():
        run("meson", "configure", build, f"-Dchips={chips}")
        run("ninja", "-C", build)
        size = stripped_bytes(core) + stripped_bytes(ops)
        print_row(f"Core and ops, {family}", size, ONE_CHIP_TARGET if family in FAMILIES else None)


if __name__ == "__main__":
    main()
