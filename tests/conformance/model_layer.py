"""Runs one layer of SmolLM2-135M through `krm gemm` and `krm attention`, on both paths.

The activations come from the whole model, run in NumPy on a real sentence.
Usage: model_layer.py BUILD_DIR
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the weights' type)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from outcomes import report
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Array = NDArray[Any]

MODEL = "HuggingFaceTB/SmolLM2-135M"
LAYER = 7
# Charles Dickens, A Tale of Two Cities (1859).
SENTENCE = (
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age "
    "of foolishness, it was the epoch of belief, it was the epoch of incredulity, it was the "
    "season of Light, it was the season of Darkness, it was the spring of hope, it was the winter "
    "of despair, we had everything before us, we had nothing before us, we were all going direct "
    "to Heaven, we were all going direct the other way - in short, the period was so far like the "
    "present period, that some of its noisiest authorities insisted on its being received, for "
    "good or for evil, in the superlative degree of comparison only."
)
FP16_ROUNDING = 2.0**-11
FP32_STEP = 2.0**-23


@dataclass
class Case:
    name: str
    command: list[str]
    inputs: list[Array]
    exact: Array
    bound: Array


def softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def attention_weights(q: Array, k: Array) -> Array:
    scores = q @ k.repeat(len(q) // len(k), axis=0).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return softmax(np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf))


def rounding(values: Array) -> Array:
    return np.asarray(np.maximum(np.abs(values) * FP16_ROUNDING, 2.0**-25))


def gemm_case(name: str, x: Array, w: Array) -> Case:
    inputs = [x.astype(np.float16), w.astype(np.float16)]
    a, b = (item.astype(np.float64) for item in inputs)
    slack = len(b) * FP32_STEP * (np.abs(a) @ np.abs(b))
    return Case(name, ["gemm"], inputs, a @ b, slack + rounding(np.abs(a @ b) + slack))


def attention_case(*tensors: Array) -> Case:
    inputs = [item.astype(np.float16)[None] for item in tensors]
    q, k, v = (item[0].astype(np.float64) for item in inputs)
    weights, v = attention_weights(q, k), v.repeat(len(q) // len(v), axis=0)
    # The weights are rounded to fp16 for the second product, and then the result is.
    bound = rounding(weights) @ np.abs(v) + rounding(weights @ v)
    return Case("attention", ["attention", "--causal"], inputs, (weights @ v)[None], bound[None])


@dataclass
class Model:
    config: dict[str, Any]
    weights: dict[str, Array]
    cases: list[Case] = field(default_factory=list)

    def norm(self, x: Array, name: str) -> Array:
        scale = (np.mean(x * x, -1, keepdims=True) + self.config["rms_norm_eps"]) ** -0.5
        return np.asarray(x * scale * self.weights[f"model.{name}.weight"])

    def project(self, x: Array, layer: int, name: str) -> Array:
        # The transpose is saved in Fortran order.
        w = self.weights[f"model.layers.{layer}.{name}.weight"].T
        if layer == LAYER:
            self.cases.append(gemm_case(name, x, w))
        return np.asarray(x @ w)

    def rotate(self, x: Array) -> Array:
        half = x.shape[-1] // 2
        angles = np.outer(range(x.shape[1]), self.config["rope_theta"] ** (-np.arange(half) / half))
        turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1).astype(np.float32)

    def attend(self, x: Array, layer: int) -> Array:
        size = self.config["hidden_size"] // self.config["num_attention_heads"]
        q, k, v = (
            self.project(x, layer, f"self_attn.{n}_proj").reshape(len(x), -1, size).swapaxes(0, 1)
            for n in "qkv"
        )
        q, k = self.rotate(q), self.rotate(k)
        if layer == LAYER:
            self.cases.append(attention_case(q, k, v))
        heads = attention_weights(q, k).astype(np.float32) @ v.repeat(len(q) // len(v), axis=0)
        return self.project(heads.swapaxes(0, 1).reshape(x.shape), layer, "self_attn.o_proj")

    def perplexity(self, tokens: list[int]) -> float:
        embeddings = self.weights["model.embed_tokens.weight"]
        x = embeddings[tokens]
        for layer in range(self.config["num_hidden_layers"]):
            x = x + self.attend(self.norm(x, f"layers.{layer}.input_layernorm"), layer)
            y = self.norm(x, f"layers.{layer}.post_attention_layernorm")
            gate, up = (self.project(y, layer, f"mlp.{n}_proj") for n in ("gate", "up"))
            x = x + self.project(gate * (1 + np.tanh(gate / 2)) / 2 * up, layer, "mlp.down_proj")
        odds = softmax(self.norm(x, "norm") @ embeddings.T)[range(len(x) - 1), tokens[1:]]
        return float(np.exp(-np.log(odds).mean()))


def run_case(krm: Path, path: str, case: Case, folder: Path) -> tuple[bool, str]:
    files = [folder / f"{i}.npy" for i in range(len(case.inputs))]
    for file, array in zip(files, case.inputs, strict=True):
        np.save(file, array)
    output, report = folder / "output.npy", folder / "report.json"
    command = [krm, "sim", "--report", report, "--", krm, *case.command, *files, "-o", output]
    status = subprocess.run(list(map(str, command)), env=os.environ | {"KRM_PATH": path}).returncode
    if status:
        return False, f"exit status {status}"
    error = np.abs(np.load(output) - case.exact)
    share = float((error / case.bound).max())
    matrix = json.loads(report.read_text())["matrix_instructions"]
    shapes = " ".join("x".join(map(str, array.shape)) for array in case.inputs[:2])
    return share <= 1 and matrix > 0, (
        f"{shapes:24} error {error.max():.1e}, {share:4.0%} of the rounding bound, "
        f"{matrix} matrix instructions (counted)"
    )


def checks(krm: Path) -> Iterator[tuple[bool, str]]:
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    model = Model(config, {name: array.astype(np.float32) for name, array in stored.items()})
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    tokens = tokenizer.encode(SENTENCE).ids

    # A wrong forward pass gives a perplexity in the thousands, and activations that are not real.
    perplexity = model.perplexity(tokens)
    yield perplexity < 20, f"{MODEL} in NumPy: {len(tokens)} tokens, perplexity {perplexity:.1f}"
    with tempfile.TemporaryDirectory() as folder:
        for path in ("userq", "kfd"):
            for case in model.cases:
                passed, text = run_case(krm, path, case, Path(folder))
                yield passed, f"{path:5} layer {LAYER} {case.name:16} {text}"


def main() -> int:
    return report(checks(Path(sys.argv[1]) / "tools/krm"))


if __name__ == "__main__":
    sys.exit(main())
