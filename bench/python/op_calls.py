"""Times the package's ops on the tensors of a layer, as op_calls.c does: op_calls.py TOKENS."""

import sys
from collections.abc import Callable

import kermes
import numpy as np
from host_times import per_call, report

HEADS, KEY_HEADS, HEAD, WORDS = 24, 8, 128, 32064
WIDTH = HEADS * HEAD


def halves(*shape: int) -> kermes.Array:
    return kermes.empty(shape, np.float16)


def calls(n: int) -> dict[str, Callable[[], object]]:
    x, y, wide = halves(n, WIDTH), halves(n, WIDTH), kermes.empty((n, WIDTH))
    matrix, weight, logits = halves(WIDTH, WIDTH).T, halves(WIDTH), halves(n, WORDS)
    quantised = kermes.empty((WIDTH, WIDTH // 256 * 144), np.uint8).quantised("q4_k").T
    tokens, counters, one = (kermes.empty(length, np.int32) for length in (n, n, 1))
    q, o, dq = (halves(1, HEADS, n, HEAD) for _ in range(3))
    k, dk, dv, cached_k, cached_v = (halves(1, KEY_HEADS, n, HEAD) for _ in range(5))
    new_q, new_o = (halves(1, HEADS, 1, HEAD) for _ in range(2))
    statistics, cache = kermes.empty((1, HEADS, n)), kermes.KVCache(cached_k, cached_v, one)
    return {
        "gemm": lambda: kermes.gemm(x, matrix, out=y),
        "gemm_q4_k": lambda: kermes.gemm(x, quantised, out=y),
        "attention": lambda: kermes.attention(q, k, k, out=o, log_sum_exp=statistics, causal=True),
        "attention_backward": lambda: kermes.attention_backward(
            q, k, k, o, statistics, o, out=(dq, dk, dv), causal=True
        ),
        "rope_append": lambda: kermes.rope_append(q, dk, dv, cache),
        "decode_attention": lambda: kermes.decode_attention(new_q, cache, out=new_o),
        "rms_norm": lambda: kermes.rms_norm(x, weight, out=y),
        "layer_norm": lambda: kermes.layer_norm(x, weight, out=y),
        "softmax": lambda: kermes.softmax(x, out=y),
        "activate": lambda: kermes.activate(x, "silu", multiplier=x, out=y),
        "add": lambda: kermes.add(x, x, out=y),
        "convert": lambda: kermes.convert(x, out=wide),
        "embedding": lambda: kermes.embedding(x, tokens, out=y),
        "argmax": lambda: kermes.argmax(logits, out=tokens),
        "sample": lambda: kermes.sample(logits, one, counters, out=tokens),
    }


if __name__ == "__main__":
    wait = kermes.device().stream.synchronize
    report({name: per_call(call, wait, 200) for name, call in calls(int(sys.argv[1])).items()})
