"""Commands that are recorded once and replayed with one call."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from kermes import _core
from kermes.arrays import Array
from kermes.devices import Capture, Device, Stream
from kermes.errors import Error, InvalidError
from kermes.modules import Kernel


class Graph(_core.Handle):
    """What `capture` made. It keeps alive every array that its commands name."""

    def launch(self, stream: Stream | None = None) -> None:
        _core.graph_launch(self, stream)

    def set_launch(
        self,
        node: int,
        kernel: Kernel,
        grid: _core.Shape | Array,
        block: _core.Shape,
        /,
        *arguments: object,
        shared: int = 0,
    ) -> None:
        """Changes the launch that returned `node`, for later replays."""
        _core.graph_set_launch(self, node, kernel, grid, block, *arguments, shared=shared)


@contextlib.contextmanager
def capture(on: Stream | Device | int | None = None) -> Iterator[Graph]:
    """Records the block's commands in place of running them. The graph is ready after the block.

    Unless it is given a stream it makes one, so that other threads' commands stay out.
    """
    stream = on if isinstance(on, Stream) else Stream(on)
    graph, state = Graph(), Capture()
    _core.graph_begin(stream)
    try:
        state.join(stream)
        with stream:
            yield graph
    except BaseException:
        with contextlib.suppress(Error):
            _core.graph_end(Graph(), stream)
        raise
    else:
        _core.graph_end(graph, stream)
        _core.set_operands(graph, state.operands)
    finally:
        state.end()


@contextlib.contextmanager
def repeat_while(condition: Array, max_runs: int) -> Iterator[None]:
    """In a capture: the GPU runs the block while `condition` is not zero, at most so often."""
    stream = condition.device.stream
    if condition.size != 1 or condition.dtype.itemsize != 4:
        raise InvalidError(f"{condition!r} is no condition; give one 32-bit element")
    _core.section_begin(stream, condition, max_runs)
    yield
    _core.section_end(stream)
