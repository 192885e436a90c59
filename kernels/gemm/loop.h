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

constexpr uint32_t BUFFER_BYTES = BUFFER_CHUNKS * sizeof(krm_chunk);

typedef struct pipeline {
    krm_slab own[STEPS][OWN], across[SLOTS];
    krm_in_flight bands[BANDS], later[BANDS]; /* the next tile, and perhaps the one after */
    uint32_t offsets[LOADS];
    krm_source next[2]; /* the tiles to load */
    uint32_t left;      /* how many more there are */
    uint32_t wraps_at;  /* so many of them lie before the one that came first */
    const void *starts[2];
    uint32_t buffer; /* the first byte of the one being read */
} pipeline;

KRM_DEVICE krm_tile tile_of(uint32_t buffer, krm_side side)
{
    return (krm_tile){(KRM_LDS krm_chunk *)((KRM_LDS char *)shared + buffer) +
                          (side == KRM_OWN ? 0 : A_CHUNKS),
                      ELEMENT, side == KRM_OWN ? TILE_M : TILE_N, DEPTH, THREADS};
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
    return (operand){(const char *)matrix.data + first * matrix.row_stride * BYTES,
                     matrix.row_stride, matrix.inner_stride, rows, KRM_ALONG_DEPTH};
}

KRM_DEVICE krm_source source_of(operand from, uint32_t k, uint32_t depth)
{
    bool along_depth = from.order == KRM_ALONG_DEPTH;
    uint32_t stride = (uint32_t)(along_depth ? from.row_stride : from.depth_stride);
    return (krm_source){from.data + (uint64_t)k * (along_depth ? BYTES : stride * BYTES), stride,
                        from.order, from.rows, depth};
}

/* What krm_chunk_offset() gives, with fewer checks. The host keeps rows that overlap
 * from here, so along the depth no missing row straddles the bound. */
KRM_DEVICE uint32_t offset_of_load(krm_source from, int load)
{
    int band = load / KRM_CHUNKS_IN_FLIGHT;
    krm_tile tile = tile_of(0, side_of(band));
    krm_place first = krm_first_place(tile, from.order);
    krm_place plus =
        krm_further_place(tile, from.order, band_in_tile(band), load % KRM_CHUNKS_IN_FLIGHT);
    bool missing = first.depth + plus.depth >= from.depth;
    if (KRM_BOUNDS_FIRST_BYTE && from.order == KRM_ALONG_ROWS)
        missing |= first.row + plus.row >= from.rows;
    return (krm_source_offset(tile, from, first) + krm_source_offset(tile, from, plus)) |
           (uint32_t)missing << 31;
}

KRM_DEVICE krm_slab slab_of(uint32_t buffer, krm_side side, uint32_t index, uint32_t step)
{
    position wave = wave_position();
    if (side == KRM_OWN && WAVES_DEEP > 1)
        return krm_tile_slab(tile_of(buffer, side), side, wave.m ^ 16 * index, 0, step);
    return krm_tile_slab(tile_of(buffer, side), side, side == KRM_OWN ? wave.m : wave.n, index,
                         step);
}

/* Each of these does what is due at `slot`. */
KRM_DEVICE void read_across(pipeline *p, int slot)
{
    GEMM_REPEAT_32(i, SLOTS,
                   if (across_slot(i) == slot) p->across[i] = slab_of(
                       p->buffer, KRM_ACROSS, i % ACROSS, wave_depth() * STEPS + i / ACROSS));
}

