#!/usr/bin/env python3
"""Run tinygrad's instruction tests (test/amd/hw) with our shader cores in place of its emulator."""

import argparse
import ctypes
import sys
import types
import unittest
from pathlib import Path

from rig import Rig

# What LLVM's assembler puts in the descriptor that those tests use on hardware: fp32 denormals
# flushed and the others kept, DX10 clamp, and IEEE mode.
MODE = 3 << 18 | 1 << 21 | 1 << 23


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libshader-rig-python.so")
    parser.add_argument("tinygrad", type=Path, help="a checkout of its repository")
    parser.add_argument("--check", action="store_true", help="also check waits and LDS races")
    arguments = parser.parse_args()
    rig = Rig(arguments.library)

    def run_asm(code: int, size: int, *rest: int, arch: str = "rdna3", **_: int) -> int:
        threads = rest[3]
        lanes = 64 if threads > 32 and "dpp" in sys._getframe(1).f_code.co_filename else 32
        target = {"rdna3": f"gfx1100-{lanes}", "rdna4": "gfx1201-32", "cdna": "gfx950-64"}[arch]
        # The call does not say how large the output is; every caller names it so.
        output = sys._getframe(1).f_locals["out_buf"]
        data = rig.run(
            target,
            ctypes.string_at(code, size),
            threads,
            bytes(output).ljust(1 << 16, b"\0"),
            MODE,
            arguments.check,
        )
        ctypes.memmove(output, data, ctypes.sizeof(output))
        return 0

    sys.dont_write_bytecode = True
    sys.path.insert(0, str(arguments.tinygrad))
    emulator = types.ModuleType("test.mockgpu.amd.emu")
    vars(emulator).update(run_asm=run_asm)
    sys.modules[emulator.__name__] = emulator
    tests = unittest.defaultTestLoader.discover(
        str(arguments.tinygrad / "test/amd/hw"), top_level_dir=str(arguments.tinygrad)
    )
    return int(not unittest.TextTestRunner().run(tests).wasSuccessful())


if __name__ == "__main__":
    sys.exit(main())
