"""Runs GEMM and attention, adds two arrays and launches a kernel, and checks each against NumPy."""

import kermes
import numpy as np
from numpy.testing import assert_allclose

SOURCE = """
__global__ void scale(float *x, float factor, unsigned count)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        x[i] *= factor;
}
"""

random = np.random.default_rng(0)
print(kermes.device())

a, b = random.standard_normal((2, 256, 256)).astype(np.float16)
product = kermes.gemm(kermes.array(a), kermes.array(b), dtype=np.float32)
assert_allclose(product.numpy(), a.astype(float) @ b, atol=1e-3)
print("gemm:", product)

q, k, v = random.standard_normal((3, 1, 4, 128, 64)).astype(np.float16)
attended = kermes.attention(kermes.array(q), kermes.array(k), kermes.array(v), causal=True)
weights = np.tril(np.exp(q.astype(float) @ k.mT / 8))
assert_allclose(attended.numpy(), weights / weights.sum(-1, keepdims=True) @ v, atol=5e-3)
print("attention:", attended)

x, y = random.standard_normal((2, 1000, 1000), np.float32)
total = kermes.array(x) + kermes.array(y)
assert_allclose(total.numpy(), x + y, rtol=0)
print("add:", total)

scale = kermes.compile(SOURCE).kernel("scale")
scale.launch(4, 256, total[0], 2, 1000)
assert_allclose(total[0].numpy(), 2 * (x + y)[0], rtol=0)
print("launch:", scale)
