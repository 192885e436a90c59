/* Attention's gradients. A block holds some keys in registers, walks over the queries that see
 * them, and sums dK and dV. With the two sides swapped, the same code sums dQ.
 *
 * One wave has no room for K, V, dK and dV, so waves work in pairs:
 *
 *                 first product   between           second product
 *     weigher     S = K Q^T       P, handed over    dV += P dO
 *     deriver     dP = V dO^T     dS                dK += dS Q
 *
 * The weigher's arithmetic comes before a barrier and the deriver's after it, so on CDNA each runs
 * behind the other's multiplications. */
#include "kernels/arguments.h"
#include "kernels/backward/products.h"
#include "kernels/backward/weights.h"

/* False if the block has no rows. */
KRM_DEVICE bool find_place(wave_place *place, uint32_t *unit)
{
    auto a = arguments();
    attention_batch batch = a->batch;
    block_number number = number_of(a->order);
    uint32_t head = number.unit * a->heads_per_unit;
    attention_packed_tile at = {head / a->heads, number.tile / HALVES};
    if (!a->by_keys) /* under a causal mask the last queries have the most work */
        at.tile = a->order.tiles / HALVES - 1 - at.tile;
    if (batch.query_starts)
        at = attention_find_tile(batch.query_starts, batch.sequences, batch.queries, BLOCK_ROWS,
                                 at.tile);
    uint32_t wave = krm_wave_index(), first = at.tile * BLOCK_ROWS;
    attention_sequence sequence = attention_sequence_at(batch, at.sequence);
    *unit = number.unit;
    *place = (wave_place){.role = wave / PAIRS % 2,
                          .pair = wave % PAIRS,
                          .half = number.tile % HALVES,
                          .by_keys = a->by_keys,
                          .sequence = sequence,
                          .tile = at.tile,
                          .first_row = first + wave % PAIRS * WAVE_ROWS,
                          .head = head % a->heads,
                          .tiles = tiles_seen(a->rule, sequence, first, BLOCK_ROWS, TILE_ROWS)};
    place->clear = (attention_range){
        attention_keys_seen(a->rule, sequence, place->first_row + WAVE_ROWS - 1).first,
        attention_keys_seen(a->rule, sequence, place->first_row).end};
    place->handover = krm_settle(&handed_over[place->pair][0][lane()]);
    /* A cap or a mask must apply before the statistic is added. */
    bool starts_from_zero = a->by_keys && place->role == WEIGHER && !a->log2_scale;
    auto lists = statistics_of(place);
    place->origins = krm_settle((starts_from_zero ? lists->own : lists->across) + krm_run_start());
    return first < sequence.queries;
}

/* How many of the wave's rows exist. */
KRM_DEVICE uint32_t own_rows(const wave_place *place)
{
    return krm_min(__builtin_elementwise_sub_sat(place->sequence.queries, place->first_row),
                   WAVE_ROWS);
}

KRM_DEVICE void load_own(wave_state *state, const wave_place *place)
{
    auto a = arguments();
    auto role = &a->roles[place->role];
    uint32_t batch = place->sequence.batch, row = place->sequence.first_query + place->first_row;
    uint32_t head = place->by_keys ? place->head / a->heads_per_key_head : place->head;
    uint32_t count = own_rows(place), pitch = 2 * (uint32_t)role->own.row_stride;
    const uint16_t *rows = row_at(role->own, batch, head, row);
    uint32_t bytes = count ? bytes_of_rows(count, pitch, a->head_size) : 0;
    KRM_UNROLL
    for (uint32_t i = 0; i < SLABS * HEAD_STEPS; i++) {
        KRM_UNROLL
        for (uint32_t part = 0; part < KRM_SLAB_PARTS(ELEMENT); part++) {
            uint32_t column = i % HEAD_STEPS * STEP + krm_part_start(part);
            uint32_t offset = (i / HEAD_STEPS * 16 + krm_own_row()) * pitch + 2 * column;
            state->own[i / HEAD_STEPS][i % HEAD_STEPS].parts[part] =
                krm_load_bounded(rows, bytes, column < a->head_size ? offset : NOWHERE);
        }
    }
    const float *first =
        (const float *)role->statistic.data + attention_offset(role->statistic, batch, head, row);
    uint32_t index = lane() % OWN_STATISTICS;
    statistics_of(place)->own[index] =
        KRM_BITS_AS(float, krm_load_words(first, place->by_keys ? 0 : 4 * count, 4 * index, 1).x);
}

/* NULL unless this wave keeps dS. */
KRM_DEVICE char *strip_of(const wave_place *place)
{
    auto a = arguments();
    if (LIFTS || !a->shelves.data || place->role != DERIVER || place->half)
        return nullptr;
    return strip_at(a->shelves, place->sequence.batch * a->heads + place->head, place->tile,
                    BLOCK_ROWS, place->tiles.end - place->tiles.first);
}

KRM_DEVICE void shelve(const wave_place *place, char *tile, const krm_chunk narrowed[RUNS])
{
    uint32_t own =
        16 * (krm_run_start() / 8 * BLOCK_ROWS + place->pair * WAVE_ROWS + krm_own_row());
    KRM_UNROLL
    for (uint32_t r = 0; r < RUNS; r++)
        krm_store_bounded(tile, 2 * TILE_ROWS * BLOCK_ROWS,
                          own + 16 * (r % TILE_RUNS * STEP / 8 * BLOCK_ROWS + r / TILE_RUNS * 16),
                          narrowed[r]);
}

