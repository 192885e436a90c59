/* Sums a block's tile of the product over a range of K. Device code. */
#pragma once

#include "kernels/gemm/block.h"

/* Loops of at most 4, 8 or 32 rounds, written out. A round that has nothing to do then goes as it
 * is inlined. Unrolling would first copy them all, and take several times as long to compile. */
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GEMM_ROUND(i, n, count, ...) if ((n) < (count)) { const int i = (n) % (count); __VA_ARGS__; }
#define GEMM_FOUR(i, n, ...) \
    GEMM_ROUND(i, n, __VA_ARGS__) GEMM_ROUND(i, n + 1, __VA_ARGS__) \
    GEMM_ROUND(i, n + 2, __VA_ARGS__) GEMM_ROUND(i, n + 3, __VA_ARGS__)
#define GEMM_EIGHT(i, n, ...) GEMM_FOUR(i, n, __VA_ARGS__) GEMM_FOUR(i, n + 4, __VA_ARGS__)
#define GEMM_REPEAT_4(i, ...) do { GEMM_FOUR(i, 0, __VA_ARGS__) } while (0)
#define GEMM_REPEAT_8(i, ...) do { GEMM_EIGHT(i, 0, __VA_ARGS__) } while (0)
#define GEMM_REPEAT_32(i, ...) do { \
    GEMM_EIGHT(i, 0, __VA_ARGS__) GEMM_EIGHT(i, 8, __VA_ARGS__) \
    GEMM_EIGHT(i, 16, __VA_ARGS__) GEMM_EIGHT(i, 24, __VA_ARGS__) } while (0)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
static_assert(SLOTS <= 32 && STEPS <= 8 && BANDS <= 4 && (OWN == 2 || OWN == 4));

/* Where registers are short, each load's offset is added up just before it. */
constexpr bool SAVES_OFFSETS = KRM_WAVE == 32 && TILE_M == 256;

/* This block's rows of A or B. */
typedef struct operand {
    const char *data;
    int64_t row_stride, depth_stride;
    uint32_t rows;
    krm_order order;
} operand;

typedef struct pipeline {
    krm_slab own[STEPS][OWN], across[SLOTS];
    krm_in_flight bands[BANDS];
    uint32_t offsets[LOADS];
    krm_source next[2]; /* the tiles to load */
    uint32_t left;      /* how many more there are */
    uint32_t buffer;    /* the first chunk of the one being read */
} pipeline;

KRM_DEVICE krm_tile tile_of(uint32_t buffer, krm_side side)
{
    return (krm_tile){shared + buffer + (side == KRM_OWN ? 0 : A_CHUNKS), ELEMENT,
                      side == KRM_OWN ? TILE_M : TILE_N, DEPTH, THREADS};
}

KRM_DEVICE krm_side side_of(int band)
{
    return band < A_BANDS ? KRM_OWN : KRM_ACROSS;
}

KRM_DEVICE uint32_t band_in_tile(int band)
{
    return (uint32_t)(band < A_BANDS ? band : band - A_BANDS);
}

KRM_DEVICE operand operand_of(gemm_matrix matrix, uint32_t first, uint32_t rows)
{
    epilogue_place at = {{krm_block_index(2), krm_block_index(1)}, first, 0};
    return (operand){(const char *)matrix.data + offset_in(matrix, at) * BYTES, matrix.row_stride,
                     matrix.inner_stride, rows, KRM_ALONG_DEPTH};
}

KRM_DEVICE krm_source source_of(operand from, uint32_t k, uint32_t depth)
{
    int64_t stride = from.order == KRM_ALONG_DEPTH ? from.row_stride : from.depth_stride;
    return (krm_source){from.data + k * from.depth_stride * BYTES, (uint32_t)stride, from.order,
                        from.rows, depth};
}

/* Each of these does what is due at `slot`. */
KRM_DEVICE void read_across(pipeline *p, int slot)
{
    GEMM_REPEAT_32(i, SLOTS,
                   if (across_slot(i) == slot) p->across[i] =
                       krm_tile_slab(tile_of(p->buffer, KRM_ACROSS), KRM_ACROSS, wave_position().n,
                                     i % ACROSS, i / ACROSS));
}

KRM_DEVICE void read_own(pipeline *p, int slot, int which)
{
    GEMM_REPEAT_8(step, STEPS,
                  if (own_slot(step, which) == slot) p->own[step][which] = krm_tile_slab(
                      tile_of(p->buffer, KRM_OWN), KRM_OWN, wave_position().m, which, step));
}

