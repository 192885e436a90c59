"""What the compilers made of the shipped kernels and libraries, read with LLVM's own tools."""

import functools
import platform
import re
import subprocess

import pytest
from conftest import ROOT, unbundle


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


# What each target multiplies with, in fp16 and in bf16.
MULTIPLIES = {
    "gfx10-3-generic": ("v_dot2c_f32_f16", "v_fmac_f32_dpp"),
    "gfx11-generic": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "gfx12-generic": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
    "gfx90a": ("v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k"),
    "gfx9-4-generic": ("v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16"),
    "gfx942": ("v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16"),
    "gfx950": ("v_mfma_f32_16x16x32_f16", "v_mfma_f32_16x16x32_bf16"),
}


def is_bundle(file):
    """A kernel for one chip is a plain code object."""
    return not file.read_bytes().startswith(b"\x7fELF")


@functools.cache
def targets_of(bundle):
    if is_bundle(bundle):
        listed = output_of("clang-offload-bundler-22", "--list", "--type=o", f"--input={bundle}")
    else:
        listed = output_of("llvm-readelf-22", "--notes", bundle)
    targets = re.findall(r"--(gfx.*)", listed)
    assert set(targets) <= set(MULTIPLIES)
    return targets


@pytest.fixture(scope="module", params=MULTIPLIES)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def kernels(build, target, tmp_path_factory):
    """Each of the target's code objects in libkermes-ops, by name."""
    library = build / "kernels/libkermes-ops.so"
    names = re.findall(r" krm_code_(\w+)", output_of("llvm-nm-22", library))
    folder = tmp_path_factory.mktemp(target)
    targets = {name: targets_of(build / f"kernels/{name}.bundle") for name in names}
    files = {name: folder / f"{name}.co" for name in names if target in targets[name]}
    for name, file in files.items():
        built = build / f"kernels/{name}.bundle"
        if is_bundle(built):
            unbundle(built, target, file)
        else:
            file.write_bytes(built.read_bytes())
    embedded = library.read_bytes()
    assert files
    assert sum(map(len, targets.values())) == embedded.count(b"\x7fELF\x02\x01\x01\x40")
    assert all(file.read_bytes() in embedded for file in files.values())
    return files


def modern(mnemonic):
    """RDNA3's spelling of an older chip's load or store."""
    mnemonic = mnemonic.replace("ds_read", "ds_load").replace("ds_write", "ds_store")
    return mnemonic.replace("dwordx4", "b128").replace("dwordx2", "b64")


@functools.cache
def disassemble(file):
    text = output_of("llvm-objdump-22", "-d", file)
    lines = re.findall(r"^\t(\w+)(.*?)// ([0-9A-F]+):", text, re.MULTILINE)
    return [(int(address, 16), modern(name), operands) for name, operands, address in lines]


def loops(instructions):
    for address, name, operands in instructions:
        if name.startswith(("s_cbranch", "s_branch")) and int(operands) >= 1 << 15:
            start = address + 4 + 4 * (int(operands) - (1 << 16))
            yield [name for at, name, _ in instructions if start <= at <= address]


def test_no_kernel_spills_or_uses_scratch(kernels):
    for name, file in kernels.items():
        notes = output_of("llvm-readelf-22", "--notes", file)
        fields = dict(re.findall(r"\.(\w+): +(\w+)", notes))
        for field in ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size"):
            assert fields[field] == "0", (name, field)
        assert fields["uses_dynamic_stack"] == "false", name
        mnemonics = {mnemonic for _, mnemonic, _ in disassemble(file)}
        assert "s_endpgm" in mnemonics
        spills = [m for m in mnemonics if m.startswith(("scratch_", "flat_", "v_writelane"))]
        assert not spills, name


def test_gemm_loops_multiply_and_copy_no_registers(kernels, target):
    if target == "gfx10-3-generic":
        pytest.skip("its long loop is laid out around other code, which hides its extent")
    for name, file in kernels.items():
        if not re.match("gemm_b?f16", name):
            continue
        multiply = MULTIPLIES[target]["bf16" in name]
        main = [x for x in loops(disassemble(file)) if "buffer_load_b128" in x]
        loop = min((x for x in main if any(m.startswith(multiply) for m in x)), key=len)
        assert not [x for x in loop if x.startswith(("v_accvgpr", "global_"))], name
        first, *_, last = (i for i, x in enumerate(loop) if x.startswith(multiply))
        # A transposing store copies its address.
        copies = sum(x.startswith(("v_mov", "v_dual_mov")) for x in loop[first:last])
        assert copies <= 4, name


def cache_bits(instructions, mnemonic):
    return {
        tuple(re.findall(r"\b(?:[gds]lc|sc[01]|scope:\w+)", operands))
        for _, name, operands in instructions
        if name == mnemonic
    }


def test_a_split_gemm_hands_over_its_parts_as_the_compiler_would(kernels):
    """The virtual GPU cannot see a stale part. LLVM chose the bits for the counter's accesses."""
    if "gemm_f16_128" not in kernels:
        pytest.skip("these chips each have GEMM kernels of their own")
    code = disassemble(kernels["gemm_f16_128"])
    plain = {()}
    assert cache_bits(code, "global_load_b64") != plain
    for access in ("load", "store"):
        counter, parts = (
            cache_bits(code, name) - plain
            for name in (f"global_{access}_b64", f"buffer_{access}_b128")
        )
        assert parts == counter, access
    text = "\n".join(name + operands for _, name, operands in code)
    arrival = text.split("global_atomic_cmpswap")[0].rsplit("global_load_b64", 1)[1]
    stores_done = r"s_waitcnt_vscnt null, 0|s_wait_storecnt 0"
    if "v_mfma" in text:  # CDNA counts them with its loads
        stores_done = r"vmcnt\(0\)"
    assert re.search(f"({stores_done}).*s_barrier", arrival, re.DOTALL)


