"""The fences in the core's AArch64 machine code. `./dev aarch64` runs that code."""

import re
import subprocess

from conftest import ROOT

LETTERS = {"dmb oshst": "S", "dmb oshld": "L", "stlr w": "h", "stlr x": "p", "ldar x": "t"}


# A launch as it is shipped, and the inline functions that every other path goes through.
SOURCE = """
#include "runtime/launch.c"
void ring(krm_queue *queue, uint32_t *end) { krm_submit_to_ring(queue, end); }
void ring_aql(krm_queue *queue, uint32_t header) { krm_submit_aql_slots(queue, 1, header); }
bool look(krm_timeline *timeline, uint64_t value) { return krm_timeline_reached(timeline, value); }
"""


def test_fences_stand_where_linux_s_writel_and_readl_have_them():
    """Each letter is a fence, an ordered store of a header or a pointer, or an ordered load."""
    headers = ["-isystem/usr/aarch64-linux-gnu/include", "-idirafter/usr/include"]
    headers += [f"-I{ROOT / name}" for name in (".", "include", "base/shim", "/usr/include/libdrm")]
    options = ["--target=aarch64-linux-gnu", "-std=c17", "-D_GNU_SOURCE", "-O2", "-S", "-o", "-"]
    command = ["clang-22", *options, *headers, "-xc", "-"]
    text = subprocess.run(command, input=SOURCE, check=True, capture_output=True, text=True).stdout
    shapes = {
        name: "".join(LETTERS[x] for x in re.findall("|".join(LETTERS), body.replace("\t", " ")))
        for name, body in re.findall(r"^(\w+):(.*?)^\.Lfunc_end", text, re.MULTILINE | re.DOTALL)
    }
    assert (shapes["ring"], shapes["ring_aql"], shapes["look"]) == ("SpSp", "ShSpSp", "tL")
    for launch in (shapes["krm_launch"], shapes["krm_launch_ex"]):
        assert "ShSpS" in launch and "SpSp" in launch and not re.search("[^S][hp]", launch), launch
