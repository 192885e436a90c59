"""krm trace and krm sim --trace, on real programs and on records from tests/trace/scripted.c."""

import json
import os
import random
import resource
import shutil
import signal
import sys
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from conftest import ROOT

LAUNCH, COPY, FILL, AWAIT, SIGNAL, REPLAY = range(6)
RAW, WAW, WAR, UNKNOWN, OBSERVABLE, HOST_MEMORY, AFTER_ORDERED, NEW_CODE = range(1, 9)
READS, WRITES = 1, 2
WAIT, WAIT_AND_INVALIDATE = 1, 7
PM4, AQL, SDMA = range(3)
MIB = 1 << 20


def command(name="", *spans, kind=LAUNCH, queue=0, cause=0, barrier=None, span=0, **rest):
    barrier = (WAIT_AND_INVALIDATE if cause else 0) if barrier is None else barrier
    form, dwords = rest.get("packets", (PM4, []))
    numbers = [kind, queue, barrier, cause, span]
    numbers += [rest.get(key, 0) for key in ("ordered", "value", "node")]
    numbers += [*rest.get("times", (0, 0)), len(spans)]
    numbers += [field for each in spans for field in (*each, 1)[:4]]
    numbers += [form, len(dwords), *dwords]
    return " ".join(f"{n:x}" for n in numbers).encode() + b" " + os.fsencode(name) + b"\n"


class Timeline:
    """A trace, checked against the rules by which Perfetto accepts slices and arrows."""

    def __init__(self, path):
        whole = json.loads(path.read_text())
        self.other = whole["otherData"]
        self.slices = [event for event in whole["traceEvents"] if event["ph"] == "X"]
        tracks = defaultdict(list)
        for each in self.slices:
            each["begin"] = round(each["ts"] * 1000)
            each["end"] = each["begin"] + round(each["dur"] * 1000)
            tracks[each["pid"], each["tid"], each["cat"] == "wake"].append(each)
        for track in tracks.values():
            track.sort(key=lambda each: each["begin"])
            assert all(a["end"] <= b["begin"] for a, b in pairwise(track))
        starts = {(each["pid"], each["tid"], each["begin"]): each for each in self.slices}
        ends = defaultdict(list)
        for event in whole["traceEvents"]:
            if event["ph"] in "sf" and event["cat"] == "barrier":
                at = starts[event["pid"], event["tid"], round(event["ts"] * 1000)]
                ends[event["id"], event["name"]].append(at)
        assert all(a["begin"] <= b["begin"] for a, b in ends.values())
        self.arrows = [(a["name"], b["name"], why) for (_, why), (a, b) in ends.items()]

    def of(self, category):
        return [each for each in self.slices if each["cat"] == category]


@pytest.fixture
def scripted(build):
    return build / "tests/trace/scripted"


@pytest.fixture
def record(krm, scripted, tmp_path):
    def run(commands, *options):
        arguments = ["trace", "-o", "t.json", *options, "--", scripted, "commands"]
        result = krm(*arguments, sim=None, input=b"".join(commands), text=False)
        assert result.returncode == 0, result.stderr
        return Timeline(tmp_path / "t.json"), result.stderr.decode()

    return run


def test_each_barrier_has_an_arrow_and_a_reason(record):
    x, y = 16 * MIB, 32 * MIB
    timeline, summary = record(
        [
            command("a", (x, 4 * MIB, WRITES)),
            command("bystander", (y, MIB, WRITES)),
            command("b", (y + MIB, 8, READS), (x, 8 * MIB, READS), cause=RAW, span=1),
            command("", (x + 512, 512, WRITES), kind=FILL, cause=WAR, barrier=WAIT),
            command("c", cause=UNKNOWN, ordered=UNKNOWN),
            command("d", (y, MIB, WRITES, 0), cause=AFTER_ORDERED),
            command("flushes", barrier=6, cause=NEW_CODE),
            command("e", (x, 1, READS), (y, MIB, WRITES, 0), cause=WAW, span=99),
        ]
    )
    assert timeline.arrows == [
        ("a", "b", "`b` reads the 4 MiB that `a` wrote"),
        ("b", "fill", "a fill overwrites the 512 bytes that `b` read"),
        ("fill", "c", "`c` has unknown effects"),
        ("c", "d", "`c` has unknown effects"),
        ("d", "e", "`e` overwrites the 1 MiB that `d` wrote"),
    ]
    assert [each["name"] for each in timeline.of("barrier")] == [why for *_, why in timeline.arrows]
    assert "5 barriers" in summary
    assert "2         -  `c` has unknown effects" in summary
    remedies = {each["kind"]: each["remedy"] for each in timeline.other["barriers"]}
    assert "give spans" in remedies["write-after-write"]
    assert "give spans" not in remedies["read-after-write"]


