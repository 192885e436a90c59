/* Attention in one pass, with an online softmax. docs/attention.md has the design.
 *
 * A lane's own row is a query in both products. So its scores, their maximum and sum, and its
 * outputs all stay in its registers, and the weights go into the second product without LDS.
 *
 * A wave alternates between a tile's softmax and its multiplications: that tile's values, and the
 * next one's keys. There is one barrier for each tile. The first four waves meet it before they
 * multiply and the `late` four after, so a SIMD always has one wave of each kind of work. */
#include "kernels/arguments.h"
#include "kernels/attention/splits.h"
#include "kernels/attention/stages.h"

/* What a block does. */
typedef struct block_work {
    attention_sequence sequence;
    uint32_t key_head, first_head, first_query, queries, first_column;
} block_work;

/* A lane whose row does not exist repeats the block's last, and stores nothing. */
typedef struct row_place {
    uint32_t head, query;
    bool exists;
} row_place;

typedef struct query {
    krm_chunk halves[HEAD_STEPS];
    krm_strip strips[HEAD_STEPS];
} query;

/* It has no queries if there is nothing to do. */
KRM_DEVICE block_work find_work(const attention_arguments *a)
{
    uint32_t pair =
        (a->splits > 1 ? 0 : krm_block_index(2)) * a->pairs_together + krm_block_index(0);
    uint32_t entry = quotient(pair, a->key_heads), key_head = pair - entry * a->key_heads.value;
    uint32_t y = (a->first_y + krm_block_index(1)) / PARTS;
    uint32_t from_last = quotient(y, a->blocks_across);
    /* Under a causal mask the last queries have the most work, so they start first. */
    attention_packed_tile at = {entry, a->tiles - 1 - from_last};
    if (RARELY(a->batch.query_starts != nullptr))
        at = attention_find_tile(a->batch.query_starts, a->batch.sequences, a->batch.queries,
                                 a->tile_queries, at.tile);
    block_work work = {attention_sequence_at(a->batch, at.sequence), key_head,
                       .first_head = ((key_head - from_last) * a->blocks_across.value + y) *
                                     a->block_heads.value,
                       .first_query = at.tile * a->tile_queries,
                       .first_column = krm_block_index(1) % PARTS * PART_SIZE};
    if (entry < a->entries && work.first_query < work.sequence.queries)
        work.queries = krm_min(work.sequence.queries - work.first_query, a->tile_queries);
    return work;
}

/* Heads vary fastest, so a wave's rows have few queries, and see nearly the same keys. */
KRM_DEVICE row_place find_row(const attention_arguments *a, block_work work)
{
    uint32_t heads = a->block_heads.value, rows = work.queries * heads;
    uint32_t wanted = krm_wave_index() * KRM_SIDE + krm_square_row();
    uint32_t row = krm_min(wanted, rows - 1), query = quotient(row, a->block_heads);
    return (row_place){work.first_head + row - query * heads, work.first_query + query,
                       wanted < rows};
}

KRM_DEVICE int64_t row_offset(attention_tensor tensor, block_work work, row_place at)
{
    return attention_offset(tensor, work.sequence.batch, at.head,
                            work.sequence.first_query + at.query);
}

KRM_DEVICE row_source key_rows(attention_tensor tensor, block_work work, uint32_t first_key,
                               uint32_t first_column, uint32_t columns)
{
    int64_t offset = attention_offset(tensor, work.sequence.batch, work.key_head,
                                      work.sequence.first_key + first_key);
    return source_of((const uint16_t *)tensor.data + offset + first_column, tensor.row_stride,
                     columns);
}

/* `row` is at this lane's first column. Columns that do not exist are zero. */
KRM_DEVICE void load_query(query *q, const KRM_GLOBAL uint16_t *row, uint32_t size)
{
    EACH(step, HEAD_STEPS)
    {
        q->halves[step] = 0;
        if (16 * step + 16 <= SURE_SIZE || 16 * step + krm_square_start() < size)
            q->halves[step] = *(const KRM_GLOBAL unaligned_chunk *)(row + 16 * step);
    }
}

KRM_DEVICE krm_strip query_strip(query *q, uint32_t step)
{
    if (!HALVES_QUERY)
        return q->strips[step];
    __asm__ volatile("" : "+v"(q->halves[step])); /* so that this stays in the loop */
    return krm_strip_of(q->halves[step]);
}

