/* A walker's walk over its tiles, with an online softmax. K and V go from memory to registers to
 * the matrix unit, and waves do not wait for each other. A lane's own row is a query in both
 * products.
 *
 * A sum's terms may come in any order, so a lane loads whole chunks of a key, and reads the query
 * to match. It loads neighbouring columns of a value, and gives each to a different product. */
#pragma once

#include "kernels/decode/block.h"
#include "kernels/decode/rope.h"

constexpr uint32_t BYTES = FP8 ? 1 : 2;
/* Small tiles go two at a time, for more loads in flight and fewer instructions around them. */
constexpr uint32_t TILES = HEAD_SIZE * BYTES <= 128 ? 2 : 1;
constexpr uint32_t KEY_CHUNKS = HEAD_SIZE * BYTES / 16 / KRM_PARTS;
constexpr uint32_t CHUNK_FRAGMENTS = 16 / BYTES / KRM_SHARE;
constexpr uint32_t PRODUCTS = COLUMNS / 16;
constexpr uint32_t OUT_OF_BOUNDS = 1u << 31;

typedef struct wave {
    const decode_arguments *arguments;
    piece piece;
    KRM_LDS const query_row *query;
    attention_range seen; /* by this lane's row */
    float scale;          /* of its products */
    krm_chunk keys[TILES][KEY_CHUNKS], values[TILES][KRM_SHARE];
    krm_product output[PRODUCTS];
    float max, sum; /* the sum is of this lane's weights */
} wave;

/* The wave's next tiles, one in each lane. A tile lies in one page, so a page's last may be short.
 */
typedef struct stretch {
    uint32_t first, count; /* the first token counts from the sequence's start */
    uint64_t k, v;         /* where it is */
    uint64_t exists;       /* a bit for each lane that has one */
} stretch;

KRM_DEVICE uint64_t offset_in(decode_tensor tensor, uint32_t page, uint32_t token)
{
    return page * (uint64_t)tensor.batch_stride + (uint64_t)token * (uint32_t)tensor.token_stride;
}

KRM_DEVICE stretch locate(const decode_arguments *arguments, piece mine, uint32_t first_age)
{
    const decode_cache *cache = &arguments->cache;
    attention_range context = context_of(arguments, mine.length);
    uint32_t last = beyond(context.end, 1), last_index = quotient(last, cache->page_tokens);
    uint32_t newest = last_index * arguments->page_tiles.value +
                      (last - last_index * cache->page_tokens.value) / DECODE_TILE;
    uint32_t age = first_age + krm_lane_index() * DECODE_WALKERS * mine.count;
    uint32_t tile = newest - krm_min(age, newest), index = quotient(tile, arguments->page_tiles);
    uint32_t page = look_up_page(cache, mine.sequence, index);
    uint32_t page_start = index * cache->page_tokens.value;
    uint32_t offset = (tile - index * arguments->page_tiles.value) * DECODE_TILE;
    uint32_t first = krm_max(page_start + offset, context.first);
    uint32_t end =
        krm_min(page_start + krm_min(offset + DECODE_TILE, cache->page_tokens.value), context.end);
    bool exists = age <= newest && first < end;
    return (stretch){first, exists && page < cache->pages ? end - first : 0,
                     offset_in(cache->k, page, first - page_start),
                     offset_in(cache->v, page, first - page_start), krm_ballot(exists)};
}

/* A bit for each tile that some row does not see whole. */
KRM_DEVICE uint64_t find_masked(const decode_arguments *arguments, piece mine, const stretch *s)
{
    uint32_t last = arguments->tokens.count.value - 1;
    return krm_ballot(s->count < DECODE_TILE ||
                      s->first < tokens_seen(arguments, mine.length, last).first ||
                      s->first + DECODE_TILE > tokens_seen(arguments, mine.length, 0).end);
}

KRM_DEVICE const char *tile_address(const wave *w, decode_tensor tensor, uint64_t offsets,
                                    uint32_t lane)
{
    return tensor.data + key_head(w->arguments) * tensor.head_stride +
           ((uint64_t)from_lane((uint32_t)(offsets >> 32), lane) << 32 |
            from_lane((uint32_t)offsets, lane));
}

/* The largest tiles leave no registers for every load's offset. */
KRM_DEVICE uint32_t recomputed(uint32_t value)
{
    return KEY_CHUNKS * CHUNK_FRAGMENTS * KRM_SHARE > 64 ? krm_opaque(value) : value;
}

/* Tokens and columns that do not exist read as zero, so garbage there reaches nothing. */
KRM_DEVICE void load_keys(wave *w, const stretch *s, uint32_t lane)
{
    decode_tensor k = w->arguments->cache.k;
    uint32_t stride = (uint32_t)k.token_stride, size = w->arguments->tokens.head_size * BYTES;
    uint32_t part = recomputed(krm_across_part());
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        const char *tile = tile_address(w, k, s->k, lane + t);
        uint32_t bytes = from_lane(s->count, lane + t) * stride;
        KRM_UNROLL
        for (uint32_t c = 0; c < KEY_CHUNKS; c++) {
            uint32_t start = 16 * (c * KRM_PARTS + part);
            w->keys[t][c] = krm_load_bounded(
                tile, bytes, start < size ? krm_across_row() * stride + start : OUT_OF_BOUNDS);
        }
    }
}

