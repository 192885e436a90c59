"""Compiles what tinygrad schedules, with its LLVM backend and no GPU."""

from collections.abc import Iterable

from tinygrad.codegen import to_program
from tinygrad.codegen.opt.tc import pm_validate_wmma_rdna3
from tinygrad.dtype import dtypes
from tinygrad.helpers import Context, Target
from tinygrad.renderer.llvmir import AMDLLVMRenderer
from tinygrad.tensor import Tensor
from tinygrad.uop.ops import UOp

from modelled.program import Launch, Program

DTYPES = {"fp16": dtypes.half, "bf16": dtypes.bfloat16, "fp32": dtypes.float}


def compile_calls(
    chip: str, calls: Iterable[UOp], operands: list[Tensor | None], pads: bool
) -> Program:
    """`pads` lets it use tensor cores for sizes that are no multiple of theirs, as BEAM would."""
    numbers = {each.uop.buffer: index for index, each in enumerate(operands) if each is not None}
    renderer = AMDLLVMRenderer(Target("AMD", arch=chip))
    if chip == "gfx1103":  # tinygrad leaves it off the list of RDNA3 chips, and bf16 then fails
        renderer.extra_matcher += pm_validate_wmma_rdna3
    program = Program([])
    for call in calls:
        with Context(TC_OPT=2 if pads else 0):  # type: ignore[no-untyped-call]
            compiled = to_program(call.src[0], renderer)
        about = compiled.arg
        buffers = [call.src[1 + slot].buffer for slot in about.globals]
        for buffer in buffers:
            if buffer not in numbers:
                numbers[buffer] = len(operands) + len(program.temporaries)
                program.temporaries.append(buffer.nbytes)
        arguments = [("buffer", numbers[buffer]) for buffer in buffers]
        code = compiled.src[-1].arg
        program.launches.append(
            Launch(code, about.function_name, about.global_size, about.local_size, arguments)
        )
    return program
