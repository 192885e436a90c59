"""What `meson install` gives, and what other builds can make of the source tree.

tests/install has the checks that take minutes.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, amd_gpus

LIBRARIES = ["kermes", "kermes-ops", "kermes-compiler"]
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
LAUNCHED = "2 * 999 + 999 = 2997\n"


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def names(*options):
    return {line.split()[-1] for line in run("nm", *options).stdout.splitlines() if " " in line}


class Installation:
    """Somewhere other than the prefix that it was built for, and run with no environment."""

    def __init__(self, build, directory):
        run("meson", "install", "-C", build, "--no-rebuild", "--destdir", directory)
        (self.krm,) = directory.rglob("bin/krm")
        (self.lib,) = (file.parent for file in directory.rglob("libkermes.so"))
        self.prefix = self.krm.parents[1]
        self.include = self.prefix / "include"

    def flags(self, *arguments):
        env = os.environ | {"PKG_CONFIG_PATH": str(self.lib / "pkgconfig")}
        moved = f"--define-variable=prefix={self.prefix}"
        return shlex.split(
            run("pkg-config", moved, "--cflags", "--libs", *arguments, env=env).stdout
        )

    def sim(self, *command):
        return run(self.krm, "sim", "--", *command, env={}).stdout


@pytest.fixture(scope="module")
def installed(build, tmp_path_factory):
    return Installation(build, tmp_path_factory.mktemp("installed"))


def test_the_loader_sees_only_versioned_public_libraries(installed):
    version = run(installed.krm, "--version", env={}).stdout.split()[1]
    major = version.split(".")[0]
    ends = ["a", "so", f"so.{major}", f"so.{version}"]
    expected = {f"lib{name}.{end}" for name in LIBRARIES for end in ends}
    assert {file.name for file in installed.lib.iterdir()} == expected | {"kermes", "pkgconfig"}
    for name in LIBRARIES:
        assert (
            f"[lib{name}.so.{major}]"
            in run("readelf", "-d", installed.lib / f"lib{name}.so").stdout
        )
    assert (ROOT / "debian/changelog").read_text().startswith(f"kermes ({version})")


def test_everything_finds_its_libraries_within_the_installation(installed):
    files = [file for file in installed.prefix.rglob("*") if os.access(file, os.X_OK)]
    binaries = {file.resolve() for file in files if file.is_file()}
    assert len(binaries) >= 10
    for binary in binaries:
        ours = re.findall(r"lib(?:kermes|amdhip)\S* => (\S+)", run("ldd", binary, env={}).stdout)
        assert all(Path(path).is_relative_to(installed.prefix) for path in ours), binary


def test_the_debian_packages_share_out_every_file(installed):
    lists = (ROOT / "debian").glob("*.install")
    patterns = [line for file in lists for line in file.read_text().split()]
    within = installed.lib.relative_to(installed.prefix)
    patterns = [line.removeprefix("usr/").replace("lib/*", str(within), 1) for line in patterns]
    taken = [path for pattern in patterns for path in installed.prefix.glob(pattern)]
    for file in installed.prefix.rglob("*"):
        assert file.is_dir() or sum(map(file.is_relative_to, taken)) == 1, file


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_static_library_has_the_shared_one_s_names_and_no_others(installed, name):
    public = names("-D", "--defined-only", installed.lib / f"lib{name}.so")
    assert public and names("-g", "--defined-only", installed.lib / f"lib{name}.a") == public


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++17")])
def test_each_host_header_compiles_alone(installed, tmp_path, compiler, language, standard):
    sources = []
    for header in installed.include.rglob("*.h"):
        name = header.relative_to(installed.include)
        if Path(name.parts[1]).stem not in ("device", "tile"):
            sources.append(tmp_path / header.stem)
            sources[-1].write_text(f"#include <{name}>\n" * 2)
    assert len(sources) >= 12
    options = [f"-std={standard}", *STRICT, "-fsyntax-only", f"-I{installed.include}"]
    run(compiler, *options, "-x", language, *sources)


def test_the_kernel_headers_are_whole(installed):
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-ffreestanding"]
    source = "#include <kermes/device.h>\n#include <kermes/tile.h>\n"
    options = ["-std=c23", "-nostdlibinc", "-fsyntax-only", f"-I{installed.include}"]
    run("clang-22", *target, *options, "-xc", "-", input=source)


def test_a_program_built_with_pkg_config_launches_a_kernel(installed, tmp_path):
    code, program = tmp_path / "saxpy.co", tmp_path / "saxpy"
    kernel = shutil.copy(ROOT / "examples/saxpy_kernel.c", tmp_path)
    run(installed.krm, "cc", "--chip", "gfx1100", kernel, "-o", code, env={})
    run("gcc", ROOT / "examples/saxpy.c", *installed.flags("kermes"), "-o", program)
    assert installed.sim(program, code) == LAUNCHED


def test_a_static_program_may_use_every_private_name(installed, build, tmp_path):
    archives = [installed.lib / f"lib{name}.a" for name in LIBRARIES]
    public = names("-g", "--defined-only", *archives)
    private = {name for name in names("--defined-only", *archives) - public if name.isidentifier()}
    assert len(private) > 500
    clashes = tmp_path / "clashes.s"
    clashes.write_text(
        "".join(f".globl {name}\n{name}:\n" for name in private if name.startswith("krm_"))
        + '.section .note.GNU-stack, "", %progbits\n'
    )
    flags = installed.flags("--static", *LIBRARIES)
    flags = [f"-l:lib{flag[2:]}.a" if flag[2:] in LIBRARIES else flag for flag in flags]
    wanted = [f"-Wl,-u,{name}" for name in public]
    program = tmp_path / "saxpy"
    run("gcc", ROOT / "examples/saxpy.c", clashes, *wanted, *flags, "-o", program)
    assert "kermes" not in run("readelf", "-d", program).stdout.replace(str(installed.lib), "")
    assert installed.sim(program, build / "examples/saxpy.co") == LAUNCHED


@pytest.mark.parametrize("name", LIBRARIES)
def test_pkg_config_names_all_that_a_wholly_static_program_needs(installed, tmp_path, name):
    wanted = [f"-Wl,-u,{x}" for x in names("-g", "--defined-only", installed.lib / f"lib{name}.a")]
    flags = installed.flags("--static", name)
    run("gcc", "-static", ROOT / "examples/saxpy.c", *wanted, *flags, "-o", tmp_path / "saxpy")


def test_the_manual_page_has_all_that_help_says(installed):
    page = installed.prefix / "share/man/man1/krm.1"
    typeset = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page)
    assert not typeset.stderr
    text = " ".join(typeset.stdout.split())
    commands = re.findall(r"^  (\w+) ", run(installed.krm, "--help").stdout, re.MULTILINE)
    assert len(commands) >= 10
    for command in commands:
        said = run(installed.krm, command, "--help").stdout.removeprefix("usage:").replace("`", "")
        assert f"krm {command} {' '.join(said.split())}" in text


def test_a_part_that_is_left_out_is_named(build, tmp_path):
    smallest = Installation(build, tmp_path / "root")
    shutil.rmtree(smallest.lib / "kermes")
    for library in smallest.lib.glob("libkermes-compiler*"):
        library.unlink()
    np.save(tmp_path / "a.npy", np.ones((2, 2), np.float16))
    (tmp_path / "a.cu").write_text("int main() {}")
    asked = {
        "sim -- true": "vgpu",
        "cc --chip gfx1100 a.cu -o a.co": "compiler",
        "cc a.cu -o a": "compiler",
        "hip -- true": "hip",
        "trace -- true": "trace",
    } | ({} if amd_gpus() else {"gemm a.npy a.npy -o c.npy": "vgpu"})
    for command, option in asked.items():
        done = subprocess.run([smallest.krm, *command.split()], cwd=tmp_path, capture_output=True)
        assert done.returncode and f"-D{option}=enabled" in done.stderr.decode(), command


@pytest.fixture
def no_llvm(tmp_path):
    """An environment whose path has the system's GCC, and nothing of LLVM."""
    (tmp_path / "bin").mkdir()
    for tool in (
        "ar",
        "as",
        "cc",
        "ld",
        "meson",
        "ninja",
        "nm",
        "objcopy",
        "pkg-config",
        "python3",
        "readelf",
        "rm",
        "sed",
    ):
        (tmp_path / "bin" / tool).symlink_to(f"/usr/bin/{tool}")
    return {"PATH": str(tmp_path / "bin")}


