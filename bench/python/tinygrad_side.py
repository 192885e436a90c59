"""Times tinygrad on its default device. With the argument `resnet`, it trains ResNet-18."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from host_times import per_call, report
from tinygrad import nn
from tinygrad.device import Device
from tinygrad.engine.jit import TinyJit
from tinygrad.engine.realize import graph_cache, runtime_cache
from tinygrad.helpers import Context
from tinygrad.tensor import Tensor

CHAIN = 30
REPLAYS = 20


def ones(*shape: int) -> Tensor:
    return Tensor(np.ones(shape, np.float32)).realize()


def wait() -> None:
    Device.default.synchronize()  # type: ignore[no-untyped-call]


def calls() -> dict[str, list[float]]:
    a, b = ones(64), ones(64)
    c = (a + b).realize()
    program = list(runtime_cache.values())[-1]
    buffers = [each._buffer()._buf for each in (c, a, b)]

    @TinyJit
    def chain(x: Tensor) -> Tensor:
        for _ in range(CHAIN):
            x = (x + b).realize()
        return x

    for _ in range(3):
        chain(a)
    (graph,) = graph_cache.values()
    inputs = [(a.uop.base,), (c.uop.base,)]

    def replay_on_other_input() -> None:
        inputs.reverse()
        graph(inputs[0], {})

    rows: dict[str, Callable[[], object]] = {
        "call a program": lambda: program(*buffers, global_size=(1, 1, 1), local_size=(16, 1, 1)),
        f"replay a graph of {CHAIN} kernels": lambda: graph(inputs[0], {}),
        "the same, on another input": replay_on_other_input,
        "the whole call of that JIT": lambda: chain(a),
    }
    # tinygrad's own graphs wait for their last replay. Only the call is to be timed.
    return {
        name: per_call(call, wait, 20 if "program" in name else 1) for name, call in rows.items()
    }


class Unit:
    def __init__(self, before: int, after: int, size: int, stride: int) -> None:
        self.convolve = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
        self.normalise = nn.BatchNorm(after)

    def __call__(self, x: Tensor) -> Tensor:
        return self.normalise(self.convolve(x))


class Block:
    def __init__(self, before: int, after: int) -> None:
        stride = after // before
        self.first, self.second = Unit(before, after, 3, stride), Unit(after, after, 3, 1)
        self.shortcut = Unit(before, after, 1, stride) if stride > 1 else None

    def __call__(self, x: Tensor) -> Tensor:
        return (
            self.second(self.first(x).relu()) + (self.shortcut(x) if self.shortcut else x)
        ).relu()


def resnet() -> dict[str, list[float]]:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    layers: list[Any] = [
        *(Unit(3, 64, 7, 2), lambda x: x.relu().max_pool2d(3, 2, padding=1)),
        *map(Block, widths, widths[1:]),
        *(lambda x: x.mean((2, 3)), nn.Linear(512, 10)),
    ]
    parameters = nn.state.get_parameters(layers)
    for each in parameters:  # no shader runs, so spare the compiling of random numbers
        each.replace(Tensor.empty(each.shape, dtype=each.dtype).realize())
    optimiser = nn.optim.SGD(parameters, lr=0.1, momentum=0.9)
    images, labels = ones(8, 3, 64, 64), Tensor(np.zeros(8, np.int32)).realize()

    @TinyJit
    def step(images: Tensor, labels: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = images.sequential(layers).sparse_categorical_crossentropy(labels)
        loss.backward()
        return loss.realize(*optimiser.schedule_step())

    with Context(TRAINING=1):  # type: ignore[no-untyped-call]
        for _ in range(2):
            step(images, labels)
        times = [
            each for _ in range(REPLAYS) for each in per_call(lambda: step(images, labels), wait, 1)
        ]
    graphs, inputs = list(graph_cache.values()), (images.uop.base, labels.uop.base)
    return {
        "replay the graphs of a ResNet-18 training step": per_call(
            lambda: [graph(inputs, {}) for graph in graphs], wait, 1
        ),
        "the whole call of that step": times,
        "kernels": [sum(len(graph.calls) for graph in graphs)],
    }


if __name__ == "__main__":
    report(resnet() if sys.argv[1:] == ["resnet"] else calls())
