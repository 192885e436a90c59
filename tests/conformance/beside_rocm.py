"""Runs Kermes and AMD's HIP in one process, in either order, with and without user queues.

Usage: beside_rocm.py BUILD_DIR
"""

import ctypes
import subprocess
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path

import hip

# The machine, who starts first, and the path that Kermes must then take.
CASES = [
    ("--no-user-queues", "hip", "cs"),
    ("--no-user-queues", "hip-loaded", "cs"),
    ("--kernel=6.1", "hip", "cs"),
    ("--kernel=7.0", "hip", "userq"),
    ("--kernel=7.0", "kermes", "userq"),
]


def check(status: int) -> None:
    if status:
        sys.exit(f"a call gave {status}")


def start_hip() -> Callable[[int], int]:
    """Returns a function that passes a word through the GPU."""
    library, memory = ctypes.CDLL(str(hip.LIBRARY)), c_void_p()
    check(library.hipMalloc(byref(memory), c_size_t(4)))

    def round_trip(word: int) -> int:
        result = c_uint32()
        check(library.hipMemsetD32(memory, word, c_size_t(1)))
        check(library.hipMemcpyDtoH(byref(result), memory, c_size_t(4)))
        return result.value

    return round_trip


def start_kermes(build: Path, path: str) -> Callable[[int], int]:
    library = ctypes.CDLL(str(build / "runtime/libkermes.so"))
    device, stream, memory = c_void_p(), c_void_p(), c_void_p()
    check(library.krm_device_open(0, None, byref(device)))
    library.krm_device_get_info.restype = ctypes.POINTER(c_char_p)
    taken = library.krm_device_get_info(device)[1].decode()
    if taken != path:
        sys.exit(f"Kermes took {taken}")
    check(library.krm_stream_create(device, None, byref(stream)))
    check(library.krm_malloc(device, c_size_t(4), byref(memory)))

    def round_trip(word: int) -> int:
        result = c_uint32()
        check(library.krm_fill(stream, memory, word, c_size_t(4)))
        check(library.krm_copy(stream, byref(result), memory, c_size_t(4)))
        return result.value

    return round_trip


def use_both(build: Path, first: str, path: str) -> int:
    if first == "hip-loaded":
        ctypes.CDLL(str(hip.LIBRARY))
    if first == "hip":
        runtimes = [start_hip(), start_kermes(build, path)]
    else:
        runtimes = [start_kermes(build, path), start_hip()]
    return int(any(runtimes[word % 2](word) != word for word in range(1, 9)))


def main(build: Path) -> int:
    hip.install()
    failed = 0
    for machine, first, path in CASES:
        sim = [str(build / "tools/krm"), "sim", machine, "--"]
        status = subprocess.run(
            [*sim, sys.executable, __file__, str(build), first, path], timeout=300
        )
        print(
            "FAIL" if status.returncode else "ok  ", f"{machine}, {first} first, Kermes on {path}"
        )
        failed += bool(status.returncode)
    print(f"{len(CASES) - failed} passed, {failed} failed, 0 skipped")
    return int(failed > 0)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    sys.exit(use_both(folder, *sys.argv[2:]) if len(sys.argv) > 2 else main(folder))
