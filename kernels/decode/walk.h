/* A wave's walk over its tiles, with an online softmax. K and V go from memory to registers to the
 * matrix unit, and waves do not wait for each other. A lane's own row is a query in both products.
 *
 * A sum's terms may come in any order, so a lane loads whole chunks of a key, and reads the query
 * to match. It loads neighbouring columns of a value, and gives each to a different product. */
#pragma once

#include "kernels/decode/stage.h"

constexpr uint32_t BYTES = FP8 ? 1 : 2;
/* Small tiles go two at a time, for more loads in flight and fewer instructions around them. */
constexpr uint32_t TILES = HEAD_SIZE * BYTES <= 128 ? 2 : 1;
constexpr uint32_t KEY_CHUNKS = HEAD_SIZE * BYTES / 16 / KRM_PARTS;
constexpr uint32_t CHUNK_FRAGMENTS = 16 / BYTES / KRM_SHARE;
constexpr uint32_t COLUMNS = HEAD_SIZE < DECODE_COLUMNS ? HEAD_SIZE : DECODE_COLUMNS;
constexpr uint32_t PRODUCTS = COLUMNS / 16;
/* Lanes locate this many tiles at once. The rest have none, for the loads after the last. */
constexpr uint32_t STRETCH = KRM_WAVE - TILES;
/* Weights are raised by this power of two, which keeps small ones normal in fp16. */
constexpr float LIFT = MULTIPLIED == KRM_ELEMENT_F16 ? 15 : 0;
constexpr uint32_t OUT_OF_BOUNDS = 1u << 31;

typedef struct wave {
    uint32_t slice, row, first_column;
    attention_range seen; /* by this lane's row */
    float scale;          /* of its products */
    krm_chunk keys[TILES][KEY_CHUNKS], values[TILES][KRM_SHARE];
    krm_product output[PRODUCTS];
    float max, sum; /* the sum is of this lane's weights */
} wave;

/* One tile in each lane. */
typedef struct stretch {
    uint32_t page, first, count; /* the first token counts from the sequence's start */
    uint32_t in_page;
    uint64_t k, v;
    uint64_t masked; /* a bit for each that some row does not see whole */
} stretch;

KRM_DEVICE uint32_t slice_of(const block *b)
{
    return quotient(krm_wave_index(), b->arguments->sharers);
}

KRM_DEVICE void place_wave(const block *b, wave *w)
{
    constexpr uint32_t HALVES = HEAD_SIZE / COLUMNS;
    w->slice = slice_of(b);
    uint32_t sharer = krm_wave_index() - w->slice * b->arguments->sharers.value;
    w->row = sharer / HALVES * 16 + krm_own_row();
    w->first_column = sharer % HALVES * COLUMNS;
}

/* Only starts the loads from the page table. */
KRM_DEVICE stretch start_stretch(const block *b, uint32_t first_tile)
{
    const decode_arguments *arguments = b->arguments;
    uint32_t tile = first_tile + krm_lane_index() * arguments->slices;
    uint32_t index = quotient(tile, arguments->page_tiles);
    uint32_t page_start = index * arguments->cache.page_tokens.value;
    uint32_t offset = (tile - index * arguments->page_tiles.value) * DECODE_TILE;
    attention_range context = context_of(arguments, b->piece.length);
    uint32_t first = krm_max(page_start + offset, context.first);
    uint32_t end = krm_min(
        page_start + krm_min(offset + DECODE_TILE, arguments->cache.page_tokens.value), context.end);
    bool wanted = krm_lane_index() < STRETCH && tile < b->tiles.end;
    return (stretch){.page = look_up_page(&arguments->cache, b->piece.sequence, wanted ? index : 0),
                     .first = first,
                     .count = wanted ? end - first : 0,
                     .in_page = first - page_start};
}

KRM_DEVICE void finish_stretch(const block *b, stretch *s)
{
    const decode_arguments *arguments = b->arguments;
    const decode_cache *cache = &arguments->cache;
    s->count = s->page < cache->pages ? s->count : 0;
    s->k = (uint64_t)(address_in(cache->k, s->page, b->head, s->in_page) -
                      (KRM_GLOBAL char *)cache->k.data);
    s->v = (uint64_t)(address_in(cache->v, s->page, b->head, s->in_page) -
                      (KRM_GLOBAL char *)cache->v.data);
    uint32_t length = b->piece.length, last = arguments->tokens.count.value - 1;
    s->masked =
        krm_ballot(s->count < DECODE_TILE || s->first < tokens_seen(arguments, length, last).first ||
                   s->first + DECODE_TILE > tokens_seen(arguments, length, 0).end);
}

KRM_DEVICE const char *tile_address(decode_tensor tensor, uint64_t offsets, uint32_t lane)
{
    return tensor.data + ((uint64_t)from_lane((uint32_t)(offsets >> 32), lane) << 32 |
                          from_lane((uint32_t)offsets, lane));
}

