#!/usr/bin/env python3
"""Writes krm's manual page, with each command's section made from its own --help.

Usage: write_manual.py KRM TEMPLATE OUTPUT
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# An option and its value's name, and then its description unless that starts on the next line.
OPTION = re.compile(r" {2,6}((?:-\w, )?-[^ ,]+(?: [A-Z]\S*(?= |$))?)(?: +(.*))?")


def ask(*command: str) -> str:
    """What it prints, or nothing if it fails."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode else done.stdout


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("~", r"\(ti")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return r"\&" + text if text.startswith((".", "'")) else text


def describe(help_text: str) -> Iterator[str]:
    synopsis = re.match(r"(usage:.*\n( +krm .*\n)*)?", help_text)
    assert synopsis
    for form in synopsis[0].removeprefix("usage:").splitlines():
        yield from (".HP", rf"\fB{roff(form.strip())}\fR")
    within = ""
    for line in help_text[synopsis.end() :].splitlines():
        if option := OPTION.fullmatch(line):
            yield from (".TP", rf"\fB{roff(option[1])}\fR")
            within, line = "option", option[2] or ""
        elif not line:
            within = ""
        elif not line.startswith(" "):
            yield from () if within == "text" else (".PP",)
            within = "text"
        elif within != "option":
            yield ".br" if within else ".PP"
            within = "text"
        if line:
            yield roff(line.strip())


def main() -> None:
    krm, template, output = sys.argv[1:]
    commands = re.findall(r"^  (\w+) +(.*)", ask(krm, "--help"), re.MULTILINE)
    if not commands:
        sys.exit(f"write_manual.py: `{krm} --help` lists no commands")
    summary, sections = [], []
    for name, purpose in commands:
        summary += [".TP 12", f".B {name}", roff(purpose)]
        help_text = ask(krm, name, "--help") or "This build of Kermes leaves it out.\n"
        sections += [f".SS krm {name}", *describe(help_text)]
    page = Path(template).read_text()
    for mark, lines in {
        "@VERSION@": ask(krm, "--version").split()[1:],
        "@SUMMARY@": summary,
        "@COMMANDS@": sections,
    }.items():
        page = page.replace(mark, "\n".join(lines))
    Path(output).write_text(page)


if __name__ == "__main__":
    main()
