"""A sound packet of each kind, at the addresses that engines.c maps."""

import struct
from collections.abc import Iterator

PM4, SDMA, AQL = range(3)
KFD, USER, KERNEL_RING = range(3)
GFX1030, GFX1100, GFX1201, GFX90A, GFX942 = 0, 1, 4, 5, 6
DATA, VRAM, FLAG, SIGNAL = 0x4000, 0x5000, 0x4F00, 0x4F40
READS, WRITES = 0x023F0000 | VRAM, 0x033F0000 | VRAM
ALL = 0xFFFFFFFF


def pm4(opcode: int, *body: int) -> list[int]:
    return [0xC0000000 | len(body) - 1 << 16 | opcode << 8, *body]


# The input starts with these: an indirect buffer, and at dword 16 a kernel's descriptor.
BUFFER = [*pm4(0x37, 5 << 8 | 1 << 20, FLAG, 0, 1), *pm4(0x10, *[0] * 10)]
DESCRIPTOR = [0, 0, 0, 0, 256, *[0] * 8, 4, 8, 0]
CALL = pm4(0x3F, DATA, 0, len(BUFFER) | 1 << 23)


def pm4_streams(chip: int) -> Iterator[list[int]]:
    gfx9 = chip >= GFX90A
    registers = pm4(0x76, 0x204, 0, 0, 0, 64, 1, 1) + pm4(0x76, 0x20C, 0x40, 0)
    registers += pm4(0x76, 0x210, 0x50, 0, 0, 4) + pm4(0x76, 0x215, 0, ALL, ALL, 0x1001, ALL, ALL)
    registers += pm4(0x76, 0x22D if gfx9 else 0x228, 0)
    launch = registers + pm4(0x76, 0x240, READS, WRITES) + pm4(0x15, 1, 1, 1, 5)
    acquire = pm4(
        0x58, *([1 << 22, ALL, 255, 0, 0, 10] if gfx9 else [0, ALL, 255, 0, 0, 10, 0x380])
    )
    release = pm4(0x49, 0x514 | 1 << (15 if gfx9 else 21), 1 << 29 | 2 << 24, FLAG, 0, 1, 0, 0)
    wait = pm4(0x3C, 0x15, FLAG, 0, 1, ALL, 4)
    yield launch + pm4(0x46, 0x407) + acquire + pm4(0x16, DATA, 0, 5) + release
    yield wait + launch + pm4(0x93, 0x15, FLAG, 0, 1, 0, ALL, ALL, 4)
    yield pm4(0x50, 1 << 31, VRAM, 0, 0x6000, 0, 64) + pm4(
        0x50, 1 << 31 | 2 << 29, 7, 0, FLAG, 0, 4
    )
    yield pm4(0x40, 1 | 5 << 8, VRAM, 0, FLAG, 0) + pm4(0x1E, 15, FLAG, 0, 1, 0, 0, 0, 0) + CALL
    branch = pm4(0x3F, 0x302, FLAG, 0, ALL, ALL, 0, 0, DATA, 0, 16, DATA, 0, 16)
    yield pm4(0x22, FLAG, 0, 0, 2) + pm4(0x10, 0) + branch + pm4(0x23, 1 << 24 | 2) + pm4(0x10, 0)
    yield pm4(0xD1, 0, FLAG, 0, 0, 0) + pm4(0xD0, 0) + pm4(0x95, 0)


SDMA_STREAMS = [
    [1, 63, 0, VRAM, 0, 0x6000, 0, 11 | 2 << 30, VRAM, 0, 7, 60, 5, FLAG, 0, 1, 6, 0],
    [8 | 3 << 28 | 1 << 31, FLAG, 0, 1, ALL, 0x0FFF0004, 2, VRAM, 0, 1, 7, 7, 13 | 2 << 8, FLAG, 0],
    [
        1 | 4 << 8,
        VRAM,
        0,
        0,
        63 << 16 | 7 << 13,
        255,
        0x6000,
        0,
        0,
        63 << 16 | 7 << 13,
        255,
        1 << 16,
        1,
    ],
    [
        10 | 47 << 25,
        FLAG,
        0,
        1,
        0,
        0,
        0,
        0,
        0,
        0,
        4,
        DATA + 32,
        0,
        4,
        0,
        0,
        17 | 1 << 8,
        0,
        0,
        0,
        0,
    ],
]


def aql(*start: int) -> list[int]:
    return [*start, *[0] * (14 - len(start)), SIGNAL, 0]


def aql_launch(scratch: int) -> list[int]:
    return aql(
        2 | 0xB00 | 1 << 16, 64 | 1 << 16, 1, 64, 1, 1, scratch, 0, DATA + 64, 0, WRITES, READS
    )


AQL_STREAMS = [
    aql_launch(0) + aql_launch(16) + aql(3 | 0x1500, 0, FLAG + 8) + aql(5, 0, FLAG + 8),
    aql(1 << 16, *CALL, 10) + aql(2 << 16, 0, SIGNAL, 0, 0, 0, ALL, ALL, 2) + aql_launch(4096),
]


def dwords(values: list[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def plan(chip: int, *queues: tuple[int, int, list[int]]) -> bytes:
    header, packets = struct.pack("<I", chip), BUFFER + DESCRIPTOR
    for engine, owner, stream in queues:
        header += struct.pack("<4B2H", engine, owner, 31, 0, len(packets), len(stream))
        packets = packets + stream
    aql_state = [0x1001, 0, 0, 0, 0, VRAM, 0, 4096, 0, 64, 8, 0, 0, SIGNAL + 64, 0]
    return header + dwords(aql_state + packets)


def queue_plans() -> Iterator[bytes]:
    for chip, owner in [(GFX1030, KERNEL_RING), (GFX1100, USER), (GFX1201, KFD), (GFX942, KFD)]:
        streams = [(PM4, owner, each) for each in pm4_streams(chip)]
        streams += [(SDMA, owner, each) for each in SDMA_STREAMS]
        streams += [(AQL, KFD, each) for each in AQL_STREAMS]
        for first, second in zip(streams, streams[1:] + streams[:1], strict=True):
            yield plan(chip, first, second)


def logs() -> Iterator[bytes]:
    """Logs of `krm trace` that hold one record of packets. Formats are numbered PM4, AQL, SDMA."""
    packets_record = 7
    for kind, streams in enumerate([list(pm4_streams(GFX1100)), AQL_STREAMS, SDMA_STREAMS]):
        for stream in streams:
            body = dwords([0, 0, kind, len(stream), *stream, *[0] * (len(stream) % 2)])
            record = struct.pack("<II", 8 + len(body), packets_record) + body
            yield struct.pack("<3Q", 1 << 20, 0, 1) + record
