#!/usr/bin/env python3
"""Compiles random kernels, and checks their proven effects against what the virtual GPU sees.

No kernel may touch more than its effects say, and one made only of plain steps may not be unknown.
Each kernel is short, so that one access cannot hide the lack of another.
"""

import argparse
import itertools
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

# In each template, P and Q are pointers made earlier, R is the result, and other capitals are
# fresh names. BIT is 0 or 1 and TRIT is up to 2, and both differ among threads and among runs.
ROOTS = [
    *("a", "b", "c", "s.first", "s.array[1]", "s.array[TRIT]", "s.array[s.count]", "odd.data"),
    *("s.rows[BIT].data", "s.rows[1].data", "from_bundle(&s, TRIT)", "fixed_list[BIT]"),
    *("variable_exported", "variable_static", "other_name"),
]
PLAIN_STEPS = [
    "R = BIT ? P : Q;",
    "R = P; if (BIT) { USE(t); R = Q; }",
    "R = P; ptr X = Q; for (uint32_t i = TRIT; i; i--) { ptr swap = R; R = X; X = swap; }",
    "R = BIT ? P : 0; USE(t); R = R ? R : Q;",
    "ptr X[2] = {P, Q}; R = X[BIT];",
    "ptr X[3] = {P, P, P}; X[TRIT] = Q; R = X[1];",
    "ptr X[2] = {P, Q}, *Y = X; for (uint32_t i = BIT; i; i--) { USE(i); Y++; } R = *Y;",
    "pair X[2] = {{P, 1, Q}, {Q, 2, P}}; R = X[BIT].right;",
    "pair X[2] = {{P, 1, P}, {P, 2, Q}}, Y[2]; __builtin_memcpy(Y, X, sizeof X); R = Y[BIT].right;",
    "packed X[2] = {{1, P}, {2, Q}}; R = X[BIT].data;",
    "bundle X = s; X.array[TRIT] = P - 2 * t; R = X.array[2] + 2 * t;",
    "volatile pun X = {P}; R = (ptr)X.number;",
    "KRM_SHARED ptr X[THREADS]; X[t] = P; krm_barrier(); if (BIT) X[t] = Q; krm_barrier();"
    " R = X[t];",
    "KRM_SHARED pair X[THREADS]; X[t] = (pair){P, t, Q}; krm_barrier(); R = X[t].right;",
    "KRM_SHARED ptr X[THREADS]; ptr Y = P; X[t] = P; assign(BIT ? (ptr *)&X[t] : &Y, Q); R = Y;",
    "two_addresses X = {(uint64_t)P, (uint64_t)Q}; R = (ptr)X[BIT];",
    "two_addresses X = {(uint64_t)P, (uint64_t)Q}; X = BIT ? X.yx : X; R = (ptr)X.x;",
    "two_addresses X = (uint64_t)P; X[BIT] = (uint64_t)Q; R = (ptr)X.y;",
    "R = (ptr)(((uintptr_t)P + 3) & ~(uintptr_t)3);",
    "R = (ptr)(uint32_t KRM_GLOBAL *)P;",
    "R = P + ((uintptr_t)Q & 3);",
    "uint64_t X = (uint64_t)P; R = (ptr)((uint32_t)__builtin_amdgcn_readfirstlane(X) |"
    " (uint64_t)__builtin_amdgcn_readfirstlane(X >> 32) << 32);",
    "R = same(P);",
    "R = second_of(P, Q);",
    "R = make_pair(P, Q, t).right;",
    "R = from_pair((pair){P, BIT, Q});",
    "R = P; assign(&R, Q);",
    "R = swap_recursively(P, Q, TRIT);",
    "R = (BIT ? first_of : second_of)(P, Q);",
    "R = choosers[BIT](P, Q);",
    "R = variadic(BIT, P, Q);",
    'R = P; __asm__("" : "+v"(R));',
]
# These are plain only once optimised, when the halves no longer pass through variables.
OPTIMISED_ONLY = "readfirstlane"
WILD_STEPS = [
    "R = table[BIT] + 2 * t;",
    "R = changing_pointer + 2 * t;",
    "R = (ptr)(address + 8 * t);",
    "R = (ptr)((char *)0 + address + 8 * t);",
    "R = BIT ? P : table[0];",
    "variable_mailbox[t] = P; krm_barrier(); R = variable_mailbox[t ^ 1];",
    "intptr_t X = Q - P; USE(t); R = P + (BIT ? X : 0);",
    "volatile intptr_t X = Q - P; R = P + X;",
    "R = P + distance(P, Q);",
    "KRM_SHARED intptr_t X[THREADS]; X[t] = Q - P; krm_barrier(); R = P + X[t];",
    "volatile pun X = {P}, Y = {Q}; R = (ptr)((char *)P + (Y.number - X.number));",
    "R = (ptr)((char *)P + (address - (uintptr_t)P));",
    "volatile uintptr_t X = (uintptr_t)P ^ (uintptr_t)Q; R = (ptr)((uintptr_t)P ^ X);",
    "volatile pun X = {P}, Y = {Q}; X.words[0] = Y.words[0]; X.words[1] = Y.words[1];"
    " R = X.pointer;",
    "volatile pun X = {P}, Y = {Q}; for (int i = 0; i < 8; i++) X.bytes[i] = Y.bytes[i];"
    " R = X.pointer;",
    "ptr X[2] = {P, P}, Y[2] = {Q, Q}; __builtin_memcpy(X, Y, 8 * TRIT); R = X[1];",
    "KRM_SHARED uint64_t X[THREADS]; X[t] = (uint64_t)P; krm_barrier();"
    " __atomic_exchange_n(&X[t], (uint64_t)Q, __ATOMIC_RELAXED); krm_barrier(); R = (ptr)X[t];",
    "KRM_SHARED ptr X[THREADS]; X[t] = P; krm_barrier(); volatile uint32_t Y = (uintptr_t)&X[t];"
    " *(ptr KRM_LDS *)(uintptr_t)(Y ^ key ^ key) = Q; krm_barrier(); R = X[t];",
    "KRM_SHARED ptr X[THREADS]; X[t] = P; krm_barrier();"
    ' __asm__ volatile("ds_write_b64 %0, %1\\ns_waitcnt lgkmcnt(0)" : : "v"(&X[t]), "v"(Q)'
    ' : "memory"); krm_barrier(); R = X[t];',
    'R = P; __asm__("v_lshlrev_b64 %0, 0, %1" : "+v"(R) : "v"(Q));',
    'R = P; __asm__ volatile("" : : "v"(&R) : "memory"); R = BIT ? R : (ptr)address;',
]
PLAIN_ACCESSES = [
    "USE(*P);",
    "*P = t;",
    "P[1] += t;",
    "if (BIT) *P = t;",
    "USE(*(volatile uint32_t *)P);",
    "USE(__atomic_load_n(P, __ATOMIC_RELAXED));",
    "USE(__builtin_nontemporal_load(P));",
    "__atomic_fetch_add(P, t, __ATOMIC_RELAXED);",
    "__atomic_store_n(P, t, __ATOMIC_RELEASE);",
    "uint32_t X = 0; __atomic_compare_exchange_n(P, &X, t, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);",
    "__builtin_memcpy(P, Q, 8);",
    "__builtin_memmove(P, Q, 4 * TRIT);",
    "__builtin_memset(P, 1, 4 * TRIT);",
    "read_through(P);",
    "write_through(P);",
    "(BIT ? read_through : write_through)(P);",
    "USE(__builtin_amdgcn_raw_buffer_load_b32(RESOURCE(P), 4 * BIT, 0, 0));",
    "__builtin_amdgcn_raw_buffer_store_b32(t, RESOURCE(P), 4 * BIT, 0, 0);",
    'uint32_t X; __asm__("v_xor_b32 %0, %1, %2" : "=v"(X) : "v"(*P), "v"(t)); *Q = X;',
]
CDNA3_ACCESSES = [
    "KRM_SHARED uint32_t X[THREADS];"
    " __builtin_amdgcn_global_load_lds((uint32_t KRM_GLOBAL *)P, X, 4, 0, 0);"
    " krm_barrier(); USE(X[t]);",
    "KRM_SHARED uint32_t X[THREADS];"
    " __builtin_amdgcn_raw_ptr_buffer_load_lds(RESOURCE(P), X, 4, 0, 0, 0, 0);"
    " krm_barrier(); USE(X[t]);",
]
WILD_ACCESSES = ['__asm__ volatile("global_store_dword %0, %1, off" : : "v"(P), "v"(t));']


