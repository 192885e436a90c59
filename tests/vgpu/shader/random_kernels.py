#!/usr/bin/env python3
"""Compile seeded random kernels for the host and for each chip, and compare their results.

The kernels use every scalar type, short vectors, divergent and uniform control flow, private
arrays and calls. They have no undefined behaviour, so both sides must give the same bits.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

INTEGERS = {f"{sign}{bits}": bits for sign in "iu" for bits in (8, 16, 32, 64)}
REALS = ["f16", "bf16", "f32", "f64"]
SCALARS = [*INTEGERS, *REALS]
VECTORS = ["u8x4", "i16x2", "u16x2", "f16x2", "f32x2", "u32x4"]
PRELUDE = Path(__file__).with_name("random_kernels.h")
STATEMENTS = 24


class Kernel:
    """Writes one function. Each statement stores its result in a row of its own."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.variables: dict[str, list[str]] = {name: [] for name in SCALARS}
        self.uniform = False

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def leaf(self, kind: str) -> str:
        roll = self.random.random()
        if roll < 0.15:
            if kind in REALS:
                value = self.pick("0.0", "0.5", "1.0", "-2.0", "4.0", "3.25", "-0.1", "1000.0")
            else:
                value = self.pick("0", "1", "-1", "7", "24", "64", "255", "-16", "0x8000", "12345")
                value = self.pick(value, value, f"{self.random.getrandbits(64)}ull")
            return f"({kind}){value}"
        if roll < 0.4 and self.variables[kind] and not self.uniform:
            return self.random.choice(self.variables[kind])
        lane = "0" if self.uniform or roll < 0.55 else "lane"
        return f"LOAD({kind}, {SCALARS.index(kind)}, {self.random.randrange(64)} + {lane})"

    def condition(self, depth: int) -> str:
        kind = self.random.choice(SCALARS)
        a, b = self.value(kind, depth - 1), self.value(kind, depth - 1)
        roll = self.random.random()
        if roll < 0.15 and kind in REALS:
            return f"__builtin_{self.pick('isnan', 'isinf', 'isfinite', 'isnormal')}({a})"
        if roll > 0.8 and depth > 0:
            return f"({self.condition(depth - 1)} {self.pick('&', '|', '^')} !({a} < {b}))"
        return f"({a} {self.pick('<', '<=', '==', '!=', '>', '>=')} {b})"

    def conversion(self, kind: str, depth: int) -> str:
        source = self.random.choice(SCALARS)
        value = self.value(source, depth - 1)
        if source in REALS and kind in INTEGERS:
            limit = 2 ** (INTEGERS[kind] - (kind[0] == "i"))
            return f"TRUNCATE({kind}, {value}, {-limit if kind[0] == 'i' else 0}.0, {limit}.0)"
        # Compilers may round twice on the way to bf16, so say that they must.
        return f"(f32){value}" if "bf16" in (kind, source) else value

    def integer(self, kind: str, a: str, b: str, c: str) -> str:
        bits = INTEGERS[kind]
        unsigned = f"u{bits}"
        wide = f"{kind[0]}{bits * 2}"
        count = f"({b} & {bits - 1})"
        return self.pick(
            f"{a} {self.pick('+', '-', '*', '&', '|', '^')} {b}",
            f"({a} {self.pick('+', '*', '&', '^')} {b}) {self.pick('+', '|', '^')} {c}",
            f"{a} {self.pick('&', '|', '^')} ~{b}",
            f"({unsigned}){a} << {count}",
            f"{a} >> {count}",
            f"{a} >> {self.random.randrange(bits)} & {2 ** self.random.randrange(1, bits) - 1}",
            f"DIVIDE({kind}, {a}, {self.pick('/', '%')}, {b})",
            f"({wide}){a} * {b} >> {bits}",
            # Not in 64 bits, where clang 22 drops the masks and gets it wrong.
            f"({a} & 0xFFFFFF) * ({b} & 0xFFFFFF) + {c}" if bits < 64 else f"{a} * {b} + {c}",
            f"ELEMENTWISE({self.pick('min', 'max', 'add_sat', 'sub_sat')}, {kind}, {a}, {b})",
            f"ELEMENTWISE(min, {kind},"
            f" ELEMENTWISE({self.pick('min', 'max')}, {kind}, {a}, {b}), {c})",
            f"__builtin_{self.pick('clzg', 'ctzg')}(({unsigned}){a}, {bits})",
            f"__builtin_popcountg(({unsigned}){a})",
            f"__builtin_bitreverse{bits}({a})",
            f"__builtin_rotate{self.pick('left', 'right')}{bits}({a}, {b})",
            f"__builtin_bswap{max(bits, 16)}({a})",
            f"OVERFLOWS({self.pick('add', 'sub', 'mul')}, {kind}, {a}, {b})",
            f"MAGNITUDE({kind}, {a})",
        )

    def real(self, kind: str, a: str, b: str, c: str, depth: int) -> str:
        choices = [
            f"{a} {self.pick('+', '-', '*')} {b}",
            f"-{a} {self.pick('+', '*')} __builtin_elementwise_abs({b})",
            f"{a} / {b}",
        ]
        if kind != "bf16":
            rounding = self.pick("floor", "ceil", "trunc", "roundeven", "round", "sqrt")
            suffix = {"f16": "f16", "f32": "f", "f64": ""}[kind]
            # Which zero the smaller or larger of two is, C leaves open; adding one settles it.
            choices += [
                f"__builtin_elementwise_{rounding}({a})",
                f"__builtin_elementwise_fma({a}, {b}, {c})",
                f"ELEMENTWISE({self.pick('minnum', 'maxnum')}, {kind}, {a}, {b}) + ({kind})0",
                f"ELEMENTWISE({self.pick('minimum', 'maximum')}, {kind}, {a}, {b})",
                f"__builtin_ldexp{suffix}({a}, {self.value('i8', depth - 1)})",
            ]
        return self.pick(*choices)

    def vector(self, depth: int) -> tuple[str, str]:
        """Arithmetic on short vectors, folded to one element's type."""
        name = self.pick(*VECTORS)
        kind, count = name.split("x")
        a, b, c = (
            f"({name}){{{', '.join(self.value(kind, depth - 2) for _ in range(int(count)))}}}"
            for _ in range(3)
        )
        if kind in REALS:
            whole = self.pick(
                f"{a} + {b}", f"{a} * -{b}", f"__builtin_elementwise_fma({a}, {b}, {c})"
            )
        else:
            function = self.pick("min", "max", "add_sat", "sub_sat")
            whole = self.pick(
                f"{a} * {b} + {c}",
                f"{a} - {b}.{'yx' if count == '2' else 'wzxy'}",
                f"{a} >> ({b} & 7)",
                f"__builtin_elementwise_{function}({a}, {b})",
            )
        return kind, f"({{ {name} v = {whole}; ({kind})(v.x - v[{int(count) - 1}]); }})"

    def value(self, kind: str, depth: int) -> str:
        roll = self.random.random()
        if depth <= 0 or roll < 0.1:
            return self.leaf(kind)
        if roll < 0.3:
            return f"({kind})({self.conversion(kind, depth)})"
        a, b, c = (self.value(kind, depth - drop) for drop in (1, 1, 2))
        if roll < 0.4:
            return f"({kind})({self.condition(depth - 1)} ? {a} : {b})"
        body = self.real(kind, a, b, c, depth) if kind in REALS else self.integer(kind, a, b, c)
        return f"({kind})({body})"

    def statement(self, row: int) -> str:
        kind, name = self.random.choice(SCALARS), f"x{row}"
        self.uniform = self.random.random() < 0.25
        shape = self.pick("plain", "plain", "plain", "vector", "branch", "loop", "array", "call")
        kind, first = self.vector(3) if shape == "vector" else (kind, self.value(kind, 3))
        text = f"{kind} {name} = {first};"
        self.variables[kind].append(name)
        if shape == "branch":
            text += f" if {'(' + self.condition(2) + ')'} {{ {name} = {self.value(kind, 2)};"
            text += f" STORE({kind}, {row}, {name}); }} else {name} = {self.value(kind, 2)};"
        elif shape == "loop":
            text += f" for (u8 i = {self.value('u8', 1)} % 8; i; i--)"
            text += f" {name} = ({kind})({name} + {self.value(kind, 2)});"
        elif shape == "array":
            size = self.random.choice([4, 8, 16, 80])
            text += f" {{ {kind} a[{size}]; for (int i = 0; i < {size}; i++)"
            text += f" a[i] = LOAD({kind}, {SCALARS.index(kind)}, i + lane);"
            text += f" a[{self.value('u8', 1)} % {size}] = {name};"
            text += f" {name} = a[{self.value('u8', 1)} % {size}]; }}"
        elif shape == "call":
            text += f" {{ {kind} y = {self.value(kind, 1)}; {name} = call_{kind}(&y, {name}); }}"
        return f"    {text} STORE({kind}, {row}, {name});\n"

    def source(self, name: str) -> str:
        return f"KERNEL({name})\n{{\n{''.join(map(self.statement, range(STATEMENTS)))}}}\n"


