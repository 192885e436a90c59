"""Installs the last commit from a clone and from the Debian packages, deletes the clone, and uses
both on a bare Debian system. The tests run in order, as root: `./dev fresh`."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
BUILD_AND_LAUNCH = """
krm cc --chip gfx1100 saxpy_kernel.c -o saxpy.co
cc saxpy.c $(pkg-config --cflags --libs kermes) -o saxpy
krm sim -- ./saxpy saxpy.co
"""
# The virtual GPU stands for the kernel, so its files are made first, by root.
OPEN_TO_ALL = (
    'chmod -R a+rX "$KRM_SIM_DIRECTORY" && chmod a+w "$KRM_SIM_DIRECTORY/run" && exec "$@"'
)
A, B = np.random.default_rng(1).integers(-4, 5, (2, 48, 48)).astype(np.float16)
PREFIX = "/opt/moved here"
EACH_KRM = pytest.mark.parametrize("krm", ["/usr/bin/krm", f"{PREFIX}/bin/krm"])


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, **options)
    said = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == status, said[-4000:]
    return done.stdout if options.get("stdin") else said


def supply(directory):
    directory.mkdir()
    np.save(directory / "a.npy", A)
    np.save(directory / "b.npy", B)
    for name in ("saxpy.c", "saxpy_kernel.c"):
        shutil.copy(ROOT / "examples" / name, directory)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds prefix/ and dist/, for one chip."""
    work = tmp_path_factory.mktemp("fresh")
    clone = work / "clone"
    run("git", "clone", ROOT, clone)
    options = [f"--prefix={work}/prefix", "-Dchips=gfx1100", "-Dpython=disabled"]
    run("meson", "setup", "build", *options, cwd=clone)
    run("meson", "install", "-C", "build", cwd=clone)
    compiler = clone / "build/compiler/worker/krm-cc"
    run("./dev", "deb", "-Dchips=gfx1100", f"-Dkrm_cc={compiler}", cwd=clone)
    (clone / "dist").rename(work / "dist")
    shutil.rmtree(clone)
    return work


class System:
    """The least that Debian installs, with no directory that an ordinary user can write."""

    def __init__(self, work):
        self.root, self.packages = work / "root", work / "dist"
        fields = ["--format", "$(CODENAME) $(REPO_URI)", "Origin: Debian", "Label: Debian"]
        release, mirror = run("apt-get", "indextargets", *fields).split()[:2]
        run("debootstrap", "--variant=minbase", release, self.root, mirror)
        shutil.copytree(work / "prefix", self.root / PREFIX[1:], symlinks=True)
        supply(self.root / "work")
        for name in ("tmp", "var/tmp", "run/lock", "dev/shm"):
            (self.root / name).chmod(0o755)

    def install(self, *names):
        """With this machine's apt, recommendations included. Returns all that is installed."""
        settings = {
            "Dir::State::status": self.root / "var/lib/dpkg/status",
            "Dir::State::extended_states": self.root / "var/lib/apt/extended_states",
            "Dir::Cache": self.root / "var/cache/apt",
            "Dir::Log": self.root / "var/log/apt",
            "DPkg::Options::": f"--root={self.root}",
            "APT::Install-Recommends": "kermes" in names,
        }
        if (ROOT / ".cache/apt").exists():
            settings["Dir::Etc::SourceParts"] = ROOT / ".cache/apt"
        apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        wanted = [next(self.packages.glob(f"{name}_*.deb"), name) for name in names]
        run(*apt, "install", "-y", *wanted, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
        return self.run("dpkg-query", "-W", "-f", "${Package}\n").split()

    def run(self, *command, **options):
        enter = ["unshare", "--mount-proc", f"--root={self.root}", "--wd=/work"]
        return run(*enter, *command, env={"PATH": "/usr/bin:/usr/sbin"}, **options)

    def confined(self, *command, **options):
        sim = ["/usr/bin/krm", "sim", "--", "sh", "-c", OPEN_TO_ALL, "-"]
        return self.run(*sim, *NOBODY, *command, **options)


@pytest.fixture(scope="module")
def system(work):
    return System(work)


def test_the_prefix_works_without_the_clone(work):
    supply(work / "user")
    (pkgconfig,) = (work / "prefix").rglob("pkgconfig")
    env = {"PATH": f"{work}/prefix/bin:/usr/bin", "PKG_CONFIG_PATH": str(pkgconfig)}
    here = {"cwd": work / "user", "env": env}
    gemm = ["krm", "gemm", "a.npy", "b.npy", "-o", "c.npy"]
    run(*gemm, **here)
    assert (np.load(work / "user/c.npy") == A @ B).all()
    assert "= 2997" in run("sh", "-ec", BUILD_AND_LAUNCH, **here)
    run("krm", "sim", "--chip", "gfx1151", "--", *gemm, **here)
    said = run("krm", "sim", "--chip", "gfx942", "--", *gemm, status=1, **here)
    assert "-Dchips=gfx1100,gfx942" in said


def test_a_deployment_needs_no_llvm(system):
    installed = system.install("libkermes0", "kermes")
    assert not [name for name in installed if "llvm" in name or "clang" in name or name == "gcc"]
    assert "amdhip" not in system.run("ldconfig", "-p")
    assert not list(system.root.glob("var/lib/dpkg/info/kermes.shlibs"))
    assert "kermes-vgpu" in system.run("krm", "sim", "--", "true", status=125)
    assert "kermes-compiler" in system.run("krm", "cc", "--help", status=1)


@EACH_KRM
def test_doctor_says_that_there_is_no_gpu(system, krm):
    assert "AMD GPU" in system.run(*NOBODY, krm, "doctor", status=1)


def test_the_user_has_nothing(system):
    system.install("kermes-vgpu")
    (worker,) = (system.root / PREFIX[1:]).rglob("kermes-compiler")
    worker.unlink()
    writable = "find / -path /proc -prune -o -type d -writable -print 2>/dev/null"
    script = f"id -u; printenv HOME; command -v cc clang-22; {writable}; true"
    assert system.confined("sh", "-c", script) == "65534\n"


@EACH_KRM
def test_gemm_runs_for_such_a_user(system, krm):
    # Its own pipe, since root's is closed to it.
    script = '"$0" gemm a.npy b.npy -o /dev/stdout | cat'
    result = system.confined("sh", "-c", script, krm, stdin=subprocess.DEVNULL)
    assert (np.load(io.BytesIO(result)) == A @ B).all()


@EACH_KRM
@pytest.mark.parametrize("command", ["doctor", "selftest"])
def test_the_checks_pass_for_such_a_user(system, krm, command):
    system.confined(krm, command)


def test_the_virtual_gpu_needs_one_writable_directory(system):
    sim = [*NOBODY, "krm", "sim", "--", "krm", "info"]
    assert "set TMPDIR" in system.run(*sim, status=125)
    (system.root / "dev/shm").chmod(0o1777)
    assert "gfx1100" in system.run(*sim)


def test_the_packages_build_a_program_that_launches_a_kernel(system):
    system.install("libkermes-dev", "kermes-compiler", "gcc", "pkgconf")
    assert "= 2997" in system.run("sh", "-ec", BUILD_AND_LAUNCH)
    shutil.copy(ROOT / "tests/hip/independent.hip", system.root / "work")
    system.run("sh", "-ec", "krm cc independent.hip -o whole && krm sim -- ./whole")
    system.run("krm", "gemm", "a.npy", "b.npy", "-o", "c.npy")
    assert (np.load(system.root / "work/c.npy") == A @ B).all()
