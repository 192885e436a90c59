/* Brings each tile from memory into LDS twice over: by rows for the first product, and by columns
 * for the second. Each role's waves fetch the tensor that they multiply first. Device code. */
#pragma once

#include "kernels/backward/shape.h"

/* A thread takes WORDS dwords from each of RUN consecutive rows, in each half of the head. */
constexpr uint32_t RUN = TILE_ROWS * 4 / KRM_WAVE, WORDS = WIDTH / (8 * PAIRS);
constexpr uint32_t ROW_STORES = HALVES * RUN, COLUMN_STORES = 2 * WORDS;

/* So many lanes lie side by side in a row. With more, gfx950's transposing stores would share
 * banks. */
constexpr uint32_t NEIGHBOURS = FAMILY == BACKWARD_CDNA4 ? 2 : 4;

typedef struct stager {
    const char *rows;
    const float *statistics;
    uint32_t pitch, bytes, statistic_bytes; /* of the next tile */
    uint32_t offsets[HALVES];               /* the block's own half is the first */
    krm_panel by_rows[HALVES], by_columns;
    KRM_LDS float *statistic_place;
    krm_chunk loaded[HALVES][RUN];
    uint32_t statistic;
} stager;

KRM_DEVICE krm_panel rows_of(uint32_t role)
{
    return (krm_panel){role_memories[role].rows, WIDTH * HALVES};
}

KRM_DEVICE krm_panel columns_of(uint32_t role)
{
    return (krm_panel){role_memories[role].columns, TILE_ROWS};
}

KRM_DEVICE void stager_start(stager *s, const wave_place *place)
{
    auto a = arguments();
    uint32_t near = lane() % NEIGHBOURS, far = lane() / (NEIGHBOURS * KRM_WAVE / 4);
    uint32_t piece = WORDS == 4 ? near * (4 / NEIGHBOURS) + far : near + far * NEIGHBOURS;
    uint32_t row = lane() / NEIGHBOURS % (KRM_WAVE / 4) * RUN;
    uint32_t column = (4 * place->pair + piece) * 2 * WORDS;
    s->pitch = 2 * (uint32_t)a->roles[place->role].across.row_stride;
    s->statistic_place = krm_settle(&statistics_of(place)->across[lane() % TILE_ROWS]);
    s->by_columns = krm_panel_for_lane(columns_of(place->role), column, row);
    KRM_UNROLL
    for (uint32_t i = 0; i < HALVES; i++) {
        uint32_t at = column + (i ^ place->half) * WIDTH;
        s->offsets[i] = at < a->head_size ? row * s->pitch + 2 * at : NOWHERE;
        s->by_rows[i] = krm_panel_for_lane(rows_of(place->role), row, at);
    }
}

/* What does not exist reads as zero. */
KRM_DEVICE void stager_load(stager *s)
{
    s->statistic = krm_load_words(s->statistics, s->statistic_bytes, lane() % TILE_ROWS * 4, 1).x;
    KRM_UNROLL
    for (uint32_t i = 0; i < ROW_STORES; i++)
        s->loaded[i / RUN][i % RUN] = krm_load_words(
            s->rows, s->bytes, krm_opaque(s->offsets[i / RUN]) + i % RUN * s->pitch, WORDS);
}

/* Starts loading a head's last tile. The walk goes down from there, so only its first tile may be
 * short, and under a causal mask a head's blocks of keys read the same rows at the same time. */
KRM_DEVICE void stager_load_last(stager *s, const wave_place *place)
{
    auto a = arguments();
    auto role = &a->roles[place->role];
    attention_sequence sequence = place->sequence;
    uint32_t first = place->tiles.end - TILE_ROWS, row = sequence.first_key + first;
    uint32_t count = krm_min(sequence.keys - first, TILE_ROWS);
    uint32_t head = place->by_keys ? place->head : place->head / a->heads_per_key_head;
    s->rows = (const char *)row_at(role->across, sequence.batch, head, row);
    s->statistics = (const float *)role->statistic.data +
                    attention_offset(role->statistic, sequence.batch, head, row);
    s->bytes = bytes_of_rows(count, s->pitch, a->head_size);
    s->statistic_bytes = place->by_keys ? 4 * count : 0;
    stager_load(s);
    s->bytes = bytes_of_rows(TILE_ROWS, s->pitch, a->head_size);
    s->statistic_bytes = place->by_keys ? 4 * TILE_ROWS : 0;
}

/* With no tile left it loads nothing, which costs less than a branch. */
KRM_DEVICE void stager_load_next(stager *s, bool exists)
{
    s->rows -= TILE_ROWS * s->pitch;
    s->statistics -= TILE_ROWS;
    s->bytes = exists ? s->bytes : 0;
    s->statistic_bytes = exists ? s->statistic_bytes : 0;
    stager_load(s);
}

KRM_DEVICE void stager_store_row(const stager *s, uint32_t i)
{
    if (i == 0)
        *s->statistic_place = KRM_BITS_AS(float, s->statistic);
    krm_panel_store(krm_panel_at(s->by_rows[i / RUN], i % RUN, 0), s->loaded[i / RUN][i % RUN],
                    WORDS);
}

KRM_DEVICE void stager_store_rows(const stager *s)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < ROW_STORES; i++)
        stager_store_row(s, i);
}

KRM_DEVICE void stager_store_column(const stager *s, uint32_t i)
{
    krm_panel_store_element(krm_panel_at(s->by_columns, i, 0), s->loaded[0], RUN, i);
}
