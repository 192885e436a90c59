/* How keys and values reach LDS. Stage s has the keys of tile s and the values of tile s - 1, which
 * are multiplied one after the other. LDS holds two stages, and registers a third. */
#pragma once

#include <kermes/tile/load.h>
#include <kermes/tile/panel.h>

#include "kernels/attention/scores.h"
#include "kernels/attention/shape.h"

constexpr uint32_t KEY_CHUNKS = KRM_TILE_CHUNKS(ELEMENT, TILE_KEYS, KEY_WIDTH);
constexpr uint32_t STAGE_CHUNKS = KEY_CHUNKS + KRM_TILE_CHUNKS(ELEMENT, VALUE_WIDTH, TILE_KEYS);
KRM_SHARED krm_chunk stage_chunks[2 * STAGE_CHUNKS];

/* A thread takes whole chunks of keys. Of values it takes a few words from four consecutive rows,
 * and transposes them. */
constexpr uint32_t KEY_LANES = KEY_WIDTH / 8, KEYS_AT_ONCE = THREADS / KEY_LANES;
constexpr uint32_t KEY_LOADS = TILE_KEYS / KEYS_AT_ONCE;
constexpr uint32_t VALUE_LANES = THREADS / (TILE_KEYS / 4);
constexpr uint32_t VALUE_WORDS = VALUE_WIDTH / 2 / VALUE_LANES;

/* The rows of K or V that are yet to be loaded. */
typedef struct row_source {
    const char *next;
    int32_t stride, gap; /* in bytes: from a row's start, and from its end, to the next */
    int32_t rows;        /* of the next load */
} row_source;

typedef struct stager {
    row_source keys, values;
    int32_t rows_left;
    uint32_t key_offsets[KEY_LOADS], value_offsets[4];
    krm_chunk loaded_keys[KEY_LOADS], loaded_values[4];
} stager;

KRM_DEVICE krm_tile key_tile(uint32_t stage)
{
    return (krm_tile){stage_chunks + stage % 2 * STAGE_CHUNKS, ELEMENT, TILE_KEYS, KEY_WIDTH,
                      THREADS};
}

KRM_DEVICE krm_tile value_tile(uint32_t stage)
{
    return (krm_tile){key_tile(stage).chunks + KEY_CHUNKS, ELEMENT, VALUE_WIDTH, TILE_KEYS,
                      THREADS};
}

typedef struct place {
    uint32_t key, column;
} place;

KRM_DEVICE place key_place(void)
{
    return (place){krm_thread_index(0) / KEY_LANES, krm_thread_index(0) % KEY_LANES * 8};
}

/* Sixteen neighbours take four places along each axis, which puts them in different banks. */
KRM_DEVICE place value_place(void)
{
    uint32_t thread = krm_thread_index(0);
    return (place){4 * (thread / 4 % 4 + thread / (4 * VALUE_LANES) * 4),
                   2 * VALUE_WORDS * (thread % 4 + thread / 16 % (VALUE_LANES / 4) * 4)};
}

KRM_DEVICE row_source source_of(const uint16_t *first, int64_t stride, uint32_t columns)
{
    return (row_source){(const char *)first, 2 * (int32_t)stride,
                        2 * ((int32_t)stride - (int32_t)columns), 0};
}

/* Columns that do not exist are out of bounds, and so read as zero. */
KRM_DEVICE uint32_t offset_of(row_source source, place at, uint32_t further)
{
    return 2 * (int32_t)at.column < source.stride - source.gap
               ? (at.key + further) * (uint32_t)source.stride + 2 * at.column
               : 1u << 31;
}

KRM_DEVICE uint32_t bytes_of(row_source source)
{
    return (uint32_t)__builtin_elementwise_max(source.rows * source.stride - source.gap, 0);
}

/* Past the last key, nothing is read and the stage holds zeros. */
KRM_DEVICE void load_keys(stager *s)
{
    s->values.rows = s->keys.rows;
    s->keys.rows = __builtin_elementwise_min(s->rows_left, (int32_t)TILE_KEYS);
    s->rows_left -= s->keys.rows;
    EACH(i, KEY_LOADS)
    s->loaded_keys[i] = krm_load_bounded(s->keys.next, bytes_of(s->keys), s->key_offsets[i]);
    s->keys.next += (uint32_t)(s->keys.rows * s->keys.stride);
}

KRM_DEVICE void load_values(stager *s)
{
    EACH(i, 4)
    s->loaded_values[i] =
        krm_load_words(s->values.next, bytes_of(s->values), s->value_offsets[i], VALUE_WORDS);
    s->values.next += (uint32_t)(s->values.rows * s->values.stride);
}

KRM_DEVICE void store_keys(const stager *s, uint32_t stage, uint32_t index)
{
    krm_tile tile = key_tile(stage);
    krm_anchor at = krm_anchor_at(tile, (krm_cell){key_place().key, key_place().column / 8});
    *krm_tile_chunk(tile, at, (krm_cell){index * KEYS_AT_ONCE, 0}) = s->loaded_keys[index];
}

KRM_DEVICE void store_values(const stager *s, uint32_t stage, uint32_t word)
{
    krm_tile tile = value_tile(stage);
    krm_anchor at = krm_anchor_at(tile, (krm_cell){value_place().column, value_place().key / 8});
    at.swizzled += value_place().key % 8 * 2;
    EACH(i, 2)
    krm_store_transposed(ELEMENT, krm_tile_chunk(tile, at, (krm_cell){2 * word + i, 0}),
                         s->loaded_values, 2 * word + i);
}

/* Stores `stage` and loads the next, in `shares` calls with `share` counting up from 0. */
KRM_DEVICE void advance_stage(stager *s, uint32_t stage, uint32_t share, uint32_t shares)
{
    constexpr uint32_t STEPS = KEY_LOADS + VALUE_WORDS + 2;
    EACH(step, STEPS)
    {
        if (step * shares / STEPS != share)
            continue;
        if (step < KEY_LOADS)
            store_keys(s, stage, step);
        else if (step == KEY_LOADS)
            load_keys(s);
        else if (step < STEPS - 1)
            store_values(s, stage, step - KEY_LOADS - 1);
        else
            load_values(s);
    }
}

KRM_DEVICE void start_stages(stager *s, row_source keys, row_source values, uint32_t rows)
{
    *s = (stager){keys, values, .rows_left = (int32_t)rows};
    EACH(i, KEY_LOADS) s->key_offsets[i] = offset_of(keys, key_place(), i * KEYS_AT_ONCE);
    EACH(i, 4) s->value_offsets[i] = offset_of(values, value_place(), i);
    load_keys(s);
}

/* Stage 1 sets out before stage 0 has arrived. Returns what holds that. */
KRM_DEVICE stager load_second_stage(stager *s)
{
    stager first = *s;
    krm_schedule_fence();
    load_keys(s);
    load_values(s);
    krm_schedule_fence();
    return first;
}

KRM_DEVICE void store_first_stages(const stager *first, stager *s)
{
    EACH(i, KEY_LOADS) store_keys(first, 0, i);
    advance_stage(s, 1, 0, 1);
}
