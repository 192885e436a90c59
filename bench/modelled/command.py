"""The options that the benchmarks share, and what they write."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from modelled import anchors, peers
from modelled.cache import Cache, write_whole
from modelled.chips import CHIPS
from modelled.measure import Bench, open_bench
from modelled.program import PEERS
from modelled.sim import ROOT, SAMPLE_INSTRUCTIONS, Json, SimulationError
from modelled.suite import Shape, Suite


def parse_arguments(name: str, description: str | None, words: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--chips", nargs="+", choices=CHIPS, default=list(CHIPS), metavar="CHIP")
    add("--shapes", nargs="+", default=[], metavar="WORD", help=words)
    add("--search", action="store_true", help="rank all of the peers' configurations afresh")
    add("--public", type=Path, help="a CSV file of chip, shape, kernel and modelled_us")
    add("--sample", type=float, default=SAMPLE_INSTRUCTIONS, help="the model's effort")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    add("--build", type=Path, default=ROOT / "build")
    add("--cache", type=Path, default=ROOT / f".cache/{name}-bench")
    add("--output", type=Path, default=ROOT / f"build/{name}-bench", help="a folder")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    args.chips = list(dict.fromkeys(args.chips))
    return args


def choose_shapes(labels: dict[Shape, set[str]], words: list[str], advice: str) -> list[Shape]:
    if unknown := set(words).difference(*labels.values()):
        sys.exit(f"no shape is {min(unknown)}; give {advice}")
    return [shape for shape in labels if not words or labels[shape].intersection(words)]


def start(suite: Suite, args: argparse.Namespace) -> Bench:
    bench = open_bench(
        suite, args.build.resolve(), Cache(args.cache.resolve()), args.sample, args.search
    )
    peers.set_environment(bench.cache)
    return bench


def gather(args: argparse.Namespace, rows: list[Json]) -> Json:
    calibration = anchors.read_rows(anchors.CALIBRATION)
    return {
        "version": 1,
        "peers": {peer: peers.release(peer) for peer in PEERS},
        "sample_instructions": args.sample,
        "errors": {chip: anchors.model_error(calibration, chip) for chip in args.chips},
        "rows": rows,
    }


def publish(folder: Path, results: Json, summary: str, details: str) -> None:
    write_whole(folder / "results.json", json.dumps(results, indent=1).encode())
    write_whole(folder / "results.md", f"{summary}\n{details}".encode())
    print(summary)
    print(f"The results are in {folder}", file=sys.stderr)


def exit_after(run: Callable[[], int]) -> None:
    try:
        sys.exit(run())
    except (OSError, SimulationError) as error:
        sys.exit(str(error))