def dealt(generator: random.Random, templates: list[str]) -> Iterator[str]:
    """Each in turn, in a new order each time, so that a short run still has them all."""
    while True:
        yield from generator.sample(templates, len(templates))


class Writer:
    def __init__(self, seed: str, chip: str, level: str) -> None:
        self.random = random.Random(seed)
        steps = [step for step in PLAIN_STEPS if level != "0" or OPTIMISED_ONLY not in step]
        accesses = PLAIN_ACCESSES + CDNA3_ACCESSES * (chip in ("gfx942", "gfx950"))
        if chip == "gfx90a":  # where such a load has the cache bits of a coherent one
            accesses = [access for access in accesses if "nontemporal" not in access]
        self.roots, self.steps, self.accesses, self.wild = (
            dealt(self.random, templates)
            for templates in (ROOTS, steps, accesses, WILD_STEPS + WILD_ACCESSES)
        )
        self.names = (f"v{number}" for number in itertools.count())
        self.lines: list[str] = []

    def fill(self, template: str, depth: int) -> str:
        """Adds the template's lines after those of its operands, and returns its result."""
        names: dict[str, str] = {}

        def replace(match: re.Match[str]) -> str:
            word = match[0]
            if word in ("BIT", "TRIT"):
                return f"((h >> {self.random.randrange(24)}) % {2 if word == 'BIT' else 3})"
            if word not in names:
                names[word] = self.pointer(depth) if word in "PQ" else next(self.names)
            return names[word]

        line = re.sub(r"\b([PQRXY]|BIT|TRIT)\b", replace, template)
        self.lines.append(f"ptr {names['R']}; {line}" if "R" in names else line)
        return names.get("R", "")

    def pointer(self, depth: int) -> str:
        if depth <= 0:
            return self.fill(f"R = {next(self.roots)} + 2 * t;", 0)
        return self.fill(next(self.steps), self.random.randrange(-1, depth))

    def kernel(self, name: str, is_wild: bool) -> str:
        self.lines = ["uint32_t t = krm_thread_index(0), h = (t + key) * 2654435761u;"]
        if not is_wild:
            self.fill(next(self.accesses), self.random.choice((1, 1, 2, 3)))
        elif (wild := next(self.wild)) in WILD_ACCESSES:
            self.fill(wild, 1)
        else:
            pointer = self.fill(wild, self.random.choice((0, 0, 0, 1)))
            self.fill(re.sub(r"\bP\b", pointer, next(self.accesses)), 0)
        return f"KERNEL({name})\n{{\n    " + "\n    ".join(self.lines) + "\n}\n"