/* A stage's strips are numbered in the order of their use: the values', and then the keys'. */
constexpr uint32_t VALUE_STRIPS = KEY_STEPS * OUTPUT_SQUARES;
constexpr uint32_t STRIPS = VALUE_STRIPS + HEAD_STEPS * SCORE_SQUARES;

typedef struct strip_reader {
    uint32_t stage;
    krm_strip ahead[STRIPS_AHEAD];
} strip_reader;

KRM_DEVICE void read_strip(strip_reader *reader, uint32_t index)
{
    uint32_t key = index - VALUE_STRIPS;
    krm_schedule_fence();
    if (index < VALUE_STRIPS)
        reader->ahead[index % STRIPS_AHEAD] = krm_tile_strip(
            value_tile(reader->stage), index % OUTPUT_SQUARES * KRM_SIDE, index / OUTPUT_SQUARES);
    else if (index < STRIPS)
        reader->ahead[index % STRIPS_AHEAD] = krm_tile_strip(
            key_tile(reader->stage), key % SCORE_SQUARES * KRM_SIDE, key / SCORE_SQUARES);
    krm_schedule_fence();
}

KRM_DEVICE strip_reader start_reading(uint32_t stage, uint32_t first)
{
    strip_reader reader = {.stage = stage};
    EACH(i, STRIPS_AHEAD) read_strip(&reader, first + i);
    return reader;
}

/* The next stage is stored between these multiplications, where a wave has little else to issue. */
KRM_DEVICE void multiply_values(row_state *row, strip_reader *reader, stager *stages)
{
    EACH(step, KEY_STEPS)
    {
        krm_strip own = krm_strip_of(row->weights[step]);
        EACH(d, OUTPUT_SQUARES)
        {
            uint32_t index = step * OUTPUT_SQUARES + d;
            row->output[d] = krm_multiply_strips(ELEMENT, own, reader->ahead[index % STRIPS_AHEAD],
                                                 row->output[d]);
            read_strip(reader, index + STRIPS_AHEAD);
            advance_stage(stages, reader->stage + 1, index, VALUE_STRIPS);
        }
    }
}

KRM_DEVICE void multiply_keys(row_state *row, query *q, strip_reader *reader, bool late)
{
    EACH(step, HEAD_STEPS)
    {
        krm_strip own = query_strip(q, step);
        EACH(j, SCORE_SQUARES)
        {
            uint32_t index = VALUE_STRIPS + step * SCORE_SQUARES + j;
            if (index == STRIPS - AFTER_BARRIER && late)
                krm_barrier_shared();
            row->products[j] =
                krm_multiply_strips(ELEMENT, own, reader->ahead[index % STRIPS_AHEAD],
                                    step ? row->products[j] : (krm_square)0);
            read_strip(reader, index + STRIPS_AHEAD);
        }
    }
    if (!AFTER_BARRIER) {
        /* Or the compiler moves the multiplications past the branch, and holds all their strips. */
        EACH(j, SCORE_SQUARES) __asm__ volatile("" : "+v"(row->products[j]));
        if (late)
            krm_barrier_shared();
    }
}

KRM_DEVICE void store_row(const attention_arguments *a, block_work work, row_place at,
                          const row_state *row)
{
    float sum = row->sum + krm_square_partner(row->sum);
    if (!at.exists)
        return;
    float inverse = sum == 0 ? 0 : GAIN * __builtin_amdgcn_rcpf(sum);
    uint32_t first = work.first_column + krm_square_start();
    KRM_GLOBAL uint16_t *to = (KRM_GLOBAL uint16_t *)a->o.data + row_offset(a->o, work, at) + first;
    EACH(run, PART_SIZE / 16)
    {
        krm_eight sums = krm_square_run(row->output[run / KRM_SQUARE_RUNS], run % KRM_SQUARE_RUNS);
        if ((PARTS == 1 && 16 * run + 16 <= SURE_SIZE) || first + 16 * run < a->head_size)
            *(KRM_GLOBAL unaligned_chunk *)(to + 16 * run) =
                krm_narrow_run(ELEMENT, KRM_BITS_AS(krm_run, sums * inverse));
    }
    if (a->log_sum_exp.data && first == 0)
        ((KRM_GLOBAL float *)a->log_sum_exp.data)[row_offset(a->log_sum_exp, work, at)] =
            __builtin_fmaf(row->origin, score_unit(a->rule),
                           (krm_fast_log2(sum) - LIFT) * (float)M_LN2);
}

