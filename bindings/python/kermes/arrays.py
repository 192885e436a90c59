"""Arrays in the GPU's memory, and the way to and from NumPy and DLPack."""

from __future__ import annotations

import math
import operator
from numbers import Number
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex

import numpy as np

import kermes
from kermes import _core, devices, dtypes, layouts
from kermes.devices import Device, Stream
from kermes.dtypes import DType, DTypeLike, row_of
from kermes.errors import InvalidError, number_of
from kermes.layouts import ShapeLike

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, NDArray

    _Move = Callable[["Array", "Array", Stream | None], None]

Index = SupportsIndex | slice | EllipsisType | None

# DLDeviceType. ROCm's libraries cannot reach our device memory, so it does not go by their name.
_CPU, _EXTENSION = 1, 12
_ON_HOST = (_CPU, 3, 11)
_MAX_OP_RANK = 4
_BASIC = {int, slice, EllipsisType, type(None)}
_NARROWER = {np.dtype(np.float64): np.float32, np.dtype(np.int64): np.int32}


class Array(_core.View):
    """A strided view of memory that a GPU can reach. `array`, `empty` and `zeros` make one."""

    __slots__ = ("__weakref__",)
    __array_ufunc__ = None  # so that NumPy's operators defer to these
    dtype: DType

    def __repr__(self) -> str:
        return f"<kermes.Array {self.dtype}{list(self.shape)} on GPU {self.device.index}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def pinned(self) -> bool:
        """Whether it lies in the host's memory."""
        return _core.is_pinned(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __eq__(self, other: object) -> bool:
        if other is self:  # as a weak dictionary asks
            return True
        # Python would compare their identities, and `x == 0` would always be false.
        if isinstance(other, Array | Number | np.ndarray | np.generic | list | tuple):
            raise TypeError("kermes Arrays are not compared; compare x.numpy() or x.item()")
        return NotImplemented

    __hash__ = _core.View.__hash__

    # Views

    def _phantom(self) -> NDArray[np.void]:
        return layouts.phantom(self.shape, self.strides)

    def _view(
        self, dtype: DTypeLike, shape: layouts.Shape, strides: layouts.Shape | None, offset: int = 0
    ) -> Array:
        address = self.address + offset
        return _core.view(Array, self.device, row_of(dtype), shape, strides, address, _root(self))

    def _like(self, phantom: NDArray[np.void]) -> Array:
        offset = layouts.offset_of(phantom) * self.dtype.itemsize if phantom.size else 0
        return self._view(self.dtype, phantom.shape, phantom.strides, offset)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        parts: Any = index if isinstance(index, tuple) else (index,)
        if not _BASIC.issuperset(map(type, parts)):
            parts = tuple(map(_basic, parts))
        return self._like(self._phantom()[parts if ... in parts else (*parts, ...)])

    def transpose(self, *axes: int) -> Array:
        return self._like(self._phantom().transpose(*axes))

    @property
    def T(self) -> Array:
        return self._view(self.dtype, self.shape[::-1], self.strides[::-1])

    @property
    def mT(self) -> Array:
        """With the last two axes swapped."""
        return self._like(self._phantom().swapaxes(-1, -2))

    def broadcast_to(self, shape: ShapeLike) -> Array:
        return self._like(np.broadcast_to(self._phantom(), layouts.to_shape(shape)))

    def reshape(self, first: ShapeLike, /, *rest: int) -> Array:
        """A view where the strides allow it, and otherwise a copy."""
        wanted = (*layouts.to_shape(first), *rest)
        shape = layouts.phantom(self.shape, (0,) * self.ndim).reshape(wanted).shape
        if self.contiguous:
            return self._view(self.dtype, shape, None)
        try:
            return self._like(self._phantom().reshape(shape, copy=False))
        except ValueError:
            return self.copy().reshape(shape)

    def view(self, dtype: DTypeLike) -> Array:
        """The same bytes as another type. A change of size goes along the last axis."""
        old, new = self.dtype.itemsize, row_of(dtype).item_bytes
        if old == new:
            return self._view(dtype, self.shape, self.strides)
        steps = [each * old for each in (*self.strides[:-1], *self.shape[-1:])]
        if not steps or any(each % new for each in steps) or self.strides[-1] != 1:
            raise InvalidError(
                f"{self!r} cannot be viewed as {row_of(dtype).dtype}; make its last axis "
                "contiguous, and a whole number of the new elements"
            )
        *strides, length = (each // new for each in steps)
        return self._view(dtype, (*self.shape[:-1], length), (*strides, 1))

    def quantised(self, kind: Literal["q4_0", "q8_0", "q4_k", "q6_k"]) -> Quantised:
        """Takes these bytes, a row for each row of weights, as a GGUF matrix."""
        first = dtypes.OP_TYPES.index("q4_0")
        number = first + number_of("quantised type", kind, dtypes.OP_TYPES[first:])
        weights, size = _core.quantised_block(number)
        data = self.view(np.uint8)
        if data.ndim < 2 or data.shape[-1] % size or not data.contiguous:
            raise InvalidError(
                f"{self!r} is not {kind}; give contiguous rows of blocks of {size} bytes"
            )
        shape = (*data.shape[:-1], data.shape[-1] // size * weights)
        row = dtypes.Row(kind, 0, number, -1, None)
        return _core.view(Quantised, self.device, row, shape, None, self.address, (self, row))

    # Copies

    def __setitem__(self, index: Index | tuple[Index, ...], value: Array | ArrayLike) -> None:
        self[index].assign(value)

    def assign(self, value: Array | ArrayLike, *, stream: Stream | None = None) -> Self:
        """Writes a value of the host's or of a device's, which broadcasts and is converted."""
        if isinstance(value, Array) and value.device is self.device:
            _copy(self, value, stream)
            return self
        host = np.asarray(value, self.dtype, order="C")
        if host.shape == self.shape and self.contiguous:
            _core.upload(stream, self, _bytes_of(host))
        elif self.contiguous and not host.ndim and 4 % host.itemsize == 0:
            _core.fill(stream, self, int.from_bytes((host.tobytes() * 4)[:4], "little"))
        else:
            _copy(self, array(host, device=self.device, stream=stream), stream)
        return self

    def copy(self, *, stream: Stream | None = None) -> Array:
        """A contiguous copy in the device's memory."""
        return self.astype(self.dtype, stream=stream)

    def astype(self, dtype: DTypeLike, *, stream: Stream | None = None) -> Array:
        """A copy, converted as by `kermes.convert`."""
        return empty(self.shape, dtype, device=self.device).assign(self, stream=stream)

    def numpy(self, *, stream: Stream | None = None) -> NDArray[Any]:
        """Waits for the stream, and gives a copy."""
        host = np.empty(self.shape, self.dtype)
        dense = self if self.contiguous else self.copy(stream=stream)
        _core.download(stream, dense, _bytes_of(host))
        return host

    def mapped(self) -> NDArray[Any]:
        """A NumPy array over a pinned array's own memory. It does not wait."""
        if self.size and not self.pinned:
            raise InvalidError("the host cannot reach this array; make it with pinned=True")
        return layouts.on_host(
            _core.lease(self), self.address, self.dtype, self.shape, self.strides
        )

    def item(self) -> Any:
        return self.numpy().item()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(
                "a kermes.Array goes to NumPy as a copy; for a pinned one use mapped()"
            )
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        return array, (self.numpy(),)

    def __deepcopy__(self, _: object = None) -> Array:
        return self.copy()

    __copy__ = __deepcopy__

    # DLPack

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self.pinned else (_EXTENSION, self.device.index)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The borrower's streams are not ours, so this waits, unless `stream` is -1."""
        here = self.__dlpack_device__()
        there = here if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        kind = row_of(self.dtype).dlpack
        if not kind:
            raise BufferError(f"DLPack has no type for {self.dtype}; view the array as another")
        if there != here and (there[0] != _CPU or copy is False):
            raise BufferError(f"{self!r} can leave its device only as a copy, and for the CPU")
        lent = self
        if copy or there != here:
            lent = empty(self.shape, self.dtype, device=self.device, pinned=there[0] == _CPU)
            lent.assign(self)
        if stream != -1 or lent is not self:
            self.device.stream.synchronize()
        versioned = max_version is not None and max_version[0] >= 1
        return _core.dlpack_lend(lent, there, kind, versioned, lent is not self)

    # What Triton and its autotuner ask of an argument.

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        # Its buffer instructions reach only forwards.
        return self._extent if self.contiguous or min(self.strides) >= 0 else 1 << 62

    def zero_(self) -> Self:
        return self.assign(0)

    clone = copy
    copy_ = assign

    # Arithmetic

    def __matmul__(self, other: Array | Quantised) -> Array:
        return kermes.gemm(self, other)

    def __neg__(self) -> Array:
        return kermes.multiply(self, -1)

    def __add__(self, other: Array | float) -> Array:
        return kermes.add(self, other)

    def __sub__(self, other: Array | float) -> Array:
        return kermes.subtract(self, other)

    def __mul__(self, other: Array | float) -> Array:
        return kermes.multiply(self, other)

    def __truediv__(self, other: Array | float) -> Array:
        return kermes.divide(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Array:
        return kermes.subtract(other, self)

    def __rtruediv__(self, other: float) -> Array:
        return kermes.divide(other, self)

    def __imatmul__(self, other: Array | Quantised) -> Array:
        return self.assign(self @ other)

    def __iadd__(self, other: Array | float) -> Array:
        return kermes.add(self, other, out=self)

    def __isub__(self, other: Array | float) -> Array:
        return kermes.subtract(self, other, out=self)

    def __imul__(self, other: Array | float) -> Array:
        return kermes.multiply(self, other, out=self)

    def __itruediv__(self, other: Array | float) -> Array:
        return kermes.divide(self, other, out=self)


class Quantised(_core.View):
    """GGUF's quantised weights, for `gemm`. Its shape counts weights."""

    __slots__ = ()
    dtype: str

    def __repr__(self) -> str:
        return f"<kermes.Quantised {self.dtype}{list(self.shape)} on GPU {self.device.index}>"

    @property
    def T(self) -> Quantised:
        """With the last two axes swapped, so that `x @ weights.T` is a linear layer."""
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        row = self._owner[1]
        return _core.view(Quantised, self.device, row, shape, strides, self.address, self._owner)


def _basic(index: object) -> Any:
    if index is None or index is ... or isinstance(index, slice):
        return index
    if isinstance(index, bool) or not isinstance(index, int | np.integer):
        raise IndexError(
            "an index is made of integers, slices, None and ...; gather rows with kermes.embedding"
        )
    return operator.index(index)


def _root(view: Array) -> object:
    return view if view._owner is None else view._owner


def _is_same(a: Array, b: Array) -> bool:
    return (a.address, a.shape, a.strides, a.dtype) == (b.address, b.shape, b.strides, b.dtype)


def apart_from(out: Array, source: Array, stream: Stream | None) -> Array:
    """`source`, or a copy if writing `out` element by element might change it."""
    # By address, since DLPack and tinygrad give one memory several owners.
    meets = -source._extent < source._lowest - out._lowest < out._extent
    safe = not meets or source is out or _is_same(source, out)
    return source if safe else source.copy(stream=stream)


def _bytes_of(host: NDArray[Any]) -> NDArray[np.uint8]:
    return host.reshape(-1).view(np.uint8)


def _copy(to: Array, source: Array, stream: Stream | None) -> None:
    if _is_same(to, source):
        return
    source = apart_from(to, source, stream)
    if to.shape != source.shape:
        # As in NumPy, the value may have more axes if the first have one element.
        source = source.broadcast_to((1,) * (source.ndim - to.ndim) + to.shape).reshape(to.shape)
    if not to.size:
        return
    if to.dtype == source.dtype and to.contiguous and source.contiguous:
        _core.copy(stream, to, source)
        return
    if to.dtype == source.dtype and not row_of(to.dtype).op_type:
        _in_parts(_move_words, _MAX_OP_RANK - 1, to, source, stream)
    else:
        _in_parts(_convert, _MAX_OP_RANK, to, source, stream)


def _convert(to: Array, source: Array, stream: Stream | None) -> None:
    _core.convert(stream, source, None, to)


def _move_words(to: Array, source: Array, stream: Stream | None) -> None:
    """For a type that no op takes, whose elements become a last axis."""
    misalignment = (to.dtype.itemsize | to.address | source.address) % 4
    word = {0: np.int32, 2: np.float16}.get(misalignment, np.int8)
    to, source = (
        each._view(each.dtype, (*each.shape, 1), (*each.strides, 1)).view(word)
        for each in (to, source)
    )
    _convert(to, source, stream)


def _in_parts(move: _Move, most_axes: int, to: Array, source: Array, stream: Stream | None) -> None:
    if to.ndim <= most_axes:
        move(to, source, stream)
        return
    shortest = (slice(None),) * to.shape.index(min(to.shape))
    for i in range(min(to.shape)):
        _in_parts(move, most_axes, to[(*shortest, i)], source[(*shortest, i)], stream)


def _device_of(stream: Stream | None, device: Device | int | None) -> Device | int | None:
    if stream is None:
        return device
    if device is not None and device not in (stream.device, stream.device.index):
        raise InvalidError("the stream is of another device than `device`; give only one of them")
    return stream.device


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = np.float32,
    *,
    device: Device | int | None = None,
    pinned: bool = False,
) -> Array:
    """A new array whose contents are undefined. A pinned one lies in the host's memory."""
    lengths = layouts.to_shape(shape)
    return _core.allocate(Array, devices.device(device), row_of(dtype), lengths, pinned)


def empty_like(other: Array, dtype: DTypeLike | None = None) -> Array:
    if not isinstance(other, Array):
        raise TypeError(f"expected a kermes Array, not {type(other).__name__}; use kermes.array")
    row = row_of(other.dtype if dtype is None else dtype)
    return _core.allocate(Array, other.device, row, other.shape, False)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = np.float32,
    *,
    device: Device | int | None = None,
    pinned: bool = False,
    stream: Stream | None = None,
) -> Array:
    made = empty(shape, dtype, device=_device_of(stream, device), pinned=pinned)
    if pinned:
        _bytes_of(made.mapped())[:] = 0
    else:
        _core.fill(stream, made, 0)
    return made


def array(
    value: Array | ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: Device | int | None = None,
    pinned: bool = False,
    stream: Stream | None = None,
) -> Array:
    """A copy of anything that NumPy takes. Python's own numbers become float32 or int32."""
    device = _device_of(stream, device)
    if isinstance(value, Array):
        device = value.device if device is None else device
    elif dtype is not None:
        value = np.asarray(value, row_of(dtype).dtype)
    else:
        typed, host = hasattr(value, "dtype") or isinstance(value, memoryview), np.asarray(value)
        narrow = None if typed else _NARROWER.get(host.dtype)
        value = np.asarray(value, narrow) if narrow else host
    made = empty(value.shape, value.dtype if dtype is None else dtype, device=device, pinned=pinned)
    if not pinned:
        return made.assign(value, stream=stream)
    if isinstance(value, Array):
        value = value.numpy(stream=stream if value.device is made.device else None)
    made.mapped()[...] = value
    return made


def from_dlpack(value: Any, *, device: Device | int | None = None) -> Array:
    """Copies another library's array from the host, or shares one that lies in our memory."""
    try:
        capsule = value.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__()
    owner, address, (kind, index), element, lengths, steps, read_only = _core.dlpack_borrow(capsule)
    dtype = dtypes.from_dlpack(*element)
    shape = tuple(memoryview(lengths or b"").cast("q"))
    strides = tuple(memoryview(steps).cast("q")) if steps else None
    if kind in _ON_HOST:
        return array(layouts.on_host(owner, address, dtype, shape, strides), device=device)
    if device is None:
        device = value.device if isinstance(value, Array) else index
    try:
        made = _core.view(
            Array, devices.device(device), row_of(dtype), shape, strides, address, owner
        )
    except kermes.NotFoundError:
        raise BufferError(
            "the array lies in memory that this device did not allocate; move it to the CPU first"
        ) from None
    return made.copy() if read_only else made
