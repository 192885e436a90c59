"""krm selftest, on virtual GPUs that are right and on ones with a planted fault."""

import getpass
import json
import os
import re
import socket

import pytest
from conftest import ROOT

# The chip, the rung that meets the fault, words of the assumption, and the workaround.
PLANTS = {
    "stale-l2": ("gfx1201", "chain", "invalidating the caches before L2", "flush-l2"),
    "early-flush": ("gfx1103", "chain", "CS_PARTIAL_FLUSH", "end-of-pipe"),
    "narrow-scope": ("gfx942", "chain", "agent scope", "system-scope"),
    "lost-registers": ("gfx1103", "preemption", "registers keep their values", "restate-registers"),
    "needs-priv": ("gfx1030", "empty", "without the PRIV bit", "priv"),
    "needs-trap-bit": ("gfx90a", "empty", "TRAP_PRESENT", "trap-present"),
    "pm4-scratch": ("gfx1030", "scratch", "set up scratch", None),
    "short-cp-dma": ("gfx1100", "copy", "command processor's DMA", "no-cp-dma"),
    "unflushed-sdma": ("gfx1100", "large-copy", "SDMA needs no cache packets", "flush-for-sdma"),
    "lost-interrupts": ("gfx1100", "interrupt", "interrupt wakes", "spin"),
    "no-wait64": ("gfx1103", "two-streams", "WAIT_REG_MEM64", "narrow-waits"),
}


@pytest.fixture
def selftest(krm, tmp_path):
    def run(*arguments, **options):
        result = krm("selftest", *arguments, **options)
        return result, json.loads((tmp_path / "kermes-selftest.json").read_text())

    return run


def rungs(report, result):
    return [rung for run in report["runs"] for rung in run["rungs"] if rung["result"] == result]


@pytest.mark.parametrize("chip, path", [("gfx1103", "cs"), ("gfx950", "kfd")])
def test_the_whole_ladder_passes(selftest, chip, path):
    result, report = selftest("--path", path, sim=["--chip", chip])
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(rungs(report, "passed")) == 31
    skipped = {rung["name"]: rung["detail"] for rung in rungs(report, "skipped")}
    assert "--risky" in skipped["fault"] and "--risky" in skipped["hang"]


def test_each_path_of_each_gpu_is_climbed(selftest):
    result, report = selftest("--only", "open,arguments", sim=["--chip", "gfx1100,gfx942"])
    assert [(run["gpu"], run["path"], run["packets"]) for run in report["runs"]] == [
        (0, "userq", "pm4"),
        (0, "kfd", "pm4"),
        (0, "kfd", "aql"),
        (0, "cs", "pm4"),
        (1, "kfd", "aql"),
        (1, "cs", "pm4"),
    ]
    assert result.returncode == 0 and "GPU 1 has no userq" in result.stdout


@pytest.mark.parametrize("plant", PLANTS)
def test_a_planted_fault_is_named(selftest, plant):
    chip, name, words, workaround = PLANTS[plant]
    timeout = "3" if plant == "no-wait64" else "30"
    arguments = ["--path=kfd", "--only", f"fence,{name}", "--timeout", timeout]
    result, report = selftest(*arguments, sim=["--chip", chip, "--plant", plant])
    (failed,) = rungs(report, "failed")
    assert (failed["name"], failed.get("workaround")) == (name, workaround)
    assert words in failed["assumption"] and words in result.stdout
    assert re.search("DISPATCH|DMA_DATA|COPY", "".join(failed["packets"]))
    assert (f"KRM_WORKAROUNDS={workaround}\n" in result.stdout) == bool(workaround)
    assert result.returncode == 1


def test_the_advice_makes_it_pass(selftest):
    sim, advice = ["--chip=gfx1103", "--plant=stale-l2"], {"KRM_WORKAROUNDS": "flush-l2"}
    assert selftest("--path=kfd", "--only=chain,graph", sim=sim, env=advice)[0].returncode == 0


