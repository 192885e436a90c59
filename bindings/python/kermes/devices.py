"""Devices, streams and events."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
import weakref
from typing import Literal, NamedTuple, Self

from kermes import _core, errors

_FOREVER = 2**64 - 1
_EXIT_PATIENCE_SECONDS = 2  # as krm_device_close has


class DeviceInfo(NamedTuple):
    chip: str
    path: str
    path_reason: str
    packets: str
    pci_address: str
    pci_device_id: int
    compute_units: int
    max_shared_bytes: int
    memory_bytes: int
    vram_bytes: int
    system_bytes: int


def _nanoseconds(timeout: float | None) -> int:
    return _FOREVER if timeout is None else int(min(max(timeout, 0) * 1e9, _FOREVER))


class Device(_core.Handle):
    """A GPU, opened with options. `kermes.device` gives one that the whole process shares."""

    def __init__(
        self,
        index: int = 0,
        *,
        path: Literal["userq", "kfd", "cs"] | None = None,
        wait: Literal["spin", "sleep"] | None = None,
        memory_limit: int = 0,
        stack_bytes: int = 0,
    ) -> None:
        paths = errors.number_of("path", path, (None, "userq", "kfd", "cs"))
        waits = errors.number_of("way to wait", wait, (None, "spin", "sleep"))
        _core.device_open(self, index, paths, waits, memory_limit, stack_bytes)
        self.index = index
        self.info = DeviceInfo(*_core.device_info(self))
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._last_events: set[Event] = set()  # of streams that have been dropped
        self._lock = threading.RLock()
        self._stream = Stream(self)

    def __repr__(self) -> str:
        return f"<kermes.Device {self.index}: {self.info.chip}{', closed' * self._closed}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def stream(self) -> Stream:
        """Where this thread's commands for the device go."""
        return _core.current_stream(self)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the work of all its streams, or raises TimeoutError after that many seconds."""
        start = time.monotonic()
        with self._lock:
            others = [each for each in self._streams if each._capture is None]
        work: tuple[Stream | Event, ...] = (self.stream, *others, *tuple(self._last_events))
        for each in work:
            each.synchronize(timeout and timeout - (time.monotonic() - start))

    def trim(self) -> None:
        """Gives unused memory and idle hardware queues back to the kernel."""
        _core.device_trim(self)

    def prepare_ops(self) -> None:
        """Loads every op's kernels now, and not on first use."""
        _core.ops_prepare(self)

    def close(self) -> None:
        """Releases all that was made on it, whose further use is an error."""
        if not self._closed:
            _core.device_close(self)


class _Entered(threading.local):
    def __init__(self) -> None:
        self.outer: list[Stream | None] = []


_entered = _Entered()
_shared: dict[int, Device] = {}
_opening = threading.Lock()


def _forget_parent() -> None:
    global _opening
    _opening = threading.Lock()
    _shared.clear()
    _core.swap_stream(None)


os.register_at_fork(after_in_child=_forget_parent)


@atexit.register
def _let_kernels_print() -> None:
    # Closing would too, but Python need not free a device as it exits.
    for each in tuple(_shared.values()):
        with contextlib.suppress(errors.Error):
            each.synchronize(_EXIT_PATIENCE_SECONDS)


def device_count() -> int:
    """The AMD GPUs on this machine."""
    return _core.device_count()


def device(which: Device | int | None = None) -> Device:
    """The shared device of that index. By default it is the current stream's, or else GPU 0."""
    if which is None:
        if stream := _core.current_stream(None):
            return stream.device
        which = 0
    elif isinstance(which, Device):
        return which
    found = _shared.get(which)
    if found is None or found._closed:
        with _opening:
            found = _shared.get(which)
            if found is None or found._closed:
                found = _shared[which] = Device(which)
    return found


_device = device


def synchronize() -> None:
    """Waits for all work on the current device."""
    device().synchronize()


class Capture:
    """What the streams that record one graph share."""

    def __init__(self) -> None:
        self.operands: dict[int, object] = {}
        self.streams: list[Stream] = []

    def join(self, stream: Stream) -> None:
        self.streams.append(stream)
        stream._capture = self
        _core.set_operands(stream, self.operands)

    def end(self) -> None:
        for stream in self.streams:
            stream._capture = None
            _core.set_operands(stream)
        self.streams = []
        self.operands = {}


class Stream(_core.Handle):
    """Commands that act as if in order. Inside `with stream:` this thread's commands go to it."""

    _capture: Capture | None = None

    def __init__(self, device: Device | int | None = None, *, priority: int = 0) -> None:
        _core.stream_create(self, _device(device), priority)
        with self.device._lock:
            self.device._streams.add(self)

    def __del__(self) -> None:
        # Its work runs on, and Device.synchronize must still wait for that.
        with contextlib.suppress(Exception):
            events = self.device._last_events
            events -= {each for each in tuple(events) if each.done()}
            if self is not self.device._stream and not self.done():
                events.add(self.record())

    def __enter__(self) -> Self:
        _entered.outer.append(_core.swap_stream(self))
        return self

    def __exit__(self, *_: object) -> None:
        _core.swap_stream(_entered.outer.pop())

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all its commands, or raises TimeoutError after that many seconds."""
        _core.stream_wait(self, _nanoseconds(timeout))

    def done(self) -> bool:
        return _is_done(self)

    def record(self, *, timed: bool = False) -> Event:
        """A new event, at this point of the stream."""
        return Event(self.device, timed=timed).record(self)

    def wait(self, other: Event | Stream) -> None:
        """Holds its later commands, and not the caller, for an event or a stream's work so far."""
        event = other.record() if isinstance(other, Stream) else other
        _core.stream_wait_event(self, event)
        if event._capture and event._capture.streams and not self._capture:
            event._capture.join(self)

    def prepare(self) -> None:
        """Acquires now the queues, staging memory and scratch that commands would on first use."""
        _core.stream_prepare(self)


class Event(_core.Handle):
    """A point in a stream. One that was never recorded counts as finished."""

    _capture: Capture | None = None

    def __init__(self, device: Device | int | None = None, *, timed: bool = False) -> None:
        _core.event_create(self, _device(device), timed)

    def record(self, stream: Stream | None = None) -> Self:
        stream = stream or self.device.stream
        _core.event_record(self, stream)
        self._capture = stream._capture
        return self

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for it, or raises TimeoutError after that many seconds."""
        _core.event_wait(self, _nanoseconds(timeout))

    def done(self) -> bool:
        return _is_done(self)

    def seconds_since(self, start: Event) -> float:
        """Waits for both, which must be timed, and gives the GPU's time between them."""
        start.synchronize()
        self.synchronize()
        return _core.event_elapsed(start, self) / 1e9

    def open_fd(self) -> int:
        """A descriptor for an event loop, readable once it has finished. The caller closes it."""
        return _core.event_fd(self)


def _is_done(work: Stream | Event) -> bool:
    try:
        work.synchronize(0)
    except errors.TimeoutError:
        return False
    return True
