"""These tests run in one process on a GPU, or under `krm sim --gpus 2`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import kermes
import numpy as np
import pytest

KERNELS = """
#include <kermes/device.h>

KRM_KERNEL(256) saxpy(float a, const float *x, float *y, uint32_t count)
{
    uint32_t i = krm_global_index(0);
    if (i < count)
        y[i] += a * x[i];
}

KRM_KERNEL(1) await_flag(uint32_t *flag)
{
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(64);
}

KRM_KERNEL(1) count_down(int *left, int *runs)
{
    --*left;
    ++*runs;
}
"""


@pytest.fixture(scope="session")
def module():
    return kermes.compile(KERNELS)


@pytest.fixture(scope="session")
def saxpy(module):
    return module.kernel("saxpy")


@pytest.fixture
def normal():
    random = np.random.default_rng(9)
    return lambda *shape, dtype=np.float32: random.standard_normal(shape).astype(dtype)


@pytest.fixture
def held(module):
    """A stream that a kernel holds up, and the flag that lets it go."""
    stream, flag = kermes.Stream(priority=1), kermes.zeros(1, np.uint32, pinned=True)
    module.kernel("await_flag").launch(1, 1, flag, stream=stream)
    yield stream, flag.mapped()
    flag.mapped()[0] = 1
    stream.synchronize()


@pytest.fixture
def script():
    """Runs Python source in a process of its own, under a `krm sim` of its own."""
    krm = Path(kermes.__file__).parents[3] / "tools/krm"

    def run(source, *options):
        start = f"import numpy as np, kermes\nKERNELS = {KERNELS!r}\n"
        command = [
            krm,
            "sim",
            *options,
            "--",
            sys.executable,
            "-c",
            start + textwrap.dedent(source),
        ]
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)

    return run
