"""Turns the benchmark's results into Markdown."""

from statistics import geometric_mean

from modelled.chips import CHIPS
from modelled.markdown import NAMES, Times, group_by_chip, margin, table, tally
from modelled.program import PEERS
from modelled.sim import Json
from modelled.suite import HALVES
from shapes import Shape


class Row(Times):
    shape: Shape

    def bandwidth_share(self, side: str, time: str = "ns") -> float:
        return self.memory_ns / float(self.sides[side][time])

    def roof_share(self, side: str) -> float:
        return max(self.memory_ns, self.arithmetic_ns) / self.ns(side)

    def beats_roof(self, side: str) -> bool:
        # The result may stay in a cache, but the inputs must come from memory.
        read_ns = sum(self.shape.operand_bytes[:2]) / CHIPS[self.chip].achievable_gbps
        return self.ns(side) < max(read_ns, self.arithmetic_ns)

    @property
    def peak_gflops(self) -> float:
        return CHIPS[self.chip].peak_gflops(self.sides["clock_mhz"])

    @property
    def memory_ns(self) -> float:
        return self.shape.bytes / CHIPS[self.chip].achievable_gbps

    @property
    def arithmetic_ns(self) -> float:
        return self.shape.flops / self.peak_gflops

    @property
    def is_memory_bound(self) -> bool:
        return self.memory_ns >= 2 * self.arithmetic_ns


def rows_by_chip(results: Json) -> dict[str, list[Row]]:
    return group_by_chip(results, Row, Shape)


def summary_line(chip: str, rows: list[Row], peer: str) -> list[str]:
    error, cells = rows[0].error, [chip, NAMES[peer]]
    both = [row for row in rows if row.shape.half in HALVES and row.has(peer) and row.has("kermes")]
    if not both:
        return []
    for half in HALVES:
        ratios = [row.speedup(peer) for row in both if row.shape.half == half]
        cells.append(margin(geometric_mean(ratios), error) if ratios else "")
    worst = min(both, key=lambda row: row.speedup(peer))
    counts = tally(both, peer)
    shares = (geometric_mean(row.roof_share(side) for row in both) for side in ("kermes", peer))
    roof = " / ".join(f"{share:.0%}" for share in shares)
    return [*cells, roof, counts, f"{worst.margin(peer)} at {worst.shape.name}"]


def bandwidth_line(chip: str, rows: list[Row]) -> list[str]:
    bound = [row for row in rows if all(map(row.has, NAMES)) and row.is_memory_bound]
    if not bound:
        return []
    about = CHIPS[chip]
    worst = min(bound, key=lambda row: row.bandwidth_share("kermes"))
    columns = [*((side, "ns") for side in NAMES), ("kermes", "kernel_ns")]
    return [
        chip,
        f"{about.achievable_gbps:,}" + " (estimated)" * (not about.is_bandwidth_published),
        *(f"{geometric_mean(r.bandwidth_share(*column) for r in bound):.0%}" for column in columns),
        f"{sum(row.bandwidth_share('kermes') >= 0.9 for row in bound)} of {len(bound)}",
        f"{worst.bandwidth_share('kermes'):.0%} at {worst.shape.name}",
    ]


def square_line(row: Row) -> list[str]:
    rates = [f"{row.tflops(side):,.1f}" if row.has(side) else "failed" for side in NAMES]
    public = ""
    if row.has("public"):
        public = f"{row.tflops('public'):,.1f}, {row.sides['public']['variant']}"
    margins = [row.margin(peer) for peer in (*PEERS, "public")]
    return [row.chip, f"{row.shape.m}³ {row.shape.dtype}", *rates, public, *margins]


def shape_line(row: Row) -> list[str]:
    shape = row.shape
    times = [f"{row.ns(side) / 1e3:,.1f}" if row.has(side) else "failed" for side in NAMES]
    margins = [row.margin(peer) for peer in PEERS]
    best = row.sides["triton"]["variant"] if row.has("triton") else ""
    return [f"{shape.model} {shape.layer}", shape.name, shape.half, *times, *margins, best]


