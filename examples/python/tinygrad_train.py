"""Trains a small convolutional network to tell which half of an image is brighter, and prints each
step's loss. It is plain tinygrad: run it with `python -m kermes.tinygrad tinygrad_train.py`."""

import numpy as np
from tinygrad import nn
from tinygrad.engine.jit import TinyJit
from tinygrad.helpers import Context
from tinygrad.tensor import Tensor

random = np.random.default_rng(0)
filters = Tensor(random.standard_normal((4, 1, 3, 3), np.float32) / 3).realize()
weights = Tensor(random.standard_normal((36, 2), np.float32) / 6).realize()
optimiser = nn.optim.SGD([filters, weights], lr=0.2)


@TinyJit
def step(images: Tensor, labels: Tensor) -> Tensor:
    optimiser.zero_grad()
    features = images.conv2d(filters).relu().avg_pool2d().flatten(1)
    loss = (features @ weights).sparse_categorical_crossentropy(labels)
    loss.backward()
    return loss.realize(*optimiser.schedule_step())


for _ in range(12):
    labels = random.integers(2, size=16, dtype=np.int32)
    images = random.standard_normal((16, 1, 8, 8), np.float32)
    images.reshape(16, 2, -1)[np.arange(16), labels] += 1
    with Context(TRAINING=1):  # type: ignore[no-untyped-call]
        print(step(Tensor(images).realize(), Tensor(labels).realize()).item())
