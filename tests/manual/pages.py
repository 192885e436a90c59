"""The manual's pages, as GitHub reads them."""

import os
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KRM_BUILD", ROOT / "build")).resolve()
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "bench/*/*.md")
    for path in ROOT.glob(pattern)
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of the opening fence
    language: str
    marks: dict[str, str]  # the words after the language; CONTRIBUTING.md lists them
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


@cache
def tokens(page: str) -> list[Token]:
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page: str) -> list[Block]:
    found = []
    for token in tokens(page):
        if token.type == "fence" and token.map:
            language, *words = shlex.split(token.info) or ["text"]
            marks = dict(word.partition("=")[::2] for word in words)
            found.append(Block(page, token.map[0] + 1, language, marks, token.content))
    return found


def inlines(page: str, kind: str) -> list[Token]:
    return [child for token in tokens(page) for child in token.children or [] if child.type == kind]


def code_spans(page: str) -> list[str]:
    return [token.content for token in inlines(page, "code_inline")]


def links(page: str) -> list[str]:
    targets = [token.attrs["href"] for token in inlines(page, "link_open")]
    return [*map(str, targets), *(str(token.attrs["src"]) for token in inlines(page, "image"))]


def anchors(page: str) -> set[str]:
    seen: Counter[str] = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children or [])
            seen[re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")] += 1
    return {f"{name}-{i}" if i else name for name, count in seen.items() for i in range(count)}
