import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def unbundle(bundle, chip, output):
    command = ["clang-offload-bundler-22", "--unbundle", "--type=o", f"--input={bundle}"]
    target = f"--targets=hipv4-amdgcn-amd-amdhsa--{chip}"
    subprocess.run([*command, target, f"--output={output}"], check=True)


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
