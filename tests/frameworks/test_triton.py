"""Triton's kernels on our arrays, under `krm sim`."""

import sys

import kermes
import kermes.triton
import numpy as np
import pytest
import triton
import triton.language as tl
from kermes import array
from numpy.testing import assert_allclose, assert_array_equal
from triton.tools.tensor_descriptor import TensorDescriptor

RANDOM = np.random.default_rng(9)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def softmax_of(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@triton.jit
def add(x, y, out, count, factor, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = at < count
    tl.store(out + at, tl.load(x + at, inside) + factor * tl.load(y + at, inside), inside)


@triton.jit
def softmax(x, out, stride, columns, TILE: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, TILE)
    values = tl.load(x + row * stride + at, at < columns, -float("inf"))
    weights = tl.exp(values - tl.max(values))
    tl.store(out + row * columns + at, weights / tl.sum(weights), at < columns)


@triton.jit
def matmul(a, b, c, m, n, k, b_strides, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0)
        places = inner[:, None] * b_strides[0] + columns * b_strides[1]
        total = tl.dot(left, tl.load(b + places, (inner[:, None] < k) & (columns < n), 0), total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def attention(q, k, v, o, length, scale, HEAD: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    across = tl.program_id(1) * length * HEAD + tl.arange(0, HEAD)[None, :]
    queries = tl.load(q + rows * HEAD + across, rows < length, 0)
    top, total = tl.full((TILE, 1), -float("inf"), tl.float32), tl.zeros((TILE, 1), tl.float32)
    out = tl.zeros((TILE, HEAD), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        places, inside = keys[:, None] * HEAD + across, keys[:, None] < length
        scores = scale * tl.dot(queries, tl.load(k + places, inside, 0).T)
        scores = tl.where(keys[None, :] <= rows, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp(scores - higher), tl.exp(top - higher)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        out = tl.dot(weights.to(queries.dtype), tl.load(v + places, inside, 0), out * decay)
        top = higher
    tl.store(o + rows * HEAD + across, out / total, rows < length)


@triton.jit
def double_tile(tiles):
    tiles.store([0, 16], 2 * tiles.load([0, 16]))


def test_add():
    x, y, out = normal(3001), normal(3001), kermes.empty(3001)
    add[lambda meta: (triton.cdiv(3001, meta["TILE"]),)](array(x), array(y), out, 3001, 2.0, 1024)
    assert_array_equal(out.numpy(), x + 2 * y)
    assert "torch" not in sys.modules


def test_softmax_of_a_view():
    x, out = normal(7, 400), kermes.empty((7, 333))
    part = array(x)[::-1, 3:336]
    softmax[7,](part, out, part.strides[0], 333, TILE=512)
    assert_allclose(out.numpy(), softmax_of(x[::-1, 3:336]), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_matmul(dtype):
    a, b, c = array(normal(100, 80), dtype), array(normal(70, 80), dtype).T, kermes.empty((100, 70))
    compiled = matmul[2, 2](a, b, c, 100, 70, 80, b.strides, TILE=64)
    assert_allclose(c.numpy(), a.numpy().astype(float) @ b.numpy().astype(float), atol=1e-3)
    assert "v_wmma" in compiled.asm["amdgcn"] or "v_mfma" in compiled.asm["amdgcn"]


def test_causal_attention():
    q, k, v = normal(3, 2, 150, 64, dtype=np.float16)
    out = kermes.empty(q.shape, np.float16)
    attention[3, 2](array(q), array(k), array(v), out, 150, 0.125, HEAD=64, TILE=64)
    scores = np.where(np.tri(150), q.astype(float) @ k.mT / 8, -np.inf)
    assert_allclose(out.numpy(), softmax_of(scores) @ v, atol=4e-3)


def test_a_tensor_descriptor():
    x = normal(16, 32)
    there = array(x)
    double_tile[1,](TensorDescriptor(there, [16, 32], [32, 1], [16, 16]))
    assert_array_equal(there.numpy(), x * np.repeat(np.float32([1, 2]), 16))


def test_in_a_graph():
    x = array([1.0, 2.0])
    with kermes.capture() as graph:
        add[1,](x, x, x, 2, 1.0, 1024)
    graph.launch()
    graph.launch()
    assert x.numpy().tolist() == [4, 8]


def test_autotuning(monkeypatch):
    monkeypatch.setattr(kermes.triton, "_CACHE_BYTES", 4096)  # the virtual GPU writes slowly
    configs = [triton.Config({"TILE": tile}) for tile in (256, 1024)]
    tuned = triton.autotune(configs, key=["count"], restore_value=["out"])(add)
    x = array([1.0, 2.0])
    tuned[1,](x, x, x, 2, 1.0)
    assert x.numpy().tolist() == [2, 4] and tuned.best_config in configs


def test_numpy_is_refused():
    with pytest.raises(TypeError, match="ndarray"):
        add[1,](np.ones(2), np.ones(2), np.ones(2), 2, 1.0, 1024)