KRM_DEVICE void read_own(pipeline *p, int slot, int which)
{
    GEMM_REPEAT_8(step, STEPS,
                  if (own_slot(step, which) == slot) p->own[step][which] =
                      slab_of(p->buffer, KRM_OWN, which, wave_depth() * STEPS + step));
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

KRM_DEVICE void advance_sources(pipeline *p, bool loads_two)
{
    KRM_UNROLL
    for (int band = 0; band < BANDS * loads_two; band++) {
        krm_in_flight newest = p->bands[band];
        p->bands[band] = p->later[band];
        p->later[band] = newest;
    }
    p->left -= p->left != 0;
    KRM_UNROLL
    for (int side = 0; side < 2; side++) {
        krm_source *from = &p->next[side];
        from->data = STAGGERS && p->left == p->wraps_at
                         ? p->starts[side]
                         : (const char *)from->data +
                               DEPTH * BYTES * (from->order == KRM_ALONG_DEPTH ? 1 : from->stride);
    }
}

KRM_DEVICE void load_tile(pipeline *p, bool loads_two)
{
    KRM_UNROLL
    for (int load = 0; load < LOADS; load++)
        load_chunk(p, load);
    advance_sources(p, loads_two);
}

/* How many of a band's quarters are stored before `beat`. */
KRM_DEVICE uint32_t stored_before(int band, int beat, bool fixed_orders)
{
    uint32_t count = 0;
    GEMM_REPEAT_4(i, 4, count += store_beat(4 * band + i, fixed_orders) < beat);
    return count;
}

KRM_DEVICE void store_band(pipeline *p, sums *c, int band, int beat, bool fixed_orders)
{
    uint32_t first = stored_before(band, beat, fixed_orders),
             end = stored_before(band, beat + 1, fixed_orders);
    if (first == end)
        return;
    /* Otherwise the compiler sinks the multiplications below the branch on the order. */
    if (!fixed_orders && !KRM_USES_VECTOR_UNIT(ELEMENT))
        GEMM_REPEAT_32(i, OWN * ACROSS, __asm__ volatile("" : "+v"(c->of[i / OWN][i % OWN])));
    krm_tile_store_quarters(tile_of(p->buffer, side_of(band)), p->next[side_of(band)].order,
                            band_in_tile(band), p->bands[band], first, end);
}

KRM_DEVICE void move_due(pipeline *p, sums *c, int beat, bool fixed_orders)
{
    if (ALONE || beat % OWN == 0)
        GEMM_REPEAT_4(band, BANDS, store_band(p, c, band, beat, fixed_orders));
    if (ALONE || beat % OWN == OWN / 2)
        GEMM_REPEAT_32(load, LOADS,
                       if (load_beat(load, fixed_orders, p->next[side_of(load / 4)].order) == beat)
                           load_chunk(p, load));
}

/* Where a product of slabs is two instructions, a lone wave needs the gap between them too. */
#if defined(__GFX9__) && !defined(__gfx950__)
#define HALVES (ALONE ? 2 : 1)
#else
#define HALVES 1
#endif

/* One of the OWN parts of column j's multiplications, or one of its HALVES. */
KRM_DEVICE void multiply(sums *c, int j, const krm_slab own[OWN], krm_slab *across, int part,
                         [[maybe_unused]] int half)
{
    krm_schedule_fence();
    if (KRM_USES_VECTOR_UNIT(ELEMENT)) {
        KRM_UNROLL
        for (int round = 0; round < 8 / OWN; round++)
            krm_multiply_round(own, across, c->of[j], OWN, j * OWN, part * 8 / OWN + round);
#ifdef __GFX9__
    } else if (HALVES == 2) {
        krm_chunk x = own[part].parts[0], y = across->parts[0];
        c->of[j][part] =
            krm_multiply_half(ELEMENT, half ? x.hi : x.lo, half ? y.hi : y.lo, c->of[j][part]);
#endif
    } else {
        c->of[j][part] = krm_multiply_slabs(ELEMENT, own[part], *across, c->of[j][part]);
    }
    krm_schedule_fence();
}

/* `now` has this pass's slabs, and `p` takes the next one's. */
KRM_DEVICE void run_beat(pipeline *p, pipeline *now, sums *c, int slot, int part, bool fixed_orders)
{
    int step = slot / ACROSS;
    multiply(c, slot % ACROSS, now->own[step], &now->across[slot], part, 0);
    if (HALVES == 2) {
        move_due(p, c, slot * OWN + part, fixed_orders);
        multiply(c, slot % ACROSS, now->own[step], &now->across[slot], part, 1);
    }
    if (own_slot(step, part) != slot)
        read_own(now, slot, part);
    read_own(p, slot - SLOTS, part);
    if (HALVES == 1)
        move_due(p, c, slot * OWN + part, fixed_orders);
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
    if (!AHEAD)
        read_across(now, slot);
    if (slot == PUBLISH || (BUFFERS == 1 && slot == RELEASE))
        krm_barrier_shared();
    if (KEEPS_LEVEL)
        set_priority(slot);
    if (AHEAD && slot < PUBLISH)
        read_across(now, slot);
    else if (AHEAD)
        read_across(p, slot - SLOTS);
    GEMM_REPEAT_4(i, OWN, if (own_slot(slot / ACROSS, i) == slot) read_own(now, slot, i));
    GEMM_REPEAT_4(part, OWN, run_beat(p, now, c, slot, part, fixed_orders));
}

KRM_DEVICE void run_pass(pipeline *p, sums *c, bool fixed_orders, bool loads_two)
{
    pipeline now = *p;
    /* Hidden, it folds into the instruction that swizzles. In a loop of two passes it is constant.
     */
    if (BUFFERS == 2)
        p->buffer = loads_two ? BUFFER_BYTES - p->buffer : choice(BUFFER_BYTES - p->buffer);
    GEMM_REPEAT_32(slot, SLOTS, run_slot(p, &now, c, slot, fixed_orders));
    advance_sources(p, loads_two);
    if (!LEAD)
        krm_barrier_shared();
}

/* The last tile goes first. Only it can be short, so that keeps every edge out of the loop. The
 * others start `stagger` tiles in, and wrap round. */
KRM_DEVICE void sum_loaded(sums *c, operand a, operand b, uint32_t first, uint32_t end,
                           uint32_t stagger, uint32_t orders, bool fixed_orders)
{
    a.order = orders & GEMM_A_ALONG_ROWS ? KRM_ALONG_ROWS : KRM_ALONG_DEPTH;
    b.order = orders & GEMM_B_ALONG_ROWS ? KRM_ALONG_ROWS : KRM_ALONG_DEPTH;
    uint32_t last = (end - 1) / DEPTH * DEPTH, count = (last - first) / DEPTH;
    krm_in_flight bands[BANDS];
    KRM_UNROLL
    for (int load = 0; load < LOADS; load++) {
        int band = load / KRM_CHUNKS_IN_FLIGHT;
        krm_source from = source_of(band < A_BANDS ? a : b, last, end - last);
        bands[band].chunks[load % KRM_CHUNKS_IN_FLIGHT] =
            krm_load_bounded(from.data, krm_source_bytes(tile_of(0, side_of(band)), from),
                             offset_of_load(from, load));
    }
    krm_schedule_fence();
    uint32_t skipped = STAGGERS && stagger < count ? stagger : 0, next = first + skipped * DEPTH;
    pipeline p = {.next = {source_of(a, next, DEPTH), source_of(b, next, DEPTH)},
                  .left = count,
                  .wraps_at = skipped,
                  .starts = {source_of(a, first, DEPTH).data, source_of(b, first, DEPTH).data}};
    bool loads_two = LOADS_TWO && fixed_orders && orders;
    KRM_UNROLL
    for (int load = 0; load < LOADS; load++)
        p.offsets[load] = offset_of_load(p.next[side_of(load / KRM_CHUNKS_IN_FLIGHT)], load);
    if (!LOADING)
        load_tile(&p, loads_two);
    /* The sums are cleared while the loads are on their way. */
    if (!KRM_USES_VECTOR_UNIT(ELEMENT))
        GEMM_REPEAT_32(i, OWN * ACROSS, __asm__ volatile("" : "+v"(c->of[i / OWN][i % OWN])));
    krm_schedule_fence();
    KRM_UNROLL
    for (int band = 0; band < BANDS; band++)
        krm_tile_store(tile_of(0, side_of(band)), p.next[side_of(band)].order, band_in_tile(band),
                       bands[band]);
    if (loads_two)
        load_tile(&p, true);
    krm_barrier_shared();
    KRM_UNROLL
    for (int slot = -LEAD; slot < 0; slot++) {
        read_across(&p, slot);
        KRM_UNROLL
        for (int i = 0; i < OWN; i++)
            read_own(&p, slot, i);
    }
#pragma clang loop unroll(disable)
    for (uint32_t pass = 0; pass <= count; pass++) {
        run_pass(&p, c, fixed_orders, loads_two);
        /* Two passes bring the registers of the two tiles back to their places. */
        if (LOADS_TWO && fixed_orders && orders) {
            if (++pass > count)
                break;
            run_pass(&p, c, true, true);
        }
    }
    if (LEAD)
        krm_barrier_shared();
}

KRM_DEVICE void sum_gathered(sums *c, const operand from[2], uint32_t k, uint32_t end)
{
    for (; k < end; k += DEPTH) {
        uint32_t depth = krm_min(end - k, DEPTH);
        KRM_UNROLL
        for (krm_side side = 0; side < 2; side++)
            krm_tile_gather(tile_of(0, side), from[side].data + k * from[side].depth_stride * BYTES,
                            from[side].row_stride, from[side].depth_stride, from[side].rows, depth);
        krm_barrier_shared();
#pragma clang loop unroll(disable)
        for (uint32_t step = krm_wave_index() % WAVES_DEEP; step * KRM_SLAB_DEPTH(ELEMENT) < depth;
             step += WAVES_DEEP) {
            krm_slab own[OWN];
            KRM_UNROLL
            for (int i = 0; i < OWN; i++)
                own[i] = slab_of(0, KRM_OWN, i, step);
            KRM_UNROLL
            for (int j = 0; j < ACROSS; j++) {
                krm_slab across = slab_of(0, KRM_ACROSS, j, step);
                KRM_UNROLL
                for (int i = 0; i < OWN * HALVES; i++)
                    multiply(c, j, own, &across, i / HALVES, i % HALVES);
            }
        }
        krm_barrier_shared();
    }
}

KRM_DEVICE void sum_range(sums *c, const gemm_arguments *arguments, const operand from[2],
                          uint32_t first, uint32_t end, uint32_t stagger)
{
    uint32_t loaded_end = krm_min(end, arguments->loaded_k);
    if (loaded_end <= first)
        loaded_end = first;
    else if (FIXED_ORDERS > 0 && arguments->orders == 0)
        sum_loaded(c, from[0], from[1], first, loaded_end, stagger, 0, true);
    else if (FIXED_ORDERS > 1 && arguments->orders == 1)
        sum_loaded(c, from[0], from[1], first, loaded_end, stagger, 1, true);
    else
        sum_loaded(c, from[0], from[1], first, loaded_end, stagger, arguments->orders, false);
    sum_gathered(c, from, loaded_end, end);
}
