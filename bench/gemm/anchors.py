"""What the calibration of the timing model gives: its error, and the public kernels' times."""

import csv
import re
import sys
from pathlib import Path
from statistics import median

from simulate import Json

LEAST_KERNELS = 4
# The calibration's GEMMs that ran on a whole chip of ours, as the shapes that they stand for.
CALIBRATED_GEMMS = {
    r"sgemm kernel \d": "4096x4096x4096 fp32",
    r"assembly hgemm (\d+)": r"\1x\1x\1 fp16",
    r"wmma hgemm (\d+) \w\w": r"\1x\1x\1 fp16",
    r"bf16 gemm \S+ (\S+)": r"\1 bf16",
}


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
    held_out = [row for row in calibration if row["half"] == "held-out"]
    own = [row for row in held_out if row["chip"] == chip]
    rows, whose = (own, "its") if len(own) >= LEAST_KERNELS else (held_out, "all chips'")
    errors = [abs(float(row["modelled_us"]) / float(row["published_us"]) - 1) for row in rows]
    return {"share": median(errors), "basis": f"median of {whose} {len(rows)} held-out kernels"}


def shape_of(row: dict[str, str]) -> str | None:
    for pattern, shape in CALIBRATED_GEMMS.items():
        if "shape" not in row and (match := re.fullmatch(pattern, row["kernel"])):
            return match.expand(shape)
    return row.get("shape")


def best_public(rows: list[dict[str, str]]) -> dict[tuple[str, str], Json]:
    """By chip and by shape, such as "4096x4096x4096 fp16", in whichever layout is fastest."""
    slowest_first = sorted(rows, key=lambda row: -float(row["modelled_us"]))
    return {
        (row["chip"], shape): {"ns": float(row["modelled_us"]) * 1e3, "variant": row["kernel"]}
        for row in slowest_first
        if (shape := shape_of(row))
    }