def test_an_event_and_a_graph_have_arrows(record):
    timeline, _ = record(
        [
            command("of a closed device", kind=SIGNAL, value=2),
            command("first", kind=SIGNAL, value=1),
            command("producer", times=(10, 50)),
            command("second", kind=SIGNAL, value=3),
            command("third", kind=SIGNAL, value=4),
            command(kind=AWAIT, queue=1, value=2),
            command("before", (0, 64, WRITES), queue=1, times=(60, 70)),
            command("", (0, 128, READS | WRITES), kind=REPLAY, queue=1, cause=RAW, times=(80, 200)),
            command("n1", (64, 64, WRITES), queue=1, node=1),
            command("n2", (0, 128, READS), queue=1, node=1, cause=RAW),
        ]
    )
    assert [arrow[:2] for arrow in timeline.arrows] == [
        ("second", "wait"),
        ("before", "graph"),
        ("n1", "n2"),
    ]
    (graph,) = timeline.of("graph")
    nodes = [each for each in timeline.of("kernel") if "graph" in each["args"]]
    assert [each["args"]["timed"] for each in nodes] == [False, False]
    assert all(graph["begin"] <= each["begin"] < graph["end"] for each in nodes)


@pytest.mark.parametrize("seed", range(3))
def test_the_culprit_is_the_last_command_to_conflict(record, seed):
    """A tracker that works byte by byte says which command each barrier is for."""
    rng = random.Random(seed)
    commands, expected = [], []
    writers, readers, finished = defaultdict(dict), defaultdict(dict), Counter()
    for number in range(1, 3000):
        queue, access = rng.randrange(2), rng.choice([READS, READS, WRITES])
        start, size = rng.randrange(60_000), rng.randrange(1, 20)
        touched = range(start, start + size)
        wrote = max(writers[queue].get(byte, 0) for byte in touched)
        read = max(readers[queue].get(byte, 0) for byte in touched)
        cause, barrier = 0, 0
        if wrote:
            cause, barrier = RAW if access == READS else WAW, WAIT_AND_INVALIDATE
            writers[queue].clear()
        elif access == WRITES and read > finished[queue]:
            cause, barrier = WAR, WAIT
        if cause:
            expected.append((f"k{wrote or read}", f"k{number}"))
            finished[queue] = number - 1
        (writers if access == WRITES else readers)[queue].update(dict.fromkeys(touched, number))
        times = (number * 100, number * 100 + rng.randrange(1, 2000))
        span = (start, size, access)
        commands.append(
            command(f"k{number}", span, queue=queue, cause=cause, barrier=barrier, times=times)
        )
    timeline, _ = record(commands)
    assert max(int(b[1:]) - int(a[1:]) for a, b in expected) > 128
    assert [arrow[:2] for arrow in timeline.arrows] == expected


def test_any_number_of_commands_may_overlap(record):
    timeline, _ = record([command("k", times=(10 + i, 5000 + i)) for i in range(300)])
    assert len(timeline.of("kernel")) == 300
    assert len({each["end"] for each in timeline.of("kernel")}) == 300


def test_names_stay_text(record):
    names = {
        'a"\\ é%s%n': 'a"\\ é%s%n',
        "\x1b[2J\t": "?[2J?",
        os.fsdecode(b"bad\xff"): "bad\ufffd",
        "_Z4stepPfi": "step(float*, int)",
        "x" * 5000: "x" * 5000,
    }
    timeline, summary = record([command(name, cause=UNKNOWN) for name in names])
    assert [each["name"] for each in timeline.of("kernel")] == list(names.values())
    assert all(f"`{name}` has unknown" in summary for name in names.values())


def test_packets_are_decoded(record, tmp_path):
    """The dwords are spelled out from Linux's nvd.h and sdma_v6_0_0_pkt_open.h, and from hsa.h."""
    pm4 = [0xC0004600, 0x407, 0xC0065800, 0, 0, 0, 0, 0, 0, 0x380]
    pm4 += [0xC0027602, 0x20C, 0x12, 0x34, 0xC0031502, 4, 2, 1, 0x8005, 0xC0031502, 1]
    aql = [0x10B02, 0x10040, 1, 128, 1, 1, 0, 512, 0x1000, 0, 0x2000, 0, 0, 0, 0, 0]
    sdma = [1, 4095, 0, 0x1000, 0, 0x2000, 1, 0]
    packets = {"p": (PM4, pm4), "q": (AQL, aql), "s": (SDMA, sdma)}
    record([command(name, packets=each) for name, each in packets.items()], "--packets", "p.txt")
    lines = (tmp_path / "p.txt").read_text().splitlines()
    assert [line.split(": ", 1)[1][0] for line in lines if line[0] != " "] == list(packets)
    assert [line.strip() for line in lines if line[0] == " "] == [
        "PM4  EVENT_WRITE CS_PARTIAL_FLUSH 00000407",
        "PM4  ACQUIRE_MEM GLK_INV GLV_INV GL1_INV",
        "PM4  SET_SH_REG PGM_LO=0x12 PGM_HI=0x34",
        "PM4  DISPATCH_DIRECT 4 x 2 x 1 initiator=0x8005",
        "PM4  not decoded: c0031502 00000001",
        "AQL  DISPATCH barrier acquire=agent release=agent threads=128 x 1 x 1 block=64 x 1 x 1 "
        "lds=512 scratch=0 kernel=0x1000 arguments=0x2000",
        "SDMA COPY from=0x1000 to=0x100002000 bytes=4096",
        "SDMA NOP",
    ]


