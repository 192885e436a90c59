"""What the calibration of the timing model gives: its error, and the public kernels' times."""

import csv
import sys
from pathlib import Path
from statistics import median

from modelled.sim import ROOT, Json

LEAST_KERNELS = 4
CALIBRATION = ROOT / "docs/calibration.csv"


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_public(path: Path) -> list[dict[str, str]]:
    rows = read_rows(path)
    try:
        best_public(rows)
    except (KeyError, TypeError, ValueError):
        sys.exit(f"{path} needs the columns chip, shape, kernel and modelled_us, the last a number")
    return rows


def model_error(calibration: list[dict[str, str]], chip: str) -> Json:
    held_out = [row for row in calibration if row["half"] != "fit"]
    own = [row for row in held_out if row["chip"] == chip]
    rows, whose = (own, "its") if len(own) >= LEAST_KERNELS else (held_out, "all chips'")
    errors = [abs(float(row["modelled_us"]) / float(row["published_us"]) - 1) for row in rows]
    return {"share": median(errors), "basis": f"median of {whose} {len(rows)} held-out kernels"}


def best_public(rows: list[dict[str, str]]) -> dict[tuple[str, str], Json]:
    """By chip and by shape's name: whichever kernel is fastest."""
    slowest_first = sorted(rows, key=lambda row: -float(row["modelled_us"]))
    return {
        (row["chip"], row["shape"]): {
            "ns": float(row["modelled_us"]) * 1e3,
            "variant": row["kernel"],
        }
        for row in slowest_first
    }
