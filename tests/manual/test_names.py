"""What the manual links to and names exists, and what the product offers is in the manual."""

import json
import re
import subprocess
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from pages import BUILD, PAGES, ROOT, anchors, blocks, code_spans, links

each_page = pytest.mark.parametrize("page", PAGES)


def output_of(*command):
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return result.stdout.decode()


@cache
def help_of(*subcommand):
    return output_of(BUILD / "tools/krm", *subcommand, "--help")


@cache
def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@cache
def folders():
    return [path.parent.name for path in ROOT.glob("*/meson.build")] + ["bench", "docs", "include"]


@cache
def names_in_the_source():
    found = output_of("grep", "-rhoIE", "--exclude=*.md", r"\b(krm|KRM)_\w+", "dev", *folders())
    return set(found.split())


def subcommands():
    return re.findall(r"(?m)^  (\w+) ", help_of())


def commands_on(page):
    lines = [block.text.replace("\\\n", "") for block in blocks(page) if block.language == "sh"]
    return [re.sub(r"\s#.*", "", text) for text in lines] + code_spans(page)


@each_page
def test_links_lead_somewhere(page):
    for link in map(urlsplit, links(page)):
        if link.scheme:
            continue
        target = ((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page
        assert target.exists(), link.geturl()
        if link.fragment:
            assert link.fragment in anchors(str(target.relative_to(ROOT))), link.geturl()


@each_page
def test_names_and_files_exist(page):
    text = "\n".join(commands_on(page))
    assert not set(re.findall(r"\b(?:krm|KRM)_\w+", text)) - names_in_the_source()
    paths = re.findall(rf"(?<![\w./<-])((?:{'|'.join(folders())})/[\w./*-]*\w)", text)
    assert not [path for path in paths if not [*ROOT.glob(path), *BUILD.glob(path)]]


@each_page
def test_commands_exist_even_where_they_are_not_run(page):
    tasks = re.findall(r"(?m)^  ([a-z-]+)", output_of("./dev", "help"))
    for text in commands_on(page):
        for task in re.findall(r"\./dev ([a-z-]+)", text):
            assert task in [*tasks, "help"], text
        for name, arguments in re.findall(r"\bkrm ([a-z]+)\b((?:(?! -- |krm )[^\n|;])*)", text):
            assert name in subcommands(), text
            # `krm cc` passes on to clang what it does not know.
            for option in re.findall(r" (--[a-z-]+)", arguments) if name != "cc" else []:
                assert option in help_of(name) or option == "--help", text


def test_the_readme_lists_every_page():
    assert not {page for page in PAGES if page.startswith("docs/")} - set(links("README.md"))


def test_the_reference_has_every_function_with_its_parameters():
    declared = {}
    headers = text_of("include/kermes/*.h", "include/kermes/ops/*.h")
    for name, parameters in re.findall(r"(?m)^KRM_API [^(]*?(\w+)\(([^)]*)\)", headers):
        names = re.findall(r"(\w+|\.\.\.)\s*(?:,|$)", parameters)
        declared[name] = ", ".join(name for name in names if name != "void")
    spans = "\n".join(code_spans("docs/api.md"))
    listed = dict(re.findall(r"(?m)^(krm_\w+)\((.*)\)$", spans))
    assert len(declared) > 80
    assert listed == declared


def test_the_reference_has_every_status():
    statuses = set(re.findall(r"KRM_ERR_\w+", text_of("include/kermes/kermes.h")))
    assert statuses and statuses <= set(code_spans("docs/api.md"))


def test_every_command_and_variable_is_listed():
    spans = "\n".join(code_spans("docs/usage.md"))
    assert subcommands() and not [name for name in subcommands() if f"krm {name}" not in spans]
    sources = [f"{folder}/**/*.c" for folder in folders() if folder not in ("tests", "examples")]
    variables = set(re.findall(r'(?:getenv|variable)\("(KRM_\w+)"', text_of(*sources)))
    assert variables and not {name for name in variables if name not in text_of("docs/*.md")}


def test_the_chip_table_says_where_the_suites_run():
    runs = {"R": set(), "O": set()}
    for test in json.loads((BUILD / "meson-info/intro-tests.json").read_text()):
        command, settings = test["cmd"], test["env"]
        chip = command[command.index("--chip") + 1] if "--chip" in command else None
        if any(word.endswith("/graph_test") for word in command):
            aql = settings["KRM_PACKETS"] or chip in ("gfx942", "gfx950")
            path = settings["KRM_PATH"]
            runs["R"].add((chip, "aql" if path == "kfd" and aql else path))
        elif any(word.endswith("/gemm_test") for word in command):
            sim = [BUILD / "tools/krm", "sim", "--chip", chip, "--"]
            info = output_of("env", "KRM_PATH=", *sim, BUILD / "tools/krm", "info", "--json")
            path, packets = (re.search(f'"{k}": "(\\w+)"', info)[1] for k in ("path", "packets"))
            runs["O"].add((chip, "aql" if packets == "aql" else path))
    claimed = {"R": set(), "O": set()}
    row = r"(?m)^\| (gfx\w+) \|(.*)\|(.*)\|(.*)\|(.*)\|.*\|$"
    for chip, *cells in re.findall(row, text_of("docs/chips.md")):
        for path, cell in zip(("userq", "kfd", "aql", "cs"), cells, strict=True):
            for suite in claimed.keys() & cell.split():
                claimed[suite].add((chip, path))
    assert runs["R"] and claimed == runs
