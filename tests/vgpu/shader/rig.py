"""rig.h for the scripts that compare the shader cores with other projects' data."""

import ctypes

DENORMALS_KEPT = 0xF << 16


class Rig:
    """Runs bare machine code. `library` is the build's libshader-rig-python.so."""

    def __init__(self, library: str) -> None:
        self.c = ctypes.CDLL(library)
        self.c.rig_buffer.restype = ctypes.c_void_p
        self.c.rig_buffer.argtypes = [ctypes.c_size_t]
        self.c.rig_clean.restype = ctypes.c_bool
        self.c.rig_clean.argtypes = [ctypes.c_void_p]
        self.c.rig_run_code.restype = ctypes.c_void_p
        self.c.rig_run_code.argtypes = [
            *(ctypes.c_char_p, ctypes.c_bool, ctypes.c_char_p, ctypes.c_size_t),
            *(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint32, ctypes.c_bool),
        ]

    def buffer(self, data: bytes) -> int:
        address: int = self.c.rig_buffer(len(data))
        ctypes.memmove(address, data, len(data))
        return address

    def run(
        self,
        target: str,
        code: bytes,
        threads: int,
        data: bytes,
        mode: int = DENORMALS_KEPT,
        check: bool = True,
    ) -> bytes:
        """Runs on a target such as gfx1100-32, with s[0:1] pointing to a pointer to `data`."""
        chip, lanes = target.split("-")
        self.c.rig_reset()
        address = self.buffer(data)
        argument = self.buffer(address.to_bytes(8, "little"))
        result = self.c.rig_run_code(
            chip.encode(), lanes == "32", code, len(code), threads, argument, mode, check
        )
        if not self.c.rig_clean(result):
            raise RuntimeError("the virtual GPU reported a violation")
        return ctypes.string_at(address, len(data))
