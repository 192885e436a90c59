"""examples/llm on tiny random models, against a forward pass in NumPy."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "intermediate_size": 200,
    "vocab_size": 257,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "rms_norm_eps": 1e-3,
    "rope_theta": 500.0,
    "max_position_embeddings": 4096,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
MINISTRAL = {
    "model_type": "mistral",
    "sliding_window": 5,
    "layer_types": ["full_attention", "sliding_attention"],
}
PROMPT = [(i * i * 7 + 3) % 257 for i in range(21)]


def random_weights(config, dtype):
    random = np.random.default_rng(0)
    hidden, wide, size = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    q, k = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    weights = {}

    def add(name, rows, columns=None, biased=False):
        if columns:
            weights[f"{name}.weight"] = random.normal(0, columns**-0.5, (rows, columns))
        else:
            weights[f"{name}.weight"] = random.uniform(0.5, 1.5, rows)
        if biased:
            weights[f"{name}.bias"] = random.normal(0, 0.5, rows)

    add("model.embed_tokens", config["vocab_size"], hidden)
    add("model.norm", hidden)
    if not config.get("tie_word_embeddings"):
        add("lm_head", config["vocab_size"], hidden)
    biased = config.get("attention_bias")
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        add(f"{layer}.input_layernorm", hidden)
        add(f"{layer}.post_attention_layernorm", hidden)
        for name, rows in ("q", q), ("k", k), ("v", k):
            add(
                f"{layer}.self_attn.{name}_proj",
                rows,
                hidden,
                biased or config["model_type"] == "qwen2",
            )
        add(f"{layer}.self_attn.o_proj", hidden, q, biased)
        for name, shape in (
            ("gate", (wide, hidden)),
            ("up", (wide, hidden)),
            ("down", (hidden, wide)),
        ):
            add(f"{layer}.mlp.{name}_proj", *shape, config.get("mlp_bias"))
    return {name: array.astype(dtype) for name, array in weights.items()}


def frequencies_of(config):
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    size = config["head_dim"]
    plain = rope.get("rope_theta", config["rope_theta"]) ** (-np.arange(0, size, 2) / size)
    slowed = plain / rope.get("factor", 1)
    if rope.get("rope_type") != "llama3":
        return slowed
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return kept * plain + (1 - kept) * slowed


def reference_logits(config, stored, tokens):
    weights = {name: array.astype(np.float64) for name, array in stored.items()}
    turn = np.exp(1j * np.outer(np.arange(len(tokens)), frequencies_of(config)))
    behind = np.subtract.outer(np.arange(len(tokens)), np.arange(len(tokens)))
    types = config.get("layer_types", ["sliding_attention"] * config["num_hidden_layers"])

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name, x):
        mean_square = (x * x).mean(-1, keepdims=True)
        return x / np.sqrt(mean_square + config["rms_norm_eps"]) * weights[f"{name}.weight"]

    def heads(name, x):
        split = linear(name, x).reshape(len(x), -1, config["head_dim"]).swapaxes(0, 1)
        return split.repeat(config["num_attention_heads"] // len(split), axis=0)

    def rotated(x):
        real, imaginary = np.split(x, 2, -1)
        return (real + 1j * imaginary) * turn

    x = weights["model.embed_tokens.weight"][tokens]
    for i, kind in enumerate(types):
        layer, window = (
            f"model.layers.{i}",
            kind != "full_attention" and config.get("sliding_window"),
        )
        seen = (behind >= 0) & (behind < (window or len(tokens)))
        y = norm(f"{layer}.input_layernorm", x)
        q, k, v = (heads(f"{layer}.self_attn.{name}_proj", y) for name in "qkv")
        scores = (rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / config["head_dim"] ** 0.5
        shares = np.exp(scores) * seen
        attended = shares / shares.sum(-1, keepdims=True) @ v
        x = x + linear(f"{layer}.self_attn.o_proj", attended.swapaxes(0, 1).reshape(len(x), -1))
        y = norm(f"{layer}.post_attention_layernorm", x)
        gate, up = (linear(f"{layer}.mlp.{name}_proj", y) for name in ("gate", "up"))
        x = x + linear(f"{layer}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up)
    head = "lm_head" if "lm_head.weight" in weights else "model.embed_tokens"
    return linear(head, norm("model.norm", x))


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "modèle à moi"
    path.mkdir()
    return path


def save(folder, config, dtype=np.float16, shards=1):
    text = json.dumps(config, indent=2)
    (folder / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    weights = random_weights(config, dtype)
    stem = "model-{}-é" if shards > 1 else "model"
    homes = {name: stem.format(i % shards) + ".safetensors" for i, name in enumerate(weights)}
    for home in set(homes.values()):
        part = {name: weights[name] for name in weights if homes[name] == home}
        save_file(part, folder / home, metadata={"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return weights


@pytest.fixture
def llm(build, folder):
    def run(*options, prompt=PROMPT, sim=(), python=sys.executable):
        if not isinstance(prompt, str):
            options, prompt = ["--ids", *options], " ".join(map(str, prompt))
        program = [build / "examples/llm/llm", *options, folder, prompt]
        return subprocess.run(
            [build / "tools/krm", "sim", *sim, "--", *program],
            env=os.environ | {"PYTHON": python},
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )

    return run


def rows_of(done):
    assert done.returncode == 0, done.stderr
    return np.array([line.split() for line in done.stdout.splitlines()], float)


def check_against_numpy(done, config, weights, prompt, rounding):
    """Under forty roundings lie on the way to a logit. Each has a deviation of at most
    rounding / sqrt(3), and they add as a random walk does. The limit is six deviations."""
    rows = rows_of(done)
    tokens, logits = rows[:, 0].astype(int), rows[:, 1:]
    exact = reference_logits(config, weights, [*prompt, *tokens[:-1]])[len(prompt) - 1 :]
    assert (tokens == logits.argmax(-1)).all()
    assert np.abs(logits - exact).max() < 22 * rounding * np.sqrt((exact**2).mean())
    return len(tokens)


@pytest.mark.parametrize(
    ("chip", "changes", "dtype", "shards", "computed"),
    [
        ("gfx1100", {"rope_scaling": LLAMA3_ROPE}, bfloat16, 3, "fp16"),
        ("gfx1201", {"tie_word_embeddings": True, "rope_scaling": None}, bfloat16, 1, None),
        ("gfx942", {"model_type": "mistral", "sliding_window": 9}, np.float16, 1, None),
        ("gfx950", {"model_type": "qwen2", "head_dim": 128}, np.float32, 2, "fp16"),
        ("gfx1103", MINISTRAL, np.float16, 1, None),
        (
            "gfx1030",
            {"attention_bias": True, "mlp_bias": True, "head_dim": 80},
            np.float16,
            1,
            None,
        ),
        (
            "gfx90a",
            {
                "rope_scaling": {},
                "rope_parameters": {"type": "linear", "factor": 4, "rope_theta": 90},
            },
            np.float32,
            1,
            None,
        ),
    ],
)
def test_logits_match_numpy(llm, folder, chip, changes, dtype, shards, computed):
    config = LLAMA | changes
    weights = save(folder, config, dtype, shards)
    options = ["--type", computed] if computed else []
    done = llm("--logits", "-n", "4", *options, sim=["--chip", chip])
    rounding = 2.0**-11 if computed or dtype == np.float16 else 2.0**-8
    assert check_against_numpy(done, config, weights, PROMPT, rounding) == 4
    assert "GB: 100%" in done.stderr


def test_a_folder_is_read_as_transformers_reads_it(llm, folder):
    config = LLAMA | {"num_hidden_layers": 1}

    def check(weights):
        check_against_numpy(
            llm("--logits", "-n1", prompt=[5, 6]), config, weights, [5, 6], 2.0**-11
        )

    weights = save(folder, config, shards=2)
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    check(weights)  # with a head of its own, whatever the config says
    head = -weights["lm_head.weight"]
    del weights["model.embed_tokens.weight"]
    save_file(weights | {"lm_head.weight": head}, folder / "model.safetensors")
    # The one file comes before the old shards, and its head is also its table.
    check(weights | {"lm_head.weight": head, "model.embed_tokens.weight": head})


def test_a_long_prompt_is_read_in_chunks(llm, folder):
    small = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 32, "num_hidden_layers": 1}
    config = LLAMA | small | {"num_attention_heads": 1, "num_key_value_heads": 1}
    weights, prompt = save(folder, config), (PROMPT * 98)[:2051]
    assert (
        check_against_numpy(
            llm("--logits", "-n2", prompt=prompt), config, weights, prompt, 2.0**-11
        )
        == 2
    )


def test_a_token_is_five_launches_a_layer_and_four_more(llm, folder, tmp_path):
    save(folder, LLAMA)

    def launches(count):
        rows_of(llm("-n", count, sim=["--report", tmp_path / "report.json"]))
        return json.loads((tmp_path / "report.json").read_text())["dispatches"]

    assert launches("2") - launches("1") == 5 * LLAMA["num_hidden_layers"] + 4


def test_sampling_follows_its_seed_and_stops_at_an_end(llm, folder):
    save(folder, LLAMA | {"max_position_embeddings": 8})

    def sample(seed):
        return list(rows_of(llm("-t1", "-k50", "-p0.9", "-s", seed, prompt=[1, 2, 3]))[:, 0])

    first = sample("1")
    assert len(first) == 6
    assert sample("2") != first
    ends = json.dumps({"eos_token_id": [999, int(first[3])]})
    (folder / "generation_config.json").write_text(ends)
    assert sample("1") == first[: first.index(first[3]) + 1]


def test_text_goes_through_the_tokenizer(llm, folder):
    save(folder, LLAMA)
    words = ["café", "naïve", *(f"wörd{i}" for i in range(255))]
    model = {
        "type": "WordLevel",
        "vocab": {word: i for i, word in enumerate(words)},
        "unk_token": "wörd0",
    }
    tokenizer = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8-sig")
    tokens = rows_of(llm("-n3", prompt=[1, 0, 9]))[:, 0].astype(int)
    done = llm("-n3", prompt="naïve café wörd7")
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [words[token] for token in tokens]
    assert_refused(llm(prompt="café", python="/nowhere/python"), "set PYTHON")
    # Some models have more logits than their tokenizers have tokens.
    model["vocab"] = {"café": 0, "naïve": 1, "wörd0": 2}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert llm("-n3", prompt="naïve").returncode == 0
    (folder / "tokenizer.json").write_text("{")
    assert_refused(llm(prompt="café"), f"llm: cannot read {folder}/tokenizer.json")


def assert_refused(done, words):
    assert done.returncode == 1
    assert words in done.stderr
    assert not done.stdout
    assert "loading" not in done.stderr


def test_unsupported_models_are_refused_by_name(llm, folder):
    save(folder, LLAMA)
    for changes, words in [
        ({"model_type": "gpt2\x1b[2J"}, '"gpt2?[2J" are not supported'),
        ({"model_type": "qwen2", "use_sliding_window": True}, "use_sliding_window"),
        ({"hidden_act": "gelu"}, '"gelu"'),
        ({"rope_scaling": {"rope_type": "yarn"}}, '"yarn"'),
        ({"rope_scaling": {"rope_type": "llama3"}}, "original_max_position_embeddings"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"quantization_config": {}}, "quantization_config"),
        ({"head_dim": 512}, "head size of 512"),
        ({"model_type": None}, "a string for model_type"),
        ({"mlp_bias": "true"}, "true or false for mlp_bias"),
        ({"hidden_size": None}, "hidden_size"),
        ({"rms_norm_eps": 1e39}, "to 1e+15 for rms_norm_eps"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 1e-40}}, "from 1e-15"),
        ({"vocab_size": 1 << 40}, "vocab_size"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
        ({"num_hidden_layers": 1 << 24}, "lacks model.layers.2.input_layernorm.weight"),
        ({"intermediate_size": 201}, "model.layers.0.mlp.gate_proj.weight"),
        ({"attention_bias": True}, "lacks model.layers.0.self_attn.q_proj.bias"),
        ({"max_position_embeddings": 20}, "the prompt has 21 tokens"),
        ({"vocab_size": 100}, "the prompt has token 115"),
    ]:
        (folder / "config.json").write_text(json.dumps(LLAMA | changes))
        assert_refused(llm(), words)
    (folder / "config.json").write_text(json.dumps(LLAMA)[:-1])
    assert_refused(llm(), "config.json is damaged at line 1")
    save(folder, LLAMA, np.int8)
    assert_refused(llm(), "model.embed_tokens.weight is I8")
    assert_refused(llm(prompt=[]), "the prompt has 0 tokens")


def test_damaged_weights_are_refused_by_name(llm, folder):
    save(folder, LLAMA)
    path = folder / "model.safetensors"
    whole = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", whole)[0]

    def with_norm(**changes):
        header = json.loads(whole[8:end])
        header["model.norm.weight"] |= changes
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + whole[end:]

    for data, words in [
        (b"", "is empty"),
        (whole[:5], "cut short"),
        (whole[: end - 1], "cut short"),
        (whole[:-1], "cut short"),
        (whole + b"\0", "goes on after"),
        (b"\xff" * 8 + whole[8:], "not a safetensors file"),
        (whole[:8] + b"]" + whole[9:], "header is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (with_norm(data_offsets=[256, 0]), "model.norm.weight is damaged"),
        (with_norm(data_offsets=[0, 256]), "does not start where"),
        (with_norm(shape=[(1 << 62) + 32, 4]), "shape of model.norm.weight"),
    ]:
        path.write_bytes(data)
        done = llm()
        assert_refused(done, words)
        assert str(path) in done.stderr

    path.rename(folder / "pytorch_model.bin")
    assert_refused(llm(), "convert the model as safetensors")
    save(folder, LLAMA, shards=2)
    (folder / "model-1-é.safetensors").unlink()
    assert_refused(llm(), "model-1-é.safetensors: No such file")
    outside = {"weight_map": {"model.embed_tokens.weight": "../model.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(outside))
    assert_refused(llm(), "names no file in its folder")
    (folder / "model.safetensors.index.json").write_text("{}")
    assert_refused(llm(), "has no weight_map")
