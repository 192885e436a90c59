"""Decoding in Triton: a paged cache, with the context split among workgroups."""

# mypy: ignore-errors
# Triton reads annotations as its own types, so only constants have them.

import triton
import triton.language as tl

from attention.triton_flash import LOG2_E, load, store


@triton.jit(do_not_specialize=["kv_heads", "group", "pages"])
def decode(
    q,
    k,
    v,
    page_table,
    lengths,
    out,
    lse,
    kv_heads,
    group,
    pages,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    PAGE: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
):
    """A group's queries are the rows of one product. One row takes no matrix instructions."""
    head, part, parts = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    tl.assume(kv_heads > 0)
    tl.assume(group > 0)
    tl.assume(pages > 0)
    length = tl.load(lengths + head // kv_heads)
    share = tl.cdiv(tl.cdiv(length, parts), STEP) * STEP
    tl.assume(share > 0)
    members, columns = tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    rows = head * group + tl.minimum(members, group - 1)
    query = load(q + rows[:, None] * D + columns, D)
    top = tl.full((ROWS,), float("-inf"), tl.float32)
    total = tl.zeros((ROWS, STEP), tl.float32)
    sums = tl.zeros((STEP if ROWS == 1 else ROWS, WIDTH), tl.float32)
    for first in range(part * share, tl.minimum((part + 1) * share, length), STEP):
        tokens = first + tl.arange(0, STEP)
        inside = tl.minimum(tokens, length - 1)
        page = tl.load(page_table + head // kv_heads * pages + inside // PAGE)
        at = ((page * kv_heads + head % kv_heads) * PAGE + inside % PAGE)[:, None] * D + columns
        keys, values = load(k + at, D), load(v + at, D)
        if ROWS == 1:
            scores = tl.sum(query.to(tl.float32) * keys.to(tl.float32), 1)[None, :]
        else:
            scores = tl.dot(query, tl.trans(keys))
        scores = tl.where((tokens < length)[None, :], scores * (LOG2_E * D**-0.5), float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)[:, None]
        top, total = new_top, total * fade + weights
        if ROWS == 1:
            sums = sums * fade + tl.trans(weights) * values.to(tl.float32)
        else:
            sums = tl.dot(weights.to(query.dtype), values, sums * fade)
    result = tl.sum(sums, 0)[None, :] if ROWS == 1 else sums
    weight = tl.maximum(tl.sum(total, 1), 1e-30)  # a part may be empty
    wanted = members < group
    result = (result / weight[:, None]).to(out.dtype.element_ty)
    tl.store(
        out + (rows * parts + part)[:, None] * D + columns, result, wanted[:, None] & (columns < D)
    )
    tl.store(lse + rows * parts + part, top + tl.log2(weight), wanted)


@triton.jit
def combine(partial, lse, o, D: tl.constexpr, WIDTH: tl.constexpr, PARTS: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)[None, :]
    parts = row * PARTS + tl.arange(0, PARTS)
    sizes, results = tl.load(lse + parts), load(partial + parts[:, None] * D + columns, D)
    weights = tl.exp2(sizes - tl.max(sizes, 0))
    store(
        o + row * D + columns,
        tl.sum(results * weights[:, None], 0)[None, :] / tl.sum(weights, 0),
        D,
    )
