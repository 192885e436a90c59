"""What the two benchmarks here take on their command lines."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from modelled.chips import CHIPS
from modelled.sim import ROOT, SAMPLE_INSTRUCTIONS

# Instructions to time for each CU of a die: several rounds of these kernels' short waves.
SAMPLE_FOR_CU = 1.5e5


def new_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=list(CHIPS))
    parser.add_argument("--sample", type=float, help="instructions to time of a large launch")
    parser.add_argument("--verbose", action="store_true", help="print each kernel's stalls")
    return parser


def sample_for(args: Namespace, chip: str) -> float:
    for_die = SAMPLE_FOR_CU * CHIPS[chip].compute_units / CHIPS[chip].dies
    return float(args.sample or max(for_die, SAMPLE_INSTRUCTIONS))
