/* Which piece of which context a block takes. Every block works that out from the lengths in the
 * same way: a sequence gets pieces in proportion to its length, and at least one. */
#pragma once

#include "kernels/attention/scores.h"
#include "kernels/decode/cache.h"

typedef struct piece {
    uint32_t sequence, length;
    uint32_t index, count; /* among its sequence's; a count of 0 leaves the block nothing to do */
    uint32_t first_slot;   /* its sequence's, in the workspace */
} piece;

/* What new token `token` sees, or would if the cache had no end. */
KRM_DEVICE attention_range tokens_seen(const decode_arguments *arguments, uint32_t length,
                                       uint32_t token)
{
    attention_sequence sequence = {.queries = arguments->tokens.count.value, .keys = length};
    return attention_keys_seen((attention_rule){.before = arguments->rule.before}, sequence, token);
}

/* What the new tokens see between them. */
KRM_DEVICE attention_range context_of(const decode_arguments *arguments, uint32_t length)
{
    uint32_t end = krm_min(length, arguments->cache.capacity);
    return (attention_range){krm_min(tokens_seen(arguments, length, 0).first, end), end};
}

KRM_DEVICE float work_of(const decode_arguments *arguments, uint32_t length)
{
    attention_range context = context_of(arguments, length);
    return (float)(context.end - context.first);
}

/* The margin keeps a whole share from rounding down. It is too small to make one piece too many. */
KRM_DEVICE float pieces_per_token(const decode_split *split, float total)
{
    return __builtin_fminf((float)split->target * (1 + 0x1p-13f) * __builtin_amdgcn_rcpf(total),
                           split->most_per_token);
}

KRM_DEVICE uint32_t piece_count(const decode_split *split, float work, float per_token)
{
    return work > (float)split->whole_tokens ? krm_max((uint32_t)(work * per_token), 1) : 1;
}

KRM_DEVICE uint32_t from_lane(uint32_t value, uint32_t lane)
{
    return (uint32_t)__builtin_amdgcn_readlane((int)value, (int)lane);
}

/* A lane's sequence past the batch has the last one's. */
KRM_DEVICE uint32_t length_in_lane(const decode_arguments *arguments, uint32_t first)
{
    return length_of(&arguments->cache,
                     krm_min(first + krm_lane_index(), arguments->tokens.sequences - 1));
}

KRM_DEVICE piece search_batch(const decode_arguments *arguments, uint32_t block)
{
    uint32_t sequences = arguments->tokens.sequences, lane = krm_lane_index();
    float total = 0;
#pragma clang loop unroll(disable)
    for (uint32_t first = 0; first < sequences; first += KRM_WAVE) {
        float work = work_of(arguments, length_in_lane(arguments, first));
        total += first + lane < sequences ? work : 0;
    }
    float per_token = pieces_per_token(&arguments->split, krm_first_lane(krm_wave_sum(total)));
    uint32_t before = 0;
#pragma clang loop unroll(disable)
    for (uint32_t first = 0; first < sequences; first += KRM_WAVE) {
        uint32_t length = length_in_lane(arguments, first);
        uint32_t count = piece_count(&arguments->split, work_of(arguments, length), per_token);
        uint32_t end = before + krm_wave_prefix_sum(count);
        uint64_t reached = krm_ballot(end > block && first + lane < sequences);
        if (reached) {
            uint32_t found = (uint32_t)__builtin_ctzll(reached), sequence = first + found;
            uint32_t start = from_lane(end - count, found);
            /* A sequence of n pieces moves the next 2 (n - 1) slots on, and one piece needs none. */
            return (piece){sequence, from_lane(length, found), block - start,
                           from_lane(count, found), 2 * (start - sequence)};
        }
        before = from_lane(end, KRM_WAVE - 1);
    }
    return (piece){};
}

KRM_DEVICE piece find_piece(const decode_arguments *arguments)
{
    uint32_t block = krm_block_index(2), last = arguments->tokens.sequences - 1;
    if (last && arguments->split.target > 1)
        return search_batch(arguments, block);
    uint32_t sequence = krm_min(block, last), length = length_of(&arguments->cache, sequence);
    float work = work_of(arguments, length);
    uint32_t count = krm_first_lane(
        piece_count(&arguments->split, work, pieces_per_token(&arguments->split, work)));
    return (piece){sequence, length, block - sequence, block - sequence < count ? count : 0, 0};
}

/* Tiles are numbered through a sequence's pages. None crosses a page's end. */
KRM_DEVICE uint32_t tile_of(const decode_arguments *arguments, uint32_t token)
{
    uint32_t page = quotient(token, arguments->cache.page_tokens);
    return page * arguments->page_tiles.value +
           (token - page * arguments->cache.page_tokens.value) / DECODE_TILE;
}

KRM_DEVICE attention_range tiles_of(const decode_arguments *arguments, piece mine)
{
    attention_range context = context_of(arguments, mine.length);
    if (context.first == context.end)
        return (attention_range){};
    uint32_t first = tile_of(arguments, context.first);
    uint32_t end = tile_of(arguments, context.end - 1) + 1;
    if (mine.count == 1)
        return (attention_range){first, end};
    uint32_t each = (end - first) / mine.count, longer = end - first - each * mine.count;
    first += mine.index * each + krm_min(mine.index, longer);
    return (attention_range){first, first + each + (mine.index < longer)};
}
