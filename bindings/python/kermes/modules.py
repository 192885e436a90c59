"""Compiling and loading code, and finding its kernels."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from kermes import _core, devices, signatures
from kermes.arrays import Array
from kermes.devices import Device
from kermes.dtypes import DTypeLike, row_of
from kermes.errors import CompileError, CompileWarning, InvalidError, NotFoundError, number_of

Path = str | os.PathLike[str]
Language = Literal["c", "cuda", "ir", "assembly"]

_LANGUAGES = (None, "c", "cuda", "ir", "assembly")
_OUTPUTS = ("linked", "unlinked", "assembly", "ir")


class KernelInfo(NamedTuple):
    max_threads: int
    wave_size: int
    vgprs: int
    shared_bytes: int
    scratch_bytes: int
    effects_known: bool


class Occupancy(NamedTuple):
    blocks: int
    waves_per_simd: int


class Kernel(_core.Kernel):
    """A kernel of a module, with the types of its parameters."""

    def __init__(
        self, module: Module, name: str, symbol: str, parameters: tuple[signatures.Parameter, ...]
    ) -> None:
        _core.kernel_find(self, module, symbol, parameters)
        self.name = name
        self._parameters = parameters

    def __repr__(self) -> str:
        return f"<kermes.Kernel {self.name}({self.signature})>"

    @property
    def signature(self) -> str:
        return ", ".join(each.text for each in self._parameters)

    @property
    def info(self) -> KernelInfo:
        return KernelInfo(*_core.kernel_info(self))

    def occupancy(self, threads: int, shared: int = 0) -> Occupancy:
        """How much of such a launch can run at once."""
        return Occupancy(*_core.kernel_occupancy(self, threads, shared))

    def _wrong_count(self, count: int, _: None) -> Exception:
        return TypeError(
            f'kernel "{self.name}" was given {max(count, 0)} arguments after its grid and block; '
            f"it takes {len(self._parameters)}: ({self.signature})"
        )

    def _wrong_value(self, index: int, value: object) -> Exception:
        wanted = self._parameters[index]
        shown = f"{value!r:.60}" if isinstance(value, Array | int | float) else type(value).__name__
        start = f'kernel "{self.name}" was given {shown} as argument {index + 1} ({wanted.text})'
        if isinstance(value, Array) and value.device is not self.device:
            return InvalidError(f"{start}, which is of another device; copy it to the kernel's")
        if wanted.kind in "iu" and hasattr(value, "__index__"):
            return OverflowError(f"{start}; pass a number in that type's range")
        remedy = {
            "p": "pass None or a kermes.Array of its type, as kermes.array and astype make",
            "V": f"pass {wanted.size} bytes, such as a NumPy or ctypes structure",
            "?": f"give Module.kernel a signature, or pass a NumPy scalar of {wanted.size} bytes",
        }.get(wanted.kind, "pass a number of that type")
        return TypeError(f"{start}; {remedy}")


class Module(_core.Handle):
    """A code object or an offload bundle, loaded on a device."""

    def __init__(self, image: bytes, *, device: Device | int | None = None) -> None:
        _core.module_load(self, devices.device(device), bytes(memoryview(image)))
        self._describe: Callable[[], dict[str, tuple[str, str]]] = dict

    def _find(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Its symbol, and the sizes of its arguments."""
        try:
            return name, _core.argument_sizes(self, name)
        except NotFoundError:
            plain = {symbol: each for symbol, (each, _) in self._describe().items()}
            if not plain:
                raise
        found = [symbol for symbol, each in plain.items() if each == name]
        if len(found) == 1:
            return found[0], _core.argument_sizes(self, found[0])
        problem = "several kernels" if found else "no kernel"
        choices = ", ".join((found or [*plain.values()])[:20])
        raise NotFoundError(f'the module has {problem} named "{name}"; use one of: {choices}')

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """Finds a kernel. One that `compile` made from C, CUDA or HIP needs no signature."""
        symbol, sizes = self._find(name)
        if signature is not None:
            return Kernel(self, name, symbol, signatures.parse(name, signature, sizes))
        parameters = signatures.unknown(sizes)
        # The ABI leaves out an empty structure, and the source's list then does not fit.
        with contextlib.suppress(KeyError, InvalidError):
            parameters = signatures.parse(name, self._describe()[symbol][1], sizes) if sizes else ()
        return Kernel(self, name, symbol, parameters)

    def variable(self, name: str, dtype: DTypeLike = "uint8") -> Array:
        """A variable of the module, as an array with one axis."""
        address, size = _core.module_global(self, name)
        whole = _core.view(Array, self.device, row_of("uint8"), (size,), None, address, self)
        return whole.view(dtype)


