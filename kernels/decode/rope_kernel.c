/* Rotates new queries and keys in place, and writes keys and values into the cache. A thread keeps
 * its sines and cosines for several heads. */
#include "kernels/decode/rope.h"

KRM_DEVICE void rotate_and_append(const rope_arguments *arguments, uint32_t width)
{
    const decode_tokens *tokens = &arguments->tokens;
    const decode_cache *cache = &arguments->cache;
    uint32_t thread = krm_block_index(0) * ROPE_THREADS + krm_thread_index(0);
    uint32_t row = quotient(thread, arguments->head_threads);
    uint32_t index = thread - row * arguments->head_threads.value;
    uint32_t sequence = quotient(row, tokens->count), token = row - sequence * tokens->count.value;
    if (sequence >= tokens->sequences)
        return;
    uint32_t first_key = arguments->query_heads, first_value = first_key + arguments->key_heads;
    uint32_t head = krm_block_index(1) * arguments->heads_each;
    uint32_t end = krm_min(head + arguments->heads_each, first_value + arguments->key_heads);
    share mine = share_of(tokens, width, index);
    frequencies table = load_frequencies(tokens, width, index);
    uint32_t position = length_of(cache, sequence) - tokens->count.value + token;
    cache_place at = place_of(cache, sequence, position);
    rotation by = rotation_at(tokens, width, table, (int32_t)position);
#pragma clang loop unroll(disable)
    for (; head < end; head++) {
        bool is_query = head < first_key, is_value = head >= first_value;
        uint32_t own = head - (is_query ? 0 : is_value ? first_value : first_key);
        decode_tensor from = tokens->k, to = cache->k;
        decode_scales scales = cache->k_scales;
        if (is_query)
            from = tokens->q;
        if (is_value) {
            from = tokens->v;
            to = cache->v;
            scales = cache->v_scales;
        }
        KRM_GLOBAL char *source = address_in(from, sequence, own, token);
        runs values = load_runs(mine, source);
        if (mine.turns && !is_value) {
            values = tokens->bf16 ? rotate(tokens, true, width, &by, values)
                                  : rotate(tokens, false, width, &by, values);
            if (arguments->in_place)
                store_runs(mine, source, values);
        }
        if (!is_query && is_in_cache(cache, at))
            store_in_cache(mine, address_in(to, at.page, own, at.token), tokens->bf16, cache->type,
                           scale_of(scales, own), values);
    }
}

KRM_KERNEL(ROPE_THREADS) rope(rope_arguments)
{
    fetch_arguments(sizeof(rope_arguments));
    const rope_arguments *arguments = fresh_arguments();
    if (arguments->wide)
        rotate_and_append(arguments, ROPE_WIDE);
    else
        rotate_and_append(arguments, ROPE_NARROW);
}
