#!/usr/bin/env python3
"""Shows that random_effects.py can fail: builds the compiler with one fault at a time planted in
the proof, in a scratch directory, and expects the virtual GPU to see an unrecorded access."""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKER = "compiler/worker/kermes-compiler"
TARGETS = ["gfx942-64-O3", "gfx1100-32-O0", "gfx1100-32-O3"]

# What is wrong, the file, a piece of it, and what replaces that.
FAULTS = [
    ("a select has one arm", "values.c",
     "flow(p, ask_value(p, LLVMGetOperand(value, 2), self->at), self);",
     "flow(p, ask_value(p, LLVMGetOperand(value, 1), self->at), self);"),
    ("a phi has one edge", "values.c",
     "i < LLVMGetNumOperands(value); i++)", "i < 1; i++)"),
    ("an index is always 0", "values.c",
     "index = span_scale(index, stride_of(p, type));",
     "index = span_scale(index.step ? span_at(0) : index, stride_of(p, type));"),
    ("a shuffle keeps its order", "values.c",
     "lane % lanes * POINTER_BYTES", "self->at"),
    ("offsets never widen", "graph.c", "!widen(f, offset)", "(widen(f, f->offset), true)"),
    ("a difference is a number", "values.c",
     "seen->origin->kind == FROM_DIFFERENCE", "seen->origin->kind == FROM_PRINT"),
    ("any two allocations are one", "numbers.c", "seen->origin != *self->first ||", ""),
    ("a union hides a pointer", "numbers.c", "? o->is_pointer : o->kind >= SINGLE_ORIGINS", "* 0"),
    ("a loaded pointer points nowhere", "memory.c",
     "? FROM_PRINT : FROM_MEMORY", "? FROM_PRINT : FROM_RUNTIME"),
    ("a partial store changes nothing", "values.c",
     "add_single(p, to, FROM_INTEGER);\n            return;", "continue;"),
    ("an atomic or a variable copy stores nothing", "memory.c",
     "add_single(p, l->to, FROM_MEMORY);", "return;"),
    ("a stray store to LDS lands nowhere", "memory.c",
     "flow(p, stray_writes(p, o->kind), to);", ";"),
    ("assembly leaves LDS alone", "assembly.c", "overwrite_lds(p);", ";"),
    ("all assembly is harmless", "assembly.c", "!is_harmless(&b, line, end)", "0"),
    ("all assembly returns its input", "assembly.c",
     "next_statement(&rest, &end) ? NULL", "0 ? NULL"),
    ("an atomic only reads", "instructions.c",
     "visit_access(p, instruction, 0, READS_AND_WRITES);",
     "visit_access(p, instruction, 0, KRM_EFFECT_READS);"),
    ("volatile is not observable", "instructions.c", "if (LLVMGetVolatile(instruction))", "if (0)"),
    ("a copy has no source", "intrinsics.c",
     "add_access(p, LLVMGetOperand(call, 1), 0, how);", ";"),
    ("a buffer store reads", "intrinsics.c",
     '"buffer.store", BUFFER, 1, W', '"buffer.store", BUFFER, 1, R'),
    ("a load into LDS reads nothing", "intrinsics.c",
     '"@global.load.lds", TO_LDS', '"@global.load.lds", HARMLESS'),
    ("variadic arguments stop at one", "calls.c",
     "to->is_variadic ? LLVMGetNumArgOperands(call) :", ""),
    ("a function has one caller", "calls.c",
     "push(p, &callee->calls, call);", "if (callee->calls) return; push(p, &callee->calls, call);"),
]  # fmt: skip


def build_with(build: Path, home: Path, name: str, right: str, wrong: str) -> None:
    """Repeats the build's own commands for that file and for the worker."""
    text = (HERE.parents[2] / "compiler/effects" / name).read_text()
    if text.count(right) != 1:
        sys.exit(f"{name} does not have this exactly once: {right}")
    (home / name).write_text(text.replace(right, wrong))
    commands = subprocess.check_output(["ninja", "-t", "commands", WORKER], cwd=build, text=True)
    *compiles, link = (shlex.split(line) for line in commands.splitlines())
    (command,) = (words for words in compiles if words[-1].endswith(f"compiler/effects/{name}"))
    planted = {
        command[command.index("-o") + 1]: str(home / "fault.o"),
        command[command.index("-MF") + 1]: str(home / "fault.d"),
        command[-1]: str(home / name),
        WORKER: str(home / Path(WORKER).name),
        "-Werror": "-w",
    }
    for words in (command, link):
        subprocess.run([planted.get(word, word) for word in words], cwd=build, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seeds", type=int, default=4, help="to try before giving up")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    missed = 0
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        compiler = shutil.copy(build / "compiler/worker/krm-cc", home)
        for needed in (build / WORKER).parent.iterdir():
            if needed.name not in ("krm-cc", Path(WORKER).name):
                (home / needed.name).symlink_to(needed)
        test = [HERE / "random_effects.py", compiler, build / "tests/compiler/effects/run_kernels"]
        for what, *change in FAULTS:
            build_with(build, home, *change)
            found = "MISSED"
            for seed, target in ((s, t) for s in range(arguments.seeds) for t in TARGETS):
                command = [*test, target, f"--first-seed={seed}"]
                if b"leave out" in subprocess.run(command, capture_output=True, check=False).stderr:
                    found = f"caught on {target} with seed {seed}"
                    break
            missed += found == "MISSED"
            print(f"{what}: {found}", flush=True)
    print(f"{len(FAULTS) - missed} of {len(FAULTS)} faults caught")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
