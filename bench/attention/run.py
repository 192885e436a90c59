"""Times attention beside tinygrad and Triton in the timing model. README.md has the method."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled import anchors, command
from modelled.measure import measure_all

from attention import memory, public, tables
from attention.shapes import Shape, model_shapes
from attention.suite import Attention
from attention.verify import verify

WORDS = "tuning, held-out, a stage, a type, or a part of a name such as N4096"


def run() -> int:
    args = command.parse_arguments("attention", __doc__, WORDS)
    labels = {shape: {shape.half, *shape.name.split()} for shape in model_shapes()}
    shapes = command.choose_shapes(labels, args.shapes, WORDS)
    given = anchors.best_public(anchors.read_public(args.public) if args.public else [])
    bench = command.start(Attention(), args)
    rows = measure_all(bench, args.chips, shapes, args.jobs, verify)
    for row in rows:
        if best := given.get((row["chip"], Shape(**row["shape"]).name)):
            row["public"] = best
    results = command.gather(args, rows)
    if not args.shapes:
        results["memory"] = {chip: memory.memory_by_length(bench, chip) for chip in args.chips}
        results["calibrated"] = public.compare(bench, args.chips)
    command.publish(args.output, results, tables.summary(results), tables.details(results))
    return any(tables.faults(row) for row in rows)


if __name__ == "__main__":
    command.exit_after(run)
