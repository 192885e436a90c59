/* What a block does with the new tokens: queries go into LDS, and keys and values into the cache. */
#pragma once

#include "kernels/decode/block.h"
#include "kernels/decode/rope.h"

KRM_DEVICE uint32_t first_token_of(const decode_arguments *arguments, uint32_t tile)
{
    uint32_t page = quotient(tile, arguments->page_tiles);
    return page * arguments->cache.page_tokens.value +
           (tile - page * arguments->page_tiles.value) * DECODE_TILE;
}

/* The positions of the new tokens in this block's piece. No other piece reads them. */
KRM_DEVICE attention_range appended_by(const block *b)
{
    const decode_arguments *arguments = b->arguments;
    if (!arguments->tokens.k.data || b->tiles.first == b->tiles.end)
        return (attention_range){};
    uint32_t length = b->piece.length;
    uint32_t end = krm_min(first_token_of(arguments, b->tiles.end - 1) + DECODE_TILE, length);
    /* A page's last tile may be short. */
    uint32_t page = quotient(b->tiles.end - 1, arguments->page_tiles);
    end = krm_min(end, (page + 1) * arguments->cache.page_tokens.value);
    uint32_t first = krm_max(first_token_of(arguments, b->tiles.first),
                             length - krm_min(length, arguments->tokens.count.value));
    return (attention_range){krm_min(first, end), end};
}

KRM_DEVICE void stage_share(const block *b, uint32_t row, uint32_t index, uint32_t first_appended)
{
    const decode_tokens *tokens = &b->arguments->tokens;
    const decode_cache *cache = &b->arguments->cache;
    uint32_t sequence = b->piece.sequence, first_new = b->piece.length - tokens->count.value;
    uint32_t later = row - b->rows;
    bool is_query = row < b->rows, is_value = !is_query && later % 2;
    row_place from = place_row(b, row);
    uint32_t token = is_query ? from.token : first_appended + later / 2 - first_new;
    KRM_GLOBAL char *q = address_in(tokens->q, sequence, from.head, token);
    KRM_GLOBAL char *k = address_in(tokens->k, sequence, b->head, token);
    KRM_GLOBAL char *v = address_in(tokens->v, sequence, b->head, token);
    share mine = share_of(tokens, ROPE_NARROW, index);
    bool exists = mine.start[0] < tokens->head_size;
    frequencies table = load_frequencies(tokens, ROPE_NARROW, index);
    cache_place at = place_of(cache, sequence, first_new + token);
    runs values = {};
    if (exists)
        values = load_runs(mine, is_query ? q : is_value ? v : k);
    if (mine.turns && !is_value) {
        rotation by = rotation_at(tokens, ROPE_NARROW, table, (int32_t)(first_new + token));
        values = rotate(tokens, b->bf16, ROPE_NARROW, &by, values);
    }
    if (is_query) {
        queries[row].pairs[mine.start[0] / 2] = values.run[0].x;
        queries[row].pairs[mine.start[1] / 2] = values.run[1].x;
    } else if (exists && is_in_cache(cache, at)) {
        k = address_in(cache->k, at.page, b->head, at.token);
        v = address_in(cache->v, at.page, b->head, at.token);
        float k_scale = scale_of(cache->k_scales, b->head);
        float v_scale = scale_of(cache->v_scales, b->head);
        store_in_cache(mine, is_value ? v : k, b->bf16, CACHE, is_value ? v_scale : k_scale, values);
    }
}

/* Threads take the block's queries, then each appended token's key and value, so that all their
 * loads overlap. */
KRM_DEVICE void stage_tokens(const block *b, attention_range appended)
{
    constexpr uint32_t SHARES = HEAD_SIZE / (2 * ROPE_NARROW);
    uint32_t rows = b->rows + 2 * (appended.end - appended.first);
#pragma clang loop unroll(disable)
    for (uint32_t row = krm_thread_index(0) / SHARES; row < rows; row += b->threads / SHARES) {
        block now = *b;
        now.arguments = fresh_arguments();
        stage_share(&now, row, krm_opaque(krm_thread_index(0)) % SHARES, appended.first);
    }
}

/* A power of two brings each row into fp16's range, which has room for all of bf16's bits down to
 * 2^-29 of the row's largest element. */
KRM_DEVICE void convert_queries(const block *b)
{
    constexpr uint32_t WORDS = HEAD_SIZE / 32;
#pragma clang loop unroll(disable)
    for (uint32_t i = krm_thread_index(0); i < 16 * b->rows; i += b->threads) {
        KRM_LDS uint32_t *words = queries[i / 16].pairs + i % 16 * WORDS;
        two_floats wide[WORDS];
        float largest = 0;
        KRM_UNROLL
        for (uint32_t w = 0; w < WORDS; w++) {
            wide[w] = widen_word(true, words[w]);
            largest = __builtin_fmaxf(largest, __builtin_fmaxf(__builtin_fabsf(wide[w].x),
                                                               __builtin_fabsf(wide[w].y)));
        }
        int32_t exponent =
            __builtin_amdgcn_frexp_expf(krm_wave_reduce(largest, __builtin_fmaxf, 16)) - 15;
        KRM_UNROLL
        for (uint32_t w = 0; w < WORDS; w++)
            words[w] = narrow_word(false, (two_floats){__builtin_ldexpf(wide[w].x, -exponent),
                                                       __builtin_ldexpf(wide[w].y, -exponent)});
        if (i % 16 == 0)
            queries[i / 16].exponent = exponent;
    }
}
