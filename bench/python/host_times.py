"""What the two sides of python_cost.py share."""

import json
import time
from collections.abc import Callable
from itertools import repeat

ROUNDS = 15


def per_call(call: Callable[[], object], wait: Callable[[], object], calls: int) -> list[float]:
    """This thread's nanoseconds for a call, in each round. The GPU catches up between rounds."""
    times = []
    for _ in range(ROUNDS + 1):
        wait()
        start = time.thread_time_ns()
        for _ in repeat(None, calls):
            call()
        times.append((time.thread_time_ns() - start) / calls)
    return times[1:]


def report(rows: dict[str, list[float]]) -> None:
    print(json.dumps(rows))
