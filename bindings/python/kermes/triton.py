"""Importing this makes Kermes Triton's driver: `kernel[grid](...)` then takes kermes Arrays.

Triton's own compiler for AMD makes the code. Only the loading and launching are ours.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.runtime import _allocation

import kermes
from kermes import Array, Device, Kernel, Module, Stream

_SCALARS = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "i1": "bool",
    "u1": "bool",
    "f32": "float32",
    "bf16": "bfloat16",
}
_CACHE_BYTES = 256 << 20  # what Triton's own drivers write to empty the caches


def _leaves(types: Sequence[Any]) -> Iterator[str]:
    for each in types:
        if isinstance(each, tuple):
            yield from _leaves(each)
        elif each != "constexpr":
            yield each


def _values(types: Sequence[Any], values: Sequence[Any]) -> Iterator[object]:
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _values(kind, value)
        elif kind.startswith("tensordesc"):
            yield from decompose_descriptor(value)
        elif kind != "constexpr":
            yield value.base if isinstance(value, triton.TensorWrapper) else value


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.metadata = metadata
        self.types = tuple(source.signature.values())
        self.threads = metadata.num_warps * metadata.warp_size
        leaves = list(_leaves(expand_signature(self.types, None, "tensordesc")))
        names = ["*" if each.startswith("*") else _SCALARS[each] for each in leaves]
        # Triton ends the arguments with its global and its profiler's scratch.
        self.signature = ", ".join([*names, "*", "*"])
        self.kernel: Kernel | None = None

    def _scratch(self, name: str, allocator: Any, blocks: int, stream: Stream) -> object:
        size = getattr(self.metadata, f"{name}_scratch_size") * blocks
        if size and isinstance(allocator.get(), _allocation.NullAllocator):
            return kermes.zeros(size, "uint8", stream=stream)
        alignment = getattr(self.metadata, f"{name}_scratch_align")
        return allocator.get()(size, alignment, stream) if size else None

    def _check_resident(self, kernel: Kernel, blocks: int) -> None:
        most = kernel.occupancy(self.threads, self.metadata.shared).blocks
        if blocks > most:
            raise kermes.InvalidError(
                f'a cooperative launch of "{kernel.name}" cannot have {blocks} blocks; the device '
                f"holds {most} at once"
            )

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: Stream,
        module: Module,
        _packed_metadata: object,
        about: object,
        on_enter: Callable[[object], None] | None,
        on_exit: Callable[[object], None] | None,
        *arguments: object,
    ) -> None:
        metadata, grid = self.metadata, (x, y, z)
        kernel = self.kernel = self.kernel or module.kernel(metadata.name, self.signature)
        if metadata.launch_cooperative_grid:
            self._check_resident(kernel, math.prod(grid))
        scratch: tuple[object, object] = None, None
        if metadata.global_scratch_size or metadata.profile_scratch_size:
            scratch = (
                self._scratch("global", _allocation._allocator, math.prod(grid), stream),
                self._scratch("profile", _allocation._profile_allocator, math.prod(grid), stream),
            )
        values = _values(self.types, arguments)
        if on_enter is not None:
            on_enter(about)
        kernel.launch(grid, self.threads, *values, *scratch, shared=metadata.shared, stream=stream)
        if on_exit is not None:
            on_exit(about)


class _TimedEvent(kermes.Event):
    def __init__(self, enable_timing: bool = False) -> None:
        super().__init__(timed=enable_timing)

    def elapsed_time(self, end: kermes.Event) -> float:
        return 1000 * end.seconds_since(self)


class Driver:
    """What Triton asks of a driver, of its `utils` and of its device interface."""

    launcher_cls = Launcher
    Event = _TimedEvent
    synchronize = staticmethod(kermes.synchronize)
    get_current_device = staticmethod(kermes.device)

    def __init__(self) -> None:
        self.utils = self

    def get_current_stream(self, device: Device) -> Stream:
        return device.stream

    def get_current_target(self) -> Any:
        chip = kermes.device().info.chip
        return GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)

    def get_device_properties(self, device: Device | int) -> dict[str, object]:
        info = kermes.device(device).info
        return {
            "arch": info.chip,
            "max_shared_mem": info.max_shared_bytes,
            "multiprocessor_count": info.compute_units,
            "warpSize": 64 if info.chip.startswith("gfx9") else 32,
        }

    def load_binary(self, name: str, code: bytes, _shared: int, device: Device) -> tuple[Any, ...]:
        module = Module(code, device=device)
        info = module.kernel(name).info
        return module, module, info.vgprs, info.scratch_bytes // 4, info.max_threads

    def unload_module(self, _module: Module) -> None:
        """It goes with its last reference."""

    def get_device_interface(self) -> Driver:
        return self

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> Array:
        return kermes.empty(_CACHE_BYTES, "uint8")

    def clear_cache(self, cache: Array) -> None:
        cache.zero_()


triton.runtime.driver.set_active(Driver())