def notes(results: Json) -> str:
    releases = " and ".join(f"{NAMES[peer]} {results['peers'][peer]}" for peer in PEERS)
    lines = [
        "Every figure is **modelled**: one call on cold caches, with its dispatch costs. The peers "
        f"are {releases}; tinygrad runs without BEAM. A margin is the peer's time over Kermes's, "
        "and is \"level\" inside the model's error. The roof is the chip's peak rate or "
        "bandwidth, with no cost to launch; its shares are Kermes's and the peer's."
    ]
    rows = results["rows"]
    if earlier := sum(row.get(peer, {}).get("ranked_earlier", 0) for row in rows for peer in PEERS):
        lines.append(
            f"For {earlier} of the peers' times, only the configurations that led in an earlier "
            "build of the model were timed again; `--search` tries them all."
        )
    lines += [
        f"**{NAMES[side]} failed** on {row['chip']} at {Shape(**row['shape']).name}: {reason}"
        for row in rows
        for side, reason in row["failures"].items()
    ]
    too_fast = [
        f"{NAMES[side]} on {chip} at {row.shape.name}"
        for chip, own in rows_by_chip(results).items()
        for row in own
        for side in filter(row.has, NAMES)
        if row.beats_roof(side)
    ]
    if too_fast:
        lines.append(
            f"**Faster than the chip allows**, so not to be trusted: {'; '.join(too_fast)}."
        )
    return "\n\n".join(lines)


def summary(results: Json) -> str:
    chips, errors = rows_by_chip(results), results["errors"]
    parts = [
        notes(results),
        table(
            "Shapes from real models: geometric mean of the margins",
            ["Chip", "Against", "Tuning", "Held out", "Roof", "Ahead / level / behind", "Worst"],
            filter(None, (summary_line(*chip, peer) for chip in chips.items() for peer in PEERS)),
        ),
        table(
            "Memory-bound shapes: share of published achievable bandwidth",
            ["Chip", "GB/s", *NAMES.values(), "Kermes less dispatch", "At 90%", "Worst"],
            filter(None, (bandwidth_line(*chip) for chip in chips.items())),
        ),
        table(
            "Large squares, in TFLOPS",
            ["Chip", "Shape", *NAMES.values(), "Best public kernel"]
            + [f"Against {peer}" for peer in ("tinygrad", "Triton", "public")],
            (square_line(r) for rows in chips.values() for r in rows if r.shape.half == "square"),
        ),
        table(
            "The model",
            ["Chip", "Clock, MHz", "Error", "Basis"],
            (
                [
                    chip,
                    f"{r[0].sides['clock_mhz']:,.0f}",
                    f"{r[0].error:.0%}",
                    errors[chip]["basis"],
                ]
                for chip, r in chips.items()
            ),
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def brief_cell(row: Row) -> str:
    if not (row.has("kermes") and row.has("triton")):
        return "failed"
    ratio = row.speedup("triton")
    is_level = row.margin("triton").startswith("level")
    return f"{row.ns('kermes') / 1e3:,.1f} ({'level' if is_level else f'{ratio:.2f}'})"


def overview(results: Json) -> str:
    chips = rows_by_chip(results)
    return table(
        "Kermes's time in µs, and its margin over Triton",
        ["MxNxK", "Half", *chips],
        (
            [rows[0].shape.name, rows[0].shape.half, *map(brief_cell, rows)]
            for rows in zip(*chips.values(), strict=True)
            if rows[0].shape.half in HALVES
        ),
    )


def details(results: Json) -> str:
    heads = ["Layer", "MxNxK", "Half", *NAMES.values(), "Against tinygrad", "Against Triton"]
    parts = [
        table(
            f"Each shape on {chip}, in µs",
            [*heads, "Triton's best"],
            (shape_line(row) for row in rows if row.shape.half in HALVES),
        )
        for chip, rows in rows_by_chip(results).items()
    ]
    return "\n\n".join(filter(None, [overview(results), *parts])) + "\n"
