"""Quantised weights as they lie in a GGUF file, against the gguf package's reading of them."""

import subprocess
import sys

import gguf
import numpy as np
import pytest
from conftest import ROOT

# Where each block has its fp16 scales. Any other bytes are valid.
SCALES = {"Q4_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}
ROWS, DEPTH = 5, 512


def random_blocks(kind):
    random = np.random.default_rng(kind.value)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (ROWS * DEPTH // length, size), np.uint8)
    for at in SCALES[kind.name]:
        scales = random.normal(size=(len(blocks), 1)) * 2.0 ** random.integers(-20, 8)
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
    return blocks.reshape(ROWS, -1)


@pytest.mark.parametrize("chip", ["gfx1100", "gfx942"])
def test_weights_read_as_gguf_reads_them(build, tmp_path, chip):
    path, out = tmp_path / "model.gguf", tmp_path / "out.npz"
    writer = gguf.GGUFWriter(path, "llama")
    expected = {}
    for name in SCALES:
        kind = gguf.GGMLQuantizationType[name]
        blocks = random_blocks(kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
        expected[name] = gguf.dequantize(blocks, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    script, library = ROOT / "tests/ops/read_gguf.py", build / "kernels/libkermes-ops.so"
    sim = [build / "tools/krm", "sim", "--chip", chip, "--"]
    subprocess.run([*sim, sys.executable, script, library, path, out], check=True, timeout=120)
    results = np.load(out)
    assert len(results) == 3 * len(SCALES)
    for name, weights in results.items():
        assert np.array_equal(weights, expected[name.split()[0]]), name
