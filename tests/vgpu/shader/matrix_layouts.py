#!/usr/bin/env python3
"""Check every matrix instruction against AMD's matrix instruction calculator.

Random matrices go into the registers and lanes that the calculator names, the instruction runs, and
the product must be where the calculator says. It knows CDNA2, CDNA3, RDNA3 and RDNA4.
"""

import argparse
import random
import re
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import Rig

TARGETS = {
    "gfx90a-64": ("cdna2", "InstCalcGfx9"),
    "gfx942-64": ("cdna3", "InstCalcGfx9"),
    "gfx1100-32": ("rdna3", "InstCalcGfx11"),
    "gfx1100-64": ("rdna3", "InstCalcGfx11"),
    "gfx1201-32": ("rdna4", "InstCalcGfx12"),
    "gfx1201-64": ("rdna4", "InstCalcGfx12"),
}
FIRST_REGISTER = {"a": 8, "b": 16, "k": 24, "c": 32, "d": 64}
REGISTERS = 96
Place = tuple[int, int, int, list[int]]  # register, first bit, bits, lanes


def encode(value: int, kind: str, target: str) -> int:
    """The bits of a small whole number. The kinds are fp16, int8, amd_fp8 and so on."""
    if "int" in kind or "iu" in kind:
        return value & 0xFFFFFFFF
    if kind in ("fp16", "fp64"):
        return int.from_bytes(struct.pack("<e" if kind == "fp16" else "<d", value), "little")
    single = int.from_bytes(struct.pack("<f", value), "little")
    if not kind.endswith("8"):
        return single >> 16 if kind == "bf16" else single
    mantissa, bias = (3, 7) if "fp8" in kind else (2, 15)
    bias += target.startswith("gfx942")
    magnitude = (single & 0x7FFFFFFF) - (127 - bias << 23) >> 23 - mantissa
    return magnitude | single >> 31 << 7 if value else 0


def assemble(target: str, instruction: str) -> bytes:
    """Loads every register from a row of memory, runs the instruction, and stores them back."""
    chip, lanes = target.split("-")
    rows = [(f"v{r}", f"offset:{r * 4}") for r in range(8, REGISTERS)]
    wait = "s_wait_idle" if chip == "gfx1201" else "s_waitcnt 0"
    lines = ["s_load_dwordx2 s[0:1], s[0:1], 0", f"v_mul_u32_u24 v0, {REGISTERS * 4}, v0", wait]
    lines += [f"global_load_dword {v}, v0, s[0:1] {offset}" for v, offset in rows]
    lines += [wait, instruction]
    lines += [f"global_store_dword v0, {v}, s[0:1] {offset}" for v, offset in rows]
    command = [
        "llvm-mc-22",
        "-triple=amdgcn",
        f"-mcpu={chip}",
        f"-mattr=+wavefrontsize{lanes}",
        "-show-encoding",
    ]
    text = subprocess.check_output(command, input="\n".join([*lines, "s_endpgm"]), text=True)
    return bytes(
        int(byte, 16)
        for code in re.findall(r"encoding: \[(.*)\]", text)
        for byte in code.split(",")
    )


