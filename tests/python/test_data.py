import copy
import gc
import pickle
import weakref
from contextlib import nullcontext

import kermes
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = ["bool", "uint8", "int16", "float16", "float32", "int64", "float64", "complex128"]
VIEWS = [
    lambda x: x[1],
    lambda x: x[-1, 2, 3, ...],
    lambda x: x[:, 1:3, ::-2],
    lambda x: x[..., None, 2],
    lambda x: x[2:2],
    lambda x: x.T,
    lambda x: x.mT,
    lambda x: x.transpose(1, 0, 2),
    lambda x: x.reshape(2, -1),
    lambda x: x[:, :, :4].reshape((3, 2, 2, 2, 2)),
    lambda x: x.T.reshape(-1),
]


@pytest.mark.parametrize("dtype", [*TYPES, ml_dtypes.bfloat16, "i2,u1"])
def test_views_read_as_numpys_do(dtype):
    host = np.arange(72).reshape(3, 4, 6).astype(dtype)
    there = kermes.array(host)
    for view in VIEWS:
        assert_array_equal(view(there).numpy(), view(host), strict=True)


def test_views_share_memory_and_keep_it():
    whole = kermes.zeros((4, 6), np.int32)
    whole[1] = 7
    whole[:, ::2] = [1, 2, 3]
    whole[2:, 1] = kermes.array([8, 9])
    whole[3] += 10
    rows = whole[1:]
    del whole
    assert rows.numpy().tolist() == [
        [1, 7, 2, 7, 3, 7],
        [1, 8, 2, 0, 3, 0],
        [11, 19, 12, 10, 13, 10],
    ]


def test_overlapping_assignment():
    there = kermes.array(np.arange(8, dtype=np.int32))
    there[1:] = there[:-1]
    there[:] = there[::-1]
    assert there.numpy().tolist() == [6, 5, 4, 3, 2, 1, 0, 0]


def test_overlap_is_found_between_owners():
    there = kermes.array(np.arange(8, dtype=np.int32))
    there[1:] = kermes.from_dlpack(there)[:-1]
    assert there.numpy().tolist() == [0, 0, 1, 2, 3, 4, 5, 6]


def test_an_op_refuses_just_the_outputs_that_share_a_byte_with_an_input():
    random, outcomes = np.random.default_rng(9), set()
    host = np.zeros((12, 12), np.float32)
    there = kermes.array(host)

    def any_view():
        dtype, turned = random.choice(["f2", "f4"]), random.integers(2)
        starts, steps = random.integers(4, 8, 2), random.choice([-2, -1, 1, 2], 2)
        index = tuple(map(slice, starts, (None, None), steps))
        views = [each.view(dtype)[index][:3, :3] for each in (host, there)]
        return [each.T for each in views] if turned else views

    for _ in range(300):
        (x, x_there), (y, y_there) = any_view(), any_view()
        shares = np.shares_memory(x, y) and x.__array_interface__ != y.__array_interface__
        outcomes.add(shares)
        with pytest.raises(kermes.InvalidError, match="overlaps") if shares else nullcontext():
            kermes.convert(x_there, out=y_there)
    assert outcomes == {False, True}


def test_awkward_layouts_are_copied():
    deep = np.arange(2.0**8).reshape((2,) * 8)
    assert_array_equal(kermes.array(deep).T.numpy(), deep.T)
    raw = np.arange(36, dtype=np.uint8)
    assert_array_equal(kermes.array(raw)[1:33].view("i8")[::2].numpy(), raw[1:33].view("i8")[::2])
    assert kermes.empty(2).assign([[[1, 2]]]).numpy().tolist() == [1, 2]


def test_overlapping_arithmetic():
    host = np.arange(200 * 200, dtype=np.int32).reshape(200, 200)
    there = kermes.array(host)
    for each in (host, there):
        each += each.T
        each[1:, ::2] -= each[:-1, ::2]
    assert_array_equal(there.numpy(), host)


def test_any_numpy_layout_uploads(normal):
    host = normal(5, 7)
    for each in (host.T, host[::-1, 1::2], host.astype(">f4"), host[0, 0], host[:0]):
        assert_array_equal(np.asarray(kermes.array(each)), each)


