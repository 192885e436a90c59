"""krm tune, and the library's use of the file that it writes."""

import os
import random
import subprocess

import pytest

N, K = 48, 1024
SHAPE = f"1x{N}x{K}"
WINNER = "gemv_32/16"
HEADER = "kermes-tuning 1\n"
# As version 1 writes it. Every later release must take this line.
LINE = f"gemm gfx1100 96 fp16 fp16 mk nk 1 {SHAPE} {WINNER} measured 1234\n"
TIMED = ["--time"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a folder, à part" / "tuning.txt"


@pytest.fixture
def tune(krm, file):
    def run(*arguments, sim=TIMED, **options):
        return krm("tune", *arguments, sim=sim, env={"KRM_TUNING": str(file)}, **options)

    return run


@pytest.fixture
def chosen(build, file):
    """The configuration that the library takes, whose result must be right."""

    def run(content=None, chip="gfx1100", env=None):
        if content is not None:
            store(file, content)
        program = [build / "tests/ops/chosen_config", str(N), str(K)]
        inherited = {k: v for k, v in os.environ.items() if k != "KRM_TUNING"}
        done = subprocess.run(
            [build / "tools/krm", "sim", "--chip", chip, "--", *program],
            env=inherited | (env or {"KRM_TUNING": str(file)}),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")
        config, total = done.stdout.split()
        assert float(total) == K
        return config

    return run


def store(file, content):
    file.parent.mkdir(exist_ok=True, parents=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def test_the_winner_is_stored_and_then_used(tune, chosen, file):
    done = tune("--all", SHAPE)
    assert done.returncode == 0, done.stderr
    heading, best, *rows, _ = done.stdout.splitlines()
    assert "Modelled" in heading
    times = {row.split()[0]: float(row.split()[1]) for row in rows}
    winner = best.split()[1]
    assert len(times) > 5 and 0 < times[winner] <= 1.03 * min(times.values())
    header, line = file.read_text().splitlines()
    assert header == HEADER.strip()
    assert line.startswith(f"gemm gfx1100 96 fp16 fp16 mk nk 1 {SHAPE} {winner} modelled ")
    assert chosen() == winner


@pytest.mark.parametrize(
    "content",
    [
        HEADER + LINE,
        "\ufeff" + (HEADER + LINE).replace("\n", "\r\n"),
        (HEADER + LINE).replace("\n", "\r"),
        HEADER + "# a note\n\nattention of a later release\n" + LINE.strip() + " a later field",
        HEADER + "\0" * 100 + "\n" + "x" * 100_000 + "\n" + LINE,
        HEADER + "".join(LINE.replace(" 1x", f" {m}x") for m in range(2, 20_000)) + LINE,
    ],
    ids=["clean", "windows", "lone CR", "later", "damaged elsewhere", "long"],
)
def test_a_stored_line_is_used(chosen, content):
    assert chosen(content) == WINNER


def test_the_file_is_found_in_the_usual_place(chosen, tmp_path):
    store(tmp_path / ".config/kermes/tuning.txt", HEADER + LINE)
    home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": ""}
    assert chosen(env=home) == WINNER
    assert chosen(env={"XDG_CONFIG_HOME": str(tmp_path / ".config")}) == WINNER
    assert chosen(env=home | {"KRM_TUNING": ""}) != WINNER


def test_what_does_not_apply_is_passed_over(chosen, file):
    default = chosen()
    assert default != WINNER
    changes = [
        ("gfx1100", "gfx1201"),
        (" 96 ", " 84 "),
        ("fp16 fp16", "fp16 q4_0"),
        (" nk ", " kn "),
        (" 1 ", f" {2**32 + 1} "),
        (WINNER, "retired_kernel/4"),
        (WINNER, "gemv_32/3"),
        (WINNER, "skinny_16"),
        (" measured 1234\n", ""),
    ]
    contents = [HEADER + LINE.replace(*change) for change in changes]
    contents += ["", LINE, "kermes-tuning 12\n" + LINE, random.Random(1).randbytes(4096)]
    for content in contents:
        assert chosen(content) == default, content
    file.unlink()
    os.mkfifo(file)
    assert chosen() == default


def test_tuning_again_replaces_only_its_own_line(tune, file):
    others = [LINE.replace("gfx1100", "gfx942"), "attention of a later release\n"]
    store(file, HEADER + LINE.replace("measured", "modelled") + "".join(others))
    assert tune("-c", "gemv_4*", SHAPE).returncode == 0
    assert tune("-c", "skinny*", "-t", "bf16", "-w", "Q4_0", "8x32x64").returncode == 0
    lines = file.read_text().splitlines(keepends=True)
    assert lines[:3] == [HEADER, *others] and len(lines) == 5
    assert SHAPE in lines[3] and " 1234" not in lines[3]
    assert " bf16 q4_0 mk nk 1 8x32x64 " in lines[4]


def test_a_model_never_replaces_a_measurement(tune, file):
    store(file, HEADER + LINE)
    assert "never replaces" in tune("-c", "", SHAPE).stderr
    assert file.read_text() == HEADER + LINE


def test_another_kind_of_file_is_left_alone(tune, file):
    store(file, "kermes-tuning 2\nprecious\n")
    done = tune(SHAPE)
    assert done.returncode == 1 and "left as it was" in done.stderr
    assert file.read_text() == "kermes-tuning 2\nprecious\n"


@pytest.mark.parametrize(
    ("arguments", "sim", "status", "words"),
    [
        ([SHAPE], [], 1, "krm sim --time"),
        ([], TIMED, 2, "give the shapes"),
        ([SHAPE, "1x0x8"], TIMED, 2, '"1x0x8" is not a shape'),
        (["-t", "fp64", SHAPE], TIMED, 2, '"fp64" is not a type'),
        (["-w", "q4_k", "1x8x32"], TIMED, 1, "block of 256"),
        (["1x2000000000x2000000000"], TIMED, 1, "smaller shape"),
        (["--dry-run", "-c", "", SHAPE], TIMED, 0, ""),
    ],
)
def test_these_store_nothing(tune, file, arguments, sim, status, words):
    done = tune(*arguments, sim=sim)
    assert done.returncode == status and words in done.stderr
    assert not file.exists()
