/* Which piece of which context a block takes. Every wave works that out from the lengths in the
 * same way: a sequence gets pieces in proportion to its length, and at least one. Its tiles are
 * dealt to them in turn, from the newest back. A tile's age is its place in that order. */
#pragma once

#include "kernels/attention/scores.h"
#include "kernels/decode/cache.h"

typedef struct piece {
    uint32_t sequence, length;
    uint32_t index, count; /* among its sequence's; with no such piece, the block has no work */
    uint32_t first_slot;   /* its sequence's, in the workspace */
} piece;

/* a - b, or 0. The builtin for it has no scalar instruction. */
KRM_DEVICE uint32_t beyond(uint32_t a, uint32_t b)
{
    return (uint32_t)__builtin_elementwise_max((int32_t)(a - b), 0);
}

/* What new token `token` sees, or would if the cache had no end. This is attention_keys_seen() for
 * a causal rule, in 32 bits. */
KRM_DEVICE attention_range tokens_seen(const decode_arguments *arguments, uint32_t length,
                                       uint32_t token)
{
    uint32_t end = beyond(length, arguments->tokens.count.value - 1 - token);
    return (attention_range){beyond(end, arguments->window), end};
}

/* What the new tokens see between them. */
KRM_DEVICE attention_range context_of(const decode_arguments *arguments, uint32_t length)
{
    uint32_t end = krm_min(length, arguments->cache.capacity);
    return (attention_range){krm_min(tokens_seen(arguments, length, 0).first, end), end};
}

/* Its tokens, up to a number that a whole batch can add up. */
KRM_DEVICE uint32_t work_of(const decode_arguments *arguments, uint32_t length)
{
    attention_range context = context_of(arguments, length);
    return krm_min(context.end - context.first, UINT32_MAX / DECODE_MOST_SPLIT_SEQUENCES);
}

KRM_DEVICE uint32_t piece_count(const decode_split *split, uint32_t work, uint32_t share)
{
    uint32_t worthwhile = krm_min(work / DECODE_LEAST_TOKENS,
                                  krm_max(work / DECODE_LONG_TOKENS, split->quick_pieces));
    return work > DECODE_WHOLE_TOKENS ? krm_max(krm_min(share, worthwhile), 1) : 1;
}

KRM_DEVICE uint32_t from_lane(uint32_t value, uint32_t lane)
{
    return (uint32_t)__builtin_amdgcn_readlane((int)value, (int)lane);
}

/* krm_wave_prefix_sum() without its trips through LDS. DPP's row_shr adds within 16 lanes. */
KRM_DEVICE uint32_t running_total(uint32_t value)
{
    value += (uint32_t)__builtin_amdgcn_update_dpp(0, (int)value, 0x111, 0xF, 0xF, true);
    value += (uint32_t)__builtin_amdgcn_update_dpp(0, (int)value, 0x112, 0xF, 0xF, true);
    value += (uint32_t)__builtin_amdgcn_update_dpp(0, (int)value, 0x114, 0xF, 0xF, true);
    value += (uint32_t)__builtin_amdgcn_update_dpp(0, (int)value, 0x118, 0xF, 0xF, true);
    uint32_t total = value;
    KRM_UNROLL
    for (uint32_t row = 16; row < KRM_WAVE; row += 16) {
        uint32_t earlier = from_lane(value, row - 1);
        total += krm_lane_index() >= row ? earlier : 0;
    }
    return total;
}

/* Of sequence `first` + the lane's index, and 0 past the batch. */
KRM_DEVICE uint32_t length_in_lane(const decode_arguments *arguments, uint32_t first)
{
    krm_chunk loaded = krm_load_words(arguments->cache.lengths, 4 * arguments->tokens.sequences,
                                      4 * (first + krm_lane_index()), 1);
    return beyond(loaded.x, 0);
}

KRM_DEVICE piece search_batch(const decode_arguments *arguments, uint32_t block)
{
    uint32_t sequences = arguments->tokens.sequences;
    uint32_t length = length_in_lane(arguments, 0), work = work_of(arguments, length), total = work;
#pragma clang loop unroll(disable)
    for (uint32_t first = KRM_WAVE; first < sequences; first += KRM_WAVE)
        total += work_of(arguments, length_in_lane(arguments, first));
    total = from_lane(running_total(total), KRM_WAVE - 1);
    float per_token =
        (float)arguments->split.target * __builtin_amdgcn_rcpf((float)(total | !total));
#pragma clang loop unroll(disable)
    for (uint32_t first = 0, before = 0;;) {
        /* A share is rounded up unless it is only a little over. So the pieces beyond each
         * sequence's first are fewer than the target. */
        uint32_t share = (uint32_t)__builtin_fmaf((float)work, per_token, 0.75f);
        uint32_t count = piece_count(&arguments->split, work, share);
        uint32_t end = before + running_total(count);
        uint64_t reached = krm_ballot(end > block);
        if (reached) {
            uint32_t found = (uint32_t)__builtin_ctzll(reached), sequence = first + found;
            uint32_t start = from_lane(end - count, found);
            /* 2 (n - 1) slots are enough for n pieces and their groups. */
            return (piece){sequence, from_lane(length, found), block - start,
                           sequence < sequences ? from_lane(count, found) : 0,
                           2 * (start - sequence)};
        }
        first += KRM_WAVE;
        before = from_lane(end, KRM_WAVE - 1);
        if (first >= sequences)
            return (piece){};
        length = length_in_lane(arguments, first);
        work = work_of(arguments, length);
    }
}

/* It counts the cache's heads, and then the pieces of all sequences. */
KRM_DEVICE uint32_t task_index(const decode_arguments *arguments)
{
    return krm_block_index(2) * arguments->grid_width + krm_block_index(0);
}

KRM_DEVICE uint32_t key_head(const decode_arguments *arguments)
{
    return task_index(arguments) -
           quotient(task_index(arguments), arguments->key_heads) * arguments->key_heads.value;
}

KRM_DEVICE piece find_piece(const decode_arguments *arguments)
{
    uint32_t block = quotient(task_index(arguments), arguments->key_heads),
             last = arguments->tokens.sequences - 1;
    if (__builtin_expect(last && arguments->split.target > 1, false))
        return search_batch(arguments, block);
    uint32_t sequence = krm_min(block, last), length = length_of(&arguments->cache, sequence);
    return (piece){
        sequence, length, block - sequence,
        piece_count(&arguments->split, work_of(arguments, length), arguments->split.target), 0};
}
