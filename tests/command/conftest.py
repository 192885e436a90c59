import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def unbundle(bundle, chip, output):
    command = ["clang-offload-bundler-22", "--unbundle", "--type=o", f"--input={bundle}"]
    target = f"--targets=hipv4-amdgcn-amd-amdhsa--{chip}"
    subprocess.run([*command, target, f"--output={output}"], check=True)


def amd_gpus():
    devices = Path("/sys/bus/pci/devices").glob("*")
    amd = [device for device in devices if (device / "vendor").read_text() == "0x1002\n"]
    return [device for device in amd if (device / "class").read_text()[:4] in ("0x03", "0x12")]


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("KRM_BUILD", ROOT / "build")).resolve()


@pytest.fixture
def krm(build, tmp_path):
    """Runs the command in a scratch directory, on the virtual GPU unless sim is None."""
    program = build / "tools/krm"

    def run(*arguments, sim=(), env=None, **options):
        prefix = [] if sim is None else [program, "sim", *sim, "--"]
        return subprocess.run(
            [*prefix, program, *arguments],
            cwd=tmp_path,
            env={k: v for k, v in os.environ.items() if k != "KRM_PATH"} | (env or {}),
            capture_output=True,
            timeout=120,
            **{"text": True, **options},
        )

    return run
