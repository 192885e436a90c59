"""A batch of tinygrad's JIT as one of our graphs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from tinygrad.device import Compiled
from tinygrad.engine.jit import GraphRunner
from tinygrad.engine.realize import get_call_arg_uops
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

import kermes
from kermes import _core

if TYPE_CHECKING:
    from kermes.tinygrad.device import KRMProgram

_GRID, _BLOCK, _ARGUMENTS = 0, 1, 2


class KRMGraph(GraphRunner):
    """It captures at the first call, when the variables have values. A later call rewrites only the
    launches whose inputs, variables or sizes differ from the last."""

    def __init__(self, linear: UOp, input_uops: tuple[UOp, ...] = ()) -> None:
        super().__init__(linear, input_uops)
        self.programs = cast("list[KRMProgram]", self.runtimes)
        self.dev = self.programs[0].dev
        self.graph: kermes.Graph | None = None
        self.nodes: list[Any] = []
        self.launches: list[list[Any]] = []
        self.readers: dict[int, list[tuple[int, int]]] = {}  # of an input: launches and places
        self.inputs: dict[int, object] = {}
        self.changed: set[int] = set()
        for index, (_, program, buffers, fixed) in enumerate(self.calls):
            about = program.arg
            arguments = [buffers[slot]._buf for slot in about.globals]
            values = [fixed.get(each.expr) for each in about.vars]
            self.launches.append([about.global_size, about.local_size or 1, *arguments, *values])
            for position, slot in self.uop_replace[index]:
                if position in about.globals:
                    place = _ARGUMENTS + about.globals.index(position)
                    self.readers.setdefault(slot, []).append((index, place))

    @staticmethod
    def supports_uop(batch_devs: list[Compiled], new_call: UOp) -> bool:
        # The base class follows an input from call to call only where it is taken whole.
        return GraphRunner.supports_uop(batch_devs, new_call) and not any(
            each.op is not Ops.PARAM and each.base.op is Ops.PARAM
            for each in get_call_arg_uops(new_call)
        )

    def _set(self, index: int, place: int, value: object) -> None:
        if self.launches[index][place] != value:
            self.changed.add(index)
            self.launches[index][place] = value

    def _take_values(self, var_vals: dict[str, int]) -> None:
        for index, number, value in self.updated_vars(var_vals):
            self._set(index, _ARGUMENTS + len(self.calls[index][1].arg.globals) + number, value)
        for index, grid, block in self.updated_launch_dims(var_vals):
            self._set(index, _GRID, grid)
            self._set(index, _BLOCK, block)

    def _capture(self) -> kermes.Graph:
        with kermes.capture(self.dev.stream) as graph:
            self.nodes = [
                program.kernel.launch(*launch)
                for program, launch in zip(self.programs, self.launches, strict=True)
            ]
        return graph

    def __call__(
        self, input_uops: tuple[UOp, ...], var_vals: dict[str, int], wait: bool = False
    ) -> float | None:
        for slot, readers in self.readers.items():
            array = cast("Any", input_uops[slot].buffer).ensure_allocated()._buf
            if array is not self.inputs.get(slot):
                self.inputs[slot] = None  # an interrupt may leave the loop half done
                for index, place in readers:
                    self.changed.add(index)
                    self.launches[index][place] = array
                self.inputs[slot] = array
        if self.vars or self.symbolic_dims:
            self._take_values(var_vals)
        if self.graph is None:
            self.graph = self._capture()
        else:
            for index in self.changed:
                kernel = self.programs[index].kernel
                _core.graph_set_launch(self.graph, self.nodes[index], kernel, *self.launches[index])
        self.changed.clear()
        if wait:
            return self.dev.seconds_for(self._replay)
        self._replay()
        return None

    def _replay(self) -> None:
        assert self.graph
        _core.graph_launch(self.graph, self.dev.stream)
