"""krm doctor, on virtual machines that each lack something."""

import json

import pytest


def examine(krm, *sim, **options):
    result = krm("doctor", "--json", sim=sim, **options)
    return result.returncode, json.loads(result.stdout)


def test_a_sound_machine_has_no_findings(krm):
    status, report = examine(krm, "--chip=gfx1100")
    (gpu,) = report["gpus"]
    assert (status, report["findings"]) == (0, [])
    assert (gpu["chip"], gpu["path"], gpu["pcie_atomics"]) == ("gfx1100", "userq", "yes")
    assert gpu["firmware"]["mec"] and gpu["bar_bytes"] == gpu["vram_bytes"]
    assert all(path["usable"] for path in gpu["paths"].values())
    assert report["machine"]["linux"] == "7.0.0"


@pytest.mark.parametrize(
    "sim, finding, status, remedy",
    [
        ("--plant=no-driver", "no-driver", 1, "modprobe"),
        ("--plant=failed-probe", "failed-probe", 1, "dmesg"),
        ("--plant=vfio", "other-driver", 1, "virtual machine"),
        ("--plant=no-nodes", "no-render-node", 1, "/dev"),
        ("--plant=locked-nodes", "node-group", 1, "64109"),
        ("--plant=no-atomics", "no-atomics", 0, "slot"),
        ("--plant=no-atomics,old-firmware", "kfd-skipped", 0, "firmware"),
        ("--plant=narrow-link", "narrow-link", 0, "wider slot"),
        ("--plant=no-cwsr", "no-wave-save", 0, "cwsr_enable"),
        ("--small-bar", "small-bar", 0, "Resizable BAR"),
        ("--no-kfd --no-user-queues", "slow-path", 0, "kfd"),
        ("--kernel=6.1", "silent-faults", 0, "6.7"),
    ],
)
def test_each_lack_has_a_remedy(krm, sim, finding, status, remedy):
    found, report = examine(krm, *sim.split())
    remedies = {each["id"]: each["remedy"] for each in report["findings"]}
    assert found == status and remedy in remedies[finding]
    assert remedies[finding] in krm("doctor", sim=sim.split()).stdout


@pytest.mark.parametrize(
    "sim, reason",
    [
        ("--no-user-queues", "amdgpu.user_queue=1"),
        ("--kernel=6.12", "6.18"),
        ("--plant=old-firmware", "must be 2650"),
        ("--chip=gfx90a", "no user queues for gfx90a"),
    ],
)
def test_it_says_why_there_are_no_user_queues(krm, sim, reason):
    status, report = examine(krm, sim)
    assert status == 0 and reason in report["gpus"][0]["paths"]["userq"]["reason"]


def test_a_container_gets_its_own_remedy(krm):
    _, report = examine(krm, "--no-kfd", env={"container": "podman"})
    assert report["machine"]["container"] == "podman"
    assert "--device /dev/kfd" in report["findings"][0]["remedy"]