/* The head's last tile is on its way. Each form of a tile is stored while the other is read, so one
 * buffer of each is enough. A wave multiplies at a higher priority than it does arithmetic, and the
 * weigher goes first. */
KRM_DEVICE void walk_head(wave_state *state, const wave_place *place, stager *stager)
{
    float log2_scale = arguments()->log2_scale;
    krm_panel rows = krm_panel_reader(rows_of(place->role), KRM_ACROSS);
    krm_panel columns = krm_panel_reader(columns_of(!place->role), KRM_ACROSS);
    char *strip = strip_of(place);
    stager_store_rows(stager);
    krm_barrier_shared();
    uint32_t row = place->tiles.end;
    do {
        row -= TILE_ROWS;
        krm_run scores[RUNS];
        krm_chunk narrowed[RUNS];
        krm_slab slabs[SECOND_SLOTS];
        multiply_first(state, place, rows, stager, row != place->tiles.first, scores);
        __builtin_amdgcn_s_setprio(0);
        if (place->role == DERIVER) {
            add_statistics(place, scores);
            krm_barrier_shared();
            KRM_UNROLL
            for (uint32_t r = 0; r < RUNS; r++)
                narrowed[r] = *handover(place, r);
            read_columns(columns, 0, AHEAD, slabs);
            derive(scores, narrowed, state->sums, state->lifts);
            __builtin_amdgcn_s_setprio(2);
        } else {
            if (__builtin_expect(KRM_BITS_AS(uint32_t, log2_scale) != 0, true)) {
                weigh_plainly(place, row, log2_scale, scores, narrowed);
            } else {
                weigh_by_rule(place, row, scores, narrowed);
                if (CRAMPED) /* loading it again lets that use the tile's registers */
                    stager_load(stager);
            }
            __builtin_amdgcn_s_setprio(3);
            krm_barrier_shared();
            read_columns(columns, 0, AHEAD, slabs);
        }
        if (place->by_keys || place->role == DERIVER)
            multiply_second(state, columns, slabs, stager, narrowed);
        else
            stager_store_rows(stager);
        /* Any earlier, and CDNA's wait for the next tile would wait for this too. */
        if (__builtin_expect(strip != nullptr, true))
            shelve(place, strip + (row - place->tiles.first) * (2 * BLOCK_ROWS), narrowed);
        krm_barrier_shared();
    } while (row != place->tiles.first);
}

KRM_DEVICE void store_sums(const wave_state *state, const wave_place *place, uint32_t unit,
                           bool wide)
{
    auto a = arguments();
    auto role = &a->roles[place->role];
    uint32_t shift = wide ? 2 : 1, pitch = (uint32_t)role->sums.row_stride << shift;
    uint32_t count = own_rows(place), head = unit % (a->heads / a->heads_per_unit);
    uint32_t bytes = count ? (count - 1) * pitch + (a->head_size << shift) : 0;
    char *rows =
        (char *)role->sums.data + attention_offset(role->sums, place->sequence.batch, head,
                                                   place->sequence.first_query + place->first_row) *
                                      (1 << shift);
    uint32_t thread = krm_opaque(krm_thread_index(0));
    KRM_UNROLL
    for (uint32_t i = 0; i < SLABS * COLUMN_RUNS; i++) {
        uint32_t slab = i / COLUMN_RUNS, run = i % COLUMN_RUNS;
        uint32_t column = place->half * COLUMNS + run * STEP + thread % KRM_WAVE / 16 * 8;
        uint32_t offset =
            column < a->head_size ? (16 * slab + thread % 16) * pitch + (column << shift) : NOWHERE;
        float factor = role->factor;
        if (LIFTS)
            factor *= __builtin_amdgcn_rcpf(state->lifts[slab] * (1 << LIFT));
        krm_run sums = scaled(state->sums[slab][run], factor);
        krm_chunk_pair bits = KRM_BITS_AS(krm_chunk_pair, sums);
        krm_store_bounded(rows, bytes, offset, wide ? bits.lo : krm_narrow_run(ELEMENT, sums));
        if (wide)
            krm_store_bounded(rows, bytes, offset + 16, bits.hi);
    }
}

/* Two blocks in a CU fill each other's waits. On CDNA that leaves a wave 128 registers. */
__attribute__((amdgpu_waves_per_eu(KRM_WAVE == 64 && HEAD_SIZE <= 64 ? 4 : 2))) KRM_KERNEL(THREADS)
    backward([[maybe_unused]] backward_arguments read_through_a_pointer)
{
    fetch_arguments(sizeof(backward_arguments));
    wave_place place;
    uint32_t unit;
    if (!find_place(&place, &unit))
        return;
    wave_state state = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < SLABS; i++)
        state.lifts[i] = place.role == DERIVER ? 0x1p40f : 1;
    if (place.tiles.first != place.tiles.end) {
        stager stager;
        stager_start(&stager, &place);
        stager_load_last(&stager, &place);
        load_own(&state, &place);
        for (uint32_t end = place.head + arguments()->heads_per_unit;;) {
            walk_head(&state, &place, &stager);
            if (++place.head == end)
                break;
            stager_load_last(&stager, &place);
        }
    }
    if (arguments()->wide_sums)
        store_sums(&state, &place, unit, true);
    else if (place.by_keys || place.role == DERIVER)
        store_sums(&state, &place, unit, false);
}