def check(arguments: argparse.Namespace, seed: int, directory: Path) -> bool:
    names = [f"kernel{seed * arguments.kernels + i}" for i in range(arguments.kernels)]
    source = directory / "kernels.c"
    source.write_text("".join(Kernel(int(name[6:])).source(name) for name in names))
    common = [arguments.clang, "-std=c23", "-w", "-fwrapv", "-ffp-contract=off", "-ffreestanding"]
    common += ["-include", PRELUDE, source, "-o"]
    host = directory / "host.so"
    subprocess.run(
        [*common, host, "-O0", "-shared", "-fPIC", "--rtlib=compiler-rt", "-lm"], check=True
    )
    same = True
    for variant in arguments.variants:
        chip, lanes = variant.split("-")
        code = directory / f"{variant}.co"
        flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib", f"-O{arguments.level}"]
        flags += ["-mwavefrontsize64"] * (lanes == "64")
        flags += ["-Xclang", "-target-feature", "-Xclang", "-real-true16"] * arguments.no_true16
        if subprocess.run([*common, code, *flags], check=False).returncode:
            print(f"seed {seed}: clang failed for {variant}")
            same = False
        elif subprocess.run([arguments.compare, chip, code, host, *names], check=False).returncode:
            print(f"seed {seed}: {variant} differs from the host")
            same = False
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compare", help="the compare_kernels program")
    parser.add_argument("variants", nargs="+", help="such as gfx1100-32")
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--kernels", type=int, default=3, help="for each seed")
    parser.add_argument("--level", default="3", help="of optimisation")
    parser.add_argument("--no-true16", action="store_true", help="avoid gfx11's register halves")
    parser.add_argument("--keep", type=Path, help="a directory for the last seed's files")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with tempfile.TemporaryDirectory() as directory:
        failed = sum(
            not check(arguments, seed, arguments.keep or Path(directory)) for seed in seeds
        )
    kernels = len(seeds) * arguments.kernels
    print(f"{kernels} kernels on {len(arguments.variants)} targets; {failed} seeds failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
