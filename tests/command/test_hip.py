"""Our libamdhip64, `krm hip`, and whole programs from `krm cc`."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

SOURCES = ROOT / "tests/hip"
CHIP = ("--chip", "gfx942")


class Rig:
    def __init__(self, build, directory):
        self.krm, self.directory = build / "tools/krm", directory

    def run(self, *command, status=0, **variables):
        result = subprocess.run(
            command,
            cwd=self.directory,
            env=os.environ | {"KRM_CACHE_DIR": str(self.directory / "cache")} | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def cc(self, *arguments, **options):
        return self.run(self.krm, "cc", *CHIP, *arguments, **options)

    def sim(self, *command, gpus=1, **options):
        sim = [self.krm, "sim", *CHIP, f"--gpus={gpus}", "--report=report.json", "--"]
        return self.run(*sim, *command, **options)

    def counted(self, what):
        return json.loads((self.directory / "report.json").read_text())[what]

    def write(self, name, text):
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_text(text)

    def link_to_rocm_6(self, output, *inputs):
        """Links to a library of ROCm's name and versions, each of whose calls ends the program."""
        versions = ROOT / "bindings/hip/exports.map"
        names = re.findall(r"(\w*hip\w+);", versions.read_text())
        self.write("rocm/stub.s", "".join(f".globl {name}\n{name}: ud2\n" for name in names))
        stub = ["-Wl,-soname,libamdhip64.so.6,-z,noexecstack", f"-Wl,--version-script={versions}"]
        self.run("clang-22", "-shared", "rocm/stub.s", *stub, "-o", "rocm/libamdhip64.so.6")
        path = f"-Wl,--disable-new-dtags,-rpath,{self.directory}/rocm:{self.directory}"
        self.run("clang++-22", *inputs, "rocm/libamdhip64.so.6", path, "-o", output)


@pytest.fixture
def rig(build, tmp_path):
    return Rig(build, tmp_path)


def test_a_rocm_6_program_gets_the_answers_of_amds_library(rig):
    rig.cc("-c", "-O0", SOURCES / "conformance.hip")
    rig.cc(SOURCES / "module.device.c", "-o", "module.co")
    rig.link_to_rocm_6("program", "conformance.o")
    output = rig.sim(rig.krm, "hip", "--", "./program", "module.co", KRM_PATH="kfd").stdout
    assert output == (SOURCES / "answers.txt").read_text()
    assert (
        "0 calls or libraries are missing" in rig.run(rig.krm, "hip", "--check", "program").stderr
    )


def test_what_amds_library_cannot_be_asked(rig):
    rig.cc(SOURCES / "beyond.cu", "-o", "beyond")
    rig.sim("./beyond", "cuda", "callbacks", "pool", "graphs", "threads", "mapping", "cooperative")
    rig.sim("./beyond", "held_queue", "temporaries")
    rig.sim("./beyond", "two_gpus", "graphs", gpus=2)
    assert rig.sim("./beyond", "unfinished").stdout == "said 5\n"
    rig.sim("./beyond", "leaving", status=3)
    assert rig.sim("./beyond", "lacking").stderr.count("hipMallocArray is not supported") == 1
    assert "number > 0" in rig.sim("./beyond", "assertion").stderr
    fault = rig.sim("./beyond", "fault", status=70, KRM_PATH="kfd")
    assert (fault.stdout, fault.stderr.count("kermes hip:")) == ("survived\n", 1)

    def devices(**variables):
        return rig.sim("./beyond", "devices", gpus=2, **variables).stdout.split()

    both, second = devices(), devices(HIP_VISIBLE_DEVICES="1,7,0")
    assert (both[0], second[0]) == ("2", "1") and both[1] != second[1]
    assert devices(CUDA_VISIBLE_DEVICES="") == ["0"]


def test_random_commands_keep_cudas_order(rig):
    rig.cc(SOURCES / "orders.cu", "-o", "orders")
    rig.sim("./orders", "1", "1500", KRM_PATH="kfd")