/* Past the last tile the bound is zero, which needs no branch. */
KRM_DEVICE void load_chunk(pipeline *p, int load)
{
    int band = load / KRM_CHUNKS_IN_FLIGHT;
    krm_source from = p->next[side_of(band)];
    krm_tile tile = tile_of(0, side_of(band));
    uint32_t bound = p->left ? krm_source_bytes(tile, from) : 0;
    uint32_t chunk = load % KRM_CHUNKS_IN_FLIGHT, offset = p->offsets[load];
    if (SAVES_OFFSETS) {
        uint32_t *first = &p->offsets[(band - band_in_tile(band)) * KRM_CHUNKS_IN_FLIGHT];
        *first = krm_opaque(*first);
        offset = *first +
                 krm_source_offset(tile, from,
                                   krm_further_place(tile, from.order, band_in_tile(band), chunk));
    }
    p->bands[band].chunks[chunk] = krm_load_bounded(from.data, bound, offset);
}

KRM_DEVICE void advance_sources(pipeline *p)
{
    KRM_UNROLL
    for (int side = 0; side < 2; side++) {
        krm_source *from = &p->next[side];
        from->data = (const char *)from->data +
                     DEPTH * BYTES * (from->order == KRM_ALONG_DEPTH ? 1 : from->stride);
    }
    p->left -= p->left != 0;
}

/* How many of a band's quarters are stored before `slot`. */
KRM_DEVICE uint32_t stored_before(int band, int slot, bool fixed_orders)
{
    uint32_t count = 0;
    GEMM_REPEAT_4(i, 4, count += store_slot(4 * band + i, fixed_orders) < slot);
    return count;
}

KRM_DEVICE void store_band(pipeline *p, sums *c, int band, int slot, bool fixed_orders)
{
    uint32_t first = stored_before(band, slot, fixed_orders),
             end = stored_before(band, slot + 1, fixed_orders);
    if (first == end)
        return;
    /* Otherwise the compiler sinks the multiplications below the branch on the order. */
    if (!fixed_orders && !KRM_USES_VECTOR_UNIT(ELEMENT))
        GEMM_REPEAT_32(i, OWN * ACROSS, __asm__ volatile("" : "+v"(c->of[i / OWN][i % OWN])));
    krm_tile_store_quarters(tile_of(p->buffer, side_of(band)), p->next[side_of(band)].order,
                            band_in_tile(band), p->bands[band], first, end);
}

KRM_DEVICE void load_due(pipeline *p, int slot)
{
    GEMM_REPEAT_32(load, LOADS, if (load_slot(load) == slot) load_chunk(p, load));
}

/* One of the OWN parts of column j's multiplications. */
KRM_DEVICE void multiply(sums *c, int j, const krm_slab own[OWN], krm_slab *across, int part)
{
    krm_schedule_fence();
    if (KRM_USES_VECTOR_UNIT(ELEMENT)) {
        KRM_UNROLL
        for (int round = 0; round < 8 / OWN; round++)
            krm_multiply_round(own, across, c->of[j], OWN, j * OWN, part * 8 / OWN + round);
    } else {
        c->of[j][part] = krm_multiply_slabs(ELEMENT, own[part], *across, c->of[j][part]);
    }
    krm_schedule_fence();
}

/* `now` has this pass's slabs, and `p` takes the next one's. */
KRM_DEVICE void run_part(pipeline *p, pipeline *now, sums *c, int slot, int part)
{
    int step = slot / ACROSS;
    multiply(c, slot % ACROSS, now->own[step], &now->across[slot], part);
    if (own_slot(step, part) != slot)
        read_own(now, slot, part);
    read_own(p, slot - SLOTS, part);
}

/* A wave's priority falls from one barrier to the next. So the waves of a SIMD keep level, and none
 * is left to finish alone with nothing to fill its waits. */
KRM_DEVICE void set_priority(int slot)
{
    int since = (slot + LEAD) % SLOTS;
    if (since == 0)
        __builtin_amdgcn_s_setprio(3);
    if (since == SLOTS / 4)
        __builtin_amdgcn_s_setprio(2);
    if (since == SLOTS / 2)
        __builtin_amdgcn_s_setprio(1);
    if (since == 3 * SLOTS / 4)
        __builtin_amdgcn_s_setprio(0);
}

/* A wave issues only a few instructions in the shadow of a multiplication, so each has one job. */
KRM_DEVICE void run_slot(pipeline *p, pipeline *now, sums *c, int slot, bool fixed_orders)
{
    if (slot == PUBLISH || (BUFFERS == 1 && slot == RELEASE))
        krm_barrier_shared();
    if (KEEPS_LEVEL)
        set_priority(slot);
    if (slot < PUBLISH)
        read_across(now, slot);
    else
        read_across(p, slot - SLOTS);
    GEMM_REPEAT_4(i, OWN, if (own_slot(slot / ACROSS, i) == slot) read_own(now, slot, i));
    run_part(p, now, c, slot, 0);
    GEMM_REPEAT_4(band, BANDS, store_band(p, c, band, slot, fixed_orders));
    run_part(p, now, c, slot, 1);
    if (OWN == 4)
        run_part(p, now, c, slot, 2);
    load_due(p, slot);
    if (OWN == 4)
        run_part(p, now, c, slot, 3);
}

