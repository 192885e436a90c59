"""Draws the picture in timing-model.md from calibration.csv, and prints that page's error tables.

Usage: python docs/draw_calibration.py      (needs matplotlib)
"""

import csv
from pathlib import Path
from statistics import correlation, median

import matplotlib.pyplot as plt  # type: ignore[import-not-found, unused-ignore]

Row = dict[str, str]

HERE = Path(__file__).parent
COLOURS = {
    "gfx1100": "#d1352b",
    "gfx1151": "#e08a1e",
    "gfx1201": "#2a7040",
    "gfx942": "#7b4fb5",
    "gfx950": "#1f4e8c",
}
MARKERS = {"fit": "o", "held-out": "o", "fresh": "^"}
TARGET = 0.15


def column(rows: list[Row], key: str) -> list[float]:
    return [float(row[key]) for row in rows]


def ratios(rows: list[Row]) -> list[float]:
    return [float(row["modelled_us"]) / float(row["published_us"]) for row in rows]


def select(rows: list[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def rank_correlation(rows: list[Row]) -> float:
    times = column(rows, "published_us"), column(rows, "modelled_us")
    published, modelled = ([sorted(each).index(time) for time in each] for each in times)
    return correlation(published, modelled)


def errors_of(rows: list[Row], half: str) -> list[float]:
    return [abs(ratio - 1) for ratio in ratios(select(rows, half=half))]


def print_tables(rows: list[Row]) -> None:
    print("| Chip | Fitted | Median error | Held out | Median error | Worst ", end="")
    print("| Fresh | Median error | Worst |")
    print("|---" * 9 + "|")
    for name, chosen in [*((chip, select(rows, chip=chip)) for chip in COLOURS), ("All", rows)]:
        cells = [name]
        for half in MARKERS:
            errors = errors_of(chosen, half)
            cells += [str(len(errors)), f"{median(errors):.0%}"] + [f"{max(errors):.0%}"] * (
                half != "fit"
            )
        print(f"| {' | '.join(cells)} |")
    print("\n| Ladder | Steps | Rank correlation |\n|---|---|---|")
    for ladder in dict.fromkeys(row["ladder"] for row in rows if row["ladder"]):
        steps = select(rows, ladder=ladder)
        print(f"| {ladder} on {steps[0]['chip']} | {len(steps)} | {rank_correlation(steps):.2f} |")


def draw(rows: list[Row]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kermes"})
    figure, (times, errors) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
    ends = (8, 3e5)
    times.plot(ends, ends, color="grey", linewidth=0.8)
    errors.axhspan(1 - TARGET, 1 + TARGET, color="#e9ecef", label=f"within {TARGET:.0%}")
    errors.axhline(1, color="grey", linewidth=0.8)
    for chip, colour in COLOURS.items():
        for half, marker in MARKERS.items():
            face = "none" if half == "fit" else colour
            chosen = select(rows, chip=chip, half=half)
            published = column(chosen, "published_us")
            style = {"s": 26, "edgecolors": colour, "facecolors": face, "marker": marker}
            label = chip if half == "held-out" else None
            times.scatter(published, column(chosen, "modelled_us"), label=label, **style)
            errors.scatter(published, ratios(chosen), **style)
    for axes, name in ((times, "modelled (µs)"), (errors, "modelled / published")):
        axes.set(xscale="log", yscale="log", xlim=ends, xlabel="published (µs)", ylabel=name)
        axes.legend(loc="upper left")
    ticks = [0.5, 0.7, 1, 1.4, 2]
    errors.set_yticks(ticks, [str(tick) for tick in ticks])
    errors.set_yticks([], minor=True)
    figure.suptitle(
        "Public kernels: hollow points are fitted, filled ones held out, triangles fresh"
    )
    figure.savefig(HERE / "calibration.svg", metadata={"Date": None})


if __name__ == "__main__":
    with (HERE / "calibration.csv").open(newline="") as file:
        table = list(csv.DictReader(file))
    print_tables(table)
    draw(table)
