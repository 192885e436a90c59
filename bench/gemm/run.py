"""Times krm_gemm beside tinygrad and Triton in the timing model. README.md has the method."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import roofline
import tables
from gemm_suite import Gemm
from modelled import anchors, command
from modelled.measure import measure_all
from public import calibrated_gemms
from shapes import Shape, model_shapes, square_shapes
from verify import verify

WORDS = "tuning, held-out, square, a type, or MxNxK"


def run() -> int:
    args = command.parse_arguments("gemm", __doc__, WORDS)
    labels = {
        shape: {shape.half, *shape.name.split()} for shape in model_shapes() + square_shapes()
    }
    shapes = command.choose_shapes(labels, args.shapes, WORDS)
    calibrated = calibrated_gemms(anchors.read_rows(anchors.CALIBRATION))
    public = anchors.best_public(anchors.read_public(args.public) if args.public else calibrated)
    rows = measure_all(command.start(Gemm(), args), args.chips, shapes, args.jobs, verify)
    for row in rows:
        shape = Shape(**row["shape"]).name.rsplit(maxsplit=1)[0]
        if best := public.get((row["chip"], shape)):
            row["public"] = best
    results = command.gather(args, rows)
    command.publish(args.output, results, tables.summary(results), tables.details(results))
    roofline.draw(results, args.output / "roofline.svg")
    return any(row["failures"] for row in rows)


if __name__ == "__main__":
    command.exit_after(run)
