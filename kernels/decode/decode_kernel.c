/* Attention of a few new tokens to a cache, in one launch. A block takes one piece of one head's
 * context, for all the queries that share that head, or as many as fit. */
#include "kernels/decode/merge.h"

KRM_DEVICE void attend(block *b)
{
    uint32_t first_tile = b->tiles.first + slice_of(b);
    stretch s = start_stretch(b, first_tile);
    mark_counters(b);
    attention_range appended = appended_by(b);
    stage_tokens(b, appended);
    if (appended.first != appended.end)
        krm_barrier();
    wave w = {.max = NO_SCORE};
#pragma clang loop unroll(disable)
    for (uint32_t done = 0;; done++) {
        b->arguments = fresh_arguments();
        place_wave(b, &w);
        finish_stretch(b, &s);
        load_keys(b, &w, &s, 0);
        load_values(b, &w, &s, 0);
        krm_schedule_fence();
        if (!krm_first_lane(krm_opaque(done)))
            take_queries(b, &w);
        walk_stretch(b, &w, &s, first_tile);
        b->arguments = fresh_arguments();
        first_tile += STRETCH * b->arguments->slices;
        if (first_tile >= b->tiles.end)
            break;
        s = start_stretch(b, first_tile);
    }
    share_result(b, &w);
}

KRM_KERNEL(DECODE_MAX_WAVES * KRM_WAVE) decode(decode_arguments)
{
    fetch_arguments(sizeof(decode_arguments));
    const decode_arguments *arguments = fresh_arguments();
    piece mine = find_piece(arguments);
    if (!mine.count)
        return;
    block b = place_block(arguments, mine);
    attend(&b);
    merge(&b);
}
