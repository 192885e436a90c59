"""The calibration's attention kernels, and Kermes's times on their shapes."""

import re
from dataclasses import asdict

from modelled import anchors
from modelled.measure import Bench, time_program
from modelled.sim import Json

from attention.shapes import Shape

# All are in bf16 with a head size of 128. Those that name no heads have 32, ungrouped.
NAME = re.compile(r".*?(causal )?(attention|backward)(?: v\d+)? B(\d+)(?: H(\d+)/(\d+))? N(\d+)")


def calibrated_shape(kernel: str) -> Shape | None:
    if not (match := NAME.fullmatch(kernel)):
        return None
    causal, stage, *numbers = match.groups()
    batch, heads, kv_heads, length = (int(number or 32) for number in numbers)
    stage, mask = stage.replace("attention", "prefill"), "causal" if causal else "none"
    return Shape(stage, "bf16", batch, heads, kv_heads, length, length, 128, mask)


def compare(bench: Bench, chips: list[str]) -> list[Json]:
    shapes, public = {}, []
    for row in anchors.read_rows(anchors.CALIBRATION):
        if row["chip"] in chips and (shape := calibrated_shape(row["kernel"])):
            shapes[shape.name] = shape
            public.append(row | {"shape": shape.name})
    return [
        {
            "chip": chip,
            "shape": asdict(shapes[name]),
            "kermes": time_program(bench, chip, shapes[name], None),
            "public": best,
        }
        for (chip, name), best in sorted(anchors.best_public(public).items())
    ]