def load(path: Path, *, device: Device | int | None = None) -> Module:
    """Loads a file that holds a code object or an offload bundle."""
    with open(path, "rb") as file:
        return Module(file.read(), device=device)


def _encoded(texts: Path | Iterable[Path]) -> tuple[bytes, ...]:
    return tuple(map(os.fsencode, [texts] if isinstance(texts, str | os.PathLike) else texts))


def compile_code(
    source: str | bytes,
    chips: str,
    *,
    language: Language | None = None,
    name: Path | None = None,
    defines: Mapping[str, object] | None = None,
    include_paths: Path | Iterable[Path] = (),
    flags: Iterable[str] = (),
    output: Literal["linked", "unlinked", "assembly", "ir"] = "linked",
    timeout: float | None = None,
) -> bytes:
    """Compiles for chips such as "gfx1100,gfx942", and needs no GPU.

    `name` heads messages, says where `#include "..."` looks, and by its ending gives the language.
    Without either, source that has `__global__` is CUDA or HIP, and any other is C.
    """
    text = source.encode() if isinstance(source, str) else bytes(source)
    if name is None:
        language = language or ("cuda" if b"__global__" in text else "c")
    code, error, diagnostics = _core.compile(
        text,
        os.fsencode("source" if name is None else name),
        chips,
        _encoded(
            f"{key}={int(value) if isinstance(value, bool) else value}"
            for key, value in (defines or {}).items()
        ),
        _encoded(include_paths),
        _encoded(flags),
        number_of("language", language, _LANGUAGES),
        number_of("output", output, _OUTPUTS),
        0 if timeout is None else max(int(timeout * 1000), 1),
    )
    if code is None:
        failure = CompileError(error)
        failure.diagnostics = diagnostics
        failure.add_note(diagnostics)
        raise failure
    if diagnostics:
        warnings.warn(diagnostics, CompileWarning, stacklevel=2)
    return code


def compile(
    source: str | bytes,
    *,
    language: Language | None = None,
    name: Path | None = None,
    defines: Mapping[str, object] | None = None,
    include_paths: Path | Iterable[Path] = (),
    flags: Iterable[str] = (),
    timeout: float | None = None,
    device: Device | int | None = None,
) -> Module:
    """Compiles as `compile_code` does, for a device, and loads the result there."""
    device = devices.device(device)
    given = [os.fsdecode(each) for each in _encoded(flags)]
    run = functools.partial(
        compile_code,
        source,
        device.info.chip,
        language=language,
        name=name,
        defines=dict(defines or {}),
        include_paths=[os.fsdecode(each) for each in _encoded(include_paths)],
        timeout=timeout,
    )
    module = Module(run(flags=given), device=device)

    @functools.cache
    def describe() -> dict[str, tuple[str, str]]:
        from kermes.debug_types import signatures_in

        try:
            ir = run(flags=[*given, "-O0", "-g", "-w"], output="ir")
        except (CompileError, InvalidError):  # assembly, or source that must be optimised
            return {}
        return signatures_in(ir.decode(errors="replace"))

    module._describe = describe
    return module
