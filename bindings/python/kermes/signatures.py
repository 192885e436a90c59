"""The types of a kernel's parameters, which code objects do not record."""

from collections.abc import Sequence
from typing import NamedTuple

from kermes.dtypes import row_of, to_numpy
from kermes.errors import InvalidError

_ACCESS = {"in": 1, "out": 2, "inout": 3}
_POINTER_BYTES = 8


class Parameter(NamedTuple):
    kind: str  # a parameter_kind of core/arguments.h
    size: int
    access: int
    element: int
    text: str


def unknown(sizes: Sequence[int]) -> tuple[Parameter, ...]:
    return tuple(Parameter("?", size, 0, 0, "unknown") for size in sizes)


def _parameter(text: str, size: int) -> Parameter:
    """`text` is "[name:] [access] type[*]", where a pointer may leave out its type."""
    words = text.rpartition(":")[2].replace("*", " * ").split()
    access = _ACCESS[words.pop(0)] if words[1:] and words[0] in _ACCESS else 0
    if words[-1:] == ["*"] and len(words) <= 2:
        element = row_of(words[0]).element if words[1:] else 0
        return Parameter("p", _POINTER_BYTES, access, element, text)
    if access or len(words) != 1:
        raise TypeError
    if words == ["bytes"]:
        return Parameter("V", size, 0, 0, text)
    dtype = to_numpy(words[0])
    plain = dtype.isbuiltin < 2 and dtype.kind in "iubf" and dtype.itemsize <= 8
    kind = "B" if dtype.name == "bfloat16" else dtype.kind if plain else "V"
    return Parameter(kind, dtype.itemsize, 0, 0, text)


def parse(kernel: str, signature: str, sizes: Sequence[int]) -> tuple[Parameter, ...]:
    texts = [each.strip() for each in signature.split(",")] if signature.strip() else []
    if len(texts) != len(sizes):
        raise InvalidError(
            f'kernel "{kernel}" takes {len(sizes)} arguments, and the signature has {len(texts)}'
        )
    parameters = []
    for number, (text, size) in enumerate(zip(texts, sizes, strict=True), 1):
        try:
            parameters.append(_parameter(text, size))
        except (TypeError, SyntaxError):
            raise InvalidError(
                f'"{text}" is no parameter; write one as "int32", "float32*", "out *" or "bytes"'
            ) from None
        if parameters[-1].size != size:
            raise InvalidError(
                f'kernel "{kernel}" takes {size} bytes as argument {number}, so that is no {text}; '
                "correct the signature"
            )
    if len({bool(each.access) for each in parameters if each.kind == "p"}) > 1:
        raise InvalidError("only some pointers have in, out or inout; mark all of them, or none")
    return tuple(parameters)
