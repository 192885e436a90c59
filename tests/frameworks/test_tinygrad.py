"""tinygrad on our device, under `krm sim --gpus 2`."""

import os
import subprocess
import sys
from pathlib import Path

import kermes
import kermes.tinygrad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tinygrad import Device, Tensor, TinyJit, Variable

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/conformance"))

import tinygrad_client  # noqa: E402
from tinygrad_workloads import WORKLOADS, normal  # noqa: E402


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    assert Device.DEFAULT == "KRM"
    WORKLOADS[name]()


def test_a_graph_follows_inputs_variables_and_sizes():
    @TinyJit
    def both(x, length):
        rows = (x[:length] * 2).contiguous().realize()
        return rows.sum(0).realize()

    for length in (3, 7, 2, 2, 10, 1):
        x = normal(10, 8)
        total = both(Tensor(x).realize(), Variable("length", 1, 10).bind(length))
        assert_allclose(total.numpy(), 2 * x[:length].sum(0), atol=1e-5)
    assert [call.src[0].arg for call in both.captured.linear.src] == ["graph"]


def test_a_graph_follows_part_of_an_input():
    @TinyJit
    def later_half(x):
        return ((x[64:].contiguous() + 1).contiguous().realize() * 2).realize()

    for _ in range(5):
        x = normal(128)
        assert_allclose(later_half(Tensor(x).realize()).numpy(), (x[64:] + 1) * 2)


def test_our_ops_take_its_tensors():
    x = normal(4, 8)
    tensor = Tensor(x).realize()
    shared = kermes.tinygrad.as_array(tensor)
    kermes.multiply(shared, 3, out=shared)
    assert_allclose((tensor + 1).numpy(), x * 3 + 1)


def test_a_tensor_sees_writes_to_its_array():
    for tensor in (Tensor(normal(2, 2)) + 1, Tensor(normal(2, 2)).realize().T, Tensor.arange(4)):
        kermes.tinygrad.as_array(tensor)[...] = 7
        assert tensor.flatten().tolist() == [7] * 4


def test_a_program_is_timed_and_has_spans():
    from tinygrad.engine.realize import runtime_cache, time_call

    call = (Tensor(normal(37)).realize() + 1).schedule_linear().src[-1]
    assert 0 < next(time_call(call)) < 60
    (Tensor(normal(37)).realize() + 1).realize()
    assert list(runtime_cache.values())[-1].kernel.signature == "out *, in *"


def test_no_rocm_library_is_loaded():
    (Tensor(normal(3)) + 2).realize()
    maps = Path("/proc/self/maps").read_text()
    assert "libkermes.so" in maps
    assert not [name for name in ("hip64", "hsa-runtime", "comgr") if name in maps]


def test_rdna2_with_only_a_render_node_trains_as_tinygrads_backend_does(tmp_path):
    def losses(options, start, env):
        krm = Path(kermes.__file__).parents[3] / "tools/krm"
        example = ROOT / "examples/python/tinygrad_train.py"
        command = [krm, "sim", *options, "--", sys.executable, *start, example]
        return np.array(subprocess.check_output(command, env=env, timeout=600).split(), float)

    ours = losses(["--chip", "gfx1030", "--no-kfd"], ["-m", "kermes.tinygrad"], os.environ)
    assert_allclose(ours, losses([], [], tinygrad_client.environment(tmp_path)), rtol=1e-4)
    assert ours[-1] < ours[0] / 2