def test_threads_children_and_a_crash_lose_nothing(krm, scripted, tmp_path):
    result = krm("trace", "-o", "t.json", "--", scripted, "crowd", sim=None)
    assert result.returncode == -signal.SIGKILL
    timeline = Timeline(tmp_path / "t.json")
    calls = Counter((each["pid"], each["tid"]) for each in timeline.of("call"))
    assert sorted(calls.values()) == [5000] * 7 + [5002]
    assert len({pid for pid, _ in calls}) == 2
    assert len(timeline.arrows) == 8 * 4999
    source = (ROOT / "tests/trace/scripted.c").read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(source) if "the last call" in text)
    assert f"never returned from die, at crowd (scripted.c:{line})" in result.stderr


def test_a_full_disk_cuts_the_trace_short_and_spares_the_program(krm, scripted):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 * MIB, 5 * MIB))

    arguments = ["trace", "-o", "/dev/stdout", "--", scripted, "many", "100000"]
    result = krm(*arguments, sim=None, preexec_fn=limit)
    assert result.returncode == 0
    assert "stops short" in result.stderr
    whole = json.loads(result.stdout)
    assert "stops short" in whole["otherData"]["warnings"][0]
    kernels = sum(each.get("cat") == "kernel" for each in whole["traceEvents"])
    assert 10_000 < kernels < 100_000


@pytest.mark.parametrize("seed", range(4))
def test_a_program_that_scribbles_on_the_log_still_gets_a_trace(krm, scripted, tmp_path, seed):
    rng = random.Random(seed)
    pokes = [(rng.randrange(400, 60_000), rng.randrange(256)) for _ in range(200)]
    poke = "".join(
        f"printf '\\{byte:o}' | dd of=$KRM_TRACE_LOG bs=1 seek={at} conv=notrunc status=none\n"
        for at, byte in pokes
    )
    program = ["sh", "-c", f'"$0" many 300; unset LD_PRELOAD\n{poke}', scripted]
    assert krm("trace", "-o", "t.json", "--", *program, sim=None).returncode == 0
    assert len(json.loads((tmp_path / "t.json").read_text())["traceEvents"]) > 100


def test_the_status_is_the_programs_and_nothing_is_left_behind(krm, tmp_path):
    (tmp_path / "t m p").mkdir()
    env = {"TMPDIR": str(tmp_path / "t m p")}
    result = krm("trace", "-o", "é t.json", "--", "sh", "-c", "exit 7", sim=None, env=env)
    assert (result.returncode, result.stdout) == (7, "")
    assert "nothing was recorded" in result.stderr
    assert Timeline(tmp_path / "é t.json").slices == []
    assert list((tmp_path / "t m p").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["-o", "t.json"], 2, "usage"),
        (["--wrong", "touch", "ran"], 2, "usage"),
        (["-o", "no/t.json", "touch", "ran"], 125, "no/t.json"),
        (["--packets", ".", "touch", "ran"], 125, "cannot write the packets"),
        (["-o", "/dev/full", "true"], 125, "could not write /dev/full"),
        (["no-such-program"], 127, "no-such-program"),
    ],
)
def test_mistakes_are_explained_before_the_run(krm, tmp_path, arguments, status, says):
    result = krm("trace", *arguments, sim=None)
    assert result.returncode == status
    assert says in result.stderr
    assert not (tmp_path / "ran").exists()


def test_a_program_in_an_odd_place_has_its_lines_named(krm, scripted, tmp_path):
    program = shutil.copy(scripted, tmp_path / "é: \x01 x")
    assert krm("trace", "-o", "t.json", program, "many", "2", sim=None).returncode == 0
    assert "(scripted.c:" in Timeline(tmp_path / "t.json").of("call")[0]["args"]["at"]


SMOOTH_READS = "`smooth` reads the 1 MiB that `square` wrote"
SQUARE_OVERWRITES = "`square` overwrites the 1 MiB that `smooth` read"