def test_large_round_trip():
    host = np.arange(1_300_001, dtype=np.int32)
    assert_array_equal(kermes.array(host).numpy(), host)


def test_pythons_numbers_get_types_that_ops_take():
    assert kermes.array([1.5]).dtype == np.float32
    assert kermes.array(3).dtype == np.int32
    assert kermes.array([1], "bfloat16").dtype == ml_dtypes.bfloat16
    with pytest.raises(OverflowError):
        kermes.array([2**40])


def test_view_as_another_type():
    host = np.arange(24, dtype=np.uint8).reshape(3, 8)
    assert_array_equal(kermes.array(host)[:, 4:].view(np.int16), host[:, 4:].view(np.int16))
    with pytest.raises(kermes.InvalidError, match="last axis"):
        kermes.array(host).T.view(np.int32)


def test_copies_and_pickles_are_independent():
    there = kermes.array([1, 2])
    others = [copy.copy(there), copy.deepcopy(there), pickle.loads(pickle.dumps(there))]
    there[:] = 0
    assert [each.numpy().tolist() for each in others] == [[1, 2]] * 3


def test_pinned_memory_is_shared_with_numpy():
    pinned = kermes.array([1.0, 2.0], pinned=True)
    mapped = pinned.mapped()
    mapped[0] = 5
    pinned *= 2
    kermes.synchronize()
    del pinned
    assert mapped.tolist() == [10, 4]
    with pytest.raises(kermes.InvalidError, match="pinned=True"):
        kermes.zeros(1).mapped()


def test_an_upload_is_finished_with_pinned_memory():
    mapped = kermes.array(np.ones(1 << 16, np.int32), pinned=True).mapped()
    there = kermes.array(mapped)
    mapped[:] = 2
    assert there.numpy().max() == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: kermes.empty((2, -1)), kermes.InvalidError),
        (lambda: kermes.empty((1,) * 9), kermes.InvalidError),
        (lambda: kermes.empty((2**40, 2**40)), MemoryError),
        (lambda: kermes.empty(2**44), MemoryError),
        (lambda: kermes.empty(1.5), TypeError),
        (lambda: kermes.array([object()]), kermes.InvalidError),
        (lambda: kermes.zeros(3)[3], IndexError),
        (lambda: kermes.zeros(3)[[0, 1]], IndexError),
        (lambda: kermes.zeros(3).reshape(2), ValueError),
        (lambda: kermes.zeros(3).assign([1, 2]), ValueError),
        (lambda: kermes.zeros(1) == 0, TypeError),
        (lambda: kermes.zeros(1) != kermes.zeros(1), TypeError),
        (lambda: 0 in kermes.zeros(1), TypeError),
        (lambda: kermes.zeros(1, device=1, stream=kermes.Stream(0)), kermes.InvalidError),
        (lambda: kermes.softmax(kermes.zeros(1), scale=1e-50), kermes.InvalidError),
        (kermes.Array, TypeError),
    ],
)
def test_refusals(call, error):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("dtype", TYPES)
def test_dlpack_with_numpy(dtype):
    host = np.arange(12).reshape(3, 4).astype(dtype)[::-1, 1:]
    host.flags.writeable = False
    there = kermes.from_dlpack(host)
    assert_array_equal(np.from_dlpack(there.T, device="cpu"), host.T, strict=True)


def test_dlpack_shares_pinned_memory_and_lets_it_go():
    pinned = kermes.zeros((2, 3), pinned=True)
    borrowed, alive = np.from_dlpack(pinned.T), weakref.ref(pinned)
    pinned.mapped()[1, 2] = 4
    pinned.__dlpack__()  # a capsule that nobody takes
    del pinned
    assert borrowed[2, 1] == 4 and alive() is not None
    del borrowed
    gc.collect()
    assert alive() is None


def test_dlpack_shares_device_memory():
    class Before1:
        def __dlpack__(self):
            return there[::-2].__dlpack__()

    there = kermes.zeros(4, "bfloat16")
    kermes.from_dlpack(there)[0] = 1
    kermes.from_dlpack(Before1())[0] = 2
    assert there.numpy().tolist() == [1, 0, 0, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(there, device="cpu", copy=False)
    with kermes.Device(path="cs") as other, pytest.raises(BufferError, match="did not allocate"):
        kermes.from_dlpack(there, device=other)
