"""Flash attention in Triton, forwards and backwards. Lengths are multiples of the tiles."""

# mypy: ignore-errors
# Triton reads annotations as its own types, so only constants have them.

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def place(blocks, span, DIES: tl.constexpr):
    """A head and a block. `span` heads go through their blocks together, and share the caches."""
    number = tl.program_id(0)
    head = number % span
    if DIES > 1:  # neighbouring heads, which share keys, go to one die
        head = head % DIES * (span // DIES) + head // DIES
    head += number // (span * blocks) * span
    block = number // span % blocks
    tl.assume(head >= 0)
    tl.assume(block >= 0)
    return head, block


@triton.jit
def tile(head, heads, length, ROWS: tl.constexpr, D: tl.constexpr, WIDTH: tl.constexpr):
    """Where a head's first rows are, in [batch, length, heads, D]. `head` counts over the batch."""
    tl.assume(heads > 0)
    tl.assume(length > 0)
    start = (head // heads * length * heads + head % heads) * D
    tl.assume(start >= 0)
    return start + tl.arange(0, ROWS)[:, None] * (heads * D) + tl.arange(0, WIDTH)[None, :]


@triton.jit
def load(pointers, D: tl.constexpr):
    if pointers.shape[1] == D:
        return tl.load(pointers)
    else:
        return tl.load(pointers, tl.arange(0, pointers.shape[1])[None, :] < D, 0.0)


@triton.jit
def store(pointers, values, D: tl.constexpr):
    values = values.to(pointers.dtype.element_ty)
    if pointers.shape[1] == D:
        tl.store(pointers, values)
    else:
        tl.store(pointers, values, tl.arange(0, pointers.shape[1])[None, :] < D)


@triton.jit
def attend(
    sums,
    top,
    total,
    query,
    k,
    v,
    at,
    pitch,
    start,
    stop,
    last,
    D: tl.constexpr,
    MASKED: tl.constexpr,
):
    """`last` is each query's last key."""
    STEP: tl.constexpr = at.shape[0]
    SCALE: tl.constexpr = LOG2_E * D**-0.5
    for key in range(start, stop, STEP):
        scores = tl.dot(query, tl.trans(load(k + key * pitch + at, D)))
        if MASKED:
            seen = key + tl.arange(0, STEP)[None, :] <= last[:, None]
            scores = tl.where(seen, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1) * SCALE)
        weights = tl.exp2(scores * SCALE - new_top[:, None])
        fade = tl.exp2(top - new_top)
        top, total = new_top, total * fade + tl.sum(weights, 1)
        values = load(v + key * pitch + at, D)
        sums = tl.dot(weights.to(query.dtype), values, sums * fade[:, None])
    return sums, top, total


@triton.jit(do_not_specialize=["heads", "group", "span"])
def forward(
    q,
    k,
    v,
    o,
    heads,
    group,
    queries,
    keys,
    span,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    DIES: tl.constexpr,
):
    head, block = place(queries // OWN, span, DIES)
    first = queries - (block + 1) * OWN  # the longest start first
    tl.assume(first >= 0)
    own = first * heads * D + tile(head, heads, queries, OWN, D, WIDTH)
    at, pitch = tile(head // group, heads // group, keys, STEP, D, WIDTH), heads // group * D
    tl.assume(pitch > 0)
    query = load(q + own, D)
    sums = tl.zeros((OWN, WIDTH), tl.float32)
    top, total = tl.full((OWN,), float("-inf"), tl.float32), tl.zeros((OWN,), tl.float32)
    edge = first + keys - queries if CAUSAL else keys
    tl.assume(edge >= 0)
    last = edge + tl.arange(0, OWN)
    sums, top, total = attend(sums, top, total, query, k, v, at, pitch, 0, edge, last, D, False)
    if CAUSAL:
        sums, top, total = attend(
            sums, top, total, query, k, v, at, pitch, edge, edge + OWN, last, D, True
        )
    store(o + own, sums * (1 / total)[:, None], D)


@triton.jit
def add_dq(
    dq,
    query,
    d_out,
    lse,
    delta,
    k,
    v,
    at,
    pitch,
    start,
    stop,
    last,
    D: tl.constexpr,
    MASKED: tl.constexpr,
):
    STEP: tl.constexpr = at.shape[0]
    for key in range(start, stop, STEP):
        keys, values = load(k + key * pitch + at, D), load(v + key * pitch + at, D)
        weights = tl.exp2(tl.dot(query, tl.trans(keys)) * (LOG2_E * D**-0.5) - lse[:, None])
        if MASKED:
            weights = tl.where(key + tl.arange(0, STEP)[None, :] <= last[:, None], weights, 0.0)
        d_scores = weights * (tl.dot(d_out, tl.trans(values)) - delta[:, None])
        dq = tl.dot(d_scores.to(query.dtype), keys, dq)
    return dq


@triton.jit(do_not_specialize=["heads", "group", "span"])
def backward_queries(
    q,
    k,
    v,
    o,
    lse,
    do,
    delta,
    dq,
    heads,
    group,
    length,
    span,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    DIES: tl.constexpr,
):
    """Also writes `delta`, each row's o . do, for backward_keys."""
    head, block = place(length // OWN, span, DIES)
    first = length - (block + 1) * OWN
    tl.assume(first >= 0)
    rows = first + tl.arange(0, OWN)
    own = first * heads * D + tile(head, heads, length, OWN, D, WIDTH)
    at, pitch = tile(head // group, heads // group, length, STEP, D, WIDTH), heads // group * D
    tl.assume(pitch > 0)
    query, d_out = load(q + own, D), load(do + own, D)
    own_delta = tl.sum(load(o + own, D).to(tl.float32) * d_out.to(tl.float32), 1)
    tl.store(delta + head * length + rows, own_delta)
    own_lse = tl.load(lse + head * length + rows) * LOG2_E
    edge = first if CAUSAL else length
    sums = tl.zeros((OWN, WIDTH), tl.float32)
    sums = add_dq(sums, query, d_out, own_lse, own_delta, k, v, at, pitch, 0, edge, rows, D, False)
    if CAUSAL:
        sums = add_dq(
            sums, query, d_out, own_lse, own_delta, k, v, at, pitch, edge, edge + OWN, rows, D, True
        )
    store(dq + own, sums * D**-0.5, D)


@triton.jit
def add_dk_dv(
    dk,
    dv,
    keys,
    values,
    q,
    do,
    lse,
    delta,
    at,
    pitch,
    start,
    stop,
    own_rows,
    D: tl.constexpr,
    MASKED: tl.constexpr,
):
    STEP: tl.constexpr = at.shape[0]
    for first in range(start, stop, STEP):
        rows = first + tl.arange(0, STEP)
        query, d_out = load(q + first * pitch + at, D), load(do + first * pitch + at, D)
        scores = tl.dot(keys, tl.trans(query)) * (LOG2_E * D**-0.5)
        weights = tl.exp2(scores - (tl.load(lse + rows) * LOG2_E)[None, :])
        if MASKED:
            weights = tl.where(own_rows[:, None] <= rows[None, :], weights, 0.0)
        dv = tl.dot(weights.to(keys.dtype), d_out, dv)
        d_scores = weights * (tl.dot(values, tl.trans(d_out)) - tl.load(delta + rows)[None, :])
        dk = tl.dot(d_scores.to(keys.dtype), query, dk)
    return dk, dv


@triton.jit(do_not_specialize=["heads", "group", "members", "span"])
def backward_keys(
    q,
    k,
    v,
    lse,
    do,
    delta,
    dk,
    dv,
    heads,
    group,
    members,
    length,
    span,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    OWN: tl.constexpr,
    STEP: tl.constexpr,
    DIES: tl.constexpr,
):
    """Adds up `members` query heads: a whole group, or else add_heads must follow."""
    part, block = place(length // OWN, span, DIES)
    first = block * OWN
    rows = first + tl.arange(0, OWN)
    own = first * (heads // group) * D + tile(
        part * members // group, heads // group, length, OWN, D, WIDTH
    )
    keys, values = load(k + own, D), load(v + own, D)
    d_keys, d_values = tl.zeros((OWN, WIDTH), tl.float32), tl.zeros((OWN, WIDTH), tl.float32)
    edge = first + OWN if CAUSAL else 0
    for head in range(part * members, (part + 1) * members):
        tl.assume(head >= 0)
        at = tile(head, heads, length, STEP, D, WIDTH)
        its_lse, its_delta = lse + head * length, delta + head * length
        d_keys, d_values = add_dk_dv(
            d_keys,
            d_values,
            keys,
            values,
            q,
            do,
            its_lse,
            its_delta,
            at,
            heads * D,
            edge,
            length,
            rows,
            D,
            False,
        )
        if CAUSAL:
            d_keys, d_values = add_dk_dv(
                d_keys,
                d_values,
                keys,
                values,
                q,
                do,
                its_lse,
                its_delta,
                at,
                heads * D,
                first,
                edge,
                rows,
                D,
                True,
            )
    out = first * (heads // members) * D + tile(part, heads // members, length, OWN, D, WIDTH)
    store(dk + out, d_keys * D**-0.5, D)
    store(dv + out, d_values, D)


@triton.jit
def add_heads(dk_parts, dv_parts, dk, dv, GROUP: tl.constexpr, D: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    first = at // D * (GROUP * D) + at % D
    d_keys, d_values = tl.zeros((TILE,), tl.float32), tl.zeros((TILE,), tl.float32)
    for member in tl.static_range(GROUP):
        d_keys += tl.load(dk_parts + first + member * D).to(tl.float32)
        d_values += tl.load(dv_parts + first + member * D).to(tl.float32)
    tl.store(dk + at, d_keys.to(dk.dtype.element_ty))
    tl.store(dv + at, d_values.to(dv.dtype.element_ty))
