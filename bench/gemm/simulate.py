"""Times krm_gemm in the timing model, on one shape or on the tuning half.

python3 bench/gemm/simulate.py gfx1100 bf16 16 4096 4096 [--weights kn] [-v]
python3 bench/gemm/simulate.py gfx942 [--max-m 64]
"""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.sim import ROOT, SAMPLE_INSTRUCTIONS, SimulationError, time_job
from shapes import ELEMENT_BYTES, Shape, model_shapes

LAUNCHER = Path(__file__).with_name("launch.py")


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
            result = time_job(
                args.build, LAUNCHER, args.chip, {"shape": asdict(shape)}, args.sample
            )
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
