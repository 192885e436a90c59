"""That each option reaches its op. tests/ops has the numerical cases."""

import re
import weakref
from pathlib import Path

import gguf
import kermes
import numpy as np
import pytest
from kermes import array
from numpy.testing import assert_allclose, assert_array_equal


def near(actual, expected, tolerance=1e-4):
    assert actual.shape == np.shape(expected)
    assert_allclose(actual.numpy().astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def rms(x, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


def test_every_op_and_option_is_bound():
    root = Path(__file__).parents[2]
    binding = "".join(path.read_text() for path in root.glob("bindings/python/core/*.c"))
    headers = "".join(path.read_text() for path in root.glob("include/kermes/ops/*.h"))
    headers = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    structures = re.findall(r"struct krm_\w+(?:options|cache|gradients) \{(.*?)\}", headers, re.S)
    members = re.findall(r"(\w+)[,;]", "".join(structures))
    names = [*re.findall(r"KRM_API \w+ (\w+)", headers), *members]
    assert len(names) > 50
    assert [name for name in names if not re.search(rf"\b{name}\b", binding)] == []


@pytest.mark.parametrize(
    "shapes", [[(5, 9), (9, 7)], [(2, 1, 5, 9), (3, 9, 7)], [9, (9, 7)], [(5, 9), 9], [9, 9]]
)
def test_products_have_numpys_shapes(shapes, normal):
    a, b = (normal(*np.atleast_1d(each)) for each in shapes)
    near(array(a) @ array(b), a @ b)


def test_gemm_epilogue(normal):
    a, b, c, bias, multiplier, residual = map(
        normal, *zip((20, 32), (32, 24), (20, 24), (1, 24), (20, 24), (20, 24), strict=True)
    )
    rows, columns, weight = normal(20, 1), normal(24), normal(32)
    terms = dict(a_scale=rows, b_scale=columns, bias=bias, multiplier=multiplier, residual=residual)
    out = array(c)
    kermes.gemm(
        array(a),
        array(b.T).T,
        **{name: array(each) for name, each in terms.items()},
        out=out,
        alpha=0.5,
        beta=2,
        activation="silu",
    )
    near(out, silu(0.5 * rows * columns * (a @ b) + bias + 2 * c) * multiplier + residual)
    gated = kermes.gemm(
        array(a), array(b), activation="relu", gated=True, norm_weight=array(weight), norm_epsilon=1
    )
    x = rms(a, 1) * weight @ b
    near(gated, np.maximum(x[:, ::2], 0) * x[:, 1::2])


def test_gemm_types_and_configs(normal):
    a = (normal(20, 64) * 20).astype(np.int8)
    assert_array_equal((array(a) @ array(a).T).numpy(), a.astype(np.int32) @ a.T, strict=True)
    half = array(a, "bfloat16")
    config = kermes.gemm_configs(half, half.T, dtype=np.float32)[-1]
    workspace = kermes.empty(config.workspace_bytes, np.uint8)
    product = kermes.gemm(half, half.T, dtype=np.float32, config=config.name, workspace=workspace)
    near(product, a.astype(np.int32) @ a.T)


@pytest.mark.parametrize("kind", ["q4_0", "q8_0"])
def test_quantised_weights(kind, normal):
    x, gguf_type = normal(2, 64), gguf.GGMLQuantizationType[kind.upper()]
    blocks = gguf.quantize(normal(24, 64), gguf_type)
    near(array(x) @ array(blocks).quantised(kind).T, x @ gguf.dequantize(blocks, gguf_type).T, 2e-2)


def test_norms_softmax_and_activations(normal):
    x, residual, weight, bias = normal(3, 40), normal(3, 40), normal(40), normal(40)
    total, both = kermes.empty((3, 40)), x + residual
    options = dict(epsilon=0.5, bias=array(bias), residual=array(residual), sum_out=total)
    near(kermes.rms_norm(array(x), array(weight), **options), rms(both, 0.5) * weight + bias)
    centred = both - both.mean(-1, keepdims=True)
    near(kermes.layer_norm(array(x), array(weight), **options), rms(centred, 0.5) * weight + bias)
    near(total, both)
    near(kermes.softmax(array(x), scale=2, log=True), np.log(softmax(2 * x)))
    near(kermes.activate(array(weight), "silu", multiplier=array(x)), silu(weight) * x)


def test_arithmetic(normal):
    a, b = normal(3, 1), normal(5)
    x, y = array(a), array(b)
    near((2 - x) * y / 3 + 1 / y - (-x), (2 - a) * b / 3 + 1 / b + a)
    near(np.float32(2) * kermes.maximum(kermes.minimum(x, y), 0), 2 * np.minimum(a, b).clip(0))
    assert (array([2**30]) + 1).item() == 2**30 + 1
    assert (x.astype(np.float16) * 2).dtype == np.float16
    assert (x.astype(np.float16) * x).dtype == np.float32
    assert kermes.convert(array([1.0, 99]), np.int8, scale=array(3.0)).numpy().tolist() == [3, 127]


def test_tokens(normal):
    logits = normal(3, 50)
    best, counters = kermes.argmax(array(logits)), kermes.zeros(3, np.int32)
    assert best.numpy().tolist() == logits.argmax(-1).tolist()
    assert kermes.argmax(array(logits[0])).item() == logits[0].argmax()
    near(kermes.embedding(array(logits.T), best), logits.T[logits.argmax(-1)])
    for narrow in ({"top_k": 1}, {"top_p": 1e-6}, {"temperature": 0}):
        near(kermes.sample(array(logits), array([1]), counters, **narrow), logits.argmax(-1))
    assert counters.numpy().tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x @ x, ValueError, r"\[2, 3\]"),
        (lambda x: x + x.T, ValueError, "broadcast"),
        (lambda x: x + np.ones(3), TypeError, r"kermes\.array"),
        (lambda x: kermes.softmax(x, out=np.ones(3)), TypeError, r"kermes\.array"),
        (lambda x: kermes.softmax(kermes.zeros(3, float)), ValueError, "no op takes float64"),
        (lambda x: kermes.softmax(x, workspace=x[:, 0]), ValueError, "has gaps"),
        (lambda x: kermes.gemm(x, x.T, alpha=0), ValueError, "cannot be 0"),
        (lambda x: kermes.gemm(x, x.T, beta=1), ValueError, "pass `out`"),
        (lambda x: kermes.activate(x, "tanh"), ValueError, "'gelu_tanh'"),
        (lambda x: array([1]) * 0.5, TypeError, "no integer"),
        (lambda x: x.quantised("q4_k"), ValueError, "144 bytes"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(kermes.zeros((2, 3)))


def weights_of(q, k, scale, window=10**6, soft_cap=None, mask=0):
    scores = scale * q.astype(np.float64) @ k.swapaxes(-1, -2)
    scores = (soft_cap * np.tanh(scores / soft_cap) if soft_cap else scores) + mask
    behind = np.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - np.arange(k.shape[2])
    scores = np.where((behind >= 0) & (behind < window), scores, -np.inf)
    return softmax(scores), np.log(np.exp(scores).sum(-1))


def test_attention(normal):
    q, k, v = (normal(1, 2, 24, 64, dtype=np.float16) for _ in range(3))
    near(
        kermes.attention(*map(array, (q, k, v)), causal=True), weights_of(q, k, 1 / 8)[0] @ v, 1e-2
    )


def test_attention_splits_keys_in_its_workspace(normal):
    q, k = normal(1, 1, 16, 64, dtype=np.float16), normal(1, 1, 4096, 64, dtype=np.float16)
    workspace = kermes.zeros(1 << 20, np.uint8)
    out = kermes.attention(array(q), array(k), array(k), causal=True, workspace=workspace)
    near(out, weights_of(q, k, 1 / 8)[0] @ k, 1e-2)
    assert workspace.numpy().any()
    inputs, empty = (array(q), array(k), array(k)), kermes.empty(0, np.uint8)
    unsplit = kermes.attention(*inputs, causal=True, workspace=workspace[:16]).numpy()
    assert (kermes.attention(*inputs, causal=True, workspace=empty).numpy() == unsplit).all()
    assert (out.numpy() != unsplit).any()
    with pytest.raises(kermes.InvalidError, match="host memory"):
        kermes.attention(*inputs, workspace=kermes.empty(4096, np.uint8, pinned=True))


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations_keep_infinity(activation):
    kermes.device().prepare_ops()
    x = np.array([np.inf, 1e30, -1e30], np.float32)
    assert (kermes.activate(array(x), activation).numpy() == np.maximum(x, 0)).all()


def test_attention_options_and_gradients(normal):
    q, k, v, d_o = (normal(1, 2, 24, 64, dtype=np.float16) for _ in range(4))
    inputs, mask, sums = [*map(array, (q, k, v))], normal(24, 24), kermes.empty((1, 2, 24))
    weights, expected_sums = weights_of(q, k, 0.2, 9, 3, mask)
    scores = dict(causal=True, scale=0.2, window=9, mask=array(mask))
    near(kermes.attention(*inputs, log_sum_exp=sums, soft_cap=3, **scores), weights @ v, 1e-2)
    near(sums, expected_sums, 1e-2)
    starts = dict(query_starts=array([0, 10, 24]), key_starts=array([0, 10, 24]))
    alone = weights_of(q[:, :, 10:], k[:, :, 10:], 1 / 8)[0] @ v[:, :, 10:]
    near(kermes.attention(*inputs, causal=True, **starts)[:, :, 10:], alone, 1e-2)

    inputs += [kermes.attention(*inputs, log_sum_exp=sums, **scores), sums, array(d_o)]
    workspace = kermes.empty(kermes.attention_backward_workspace(*inputs, **scores), np.uint8)
    dq, dk, dv = kermes.attention_backward(*inputs, workspace=workspace, **scores)
    weights = weights_of(q, k, 0.2, 9, None, mask)[0]
    d_weights = d_o.astype(np.float64) @ v.swapaxes(-1, -2)
    d_scores = 0.2 * weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True))
    near(dq, d_scores @ k, 2e-2)
    near(dk, d_scores.swapaxes(-1, -2) @ q, 2e-2)
    near(dv, weights.swapaxes(-1, -2) @ d_o, 2e-2)