KRM_DEVICE uint32_t of_row(uint32_t value, uint32_t row)
{
    return (uint32_t)__builtin_amdgcn_readlane((int)value, (int)row);
}

KRM_KERNEL(THREADS) attention(attention_arguments arguments)
{
    const attention_arguments *a = &arguments;
    fetch_arguments(sizeof arguments);
    block_work work = find_work(a);
    if (!work.queries)
        return;
    attention_rule rule = a->rule;
    uint32_t last_query = work.first_query + work.queries - 1;
    split part = find_split(
        a, (attention_range){attention_keys_seen(rule, work.sequence, work.first_query).first,
                             attention_keys_seen(rule, work.sequence, last_query).end});
    if (part.index >= part.count)
        return;
    uint32_t first = part.keys.first, end = part.keys.end;

    stager stages;
    start_stages(&stages, key_rows(a->k, work, first, 0, a->head_size),
                 key_rows(a->v, work, first, work.first_column,
                          krm_min(a->head_size - work.first_column, PART_SIZE)),
                 end - first);
    krm_schedule_fence();
    row_place at = find_row(a, work);
    query q;
    load_query(&q,
               (const KRM_GLOBAL uint16_t *)a->q.data + row_offset(a->q, work, at) +
                   krm_square_start(),
               a->head_size);
    stager first_stage = load_second_stage(&stages);
    attention_range seen = attention_keys_seen(rule, work.sequence, at.query);
    attention_range all_see = {of_row(seen.first, KRM_SIDE - 1), of_row(seen.end, 0)};
    uint32_t wave_end = krm_wave_any(at.exists) ? krm_min(of_row(seen.end, KRM_SIDE - 1), end) : 0;
    int64_t mask_row = attention_mask_row(rule, work.sequence, at.head, at.query);
    float log2_unit = score_unit(rule) * KRM_LOG2_E;
    bool late = krm_wave_index() >= 4;
    /* Tiles from `plain.first` to before `plain.end` have no edge, cap or mask. */
    bool none = rule.soft_cap || rule.mask_type || all_see.end < all_see.first + TILE_KEYS;
    attention_range plain = {all_see.first, none ? all_see.first : all_see.end - (TILE_KEYS - 1)};

    row_state row = {.origin = ATTENTION_HIDDEN};
    /* So that all this is done while the first loads are on their way. */
    EACH(d, OUTPUT_SQUARES) __asm__ volatile("" : "+v"(row.output[d]));
    __asm__ volatile("" : "+v"(mask_row), "+v"(log2_unit));
    krm_schedule_fence();
    store_first_stages(&first_stage, &stages);
    EACH(step, HEAD_STEPS) q.strips[step] = krm_strip_of(q.halves[step]);
    krm_barrier_shared();

    uint32_t key = first;
    strip_reader reader = {};
    if (key < wave_end) {
        reader = start_reading(0, VALUE_STRIPS);
        multiply_keys(&row, &q, &reader, late);
        for (;;) {
            take_scores(&row);
            if (RARELY(!attention_includes(plain, key))) {
                if (rule.soft_cap)
                    cap(&row, rule);
                if (rule.mask_type)
                    add_mask(&row, rule, mask_row, key, work.sequence.keys);
                if (key < all_see.first)
                    hide(&row, seen.first, key, false);
                if (key + TILE_KEYS > all_see.end)
                    hide(&row, seen.end, key, true);
            }
            weigh(&row, log2_unit, key == first);
            if (!late)
                krm_barrier_shared();
            /* Of two waves that multiply, the one that is further on goes first. */
            __builtin_amdgcn_s_setprio(1);
            reader = start_reading(reader.stage + 1, 0);
            multiply_values(&row, &reader, &stages);
            key += TILE_KEYS;
            if (key >= wave_end)
                break;
            __builtin_amdgcn_s_setprio(2);
            multiply_keys(&row, &q, &reader, late);
            __builtin_amdgcn_s_setprio(0);
        }
        __builtin_amdgcn_s_setprio(0);
    }

    /* A wave that has seen all of its keys still loads its share of the others'. */
    for (uint32_t stage = reader.stage + 2; key < end; key += TILE_KEYS, stage++) {
        krm_barrier_shared();
        advance_stage(&stages, stage, 0, 1);
    }
    at = find_row(a, work);
    if (!RARELY(part.count > 1) ||
        join_splits(a, part, &row, at.exists, log2_unit, (KRM_LDS uint32_t *)stage_chunks))
        store_row(a, work, at, &row);
}
