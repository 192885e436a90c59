"""Turns a page's code blocks into the shell commands that a reader would give to try them."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from local_mpi import HAS_MPI
from pages import ROOT, Block, blocks

HERE = Path(__file__).parent
SCENES = tomllib.loads((HERE / "scenes.toml").read_text())
MARKS = {"file", "from", "output", "skip", "slow"}
NOT_CODE = {"text", "csv"}
SETTINGS = {"ini", "meson"}
DEVICE_SUFFIXES = {"cuda": ".cu", "hip": ".hip"}

# Commands that are left out of a block, while the rest of it runs.
LEFT_OUT = {
    r"\./dev|\.ci/run|meson|ninja": "it builds or tests the tree, as CI is doing",
    r"pip|hf|git clone": "it needs a download",
    r"sudo|apt|apt-get|dpkg": "it needs root",
}
OPTIONAL = {
    r"import tinygrad|kermes\.tinygrad": ("tinygrad", find_spec("tinygrad")),
    r"import triton": ("Triton", find_spec("triton")),
    r"\bmpi(run|cc)\b": ("Open MPI", HAS_MPI),
}


@dataclass
class Step:
    name: str
    commands: str
    prints: list[str] = field(default_factory=list)


def why_block_is_skipped(block: Block) -> str | None:
    if "skip" in block.marks:
        assert block.marks["skip"], f"{block}: say why it is skipped"
        return block.marks["skip"]
    if "slow" in block.marks and not os.environ.get("KRM_MANUAL_SLOW"):
        return "it is slow; `./dev manual` runs it"
    if block.language in SETTINGS and "file" not in block.marks:
        return "it is part of another project's build"
    for pattern, (name, found) in OPTIONAL.items():
        if block.language not in NOT_CODE and re.search(pattern, block.text) and not found:
            return f"{name} is not installed"
    return None


def shell_lines(block: Block) -> Iterator[tuple[str, str | None]]:
    """Each command, with the reason for leaving it out if there is one."""
    for line in re.split(r"(?<!\\)\n", block.text):
        reasons = [why for words, why in LEFT_OUT.items() if re.match(rf"({words})(\s|$)", line)]
        yield line, reasons[0] if reasons else None


def is_checked(block: Block) -> bool:
    if block.language in NOT_CODE or why_block_is_skipped(block):
        return False
    return block.language != "sh" or any(line and not why for line, why in shell_lines(block))


def skips(page: str) -> Iterator[tuple[str, str]]:
    for block in blocks(page):
        if why := why_block_is_skipped(block):
            yield str(block), why
        elif block.language == "sh":
            for why in sorted({why for _, why in shell_lines(block) if why}):
                yield f"{block}, in part", why


def check_excerpt(block: Block) -> None:
    """The example that it comes from is built and run, so being part of that is enough."""
    source = " ".join((ROOT / block.marks["from"]).read_text().split())
    for piece in re.split(r"(?m)^ *\.\.\.$", block.text):
        assert " ".join(piece.split()) in source, f"{block} is not in {block.marks['from']}"


def apply_diff(block: Block, text: str) -> str:
    lines = block.text.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert text.count(old) == 1, f"{block} does not apply"
    return text.replace(old, new)


class Reader:
    """Follows one page from top to bottom, and keeps its sources in a folder."""

    def __init__(self, page: str, folder: Path) -> None:
        self.page, self.folder, self.scene = page, folder, SCENES.get(page, {})
        self.steps: list[Step] = []
        self.files: dict[str, str] = {}
        self.unused_files: set[str] = set()
        self.fragments: list[Block] = []
        self.python: list[Block] = []
        self.skipped_last = False
        for block in blocks(page):
            self.read(block)
        assert not self.unused_files, f"{page}: no command uses {self.unused_files}"
        if self.fragments:
            self.steps.append(Step(f"the C in {page}", self.run_c(self.join_fragments())))
        if self.python:
            self.steps.append(Step(f"the Python in {page}", f"python {self.join_python()}"))
        if self.steps and "sh" in self.scene:
            self.steps.insert(0, Step(f"the scene of {page}", self.scene["sh"]))

    def save(self, text: str, suffix: str) -> Path:
        path = self.folder / f"source{len(list(self.folder.iterdir()))}{suffix}"
        path.write_text(text)
        return path

    def read(self, block: Block) -> None:
        assert block.marks.keys() <= MARKS, f"{block}: the marks are {MARKS}"
        if "output" in block.marks:
            if not self.skipped_last:
                self.steps[-1].prints.append(block.text)
            return
        self.skipped_last = bool(why_block_is_skipped(block))
        if block.language == "sh":
            self.unused_files -= {name for name in self.files if name in block.text}
        if self.skipped_last:
            return
        if "from" in block.marks:
            check_excerpt(block)
        elif commands := self.commands(block):
            self.steps.append(Step(str(block), commands))

    def commands(self, block: Block) -> str | None:
        language, text = block.language, block.text
        whole = re.search(r"\bmain\(", text)
        if name := block.marks.get("file"):
            self.files[name] = apply_diff(block, self.files[name]) if language == "diff" else text
            if Path(name).suffix in (".c", ".cu", ".hip", ".py"):
                self.unused_files.add(name)
            return f"install -D -m 644 {self.save(self.files[name], '')} {name}"
        if language == "sh":
            return "\n".join(line for line, why in shell_lines(block) if not why).strip()
        if language in DEVICE_SUFFIXES or (language == "c" and "KRM_KERNEL" in text):
            source = self.save(text, DEVICE_SUFFIXES.get(language, ".c"))
            build = f"krm cc --chip gfx1100 -Werror {source} -o {source}"
            return f"{build}.out\n{source}.out" if whole else f"{build}.co"
        if language == "c" and whole:
            return self.run_c(text)
        if language == "c":
            self.fragments.append(block)
        elif language == "python":
            self.python.append(block)
        elif language == "json":
            json.loads(text)
        else:
            assert language in NOT_CODE, f"{block}: nothing runs {language}; add file= or skip="
        return None

    def run_c(self, text: str) -> str:
        source = self.save(text, ".c")
        return (
            f"clang-22 -std=c17 -Wall -Wno-unused -Werror {source} -o {source}.out "
            f"$(pkg-config --cflags --libs kermes-ops kermes-compiler)\n{source}.out"
        )

    def join_fragments(self) -> str:
        """Each is in the scope of those before it."""
        body = self.scene.get("c", "")
        for block in self.fragments:
            body += f'{{\n#line {block.line + 1} "{self.page}"\n{block.text}'
            body += f'nothing_failed("{block}");\n'
        body += "}" * len(self.fragments)
        return (HERE / "fragments.c.in").read_text().replace("@BODY@", body)

    def join_python(self) -> Path:
        lines = [self.scene.get("python", "")]
        for block in self.python:
            # The padding gives a traceback the page's line numbers.
            source = "\n" * block.line + block.text
            lines.append(f"exec(compile({source!r}, {str(ROOT / self.page)!r}, 'exec'))")
        return self.save("\n".join(lines), ".py")
