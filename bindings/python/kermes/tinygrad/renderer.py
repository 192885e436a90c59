"""tinygrad's LLVM IR, compiled by our compiler."""

from tinygrad.codegen.opt import tc
from tinygrad.device import CompileError, Compiler
from tinygrad.dtype import AddrSpace
from tinygrad.helpers import Target, amdgpu_disassemble
from tinygrad.renderer import Renderer
from tinygrad.renderer.llvmir import AMDLLVMRenderer, render_wmma_amd
from tinygrad.uop import Ops
from tinygrad.uop.ops import PatternMatcher, ProgramInfo, UOp, UPat

import kermes

# tinygrad tells a program nothing of its outputs. So the access to each buffer heads the source as
# a comment, and follows the code object.
_MARK = "; kermes access: "


def split_binary(binary: bytes) -> tuple[bytes, list[str] | None]:
    """The code object, and its buffers' accesses unless it was made some other way."""
    code, mark, accesses = binary.rpartition(_MARK.encode())
    return (code, accesses.decode().split()) if mark else (binary, None)


def _accesses(uops: list[UOp]) -> list[str]:
    about = ProgramInfo.from_sink(uops[-1])
    opaque = any(each.op in (Ops.CUSTOM, Ops.CUSTOMI) for each in uops)
    names = {(True, False): "in", (False, True): "out"}
    slots = [u.arg.slot for u in uops if u.op is Ops.PARAM and u.addrspace != AddrSpace.ALU]
    return [
        "inout" if opaque else names.get((slot in about.ins, slot in about.outs), "inout")
        for slot in slots
    ]


class KRMCompiler(Compiler):
    """It has no key for tinygrad's cache, since our compiler keeps its own."""

    def __init__(self, chip: str) -> None:
        super().__init__()
        self.chip = chip

    def compile(self, src: str) -> bytes:
        try:
            # The options of tinygrad's own AMD backend.
            code = kermes.compile_code(src, self.chip, language="ir", flags=["-O2", "-mcumode"])
        except kermes.CompileError as error:
            raise CompileError(error.diagnostics) from error
        return code + src.partition("\n")[0].encode() if src.startswith(_MARK) else code

    def disassemble(self, lib: bytes) -> None:
        amdgpu_disassemble(split_binary(lib)[0])


class KRMLLVMRenderer(AMDLLVMRenderer):
    # The base class's constructor loads LLVM into the process, and knows fewer chips.
    def __init__(self, target: Target) -> None:
        Renderer.__init__(self, target)
        chip = target.arch
        self.compiler = KRMCompiler(chip)
        self.is_cdna = cdna = chip.startswith("gfx9")
        rdna4 = chip.startswith("gfx12")
        if chip.startswith("gfx10"):
            return
        known = tc.get_amd(chip)  # type: ignore[no-untyped-call]
        self.tensor_cores = tc.amd_cdna_161616 if chip == "gfx90a" else known
        self.extra_matcher += (
            tc.pm_validate_wmma_cdna
            if cdna
            else tc.pm_validate_wmma_rdna4
            if rdna4
            else tc.pm_validate_wmma_rdna3
        )
        rule = (
            UPat(Ops.WMMA, name="x"),
            lambda ctx, x, c=cdna, r=rdna4: render_wmma_amd(ctx, x, c, r),
        )
        self.string_rewrite += PatternMatcher([rule])

    def render(self, uops: list[UOp]) -> str:
        return f"{_MARK}{' '.join(_accesses(uops))}\n{super().render(uops)}"