def test_rebuilding_removes_barriers(rig):
    source = SOURCES / "independent.hip"
    rig.cc(source, "-o", "ours")
    headers = [f"-isystem{ROOT}/include{name}" for name in ("", "/kermes/cuda")]
    as_hipcc = ["-nogpuinc", "-nogpulib", "--offload-arch=gfx942", "-O2", *headers]
    rig.run("clang++-22", *as_hipcc, "-include", "kermes/cuda/prelude.h", "-c", source)
    rig.link_to_rocm_6("theirs", "independent.o")

    def barriers(*command):
        rig.sim(*command, KRM_PATH="kfd")
        assert rig.counted("dispatches") == 20
        return rig.counted("barriers")

    assert barriers("./ours") == 0
    assert barriers("./ours", "dependent") == 19
    assert barriers(rig.krm, "hip", "--", "./theirs") == 19


MAKEFILE = """
FLAGS = -O2 -m64 -std=c++11 -arch=sm_80 -gencode arch=compute_80,code=[compute_80,sm_80] \\
  -lineinfo --use_fast_math -Xcompiler -Wall,-fPIC -Xptxas -v -Werror reorder --threads=0 \\
  -Itoolkit -I 'my é' -Dlanes=3 -MMD
app: main.o plain.o libtwo.a
\t$(NVCC) $(FLAGS) -o $@ main.o plain.o last.c -L. -ltwo -lcudart -Xlinker -z,now
%.o: %.cu
\t$(NVCC) $(FLAGS) -c $<
plain.o: plain.cpp
\t$(NVCC) $(FLAGS) -c $< -o $@
libtwo.a: two.cu
\t$(NVCC) $(FLAGS) -lib $< -o $@
-include main.d
"""
SHARED_HEADER = """
template <int N> __global__ void add(int *to) { *to += N * lanes; }
static __device__ int own = OWN;
static __global__ void add_own(int *to) { *to += own; }
"""


def test_an_nvcc_makefile(rig):
    rig.write("Makefile", MAKEFILE)
    rig.write("toolkit/cuda_runtime.h", "#error NVIDIA's header was found first\n")
    rig.write("my é/kernels.cuh", SHARED_HEADER)
    launches = '#include "kernels.cuh"\n'
    launches += "void %s(int *to) { add<1><<<1, 1>>>(to); add_own<<<1, 1>>>(to); }\n"
    rig.write("two.cu", "\ufeff#define OWN 200\r\n" + launches % "two")
    rig.write("last.c", "#include <cuda_runtime.h>\nint last(void) { return cudaGetLastError(); }")
    rig.write(
        "plain.cpp",
        "#include <assert.h>\n#include <cuda_runtime.h>\n"
        "int *make() { int *p; assert(!cudaMallocManaged(&p, 4)); *p = 0; return p; }",
    )
    rig.write(
        "main.cu",
        "#define OWN 10\n"
        + launches % "one"
        + 'void two(int *); extern "C" int last(); int *make();'
        "int main() { register int *p = make(); one(p); two(p); cudaDeviceSynchronize();"
        '  printf("%d %d", *p, last()); }',
    )
    make = ["make", f"NVCC={rig.krm} cc {' '.join(CHIP)}"]
    assert rig.run(*make).stderr == ""
    assert rig.sim("./app").stdout == "216 0"
    rig.run(*make, "-q")
    rig.write("my é/kernels.cuh", SHARED_HEADER)
    rig.run(*make, "-q", "main.o", status=1)
    # Code for another chip is named, and is no crash.
    elsewhere = rig.run(rig.krm, "sim", "--chip=gfx1100", "--", "./app")
    assert elsewhere.stdout == "0 209" and "gfx1100" in elsewhere.stderr


# Each null stream here is the thread's own, so all of it is captured.
PLUGIN = """
#include <hip/hip_runtime.h>
__global__ void set(int *to) { *to = 7; }
extern "C" int run()
{
    int *out, *brief;
    hipGraph_t graph;
    hipGraphExec_t exec;
    hipHostMalloc(&out, 4);
    hipStreamBeginCapture(0, hipStreamCaptureModeGlobal);
    hipMallocAsync(&brief, 4, 0);
    set<<<1, 1>>>(brief);
    hipMemcpyPeerAsync(out, 0, brief, 0, 4, 0);
    hipFreeAsync(brief, 0);
    hipStreamEndCapture(hipStreamPerThread, &graph);
    hipGraphInstantiate(&exec, graph);
    hipGraphLaunch(exec, 0);
    hipStreamSynchronize(hipStreamPerThread);
    return hipGetLastError() ? -1 : *out;
}
"""


