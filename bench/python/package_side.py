"""Times the package's calls. With the argument `first`, it times the way to a first result."""

import sys
import time
from collections.abc import Callable

import numpy as np
from host_times import per_call, report

SOURCE = """
#include <kermes/device.h>
KRM_KERNEL(64) add(float *c, const float *a, const float *b) { *c = *a + *b; }
KRM_KERNEL(64) mixed(float *c, const float *a, const float *b, float s, int m, unsigned n, long k)
{
    *c = s * a[m] + b[n + k];
}
"""


def first_result() -> dict[str, list[float]]:
    host = np.ones(16, np.float32)
    start, start_cpu = time.perf_counter_ns(), time.process_time_ns()
    import kermes

    x = kermes.array(host)
    (x + x).numpy()
    return {
        "import to first result": [time.perf_counter_ns() - start],
        "the same, as CPU time of all threads": [time.process_time_ns() - start_cpu],
    }


def calls() -> dict[str, list[float]]:
    import kermes

    module, stream = kermes.compile(SOURCE), kermes.device().stream
    add, mixed = module.kernel("add"), module.kernel("mixed")
    spanned = module.kernel("add", "out *, in *, in *")
    a, b, c = (kermes.zeros((64, 64)) for _ in range(3))
    small, large = np.ones(16, np.float32), np.ones(4 << 20, np.float32)
    on_device, large_on_device = kermes.array(small), kermes.array(large)
    event, other = kermes.Event(), kermes.Stream()

    def capture() -> kermes.Graph:
        with kermes.capture() as graph:
            for _ in range(100):
                add.launch(1, 64, c, a, b)
        return graph

    rows: dict[str, Callable[[], object]] = {
        "launch, 3 arrays": lambda: add.launch(1, 64, c, a, b),
        "the same, with spans": lambda: spanned.launch(1, 64, c, a, b),
        "launch, 3 arrays, 4 numbers, 3 axes and a stream": lambda: mixed.launch(
            (2, 2, 2), (8, 8, 1), c, a, b, 0.5, 1, 2, 3, stream=stream
        ),
        "replay a graph of 100 launches": capture().launch,
        "record an event, and make another stream wait": lambda: other.wait(event.record()),
        "`a + b`": lambda: a + b,
        "`a * 2`": lambda: a * 2,
        "`a @ b`": lambda: a @ b,
        "`empty`": lambda: kermes.empty((64, 64)),
        "`zeros`": lambda: kermes.zeros((64, 64)),
        "`array`, 64 bytes": lambda: kermes.array(small),
        "`copy`, 64 bytes": on_device.copy,
        "a slice": lambda: a[1:, 3],
        "`reshape`": lambda: a.reshape(16, 256),
        "`transpose`": lambda: a.transpose(1, 0),
    }
    slow_rows: dict[str, Callable[[], object]] = {
        "capture 100 launches": capture,
        "`compile`, from the cache": lambda: kermes.compile(SOURCE),
        "`numpy`, 64 bytes": on_device.numpy,
        "`array`, 16 MiB": lambda: kermes.array(large),
        "`numpy`, 16 MiB": large_on_device.numpy,
    }
    return {
        name: per_call(call, stream.synchronize, 2 if name in slow_rows else 500)
        for name, call in (rows | slow_rows).items()
    }


if __name__ == "__main__":
    report(first_result() if sys.argv[1:] == ["first"] else calls())
