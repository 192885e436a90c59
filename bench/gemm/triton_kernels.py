"""The GEMM that Triton runs: grouped tiles with an optional split of K, and a GEMV."""

# mypy: ignore-errors
# Triton reads annotations as its own types, so only constants have them.

import triton
import triton.language as tl


@triton.jit
def matmul(
    a,
    w,
    c,
    m,
    n,
    k,
    w_stride_k,
    w_stride_n,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    GROUP: tl.constexpr,
    DIES: tl.constexpr,
    EVEN_K: tl.constexpr,
    SPLIT: tl.constexpr,
):
    tiles_m, tiles_n = tl.cdiv(m, TILE_M), tl.cdiv(n, TILE_N)
    tile = tl.program_id(0)
    if DIES > 1:
        # Workgroups go to the dies in turn. This gives each die's L2 a run of neighbours.
        tiles, die = tiles_m * tiles_n, tile % DIES
        tile = die * (tiles // DIES) + tl.minimum(die, tiles % DIES) + tile // DIES
    top = tile // (GROUP * tiles_n) * GROUP
    height = tl.minimum(tiles_m - top, GROUP)
    within = tile % (GROUP * tiles_n)
    tile_m, tile_n = top + within % height, within // height
    # These let the compiler use buffer instructions with 32-bit offsets.
    tl.assume(tile_m >= 0)
    tl.assume(tile_n >= 0)
    tl.assume(m > 0)
    tl.assume(n > 0)
    tl.assume(k > 0)
    tl.assume(w_stride_k > 0)
    tl.assume(w_stride_n > 0)

    rows = tile_m * TILE_M + tl.arange(0, TILE_M)
    columns = tile_n * TILE_N + tl.arange(0, TILE_N)
    depths = tl.arange(0, TILE_K)
    steps = tl.cdiv(k, TILE_K)
    if SPLIT:
        share = tl.cdiv(steps, tl.num_programs(1))
        first = tl.program_id(1) * share
        tl.assume(first >= 0)
        steps = tl.minimum(share, steps - first)
        depths += first * TILE_K
        c += tl.program_id(1) * m * n
    a_tile = a + ((rows % m)[:, None] * k + depths[None, :])
    w_tile = w + (depths[:, None] * w_stride_k + (columns % n)[None, :] * w_stride_n)
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for step in range(steps):
        if EVEN_K:
            left, right = tl.load(a_tile), tl.load(w_tile)
        else:
            inside = depths < k - step * TILE_K
            left = tl.load(a_tile, inside[None, :], 0.0)
            right = tl.load(w_tile, inside[:, None], 0.0)
        sums = tl.dot(left, right, sums)
        a_tile += TILE_K
        w_tile += TILE_K * w_stride_k
    wanted = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(c + (rows[:, None] * n + columns[None, :]), sums.to(c.dtype.element_ty), wanted)


@triton.jit
def matvec(a, w, c, n, k, w_stride_k, w_stride_n, TILE_N: tl.constexpr, TILE_K: tl.constexpr):
    tl.assume(w_stride_k > 0)
    tl.assume(w_stride_n > 0)
    columns = tl.program_id(0) * TILE_N + tl.arange(0, TILE_N)
    sums = tl.zeros((TILE_N, TILE_K), tl.float32)
    for start in range(0, k, TILE_K):
        depths = start + tl.arange(0, TILE_K)
        inside = (depths < k)[None, :]
        offsets = columns[:, None] * w_stride_n + depths[None, :] * w_stride_k
        weights = tl.load(w + offsets, inside & (columns < n)[:, None], 0.0)
        sums += weights.to(tl.float32) * tl.load(a + depths[None, :], inside, 0.0).to(tl.float32)
    tl.store(c + columns, tl.sum(sums, 1).to(c.dtype.element_ty), columns < n)


@triton.jit
def add_parts(parts, c, count, PARTS: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    sums = tl.zeros((TILE,), tl.float32)
    for part in tl.static_range(PARTS):
        sums += tl.load(parts + part * count + at, at < count)
    tl.store(c + at, sums.to(c.dtype.element_ty), at < count)
