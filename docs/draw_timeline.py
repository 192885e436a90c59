"""Draws the picture in tracing.md, from real traces of examples/batches.c on the virtual GPU.

Usage: python docs/draw_timeline.py BUILD_DIR > docs/timeline.svg
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

Event = dict[str, Any]

WIDTH, LEFT, RIGHT, ROW, BAR, PANEL = 960, 92, 16, 34, 22, 196
RUNS = 9  # the shortest is drawn
ROWS = ("host", "GPU idle", "kernels", "copies")
ROW_OF = {"call": 0, "idle": 1, "kernel": 2, "copy": 3}
COLOURS = {"call": "#d5d9de", "idle": "#d1352b", "copy": "#bfe3c6", "square": "#a9cdf0"}
OTHER_KERNEL, STALL = "#d3c2ee", "#f7c08a"
ARROW_COLOURS = ("#1f4e8c", "#b3540a", "#2a7040")


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


class Panel:
    """One trace, from its first launch to the end of its last copy."""

    def __init__(self, title: str, trace: Any, summary: str) -> None:
        self.title, self.events, self.summary = title, trace["traceEvents"], summary
        slices = [e for e in self.events if e["ph"] == "X" and e["cat"] in ROW_OF]
        self.start: float = min(e["ts"] for e in slices if e["name"] == "krm_launch")
        end: float = max(e["ts"] + e["dur"] for e in slices if e["name"] == "krm_copy")
        self.slices = [e for e in slices if self.start <= e["ts"] < end]
        self.length = end - self.start

    def bars(self, scale: float) -> Iterator[str]:
        for each in self.slices:
            x, y = LEFT + (each["ts"] - self.start) * scale, ROW * (ROW_OF[each["cat"]] + 1)
            width = max(each["dur"] * scale, 1)
            colour = COLOURS.get(each["name"]) or COLOURS.get(each["cat"], OTHER_KERNEL)
            colour = STALL if "stall" in each["args"] else colour
            size = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{BAR}"'
            yield f'<rect {size} fill="{colour}" stroke="#555" stroke-width="0.4"/>'
            label = each["name"] + (" (stall)" if "stall" in each["args"] else "")
            if each["cat"] != "idle" and width > 6.2 * len(label):
                yield text(x + width / 2, y + 15, label, 'text-anchor="middle" font-size="11"')

    def arrows(self, scale: float) -> Iterator[str]:
        work = {(e["tid"], e["ts"]): e for e in self.slices}
        ends = [e for e in self.events if e["ph"] in "sf" and e["cat"] == "barrier"]
        reasons: dict[str, list[str]] = {}
        for tail, head in zip(ends[::2], ends[1::2], strict=True):
            pair = [work[end["tid"], end["ts"]] for end in (tail, head)]
            a, b = (LEFT + (e["ts"] + e["dur"] / 2 - self.start) * scale for e in pair)
            if pair[1]["cat"] == "kernel":
                a, b, y = a + 4, b - 4, ROW * 3
                curve = f"M{a:.1f},{y} C{a:.1f},{y - 16} {b:.1f},{y - 16} {b:.1f},{y}"
            else:
                y = ROW * 4 + BAR // 2
                curve = f"M{a:.1f},{ROW * 3 + BAR} Q{a:.1f},{y} {b - 2:.1f},{y}"
            reasons.setdefault(tail["name"], []).append(curve)
        for column, (reason, curves) in enumerate(reasons.items()):
            i = 2 if "copy" in reason else int("overwrites" in reason)
            colour = ARROW_COLOURS[i]
            style = f'fill="none" stroke="{colour}" stroke-width="1.4" marker-end="url(#head{i})"'
            yield from (f'<path d="{curve}" {style}/>' for curve in curves)
            words = f"\u2192 {len(curves)} \u00d7 {reason.replace('`', '')}"
            yield text(LEFT + 400 * column, ROW * 5 + 8, words, f'fill="{colour}"')

    def draw(self, scale: float) -> Iterator[str]:
        yield text(8, 20, self.title, 'font-weight="bold" font-size="14"')
        for i, name in enumerate(ROWS, 1):
            yield text(8, ROW * i + 15, name, 'fill="#555"')
        yield from self.bars(scale)
        yield from self.arrows(scale)


def record(build: Path, way: str) -> Panel:
    krm, examples = build / "tools/krm", build / "examples"
    program: list[Any] = [examples / "batches", examples / "batches.co", way]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "trace.json"
        command: list[Any] = [
            krm,
            "trace",
            "-o",
            path,
            "--",
            krm,
            "sim",
            "--no-check",
            "--",
            *program,
        ]
        # Or the first kernel would include the time that the simulator takes to load LLVM.
        environment = os.environ | {"LD_PRELOAD": "libLLVM.so.22.1"}
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
        return Panel(way, json.loads(path.read_text()), result.stderr)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    panels = []
    for way in ("slow", "better", "best"):
        runs = (record(Path(sys.argv[1]), way) for _ in range(RUNS))
        panels.append(min(runs, key=lambda panel: panel.length))
        print(panels[-1].summary, file=sys.stderr)
    length = max(panel.length for panel in panels)
    scale, height = (WIDTH - LEFT - RIGHT) / length, PANEL * len(panels) + 8
    font = 'font-family="sans-serif" font-size="12"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" {font}>')
    print(f'<rect width="{WIDTH}" height="{height}" fill="white"/>')
    for i, colour in enumerate(ARROW_COLOURS):
        shape = 'viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto"'
        print(f'<marker id="head{i}" {shape}><path d="M0,0 6,3 0,6z" fill="{colour}"/></marker>')
    for i, panel in enumerate(panels):
        print(f'<g transform="translate(0 {PANEL * i})">', *panel.draw(scale), "</g>", sep="\n")
    note = f"The width is {length / 1000:.0f} ms of the virtual GPU's time, not hardware's."
    print(
        text(WIDTH - RIGHT, height - 6, note, 'text-anchor="end" fill="#555"'), "</svg>", sep="\n"
    )


if __name__ == "__main__":
    main()