def test_a_library_is_opened_and_closed(rig):
    rig.write("plugin.cpp", PLUGIN)
    rig.cc("-shared", "-fgpu-default-stream=per-thread", "plugin.cpp", "-o", "plugin.so")
    script = """if True:
        import ctypes, _ctypes, os
        for _ in range(2):
            plugin = ctypes.CDLL("./plugin.so")
            assert plugin.run() == 7
            _ctypes.dlclose(plugin._handle)
        # As Triton does.
        hip, found = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"]), ctypes.c_void_p()
        assert not hip.hipGetProcAddress(b"hipDrvLaunchKernelEx", ctypes.byref(found), 700, 0, 0)
        assert ctypes.CDLL("libamdhip64.so")._handle == hip._handle
    """
    rig.sim(rig.krm, "hip", "--", sys.executable, "-S", "-c", script)


def test_check_lists_what_a_program_and_its_libraries_miss(rig):
    rig.write("helper.c", "int hipMallocArray(void); int help(void) { return hipMallocArray(); }")
    rig.write("gone.c", "int hipblasCreate(void) { return 0; }")
    calls = ("hipFree", "hipIpcGetMemHandle", "help", "hipblasCreate")
    declarations = "".join(f"int {name}(void);" for name in calls)
    rig.write("main.c", f"{declarations} int main(void) {{ return {'() + '.join(calls)}(); }}")
    rig.link_to_rocm_6("libhelper.so", "-shared", "-xc", "helper.c", "-xnone")
    rig.run("clang-22", "-shared", "gone.c", "-o", "libgone.so")
    rig.link_to_rocm_6("a program", "-xc", "main.c", "-L.", "-lhelper", "-lgone", "-xnone")
    (rig.directory / "libgone.so").unlink()
    assert rig.run(rig.krm, "hip", "--check", "./a program", status=1).stdout.splitlines() == [
        "./a program: hipIpcGetMemHandle",
        f"{rig.directory}/libhelper.so: hipMallocArray",
        "./a program: needs libgone.so, which is not found",
    ]
    assert "imports no HIP call" in rig.run(rig.krm, "hip", "--check", "true").stderr
    assert "not a program" in rig.run(rig.krm, "hip", "--check", "main.c", status=2).stderr
    rig.run(rig.krm, "hip", "--", "sh", "-c", "exit 3", status=3)
    rig.run(rig.krm, "hip", status=2)


def test_a_failed_build_loses_nothing(rig):
    rig.write("app", "old")
    rig.write("wrong.cu", "__global__ void k() { nonsense; }")
    rig.write("unlinked.cc", "void absent(); int main() { absent(); }")
    assert "wrong.cu:1:" in rig.cc("wrong.cu", "-o", "app", status=1).stderr
    assert "absent" in rig.cc("unlinked.cc", "-o", "app", status=1).stderr
    assert "among the sources" in rig.cc("wrong.cu", "-o", "./wrong.cu", status=2).stderr
    assert "one at a time" in rig.cc("-c", "wrong.cu", "unlinked.cc", "-o", "app", status=2).stderr
    assert "needs a value" in rig.cc("wrong.cu", "-Xcompiler", status=2).stderr
    assert (rig.directory / "app").read_text() == "old"
    assert not list(rig.directory.glob("app?*"))


def test_an_installation_keeps_the_library_to_itself(rig, build):
    rig.run("meson", "install", "-C", build, "--no-rebuild", "--destdir", rig.directory / "a b")
    (rig.krm,) = rig.directory.rglob("bin/krm")
    (home,) = {library.parent for library in rig.directory.rglob("libamdhip64*")}
    assert home.parts[-2:] == ("kermes", "hip")
    libraries = {"LD_LIBRARY_PATH": str(home.parents[1])}
    rig.cc(SOURCES / "independent.hip", **libraries)
    rig.sim(rig.krm, "hip", "--", "./a.out", **libraries)
    assert str(home) in rig.run("ldd", "a.out").stdout