def test_decoding(normal):
    q, k, v = (normal(1, 2, 6, 64, dtype=np.float16) for _ in range(3))
    frequencies = 100 ** -np.linspace(0, 1, 32, dtype=np.float32)
    turns = 1.5 * np.exp(1j * np.arange(6)[:, None] * frequencies)
    turned_q, turned_k = ((x.astype(float).view(complex) * turns).view(float) for x in (q, k))
    pages = [kermes.zeros((2, 2, 16, 64), np.float16) for _ in range(2)]
    cache = kermes.KVCache(*pages, array([5]), page_table=array([[1]]))
    rope = kermes.Rope(array(frequencies), interleaved=True, scale=1.5)
    kermes.rope_append(None, array(k[:, :, :5]), array(v[:, :, :5]), cache, rope)
    near(cache.k[1:, :, :5], turned_k[:, :, :5], 1e-2)

    cache.lengths[0], sums = 6, kermes.empty((1, 2, 1))
    step = dict(new_k=array(k[:, :, 5:]), new_v=array(v[:, :, 5:]), rope=rope, log_sum_exp=sums)
    step |= dict(scale=0.1, window=4, soft_cap=5)
    last = array(q[:, :, 5:])
    workspace = kermes.empty(kermes.decode_workspace(last, cache, **step), np.uint8)
    weights, expected_sums = weights_of(turned_q[:, :, 5:], turned_k, 0.1, 4, 5)
    near(kermes.decode_attention(last, cache, workspace=workspace, **step), weights @ v, 1e-2)
    near(sums, expected_sums, 1e-2)


def test_scalars_and_operators_act_as_numpys():
    with pytest.raises(OverflowError):
        kermes.array([1]) + np.int64(2**32)
    x = kermes.array([[1.0, 2.0], [3.0, 4.0]], "bfloat16")
    assert (x * x.numpy()[0, 1]).numpy().tolist() == [[2, 4], [6, 8]]
    row = x[:1]
    row @= x
    assert x.numpy().tolist() == [[7, 10], [3, 4]]
    assert weakref.WeakKeyDictionary({x: 1})[x] == 1