/* The largest tiles leave no registers for every load's offset. */
KRM_DEVICE uint32_t recomputed(uint32_t value)
{
    return KEY_CHUNKS * CHUNK_FRAGMENTS * KRM_SHARE > 64 ? krm_opaque(value) : value;
}

/* Tokens and columns that do not exist read as zero, so garbage there reaches nothing. */
KRM_DEVICE void load_keys(const block *b, wave *w, const stretch *s, uint32_t lane)
{
    decode_tensor k = b->arguments->cache.k;
    uint32_t stride = (uint32_t)k.token_stride, size = b->arguments->tokens.head_size * BYTES;
    uint32_t part = recomputed(krm_across_part());
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        const char *tile = tile_address(k, s->k, lane + t);
        uint32_t bytes = from_lane(s->count, lane + t) * stride;
        KRM_UNROLL
        for (uint32_t c = 0; c < KEY_CHUNKS; c++) {
            uint32_t start = 16 * (c * KRM_PARTS + part);
            w->keys[t][c] = krm_load_bounded(
                tile, bytes, start < size ? krm_across_row() * stride + start : OUT_OF_BOUNDS);
        }
    }
}

KRM_DEVICE void load_values(const block *b, wave *w, const stretch *s, uint32_t lane)
{
    decode_tensor v = b->arguments->cache.v;
    uint32_t stride = (uint32_t)v.token_stride;
    uint32_t column = w->first_column + krm_across_row() * PRODUCTS;
    uint32_t start = column < b->arguments->tokens.head_size ? column * BYTES : OUT_OF_BOUNDS;
    start = recomputed(start + krm_across_part() * KRM_SHARE * stride);
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        const char *tile = tile_address(v, s->v, lane + t);
        uint32_t bytes = from_lane(s->count, lane + t) * stride;
        KRM_UNROLL
        for (uint32_t i = 0; i < KRM_SHARE; i++)
            w->values[t][i] = krm_load_some(
                tile, bytes, start + i * stride, PRODUCTS * BYTES);
    }
}

KRM_DEVICE krm_fragment key_fragment(krm_chunk chunk, uint32_t index)
{
    krm_narrowed part;
    KRM_UNROLL
    for (uint32_t i = 0, pair = index * KRM_SHARE / 2; i < KRM_SHARE / 2; i++, pair++)
        part[i] = FP8 ? krm_widen_e4m3(FORMAT, chunk[pair / 2], pair % 2) : chunk[pair];
    return krm_across_from_parts(part);
}

KRM_DEVICE krm_fragment value_fragment(const krm_chunk tokens[KRM_SHARE],
                                       uint32_t column)
{
    krm_narrowed part;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_SHARE / 2; i++) {
        uint32_t first = tokens[2 * i][column * BYTES / 4];
        uint32_t second = tokens[2 * i + 1][column * BYTES / 4];
        uint32_t mixed = __builtin_amdgcn_perm(second, first, column & 2 ? 0x07030602 : 0x05010400);
        part[i] = FP8          ? krm_widen_e4m3(FORMAT, mixed, column % 2)
                  : column % 2 ? high_halves(first, second)
                               : low_halves(first, second);
    }
    return krm_across_from_parts(part);
}

/* Left alone, the compiler prepares every fragment before it multiplies any. */
KRM_DEVICE void limit_registers(uint32_t fragment)
{
    if (KRM_WAVE == 32 && fragment % 2)
        krm_schedule_fence();
}

KRM_DEVICE void score(const block *b, const wave *w,
                      krm_product scores[TILES])
{
    const KRM_LDS krm_narrowed *query =
        (const KRM_LDS krm_narrowed *)&queries[krm_opaque(krm_min(w->row, b->rows - 1))];
    KRM_UNROLL
    for (uint32_t d = 0; d < KEY_CHUNKS * CHUNK_FRAGMENTS; d++) {
        uint32_t chunk = d / CHUNK_FRAGMENTS, index = d % CHUNK_FRAGMENTS;
        krm_fragment own = krm_own_from_parts(query + chunk * KRM_PARTS * CHUNK_FRAGMENTS + index,
                                              CHUNK_FRAGMENTS);
        KRM_UNROLL
        for (uint32_t t = 0; t < TILES; t++)
            scores[t] = krm_multiply(MULTIPLIED, own, key_fragment(w->keys[t][chunk], index),
                                     d ? scores[t] : (krm_product)0);
        limit_registers(d);
    }
}

