"""krm inspect, against LLVM's own tools and on objects that stock clang made."""

import json
import random
import re
import subprocess

import pytest
from conftest import ROOT

SOURCE = """#include <kermes/device.h>
KRM_KERNEL(256) light(float *out, const float *in, char scale) { *out = *in * scale; }
KRM_KERNEL(128) tiled(float *out, int n) {
    KRM_SHARED float tile[12000];
    tile[krm_thread_index(0)] = *out;
    krm_barrier();
    *out = tile[n];
}
KRM_KERNEL(128) heavy(float *out) { __asm__ volatile("" ::: "v200"); *out = 1; }
__attribute__((amdgpu_num_vgpr(24))) KRM_KERNEL(256) spilling(volatile float *data) {
    float kept[48];
    data += krm_thread_index(0);
    _Pragma("unroll") for (int i = 0; i < 48; i++) kept[i] = data[i];
    _Pragma("unroll") for (int i = 0; i < 48; i++) data[i] = kept[47 - i];
}
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def clang(tmp_path):
    def run(chip, *flags, source=SOURCE, name="k.co"):
        (tmp_path / "k.c").write_text(source)
        output_of(
            *("clang-22", "--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib", "-O2"),
            *("-ffreestanding", "-std=c23", "-I", ROOT / "include", *flags),
            *(tmp_path / "k.c", "-o", tmp_path / name),
        )
        return tmp_path / name

    return run


@pytest.fixture
def inspect(krm):
    def run(*arguments):
        result = krm("inspect", "--json", *arguments, sim=None)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["objects"]

    return run


def by_name(items):
    return {item["name"]: item for item in items}


@pytest.mark.parametrize("chip", ["gfx1030", "gfx1100", "gfx1201", "gfx90a", "gfx942"])
def test_resources_match_what_llvm_reports(clang, inspect, chip):
    (described,) = inspect(clang(chip))
    assert (described["target"], described["why_not_loadable"]) == (chip, None)
    kernels = by_name(described["kernels"])
    assembly = clang(chip, "-S", name="k.s").read_text()
    reports = re.findall(r"^(\w+): +; @.*?; Kernel info:(.*?); COMPUTE", assembly, re.M | re.S)
    assert len(reports) == len(kernels) == 4
    for name, report in reports:
        figures = {key: int(value) for key, value in re.findall(r"; (\w+): (\d+)", report)}
        kernel = kernels[name]
        assert kernel["vgprs"] == figures.get("TotalNumVgprs", figures["NumVgprs"])
        assert kernel["sgprs"] == figures["TotalNumSgprs"]
        assert kernel["lds_bytes"] == figures["LDSByteSize"]
        assert kernel["scratch_bytes"] == figures["ScratchSize"]
        assert kernel["occupancy"]["waves_per_simd"] == figures["Occupancy"]
        assert kernel["effects"]["why_unknown"]["reason"] == "no-note"
    limits = {name: kernel["occupancy"]["limited_by"] for name, kernel in kernels.items()}
    assert limits == {"light": [], "tiled": ["lds"], "heavy": ["vgprs"], "spilling": []}
    assert kernels["spilling"]["vgpr_spills"] > 0 == kernels["light"]["vgpr_spills"]
    assert [(a["kind"], a["offset"], a["size"]) for a in kernels["light"]["arguments"]] == [
        ("global_buffer", 0, 8),
        ("global_buffer", 8, 8),
        ("by_value", 16, 1),
    ]


@pytest.mark.parametrize(
    ("chip", "flags", "refusal"),
    [
        ("gfx1030", ["-mwavefrontsize64"], None),
        ("gfx11-generic", [], None),
        ("gfx950", ["-c", "-ffunction-sections"], None),
        ("gfx90a:xnack+", [], "xnack"),
        ("gfx1201", ["-mcode-object-version=4"], "version 4"),
        ("gfx906", [], "drives only"),
        ("gfx1010", [], "drives only"),
    ],
)
def test_instructions_match_objdump(clang, inspect, chip, flags, refusal):
    path = clang(chip, *flags)
    (described,) = inspect(path)
    assert described["target"] == chip
    assert (
        refusal in described["why_not_loadable"] if refusal else not described["why_not_loadable"]
    )
    assert by_name(described["disassembly"]).keys() == by_name(described["kernels"]).keys()
    wave = ["--mattr=+wavefrontsize64"] * ("-mwavefrontsize64" in flags)
    for function in described["disassembly"]:
        listing = output_of(
            "llvm-objdump-22", *wave, f"--disassemble-symbols={function['name']}", path
        )
        expected = re.findall(r"^\t(.*?) *// (\w+): ([0-9A-F ]*[0-9A-F])", listing, re.M)
        found = function["instructions"]
        assert "s_endpgm" in [i["text"].strip() for i in found]
        assert [(i["text"].strip(), i["address"], i["words"]) for i in found] == [
            (text, int(address, 16), words) for text, address, words in expected[: len(found)]
        ]


def test_occupancy_follows_the_launch(clang, inspect):
    path = clang("gfx11-generic")

    def occupancy(kernel, *options):
        (described,) = inspect(path, "--kernel", kernel, *options)
        assert [function["name"] for function in described["disassembly"]] == [kernel]
        found = described["kernels"][0]["occupancy"]
        return found["waves_per_simd"], found["limited_by"]

    assert occupancy("light", "--shared", "65536") == (4, ["lds"])
    assert occupancy("light", "--shared", "65537") == (0, ["lds"])
    assert occupancy("light", "--threads", "257") == (0, ["block size"])
    assert occupancy("heavy", "--chip", "gfx1100") == (7, ["vgprs"])
    assert occupancy("heavy", "--chip", "gfx1102") == (4, ["vgprs"])


def test_bundles(build, inspect):
    plain = inspect(build / "tests/loader/plain.bundle")
    assert {"gfx1100", "gfx942", "gfx11-generic"} <= {described["target"] for described in plain}
    assert inspect(build / "tests/loader/zstd3.bundle") == plain
    (chosen,) = inspect(build / "tests/loader/plain.bundle", "--chip", "gfx1102")
    assert chosen["target"] == "gfx11-generic"


def test_a_kernel_without_metadata(build, inspect):
    (described,) = inspect(build / "tests/loader/bare.gfx1100.co")
    assert described["target"] == "gfx1100"
    assert described["kernels"] and all(kernel["vgprs"] for kernel in described["kernels"])
    assert by_name(described["kernels"]).keys() <= by_name(described["disassembly"]).keys()


def test_text(krm, tmp_path):
    (tmp_path / "k.c").write_text(SOURCE + "KRM_KERNEL(64) chase(int **p) { **p = 1; }\n")
    assert (
        krm("cc", "--no-cache", "--chip", "gfx1100", "k.c", "-o", "é k.co", sim=None).returncode
        == 0
    )
    text = krm("inspect", "é k.co", sim=None).stdout
    for expected in (
        "target gfx1100",
        "writes argument 0",
        "reads argument 1",
        "unknown: loaded-pointer at k.c:16",
        "pass the pointer as an argument",
        "observable volatile at k.c:1",
        "48000 bytes of LDS",
        "limited by vgprs",
        "s_endpgm",
    ):
        assert expected in text
    with open(tmp_path / "é k.co") as piped:
        short = krm("inspect", "--no-code", "-", sim=None, stdin=piped).stdout
    assert text.startswith(short) and "s_endpgm" not in short


def test_names_stay_text(clang, krm, inspect):
    path = clang("gfx1100")
    path.write_bytes(path.read_bytes().replace(b"light", b'\x1b["\xff%'))
    assert '?["?%' in by_name(inspect(path)[0]["kernels"])
    assert "\x1b" not in krm("inspect", path, sim=None).stdout


def test_each_reason_is_explained_and_documented():
    explained = re.findall(
        r'^    \{"([a-z-]+)",', (ROOT / "tools/inspect/effects.c").read_text(), re.M
    )
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/effects.md").read_text(), re.M)
    assert len(explained) > 20 and set(explained) <= set(documented)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.co"], 1, "No such file"),
        (["."], 1, "Is a directory"),
        (["/dev/null"], 1, "not a code object"),
        (["/bin/sh"], 1, "not an AMD GPU code object"),
        (["k.co", "--kernel", "absent"], 1, 'no kernel "absent"'),
        (["k.co", "--chip", "gfx9999"], 2, 'no chip "gfx9999"'),
        (["k.co", "--threads", "-1"], 2, "whole number"),
        ([], 2, "usage:"),
    ],
)
def test_bad_input(clang, krm, arguments, status, message):
    clang("gfx1100")
    result = krm("inspect", "--json", *arguments, sim=None)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_damage_never_crashes(build, krm, tmp_path):
    generator = random.Random(1)
    whole = (build / "tests/loader/named_gfx1100.co").read_bytes()
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(12):
            damaged[generator.randrange(len(whole))] = generator.randrange(256)
        (tmp_path / "k.co").write_bytes(damaged)
        result = krm("inspect", "--json", "k.co", sim=None, errors="replace")
        assert result.returncode == 1 or json.loads(result.stdout)["objects"]
