"""Times the ops of <kermes/ops/layers.h> in the timing model, and prints two tables."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.chips import CHIPS
from modelled.markdown import table
from modelled.sim import time_job

from layers.cases import LARGE, SMALL, Case
from layers.options import new_parser, sample_for

SEEDS = 8  # a filtered draw's time depends on what it draws


def time_of(args: argparse.Namespace, case: Case, chip: str) -> float:
    times = []
    sample = sample_for(args, chip)
    for seed in range(SEEDS if "top" in case.op else 1):
        job = {"case": asdict(case), "chip": chip, "seed": seed}
        result = time_job(args.build, Path(__file__).with_name("launch.py"), chip, job, sample)
        if args.verbose:
            print(case.name, result["text"], file=sys.stderr)
        times.append(float(result["ns"]))
    return mean(times)


def cell(args: argparse.Namespace, case: Case, chip: str) -> str:
    ns = time_of(args, case, chip)
    return (
        f"{ns / 1e3:.1f}"
        if case in SMALL
        else f"{case.bytes / ns / CHIPS[chip].achievable_gbps:.0%}"
    )


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=[""], help="parts of their names")
    args = parser.parse_args()
    titles = ("Share of achievable bandwidth (modelled)", "Microseconds for one row (modelled)")
    for title, cases in zip(titles, (LARGE, SMALL), strict=True):
        chosen = [case for case in cases if any(part in case.name for part in args.cases)]
        lines = [[case.name, *(cell(args, case, chip) for chip in args.chips)] for case in chosen]
        print(table(title, ["Call", *args.chips], lines), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
