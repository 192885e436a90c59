"""Runs attention forwards and backwards on one GPU, for torch_backward.py.

Usage: attention_gradients.py RESULTS < CALLS, both pickled.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import kermes
import numpy as np


def gradients(inputs: list[Any], dtype: str, given: dict[str, Any]) -> dict[str, list[Any]]:
    q, k, v, d_o = (kermes.array(x).astype(dtype) for x in inputs)
    options: dict[str, Any] = {
        name: kermes.array(x) if isinstance(x, np.ndarray) else x for name, x in given.items()
    }
    log_sum_exp = kermes.empty(q.shape[:3], "float32")
    o = kermes.attention(q, k, v, log_sum_exp=log_sum_exp, **options)
    results: dict[str, list[Any]] = {}
    for method in ("recompute", "store"):
        each = kermes.attention_backward(q, k, v, o, log_sum_exp, d_o, method=method, **options)
        results[method] = [x.astype("float32").numpy() for x in each]
    return results


if __name__ == "__main__":
    calls = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps([gradients(*call) for call in calls]))
