"""What tinygrad_client.py runs under `krm sim`. Every reference is NumPy in float64."""

import json
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from tinygrad.device import Device
from tinygrad.dtype import dtypes
from tinygrad.engine.jit import TinyJit
from tinygrad.helpers import Context
from tinygrad.nn.optim import SGD
from tinygrad.runtime import ops_amd
from tinygrad.tensor import Tensor

RANDOM = np.random.default_rng(2024)


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def matmul() -> None:
    a, b = normal(67, 129), normal(129, 45)
    assert_allclose((Tensor(a) @ Tensor(b)).numpy(), a.astype(np.float64) @ b, atol=1e-4)


def half_matmul() -> None:
    a, b = normal(128, 192).astype(np.float16), normal(192, 256).astype(np.float16)
    product = Tensor(a).matmul(Tensor(b), dtype=dtypes.float32)
    assert_allclose(product.numpy(), a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)


def convolution() -> None:
    images, filters, bias = normal(2, 8, 19, 19), normal(16, 8, 3, 3), normal(16)
    padded = np.pad(images.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    expected = np.einsum("nchwyx,ocyx->nohw", windows, filters) + bias[:, None, None]
    actual = Tensor(images).conv2d(Tensor(filters), Tensor(bias), stride=2, padding=1)
    assert_allclose(actual.numpy(), expected, atol=1e-4)


def attention() -> None:
    q, k, v = (normal(2, 4, 48, 32) for _ in range(3))
    scores = q.astype(np.float64) @ k.swapaxes(-1, -2) / np.sqrt(32)
    expected = softmax(np.where(np.tri(48, dtype=bool), scores, -np.inf)) @ v
    actual = Tensor(q).scaled_dot_product_attention(Tensor(k), Tensor(v), is_causal=True)
    assert_allclose(actual.numpy(), expected, atol=1e-4)


def training() -> None:
    """Five steps of a two-layer classifier. The last three replay as one graph."""
    rate, batch, classes = 0.1, 32, 10
    start = [normal(24, 64) / 5, normal(64, classes) / 8]
    first, second = (Tensor(weights.copy()).realize() for weights in start)
    optimiser = SGD([first, second], lr=rate)

    @TinyJit
    def step(inputs: Tensor, labels: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = ((inputs @ first).relu() @ second).sparse_categorical_crossentropy(labels)
        loss.backward()
        return loss.realize(*optimiser.schedule_step())

    w1, w2 = (weights.astype(np.float64) for weights in start)
    for _ in range(5):
        x, y = normal(batch, 24), RANDOM.integers(classes, size=batch, dtype=np.int32)
        with Context(TRAINING=1):  # type: ignore[no-untyped-call]
            loss = step(Tensor(x).realize(), Tensor(y).realize()).item()
        hidden = np.maximum(x @ w1, 0)
        chances = softmax(hidden @ w2)
        assert_allclose(loss, -np.log(chances[np.arange(batch), y]).mean(), rtol=1e-4)
        error = (chances - np.eye(classes)[y]) / batch
        w1, w2 = w1 - rate * x.T @ (error @ w2.T * (hidden > 0)), w2 - rate * hidden.T @ error
    assert_allclose(first.numpy(), w1, atol=1e-5)
    assert_allclose(second.numpy(), w2, atol=1e-5)


def large_copies() -> None:
    """Large enough to take several turns through tinygrad's staging buffers."""
    data = RANDOM.integers(1 << 30, size=1_500_001, dtype=np.int32)
    assert_array_equal((Tensor(data) + 1).numpy(), data + 1)


def two_gpus() -> None:
    a, b = normal(64, 32), normal(32, 16)
    devices = (Device.DEFAULT, f"{Device.DEFAULT}:1")
    product = Tensor(a).shard(devices, axis=1) @ Tensor(b).shard(devices, axis=0)
    assert_allclose(product.numpy(), a.astype(np.float64) @ b, atol=1e-4)


WORKLOADS: dict[str, Callable[[], None]] = {
    each.__name__.replace("_", " "): each
    for each in (matmul, half_matmul, convolution, attention, training, large_copies, two_gpus)
}


def sabotage(deleted: str) -> None:
    """Takes every barrier or every invalidate out of the PM4 and AQL that tinygrad sends."""
    barrier_bit, acquire_scope = 1 << 8, 3 << 9
    event_write, acquire_mem = 0x46, 0x58
    ops_amd.AQL_HDR &= ~(barrier_bit if deleted == "barriers" else acquire_scope)
    send: Callable[..., None] = ops_amd.AMDComputeQueue.pkt3

    def send_others(queue: ops_amd.AMDComputeQueue, opcode: int, *body: object) -> None:
        if opcode != (event_write if deleted == "barriers" else acquire_mem):
            send(queue, opcode, *body)

    ops_amd.AMDComputeQueue.pkt3 = send_others  # type: ignore[method-assign]


def main() -> None:
    if len(sys.argv) > 2:
        sabotage(sys.argv[2])
        training()
        return
    device = Device[Device.DEFAULT]
    if not isinstance(device, ops_amd.AMDDevice) or type(device.iface) is not ops_amd.KFDIface:
        sys.exit("tinygrad is not on its KFD backend")
    results: dict[str, str | None] = {}
    for name, workload in WORKLOADS.items():
        try:
            workload()
            results[name] = None
        except Exception as error:
            traceback.print_exc()
            results[name] = type(error).__name__
        Path(sys.argv[1]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
