/* The tiled GEMM. The build sets ELEMENT and TILE_M. */
#include "kernels/epilogue.h"
#include "kernels/gemm_schedule.h"
#include "kernels/gemm_tiling.h"

constexpr uint32_t A_CHUNKS = KRM_TILE_CHUNKS(ELEMENT, TILE_M, DEPTH);
constexpr uint32_t BUFFER_CHUNKS = A_CHUNKS + KRM_TILE_CHUNKS(ELEMENT, TILE_N, DEPTH);

/* Sums leave through LDS, in patches of 16 rows, so that neighbouring lanes store whole lines. */
constexpr uint32_t PATCH_N = WAVE_N < 64 ? WAVE_N : 64, PATCH_PITCH = PATCH_N + 4;
constexpr uint32_t PATCHES_ACROSS = WAVE_N / PATCH_N;
static_assert(WAVES * 16 * PATCH_PITCH <= 4 * BUFFER_CHUNKS);

/* Where registers are short, each load's offset is added up just before it. */
constexpr bool SAVES_OFFSETS = KRM_WAVE == 32 && TILE_M == 256;

KRM_SHARED krm_chunk shared[BUFFERS * BUFFER_CHUNKS];

typedef struct sums {
    krm_product of[OWN][ACROSS];
} sums;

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
    bool fixed_orders;
    uint32_t left;   /* how many more there are */
    uint32_t buffer; /* the first chunk of the one being read */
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

KRM_DEVICE position wave_position(void)
{
    uint32_t wave = krm_thread_index(0) / KRM_WAVE;
    return (position){wave % WAVES_DOWN * WAVE_M, wave / WAVES_DOWN * WAVE_N};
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
    KRM_UNROLL
    for (int i = 0; i < SLOTS; i++)
        if (across_slot(i) == slot)
            p->across[i] = krm_tile_slab(tile_of(p->buffer, KRM_ACROSS), KRM_ACROSS,
                                         wave_position().n, i % ACROSS, i / ACROSS);
}

KRM_DEVICE void read_own(pipeline *p, int slot, int which)
{
    KRM_UNROLL
    for (int step = 0; step < STEPS; step++)
        if (own_slot(step, which) == slot)
            p->own[step][which] =
                krm_tile_slab(tile_of(p->buffer, KRM_OWN), KRM_OWN, wave_position().m, which, step);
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
                     GEMM_DEPTH_BYTES * (from->order == KRM_ALONG_DEPTH ? 1 : from->stride);
    }
    p->left -= p->left != 0;
}

KRM_DEVICE void store_due(pipeline *p, sums *c, int slot)
{
    KRM_UNROLL
    for (int band = 0; band < BANDS; band++) {
        uint32_t first = 0, end = 0;
        KRM_UNROLL
        for (int i = 0; i < 4; i++) {
            first += store_slot(4 * band + i, p->fixed_orders) < slot;
            end += store_slot(4 * band + i, p->fixed_orders) <= slot;
        }
        if (first == end)
            continue;
        /* Otherwise the compiler sinks the multiplications below the branch on the order. */
        KRM_UNROLL
        for (int i = 0; i < OWN * ACROSS; i++)
            if (!p->fixed_orders)
                __asm__ volatile("" : "+v"(c->of[i / ACROSS][i % ACROSS]));
        krm_tile_store_quarters(tile_of(p->buffer, side_of(band)), p->next[side_of(band)].order,
                                band_in_tile(band), p->bands[band], first, end);
    }
}

KRM_DEVICE void load_due(pipeline *p, int slot)
{
    KRM_UNROLL
    for (int load = 0; load < LOADS; load++)
        if (load_slot(load) == slot)
            load_chunk(p, load);
}

KRM_DEVICE void multiply(krm_product *sum, krm_slab own, krm_slab across)
{
    krm_schedule_fence();
    *sum = krm_multiply_slabs(ELEMENT, own, across, *sum);
    krm_schedule_fence();
}

