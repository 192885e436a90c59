"""The device, its buffers and its programs. A buffer is an Array of bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from tinygrad.device import Buffer, BufferSpec, Compiled, LRUAllocator, Program, TinyELF
from tinygrad.dtype import DType, _to_np_dtype, dtypes
from tinygrad.tensor import Tensor

import kermes
from kermes import Array, _core
from kermes.dtypes import row_of
from kermes.tinygrad.graph import KRMGraph
from kermes.tinygrad.renderer import KRMLLVMRenderer, split_binary

_NAMES = {
    dtypes.bfloat16: "bfloat16",
    dtypes.fp8e4m3: "float8_e4m3fn",
    dtypes.fp8e5m2: "float8_e5m2",
    dtypes.fp8e4m3fnuz: "float8_e4m3fnuz",
    dtypes.fp8e5m2fnuz: "float8_e5m2fnuz",
}


def _name_of(dtype: DType) -> str:
    return _NAMES.get(dtype) or np.dtype(_to_np_dtype(dtype)).name


class KRMDevice(Compiled):
    def __init__(self, device: str) -> None:
        self.gpu = kermes.device(int(device.partition(":")[2] or 0))
        self.stream = self.gpu._stream
        chip = self.gpu.info.chip
        super().__init__(device, KRMAllocator(self), [KRMLLVMRenderer], KRMProgram, KRMGraph, chip)

    def count(self) -> int:
        return kermes.device_count()

    def synchronize(self) -> None:
        self.stream.synchronize()

    def finalize(self) -> None:
        self.synchronize()

    def seconds_for(self, work: Callable[[], object]) -> float:
        start = self.stream.record(timed=True)
        work()
        return self.stream.record(timed=True).seconds_since(start)


class KRMAllocator(LRUAllocator[KRMDevice]):
    def _alloc(self, size: int, options: BufferSpec) -> Array:
        gpu = self.dev.gpu
        if options.external_ptr is not None:
            return _core.view(Array, gpu, row_of(np.uint8), (size,), None, options.external_ptr, ())
        pinned = options.host or options.cpu_access
        if options.zero:
            return kermes.zeros(size, np.uint8, pinned=pinned, stream=self.dev.stream)
        return kermes.empty(size, np.uint8, device=gpu, pinned=pinned)

    def _offset(self, buf: Array, size: int, offset: int) -> Array:
        return buf._view(np.uint8, (size,), None, offset)

    def _copyin(self, dest: Array, src: memoryview) -> None:
        _core.upload(self.dev.stream, self._first(dest, src.nbytes), src)

    def _copyout(self, dest: memoryview, src: Array) -> None:
        _core.download(self.dev.stream, self._first(src, dest.nbytes), dest)

    def _transfer(
        self, dest: Array, src: Array, sz: int, src_dev: KRMDevice, dest_dev: KRMDevice
    ) -> None:
        part = self._first(src, sz)
        source = part if src_dev is dest_dev else part.numpy(stream=src_dev.stream)
        self._first(dest, sz).assign(source, stream=dest_dev.stream)

    @staticmethod
    def _first(buf: Array, size: int) -> Array:
        return buf if buf.shape[0] == size else buf[:size]


class KRMProgram(Program[KRMDevice]):
    def __init__(self, dev: KRMDevice, obj: TinyELF) -> None:
        self.dev, self.name, self.lib = dev, obj.name, obj.lib
        code, accesses = split_binary(obj.lib)
        types = [dtype for _, _, dtype, _ in obj.signature]
        pointers = [f"{each} *" for each in accesses or []]
        if accesses is None:
            pointers = ["*" for _, _, _, shape in obj.signature if shape]
        signature = ", ".join([*pointers, *map(_name_of, types[len(pointers) :])])
        self.kernel = kermes.Module(code, device=dev.gpu).kernel(obj.name, signature)
        self._launch, self._stream = self.kernel.launch, dev.stream

    def __call__(
        self,
        *bufs: Array,
        global_size: tuple[int, ...] = (1, 1, 1),
        local_size: tuple[int, ...] | None = (1, 1, 1),
        vals: tuple[int, ...] = (),
        wait: bool = False,
        timeout: int | None = None,
    ) -> float | None:
        if wait:
            return self._time(bufs, global_size=global_size, local_size=local_size, vals=vals)
        self._launch(global_size, local_size or 1, *bufs, *vals, stream=self._stream)
        return None

    def _time(self, bufs: tuple[Array, ...], **launch: Any) -> float:
        return self.dev.seconds_for(lambda: self(*bufs, **launch))


def as_array(tensor: Tensor) -> Array:
    """Realises a tensor of KRM's, and gives its memory to Kermes's own ops and kernels."""
    if tensor.device is None:  # a constant, such as Tensor.arange gives
        tensor.replace(tensor.clone("KRM"))
    if not isinstance(tensor.device, str) or not tensor.device.startswith("KRM"):
        raise kermes.InvalidError(f'the tensor is on {tensor.device}; move it with .to("KRM")')
    # Otherwise the memory would be a copy's, and the tensor would not see what is written there.
    buffer: Buffer = tensor.replace(tensor.contiguous()).realize()._buffer()
    # The owner keeps tinygrad from handing the memory out again.
    whole: Array = buffer.ensure_allocated()._buf
    row, shape = row_of(_name_of(tensor.dtype)), tuple(map(int, tensor.shape))
    return _core.view(Array, whole.device, row, shape, None, whole.address, buffer)