def test_a_failure_by_chance_blames_no_workaround(selftest):
    result, report = selftest(
        "--path=kfd", "--only=empty", sim=["--fail", "KFD_CREATE_QUEUE:3=EIO"]
    )
    (failed,) = rungs(report, "failed")
    assert failed["intermittent"] and "workaround" not in failed and result.returncode == 1


def test_every_workaround_keeps_results_right(krm, selftest):
    names = re.findall(r"(?m)^  (\S+)", krm("selftest", "--list", sim=None).stdout.split("\n\n")[1])
    env = {"KRM_WORKAROUNDS": ",".join(name for name in names if name != "no-cp-dma")}
    only = "--only=engine-chain,two-streams,graph"
    assert selftest(only, sim=["--chip=gfx1103"], env=env)[0].returncode == 0


def test_a_wrong_workaround_is_refused(krm):
    result = krm("info", env={"KRM_WORKAROUNDS": "flush-l2, flush-l3"})
    assert result.returncode == 1 and '"flush-l3"' in result.stdout


def test_nothing_runs_above_a_foundation_that_fails(selftest):
    sim = ["--fail", "KFD_CREATE_QUEUE:3+"]
    result, report = selftest("--path=kfd", "--only=open,empty", sim=sim)
    assert result.returncode == 1 and rungs(report, "failed")[0]["name"] == "open"
    assert rungs(report, "skipped")[0]["detail"] == "open failed"


def test_the_risky_rungs_run_when_asked_for(selftest):
    only = "--only=wide-waits,control-stack,fault,after-fault,hang,after-hang"
    result, report = selftest("--path=kfd", "--risky", only, sim=["--chip=gfx90a"])
    assert len(rungs(report, "passed")) == 6
    assert result.returncode == 70 and result.stderr.count("page-fault") == 1


def test_the_report_names_nobody(selftest, tmp_path, build):
    env = {"HOME": "/home/someone", "USER": "someone"}
    sim = ["--plant=pm4-scratch,narrow-link", "--chip=gfx1103"]
    _, report = selftest("--path=kfd", "--only=scratch", sim=sim, env=env)
    text = json.dumps(report).replace('"group": "root"', "")
    assert rungs(report, "failed")[0]["packets"]
    for private in ["someone", getpass.getuser(), socket.gethostname(), tmp_path, build.parent]:
        assert not re.search(rf"(?<!\w){re.escape(str(private))}\b", text)


def test_one_run_recovers_the_timing_models_constants(krm, selftest):
    card = {"clock_mhz": 2100, "l0_latency": 150, "l2_latency": 330, "lds_latency": 90}
    card |= {"dram_ns": 260, "dram_gbps": 55, "dispatch_ns": 400, "barrier_ns": 2000}
    model = ["--chip=gfx1103", "--time", "--no-check"]
    changes = [f"--time-set={name}={value}" for name, value in card.items()]
    sim = [*model, "--modelled-timestamps", *changes]
    result, report = selftest("--path=kfd", "--only=constants", sim=sim)
    assert result.returncode == 0
    measured = report["chips"]["gfx1103"]
    assert {name: measured[name] for name in card} == pytest.approx(card, rel=0.1)
    sim = [*model, "--time-constants=kermes-selftest.json"]
    assert krm("info", sim=sim).returncode == 0


def test_without_a_gpu_nothing_passes(selftest):
    result, report = selftest(sim=["--plant=no-driver"])
    assert result.returncode == 1 and "Nothing ran" in result.stdout
    assert report["doctor"]["findings"][0]["id"] == "no-driver"


@pytest.mark.parametrize(
    "wrong", ["--only=chain,nope", "--path=aqll", "--timeout=soon", "--device=-1", "more"]
)
def test_a_wrong_command_line_runs_nothing(krm, tmp_path, wrong):
    assert krm("selftest", wrong, sim=None).returncode == 2
    assert not os.listdir(tmp_path)


def test_the_manual_has_every_rung(krm):
    page = (ROOT / "docs/first-run.md").read_text()
    names = re.findall(r"(?m)^  (\S+)", krm("selftest", "--list", sim=None).stdout)
    assert len(names) > 50 and not [name for name in names if f"`{name}`" not in page]
