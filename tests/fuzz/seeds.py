"""Each fuzz target's first inputs: the build's own outputs, or files made here."""

import json
import math
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import packet_seeds

NOTED_OBJECT = "tests/runtime/ordering.gfx1100.co"


def built(build: Path, *names: str) -> list[bytes]:
    return [(build / "tests" / name).read_bytes() for name in names]


def small_objects(build: Path) -> list[bytes]:
    return built(
        build,
        "loader/bare.gfx1030.co",
        "loader/named_gfx11-generic.co",
        "loader/named_gfx90a_sramecc_on_xnack-.co",
        "runtime/sgprs.gfx942.co",
        "runtime/undefined.gfx1201.co",
        "trace/batches.gfx942.co",
    )


def code_objects(build: Path) -> list[bytes]:
    larger = ["ordering.gfx1100", "unlinked.gfx1100", "linked_pair.gfx1030", "preload.gfx950"]
    return small_objects(build) + built(build, *(f"runtime/{name}.co" for name in larger))


def note_bodies(elf: bytes) -> Iterator[bytes]:
    (table,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    for header in range(table, table + 64 * count, 64):
        kind, offset = struct.unpack_from("<4xI16xQ", elf, header)
        if kind == 7:
            name_bytes, size = struct.unpack_from("<II", elf, offset)
            yield elf[offset + 12 + (name_bytes + 3) // 4 * 4 :][:size]


def notes(build: Path) -> Iterator[bytes]:
    for elf in [(build / NOTED_OBJECT).read_bytes(), *small_objects(build)]:
        for body in note_bodies(elf):
            yield from (body, body + bytes(-len(body) % 8))
    yield b"\x92\x01\x91\x96\xa0\xc4\x08" + bytes(8) + b"\x90\x90\xc0\xc0"  # an empty name


def bundle_of(entries: dict[str, bytes]) -> bytes:
    ids = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in entries]
    table, offset = b"", 32 + sum(24 + len(each) for each in ids)
    for each, contents in zip(ids, entries.values(), strict=True):
        table += struct.pack("<3Q", offset, len(contents), len(each)) + each
        offset += len(contents)
    return b"".join(
        [b"__CLANG_OFFLOAD_BUNDLE__", struct.pack("<Q", len(ids)), table, *entries.values()]
    )


def bundles(build: Path) -> Iterator[bytes]:
    yield from built(build, "loader/zstd2.bundle", "loader/zstd3.bundle", "loader/fitted.bundle")
    targets = ["gfx11-generic", "gfx1100", "gfx942_xnack_on", "gfx942"]
    objects = {target: built(build, f"loader/named_{target}.co")[0] for target in targets}
    headers = bundle_of({target: elf[:64] for target, elf in objects.items()})
    for plain in (headers, bundle_of({"gfx1100": objects["gfx1100"]})):
        yield plain
        stream = zlib.compress(plain)
        yield b"CCOB" + struct.pack("<HHIIQ", 2, 0, 24 + len(stream), len(plain), 0) + stream
        # One raw block of zstd has no checksum, so changes to it reach the bundle inside.
        stream = b"\x28\xb5\x2f\xfd\x00\x58" + struct.pack("<I", len(plain) << 3 | 1)[:3] + plain
        yield b"CCOB" + struct.pack("<HHQQQ", 3, 1, 32 + len(stream), len(plain), 0) + stream


def imports(_: Path) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "hip.c": "void hipFree(void) {} void hipInit(void) {}",
            "hip.map": "hip_4.2 { hipFree; }; hip_6.0 { hipInit; };",
            "user.c": "void hipFree(), hipInit(); void f(void) { hipFree(); hipInit(); }",
        }
        for name, text in files.items():
            Path(folder, name).write_text(text)
        link = ["clang-22", "-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noseparate-code", "-o"]
        hip = ["libamdhip64.so", "hip.c", "-Wl,--version-script=hip.map"]
        for rest in (hip, ["user.so", "user.c", "-L.", "-lamdhip64"]):
            subprocess.run(link + rest, cwd=folder, check=True)
        yield Path(folder, "user.so").read_bytes()


def arrays(_: Path) -> Iterator[bytes]:
    for version, kind, fortran, shape in [
        (1, "<f2", False, (3, 4)),
        (1, ">f4", True, (2, 3, 2)),
        (2, "|i1", True, (33, 2, 3, 2)),
        (3, "<V2", True, (2, 35)),
        (1, ">f2", False, ()),
        (1, "<f8", False, (0,)),
    ]:
        header = repr({"descr": kind, "fortran_order": fortran, "shape": shape}).ljust(80).encode()
        length = struct.pack("<H" if version == 1 else "<I", len(header))
        data = bytes(i % 251 for i in range(math.prod(shape) * int(kind[2])))
        yield b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def safetensors_of(shapes: dict[str, list[int]], kind: str) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * int(kind[-2:]) // 8
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + bytes(end)


