"""Draws a roofline for each chip: roofline.py RESULTS.json PICTURE.svg (or .png)."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from modelled.chips import CHIPS
from modelled.markdown import NAMES
from modelled.sim import Json
from tables import Row, rows_by_chip

# Marker, colour, and whether it is filled. Kermes is drawn last.
STYLES = {
    "tinygrad": ("^", "#009e73", False),
    "triton": ("s", "#e69f00", False),
    "kermes": ("o", "#0072b2", True),
}
COLUMNS = 3


def draw_chip(axes: Axes, chip: str, rows: list[Row]) -> None:
    gbps, peak = CHIPS[chip].achievable_gbps, rows[0].peak_gflops
    intensities = np.array([0.7, peak / gbps, 4000])
    roof = np.minimum(intensities * gbps, peak) / 1e3
    axes.loglog(intensities, roof, color="#444", linewidth=1, label="Roof")
    for side, (marker, colour, is_filled) in STYLES.items():
        shown = [row for row in rows if row.has(side) and row.shape.dtype != "fp32"]
        axes.scatter(
            [row.shape.flops / row.shape.bytes for row in shown],
            [row.tflops(side) for row in shown],
            s=12 if is_filled else 30,
            marker=marker,
            edgecolors=colour,
            facecolors=colour if is_filled else "none",
            label=NAMES[side],
            zorder=3,
        )
    axes.set_title(f"{chip}: {gbps:,} GB/s, {peak / 1e3:,.0f} TFLOPS", fontsize=10)
    axes.grid(color="#e4e4e4")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))


def draw(results: Json, path: Path) -> None:
    chips = rows_by_chip(results)
    columns, lines = min(len(chips), COLUMNS), -(-len(chips) // COLUMNS)
    figure = Figure(figsize=(1 + 3.6 * columns, 0.6 + 3.3 * lines), layout="constrained")
    for place, (chip, rows) in enumerate(chips.items(), 1):
        draw_chip(figure.add_subplot(lines, columns, place), chip, rows)
    figure.axes[0].legend(loc="lower right", fontsize=9)
    figure.suptitle("GEMM in fp16 and bf16, modelled")
    figure.supxlabel("Operations for each byte of the operands", fontsize=10)
    figure.supylabel("TFLOPS", fontsize=10)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kermes", "svg.fonttype": "none"}):
        figure.savefig(path, dpi=120, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2]))
