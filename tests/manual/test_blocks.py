"""Runs each page's code on two virtual GPUs, in a scratch copy of the top of the tree."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from local_mpi import LOCAL_MPI
from pages import BUILD, PAGES, ROOT, blocks
from steps import Reader, is_checked, skips


def scratch_tree(top):
    """What a command writes at the top, or in build/, stays out of the real tree."""
    (top / "build").mkdir(parents=True)
    for name in ("bench", "docs", "examples", "include", "tests"):
        (top / name).symlink_to(ROOT / name)
    for entry in BUILD.iterdir():
        if entry.is_dir():
            (top / "build" / entry.name).symlink_to(entry)


def environment(page, home):
    """The first two pages must set their own paths. The others follow from them."""
    variables = {k: v for k, v in os.environ.items() if not re.match("KRM_|XDG_|PYTHONPATH", k)}
    variables |= LOCAL_MPI | {"HOME": str(home)}
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    if page not in ("README.md", "docs/getting-started.md"):
        variables |= {
            "PATH": f"{BUILD}/tools:{variables['PATH']}",
            "PKG_CONFIG_PATH": f"{BUILD}/meson-uninstalled",
            "LD_LIBRARY_PATH": f"{BUILD}/runtime:{BUILD}/kernels:{BUILD}/compiler",
            "PYTHONPATH": f"{BUILD}/bindings/python",
        }
    return variables


def shows(output, expected):
    """Spacing is free, `...` stands for any text, and an address for any other."""

    def plain(text):
        return re.sub(r"0x[0-9a-f]+", "0x", " ".join(text.split()))

    return re.search(".*".join(re.escape(plain(x)) for x in expected.split("...")), plain(output))


def follow(page, folder):
    sources, top = folder / "sources", folder / "top"
    sources.mkdir()
    steps = Reader(page, sources).steps
    if not steps:
        return
    scratch_tree(top)
    logs = [folder / f"{i}.log" for i in range(len(steps))]
    script = "".join(
        f"{{\n{step.commands}\n}} &>{log}\n" for step, log in zip(steps, logs, strict=True)
    )
    result = subprocess.run(
        [BUILD / "tools/krm", "sim", "--gpus=2", "--", "bash", "-eo", "pipefail", "-c", script],
        cwd=top,
        env=environment(page, folder),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=None if os.environ.get("KRM_MANUAL_SLOW") else 300,
    )
    ran = [(step, log.read_text()) for step, log in zip(steps, logs, strict=True) if log.exists()]
    story = "".join(f"--- {step.name}\n{output}" for step, output in ran)
    assert result.returncode == 0, f"{page} ended with {result.returncode}\n{story}{result.stderr}"
    for step, output in ran:
        for expected in step.prints:
            assert shows(output, expected), f"{step.name} printed something else:\n{output}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_checked, blocks(page)))])
def test_a_reader_can_follow(page, tmp_path):
    follow(page, tmp_path)


@pytest.mark.parametrize("skipped", [skip for page in PAGES for skip in skips(page)], ids=str)
def test_a_block_that_cannot_run_here(skipped):
    pytest.skip(": ".join(skipped))
