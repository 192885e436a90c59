"""Turns the benchmark's results into Markdown."""

from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean

from modelled.chips import CHIPS
from modelled.markdown import NAMES, Times, group_by_chip, margin, table, tally
from modelled.program import PEERS
from modelled.sim import Json
from modelled.suite import HALVES

from attention.memory import LENGTHS
from attention.shapes import STAGES, Shape

LONG = 4096  # keys


class Row(Times):
    shape: Shape

    def bandwidth_share(self, side: str) -> float:
        return self.shape.bytes / self.ns(side) / CHIPS[self.chip].achievable_gbps

    def matrix_share(self, side: str) -> float:
        return float(self.sides[side]["matrix_ns"]) / self.ns(side)

    def rate(self, side: str) -> str:
        if not self.has(side):
            return "no room" if lacks_room(side, self.sides["failures"].get(side, "")) else ""
        if self.shape.stage == "decode":
            return f"{self.shape.bytes / self.ns(side):,.0f}"
        return f"{self.tflops(side):,.1f}"


def lacks_room(side: str, reason: str) -> bool:
    """tinygrad keeps every score, and long sequences have more than a GPU holds."""
    return side == "tinygrad" and "out of" in reason.lower() and "memory" in reason.lower()


def faults(row: Json) -> dict[str, str]:
    return {side: why for side, why in row["failures"].items() if not lacks_room(side, why)}


def mean_margin(rows: list[Row], peer: str) -> str:
    ratios = [row.speedup(peer) for row in rows]
    return margin(geometric_mean(ratios), rows[0].error) if rows else ""


def margin_lines(chips: dict[str, list[Row]]) -> Iterator[list[str]]:
    for peer in (*reversed(PEERS), "public"):
        for chip, rows in chips.items():
            both = [row for row in rows if row.has(peer) and row.has("kermes")]
            if not both:
                continue
            parts = [[row for row in both if row.shape.stage == stage] for stage in STAGES]
            parts += [[row for row in both if row.shape.half == half] for half in HALVES]
            counts = tally(both, peer)
            yield [NAMES.get(peer, "Public"), chip, *(mean_margin(p, peer) for p in parts), counts]


def calibrated_lines(results: Json) -> Iterator[list[str]]:
    chips = group_by_chip(results | {"rows": results.get("calibrated", [])}, Row, Shape)
    for chip, stage, mask in product(chips, STAGES, ("none", "causal")):
        if rows := [r for r in chips[chip] if (r.shape.stage, r.shape.mask) == (stage, mask)]:
            best = (
                f"{max(row.tflops(side) for row in rows):,.0f}" for side in ("kermes", "public")
            )
            yield [chip, stage, mask, *best, mean_margin(rows, "public"), tally(rows, "public")]


def span(shares: list[float]) -> str:
    ends = dict.fromkeys(f"{share:.0%}" for share in sorted(shares)[:: max(len(shares) - 1, 1)])
    return " to ".join(ends)


def matrix_line(chip: str, rows: list[Row]) -> list[str]:
    cells = [chip]
    for stage in ("prefill", "backward"):
        long = [
            row
            for row in rows
            if (row.shape.stage, row.shape.head_size) == (stage, 128) and row.shape.keys >= LONG
        ]
        cells.append(span([row.matrix_share("kermes") for row in long if row.has("kermes")]))
        for side in ("kermes", "triton"):
            rates = [row.tflops(side) for row in long if row.has(side)]
            cells.append(f"{max(rates):,.1f}" if rates else "")
    return cells


def decode_line(chip: str, rows: list[Row]) -> list[str]:
    about, cells = CHIPS[chip], []
    for side in ("kermes", "triton"):
        shares = [
            r.bandwidth_share(side) for r in rows if r.shape.stage == "decode" and r.has(side)
        ]
        cells += [f"{geometric_mean(shares):.0%}" if shares else "", span(shares)]
    gbps = f"{about.achievable_gbps:,}" + " (estimated)" * (not about.is_bandwidth_published)
    return [chip, gbps, *cells]


def memory_lines(by_chip: Json) -> Iterator[list[str]]:
    for stage in STAGES if by_chip else ():
        cells = []
        for needs in zip(*(stages[stage] for stages in by_chip.values()), strict=True):
            workspace = max(need["workspace"] for need in needs)
            cells.append(f"{needs[0]['operands'] / 2**20:,.0f} + {workspace / 2**20:,.1f}")
        yield [stage, *cells]


def notes(results: Json) -> str:
    releases = " and ".join(f"{NAMES[peer]} {results['peers'][peer]}" for peer in PEERS)
    lines = [
        "Every time is **modelled**: one call on cold caches, with its dispatch costs. The peers "
        f"are {releases}; tinygrad runs without BEAM. A margin is the peer's time over Kermes's, "
        'and is "level" inside the model\'s error.'
    ]
    lines += [
        f"**{NAMES[side]} failed** on {row['chip']} at {Shape(**row['shape']).name}: {reason}"
        for row in results["rows"]
        for side, reason in faults(row).items()
    ]
    return "\n\n".join(lines)


def summary(results: Json) -> str:
    chips = group_by_chip(results, Row, Shape)
    parts = [
        notes(results),
        table(
            "Geometric mean of the margins",
            [
                "Against",
                "Chip",
                "Prefill",
                "Decode",
                "Backward",
                "Tuning",
                "Held out",
                "Ahead / level / behind",
            ],
            margin_lines(chips),
        ),
        table(
            "Against the calibration's public kernels, on their shapes",
            ["Chip", "Stage", "Mask", "Best TFLOPS", "Theirs", "Margin", "Ahead / level / behind"],
            calibrated_lines(results),
        ),
        table(
            f"Head size 128, {LONG:,} keys or more",
            [
                "Chip",
                "Prefill: matrix pipes busy",
                "Best TFLOPS",
                "Triton's",
                "Backward: busy",
                "Best TFLOPS",
                "Triton's",
            ],
            (matrix_line(*chip) for chip in chips.items()),
        ),
        table(
            "Decode: share of published achievable bandwidth",
            ["Chip", "GB/s", "Kermes", "Range", "Triton", "Range"],
            (decode_line(*chip) for chip in chips.items()),
        ),
        table(
            "Memory in MiB, counted: operands + the largest workspace of any chip",
            ["Tokens", *(f"{length:,}" for length in LENGTHS)],
            memory_lines(results.get("memory", {})),
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def shape_line(row: Row) -> list[str]:
    rates = [row.rate(side) for side in (*NAMES, "public")]
    margins = [row.margin(peer) for peer in (*PEERS, "public")]
    best = row.sides["triton"]["variant"] if row.has("triton") else ""
    return [row.shape.model, row.shape.name, row.shape.half, *rates, *margins, best]


def details(results: Json) -> str:
    heads = ["Model", "Shape", "Half", *NAMES.values(), "Public"]
    heads += [f"Against {peer}" for peer in ("tinygrad", "Triton", "public")] + ["Triton's best"]
    parts = [
        table(f"Each shape on {chip}, in TFLOPS or for decode GB/s", heads, map(shape_line, rows))
        for chip, rows in group_by_chip(results, Row, Shape).items()
    ]
    return "\n\n".join(parts) + "\n"
