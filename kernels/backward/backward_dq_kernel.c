/* dQ = scale dS K, from the dS that the pass by keys has shelved. Memory bounds it, so it is a
 * plain loop, and leaves latency to the other blocks. The build sets ELEMENT and HEAD_SIZE, which
 * here is the columns of one block. */
#include <kermes/tile.h>

#include "kernels/arguments.h"
#include "kernels/backward/block.h"

constexpr uint32_t ROWS = BACKWARD_DQ_ROWS, COLUMNS = HEAD_SIZE, KEYS = 64;
constexpr uint32_t WAVES = BACKWARD_DQ_THREADS / KRM_WAVE, WAVES_DOWN = WAVES / 2;
constexpr uint32_t WAVE_ROWS = ROWS / WAVES_DOWN, WAVE_COLUMNS = COLUMNS / 2;
constexpr uint32_t OWN = WAVE_ROWS / 16, ACROSS = WAVE_COLUMNS / 16;
constexpr uint32_t KEY_WORDS = COLUMNS / 32;

KRM_SHARED krm_chunk score_chunks[KRM_TILE_CHUNKS(ELEMENT, ROWS, KEYS)];
KRM_SHARED krm_chunk key_chunks[KRM_TILE_CHUNKS(ELEMENT, COLUMNS, KEYS)];

KRM_DEVICE krm_tile score_tile(void)
{
    return (krm_tile){score_chunks, ELEMENT, ROWS, KEYS, BACKWARD_DQ_THREADS};
}

KRM_DEVICE krm_tile key_tile(void)
{
    return (krm_tile){key_chunks, ELEMENT, COLUMNS, KEYS, BACKWARD_DQ_THREADS};
}

/* Both operands are transposed on their way to LDS. For that a thread takes four keys, which are
 * four apart so that its neighbours' chunks of dS lie beside its own. */
typedef struct operands {
    krm_chunk scores[4], keys[4];
} operands;

typedef struct block_place {
    attention_sequence sequence;
    uint32_t head; /* counted through the batch */
    uint32_t first_query, first_column;
    const uint16_t *keys;
    /* The strip that holds the keys being loaded, and this thread's place in its first ones. */
    uint32_t strip, strip_start, score_offset;
    const char *scores;
} block_place;

KRM_DEVICE uint32_t first_key_of(uint32_t quad)
{
    return quad / 4 * 16 + quad % 4;
}

KRM_DEVICE uint32_t score_quad(void)
{
    return krm_thread_index(0) % 16;
}

KRM_DEVICE uint32_t score_row(void)
{
    return krm_thread_index(0) / 16 * 8;
}

KRM_DEVICE uint32_t key_quad(void)
{
    return krm_thread_index(0) / 4 % 16;
}

KRM_DEVICE uint32_t key_column(void)
{
    return (krm_thread_index(0) / 64 * 4 + krm_thread_index(0) % 4) * 2 * KEY_WORDS;
}

KRM_DEVICE void enter_strip(const backward_dq_arguments *a, block_place *place, uint32_t strip)
{
    place->strip = strip;
    place->strip_start = strip * a->strip_keys;
    attention_range held =
        tiles_seen(a->rule, place->sequence, place->strip_start, a->strip_keys, a->tile_rows);
    uint32_t length = held.end - held.first, row = place->first_query + score_row() - held.first;
    place->scores = strip_at(a->shelves, place->head, strip, a->strip_keys, length);
    place->score_offset =
        row < length ? 2 * row * a->strip_keys + 16 * first_key_of(score_quad()) : NOWHERE;
}

/* Queries that the strip lacks, and keys that do not exist, read as zero. */
KRM_DEVICE operands load(const backward_dq_arguments *a, block_place *place, uint32_t key,
                         bool exists)
{
    if (key - place->strip_start >= a->strip_keys)
        enter_strip(a, place, place->strip + 1);
    uint32_t score = place->score_offset + 16 * (key - place->strip_start);
    uint32_t pitch = 2 * (uint32_t)a->k.row_stride, column = place->first_column + key_column();
    uint32_t count = krm_min(place->sequence.queries - key, KEYS);
    uint32_t own = column < a->head_size ? first_key_of(key_quad()) * pitch + 2 * column : NOWHERE;
    operands loaded;
    KRM_UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        bool has_key = first_key_of(score_quad()) + 4 * i < count;
        loaded.scores[i] = krm_load_bounded(place->scores, exists ? NOWHERE : 0,
                                            has_key ? score + 64 * i : NOWHERE);
    }
    KRM_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        loaded.keys[i] = krm_load_words(place->keys + key * a->k.row_stride,
                                        exists ? bytes_of_rows(count, pitch, a->head_size) : 0,
                                        own + 4 * i * pitch, KEY_WORDS);
    return loaded;
}

