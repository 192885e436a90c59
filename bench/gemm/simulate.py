"""Times krm_gemm in the timing model, on one shape or on the tuning half.

python3 bench/gemm/simulate.py gfx1100 bf16 16 4096 4096 [--weights kn] [-v]
python3 bench/gemm/simulate.py gfx942 [--max-m 64]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shapes import ELEMENT_BYTES, Shape, model_shapes

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
SAMPLE_INSTRUCTIONS = 4e6  # as the model was calibrated


class SimulationError(Exception):
    pass


def simulate(build: Path, chip: str, job: Json, options: list[str]) -> tuple[Json, str]:
    """Gives `krm sim`'s report and its text."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        sim = [str(build / "tools/krm"), "sim", "--chip", chip, "--report", str(report), *options]
        program = [sys.executable, "-S", str(Path(__file__).with_name("launch.py")), str(build)]
        done = subprocess.run(
            [*sim, "--", *program], input=json.dumps(job), text=True, stderr=subprocess.PIPE
        )
        if done.returncode:
            raise SimulationError(done.stderr.strip())
        return json.loads(report.read_text()), done.stderr


def time_gemm(
    build: Path, chip: str, shape: Shape, program: Json | None, sample: float = SAMPLE_INSTRUCTIONS
) -> Json:
    """One call on cold caches, with its dispatch and barriers. No program means krm_gemm."""
    options = ["--time", "--no-check", "--time-set", f"sample_instructions={sample}"]
    report, text = simulate(build, chip, {"shape": asdict(shape), "program": program}, options)
    longest = max(report["kernels"], key=lambda kernel: kernel["total_ns"])
    return {
        "ns": report["modelled_ns"],
        "kernel_ns": sum(kernel["total_ns"] for kernel in report["kernels"]),
        "clock_mhz": report["clock_mhz"][0],
        "bound": longest["bound"],
        "text": text,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chip")
    parser.add_argument("dtype", nargs="?", choices=ELEMENT_BYTES)
    parser.add_argument("sizes", nargs="*", type=int, metavar="M N K")
    parser.add_argument("--weights", choices=["nk", "kn"], default="nk")
    parser.add_argument("--min-m", type=int, default=1)
    parser.add_argument("--max-m", type=int, default=sys.maxsize)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--sample", type=float, default=SAMPLE_INSTRUCTIONS)
    parser.add_argument("-v", "--verbose", action="store_true", help="show pipes and stalls")
    args = parser.parse_args()
    if not args.dtype:
        tuning = [shape for shape in model_shapes() if shape.half == "tuning"]
        shapes = [shape for shape in tuning if args.min_m <= shape.m <= args.max_m]
    elif len(args.sizes) == 3 and min(args.sizes) > 0:
        shapes = [Shape(args.dtype, args.weights, *args.sizes)]
    else:
        parser.error("give M, N and K, each 1 or more, after the type")
    for shape in shapes:
        try:
            result = time_gemm(args.build, args.chip, shape, None, args.sample)
        except SimulationError as error:
            sys.exit(str(error))
        ns = result["ns"]
        print(
            f"{shape.name:26} {ns / 1e3:10.1f} µs {shape.flops / ns / 1e3:7.1f} TFLOPS "
            f"{shape.bytes / ns:6.0f} GB/s (modelled), bound by {result['bound']}",
            flush=True,
        )
        if args.verbose:
            print(result["text"])


if __name__ == "__main__":
    main()
