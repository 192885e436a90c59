"""Shapes and strides. NumPy works them out, on arrays that stand for the GPU's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from kermes import _core
from kermes.dtypes import DType

if TYPE_CHECKING:
    from numpy.typing import NDArray

ShapeLike = SupportsIndex | Iterable[SupportsIndex]
Shape = tuple[int, ...]

_ORIGIN = 1 << 56
_SEVERAL = (tuple, Iterable)  # the first is far quicker to test for


class _Interface:
    def __init__(self, owner: object, **fields: object) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, **fields}


def to_shape(shape: ShapeLike) -> Shape:
    return tuple(map(operator.index, shape if isinstance(shape, _SEVERAL) else (shape,)))


def broadcast(a: Shape, b: Shape) -> Shape:
    return a if a == b or not b else b if not a else np.broadcast_shapes(a, b)


@functools.lru_cache(1024)
def phantom(shape: Shape, strides: Shape) -> NDArray[np.void]:
    """Its elements have no bytes, so none is ever read, and its strides count elements."""
    fields = {"typestr": "|V0", "data": (_ORIGIN, False), "shape": shape, "strides": strides}
    return np.asarray(_Interface(None, **fields))


def offset_of(view_of_phantom: NDArray[np.void]) -> int:
    return _core.address_of(view_of_phantom) - _ORIGIN


def on_host(
    owner: object, address: int, dtype: DType, shape: Shape, strides: Shape | None
) -> NDArray[Any]:
    """A NumPy array over memory that `owner` keeps."""
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = strides and tuple(each * dtype.itemsize for each in strides)
    fields = {"typestr": f"|V{dtype.itemsize}", "data": (address, False), "shape": shape}
    return np.asarray(_Interface(owner, strides=steps or None, **fields)).view(dtype)