def safetensors(_: Path) -> Iterator[bytes]:
    for kind in ("F16", "BF16", "F32", "I64"):
        whole = safetensors_of({"a": [2, 3], "b": [], "c": [0, 4], "d": [1] * 8}, kind)
        yield from (whole, bytes(8) + whole[8:])
    yield b"version https://git-lfs.github.com/spec/v1\n"


def models(_: Path) -> Iterator[bytes]:
    layer = {"input_layernorm": [2], "post_attention_layernorm": [2], "self_attn.o_proj": [2, 8]}
    layer |= {f"self_attn.{each}_proj": [8, 2] for each in "qkv"}
    layer |= {f"mlp.{each}_proj": [2, 2] for each in ("gate", "up", "down")}
    shapes = {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()}
    shapes |= {f"model.layers.0.self_attn.{each}_proj.bias": [8] for each in "qkv"}
    shapes |= {
        "model.embed_tokens.weight": [3, 2],
        "model.norm.weight": [2],
        "lm_head.weight": [3, 2],
    }
    sizes = {"num_hidden_layers": 1, "hidden_size": 2, "intermediate_size": 2, "vocab_size": 3}
    sizes |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
    llama3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    llama3 |= {"original_max_position_embeddings": 8192}
    index = json.dumps({"weight_map": dict.fromkeys(shapes, "model.safetensors")})
    cases: list[tuple[str, dict[str, object], list[str]]] = [
        ("llama", {"rope_scaling": llama3, "rms_norm_eps": 1e-5}, ['{"eos_token_id": [1, 2]}', ""]),
        ("mistral", {"sliding_window": 16, "rope_theta": 1e6, "eos_token_id": 2}, ["", index]),
        ("llama", {"rms_norm_eps": 1e39}, ["", ""]),
        ("qwen2", {"rope_parameters": {"type": "linear", "factor": 2}}, ["", ""]),
        ("llama", {"tie_word_embeddings": True, "mlp_bias": True, "hidden_act": "silu"}, ["", ""]),
    ]
    for family, more, others in cases:
        texts = "\f".join([json.dumps({"model_type": family, **sizes, **more}), *others, ""])
        yield texts.encode() + safetensors_of(shapes, "BF16")


def tunings(_: Path) -> Iterator[bytes]:
    text = (
        "kermes-tuning 1\n"
        "gemm gfx1100 96 fp16 fp16 mk nk 1 64x64x64 128x128 measured 1200\n"
        "# a comment\n"
        "gemm gfx942 304 e4m3fnuz q4_k km kn 4294967295 1x4096x14336 skinny modelled 7\n"
    )
    yield text.encode()
    yield text.replace("measured", "modelled").replace("\n", "\r\n").encode("utf-8-sig")


def constants(_: Path) -> Iterator[bytes]:
    chips = {"gfx1100": {"clock_mhz": 2000.5, "sample_instructions": 1000}, "gfx942": {}}
    yield json.dumps({"version": 1, "chips": chips}).encode("utf-8-sig")


def log_of(command: list[str | Path], variable: str, *program: str | Path) -> bytes:
    """The log goes when the command ends, so a shell inside it takes a copy."""
    with tempfile.TemporaryDirectory() as folder:
        keep = ["sh", "-c", f'"$@" && cp "${variable}" log', "-", *program]
        subprocess.run([*command, "--", *keep], cwd=folder, check=True, capture_output=True)
        log = Path(folder, "log").read_bytes()
    return log[: struct.unpack_from("<Q", log)[0]]


def logs(build: Path) -> Iterator[bytes]:
    krm = build.resolve() / "tools/krm"
    traced = [build.resolve() / "tests/trace" / name for name in ("traced", "batches.gfx942.co")]
    sim: list[str | Path] = [krm, "sim", "--chip=gfx942"]
    trace: list[str | Path] = [krm, "trace", "-o", "t.json", "--packets", "p.txt"]
    yield log_of(trace, "KRM_TRACE_LOG", *sim, "--", *traced)
    yield log_of([*sim, "--trace", "t.json"], "KRM_SIM_TRACE_LOG", *traced)
    yield from packet_seeds.logs()


TARGETS: dict[str, Callable[[Path], Iterable[bytes]]] = {
    "code_object": code_objects,
    "inspect": lambda build: [*small_objects(build), *bundles(build)][:-2],
    "locate": lambda build: small_objects(build) + built(build, "runtime/unoptimised.gfx1100.co"),
    "notes": notes,
    "bundle": bundles,
    "imports": imports,
    "npy": arrays,
    "safetensors": safetensors,
    "model": models,
    "tuning": tunings,
    "constants": constants,
    "engines": lambda _: packet_seeds.queue_plans(),
    "trace": logs,
}