/* A wave issues only a few instructions in the shadow of a multiplication, so each has one job. */
KRM_DEVICE void run_pass(pipeline *p, sums *c)
{
    pipeline now = *p;
    p->buffer = BUFFERS == 2 ? BUFFER_CHUNKS - p->buffer : 0;
    KRM_UNROLL
    for (int slot = 0; slot < SLOTS; slot++) {
        if (slot == PUBLISH || (BUFFERS == 1 && slot == RELEASE))
            krm_barrier_shared();
        read_across(&now, slot);
        read_across(p, slot - SLOTS);
        int step = slot / ACROSS;
        KRM_UNROLL
        for (int i = 0; i < OWN; i++)
            if (own_slot(step, i) == slot)
                read_own(&now, slot, i);
        KRM_UNROLL
        for (int i = 0; i < OWN; i++) {
            multiply(&c->of[i][slot % ACROSS], now.own[step][i], now.across[slot]);
            if (own_slot(step, i) != slot)
                read_own(&now, slot, i);
            read_own(p, slot - SLOTS, i);
            if (i == 0)
                store_due(p, c, slot);
            if (i == OWN / 2)
                load_due(p, slot);
        }
    }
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
                  .fixed_orders = fixed_orders,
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
        run_pass(&p, c);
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
                    multiply(&c->of[i][j], own[i], across);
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

KRM_DEVICE void stage_patch(const sums *c, uint32_t patch, KRM_LDS float *to)
{
    KRM_UNROLL
    for (uint32_t each = 0; each < OWN * PATCHES_ACROSS; each++) {
        if (each != patch)
            continue;
        KRM_UNROLL
        for (uint32_t j = 0; j < PATCH_N / 16; j++)
            krm_store_sums(
                ELEMENT, to + 16 * j, PATCH_PITCH,
                c->of[each / PATCHES_ACROSS][each % PATCHES_ACROSS * (PATCH_N / 16) + j]);
        /* The fence keeps these stores from being merged with the other patches', by copies. */
        __asm__ volatile("" ::"n"(each));
    }
}

/* The usual case: a C of the inputs' type, in rows that fill chunks. It has no branch. */
KRM_DEVICE void write_narrowed(const sums *c, const gemm_epilogue *e, position corner)
{
    constexpr uint32_t LANES = WAVE_N / 8, ROWS = KRM_WAVE / LANES, PITCH = LANES + 1;
    static_assert(WAVES * 16 * PITCH <= BUFFER_CHUNKS);
    KRM_LDS krm_chunk *staged = shared + krm_wave_index() * 16 * PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE,
             stride = 2 * (uint32_t)e->c.row_stride;
    position wave = wave_position(), own = {wave.m + lane / LANES, wave.n + lane % LANES * 8};
    epilogue_place at = {{krm_block_index(2), krm_block_index(1)}, corner.m, corner.n};
    uint16_t *tile = (uint16_t *)e->c.data + offset_in(e->c, at);
    uint32_t bound = krm_min(e->m - corner.m, TILE_M) * stride;
    uint32_t offset = corner.n + own.n < e->n ? own.m * stride + 2 * own.n : 1u << 31;
    KRM_UNROLL
    for (uint32_t i = 0; i < OWN; i++) {
        KRM_LDS krm_narrowed *row =
            (KRM_LDS krm_narrowed *)(staged + lane % 16 * PITCH) + lane / 16;
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            row[j * 16 / KRM_SHARE] = krm_narrow(ELEMENT, c->of[i][j]);
        krm_wave_barrier();
        KRM_UNROLL
        for (uint32_t m = 0; m < 16; m += ROWS)
            krm_store_bounded(tile, bound, offset + (16 * i + m) * stride,
                              staged[(m + lane / LANES) * PITCH + lane % LANES]);
        krm_wave_barrier();
    }
}

/* Most tiles only need storing: in C if `partials` is NULL, and otherwise there. */
KRM_DEVICE void write_sums(const sums *c, const gemm_epilogue *e, position corner,
                           KRM_GLOBAL float *partials, bool plain)
{
    typedef epilogue_run aligned_run __attribute__((aligned(16)));
    typedef epilogue_run unaligned_run __attribute__((aligned(4)));
    typedef epilogue_halves unaligned_halves __attribute__((aligned(2)));
    constexpr uint32_t LANES = PATCH_N / EPILOGUE_RUN, ROWS = KRM_WAVE / LANES, RUNS = 16 / ROWS;
    KRM_LDS float *staged = (KRM_LDS float *)shared + krm_wave_index() * 16 * PATCH_PITCH;
    uint32_t lane = krm_opaque(krm_thread_index(0)) % KRM_WAVE;
    position wave = wave_position();
    KRM_LDS float *mine = staged + lane / LANES * PATCH_PITCH + lane % LANES * EPILOGUE_RUN;
    position own = {wave.m + lane / LANES, wave.n + lane % LANES * EPILOGUE_RUN};
    epilogue_place first = {
        {krm_block_index(2), krm_block_index(1)}, corner.m + own.m, corner.n + own.n};

    if (partials || plain) {
        krm_dtype type = partials ? KRM_F32 : e->c_type;
        int64_t size = type <= KRM_BF16 ? 2 : 4,
                pitch = size * (partials ? TILE_N : e->c.row_stride);
        KRM_GLOBAL char *to = partials
                                  ? (KRM_GLOBAL char *)(partials + own.m * TILE_N + own.n)
                                  : (KRM_GLOBAL char *)e->c.data + offset_in(e->c, first) * size;
#pragma clang loop unroll(disable)
        for (uint32_t patch = 0; patch < OWN * PATCHES_ACROSS; patch++) {
            position at = {patch / PATCHES_ACROSS * 16, patch % PATCHES_ACROSS * PATCH_N};
            stage_patch(c, patch, staged);
            krm_wave_barrier();
            epilogue_run runs[RUNS];
            KRM_UNROLL
            for (uint32_t i = 0; i < RUNS; i++)
                runs[i] = *(KRM_LDS aligned_run *)(mine + i * ROWS * PATCH_PITCH);
            krm_wave_barrier();
            KRM_UNROLL
            for (uint32_t i = 0; i < RUNS; i++) {
                KRM_GLOBAL char *row = to + ((at.m + i * ROWS) * pitch + at.n * size);
                if (first.m + at.m + i * ROWS >= e->m || first.n + at.n >= e->n)
                    continue;
                if (size == 2)
                    *(KRM_GLOBAL unaligned_halves *)row = narrow_run(type, runs[i]);
                else
                    *(KRM_GLOBAL unaligned_run *)row = runs[i];
            }
        }
        return;
    }
#pragma clang loop unroll(disable)
    for (uint32_t patch = 0; patch < OWN * PATCHES_ACROSS; patch++) {
        stage_patch(c, patch, staged);
        krm_wave_barrier();
#pragma clang loop unroll(disable)
        for (uint32_t row = 0; row < 16; row += ROWS) {
            epilogue_run run = *(KRM_LDS aligned_run *)(mine + row * PATCH_PITCH);
            epilogue_place at = first;
            at.m += patch / PATCHES_ACROSS * 16 + row;
            at.n = krm_opaque(at.n + patch % PATCHES_ACROSS * PATCH_N);
            finish_run(e, at, ELEMENT == KRM_ELEMENT_I8 ? run_of_integers(e, run) : run,
                       EPILOGUE_RUN);
        }
        krm_wave_barrier();
    }
}

/* Gives each die consecutive work, since each has an L2 of its own. */
KRM_DEVICE uint32_t sort_by_die(uint32_t block, uint32_t count, uint32_t die_shift)
{
    uint32_t mask = (1u << die_shift) - 1, die = block & mask;
    return die * (count >> die_shift) + krm_min(die, count & mask) + (block >> die_shift);
}

/* The arguments are in host memory. Touching each line now costs one trip there, and not several.
 */
KRM_DEVICE void fetch_arguments(const gemm_arguments *arguments)
{
    const gemm_epilogue *e = &arguments->epilogue;
    __asm__ volatile("" ::"s"(arguments->a.row_stride), "s"(arguments->tiling.rows),
                     "s"(arguments->orders), "s"(e->c.row_stride), "s"(e->alpha),
                     "s"(e->terms[1].row_stride), "s"(e->terms[2].row_stride),
                     "s"(e->terms[4].row_stride), "s"(e->terms[5].row_stride));
}

KRM_KERNEL(THREADS) gemm(gemm_arguments arguments)
{
    fetch_arguments(&arguments);
    gemm_tiling tiling = arguments.tiling;
    uint32_t block = krm_block_index(0), first = 0, end = arguments.k;
    uint32_t tile = sort_by_die(block, tiling.whole, arguments.die_shift);
    KRM_GLOBAL float *partials = nullptr;
    if (block >= tiling.whole) {
        uint32_t count = split_tiles(tiling);
        uint32_t index =
            sort_by_die(block - tiling.whole, count * tiling.parts, arguments.die_shift);
        tile = tiling.whole + index % count;
        first = index / count * arguments.part_k;
        end = krm_min(first + arguments.part_k, end);
        partials = partials_of(tiling, tile, index / count, TILE_M * TILE_N);
    }
    position corner = tile_position(tiling, tile);
    corner = (position){corner.m * TILE_M, corner.n * TILE_N};
    operand from[2] = {
        operand_of(arguments.a, corner.m, krm_min(arguments.epilogue.m - corner.m, TILE_M)),
        operand_of(arguments.b, corner.n, krm_min(arguments.epilogue.n - corner.n, TILE_N)),
    };
    sums c = {};
    sum_range(&c, &arguments, from, first, end);
    if (BYTES == 2 && !partials && arguments.output == GEMM_NARROWED)
        write_narrowed(&c, &arguments.epilogue, corner);
    else
        write_sums(&c, &arguments.epilogue, corner, partials, arguments.output != GEMM_FINISHED);
}
