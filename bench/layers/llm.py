"""Models one token of Llama 3 8B through examples/llm, beside the time to read its weights.

The model has two of the 32 layers, and the output head, as zeros in a sparse file. The second layer
is then counted 31 times.
"""

import argparse
import json
import math
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from modelled.chips import CHIPS
from modelled.markdown import table

from layers.options import new_parser, sample_for

LAYERS, RUN_LAYERS, HIDDEN, WIDE, VOCABULARY = 32, 2, 4096, 14336, 128256
HEADS, KEY_HEADS, KEYS = 32, 8, 1024
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": RUN_LAYERS,
    "hidden_size": HIDDEN,
    "intermediate_size": WIDE,
    "vocab_size": VOCABULARY,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,  # halves what is loaded, and changes no launch
}
MODULES: dict[str, tuple[int, ...]] = {
    "input_layernorm": (HIDDEN,),
    "post_attention_layernorm": (HIDDEN,),
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (KEYS, HIDDEN),
    "self_attn.v_proj": (KEYS, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (WIDE, HIDDEN),
    "mlp.up_proj": (WIDE, HIDDEN),
    "mlp.down_proj": (HIDDEN, WIDE),
}

# Each launch, and the weights that it reads.
LAYER = {
    "norm, Q, K and V": (HIDDEN + 2 * KEYS) * HIDDEN,
    "RoPE and attention": 0,
    "output and residual": HIDDEN * HIDDEN,
    "norm, gate and up": 2 * WIDE * HIDDEN,
    "down and residual": HIDDEN * WIDE,
}
END = {"norm and head": VOCABULARY * HIDDEN, "summarising the logits": 0, "choosing": 0}


def write_model(folder: Path) -> None:
    shapes = {"model.embed_tokens": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN,)} | {
        f"model.layers.{i}.{name}": shape
        for i in range(RUN_LAYERS)
        for name, shape in MODULES.items()
    }
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    (folder / "config.json").write_text(json.dumps(CONFIG))


def time_launches(args: argparse.Namespace, folder: Path, chip: str) -> dict[str, float]:
    """Of the graph's replay, each from the end of the one before, so with its barrier."""
    report = folder / "report.json"
    sim = [args.build / "tools/krm", "sim", "--chip", chip, "--report", report, "--no-check"]
    timing = ["--time", "--time-set", f"sample_instructions={sample_for(args, chip)}"]
    program = [args.build / "examples/llm/llm", "--ids", "-n2", folder, "1 " * args.context]
    done = subprocess.run([*sim, *timing, "--", *program], capture_output=True, text=True)
    if done.returncode or args.verbose:
        print(done.stderr, file=sys.stderr)
    done.check_returncode()
    names = ["embedding", *list(LAYER) * RUN_LAYERS, *END]
    launches = json.loads(report.read_text())["launches"][-len(names) - 1 :]
    ends = [launch["start_ns"] + launch["ns"] for launch in launches]
    return {name: ends[i + 1] - ends[i] for i, name in enumerate(names)}


def column(times: dict[str, float], chip: str) -> dict[str, str]:
    reading = {
        name: 2 * count / CHIPS[chip].achievable_gbps for name, count in (LAYER | END).items()
    }
    cells = {
        f"{name}, µs": f"{ns / 1e3:.1f}"
        + (f" ({ns / reading[name]:.2f})" if reading.get(name) else "")
        for name, ns in times.items()
    }
    token, least = (
        sum(ns * (LAYERS if name in LAYER else 1) for name, ns in parts.items())
        for parts in (times, reading)
    )
    return cells | {
        "A token, ms": f"{token / 1e6:.2f}",
        "Reading the weights, ms": f"{least / 1e6:.2f}",
        "Excess": f"{token / least - 1:.1%}",
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--context", type=int, default=128, help="tokens in the prompt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_model(Path(name))
        columns = [column(time_launches(args, Path(name), chip), chip) for chip in args.chips]
    title = "Llama 3 8B in bf16 (modelled; in brackets, as a multiple of reading the weights)"
    print(
        table(title, ["", *args.chips], ([row, *(c[row] for c in columns)] for row in columns[0]))
    )


if __name__ == "__main__":
    main()
