"""The example's tokenizer: tokenizer.py FOLDER PROMPT.

Standard input is a socket that carries 32-bit integers. This sends the count of the prompt's tokens
and then the tokens, and prints the text of each token that comes back.
"""

import os
import signal
import sys
from array import array
from pathlib import Path

signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)

try:
    from tokenizers import CompiledTokenizer, Tokenizer
except ImportError:
    sys.exit(
        f"llm: {sys.executable} lacks tokenizers 1; run `pip install 'tokenizers~=1.0'`, "
        "or set PYTHON to a Python that has it"
    )


def load(path: Path) -> CompiledTokenizer:
    try:
        tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        tokenizer.truncation = tokenizer.padding = None  # some files keep those of their training
        return tokenizer.compile()
    except (OSError, ValueError) as error:
        sys.exit(f"llm: cannot read {path}: {error}; download it again")


def main() -> None:
    tokenizer = load(Path(sys.argv[1], "tokenizer.json"))
    prompt = tokenizer.encode(os.fsencode(sys.argv[2]).decode(errors="replace")).ids
    with open(0, "wb", closefd=False) as out:
        out.write(array("i", [len(prompt), *prompt]))
    stream = tokenizer.decode_stream(prompt, skip_special_tokens=True)
    printed = False
    while token := sys.stdin.buffer.read(4):
        text = stream.step(int.from_bytes(token, sys.byteorder)) or ""
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
        printed = True
    print(end="\n" * printed)


if __name__ == "__main__":
    main()