KRM_DEVICE void mask(const wave *w, const stretch *s, uint32_t lane, krm_product scores[TILES])
{
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        uint32_t first = from_lane(s->first, lane + t), count = from_lane(s->count, lane + t);
        uint32_t end = krm_min(w->seen.end, count ? first + count : 0);
        attention_range seen = {krm_min(w->seen.first, end), end};
        KRM_UNROLL
        for (uint32_t e = 0; e < KRM_SHARE; e++)
            if (!attention_includes(seen, first + krm_product_start() + e))
                scores[t][e] = ATTENTION_HIDDEN;
    }
}

/* Turns scores into weights, relative to the largest so far. */
KRM_DEVICE void weigh(wave *w, krm_product scores[TILES])
{
    float max = w->max;
    KRM_UNROLL
    for (uint32_t i = 0; i < TILES * KRM_SHARE; i++)
        max = __builtin_fmaxf(max, scores[i / KRM_SHARE][i % KRM_SHARE]);
    if (krm_wave_any(max > w->max)) {
        max = krm_row_max(max);
        float shrink = krm_fast_exp(w->max - max);
        w->max = max;
        w->sum *= shrink;
        KRM_UNROLL
        for (uint32_t p = 0; p < PRODUCTS; p++)
            w->output[p] *= shrink;
    }
    KRM_UNROLL
    for (uint32_t i = 0; i < TILES * KRM_SHARE; i++) {
        float below = scores[i / KRM_SHARE][i % KRM_SHARE] - w->max;
        float weight = krm_fast_exp2(__builtin_fmaf(below, KRM_LOG2_E, LIFT));
        scores[i / KRM_SHARE][i % KRM_SHARE] = weight;
        w->sum += weight;
    }
}

KRM_DEVICE void accumulate(wave *w, const krm_product weights[TILES])
{
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        krm_fragment own = krm_product_as_fragment(krm_narrow(MULTIPLIED, weights[t]));
        KRM_UNROLL
        for (uint32_t p = 0; p < PRODUCTS; p++) {
            w->output[p] = krm_multiply(MULTIPLIED, own, value_fragment(w->values[t], p), w->output[p]);
            limit_registers(p);
        }
    }
}

/* The first tiles' loads have started. Registers are loaded again as soon as they have been used. */
KRM_DEVICE void walk_stretch(const block *b, wave *w, const stretch *s, uint32_t first_tile)
{
    float cap = b->arguments->rule.soft_cap;
    uint32_t step = TILES * b->arguments->slices;
#pragma clang loop unroll(disable)
    for (uint32_t lane = 0, tile = first_tile; lane < STRETCH && tile < b->tiles.end;
         lane += TILES, tile += step) {
        krm_product scores[TILES];
        score(b, w, scores);
        krm_schedule_fence();
        load_keys(b, w, s, lane + TILES);
        krm_schedule_fence();
        KRM_UNROLL
        for (uint32_t t = 0; t < TILES; t++)
            scores[t] *= w->scale;
        if (cap) {
            KRM_UNROLL
            for (uint32_t i = 0; i < TILES * KRM_SHARE; i++)
                scores[i / KRM_SHARE][i % KRM_SHARE] =
                    cap * attention_tanh(scores[i / KRM_SHARE][i % KRM_SHARE]);
        }
        if (s->masked >> lane & ((1 << TILES) - 1))
            mask(w, s, lane, scores);
        weigh(w, scores);
        accumulate(w, scores);
        krm_schedule_fence();
        load_values(b, w, s, lane + TILES);
        krm_schedule_fence();
    }
}

KRM_DEVICE float cache_scale(const block *b, decode_scales scales)
{
    return FP8 ? scale_of(scales, b->head) * (1 / krm_widening_gain(FORMAT)) : 1;
}

/* Waits until LDS has the queries. */
KRM_DEVICE void take_queries(const block *b, wave *w)
{
    const decode_arguments *arguments = b->arguments;
    uint32_t row = krm_min(w->row, b->rows - 1);
    w->seen = tokens_seen(arguments, b->piece.length, place_row(b, row).token);
    w->scale = (arguments->rule.soft_cap ? arguments->rule.scale_over_cap : arguments->rule.scale) *
               cache_scale(b, arguments->cache.k_scales);
    krm_barrier_shared();
    if (FP8 && b->bf16) {
        convert_queries(b);
        krm_barrier_shared();
        w->scale = __builtin_ldexpf(w->scale, queries[row].exponent);
    }
}

KRM_DEVICE void share_result(const block *b, const wave *w)
{
    float sum = krm_row_sum(w->sum);
    if (w->row >= b->rows)
        return;
    KRM_LDS partial_row *to = shared_partial(b, w->slice, w->row);
    KRM_LDS float *columns =
        (KRM_LDS float *)to->output + w->first_column + krm_product_start() * PRODUCTS;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_SHARE * PRODUCTS; i++)
        columns[i] = w->output[i % PRODUCTS][i / PRODUCTS];
    if (w->first_column + krm_product_start() == 0) {
        to->max = w->max;
        to->sum = sum;
    }
}
