"""Runs a job on the virtual GPU."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
SAMPLE_INSTRUCTIONS = 4e6  # as the model was calibrated


class SimulationError(Exception):
    pass


def simulate(
    build: Path, launcher: Path, chip: str, job: Json, options: list[str]
) -> tuple[Json, str]:
    """Gives `krm sim`'s report and its text."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        sim = [str(build / "tools/krm"), "sim", "--chip", chip, "--report", str(report), *options]
        program = [sys.executable, "-S", str(launcher), str(build)]
        done = subprocess.run(
            [*sim, "--", *program],
            env=os.environ | {"KRM_TUNING": ""},  # a stored winner would make a shape a tuned one
            input=json.dumps(job),
            text=True,
            stderr=subprocess.PIPE,
        )
        if done.returncode:
            raise SimulationError(done.stderr.strip())
        return json.loads(report.read_text()), done.stderr


def time_job(build: Path, launcher: Path, chip: str, job: Json, sample: float) -> Json:
    """One call on cold caches, with its dispatch and barriers."""
    options = ["--time", "--no-check", "--time-set", f"sample_instructions={sample}"]
    report, text = simulate(build, launcher, chip, job, options)
    kernels = report["kernels"]
    longest = max(kernels, key=lambda kernel: kernel["total_ns"])
    return {
        "ns": report["modelled_ns"],
        "kernel_ns": sum(kernel["total_ns"] for kernel in kernels),
        "launch_ns": [launch["ns"] for launch in report["launches"]],
        "matrix_ns": sum(kernel["total_ns"] * kernel["busy"]["matrix"] for kernel in kernels),
        "clock_mhz": report["clock_mhz"][0],
        "bound": longest["bound"],
        "text": text,
    }


def run_on(
    build: Path,
    launcher: Path,
    chip: str,
    job: Json,
    inputs: dict[int, bytes],
    outputs: dict[int, int],
) -> list[bytes]:
    """Runs all of a job, with the checker. Operands go by number, and `outputs` has their sizes."""
    with tempfile.TemporaryDirectory() as folder:
        for index, data in inputs.items():
            Path(folder, str(index)).write_bytes(data)
        files = {
            "inputs": [(index, f"{folder}/{index}") for index in inputs],
            "outputs": [(index, f"{folder}/{index}", size) for index, size in outputs.items()],
        }
        simulate(build, launcher, chip, job | files, [])
        return [Path(folder, str(index)).read_bytes() for index in outputs]