KRM_DEVICE void store(krm_tile tile, uint32_t first_row, uint32_t rows, uint32_t quad,
                      const krm_chunk loaded[4])
{
    krm_anchor at = krm_anchor_at(tile, (krm_cell){first_row, quad / 2});
    at.swizzled = krm_opaque(at.swizzled + quad % 2 * 8);
    KRM_UNROLL
    for (uint32_t row = 0; row < rows; row++)
        krm_store_transposed(ELEMENT, krm_tile_chunk(tile, at, (krm_cell){row, 0}), loaded, row);
}

KRM_DEVICE uint32_t wave_row(void)
{
    return krm_wave_index() % WAVES_DOWN * WAVE_ROWS;
}

KRM_DEVICE uint32_t wave_column(void)
{
    return krm_wave_index() / WAVES_DOWN * WAVE_COLUMNS;
}

KRM_DEVICE void multiply(krm_product sums[OWN][ACROSS])
{
    KRM_UNROLL
    for (uint32_t step = 0; step < KEYS / KRM_SLAB_DEPTH(ELEMENT); step++) {
        krm_slab own[OWN], across[ACROSS];
        KRM_UNROLL
        for (uint32_t i = 0; i < OWN; i++)
            own[i] = krm_tile_slab(score_tile(), KRM_OWN, wave_row(), i, step);
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            across[j] = krm_tile_slab(key_tile(), KRM_ACROSS, wave_column(), j, step);
        krm_schedule_fence();
        KRM_UNROLL
        for (uint32_t n = 0; n < OWN * ACROSS; n++)
            sums[n % OWN][n / OWN] =
                krm_multiply_slabs(ELEMENT, own[n % OWN], across[n / OWN], sums[n % OWN][n / OWN]);
        krm_schedule_fence();
    }
}

KRM_DEVICE void store_sums(const backward_dq_arguments *a, const block_place *place,
                           const krm_product sums[OWN][ACROSS])
{
    KRM_UNROLL
    for (uint32_t i = 0; i < OWN; i++) {
        uint32_t query = place->first_query + wave_row() + 16 * i + krm_own_row();
        uint32_t column = place->first_column + wave_column() + krm_product_start();
        uint16_t *row = row_at(a->dq, place->sequence.batch, place->head % a->heads, query);
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            if (query < place->sequence.keys && column + 16 * j < a->head_size)
                *(KRM_GLOBAL krm_unaligned_narrowed *)(row + column + 16 * j) =
                    krm_narrow(ELEMENT, sums[i][j] * a->rule.scale);
    }
}

/* At least two waves for each SIMD keeps CDNA's sums out of the accumulation registers. */
__attribute__((amdgpu_waves_per_eu(2))) KRM_KERNEL(BACKWARD_DQ_THREADS)
    backward_dq(backward_dq_arguments a)
{
    fetch_arguments(sizeof a);
    block_number number = number_of(a.order);
    /* What was written last may still be in the cache. */
    number.unit = 2 * a.order.first_unit + a.order.units - 1 - number.unit;
    uint32_t halves = a.head_size > COLUMNS ? 2 : 1, batch = number.unit / a.heads;
    uint32_t tile = a.order.tiles - 1 - number.tile;
    block_place place = {
        .sequence = {batch, 0, 0, a.batch.queries, a.batch.keys},
        .head = number.unit,
        .first_query = tile / halves * ROWS,
        .first_column = tile % halves * COLUMNS,
        .keys = row_at(a.k, batch, number.unit % a.heads / a.heads_per_key_head, 0),
    };
    uint32_t last_query = krm_min(place.first_query + ROWS, a.batch.keys) - 1;
    uint32_t key =
        attention_queries_seeing(a.rule, place.sequence, place.first_query).first & -KEYS;
    uint32_t end = attention_queries_seeing(a.rule, place.sequence, last_query).end;
    enter_strip(&a, &place, key / a.strip_keys);

    krm_product sums[OWN][ACROSS] = {};
    operands loaded = load(&a, &place, key, key < end);
    while (key < end) {
        krm_barrier_shared();
        store(score_tile(), score_row(), 8, score_quad(), loaded.scores);
        store(key_tile(), key_column(), 2 * KEY_WORDS, key_quad(), loaded.keys);
        krm_schedule_fence();
        key += KEYS;
        loaded = load(&a, &place, key, key < end);
        krm_barrier_shared();
        multiply(sums);
    }
    store_sums(&a, &place, sums);
}