class Case:
    """One instruction with one choice of modifiers."""

    def __init__(self, target: str, name: str, layout: Any, modifiers: dict[str, int]) -> None:
        self.target, self.name, self.layout, self.modifiers = target, name, layout, modifiers
        self.info = layout.inst_info
        self.lanes = int(target[-2:])
        self.state = [0] * self.lanes

    def place(
        self, matrix: str, i: int, j: int, k: int, block: int, *, plain: bool = False
    ) -> Place:
        cbsz, abid, blgp, opsel = (
            0 if plain else self.modifiers.get(m, 0) for m in ("cbsz", "abid", "blgp", "opsel")
        )
        if self.info["sparse"] and matrix != "k":
            cbsz = abid = 0
        blgp *= matrix == "b"
        _, register, lanes = self.layout._get_reg_lanes(
            matrix, i, j, k, block, cbsz, abid, blgp, opsel
        )
        numbers = [int(n) for n in re.findall(r"\d+", register)]
        if register.startswith("v["):
            return FIRST_REGISTER[matrix] + numbers[1], 0, 64, lanes
        high, low = numbers[1:] or (31, 0)
        return FIRST_REGISTER[matrix] + numbers[0], low, high - low + 1, lanes

    def put(self, place: Place, bits: int) -> None:
        register, low, width, lanes = place
        mask, shift = (1 << width) - 1, 32 * register + low
        for lane in lanes:
            self.state[lane] = self.state[lane] & ~(mask << shift) | (bits & mask) << shift

    def fill_sparse(self, i: int, kind: str) -> list[int]:
        row = [0] * self.info["k"]
        for k in range(0, self.info["k"], 4):
            first, second = sorted(random.sample(range(4), 2))
            row[k + first], row[k + second] = random.randint(-3, 3), random.randint(-3, 3)
            place = self.place("a", i, 0, k, 0)
            half = place[2] // 2
            low, high = (
                encode(row[k + n], kind, self.target) % (1 << half) for n in (first, second)
            )
            self.put(place, low | high << half)
            self.put(self.place("k", i, 0, k, 0), first | second << 2)
        return row

    def fill(self, matrix: str, kind: str) -> Callable[[int, int, int], int]:
        """Returns what the instruction should read for a block, a row or column, and k."""
        if matrix == "a" and self.info["sparse"]:
            rows = [self.fill_sparse(i, kind) for i in range(self.info["m"])]
            return lambda _, i, k: rows[i][k]
        values = {}
        for block in range(self.info["blocks"]):
            for i in range(self.info["m"]):
                for k in range(self.info["k"]):
                    place = self.place(matrix, i, i, k, block, plain=True)
                    values[str(place)] = random.randint(-3, 3)
                    self.put(place, encode(values[str(place)], kind, self.target))
        seen = {
            (block, i, k): values[str(self.place(matrix, i, i, k, block))]
            for block in range(self.info["blocks"])
            for i in range(self.info["m"])
            for k in range(self.info["k"])
        }
        return lambda block, i, k: seen[block, i, k]

    def text(self) -> str:
        def operand(matrix: str) -> str:
            first = FIRST_REGISTER[matrix]
            count = 1 if matrix == "k" else self.layout._get_instruction_num_gprs(matrix)
            return f"v[{first}:{first + count - 1}]"

        operands = ", ".join(map(operand, "dabk" if self.info["sparse"] else "dabc"))
        modifiers = [f"{name}:{value}" for name, value in self.modifiers.items() if name != "opsel"]
        if "opsel" in self.modifiers:
            modifiers += [
                f"index_key:{self.modifiers['opsel']}" if self.info["sparse"] else "op_sel:[0,0,1]"
            ]
        return " ".join([self.name, operands, *modifiers, "neg_lo:[1,1,0]" * ("_iu" in self.name)])

    def agrees(self, rig: Rig) -> bool:
        info = self.info
        a, b = self.fill("a", info["in_type"]), self.fill("b", info["in_type_src1"])
        expected = []
        for block in range(info["blocks"]):
            for i in range(info["m"]):
                for j in range(info["n"]):
                    addend = random.randint(-9, 9)
                    self.put(
                        self.place("d" if info["sparse"] else "c", i, j, 0, block),
                        encode(addend, info["out_type"], self.target),
                    )
                    total = addend + sum(a(block, i, k) * b(block, j, k) for k in range(info["k"]))
                    expected.append(
                        (
                            self.place("d", i, j, 0, block),
                            encode(total, info["out_type"], self.target),
                        )
                    )
        size = 4 * REGISTERS
        data = b"".join(lane.to_bytes(size, "little") for lane in self.state)
        data = rig.run(self.target, assemble(self.target, self.text()), self.lanes, data)
        after = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
        return all(
            after[lanes[0]] >> 32 * register + low & (1 << width) - 1 == bits
            for (register, low, width, lanes), bits in expected
        )


def modifier_choices(target: str, info: dict[str, Any]) -> list[dict[str, int]]:
    choices: list[dict[str, int]] = [{}]
    if target.startswith("gfx9") and info["out_type"] != "fp64":
        if info["sparse"]:
            choices.append({"abid": 1})
        elif info["blocks"] > 1:
            choices.append({"cbsz": 1, "abid": 1})
        choices += [{"blgp": pattern} for pattern in range(1, 8) if info["blgp"]]
    elif target.startswith("gfx11") and info["out_type"].endswith("16"):
        choices.append({"opsel": 4})
    elif info["sparse"] and (info["k"] < 64 or target.endswith("64")):
        choices.append({"opsel": 1})
    return choices


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libshader-rig-python.so")
    parser.add_argument("calculator", type=Path, help="a checkout of its repository")
    arguments = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(arguments.calculator))
    calculator = __import__("matrix_calculator")
    rig, failures = Rig(arguments.library), 0
    random.seed(0)
    for target, (architecture, layout_class) in TARGETS.items():
        cases = [
            Case(
                target,
                name,
                getattr(calculator, layout_class)(name, info, int(target[-2:])),
                modifiers,
            )
            for name, info in calculator.dict_insts[architecture].items()
            for modifiers in modifier_choices(target, info)
        ]
        wrong = [case.text() for case in cases if not case.agrees(rig)]
        print(
            f"{target}: {len(calculator.dict_insts[architecture])} instructions,"
            f" {len(cases)} cases, {len(wrong)} differ",
            *wrong,
            sep="\n  ",
        )
        failures += len(wrong)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
