"""Quantised weights as they lie in a GGUF file, against the gguf package's reading of them."""

import ctypes as c
import subprocess
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest

# Where each block has its fp16 scales. Any other bytes are valid.
SCALES = {"Q4_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}
ROWS, DEPTH = 5, 512
FLOATS = {1: np.float16, 2: ml_dtypes.bfloat16, 3: np.float32}
QUANTISED = {"Q4_0": 10, "Q8_0": 11, "Q4_K": 12, "Q6_K": 13}
Pair = c.c_int64 * 2


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("shape", c.POINTER(Pair)),
        ("strides", c.POINTER(Pair)),
    ]


def read_on_gpu(library_path, path, results_path):
    """Multiplies each tensor by the identity, which gives back its weights. Runs under krm sim."""
    library = c.CDLL(library_path)
    library.krm_last_error.restype = c.c_char_p
    device, stream = c.c_void_p(), c.c_void_p()

    def call(name, *arguments):
        assert not getattr(library, name)(*arguments), library.krm_last_error()

    def upload(array):
        address, size = c.c_void_p(), c.c_size_t(array.nbytes)
        call("krm_malloc", device, size, c.byref(address))
        call("krm_copy", stream, address, c.c_void_p(array.ctypes.data), size)
        return address.value

    def matrix(address, dtype, shape, strides=None):
        return c.byref(
            Tensor(
                address, dtype, 2, c.pointer(Pair(*shape)), strides and c.pointer(Pair(*strides))
            )
        )

    call("krm_device_open", 0, None, c.byref(device))
    call("krm_stream_create", device, None, c.byref(stream))
    file = upload(np.fromfile(path, np.uint8))
    results = {}
    for tensor in gguf.GGUFReader(path).tensors:
        k, n = map(int, tensor.shape)
        weights = matrix(
            file + tensor.data_offset, QUANTISED[tensor.tensor_type.name], (k, n), (1, k)
        )
        for dtype, float_type in FLOATS.items():
            out = np.zeros((k, n), np.float32)
            identity, product = upload(np.eye(k, dtype=float_type)), upload(out)
            call(
                "krm_gemm",
                stream,
                matrix(identity, dtype, (k, k)),
                weights,
                matrix(product, 3, (k, n)),
                None,
            )
            size = c.c_size_t(out.nbytes)
            call("krm_copy", stream, c.c_void_p(out.ctypes.data), c.c_void_p(product), size)
            results[f"{tensor.name} {dtype}"] = out.T
    np.savez(results_path, **results)
    library.krm_device_close(device)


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

    library = build / "kernels/libkermes-ops.so"
    sim = [build / "tools/krm", "sim", "--chip", chip, "--"]
    subprocess.run([*sim, sys.executable, __file__, library, path, out], check=True, timeout=120)
    results = np.load(out)
    assert len(results) == 3 * len(SCALES)
    for name, weights in results.items():
        assert np.array_equal(weights, expected[name.split()[0]]), name


if __name__ == "__main__":
    read_on_gpu(*sys.argv[1:])