KRM_DEVICE void run_pass(pipeline *p, sums *c, bool fixed_orders)
{
    pipeline now = *p;
    p->buffer = BUFFERS == 2 ? BUFFER_CHUNKS - p->buffer : 0;
    GEMM_REPEAT_32(slot, SLOTS, run_slot(p, &now, c, slot, fixed_orders));
    advance_sources(p);
    if (!LEAD)
        krm_barrier_shared();
}

/* The last tile goes first. Only it can be short, so that keeps every edge out of the loop. */
KRM_DEVICE void sum_loaded(sums *c, operand a, operand b, uint32_t first, uint32_t end,
                           uint32_t orders, bool fixed_orders)
{
    a.order = orders & GEMM_A_ALONG_ROWS ? KRM_ALONG_ROWS : KRM_ALONG_DEPTH;
    b.order = orders & GEMM_B_ALONG_ROWS ? KRM_ALONG_ROWS : KRM_ALONG_DEPTH;
    uint32_t last = (end - 1) / DEPTH * DEPTH, count = (last - first) / DEPTH;
    pipeline p = {.next = {source_of(a, first, DEPTH), source_of(b, first, DEPTH)},

                  .left = count};
    krm_in_flight bands[BANDS];
    KRM_UNROLL
    for (int band = 0; band < BANDS; band++)
        bands[band] =
            krm_tile_load(tile_of(0, side_of(band)),
                          source_of(band < A_BANDS ? a : b, last, end - last), band_in_tile(band));
    KRM_UNROLL
    for (int load = 0; load < LOADS; load++) {
        int band = load / KRM_CHUNKS_IN_FLIGHT;
        p.offsets[load] = krm_chunk_offset(tile_of(0, side_of(band)), p.next[side_of(band)],
                                           band_in_tile(band), load % KRM_CHUNKS_IN_FLIGHT);
        if (!LOADING)
            load_chunk(&p, load);
    }
    if (!LOADING)
        advance_sources(&p);
    krm_schedule_fence();
    KRM_UNROLL
    for (int band = 0; band < BANDS; band++)
        krm_tile_store(tile_of(0, side_of(band)), p.next[side_of(band)].order, band_in_tile(band),
                       bands[band]);
    krm_barrier_shared();
    KRM_UNROLL
    for (int slot = -LEAD; slot < 0; slot++) {
        read_across(&p, slot);
        KRM_UNROLL
        for (int i = 0; i < OWN; i++)
            read_own(&p, slot, i);
    }
#pragma clang loop unroll(disable)
    for (uint32_t pass = 0; pass <= count; pass++)
        run_pass(&p, c, fixed_orders);
    if (LEAD)
        krm_barrier_shared();
}

KRM_DEVICE void sum_gathered(sums *c, const operand from[2], uint32_t k, uint32_t end)
{
    position wave = wave_position();
    for (; k < end; k += DEPTH) {
        uint32_t depth = krm_min(end - k, DEPTH);
        KRM_UNROLL
        for (krm_side side = 0; side < 2; side++)
            krm_tile_gather(tile_of(0, side), from[side].data + k * from[side].depth_stride * BYTES,
                            from[side].row_stride, from[side].depth_stride, from[side].rows, depth);
        krm_barrier_shared();
#pragma clang loop unroll(disable)
        for (uint32_t step = 0; step * KRM_SLAB_DEPTH(ELEMENT) < depth; step++) {
            krm_slab own[OWN];
            KRM_UNROLL
            for (int i = 0; i < OWN; i++)
                own[i] = krm_tile_slab(tile_of(0, KRM_OWN), KRM_OWN, wave.m, i, step);
            KRM_UNROLL
            for (int j = 0; j < ACROSS; j++) {
                krm_slab across =
                    krm_tile_slab(tile_of(0, KRM_ACROSS), KRM_ACROSS, wave.n, j, step);
                KRM_UNROLL
                for (int i = 0; i < OWN; i++)
                    multiply(c, j, own, &across, i);
            }
        }
        krm_barrier_shared();
    }
}

KRM_DEVICE void sum_range(sums *c, const gemm_arguments *arguments, const operand from[2],
                          uint32_t first, uint32_t end)
{
    uint32_t loaded_end = krm_min(end, arguments->loaded_k);
    if (loaded_end <= first)
        loaded_end = first;
    else if (FIXED_ORDERS > 0 && arguments->orders == 0)
        sum_loaded(c, from[0], from[1], first, loaded_end, 0, true);
    else if (FIXED_ORDERS > 1 && arguments->orders == 1)
        sum_loaded(c, from[0], from[1], first, loaded_end, 1, true);
    else
        sum_loaded(c, from[0], from[1], first, loaded_end, arguments->orders, false);
    sum_gathered(c, from, loaded_end, end);
}