def between_kernels(timeline):
    return [arrow for arrow in timeline.arrows if {*arrow[:2]} <= {"square", "smooth"}]


@pytest.fixture
def batches(build):
    return [build / "examples/batches", build / "examples/batches.co"]


@pytest.mark.parametrize(
    ("way", "stalls", "reasons"),
    [
        ("slow", ["pageable-copy"], {SMOOTH_READS: 4}),
        ("better", [], {SMOOTH_READS: 4, SQUARE_OVERWRITES: 3}),
        ("best", [], {SMOOTH_READS: 1}),
    ],
)
def test_the_guide_is_true(krm, batches, tmp_path, way, stalls, reasons):
    result = krm("trace", "-o", "t.json", "--", *batches, way)
    assert result.returncode == 0, result.stderr
    timeline = Timeline(tmp_path / "t.json")
    assert Counter(why for *_, why in between_kernels(timeline)) == reasons
    # A busy machine may also leave the GPU idle.
    waits = [each for each in timeline.other["stalls"] if each["waited_ns"]]
    assert [each["kind"] for each in waits] == stalls
    assert all(each["at"].startswith("slow (batches.c:") and each["count"] == 3 for each in waits)
    assert timeline.other["virtual_gpu"]


def test_the_checker_gives_the_same_reasons_as_the_runtime(krm, batches, tmp_path):
    assert krm("sim", "--trace", "sim.json", "--", *batches, "better", sim=None).returncode == 0
    assert krm("trace", "-o", "t.json", "--", *batches, "better").returncode == 0
    seen, told = (between_kernels(Timeline(tmp_path / name)) for name in ("sim.json", "t.json"))
    assert seen == told != []


def test_the_virtual_gpu_marks_needless_barriers(krm, batches, tmp_path):
    arguments = ["sim", "--trace", "t.json", "--report", "r.json", "--", *batches, "best"]
    result = krm(*arguments, sim=None, env={"KRM_SYNC": "full"})
    marks = [each["args"]["needless"] for each in Timeline(tmp_path / "t.json").of("barrier")]
    assert marks == [True, True, True, False, True, True, True]
    assert json.loads((tmp_path / "r.json").read_text())["needless_barriers"] == 6
    assert "7 barriers, 6 needless" in result.stderr


@pytest.mark.parametrize(
    ("chip", "path"), [("gfx1100", "userq"), ("gfx1100", "cs"), ("gfx942", "kfd")]
)
def test_a_static_program_with_graphs_is_traced_on_each_path(krm, build, tmp_path, chip, path):
    code = "examples/batches.co" if chip == "gfx1100" else f"tests/trace/batches.{chip}.co"
    program = [build / "tests/trace/traced", build / code]
    sim = [build / "tools/krm", "sim", "--chip", chip, "--"]
    arguments = ["trace", "-o", "t.json", "--packets", "p.txt", "--", *sim, *program]
    result = krm(*arguments, sim=None, env={"KRM_PATH": path})
    assert result.returncode == 0, result.stderr
    timeline = Timeline(tmp_path / "t.json")
    reads, overwrites = (why.replace("1 MiB", "4 KiB") for why in (SMOOTH_READS, SQUARE_OVERWRITES))
    assert [why for *_, why in between_kernels(timeline)] == [reads, overwrites, reads]
    # An event that has finished is not waited for.
    waits = timeline.of("wait")
    assert [a for a, b, _ in timeline.arrows if b == "wait"] == ["signal"] * len(waits)
    calls = {each["name"]: each for each in timeline.of("call")}
    kernels = timeline.of("kernel")
    assert ["graph" in each["args"] for each in kernels] == [False] * 2 + [True] * 4
    clock_error = 10_000_000  # a thread may be preempted between the two clocks
    for each in kernels:
        assert "timed" not in each["args"]
        assert calls["krm_fill"]["begin"] - clock_error < each["begin"]
        assert each["end"] < calls["krm_stream_sync"]["end"] + clock_error
    packets = (tmp_path / "p.txt").read_text()
    assert packets.count(" DISPATCH") == len(kernels)
    assert "not decoded" not in packets
    assert "opcode" not in packets


def test_a_library_opened_at_run_time_is_traced(krm, build, tmp_path):
    script = """import ctypes, sys
kermes, device = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
assert kermes.krm_device_open(0, None, ctypes.byref(device)) == 0
kermes.krm_device_close(device)"""
    program = [sys.executable, "-c", script, build / "runtime/libkermes.so"]
    assert krm("trace", "-o", "t.json", "--", *program).returncode == 0
    calls = [each["name"] for each in Timeline(tmp_path / "t.json").of("call")]
    assert calls == ["krm_device_open", "krm_device_close"]
