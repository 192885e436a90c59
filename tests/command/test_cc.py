"""`krm cc`, checked against clang, lld and ninja."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT, unbundle

KERNEL = "#include <kermes/device.h>\nKRM_KERNEL(64) k(int *out) { *out = 7; }\n"
CHIP = ("--chip", "gfx1100")


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def instructions(file):
    found = re.findall(r"^\t(.*?) *//", output_of("llvm-objdump-22", "-d", file), re.MULTILINE)
    assert "s_endpgm" in found
    # We keep waits in loops that clang may drop, which moves what follows them.
    moved = ("s_wait", "s_nop", "s_delay", "s_cbranch", "s_branch", "s_code_end")
    return [line for line in found if not line.startswith(moved)]


@pytest.fixture
def cc(krm, tmp_path):
    (tmp_path / "k.c").write_text(KERNEL)

    def run(*arguments, status=0, sim=None, env=None, **options):
        settings = {"KRM_CACHE_DIR": str(tmp_path / "cache")} | (env or {})
        result = krm("cc", *arguments, sim=sim, env=settings, **options)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.mark.parametrize("flags", [["-O3"], ["-O1"], ["-O2", "-fno-slp-vectorize", "-mcumode"]])
def test_the_code_is_clangs(cc, tmp_path, flags):
    source = [ROOT / "kernels/attention/attention_kernel.c", "-I", ROOT, "-I", ROOT / "include"]
    source += flags
    source += ["-DELEMENT=KRM_ELEMENT_F16", "-D", "HEAD_SIZE=64"]
    cc("--chip", "gfx1201", *source, "-o", "ours.co")
    clang = ["clang-22", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-nogpulib", "-std=c23"]
    clang += ["-mllvm", "-amdgpu-codegenprepare-mul24=0"]
    output_of(*clang, "-ffreestanding", *source, "-o", tmp_path / "clangs.co")
    assert instructions(tmp_path / "ours.co") == instructions(tmp_path / "clangs.co")


def test_attention_loads_its_mask_into_whole_registers(build, krm):
    """A load into half of one is what LLVM 22 can miscompile."""
    bundles = list(build.glob("kernels/attention*_64.bundle"))
    assert bundles
    for bundle in bundles:
        code = krm("inspect", "--chip", "gfx1100", bundle, sim=None).stdout
        assert "v_wmma" in code
        assert "_d16" not in code


def test_the_quick_link_agrees_with_lld(cc, tmp_path):
    (tmp_path / "k.c").write_text(
        "static int zeros[99], seven = 7;\n"
        '[[gnu::noinline]] static int f(int i) { return zeros[i]++ + seven++ + "abc"[i]; }\n'
        + "".join(
            f"[[clang::amdgpu_kernel]] void k{i}(int *p) {{ *p = f(*p); }}\n" for i in range(9)
        )
    )
    cc(*CHIP, "k.c", "-o", "quick.co")
    cc(*CHIP, "k.c", "-o", "k.o", "--unlinked")
    output_of("ld.lld-22", "-shared", "k.o", "-o", "lld.co", cwd=tmp_path)
    assert b"Linker: " not in (tmp_path / "quick.co").read_bytes()

    def facts(name):
        command = ["llvm-readelf-22", "--wide", tmp_path / name]
        assert not subprocess.run([*command, "--all"], capture_output=True, check=True).stderr
        symbols = output_of(*command, "--hash-symbols")
        exported = set(re.findall(r"(\d+ \w+ +GLOBAL \w+) +\d+ (\S+)", symbols))
        segments = re.findall(r"LOAD .* ([RWE ]{3}) 0x1000", output_of(*command, "--segments"))
        return exported, set(segments), output_of(*command, "--notes").split("NT_AMDGPU")[1]

    assert facts("quick.co") == facts("lld.co")
    assert len(facts("quick.co")[0]) == 18


def test_clangs_bundler_reads_a_bundle(cc, tmp_path):
    chips = ["gfx1100", "gfx942:xnack-", "gfx12-generic"]
    cc("--chip", ",".join(chips[:2]), f"--offload-arch={chips[2]}", "k.c", "-o", "k.bundle")
    for chip in chips:
        unbundle(tmp_path / "k.bundle", chip, tmp_path / "part.co")
        cc(f"-mcpu={chip}", "k.c", "-oalone.co", "--no-cache")
        assert (tmp_path / "part.co").read_bytes() == (tmp_path / "alone.co").read_bytes()


def test_ninja_follows_the_dependency_file(build, cc, tmp_path):
    header = tmp_path / "a é#$.h"
    header.write_text("")
    (tmp_path / "k.c").write_text(f'#include "{header.name}"\n' + KERNEL)
    (tmp_path / "build.ninja").write_text(
        f"rule cc\n  command = '{build}/tools/krm' cc --no-cache --chip gfx1100 -MD -MP $in"
        " -o $out\n  depfile = k.d\nbuild k.co: cc k.c\n"
    )
    assert "no work" not in output_of("ninja", cwd=tmp_path)
    assert "no work" in output_of("ninja", cwd=tmp_path)
    os.utime(header, (2**32, 2**32))
    assert "no work" not in output_of("ninja", cwd=tmp_path)


def test_standard_streams(cc):
    text = cc(*CHIP, "-", "-S", "-o", "-", input=KERNEL).stdout
    assert "v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v1, 7" in text
    ir = cc(*CHIP, "k.c", "--emit-llvm", "-o", "-").stdout
    assert "v1, 7" in cc(*CHIP, "-x", "ir", "-", "-S", "-o", "-", input=ir).stdout


def test_it_is_the_same_under_sim(cc, tmp_path):
    cc(*CHIP, "k.c", "-o", "inside.co", "--no-cache", sim=())
    cc(*CHIP, "k.c", "-o", "outside.co", "--no-cache")
    assert (tmp_path / "inside.co").read_bytes() == (tmp_path / "outside.co").read_bytes()
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("env", "place"),
    [({"XDG_CACHE_HOME": "x", "HOME": "h"}, "x/kermes"), ({"HOME": "h"}, "h/.cache/kermes")],
)
def test_the_cache_is_among_the_users(cc, tmp_path, env, place):
    paths = {name: str(tmp_path / value) for name, value in env.items()}
    cc(*CHIP, "k.c", "-o", "k.co", env={"KRM_CACHE_DIR": "", "XDG_CACHE_HOME": ""} | paths)
    assert len(list((tmp_path / place).glob("?/" + "?" * 32))) == 1


@pytest.mark.parametrize("flags", [[], ["--debug"]])
def test_a_hit_does_not_depend_on_where_it_was_compiled(build, cc, tmp_path, flags):
    source = tmp_path / "below/k.c"
    source.parent.mkdir()
    source.write_text(KERNEL.replace("int *", "volatile int *"))
    command = [build / "tools/krm", "cc", *CHIP, source, *flags, "-o", "first.co"]
    output_of(*command, cwd=source.parent, env=os.environ | {"KRM_CACHE_DIR": tmp_path / "cache"})
    cc(*CHIP, source, *flags, "-o", "again.co")
    cc(*CHIP, source, *flags, "-o", "fresh.co", "--no-cache")
    assert (tmp_path / "again.co").read_bytes() == (tmp_path / "fresh.co").read_bytes()


def test_defines_leave_the_prelude_alone(cc, tmp_path):
    (tmp_path / "k.cu").write_text("static_assert(twice(width) + n == 1281 && !defined_gone);")
    (tmp_path / "first.h").write_text("#ifndef gone\nenum { defined_gone = n - 1 };\n#endif\n")
    defines = ["-Dwidth=640", "-Dn", "-Dtwice(v)=2*v", "-Dgone", "-Ugone", "-Dpath=\\", "-Werror"]
    cc(*CHIP, "k.cu", *defines, "-include", "first.h", "-o", "k.co")


def test_a_failure_loses_nothing(cc, tmp_path):
    (tmp_path / "k.co").write_text("old")
    (tmp_path / "-").write_text("mine")
    (tmp_path / "bad.c").write_text("#warning first\nint x = y;\n")
    errors = cc(*CHIP, "bad.c", "-o", "k.co", "-MD", status=1).stderr
    assert re.search(r"bad.c:1:2: warning: first.*bad.c:2:9: error: ", errors, re.DOTALL)
    assert "among the sources" in cc(*CHIP, "k.c", "-o", "./k.c", status=1).stderr
    cc(*CHIP, "k.c", "-g", "-o", "by lld.co")
    kept = {name: (tmp_path / name).read_text() for name in ("k.co", "k.c", "-")}
    assert kept == {"k.co": "old", "k.c": KERNEL, "-": "mine"}
    assert not (tmp_path / "k.d").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("k.c -o k.co", "--chip is missing"),
        ("--chip gfx1100 k.c", "-o is missing"),
        ("--chip gfx1100 k.c -o", "-o needs a value"),
        ("--chip gfx1100 k.c k.c -o k.co", "one at a time"),
        ("--chip gfx9999 k.c -o k.co", 'no chip "gfx9999"'),
        ("--chip gfx1100 k.c -o k.co -x fortran", 'no language "fortran"'),
        ("--chip gfx1100 k.c -o k.co --timeout soon", "not a whole number"),
        ("--chip gfx1100 k.c -o k.co --nonsense", "--nonsense"),
        ("--chip gfx1100 k.c -o k.co -c", "-c is not supported"),
        ("--chip gfx1100 k.c -o k.co -fsave-optimization-record", "is not supported"),
        ("--chip gfx1100 k.c -o k.co -mllvm=-nonsense", "does not take -mllvm -nonsense"),
    ],
)
def test_wrong_usage(cc, arguments, words):
    assert words in cc(*arguments.split(), status=2).stderr


def test_an_installation_works_wherever_it_is_moved(build, tmp_path):
    output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", tmp_path / "staged")
    root = (tmp_path / "staged").rename(tmp_path / "moved é")
    (program,) = root.rglob("bin/krm")
    (worker,) = root.rglob("kermes/kermes-compiler")
    libraries = worker.parents[1]
    env = {"LD_LIBRARY_PATH": str(libraries), "KRM_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "k.cu").write_text("__global__ void k(float *p) { *p = tanhf(*p); }")

    def run(*arguments):
        command = [program, *(arguments or ["cc", *CHIP, "k.cu", "-o", "k.co", "-MD"])]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert run().returncode == 0
    assert "moved" in (tmp_path / "k.d").read_text()
    assert str(ROOT) not in (tmp_path / "k.d").read_text().replace(str(tmp_path), "")
    # The cache must not outlive the compiler that filled it.
    shutil.copy("/bin/false", worker)
    assert "worker ended" in run().stderr
    worker.unlink()
    assert "worker is missing" in run().stderr
    for library in libraries.glob("libkermes-compiler*"):
        library.unlink()
    assert "-Dcompiler=enabled" in run().stderr
    assert run("--version").returncode == 0


@pytest.mark.parametrize(("language", "lanes"), [("cuda", 32), ("hip", 64)])
def test_the_language_sets_the_warp_size(cc, tmp_path, language, lanes):
    (tmp_path / "k.cpp").write_text(f"static_assert(warpSize == {lanes});")
    cc("--chip", "gfx942", "-x", language, "k.cpp", "-o", "k.co")
