"""Times krm_gemm beside tinygrad and Triton in the timing model. README.md has the method."""

import argparse
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import anchors
import peers
import roofline
import tables
from cache import Cache, write_whole
from chips import CHIPS
from measure import Bench, measure, open_bench
from program import PEERS
from shapes import Shape, model_shapes, square_shapes
from simulate import ROOT, SAMPLE_INSTRUCTIONS, Json, SimulationError
from verify import verify

CALIBRATION = ROOT / "docs/calibration.csv"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--chips", nargs="+", choices=CHIPS, default=list(CHIPS), metavar="CHIP")
    add("--shapes", nargs="+", default=[], metavar="WORD", help="halves, types, or sizes as MxNxK")
    add("--search", action="store_true", help="rank all of the peers' configurations afresh")
    add("--public", type=Path, help="a CSV file of chip, shape, kernel and modelled_us")
    add("--sample", type=float, default=SAMPLE_INSTRUCTIONS, help="the model's effort")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    add("--build", type=Path, default=ROOT / "build")
    add("--cache", type=Path, default=ROOT / ".cache/gemm-bench")
    add("--output", type=Path, default=ROOT / "build/gemm-bench", help="a folder")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return args


def choose_shapes(words: list[str]) -> list[Shape]:
    labels = {
        shape: {shape.half, *shape.name.split()} for shape in model_shapes() + square_shapes()
    }
    if unknown := set(words).difference(*labels.values()):
        sys.exit(f"no shape is {min(unknown)}; give tuning, held-out, square, a type, or MxNxK")
    return [shape for shape in labels if not words or labels[shape].intersection(words)]


def measure_all(bench: Bench, chips: list[str], shapes: list[Shape], jobs: int) -> list[Json]:
    rows: list[Json] = []
    pool = ProcessPoolExecutor(jobs)
    try:
        list(pool.map(verify, repeat(bench), chips))
        each_chip = [chip for chip in chips for _ in shapes]
        for row in pool.map(measure, repeat(bench), each_chip, shapes * len(chips)):
            rows.append(row)
            name = Shape(**row["shape"]).name
            print(f"{len(rows)}/{len(each_chip)} {row['chip']} {name}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    return rows


def run(args: argparse.Namespace) -> int:
    chips, shapes = list(dict.fromkeys(args.chips)), choose_shapes(args.shapes)
    calibration = anchors.read_rows(CALIBRATION)
    public = anchors.best_public(anchors.read_public(args.public) if args.public else calibration)
    bench = open_bench(args.build.resolve(), Cache(args.cache.resolve()), args.sample, args.search)
    peers.set_environment(bench.cache)
    rows = measure_all(bench, chips, shapes, args.jobs)
    for row in rows:
        shape = Shape(**row["shape"]).name.rsplit(maxsplit=1)[0]
        if best := public.get((row["chip"], shape)):
            row["public"] = best
    results = {
        "version": 1,
        "peers": {peer: peers.release(peer) for peer in PEERS},
        "sample_instructions": args.sample,
        "errors": {chip: anchors.model_error(calibration, chip) for chip in chips},
        "rows": rows,
    }
    summary = tables.summary(results)
    write_whole(args.output / "results.json", json.dumps(results, indent=1).encode())
    write_whole(args.output / "results.md", f"{summary}\n{tables.details(results)}".encode())
    roofline.draw(results, args.output / "roofline.svg")
    print(summary)
    print(f"results.md, results.json and roofline.svg are in {args.output}", file=sys.stderr)
    return any(row["failures"] for row in rows)


if __name__ == "__main__":
    try:
        sys.exit(run(parse_arguments()))
    except (OSError, SimulationError) as error:
        sys.exit(str(error))
