"""Compiles what tinygrad generates for scaled_dot_product_attention and its gradients."""

from dataclasses import replace

from modelled.program import Program
from modelled.tinygrad_compiler import DTYPES, compile_calls
from tinygrad.dtype import dtypes
from tinygrad.tensor import Tensor
from tinygrad.uop.ops import UOp

from attention.shapes import Shape


def attention(shape: Shape, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    mask = None
    if shape.is_causal:  # its own mask puts the first query at the first key
        ones = Tensor.ones(shape.queries, shape.keys, dtype=dtypes.bool, buffer=False)
        mask = ones.tril(shape.keys - shape.queries)
    return q.scaled_dot_product_attention(k, v, mask, enable_gqa=shape.group > 1).transpose(1, 2)


def calls_after(calls: tuple[UOp, ...], result: Tensor) -> list[UOp]:
    """Those that `result` does not need. A call writes its first buffer."""
    needed, rest = {result.uop.buffer}, []
    for call in reversed(calls):
        if call.src[1].buffer in needed:
            needed.update(each.buffer for each in call.src[2:])
        else:
            rest.append(call)
    return rest[::-1]


def compile_attention(chip: str, shape: Shape, pads: bool, with_forward: bool) -> Program:
    """It has no pages, so it decodes from a dense cache. Its gradients use the scores that the
    forward pass left, and that pass is there only `with_forward`."""
    dense = replace(shape, stage="backward").operands
    made = {
        name: Tensor.empty(*dense[name].axes, dtype=DTYPES[shape.dtype], device="NULL")
        for name in ("q", "k", "v", "do")
    }
    inputs = [made[name] for name in "qkv"]
    o = attention(shape, *inputs)
    results = {"o": o.contiguous()}
    if shape.stage == "backward":
        gradients = o.gradient(*inputs, gradient=made["do"])
        results |= {
            name: each.contiguous()
            for name, each in zip(("dq", "dk", "dv"), gradients, strict=True)
        }
    calls = Tensor.schedule_linear(*results.values()).src
    skips = shape.stage == "backward" and not with_forward
    operands = [(made | results).get(name) for name in shape.operands]
    return compile_calls(chip, calls_after(calls, results["o"]) if skips else calls, operands, pads)
