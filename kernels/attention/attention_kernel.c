/* Attention in one pass, with an online softmax. docs/attention.md has the design.
 *
 * A lane's own row is a query in both products. So its scores, their maximum and sum, and its
 * outputs all stay in its registers, and the weights go into the second product without LDS.
 *
 * A wave alternates between a tile's softmax and its multiplications: that tile's values, and the
 * next one's keys. There is one barrier for each tile. The first four waves meet it before they
 * multiply and the `late` four after, so a SIMD always has one wave of each kind of work. */
#include "kernels/arguments.h"
#include "kernels/attention/softmax.h"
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
    uint32_t pair = krm_block_index(2) * a->pairs_together + krm_block_index(0);
    uint32_t entry = pair / a->key_heads, across = krm_block_index(1) / PARTS;
    /* Under a causal mask the last queries have the most work, so they start first. */
    attention_packed_tile at = {entry, a->tiles - 1 - across / a->blocks_across};
    if (RARELY(a->batch.query_starts != nullptr))
        at = attention_find_tile(a->batch.query_starts, a->batch.sequences, a->batch.queries,
                                 a->tile_queries, at.tile);
    block_work work = {attention_sequence_at(a->batch, at.sequence), pair % a->key_heads,
                       .first_query = at.tile * a->tile_queries,
                       .first_column = krm_block_index(1) % PARTS * PART_SIZE};
    work.first_head =
        (work.key_head * a->blocks_across + across % a->blocks_across) * a->block_heads;
    if (entry < a->entries && work.first_query < work.sequence.queries)
        work.queries = krm_min(work.sequence.queries - work.first_query, a->tile_queries);
    return work;
}

/* Heads vary fastest, so a wave's rows have few queries, and see nearly the same keys. */
KRM_DEVICE row_place find_row(const attention_arguments *a, block_work work)
{
    uint32_t rows = work.queries * a->block_heads;
    uint32_t wanted = krm_wave_index() * KRM_SIDE + krm_square_row();
    uint32_t row = krm_min(wanted, rows - 1);
    /* Both are at most 256, so this divides exactly. */
    uint32_t query = (uint32_t)(((float)row + 0.5f) * __builtin_amdgcn_rcpf((float)a->block_heads));
    return (row_place){work.first_head + row - query * a->block_heads, work.first_query + query,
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

KRM_DEVICE void load_query(query *q, const KRM_GLOBAL uint16_t *row, uint32_t size)
{
    EACH(step, HEAD_STEPS)
    {
        uint32_t column = krm_min(16 * step + krm_square_start(), size - 8);
        q->halves[step] = *(const KRM_GLOBAL unaligned_chunk *)(row + column);
    }
}

KRM_DEVICE void prepare_query(query *q, uint32_t size)
{
    if (RARELY(size < HEAD_SIZE))
        EACH(step, HEAD_STEPS)
    q->halves[step] &= 16 * step + krm_square_start() < size ? UINT32_MAX : 0;
    EACH(step, HEAD_STEPS) q->strips[step] = krm_strip_of(q->halves[step]);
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

KRM_DEVICE void multiply_values(row_state *row, strip_reader *reader)
{
    EACH(i, VALUE_STRIPS)
    {
        krm_square *sum = &row->output[i % OUTPUT_SQUARES];
        *sum = krm_multiply_strips(ELEMENT, row->weights[i / OUTPUT_SQUARES],
                                   reader->ahead[i % STRIPS_AHEAD], *sum);
        read_strip(reader, i + STRIPS_AHEAD);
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

KRM_DEVICE void store_row(const attention_arguments *a, block_work work, const row_state *row)
{
    float sum = row->sum + krm_square_partner(row->sum);
    row_place at = find_row(a, work);
    if (!at.exists)
        return;
    float inverse = sum == 0 ? 0 : 1 / sum;
    uint32_t first = work.first_column + krm_square_start();
    KRM_GLOBAL uint16_t *to = (KRM_GLOBAL uint16_t *)a->o.data + row_offset(a->o, work, at) + first;
    EACH(run, PART_SIZE / 16)
    {
        krm_eight sums = krm_square_run(row->output[run / KRM_SQUARE_RUNS], run % KRM_SQUARE_RUNS);
        if (first + 16 * run < a->head_size)
            *(KRM_GLOBAL unaligned_chunk *)(to + 16 * run) = narrow(sums * inverse);
    }
    if (a->log_sum_exp.data && first == 0)
        ((KRM_GLOBAL float *)a->log_sum_exp.data)[row_offset(a->log_sum_exp, work, at)] =
            __builtin_fmaf(row->max, score_unit(a->rule),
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
    uint32_t first = attention_keys_seen(rule, work.sequence, work.first_query).first;
    uint32_t end =
        attention_keys_seen(rule, work.sequence, work.first_query + work.queries - 1).end;

    stager stages;
    start_stages(&stages, key_rows(a->k, work, first, 0, a->head_size),
                 key_rows(a->v, work, first, work.first_column,
                          krm_min(a->head_size - work.first_column, PART_SIZE)),
                 end - first);
    row_place at = find_row(a, work);
    query q;
    load_query(&q, (const KRM_GLOBAL uint16_t *)a->q.data + row_offset(a->q, work, at),
               a->head_size);
    attention_range seen = attention_keys_seen(rule, work.sequence, at.query);
    attention_range all_see = {of_row(seen.first, KRM_SIDE - 1), of_row(seen.end, 0)};
    uint32_t wave_end = krm_wave_any(at.exists) ? of_row(seen.end, KRM_SIDE - 1) : 0;
    int64_t mask_row = attention_mask_row(rule, work.sequence, at.head, at.query);
    float log2_unit = score_unit(rule) * KRM_LOG2_E;
    bool late = krm_wave_index() >= 4;
    /* Tiles from `plain.first` to before `plain.end` have no edge, cap or mask. */
    attention_range plain = {all_see.first, all_see.end - (TILE_KEYS - 1)};
    if (rule.soft_cap || rule.mask_type || all_see.end < plain.first + TILE_KEYS)
        plain.end = plain.first;

    store_stage(&stages);
    load_stage(&stages);
    prepare_query(&q, a->head_size);
    krm_barrier_shared();
    if (late) {
        store_stage(&stages);
        load_stage(&stages);
    }

    row_state row = {.max = ATTENTION_HIDDEN, .limit = ATTENTION_HIDDEN};
    uint32_t key = first;
    if (key < wave_end) {
        strip_reader reader = start_reading(0, VALUE_STRIPS);
        multiply_keys(&row, &q, &reader, late);
        for (;;) {
            store_stage(&stages);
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
            load_stage(&stages);
            krm_schedule_fence();
            weigh(&row, log2_unit);
            if (!late)
                krm_barrier_shared();
            /* Of two waves that multiply, the one that is further on goes first. */
            __builtin_amdgcn_s_setprio(1);
            reader = start_reading(reader.stage + 1, 0);
            multiply_values(&row, &reader);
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
    for (; key < end; key += TILE_KEYS) {
        if (late)
            krm_barrier_shared();
        store_stage(&stages);
        load_stage(&stages);
        if (!late)
            krm_barrier_shared();
    }
    store_row(a, work, &row);
}
