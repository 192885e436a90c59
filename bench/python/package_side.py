"""Times the package's calls. With the argument `first`, it times the way to a first result."""

import sys
import time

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
    q, o = (kermes.zeros((1, 8, 256, 64), np.float16) for _ in range(2))
    small = np.ones(16, np.float32)
    with kermes.capture() as graph:
        for _ in range(100):
            add.launch(1, 64, c, a, b)
    rows = {
        "launch, 3 arrays": lambda: add.launch(1, 64, c, a, b),
        "the same, with spans": lambda: spanned.launch(1, 64, c, a, b),
        "launch, 3 arrays, 4 numbers, 3 axes and a stream": lambda: mixed.launch(
            (2, 2, 2), (8, 8, 1), c, a, b, 0.5, 1, 2, 3, stream=stream
        ),
        "replay a graph of 100 launches": graph.launch,
        "`add` with `out`": lambda: kermes.add(a, b, out=c),
        "`a + b`": lambda: a + b,
        "`a * 2`": lambda: a * 2,
        "`gemm` with `out`": lambda: kermes.gemm(a, b, out=c),
        "`a @ b`": lambda: a @ b,
        "`attention` with `out`": lambda: kermes.attention(q, q, q, out=o, causal=True),
        "`empty`": lambda: kermes.empty((64, 64)),
        "`array`, 64 bytes": lambda: kermes.array(small),
        "a slice": lambda: a[1:, 3],
    }
    return {name: per_call(call, stream.synchronize, 500) for name, call in rows.items()}


if __name__ == "__main__":
    report(first_result() if sys.argv[1:] == ["first"] else calls())
