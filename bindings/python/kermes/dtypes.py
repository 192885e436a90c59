"""NumPy's types, as the ops, kernels and DLPack know them."""

from typing import Any, NamedTuple

import numpy as np

from kermes.errors import InvalidError

DType = np.dtype[Any]
DTypeLike = DType | type | str

# krm_dtype, in order.
OP_TYPES = (
    None,
    "float16",
    "bfloat16",
    "float32",
    "int8",
    "int32",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "q4_0",
    "q8_0",
    "q4_k",
    "q6_k",
)
# DLDataTypeCode, by NumPy's kind or else by name.
_KIND_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_NAME_CODES = {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
}


class Row(NamedTuple):
    dtype: DType | str
    item_bytes: int
    op_type: int  # 0 if no op takes it
    element: int  # what a kernel's pointer is checked against; integers' signs do not count
    dlpack: tuple[int, int] | None


_rows: dict[object, Row] = {}


def to_numpy(like: DTypeLike) -> DType:
    if isinstance(like, str) and like in _NAME_CODES:
        import ml_dtypes  # slow to import, so left until it is needed

        like = getattr(ml_dtypes, like)
    return np.dtype(like)


def row_of(like: DTypeLike) -> Row:
    try:
        return _rows[like]
    except (KeyError, TypeError):
        dtype = to_numpy(like).newbyteorder("=")
    if dtype.hasobject or not dtype.itemsize or dtype.subdtype:
        raise InvalidError(f"a GPU cannot hold {dtype}; use a type of numbers, or a structure")
    code = _NAME_CODES.get(dtype.name, _KIND_CODES.get(dtype.kind) if dtype.isbuiltin < 2 else None)
    family = 0 if dtype.kind in "iub" else 255 if code is None else code
    row = _rows[dtype] = Row(
        dtype,
        dtype.itemsize,
        OP_TYPES.index(dtype.name) if dtype.name in OP_TYPES else 0,
        dtype.itemsize << 8 | family,
        None if code is None or dtype.itemsize > 16 else (code, 8 * dtype.itemsize),
    )
    if isinstance(like, str | type):
        _rows[like] = row
    return row


def from_dlpack(code: int, bits: int, lanes: int) -> DType:
    names = [name for name, each in _NAME_CODES.items() if each == code]
    names += [f"{kind}{bits // 8}" for kind, each in _KIND_CODES.items() if each == code]
    if not names or lanes != 1 or bits % 8:
        raise BufferError(f"DLPack's type {code}, of {lanes} x {bits} bits, has no NumPy type")
    return to_numpy(names[0])
