"""Compares examples/llm with Hugging Face transformers, with the checker on.

Tiny random models cover each family and RoPE scaling. SmolLM2-135M then generates 16 greedy tokens
on four chips. Usage: torch_llm.py BUILD_DIR [CHIP...]

The exact logits are those of transformers in fp32. No useful bound on rounding can be proved
through thirty layers, so the yardstick is transformers itself in fp16, on the same tokens. The
example's root-mean-square error may be 1.25 times that one's, and its largest, which varies more,
twice.
"""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from outcomes import report

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPT = "The three primary colours are"
CHIPS = ["gfx1100", "gfx1201", "gfx942", "gfx950"]
TOKENS = 16

TINY = {
    "num_hidden_layers": 3,
    "hidden_size": 256,
    "intermediate_size": 320,
    "vocab_size": 500,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.08,
    "eos_token_id": None,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
LAYER_TYPES = ["sliding_attention", "full_attention", "sliding_attention"]
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "Llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "Llama 3's RoPE": ("llama", {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True}),
    "linear RoPE": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0}}),
    "Mistral": ("mistral", {"sliding_window": 9}),
    "Mistral with whole layers": ("mistral", {"sliding_window": 9, "layer_types": LAYER_TYPES}),
    "Qwen2": ("qwen2", {}),
}


def logits_of(model: Any, prompt: list[int], tokens: list[int]) -> NDArray[Any]:
    logits = model(torch.tensor([prompt + tokens[:-1]])).logits
    return np.asarray(logits[0, len(prompt) - 1 :].double())


def root_mean_square(errors: NDArray[Any]) -> float:
    return float(np.sqrt((errors**2).mean()))


def compare(
    build: Path, folder: Path, prompt: list[int], count: int, chips: list[str]
) -> Iterator[tuple[bool, str]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    greedy = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    tokens = greedy[0, len(prompt) :].tolist()
    exact = logits_of(model, prompt, tokens)
    half = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float16)
    theirs = np.abs(logits_of(half, prompt, tokens) - exact)
    options = ["--logits", "--type", "fp16", f"-n{count}", str(folder), " ".join(map(str, prompt))]
    for chip in chips:
        sim = [str(build / "tools/krm"), "sim", "--chip", chip, "--"]
        done = subprocess.run(
            [*sim, str(build / "examples/llm/llm"), *options], capture_output=True, text=True
        )
        rows = np.array([line.split() for line in done.stdout.splitlines()], float)
        if done.returncode or list(rows[:, 0]) != tokens or len(tokens) != count:
            yield False, f"{chip}: {tokens} came out as {rows[..., :1].ravel()}\n{done.stderr}"
            continue
        ours = np.abs(rows[:, 1:] - exact)
        mean, their_mean = root_mean_square(ours), root_mean_square(theirs)
        yield (
            mean <= 1.25 * their_mean and ours.max() <= 2 * theirs.max(),
            f"{chip}: the same {count} tokens; logits up to {np.abs(exact).max():.1f} are off by "
            f"{mean:.4f}, and at most {ours.max():.4f} "
            f"(transformers in fp16: {their_mean:.4f} and {theirs.max():.4f})",
        )


def save_tiny_model(folder: str, family: str, changes: dict[str, Any]) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(TINY | changes))
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # they start as zeros or ones, which would hide a mix-up
            parameter += 0.3 * torch.randn_like(parameter)
    model.half().save_pretrained(folder, max_shard_size="1MB")


def checks(build: Path, chips: list[str]) -> Iterator[tuple[bool, str]]:
    for name, (family, changes) in FAMILIES.items():
        with tempfile.TemporaryDirectory() as folder:
            save_tiny_model(folder, family, changes)
            for passed, text in compare(build, Path(folder), list(range(3, 300, 13)), 4, chips[:1]):
                yield passed, f"{name} on {text}"
    names = "config.json", "model.safetensors", "tokenizer.json"
    *_, tokenizer = (Path(hf_hub_download(MODEL, name)) for name in names)
    prompt = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer)).encode(PROMPT)
    for passed, text in compare(build, tokenizer.parent, prompt, TOKENS, chips):
        yield passed, f"{MODEL} on {text}"


def main() -> int:
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return report(checks(Path(sys.argv[1]), sys.argv[2:] or CHIPS))


if __name__ == "__main__":
    sys.exit(main())