def test_attention_reads_whole_strips_between_its_multiplications(kernels, target):
    """The compiler may gather the reads ahead of them all, and then it runs out of registers."""
    for name, file in kernels.items():
        if not name.startswith("attention"):
            continue
        mnemonics = [mnemonic for _, mnemonic, _ in disassemble(file)]
        multiply = MULTIPLIES[target]["bf16" in name]
        if target.startswith("gfx9"):
            multiply = multiply.replace("16x16x16", "32x32x8").replace("16x16x32", "32x32x16")
        places = [i for i, m in enumerate(mnemonics) if m.startswith(multiply)]
        between = mnemonics[places[0] : places[-1]]
        steps = [m for m in between if m.startswith((multiply, "ds_load"))]
        assert {m for m in steps if m.startswith("ds_")} == {"ds_load_b128"}, name
        reads = "".join("r" if m.startswith("ds_") else " " for m in steps).split()
        assert max(map(len, reads)) <= 8, name


@pytest.mark.parametrize(
    "target", [x for x in MULTIPLIES if x != "gfx9-4-generic"], indirect=True, scope="module"
)
def test_two_backward_blocks_fit_in_a_compute_unit(kernels, target):
    """The larger RDNA chips have 1,536 registers for eight waves; the compiler assumes fewer."""
    sizes = {"gfx11-generic": (32, 64, 96, 128), "gfx12-generic": (32, 64, 96)}
    sizes |= dict.fromkeys(("gfx10-3-generic", "gfx90a", "gfx942", "gfx950"), (32, 64))
    for name in (f"backward_{x}_{size}" for x in ("f16", "bf16") for size in sizes[target]):
        notes = output_of("llvm-readelf-22", "--notes", kernels[name])
        fields = dict(re.findall(r"\.(\w+): +(\w+)", notes))
        assert int(fields["vgpr_count"]) <= (192 if re.match("gfx1[12]", target) else 128), name
        assert int(fields["group_segment_fixed_size"]) <= 32768, name


@functools.cache
def member_offset(library, structure, member):
    text = output_of("llvm-dwarfdump-22", f"--name={structure}", "--show-children", library)
    pattern = rf'\("{member}"\)(?:\n +DW_AT.*)*?\n +DW_AT_data_member_location\s+\((\w+)\)'
    return int(re.search(pattern, text)[1], 0)


def with_shared_tails(lines):
    """The compiler may let two paths share their last store, by a jump that follows a fence."""
    index = {line.split(":")[0].strip(): i for i, line in enumerate(lines)}
    for before, line in zip(["", *lines], lines, strict=False):
        jump = "sfence" in before and re.search(r"\tjmp\t0x(\w+)", line)
        yield from lines[index[jump[1]] :][:2] if jump else [line]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 code")
@pytest.mark.parametrize(
    ("function", "rings"), [("krm_launch", 2), ("krm_launch_ex", 2), ("krm_queue_submit", 1)]
)
def test_a_store_fence_precedes_the_write_pointer_and_the_doorbell(build, function, rings):
    """A launch rings for PM4 and for AQL. Debug information says which pointer is which."""
    library = build / "runtime/libkermes.so"
    hardware = member_offset(library, "krm_queue", "hardware")
    pointers = {
        hardware + member_offset(library, "krm_hardware_queue", member): letter
        for member, letter in [("write_pointer", "W"), ("doorbell", "D")]
    }
    code = output_of(
        "llvm-objdump-22", "--no-show-raw-insn", f"--disassemble-symbols={function}", library
    )
    shape, held = "", {}
    for line in with_shared_tails(code.splitlines()):
        if load := re.search(r"\tmovq\t(0x\w+)\(%(?!rsp)\w+\), (%\w+)$", line):
            held[load[2]] = pointers.get(int(load[1], 16))
        elif store := re.search(r"\tmovq\t%\w+, \((%\w+)\)$", line):
            shape += held.pop(store[1], None) or ""
        elif "sfence" in line:
            shape += "F"
    assert re.fullmatch(f"(FWFD){{{rings},}}", shape), shape


@pytest.mark.parametrize(
    ("library", "headers"),
    [
        ("runtime/libkermes.so", ["kermes.h", "launch.h", "graph.h", "interop.h"]),
        ("kernels/libkermes-ops.so", ["ops.h", "ops/*.h"]),
        ("compiler/libkermes-compiler.so", ["compiler.h"]),
    ],
)
def test_libraries_export_their_header_and_nothing_else(build, library, headers):
    files = [file for header in headers for file in (ROOT / "include/kermes").glob(header)]
    text = "".join(file.read_text() for file in files)
    declared = set(re.findall(r"^KRM_API .*?(krm_\w+)\(", text, re.MULTILINE))
    exported = output_of("llvm-nm-22", "-D", "--defined-only", "-j", build / library)
    assert set(exported.split()) == declared


def test_the_steering_kernel_is_what_its_comments_say():
    source = (ROOT / "queues/steering.c").read_text()
    lines = re.findall(r"^ +((?:0x[0-9A-F]{8}, +)+)/\* (.*) \*/$", source, re.MULTILINE)
    assert lines[-1][1] == "s_endpgm"
    held = b"".join(
        int(word, 16).to_bytes(4, "little") for words, _ in lines for word in words.split(",")[:-1]
    )
    listing = subprocess.run(
        ["llvm-mc-22", "-triple=amdgcn", "-mcpu=gfx9-4-generic", "-show-encoding"],
        input="\n".join(text for _, text in lines),
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    encodings = ",".join(re.findall(r"encoding: \[(.*)\]", listing))
    assert held == bytes(int(byte, 16) for byte in encodings.split(","))