def test_setup_says_what_is_missing(no_llvm, tmp_path):
    said = run("meson", "setup", tmp_path / "build", ROOT, env=no_llvm).stdout
    assert re.search(r"ops +: NO, it needs clang-22", said) and re.search(r"command *: YES", said)
    again = ["meson", "setup", "--reconfigure", tmp_path / "build", ROOT, "-Dops=enabled"]
    assert "-Dops cannot be built: it needs clang-22" in run(*again, status=1, env=no_llvm).stdout


def test_the_core_is_a_subproject_that_gcc_alone_builds(no_llvm, build, tmp_path):
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects/kermes").symlink_to(ROOT)
    shutil.copy(ROOT / "examples/saxpy.c", tmp_path)
    (tmp_path / "meson.build").write_text(
        "project('user', 'c')\n"
        "executable('shared', 'saxpy.c', dependencies: dependency('kermes', fallback: 'kermes'))\n"
        "executable('static', 'saxpy.c', dependencies: dependency('kermes', static: true))\n"
    )
    made = tmp_path / "build"
    run(
        "meson",
        "setup",
        made,
        tmp_path,
        "--force-fallback-for=kermes",
        "-Ddebug=false",
        env=no_llvm,
    )
    run("ninja", "-C", made, env=no_llvm)
    assert {file.name for file in made.rglob("*.so")} == {"libkermes.so"}
    for kind in ("shared", "static"):
        assert ("libkermes.so" in run("ldd", made / kind).stdout) == (kind == "shared")
        command = [build / "tools/krm", "sim", "--", made / kind, build / "examples/saxpy.co"]
        assert run(*command).stdout == LAUNCHED


def test_the_chips_option_offers_every_chip():
    table = (ROOT / "base/chips.c").read_text().split("others[]")[0]
    offered = re.findall(r"'(gfx\w+)'", (ROOT / "meson_options.txt").read_text())
    assert set(offered) == set(re.findall(r'\{"(gfx\w+)"', table))
    assert f"chips.length() == {len(offered)}" in (ROOT / "options/meson.build").read_text()