KRM_DEVICE void load_values(wave *w, const stretch *s, uint32_t lane)
{
    decode_tensor v = w->arguments->cache.v;
    uint32_t stride = (uint32_t)v.token_stride;
    uint32_t column = first_column() + krm_across_row() * PRODUCTS;
    uint32_t start = column < w->arguments->tokens.head_size ? column * BYTES : OUT_OF_BOUNDS;
    start = recomputed(start + krm_across_part() * KRM_SHARE * stride);
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++) {
        const char *tile = tile_address(w, v, s->v, lane + t);
        uint32_t bytes = from_lane(s->count, lane + t) * stride;
        KRM_UNROLL
        for (uint32_t i = 0; i < KRM_SHARE; i++)
            w->values[t][i] = krm_load_words(tile, bytes, start + i * stride, PRODUCTS * BYTES / 4);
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

KRM_DEVICE krm_fragment value_fragment(const krm_chunk tokens[KRM_SHARE], uint32_t column)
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

KRM_DEVICE void score(const wave *w, krm_product scores[TILES])
{
    /* It is read again each time, which leaves its registers for loads in flight. */
    const KRM_LDS krm_narrowed *query =
        (const KRM_LDS krm_narrowed *)((const KRM_LDS krm_chunk *)w->query + krm_opaque(0));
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
        float weight = krm_fast_exp2(__builtin_fmaf(below, KRM_LOG2_E, (float)LIFT));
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
            w->output[p] =
                krm_multiply(MULTIPLIED, own, value_fragment(w->values[t], p), w->output[p]);
            limit_registers(p);
        }
    }
}

KRM_DEVICE void scale_scores(const wave *w, krm_product scores[TILES])
{
    float cap = w->arguments->soft_cap;
    KRM_UNROLL
    for (uint32_t t = 0; t < TILES; t++)
        scores[t] *= w->scale;
    if (__builtin_expect(KRM_BITS_AS(uint32_t, cap), 0)) {
        KRM_UNROLL
        for (uint32_t i = 0; i < TILES * KRM_SHARE; i++)
            scores[i / KRM_SHARE][i % KRM_SHARE] =
                cap * attention_tanh(scores[i / KRM_SHARE][i % KRM_SHARE]);
    }
}

/* The first tiles' loads have started. Registers are loaded again once they have been used. */
KRM_DEVICE void walk_tiles(wave *w, stretch s, uint64_t masked, uint32_t first_age)
{
#pragma clang loop unroll(disable)
    for (uint32_t lane = 0;;) {
        krm_product scores[TILES];
        score(w, scores);
        scale_scores(w, scores);
        if (__builtin_expect((masked >> lane & ((1 << TILES) - 1)) != 0, false))
            mask(w, &s, lane, scores);
        lane += TILES;
        if (__builtin_expect(lane == KRM_WAVE, false)) {
            const decode_arguments *arguments = FRESH_ARGUMENTS;
            first_age += KRM_WAVE * DECODE_WALKERS * w->piece.count;
            s = locate(arguments, w->piece, first_age);
            masked = find_masked(arguments, w->piece, &s);
            lane = 0;
        }
        krm_schedule_fence();
        load_keys(w, &s, lane);
        krm_schedule_fence();
        weigh(w, scores);
        accumulate(w, scores);
        if (!(s.exists >> lane & 1))
            return;
        krm_schedule_fence();
        load_values(w, &s, lane);
        krm_schedule_fence();
    }
}

KRM_DEVICE void share_result(const wave *w, KRM_LDS partial_row *to)
{
    KRM_LDS float *columns = (KRM_LDS float *)to->output + krm_product_start() * PRODUCTS;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_SHARE * PRODUCTS; i++)
        columns[i] = w->output[i % PRODUCTS][i / PRODUCTS];
    float sum = krm_row_sum(w->sum);
    if (krm_product_start() == 0) {
        to->max = w->max;
        to->sum = sum;
    }
}

KRM_DEVICE void walk(const decode_arguments *arguments, piece mine, uint32_t walker)
{
    uint32_t first_age = mine.index + walker * mine.count;
    wave w = {arguments, mine, .max = NO_SCORE};
    stretch s = locate(arguments, mine, first_age);

    /* Only a wave that may read a new token has to wait for the helpers before it loads. */
    bool waits_first = may_be_new(arguments, first_age);
    if (__builtin_expect(waits_first, false))
        krm_barrier();
    load_keys(&w, &s, 0);
    load_values(&w, &s, 0);
    krm_schedule_fence();
    const decode_arguments *later = FRESH_ARGUMENTS;
    uint32_t rows = row_count(later), row = krm_min(krm_own_row(), rows - 1);
    uint64_t masked = find_masked(later, mine, &s);
    KRM_LDS partial_row *result = shared_partial(later, walker, row);
    w.query = &queries[row];
    w.seen = tokens_seen(later, mine.length, place_row(later, row).token);
    w.scale = later->scale * cache_scale(later, later->cache.k_scales);
    if (!waits_first)
        krm_barrier_shared();
    if (FP8)
        w.scale = __builtin_ldexpf(w.scale, w.query->exponent);

    walk_tiles(&w, s, masked, first_age);
    if (krm_own_row() < rows)
        share_result(&w, result);
    krm_barrier_shared();
}
