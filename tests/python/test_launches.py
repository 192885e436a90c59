import json
import struct

import kermes
import ml_dtypes
import numpy as np
import pytest
from conftest import KERNELS
from numpy.testing import assert_allclose

TYPED = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Pair { int a; float b; };
enum Colour { RED, GREEN };
__device__ int table[4] = {1, 2, 3, 4};
__global__ void every(double *out, signed char a, unsigned short b, long c, size_t d, double e,
                      __half f, __nv_bfloat16 g, bool h, Colour i, Pair j, const void *k)
{
    double all[] = {(double)a, (double)b, (double)c, (double)d, e, __half2float(f),
                    __bfloat162float(g), (double)h, (double)i, (double)j.a, j.b, (double)!k};
    for (int n = 0; n < 12; n++)
        out[n] = all[n];
}
template <class T> __global__ void place(T *out)
{
    extern __shared__ int spare[];
    spare[threadIdx.y] = table[3];
    __syncthreads();
    out[blockIdx.z * 2 + threadIdx.y] = spare[1 - threadIdx.y] + blockIdx.z;
}
template __global__ void place<int>(int *);
"""


@pytest.fixture(scope="module")
def typed():
    return kermes.compile(TYPED)


def test_numbers_are_converted_to_the_parameters_types(saxpy, normal):
    x, y = normal(1000), normal(1000)
    there = kermes.array(y)
    saxpy.launch(4, 256, 2, kermes.array(x), there, np.int64(1000))
    assert_allclose(there.numpy(), y + 2 * x, rtol=1e-6)
    assert saxpy.signature == "a: float32, x: float32*, y: float32*, count: uint32"


def test_every_kind_of_parameter(typed):
    out = kermes.empty(12, np.float64)
    numbers = [-128, 65535, -(2**40), 2**63, 0.1, 0.3, 0.3, True, 1]
    typed.kernel("every").launch(1, 1, out, *numbers, struct.pack("if", -3, 1.5), None)
    numbers[5:7] = float(np.float16(0.3)), float(ml_dtypes.bfloat16(0.3))
    assert out.numpy().tolist() == [*numbers, -3, 1.5, 1]


def test_templates_shapes_shared_memory_and_variables(typed):
    table, out = typed.variable("table", np.int32), kermes.empty(6, np.int32)
    assert table.numpy().tolist() == [1, 2, 3, 4]
    table[3] = 10
    typed.kernel("place<int>").launch((1, 1, 3), [1, 2], out, shared=8)
    assert out.numpy().tolist() == [10, 10, 11, 11, 12, 12]


def test_a_grid_on_the_device(saxpy):
    y = kermes.zeros(4)
    saxpy.launch(kermes.array([3, 1, 1]), 1, 1, kermes.array([1.0] * 4), y, 4)
    assert y.numpy().tolist() == [1, 1, 1, 0]


def test_wrong_launches_are_refused_and_do_nothing(saxpy):
    x = kermes.array([1.0])
    y = kermes.zeros(1)
    for arguments, error, words in [
        ((1, 1, 1.0, x, y), TypeError, "given 3 arguments.*takes 4"),
        ((1, 1, 1.0, np.ones(1), y, 1), TypeError, r"ndarray as argument 2 \(x: float32\*\)"),
        ((1, 1, 1.0, x.address, y, 1), TypeError, "argument 2"),
        ((1, 1, 1.0, kermes.zeros(1, float), y, 1), TypeError, "float64.*argument 2"),
        ((1, 1, x, x, y, 1), TypeError, "argument 1"),
        ((1, 1, 1.0, x, y, 1.0), TypeError, "count: uint32"),
        ((1, 1, 1.0, x, y, -1), OverflowError, "range"),
        ((1, 1, 1.0, x, y, 2**32), OverflowError, "range"),
        ((1, 512, 1.0, x, y, 1), ValueError, "by its launch bound"),
        ((2**32 + 1, 1, 1.0, x, y, 1), ValueError, "out of range"),
        (((1, 1, 1, 1), 1, 1.0, x, y, 1), ValueError, "1 to 3 numbers"),
        ((x, 1, 1.0, x, y, 1), ValueError, "three contiguous"),
    ]:
        with pytest.raises(error, match=words):
            saxpy.launch(*arguments)
    with pytest.raises(TypeError, match="no keyword 'smem'"):
        saxpy.launch(1, 1, 1.0, x, y, 1, smem=4)
    assert y.item() == 0


def test_a_file_has_no_types_so_a_bare_number_is_refused(tmp_path):
    path = tmp_path / "é b.co"
    path.write_bytes(kermes.compile_code(KERNELS, f"gfx90a:xnack-,{kermes.device().info.chip}"))
    module, x, y = kermes.load(path), kermes.array([1.0]), kermes.zeros(1)
    with pytest.raises(TypeError, match="signature"):
        module.kernel("saxpy").launch(1, 1, 2, x, y, 1)
    module.kernel("saxpy").launch(1, 1, np.float32(2), x, y, np.uint32(1))
    module.kernel("saxpy", "float32, in *, inout float32*, uint32").launch(1, 1, 3, x, y, 1)
    assert y.item() == 5
    for signature in (
        "float32, *, *",
        "float64, *, *, int32",
        "float32, in *, *, int32",
        "w,x,y,z",
    ):
        with pytest.raises(kermes.InvalidError):
            module.kernel("saxpy", signature)


def test_spans_let_rows_of_one_array_overlap(script, tmp_path):
    def barriers(signature):
        report = tmp_path / "report.json"
        source = f"""
            kernel = kermes.compile(KERNELS).kernel("saxpy", {signature!r})
            x, y = kermes.zeros(64), kermes.zeros((8, 64))
            kermes.synchronize()
            for row in y:
                kernel.launch(1, 64, 1, x, row, 64)
            kermes.synchronize()
        """
        assert script(source, "--report", report).returncode == 0
        return json.loads(report.read_text())["barriers"]

    assert (barriers(None), barriers("float32, in *, inout *, uint32")) == (7, 0)


def test_compiler_options_errors_and_warnings(tmp_path):
    (tmp_path / "one.h").write_text("#define ONE 1\n")
    source = (
        '#include <kermes/device.h>\n#include "one.h"\nKRM_KERNEL(1) k(int *x) { *x = ONE + N; }'
    )
    out = kermes.empty(1, np.int32)
    with pytest.warns(kermes.CompileWarning, match="careful"):
        module = kermes.compile(
            f"#warning careful\n{source}", defines={"N": 41}, include_paths=tmp_path
        )
    module.kernel("k").launch(1, 1, out)
    assert out.item() == 42
    with pytest.raises(kermes.CompileError, match=r"k\.c:3:.*'N'") as raised:
        kermes.compile(source, name=tmp_path / "k.c")
    assert "^" in raised.value.diagnostics
    with pytest.raises(kermes.NotFoundError, match="use one of: k"):
        module.kernel("other")
    with pytest.raises(kermes.BadCodeError):
        kermes.Module(b"no code")


def test_queries(saxpy):
    assert saxpy.info.max_threads == 256 and saxpy.info.effects_known
    assert saxpy.occupancy(256).blocks > saxpy.occupancy(256, 32768).blocks > 0