def check(arguments: argparse.Namespace, target: str, seed: int, directory: Path) -> Counter[str]:
    chip, lanes, level = target.split("-")
    writer = Writer(f"{target} {seed}", chip, level[1:])
    kernels = [writer.kernel(f"plain_{i}", False) for i in range(arguments.kernels)]
    kernels += [writer.kernel(f"wild_{i}", True) for i in range(arguments.kernels * 2 // 3)]
    source, code = directory / f"{target}.c", directory / f"{target}.co"
    source.write_text("\n".join(['#include "tests/compiler/effects/helpers.h"\n', *kernels]))
    flags = ["--no-cache", "-w", "-I", str(ROOT), f"--chip={chip}", f"-{level}"]
    flags += ["-mwavefrontsize64"] * (lanes == "64")
    subprocess.run([arguments.compiler, *flags, source, "-o", code], check=True)
    run = subprocess.run([arguments.runner, chip, code], stdout=subprocess.PIPE, check=False)
    totals = Counter(unsound=int(run.returncode == 1), broken=int(run.returncode not in (0, 1)))
    for line in run.stdout.decode().splitlines():
        name, known, seen, claimed = line.split()
        totals.update(kernels=1, known=int(known), seen=int(seen), claimed=int(claimed))
        if name.startswith("plain") and known == "0":
            print(f"{name} is unknown", file=sys.stderr)
            totals["imprecise"] += 1
    totals["broken"] += totals["kernels"] != len(kernels)
    if totals["unsound"] or totals["imprecise"] or totals["broken"]:
        print(f"that was {target} with seed {seed}; --keep saves its source", file=sys.stderr)
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", help="the krm-cc program")
    parser.add_argument("runner", help="the run_kernels program")
    parser.add_argument("targets", nargs="+", help="such as gfx1100-32-O3")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--kernels", type=int, default=36, help="plain ones, for each seed")
    parser.add_argument("--keep", type=Path, help="a directory for the last seed's files")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            for target in arguments.targets:
                totals.update(check(arguments, target, seed, arguments.keep or Path(directory)))
    print(
        f"{totals['kernels']} kernels, {totals['known']} known; the virtual GPU saw "
        f"{totals['seen']} of their {totals['claimed']} recorded accesses\n"
        f"unsound modules: {totals['unsound']}; plain kernels unknown: {totals['imprecise']}"
    )
    return int(any(totals[key] for key in ("unsound", "imprecise", "broken")))


if __name__ == "__main__":
    sys.exit(main())
