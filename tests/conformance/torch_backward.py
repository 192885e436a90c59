"""Compares attention's gradients with PyTorch's on the CPU, on every chip, with the checker on.

Kermes runs its own forward pass first. PyTorch works in fp64 on the same 16-bit inputs. In units
of the type's rounding, each gradient's root-mean-square error may be 1.5 times its own
root-mean-square, and its largest error 3 times its largest element.
Usage: torch_backward.py BUILD_DIR [CHIP...]
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from outcomes import report

CHIPS = ["gfx1030", "gfx1100", "gfx1103", "gfx1151", "gfx1201", "gfx90a", "gfx942", "gfx950"]
ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8}


@dataclass
class Case:
    name: str
    dtype: str
    sizes: tuple[int, int, int, int, int, int]  # batch, heads, key heads, queries, keys, head size
    options: dict[str, Any] = field(default_factory=dict)


def padding_mask() -> Any:
    """ALiBi's slopes, with the second sequence's last keys and a few whole rows hidden."""
    slopes = -np.abs(np.arange(70)[:, None] - np.arange(70)) / np.array([8, 64])[:, None, None]
    mask = np.stack([slopes, slopes]).astype(np.float32)
    mask[1, :, :, 50:] = mask[0, :, :5] = -np.inf
    return mask


STARTS = np.array([0, 1, 90, 90, 230], np.int32)
CASES = [
    Case("plain", "float16", (2, 2, 2, 100, 100, 64)),
    Case("causal, grouped", "bfloat16", (1, 4, 2, 270, 270, 128), {"causal": True}),
    Case("multi-query, longer keys", "float16", (1, 3, 1, 50, 200, 80), {"causal": True}),
    Case("longer queries", "bfloat16", (1, 2, 2, 150, 60, 96), {"causal": True}),
    Case("window", "float16", (1, 2, 1, 300, 300, 32), {"causal": True, "window": 33}),
    Case("soft cap", "bfloat16", (1, 2, 1, 90, 90, 256), {"soft_cap": 2.0, "scale": 0.1}),
    Case("mask", "float16", (2, 2, 2, 70, 70, 64), {"mask": padding_mask()}),
    Case("packed", "bfloat16", (1, 2, 1, 230, 230, 64), {"causal": True, "query_starts": STARTS}),
]


def attend(q: Any, k: Any, v: Any, options: dict[str, Any]) -> Any:
    behind = torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])
    hidden = (behind < 0) & options.get("causal", False)
    hidden |= behind.abs() >= options.get("window", sys.maxsize)
    mask = torch.zeros(behind.shape, dtype=q.dtype).masked_fill(hidden, -torch.inf)
    mask = mask + torch.as_tensor(options.get("mask", 0))
    if cap := options.get("soft_cap"):  # which PyTorch's own function lacks
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        return (cap * torch.tanh(q @ k.mT * options["scale"] / cap) + mask).softmax(-1) @ v
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def solve(case: Case) -> tuple[list[Any], list[Any]]:
    """Q, K, V and dO, and then the gradients of the first three."""
    batch, heads, key_heads, queries, keys, size = case.sizes
    queried, keyed = (batch, heads, queries, size), (batch, key_heads, keys, size)
    inputs = [
        torch.randn(shape).to(getattr(torch, case.dtype)).double()
        for shape in (queried, keyed, keyed, queried)
    ]
    q, k, v = (x.clone().requires_grad_() for x in inputs[:3])
    starts = case.options.get("query_starts")
    for rows in [slice(None)] if starts is None else (slice(*x) for x in pairwise(starts)):
        o = attend(q[:, :, rows], k[:, :, rows], v[:, :, rows], case.options)
        o.backward(inputs[3][:, :, rows])
    return [x.float().numpy() for x in inputs], [x.grad.numpy() for x in (q, k, v)]


def run_on(build: Path, chip: str, calls: list[Any]) -> list[dict[str, list[Any]]] | None:
    """None if the program failed, or the checker found fault with it."""
    worker = Path(__file__).with_name("attention_gradients.py")
    search = [str(build / "bindings/python"), os.environ.get("PYTHONPATH")]
    with tempfile.NamedTemporaryFile() as results:
        command = [build / "tools/krm", "sim", "--chip", chip, "--", sys.executable, worker]
        status = subprocess.run(
            [*map(str, command), results.name],
            input=pickle.dumps(calls),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search))},
        ).returncode
        return None if status else list(pickle.load(results))


def checks(build: Path, chips: list[str]) -> Iterator[tuple[bool, str]]:
    inputs, exact = zip(*map(solve, CASES), strict=True)
    calls = [(each, case.dtype, case.options) for each, case in zip(inputs, CASES, strict=True)]
    for chip in chips:
        results = run_on(build, chip, calls)
        if results is None:
            yield False, f"{chip} did not finish cleanly"
            continue
        for case, wanted, by_method in zip(CASES, exact, results, strict=True):
            for method, got in by_method.items():
                errors = [
                    (x - y, y * ROUNDING[case.dtype]) for x, y in zip(got, wanted, strict=True)
                ]
                typical = np.max([np.linalg.norm(x) / np.linalg.norm(unit) for x, unit in errors])
                largest = np.max([abs(x).max() / abs(unit).max() for x, unit in errors])
                yield (
                    bool(typical <= 1.5 and largest <= 3),
                    f"{chip:8} {case.name:25} {case.dtype:9} {method:10} "
                    f"error {typical:.2f} roundings, at most {largest:.2f}",
                )


def main() -> int:
    torch.manual_seed(1)
    return report(checks(Path(sys.argv[1]), sys.argv[2:] or CHIPS))


if __name__ == "__main__":
    sys.exit(main())
